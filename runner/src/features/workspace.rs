//! Private workspaces and SSH keys: filling a clone, serving it to the host's git, and guarding its work.

pub mod arrival;
mod border;
mod clone;
pub mod contents;
mod deploy_key;
mod fetch;
mod glance;
mod login;
mod program;
mod repository;
pub mod service;
pub mod ssh;
mod unsaved;
pub mod work;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use hole_compiler::bind::workspace::{Remote, require_name};
use hole_compiler::bind::{Binding, HostFacts};
use hole_compiler::settings::Workspace as Kind;
use serde::{Deserialize, Serialize};

pub use clone::inherit;
pub use fetch::fetch;
pub use glance::Glance;
pub use service::is_workspace_volume;
pub use unsaved::Unsaved;

use self::repository::Repository;
use self::work::Work;
use super::{Bound, Feature};
use crate::instance::Instance;
use crate::store::{Home, Stored};
use crate::ui;

/// The agent can make a command in its container hang.
const PROBE_DEADLINE: Duration = Duration::from_secs(30);

pub struct Workspace;

/// What was settled when the sandbox was made. The repository's own configuration is the agent's to change.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    origin: Option<String>,
    /// The tree that a clone started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    start: Option<String>,
    /// The commit that it had checked out then, if the project's `HEAD` lacked that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
    /// Those that it got from the host.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    submodules: Vec<String>,
}

impl Stored for Record {
    const WHAT: &'static str = "workspace record";
    const REPAIR: &'static str = "delete that file; hole then reads `origin` from the project again";
}

impl Record {
    fn path(folder: &Path) -> PathBuf {
        folder.join("workspace.json")
    }

    fn of(instance: &Instance) -> Result<Self> {
        Ok(Self::load(&Self::path(&instance.folder()))?.unwrap_or_default())
    }
}

impl Feature for Workspace {
    fn survey(&self, _home: &Home, binding: &Binding, facts: &mut HostFacts) -> Result<()> {
        let run = binding.sandbox();
        if run.workspace == Kind::Mounted && run.ssh.is_none() {
            return Ok(());
        }
        let origin = match (Record::load(&Record::path(Path::new(binding.folder)))?, &run.workspace) {
            (Some(record), _) => record.origin,
            (None, Kind::Clone { url: Some(url), .. }) => Some(url.to_string()),
            (None, Kind::Clone { url: None, .. }) => clone::project_to_clone(binding)?.origin(),
            (None, Kind::Mounted) => Repository::of_project(binding.project()).origin(),
            (None, Kind::Scratch) => None,
        };
        facts.workspace.origin = origin.as_deref().and_then(Remote::parse);
        ssh::survey(binding, &mut facts.workspace)
    }

    fn prepare(&self, instance: &Instance, binding: &Binding, facts: &mut HostFacts) -> Result<()> {
        let workspace = &binding.sandbox().workspace;
        require_name(workspace, binding.kept)?;
        let key = ssh::prepare(instance, binding, &mut facts.workspace)?;
        if *workspace != Kind::Mounted && !instance.record.has_run {
            let origin = facts.workspace.origin.as_ref();
            Record { origin: origin.map(Remote::to_string), ..Record::default() }
                .save(&Record::path(&instance.folder()))?;
            clone::download(instance, binding, origin, key.as_deref())?;
        }
        Ok(())
    }

    fn started(&self, instance: &Instance, bound: &Bound) -> Result<()> {
        let run = bound.binding.sandbox();
        ssh::unlock(instance, bound.binding)?;
        if run.workspace != Kind::Mounted {
            let origin = bound.facts.workspace.origin.as_ref();
            clone::fill(instance, bound.binding, origin)?;
            service::offer(instance, &run.workspace);
        }
        Ok(())
    }

    fn finished(&self, instance: &Instance) -> Result<()> {
        let Some(work) = is_private(instance).then(|| Work::list(instance)).transpose()? else { return Ok(()) };
        if let (id, count @ 1..) = (instance.id(), work.pending()) {
            ui::say(format_args!("hole: files: {count} changed; see `hole changes {id}`, and `hole accept {id}`"));
        }
        work.only_commits().inspect(|it| ui::say(format_args!("hole: {}", ui::printable(it))));
        Ok(())
    }

    fn remove(&self, instance: &Instance) -> Result<()> {
        deploy_key::revoke(instance);
        if Record::path(&instance.folder()).exists() {
            service::withdraw(instance);
        }
        Ok(())
    }
}

/// The quick half of `is_private`.
pub fn has_record(instance: &Instance) -> bool {
    Record::path(&instance.folder()).exists()
}

/// Whether the sandbox has a workspace of its own.
pub fn is_private(instance: &Instance) -> bool {
    has_record(instance)
        || (instance.record.kept && instance.bundle().is_ok_and(|it| it.sandbox().workspace != Kind::Mounted))
}

pub fn project_folder(instance: &Instance) -> &Path {
    Path::new(&instance.record.identity.project)
}

pub fn branch_of_project(project: &Path) -> Option<String> {
    Repository::of_project(project).branch()
}

fn project(instance: &Instance) -> Repository {
    Repository::of_project(project_folder(instance))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_first_format() {
        let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1");
        let record = Record::load(&Record::path(&stored)).unwrap().unwrap();
        assert_eq!(record.origin.as_deref(), Some("git@git.example:team/app.git"));
    }
}
