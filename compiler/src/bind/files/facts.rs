//! What the runner finds out about the host's files. Every path here is absolute.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::git_settings::GitSettings;
use super::machine::Kind;
use crate::diagnostic::Sourced;
use crate::value::Pattern;
use crate::view::{Mark, Marked, Policy, Root};

#[derive(Clone, Default)]
pub struct Facts {
    pub places: Places,
    pub roots: Vec<Root>,
    pub findings: Findings,
    pub git: GitSettings,
    /// The name of this run's record. A plan and an export have none.
    pub run: Option<String>,
    /// The hidden folders that the sandbox had a volume for before there was a view: the host's path, and its own.
    pub masks: Vec<(PathBuf, PathBuf)>,
}

/// What decides which folders are mounted.
#[derive(Clone, Default)]
pub struct Places {
    /// Each path of `Request::paths` that exists.
    pub sources: BTreeMap<PathBuf, Source>,
    pub checkout: Checkout,
    /// The user's own settings, unless they lie in hole's home.
    pub settings: Option<Source>,
    /// The real paths of the engines' sockets.
    pub sockets: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub real: PathBuf,
    pub is_folder: bool,
    /// A socket, a pipe or a device, which only a plain mount can share.
    pub is_special: bool,
    /// Of a regular file that belongs to the user.
    pub own_size: Option<u64>,
    /// Where the links lie that lead to it.
    pub links: Vec<PathBuf>,
}

/// What the project is to git. A checkout is named only if it points back to the repository that names it.
#[derive(Clone, Debug, Default)]
pub enum Checkout {
    /// No part of one.
    #[default]
    None,
    Main {
        linked: Vec<PathBuf>,
    },
    Linked {
        /// The main checkout, or the repository if it is bare.
        main: PathBuf,
    },
    /// Its `.git` names a repository that lies elsewhere, as a submodule's does.
    Apart {
        repository: PathBuf,
    },
    /// A folder further down in one.
    Inside {
        top: PathBuf,
    },
}

/// What is in the mounted folders. Links are resolved, and none of them leads out of its folder.
#[derive(Clone, Default)]
pub struct Findings {
    /// What the view has to know, since no pattern says it.
    pub marks: BTreeSet<(PathBuf, Mark)>,
    pub hidden: BTreeMap<PathBuf, Kind>,
    /// Matches of `files.protect`, and the settings that hold patterns.
    pub protected: BTreeSet<PathBuf>,
    /// The patterns that match nothing, each with its key.
    pub unmatched: Vec<(&'static str, Sourced<Pattern>)>,
    /// One of the patterns in force, from whichever settings.
    pub any_pattern: Option<Sourced<Pattern>>,
    /// Links that match an exclusion and lead to something outside their folder.
    pub outward_links: BTreeSet<PathBuf>,
    /// Folders that are hidden because they cannot be searched.
    pub unreadable: BTreeSet<PathBuf>,
    pub likely_secrets: BTreeSet<PathBuf>,
    /// The hidden paths that the project's git tracks.
    pub tracked: BTreeSet<PathBuf>,
    /// Where the writable repositories say that their linked worktrees are.
    pub worktrees: BTreeSet<PathBuf>,
    /// A few of the project's entries, by which to tell that the engine sees it.
    pub witnesses: Vec<PathBuf>,
}

impl Facts {
    pub fn policy(&self) -> Policy {
        let marks = self.findings.marks.iter().map(|(path, mark)| Marked { path: path.clone(), mark: *mark });
        Policy { roots: self.roots.clone(), marks: marks.collect() }
    }
}
