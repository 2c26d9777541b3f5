//! Matches any number of patterns in one walk, a name at a time, and says where the walk can stop.

use std::ffi::OsStr;
use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::{Effect, known};
use crate::diagnostic::Diagnostic;

/// Why a pattern is looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Hide,
    Protect,
    LikelySecret,
    RunByHost,
    Repository,
    /// Ends the search for the three roles before it.
    Bulk,
}

/// A glob from the root of a folder, and a number that says which setting it came from.
#[derive(Clone, Debug)]
pub struct Rule {
    pub role: Role,
    pub glob: String,
    pub setting: usize,
}

impl Rule {
    fn built_in(role: Role, globs: impl IntoIterator<Item = impl Into<String>>) -> impl Iterator<Item = Self> {
        globs.into_iter().enumerate().map(move |(setting, glob)| Self { role, glob: glob.into(), setting })
    }

    /// `setting` is the pattern's place in `LIKELY_SECRETS`.
    pub fn likely_secrets() -> impl Iterator<Item = Self> {
        Self::built_in(Role::LikelySecret, known::LIKELY_SECRETS).chain(Self::built_in(Role::Bulk, known::BULK))
    }

    /// For the files that the host may run later.
    pub fn run_by_host() -> impl Iterator<Item = Self> {
        let globs = known::RUN_BY_HOST.iter().flat_map(|name| [format!("**/{name}"), format!("**/{name}/**/*")]);
        (Self::built_in(Role::RunByHost, globs))
            .chain(Self::built_in(Role::Repository, known::REPOSITORY))
            .chain(Self::built_in(Role::Bulk, known::BULK))
    }

    /// Whether what it matches still matches after a folder above it is renamed.
    pub fn is_by_name(&self) -> bool {
        self.glob.strip_prefix("**/").is_some_and(|name| !name.trim_end_matches("/**").contains('/'))
    }
}

/// One name of a rule's glob.
struct Segment {
    rule: usize,
    role: Role,
    /// It follows `**`, so it is looked for in the folders below as well.
    any_depth: bool,
    is_last: bool,
    folders_only: bool,
    is_git: bool,
}

pub struct Matcher {
    rules: Vec<Rule>,
    segments: Vec<Segment>,
    names: GlobSet,
}

/// The segments that names in one folder are matched against, in order.
#[derive(Clone, Debug, Default)]
pub struct State(Vec<usize>);

#[derive(Default)]
pub struct Step<'a> {
    pub matched: Vec<&'a Rule>,
    /// For a folder in which something can still match.
    pub inside: Option<State>,
}

impl Matcher {
    pub fn new(rules: impl IntoIterator<Item = Rule>) -> Result<Self, Diagnostic> {
        let unusable = |error| Diagnostic::error(format!("cannot use a file pattern: {error}"));
        let rules: Vec<_> = rules.into_iter().collect();
        let (mut segments, mut names) = (Vec::new(), GlobSetBuilder::new());
        for (index, rule) in rules.iter().enumerate() {
            let (parts, folders_only) = split(rule);
            let mut any_depth = false;
            for (place, part) in parts.iter().enumerate() {
                if *part == "**" {
                    any_depth = true;
                    continue;
                }
                names.add(GlobBuilder::new(part).backslash_escape(true).build().map_err(unusable)?);
                let is_last = place + 1 == parts.len();
                let (role, is_git) = (rule.role, *part == ".git");
                segments.push(Segment { rule: index, role, any_depth, is_last, folders_only, is_git });
                any_depth = false;
            }
        }
        Ok(Self { rules, segments, names: names.build().map_err(unusable)? })
    }

    pub fn root(&self) -> State {
        State((0..self.segments.len()).filter(|&at| at == 0 || self.segments[at - 1].is_last).collect())
    }

    /// The state in a folder below the root, if a walk would get there.
    pub fn inside(&self, folder: &Path) -> Option<State> {
        folder.iter().try_fold(self.root(), |state, name| self.step(&state, name, true).inside)
    }

    /// Matches one name in a folder. A link is never a folder.
    pub fn step(&self, state: &State, name: &OsStr, is_folder: bool) -> Step<'_> {
        let mut hits = self.names.matches(name);
        hits.retain(|hit| state.0.binary_search(hit).is_ok());
        let ends =
            hits.iter().map(|&hit| &self.segments[hit]).filter(|it| it.is_last && (is_folder || !it.folders_only));
        let matched: Vec<_> = ends.map(|segment| &self.rules[segment.rule]).collect();
        let has = |role| matched.iter().any(|rule| rule.role == role);
        if !is_folder || has(Role::Hide) {
            return Step { matched, inside: None };
        }

        // Wildcards stay out of .git, where a branch may have any name.
        let is_git = name == ".git";
        let advanced =
            hits.iter().filter(|&&hit| !self.segments[hit].is_last && (!is_git || self.segments[hit].is_git));
        let staying = state.0.iter().filter(|&&at| self.segments[at].any_depth && !is_git);
        let mut inside: Vec<_> = staying.copied().chain(advanced.map(|hit| hit + 1)).collect();
        if has(Role::Bulk) {
            inside.retain(|&at| matches!(self.segments[at].role, Role::Hide | Role::Protect));
        }
        inside.sort_unstable();
        inside.dedup();
        Step { matched, inside: (!inside.is_empty()).then_some(State(inside)) }
    }

    /// What a folder needs if it cannot be listed. An agent can make one so, to slip a file past the search, and a
    /// program on the host still opens that file by name if it can enter the folder.
    pub fn for_unlisted(&self, state: &State, can_enter: bool) -> Option<Effect> {
        let effect = |&at: &usize| match self.segments[at].role {
            Role::Hide => Some(Effect::Hide),
            Role::Protect => Some(Effect::Lock),
            Role::RunByHost | Role::Repository => can_enter.then_some(Effect::Lock),
            Role::LikelySecret | Role::Bulk => None,
        };
        state.0.iter().filter_map(effect).max()
    }
}

/// The names of a glob, the last of which is not `**`, and whether only a folder can match.
fn split(rule: &Rule) -> (Vec<&str>, bool) {
    let mut parts: Vec<_> = rule.glob.split('/').collect();
    // `data/**` and `data/*` take one mount for the folder, however much it holds.
    let kept = parts.iter().rposition(|part| !matches!(*part, "*" | "**")).map_or(0, |last| last + 1);
    let takes_all = parts[kept..].iter().rev().skip(1).all(|part| *part == "**");
    if matches!(rule.role, Role::Hide | Role::Protect) && takes_all && (1..parts.len()).contains(&kept) {
        parts.truncate(kept);
        return (parts, true);
    }
    if parts.last() == Some(&"**") {
        parts.push("*");
    }
    (parts, false)
}
