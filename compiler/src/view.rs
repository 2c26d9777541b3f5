//! The file view: what the guard that serves the host's folders is told, and the rules by which it judges each path.

pub mod git;
pub mod git_config;
pub mod known;
pub mod matcher;
mod name;
mod rules;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use name::Name;
pub use rules::{Guard, Hold, Place, Rules, Verdicts};

use crate::spelling;

/// In the view's container: each share, under its number.
pub const SHARES: &str = "/shares";
/// In the view's container: the project's held changes and saved bytes.
pub const STORE: &str = "/store";
/// In the view's container: the volumes that held hidden folders before there was a view, each under its number.
pub const INHERITED: &str = "/inherited";
/// In every container that uses it: the volume with the view's socket and the agent's own hidden folders.
pub const VOLUME: &str = "/opt/hole-view";
/// In the agent's container: a folder for each included file that a link stands for.
pub const FOLLOWED: &str = "/opt/hole-files";
/// In its delivery: each of those links and its file, all ended by a NUL.
pub const LINKS: &str = "mounts/links";

#[derive(Clone, Serialize, Deserialize)]
pub struct View {
    /// Whose rights the server has.
    pub uid: u32,
    pub gid: u32,
    pub project: PathBuf,
    pub shares: Vec<Share>,
    pub policy: Policy,
    /// `None` in an export, where no hole could accept or undo: held paths are then read-only.
    pub run: Option<Run>,
    /// The containers that get it, by name. In an export each may come any number of times, and otherwise once.
    pub guests: BTreeMap<String, Guest>,
    /// For each folder of `INHERITED`, the hidden folder whose files it holds.
    pub inherited: Vec<PathBuf>,
}

/// A folder or file of the host, and where the sandbox has it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Share {
    pub host: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
    /// The view has a folder in place of this file, which lies there under this name and may be replaced.
    pub entry: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    /// Room for saved bytes.
    pub limit: u64,
}

/// What one container gets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Guest {
    /// The shares to mount, by number. Those that lie in one of them come with it.
    pub shares: Vec<usize>,
    /// The engine's mounts that lie in those, and have to stay on top.
    pub kept: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    pub roots: Vec<Root>,
    /// What no pattern says: where links lead, and what a repository's settings name.
    pub marks: Vec<Marked>,
}

/// A folder from which patterns count. Each pattern is given as its globs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Root {
    #[serde(with = "spelling::path")]
    pub path: PathBuf,
    /// What the host runs is held there, and old bytes are saved.
    pub is_guarded: bool,
    pub hide: Vec<Vec<String>>,
    pub protect: Vec<Vec<String>>,
    pub hold: Vec<Vec<String>>,
    /// What is not held by default.
    pub lift: Vec<Vec<String>>,
    /// Git ignores folders with these names anywhere in it.
    pub build_names: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Marked {
    #[serde(with = "spelling::path")]
    pub path: PathBuf,
    pub mark: Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mark {
    Hidden,
    /// It is hidden, and stays so under any other name that it has or gets.
    Linked,
    Protected,
    RunByHost,
    /// The project's own `.hole`, which trust covers.
    Own,
    /// Its old bytes are not saved.
    BuildOutput,
    /// They are, whatever its name.
    Source,
}

impl View {
    /// Whether a share lies in another, and so is part of that one's mount.
    pub fn is_grafted(&self, share: &Share) -> bool {
        self.shares.iter().any(|outer| share.target != outer.target && share.target.starts_with(&outer.target))
    }

    /// Whether the agent can write a path of the host, and finds it at that same path.
    pub fn has_at_own_path(&self, path: &Path) -> bool {
        self.shares.iter().any(|it| it.writable && it.host == it.target && path.starts_with(&it.host))
    }
}
