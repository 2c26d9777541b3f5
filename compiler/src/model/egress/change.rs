//! One change to the allow-list of a running sandbox.
//!
//! It is made to the bundle in force and never read from the settings files, which the agent may have edited.

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Diagnostic, Diagnostics, Origin, Sourced};
use crate::model::Sandbox;
use crate::value::AllowEntry;

use super::{Egress, Rule};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Change {
    Add(AllowEntry),
    /// Takes these ports from the entry for the same host; with `all_ports`, the whole entry.
    Remove {
        entry: AllowEntry,
        all_ports: bool,
    },
}

impl Change {
    pub fn entry(&self) -> &AllowEntry {
        let (Self::Add(entry) | Self::Remove { entry, .. }) = self;
        entry
    }

    pub(crate) fn made_to(&self, sandbox: &Sandbox) -> Result<Sandbox, Diagnostics> {
        let mut config = sandbox.settings.0.clone();

        let list = &mut config.network.allow;
        match self {
            Self::Add(entry) => {
                if let Some(dead_end) = sandbox.egress.dead_end(entry) {
                    let message = format!("allowing {entry} would open nothing: {}", dead_end.message);
                    return Err(Diagnostic::error(message).hint(dead_end.hint).into());
                }
                let mut denials = sandbox.egress.denied.iter().filter(|it| it.host.covers(&entry.host));
                if let Some(denial) = denials.find(|it| entry.ports.iter().all(|port| it.ports.contains(Some(port)))) {
                    let message = format!("allowing {entry} would open nothing: {denial} is denied, which wins");
                    return Err(Diagnostic::error(message).at(&denial.origin).hint("remove that first").into());
                }
                if !list.iter().any(|listed| listed.value == *entry) {
                    list.push(Sourced::new(entry.clone(), Origin::flag("hole allow")));
                }
            }
            Self::Remove { entry, all_ports } => list.retain_mut(|listed| {
                if listed.host != entry.host {
                    return true;
                }
                let left = listed.ports.without(&entry.ports).filter(|_| !all_ports);
                left.map(|ports| listed.value.ports = ports).is_some()
            }),
        }
        Diagnostics::from_iter(config.allow_list_overflow()).into_result()?;
        Sandbox::lower(config, sandbox.inputs.clone())
    }

    /// The rules that still open what a removal was to close.
    pub fn undone_by<'a>(&self, egress: &'a Egress) -> Vec<&'a Rule> {
        let Self::Remove { entry, all_ports } = self else { return Vec::new() };
        let opens = |rule: &&Rule| *all_ports || entry.ports.iter().any(|port| rule.entry.ports.contains(port));
        egress.covering(&entry.host).into_iter().filter(opens).collect()
    }
}
