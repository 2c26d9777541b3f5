//! The files that settings name, as the runner fetched them.

mod gather;
mod lockfile;

use std::collections::BTreeMap;

pub use gather::{Fetched, Gathering, Need, Purpose};
pub use lockfile::{Digest, LOCKFILE, Lockfile, Pin, Versions, repository};

use crate::diagnostic::Origin;
use crate::settings::HookKind;
use crate::value::{Name, PathSpec};

/// A folder's files, by their path inside it.
pub type Folder = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// Each kind's scripts, in the order in which they run.
    pub hooks: BTreeMap<HookKind, Vec<Script>>,
    /// The PEM files of `container.caCertificates`.
    pub certificates: Vec<Script>,
    /// The user's own agents that the settings enable.
    pub agents: BTreeMap<Name, Folder>,
    /// The user's own stacks that the settings name.
    pub stacks: BTreeMap<Name, Folder>,
    pub lock: Option<Lockfile>,
}

/// A file that a setting names.
#[derive(Clone, Debug)]
pub struct Script {
    /// Its symbolic path, with any glob resolved. Expanded, it is a host hook's `$0`.
    pub name: PathSpec,
    pub bytes: Vec<u8>,
    /// The entry that names it. The scope is `Project` for any file inside the project, whoever names it.
    pub origin: Origin,
    /// By its path or through a link.
    pub outside_project: bool,
}

impl Inputs {
    pub fn hooks(&self, kind: HookKind) -> &[Script] {
        self.hooks.get(&kind).map_or(&[], Vec::as_slice)
    }
}
