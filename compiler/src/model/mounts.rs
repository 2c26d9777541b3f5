//! Which of the host's files the sandbox gets, and what of them is hidden or read-only.

use std::collections::BTreeMap;

use super::switch;
use crate::diagnostic::{Origin, Sourced};
use crate::settings::{Files, Git, Include, Library, Patterns, WorktreeLinks};
use crate::value::{MemorySize, PathSpec, Pattern};

#[derive(Clone, Debug)]
pub struct Mounts {
    /// All that hold in the project.
    pub project: Patterns,
    /// The user's own among them, which hold in every mount.
    pub everywhere: Patterns,
    pub unprotect: Vec<Sourced<Pattern>>,
    /// Room for the bytes that one run saves.
    pub undo_limit: Option<Sourced<MemorySize>>,
    pub direct: Option<Direct>,
    pub includes: BTreeMap<PathSpec, Sourced<Include>>,
    pub libraries: BTreeMap<PathSpec, Sourced<Library>>,
    pub worktrees: Option<Worktrees>,
    /// The settings say "off", which is more than saying nothing.
    pub refuses_worktrees: bool,
    /// The names of the enclosing projects' settings, whose restrictions are in force here.
    pub enclosing: Vec<String>,
}

/// The mounts are plain, with nothing hidden, held or saved.
#[derive(Clone, Debug)]
pub struct Direct {
    pub origin: Origin,
    /// The user's own flag asked for it, which sets all patterns aside.
    pub overrides: bool,
}

/// The repository's other checkouts.
#[derive(Clone, Debug)]
pub struct Worktrees {
    pub origin: Origin,
    pub writable: bool,
    /// A folder for new ones, beside the project.
    pub pool: Option<Origin>,
}

impl Mounts {
    pub(super) fn lower(
        Files { exclude, include, protect, hold, unprotect, undo_limit, direct }: Files,
        libraries: BTreeMap<PathSpec, Sourced<Library>>,
        Git { worktree_links, worktree_pool, repositories: _ }: Git,
        everywhere: Patterns,
        enclosing: Vec<String>,
        is_direct_by_flag: bool,
    ) -> Self {
        let refuses_worktrees = worktree_links.as_deref() == Some(&WorktreeLinks::Off);
        let worktrees = worktree_links.filter(|_| !refuses_worktrees).map(|links| Worktrees {
            writable: links.value == WorktreeLinks::ReadWrite,
            origin: links.origin,
            pool: switch(&worktree_pool),
        });
        let origin = is_direct_by_flag.then(|| Origin::flag("--direct")).or(switch(&direct));
        let direct = origin.map(|origin| Direct { origin, overrides: is_direct_by_flag });
        let project = Patterns { exclude, protect, hold };
        Self {
            project,
            everywhere,
            unprotect,
            undo_limit,
            direct,
            includes: include,
            libraries,
            worktrees,
            refuses_worktrees,
            enclosing,
        }
    }
}
