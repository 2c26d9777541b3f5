//! The patterns that count from one folder, and what else is looked for in it before the start.

use std::path::Path;

use itertools::Itertools;

use super::facts::Places;
use super::known::{LIKELY_SECRETS, MARKERS};
use super::layout::{Layout, Purpose, Request, Shared};
use crate::diagnostic::{Diagnostic, Sourced};
use crate::settings::Patterns;
use crate::value::{Pattern, overlap};
use crate::view::Root;
use crate::view::known::RUN_BY_HOST;
use crate::view::matcher::{Matcher, Role, Rule};

pub(super) struct Search {
    pub root: Root,
    /// It is the project or another checkout of it, and so is searched for likely secrets.
    is_own: bool,
}

/// A folder from which patterns count.
#[derive(Clone, Copy)]
pub(super) enum Folder<'a> {
    Mounted(&'a Shared),
    /// A linked worktree that comes with a mount.
    Worktree(&'a Path),
    /// Another repository, or a folder with settings, that comes with a mount.
    Nested(&'a Path),
}

impl<'a> Folder<'a> {
    pub fn path(self) -> &'a Path {
        match self {
            Self::Mounted(shared) => &shared.host,
            Self::Worktree(path) | Self::Nested(path) => path,
        }
    }

    pub fn purpose(self) -> Option<Purpose> {
        if let Self::Mounted(shared) = self { Some(shared.purpose) } else { None }
    }

    /// What this run's settings say for it. The user's own patterns hold everywhere, and the project's in the project.
    fn patterns(self, request: &Request) -> Patterns {
        let is_projects = match self {
            Self::Mounted(shared) => shared.purpose == Purpose::Project,
            Self::Worktree(path) => request.mounts_project() && path.starts_with(request.host.project),
            Self::Nested(_) => false,
        };
        let mut patterns = if is_projects {
            request.sandbox.mounts.project.clone()
        } else {
            request.sandbox.mounts.everywhere.clone()
        };
        // The walk of the mount finds these already.
        patterns.retain(|pattern| self.purpose().is_some() || !pattern.is_for_any_depth());
        patterns
    }
}

impl Search {
    /// `found` is what the settings in and above the folder say. Also gives the patterns, in the order of their globs.
    pub(super) fn new(
        request: &Request,
        places: &Places,
        layout: &Layout,
        folder: Folder,
        found: Patterns,
    ) -> (Self, Patterns) {
        let (path, purpose) = (folder.path(), folder.purpose());
        let mut patterns = folder.patterns(request);
        patterns.add(found);
        if !layout.shared.iter().any(|shared| shared.writable && overlap(&shared.host, path)) {
            patterns.protect.clear();
            patterns.hold.clear();
        }
        let shared = if let Folder::Mounted(shared) = folder { Some(shared) } else { None };
        let expansions = request.expansions(places, path, shared.map_or(path, |shared| &shared.named));
        let globs = |pattern: &Sourced<Pattern>| {
            let globs = expansions.iter().flat_map(|from| pattern.globs(from)).map(|glob| glob.glob().to_owned());
            // Each folder of the pool is a checkout, also one that is made during the run.
            let is_rooted_in_pool = purpose == Some(Purpose::Pool) && !pattern.is_for_any_depth();
            let globs = globs.flat_map(|glob| is_rooted_in_pool.then(|| format!("*/{glob}")).into_iter().chain([glob]));
            globs.unique().collect()
        };
        let is_guarded = shared.is_some_and(|shared| shared.writable && shared.purpose != Purpose::Include);
        let lifted =
            request.sandbox.mounts.unprotect.iter().filter(|_| is_guarded && purpose != Some(Purpose::Library));
        let root = Root {
            path: path.to_owned(),
            is_guarded,
            hide: patterns.exclude.iter().map(globs).collect(),
            protect: patterns.protect.iter().map(globs).collect(),
            hold: patterns.hold.iter().map(globs).collect(),
            lift: lifted.map(globs).collect(),
            build_names: Vec::new(),
        };
        (Self { root, is_own: matches!(purpose, Some(Purpose::Project | Purpose::Checkout | Purpose::Pool)) }, patterns)
    }

    pub(super) fn matcher(&self) -> Result<Matcher, Diagnostic> {
        let below = Rule::built_in(Role::RunByHost, RUN_BY_HOST.iter().map(|name| format!("**/{name}/**/*")));
        let guarded = below.chain(Rule::built_in(Role::Marker, MARKERS)).filter(|_| self.root.is_guarded);
        Matcher::new(Rule::of(&self.root).chain(guarded).chain(likely_secrets().filter(|_| self.is_own)))
    }
}

/// `setting` is the pattern's place in `LIKELY_SECRETS`.
pub(super) fn likely_secrets() -> impl Iterator<Item = Rule> {
    Rule::built_in(Role::LikelySecret, LIKELY_SECRETS).chain(Rule::bulk())
}
