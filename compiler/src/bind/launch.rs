//! What `bind` returns: everything that the runner does to start a sandbox.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::images::Image;
use crate::compose::{self, Compose, Mount, Strings};
use crate::diagnostic::Diagnostic;

/// It holds the values of host variables, so it can be neither printed nor serialized.
#[derive(Clone, Default)]
pub struct Launch {
    /// Laid over the bundle's `compose.yaml`. Every value in it is literal.
    pub compose: Compose,
    /// The values of the variables in the bundle's `compose.yaml`.
    pub variables: Strings,
    /// The project and all that is mounted like it. The Docker sidecar has these too.
    pub workspace_mounts: Vec<Mount>,
    pub images: Vec<Image>,
    /// Arguments of the engine's `network create`, for networks that Compose cannot make there.
    pub networks: Vec<Vec<String>>,
    /// Folders to make on the host before the start.
    pub folders: Vec<PathBuf>,
    /// Files to make on the host before the start, unless they exist.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// The environment of every command in the agent's container.
    pub environment: Strings,
    /// The part of `environment` that the user's settings asked for.
    pub user_environment: Strings,
    pub workdir: String,
    /// Commands that run in the agent's container before `command`.
    pub prestart: Vec<super::hooks::Hook>,
    pub command: Vec<String>,
    pub deliveries: Vec<Delivery>,
    pub warnings: Vec<Diagnostic>,
    /// What this machine adds, a line each, for the plan.
    pub notes: Vec<String>,
    /// Lines shown at each start.
    pub banner: Vec<String>,
    /// Stands for the mounts that depend on the started agent; a running container cannot change them.
    pub layout: String,
}

/// Files that go over stdin into a container's tmpfs, and a command that then runs there as root.
/// The command is idempotent: it starts a service, and it moves a running one to new files.
#[derive(Clone)]
pub struct Delivery {
    pub service: String,
    pub stage: Stage,
    /// By their path in the tmpfs. Files of earlier deliveries stay.
    pub files: BTreeMap<String, Parcel>,
    pub command: Vec<String>,
}

/// The deliveries of one stage run at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Puts the filter in force. Nothing of the user's or the agent's runs yet.
    Seal,
    /// Needs the filtered network.
    Sealed,
}

#[derive(Clone)]
pub struct Parcel {
    pub bytes: Vec<u8>,
    pub mode: u32,
}

impl Parcel {
    pub(crate) fn public(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), mode: 0o644 }
    }

    /// Only root in that container can read it.
    pub(crate) fn private(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), mode: 0o600 }
    }
}

impl Delivery {
    pub(crate) fn new<const N: usize>(service: &str, stage: Stage, command: [&str; N]) -> Self {
        Self { service: service.to_owned(), stage, files: BTreeMap::new(), command: compose::words(command) }
    }

    pub(crate) fn with(mut self, path: &str, parcel: Parcel) -> Self {
        self.files.insert(path.to_owned(), parcel);
        self
    }
}

impl Launch {
    /// Adds a file for the steps in the agent's `prepare.d`, readable by the agent.
    pub(crate) fn deliver_to_agent(&mut self, path: &str, bytes: impl Into<Vec<u8>>) {
        let parcel = Parcel::public(bytes);
        match self.deliveries.iter_mut().find(|it| it.service == compose::AGENT && it.stage == Stage::Seal) {
            Some(delivery) => drop(delivery.files.insert(path.to_owned(), parcel)),
            None => self
                .deliveries
                .push(Delivery::new(compose::AGENT, Stage::Seal, ["bash", "/opt/hole/prepare"]).with(path, parcel)),
        }
    }

    /// Sets a variable of the agent's commands, unless the user's settings do.
    pub(crate) fn default_variable(&mut self, name: &str, value: impl Into<String>) {
        if !self.user_environment.contains_key(name) {
            self.environment.insert(name.to_owned(), value.into());
        }
    }
}

/// Variables as `NAME=value`, each ended by a NUL, so that a value can hold any text.
pub(crate) fn environment_file(environment: &Strings) -> String {
    environment.iter().map(|(name, value)| format!("{name}={value}\0")).collect()
}
