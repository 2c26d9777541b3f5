//! The settings that a sandbox was lowered from. Outside the model they can be written and compared, but not read.

use crate::settings::Config;

#[derive(Clone)]
pub struct Canonical(pub(super) Config);

impl Canonical {
    /// As the manifest holds them: one spelling, and no origins.
    pub fn to_json(&self) -> serde_json::Value {
        self.0.to_json()
    }

    /// Whether they agree on all that `bind` turns into mounts and containers.
    pub(crate) fn has_same_containers(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.to_json(), other.to_json());
        let keys = ["/files", "/everywhere", "/libraries", "/git/worktreeLinks", "/git/worktreePool", "/container"];
        let exposed = |settings: &Self| {
            let agents = settings.0.agents.iter().filter(|(_, agent)| crate::settings::is_on(&agent.expose_login));
            agents.map(|(name, _)| name.clone()).collect::<Vec<_>>()
        };
        keys.iter().all(|key| ours.pointer(key) == theirs.pointer(key))
            && exposed(self) == exposed(other)
            && (&self.0.run.ssh, self.0.run.local_state) == (&other.0.run.ssh, other.0.run.local_state)
    }
}
