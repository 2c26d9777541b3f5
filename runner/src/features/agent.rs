//! The agents on the host: what the user shares with them, whether they are logged in, and how long they may work.

mod folder;
mod login;
mod oversight;

use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::bind::agent::state;
use hole_compiler::bind::login::KeptLogin;
use hole_compiler::bind::{Binding, Deployment, HostFacts, cluster};
use hole_compiler::diagnostic::Scope;
use hole_compiler::model::ImageChoices;
use hole_compiler::model::recipe;
use hole_compiler::settings::{self, Selection};
use serde::{Deserialize, Serialize};

use super::{Bound, Feature};
use crate::instance::{Instance, Watch};
use crate::project::{StandIns, variables};
use crate::store::{self, Home, Stored};

pub struct Agent;

/// What to bring in line when the sandbox has halted.
#[derive(Serialize, Deserialize)]
struct InUse {
    logins: Vec<KeptLogin>,
}

impl Stored for InUse {
    const WHAT: &'static str = "list of the sandbox's logins";
    const REPAIR: &'static str = "start the sandbox again";
}

fn in_use_path(instance: &Instance) -> PathBuf {
    instance.folder().join("logins.json")
}

/// Gives each login the form that this sandbox, be it hole's or an export's, is to see.
pub fn prepare_logins(deployment: &Deployment) -> Result<()> {
    deployment.logins.iter().try_for_each(login::reconcile)
}

impl Feature for Agent {
    fn survey(&self, home: &Home, binding: &Binding, facts: &mut HostFacts) -> Result<()> {
        let agents = &binding.sandbox().recipes.agents;
        let candidates = agents.iter().flat_map(|agent| state::shared_files(home.path(), agent));
        facts.agent.shared = candidates.filter(|path| path.exists()).collect();
        (facts.network.from_files, facts.network.reliances) =
            variables::of_settings(binding.sandbox(), &binding.expansion())?;
        // They only explain the image, and a stored bundle runs whatever state they are in.
        let global = StandIns::of(binding.variables).read_global(home, Scope::Global).ok().flatten();
        let personal = settings::resolve(global.as_deref(), None, &Selection::default()).unwrap_or_default();
        facts.agent.personal = ImageChoices::of(&personal);
        let started = binding.sandbox().recipes.agent(binding.agent.as_str());
        let is_logged_in = started.and_then(|agent| is_logged_in(home, agent)).unwrap_or_default();
        facts.cluster = cluster::Facts { settings: personal.kubernetes, is_logged_in };
        Ok(())
    }

    fn bound(&self, instance: &Instance, bound: &Bound) -> Result<()> {
        if bound.deployment.logins.is_empty() {
            return Ok(());
        }
        prepare_logins(bound.deployment)?;
        let in_use = InUse { logins: bound.deployment.logins.clone() };
        store::write_derived(&in_use_path(instance), in_use.to_bytes()?, 0o600)
    }

    fn watch(&self, instance: &Instance, watch: &Watch) -> Result<()> {
        watch.ready();
        oversight::watch(instance, watch)
    }

    fn halted(&self, instance: &Instance) -> Result<()> {
        oversight::await_keeper(instance);
        let Some(InUse { logins }) = InUse::load(&in_use_path(instance))? else { return Ok(()) };
        logins.iter().try_for_each(login::reconcile)?;
        store::remove(&in_use_path(instance))
    }
}

/// Whether hole keeps a login for the agent; `None` if it would keep none. Whether it is still valid is unknown.
pub fn is_logged_in(home: &Home, agent: &recipe::Agent) -> Option<bool> {
    let files = state::login_files(home.path(), agent);
    // A sandbox wrote these, so no link is followed. An agent that logs out may leave `{}`.
    let has_content =
        |file: &Path| file.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() > "{}\n".len() as u64);
    // A login reaches the real file when its sandbox halts.
    let masked = KeptLogin::of(home.path(), agent).filter(|it| it.real.exists()).map(|it| it.masked);
    let has_masked =
        |file: &Path| masked.as_ref().zip(file.file_name()).is_some_and(|(it, name)| has_content(&it.join(name)));
    files.first().filter(|_| agent.persist_state).map(|file| has_content(file) || has_masked(file))
}
