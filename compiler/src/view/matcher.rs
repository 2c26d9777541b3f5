//! Matches any number of patterns a name at a time, and says below which folders none can match.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use itertools::Itertools;

use super::name::{Name, fold};
use super::{Root, known};
use crate::diagnostic::Diagnostic;

/// Why a pattern is looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Hide,
    Protect,
    Hold,
    Lift,
    LikelySecret,
    RunByHost,
    /// What marks a repository or a project.
    Marker,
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
    pub fn built_in(role: Role, globs: impl IntoIterator<Item = impl Into<String>>) -> impl Iterator<Item = Self> {
        globs.into_iter().enumerate().map(move |(setting, glob)| Self { role, glob: glob.into(), setting })
    }

    pub fn bulk() -> impl Iterator<Item = Self> {
        Self::built_in(
            Role::Bulk,
            known::BULK.map(|name| format!("**/{name}")).into_iter().chain([".hole/state".into()]),
        )
    }

    pub fn of(root: &Root) -> impl Iterator<Item = Self> {
        let lists = [
            (Role::Hide, &root.hide),
            (Role::Protect, &root.protect),
            (Role::Hold, &root.hold),
            (Role::Lift, &root.lift),
        ];
        let users = lists.into_iter().flat_map(|(role, patterns)| {
            let globs =
                patterns.iter().enumerate().flat_map(|(setting, globs)| globs.iter().map(move |it| (setting, it)));
            globs.map(move |(setting, glob)| Self { role, glob: glob.clone(), setting })
        });
        let run_by_host = Self::built_in(Role::RunByHost, known::RUN_BY_HOST.iter().map(|name| format!("**/{name}")));
        users.chain(run_by_host.chain(Self::bulk()).filter(|_| root.is_guarded))
    }

    fn is_users(&self) -> bool {
        matches!(self.role, Role::Hide | Role::Protect | Role::Hold | Role::Lift)
    }
}

/// One name of a rule's glob.
struct Segment {
    rule: usize,
    text: String,
    /// It follows `**`, so it is looked for in the folders below as well.
    any_depth: bool,
    is_last: bool,
    folders_only: bool,
}

pub struct Matcher {
    rules: Vec<Rule>,
    segments: Vec<Segment>,
    /// The segment of each glob in the two sets. A lone `*` is in neither, or each name would match dozens.
    globbed: Vec<usize>,
    names: GlobSet,
    folded_names: GlobSet,
}

/// The segments that names in one folder are matched against, in order, and those of them that match any name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State(Vec<usize>, Vec<usize>);

/// Those of them that one name matches.
pub struct Hits(Vec<usize>);

impl Matcher {
    pub fn new(rules: impl IntoIterator<Item = Rule>) -> Result<Self, Diagnostic> {
        let unusable = |error| Diagnostic::error(format!("cannot use a file pattern: {error}"));
        let glob = |text: &str| GlobBuilder::new(text).backslash_escape(true).build();
        let rules: Vec<_> = rules.into_iter().collect();
        let (mut segments, mut names, mut folded) = (Vec::new(), GlobSetBuilder::new(), GlobSetBuilder::new());
        let mut globbed = Vec::new();
        for (index, rule) in rules.iter().enumerate() {
            let (parts, folders_only) = split(rule);
            let mut any_depth = false;
            for (place, part) in parts.iter().enumerate() {
                if *part == "**" {
                    any_depth = true;
                    continue;
                }
                if *part != "*" {
                    let exact = glob(part).map_err(unusable)?;
                    // A range such as `[Z-a]` has no folded form.
                    folded.add(glob(&fold(part)).unwrap_or_else(|_| exact.clone()));
                    names.add(exact);
                    globbed.push(segments.len());
                }
                let is_last = place + 1 == parts.len();
                segments.push(Segment { rule: index, text: part.to_string(), any_depth, is_last, folders_only });
                any_depth = false;
            }
        }
        let (names, folded_names) = (names.build().map_err(unusable)?, folded.build().map_err(unusable)?);
        Ok(Self { rules, segments, globbed, names, folded_names })
    }

    pub fn root(&self) -> State {
        self.state((0..self.segments.len()).filter(|&at| at == 0 || self.segments[at - 1].is_last).collect())
    }

    fn state(&self, segments: Vec<usize>) -> State {
        let wild = segments.iter().copied().filter(|&at| self.segments[at].text == "*").collect();
        State(segments, wild)
    }

    pub fn hits(&self, state: &State, name: &Name) -> Hits {
        let sought = |globs: Vec<usize>| {
            globs.into_iter().map(|glob| self.globbed[glob]).filter(|hit| state.0.binary_search(hit).is_ok())
        };
        let mut hits: Vec<_> = sought(self.names.matches(name.exact)).chain(state.1.iter().copied()).collect();
        if !name.folded.is_empty() {
            let others = sought(self.folded_names.matches(&*name.folded));
            let others: Vec<_> = others.filter(|hit| !hits.contains(hit)).collect();
            if !others.is_empty() && name.has_other_spellings() {
                hits.extend(others);
            }
        }
        Hits(hits)
    }

    /// The rules that end with this name. A link is never a folder.
    pub fn matched(&self, hits: &Hits, is_folder: bool) -> impl Iterator<Item = &Rule> {
        let ends = hits.0.iter().map(|&hit| &self.segments[hit]);
        ends.filter(move |it| it.is_last && (is_folder || !it.folders_only)).map(|it| &self.rules[it.rule])
    }

    /// The rules that would match in a folder of this name, and would not in one of any name.
    pub fn passing(&self, hits: &Hits) -> impl Iterator<Item = &Rule> {
        let segments = hits.0.iter().map(|&hit| &self.segments[hit]);
        segments.filter(|it| !it.is_last || it.folders_only).map(|it| &self.rules[it.rule])
    }

    /// The state in a folder of this name, unless nothing can match there.
    pub fn inside(&self, state: &State, hits: &Hits, name: &Name) -> Option<State> {
        let has = |role| self.matched(hits, true).any(|rule| rule.role == role);
        if has(Role::Hide) {
            return None;
        }
        // Wildcards stay out of .git, where a branch may have any name.
        let is_git = name.is(".git");
        let goes_on = |&&hit: &&usize| !self.segments[hit].is_last && (!is_git || self.segments[hit].text == ".git");
        let staying = state.0.iter().filter(|&&at| self.segments[at].any_depth && !is_git);
        let mut inside: Vec<_> = staying.copied().chain(hits.0.iter().filter(goes_on).map(|hit| hit + 1)).collect();
        if has(Role::Bulk) {
            inside.retain(|&at| self.rules[self.segments[at].rule].is_users());
        }
        inside.sort_unstable();
        inside.dedup();
        (!inside.is_empty()).then(|| self.state(inside))
    }

    /// What is left, in this state, of each glob of a role.
    pub fn rests(&self, state: &State, role: Role) -> impl Iterator<Item = String> {
        let starts = state.0.iter().filter(move |&&at| self.rules[self.segments[at].rule].role == role);
        starts.map(|&at| {
            let segments = self.segments[at..].iter().take_while_inclusive(|it| !it.is_last);
            let spelled = |it: &Segment| {
                let (before, after) = (if it.any_depth { "**/" } else { "" }, it.is_last && it.folders_only);
                format!("{before}{}{}", it.text, if after { "/**" } else { "" })
            };
            segments.map(spelled).join("/")
        })
    }

    /// Whether a folder that cannot be listed may hold what has to be hidden, or settings that say so.
    pub fn may_miss(&self, state: &State) -> bool {
        state.0.iter().any(|&at| matches!(self.rules[self.segments[at].rule].role, Role::Hide | Role::Marker))
    }

    /// Whether a file directly in this folder can match a rule of the role.
    pub fn can_end(&self, state: &State, role: Role) -> bool {
        let mut segments = state.0.iter().map(|&at| &self.segments[at]);
        segments.any(|it| it.is_last && !it.folders_only && self.rules[it.rule].role == role)
    }
}

/// The names of a glob, the last of which is not `**`, and whether only a folder can match.
fn split(rule: &Rule) -> (Vec<&str>, bool) {
    let mut parts: Vec<_> = rule.glob.split('/').collect();
    // `data/**` and `data/*` stand for the folder, however much it holds.
    let kept = parts.iter().rposition(|part| !matches!(*part, "*" | "**")).map_or(0, |last| last + 1);
    let takes_all = parts[kept..].iter().rev().skip(1).all(|part| *part == "**");
    if rule.is_users() && takes_all && (1..parts.len()).contains(&kept) {
        parts.truncate(kept);
        return (parts, true);
    }
    if parts.last() == Some(&"**") {
        parts.push("*");
    }
    (parts, false)
}
