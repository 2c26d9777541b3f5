//! The record of a sandbox, and where its files are.

use std::path::PathBuf;

use anyhow::{Context, Result};
use hole_compiler::bind::{EngineKind, Identity, Subnets, User, label};
use hole_compiler::bundle::Bundle;
use hole_compiler::compose::AGENT;
use hole_compiler::value::Name;
use serde::{Deserialize, Serialize};

use crate::engine::{Engine, Filter};
use crate::gate::Pins;
use crate::project::SandboxArgs;
use crate::store::{Home, Lock, Stored};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    #[serde(flatten)]
    pub identity: Identity,
    /// It stays after its agent exits, and its id is the name that the user gave it.
    pub kept: bool,
    pub engine: EngineKind,
    pub user: User,
    pub subnets: Subnets,
    pub agent: Name,
    pub profile: Option<Name>,
    /// Of the bundle that is in force.
    pub digest: String,
    pub settings_files: Vec<PathBuf>,
    /// The flags that it was made with, which hold for each later start of a kept sandbox.
    pub args: SandboxArgs,
    pub pins: Pins,
    pub allow_broad_mount: bool,
    pub dump_network: bool,
    /// When it was last started.
    pub started: jiff::Timestamp,
    /// Whether an agent could ever run in it. Until then it holds nothing of the user's.
    pub has_run: bool,
    pub workdir: String,
    /// `Launch::layout` of its containers.
    pub layout: String,
}

impl Stored for Instance {
    const WHAT: &'static str = "sandbox record";
    const REPAIR: &'static str =
        "`hole stop NAME --rm --force` removes that sandbox; NAME is the file's name without .json";
}

/// A sandbox, with what it takes to act on it.
#[derive(Clone)]
pub struct Handle {
    pub home: Home,
    pub engine: Engine,
    pub instance: Instance,
}

pub(super) const OWNER_LOCK: &str = "owner.lock";
pub(super) const SUPERVISOR_LOCK: &str = "supervisor.lock";
/// There while the filter is in force and the watchers run.
pub(super) const READY: &str = "ready";
/// Asks the supervisor to halt the sandbox.
pub(super) const STOP: &str = "stop";

pub(super) fn record_path(home: &Home, id: &str) -> PathBuf {
    home.join(format!("instances/{id}.json"))
}

/// Kept sandboxes have a folder of their own, so that no damaged record can make one look disposable.
pub(super) fn folders(home: &Home, kept: bool) -> PathBuf {
    home.join(if kept { "kept" } else { "run" })
}

impl Handle {
    pub fn id(&self) -> &str {
        &self.instance.identity.id
    }

    /// The sandbox's own folder. Parts may keep files in it.
    pub fn folder(&self) -> PathBuf {
        folders(&self.home, self.instance.kept).join(self.id())
    }

    pub fn bundle_folder(&self) -> PathBuf {
        self.folder().join("bundle")
    }

    /// The bundle in force, compiled again from its manifest.
    pub fn bundle(&self) -> Result<Bundle> {
        let context = || format!("cannot read the bundle of the sandbox {}", self.id());
        let files = crate::bundle_folder::read(&self.bundle_folder()).with_context(context)?;
        hole_compiler::manifest::recompile(&files).with_context(context)
    }

    pub fn container(&self, service: &str) -> String {
        self.instance.identity.container(service)
    }

    /// Finds the engine's objects that go with this sandbox.
    pub fn filter(&self) -> Filter {
        Filter::home(&self.home).and(label::INSTANCE, self.id())
    }

    pub(super) fn agent_filter(&self) -> Filter {
        self.filter().and(label::ROLE, AGENT)
    }

    /// Whether commands may be run in it. The engine is not asked.
    pub fn is_running(&self) -> bool {
        self.folder().join(READY).exists() && self.is_supervised()
    }

    /// Whether it is starting, running or being torn down.
    pub fn is_alive(&self) -> bool {
        self.is_supervised() || Lock::is_held(&self.folder().join(OWNER_LOCK))
    }

    pub(super) fn is_supervised(&self) -> bool {
        Lock::is_held(&self.folder().join(SUPERVISOR_LOCK))
    }

    pub(super) fn save(&self) -> Result<()> {
        self.instance.save(&record_path(&self.home, self.id()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_read_whole() {
        let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1/instance.json");
        let mut read = serde_json::to_value(Instance::load(fixture.as_ref()).unwrap().unwrap()).unwrap();
        read["format"] = 1.into();
        assert_eq!(read, std::fs::read_to_string(fixture).unwrap().parse::<serde_json::Value>().unwrap());
    }
}
