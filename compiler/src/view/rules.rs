//! Judges the host's paths, a name at a time. A path means the same in every mount that shows it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::git::{Control, Zone};
use super::matcher::{Hits, Matcher, Role, Rule, State};
use super::name::{Name, fold};
use super::{Mark, Policy, known};
use crate::diagnostic::Diagnostic;

/// What the agent may do with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guard {
    Open,
    /// The agent sees its own version, and the host does not.
    Held(Hold),
    Protected,
    /// What the host has there shows nothing. What the agent makes there is its own.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hold {
    Whole,
    /// Some changes to it are harmless, and pass.
    Git(Control),
}

/// The guard of one name, for each thing that it may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdicts {
    pub file: Guard,
    pub link: Guard,
    pub folder: Guard,
}

pub struct Rules {
    matchers: Vec<(Matcher, Vec<String>)>,
    /// The folders above all roots and marks. The first is `/`.
    branches: Vec<Branch>,
}

#[derive(Default)]
struct Branch {
    /// By their folded names.
    children: BTreeMap<String, Vec<(OsString, usize)>>,
    marks: Vec<Mark>,
    /// The matchers that start here, and whether each guards its folder.
    roots: Vec<(usize, bool)>,
    /// It is, or lies above, what a link or a new name must not lead round.
    is_passage: bool,
}

/// All that decides about the names in one folder.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    branches: Vec<usize>,
    states: Vec<(usize, State)>,
    zone: Zone,
    above: Above,
    /// The matcher whose names of build output count here.
    builds: Option<usize>,
    is_guarded: bool,
    is_in_git: bool,
    is_build_output: bool,
}

/// What holds for a name, and for all below it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Above {
    hidden: bool,
    protected: bool,
    held: bool,
    run_by_host: bool,
    lifted: bool,
}

impl Guard {
    /// Whether the agent's version of such a path is kept apart from the host's.
    pub fn is_apart(self) -> bool {
        matches!(self, Self::Held(_) | Self::Hidden)
    }
}

impl Place {
    /// Whether old bytes are saved there.
    pub fn is_saved(&self) -> bool {
        self.is_guarded && !self.is_build_output
    }

    pub fn is_build_output(&self) -> bool {
        self.is_build_output
    }

    /// A hidden folder that the user mounts by its name is not hidden there.
    pub fn mounted(mut self) -> Self {
        self.above.hidden = false;
        self
    }

    /// Whether git's files are held there, whatever becomes of the folders around it.
    pub fn is_git_folder(&self) -> bool {
        self.is_guarded && !self.above.lifted && matches!(self.zone, Zone::Top | Zone::Nested)
    }
}

impl Rules {
    pub fn new(policy: &Policy) -> Result<Self, Diagnostic> {
        let mut rules = Self { matchers: Vec::new(), branches: vec![Branch::default()] };
        for (index, root) in policy.roots.iter().enumerate() {
            rules.matchers.push((Matcher::new(Rule::of(root))?, root.build_names.clone()));
            let has_patterns = !(root.hide.is_empty() && root.protect.is_empty() && root.hold.is_empty());
            rules.branch(&root.path, has_patterns).roots.push((index, root.is_guarded));
        }
        for marked in policy.marks.iter().filter(|it| it.mark != Mark::Linked) {
            let is_passage = matches!(marked.mark, Mark::Hidden | Mark::Protected | Mark::RunByHost);
            rules.branch(&marked.path, is_passage).marks.push(marked.mark);
        }
        Ok(rules)
    }

    fn branch(&mut self, path: &Path, is_passage: bool) -> &mut Branch {
        let mut at = 0;
        for name in path.iter().skip(1) {
            let next = self.branches.len();
            let spellings = self.branches[at].children.entry(fold(&name.to_string_lossy()).into_owned()).or_default();
            at = spellings.iter().find(|(exact, _)| exact == name).map_or(next, |(_, known)| *known);
            if at == next {
                spellings.push((name.to_owned(), next));
                self.branches.push(Branch::default());
            }
            self.branches[at].is_passage |= is_passage;
        }
        &mut self.branches[at]
    }

    /// The place of a folder, which the host has spelled. `has_head` says whether a folder above it holds a `HEAD`.
    pub fn place(&self, folder: &Path, has_head: &dyn Fn(&Path) -> bool) -> Place {
        let mut place = Place { branches: vec![0], ..Place::default() };
        self.begin_roots(&mut place);
        let mut above: Vec<_> = folder.ancestors().collect();
        above.pop();
        above.into_iter().rev().fold(place, |place, path| {
            let name = Name::new(path.file_name().unwrap_or_default(), &|| false);
            self.enter(&place, &name, &|| path.parent().is_some_and(has_head))
        })
    }

    /// For a path that the host has spelled.
    pub fn judge_path(&self, path: &Path, has_head: &dyn Fn(&Path) -> bool) -> Verdicts {
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        self.judge(&self.place(folder, has_head), &Name::new(name, &|| false), &|| has_head(folder))
    }

    /// `has_head` says whether the folder of `place` holds a `HEAD`.
    pub fn judge(&self, place: &Place, name: &Name, has_head: &dyn Fn() -> bool) -> Verdicts {
        let (hits, branches) = (self.hits(place, name), self.branches_at(place, name));
        let git = if place.is_guarded { place.zone.meaning(name, has_head) } else { Default::default() };
        let mut file = self.above(place, &hits, &branches, false);
        file.hidden = file.hidden || self.is_copy_of_hidden(place, name);
        let folder = self.above(place, &hits, &branches, true);

        let guard = |it: Above, control: Option<Control>| match control.filter(|_| !it.lifted) {
            _ if it.hidden => Guard::Hidden,
            _ if it.protected => Guard::Protected,
            _ if it.held || (it.run_by_host && !it.lifted) => Guard::Held(Hold::Whole),
            Some(control) => Guard::Held(Hold::Git(control)),
            None => Guard::Open,
        };
        let is_passed = |rule: &Rule| match rule.role {
            Role::Hide | Role::Protect | Role::Hold => true,
            role => role == Role::RunByHost && !folder.lifted,
        };
        let is_passage = ((git.is_passage || git.file.is_some()) && !folder.lifted)
            || branches.iter().any(|&at| self.branches[at].is_passage)
            || hits.iter().any(|(matcher, hits)| matcher.passing(hits).any(is_passed));
        let link = Above { held: file.held || is_passage, ..file };
        Verdicts { file: guard(file, git.file), link: guard(link, None), folder: guard(folder, None) }
    }

    /// The place of the folder `name`.
    pub fn enter(&self, place: &Place, name: &Name, has_head: &dyn Fn() -> bool) -> Place {
        let (hits, branches) = (self.hits(place, name), self.branches_at(place, name));
        let states = place.states.iter().zip(&hits);
        let states =
            states.filter_map(|((at, state), (matcher, hits))| Some((*at, matcher.inside(state, hits, name)?)));
        let is_marked = |mark| branches.iter().any(|&at| self.branches[at].marks.contains(&mark));
        let zone = place.zone.meaning(name, has_head).inside;
        let is_named = place.builds.is_some_and(|at| self.matchers[at].1.iter().any(|it| name.exact == OsStr::new(it)));
        let is_build_output =
            is_marked(Mark::BuildOutput) || (is_named && !place.is_in_git && !is_marked(Mark::Source));
        let mut inside = Place {
            states: states.collect(),
            zone,
            is_in_git: place.is_in_git || zone == Zone::Top,
            above: self.above(place, &hits, &branches, true),
            is_build_output: place.is_build_output || is_build_output,
            // Nobody has looked at what git tracks further down.
            builds: place.builds.filter(|_| !is_marked(Mark::Source)),
            branches,
            ..*place
        };
        self.begin_roots(&mut inside);
        inside.branches.retain(|&at| !self.branches[at].children.is_empty());
        inside
    }

    fn begin_roots(&self, place: &mut Place) {
        for &(at, is_guarded) in place.branches.iter().flat_map(|&at| &self.branches[at].roots) {
            place.states.push((at, self.matchers[at].0.root()));
            if is_guarded {
                // A folder that is mounted by name is judged afresh, whatever it lies in.
                (place.is_guarded, place.is_build_output, place.builds) = (true, false, Some(at));
                (place.above.run_by_host, place.above.lifted) = (false, false);
            }
        }
    }

    /// Whether the same paths below two folders have the same guards.
    pub fn are_alike(&self, a: &Place, b: &Place) -> bool {
        (&a.branches, &a.states, a.zone, a.above, a.is_guarded)
            == (&b.branches, &b.states, b.zone, b.above, b.is_guarded)
    }

    /// Whether a file in this folder can be hidden.
    pub fn may_hide(&self, place: &Place) -> bool {
        let is_hidden = |(_, at): &(OsString, usize)| self.branches[*at].marks.contains(&Mark::Hidden);
        place.states.iter().any(|(at, state)| self.matchers[*at].0.can_end(state, Role::Hide))
            || place.branches.iter().any(|&at| self.branches[at].children.values().flatten().any(is_hidden))
    }

    /// What is hidden in a folder and below it, as globs from there.
    pub fn hidden_below(&self, place: &Place) -> Vec<String> {
        let rests = place.states.iter().flat_map(|(at, state)| self.matchers[*at].0.rests(state, Role::Hide));
        let mut globs: Vec<_> = rests.collect();
        let mut pending: Vec<_> = place.branches.iter().map(|&at| (String::new(), at)).collect();
        while let Some((above, at)) = pending.pop() {
            for (name, at) in self.branches[at].children.values().flatten() {
                let (path, branch) = (above.clone() + &globset::escape(&name.to_string_lossy()), &self.branches[*at]);
                globs.extend(branch.marks.contains(&Mark::Hidden).then(|| path.clone()));
                for matcher in branch.roots.iter().map(|(at, _)| &self.matchers[*at].0) {
                    globs.extend(matcher.rests(&matcher.root(), Role::Hide).map(|rest| format!("{path}/{rest}")));
                }
                pending.push((path + "/", *at));
            }
        }
        globs
    }

    fn hits(&self, place: &Place, name: &Name) -> Vec<(&Matcher, Hits)> {
        let matchers = place.states.iter().map(|(at, state)| (&self.matchers[*at].0, state));
        matchers.map(|(matcher, state)| (matcher, matcher.hits(state, name))).collect()
    }

    fn branches_at(&self, place: &Place, name: &Name) -> Vec<usize> {
        let spellings = place.branches.iter().filter_map(|&at| self.branches[at].children.get(&*name.folded)).flatten();
        spellings.filter(|(exact, _)| exact == name.exact || name.has_other_spellings()).map(|(_, at)| *at).collect()
    }

    fn above(&self, place: &Place, hits: &[(&Matcher, Hits)], branches: &[usize], is_folder: bool) -> Above {
        let mut above = place.above;
        for rule in hits.iter().flat_map(|(matcher, hits)| matcher.matched(hits, is_folder)) {
            match rule.role {
                Role::Hide => above.hidden = true,
                Role::Protect => above.protected = true,
                Role::Hold => above.held = true,
                Role::Lift => above.lifted = true,
                Role::RunByHost => above.run_by_host = true,
                Role::LikelySecret | Role::Marker | Role::Bulk => {}
            }
        }
        for mark in branches.iter().flat_map(|&at| &self.branches[at].marks) {
            match mark {
                Mark::Hidden => above.hidden = true,
                Mark::Protected => above.protected = true,
                Mark::RunByHost => above.run_by_host = true,
                Mark::Own if is_folder => above.run_by_host = place.above.run_by_host,
                Mark::Own | Mark::Linked | Mark::BuildOutput | Mark::Source => {}
            }
        }
        above
    }

    fn is_copy_of_hidden(&self, place: &Place, name: &Name) -> bool {
        let is_hidden = |original: &str| {
            let original = name.beside(original);
            self.above(place, &self.hits(place, &original), &self.branches_at(place, &original), false).hidden
        };
        let exact = name.exact.to_string_lossy();
        known::originals(&exact).any(is_hidden)
            || (!name.folded.is_empty()
                && exact != name.folded
                && known::originals(&name.folded).any(is_hidden)
                && name.has_other_spellings())
    }
}
