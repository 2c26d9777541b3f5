//! Whether a project's committed bundles are what its settings compile to, and how they differ from a base commit's.

mod finding;
mod room;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use crate::bundle::{Bundle, Files};
use crate::diagnostic::{Diagnostics, Origin};
use crate::manifest::{self, Drift, recorded};
use crate::model::{Policy, Sandbox};
use crate::review::diff::{self, Change, Diff, FileChange};
use crate::review::policy::{self, Breach, Machine};
use crate::review::statement::{self, Statement};
use crate::value::Name;
pub use finding::{Finding, Rule};
use room::Room;

const MOST_UNCOMMITTED: usize = 32 << 20;
/// About what a host takes in a bundle.
const BYTES_OF_A_STATEMENT: usize = 150;

/// The repair for a bundle that a newer hole compiled.
pub const UPDATE: &str = "hole update";

#[derive(Serialize)]
pub struct Report {
    /// Whether the command exits with 0.
    pub passes: bool,
    pub current: bool,
    pub widens: bool,
    pub strict: bool,
    #[serde(skip)]
    pub fails_on_widening: bool,
    /// The files of the policies that it was held to.
    pub policies: Vec<String>,
    pub base: Option<String>,
    /// The command that makes the bundles current.
    pub repair: String,
    pub bundles: Vec<Entry>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub bundle: String,
    pub profile: Option<Name>,
    pub state: State,
    /// From the committed bundle to what the settings compile to.
    pub changes: Diff,
    pub files: Vec<FileChange>,
    /// From the base to what the settings compile to, less what the bundle without a profile lists.
    pub since_base: Diff,
    /// Whether one of those widens, listed or not.
    pub widens: bool,
    /// What goes beyond a policy, less what the bundle without a profile lists.
    pub breaches: Vec<Breach>,
    pub left_out: LeftOut,
    /// It cannot be compiled here, and the settings are not those of the base.
    pub may_be_wider: bool,
    /// Where each agent is enabled, by the name that its own hosts and keys have as their origin.
    #[serde(skip)]
    pub agents: BTreeMap<String, Origin>,
}

/// What a full report has no room for.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LeftOut {
    pub changes: usize,
    pub files: bool,
    pub since_base: usize,
    pub breaches: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Current,
    Skipped,
    Missing,
    Extra,
    /// The check had failed on so many before it.
    Unchecked,
    #[serde(untagged)]
    Drifted(Drift),
}

impl Entry {
    pub fn new(bundle: String, profile: Option<&Name>) -> Self {
        Self {
            bundle,
            profile: profile.cloned(),
            state: State::Current,
            changes: Diff::default(),
            files: Vec::new(),
            since_base: Diff::default(),
            widens: false,
            breaches: Vec::new(),
            left_out: LeftOut::default(),
            may_be_wider: false,
            agents: BTreeMap::new(),
        }
    }

    fn note_agents(&mut self, sandbox: &Sandbox) {
        self.agents.extend(sandbox.recipes.agents.iter().map(|it| (it.recipe.to_string(), it.recipe.origin.clone())));
    }

    pub fn obeys_policies(&self) -> bool {
        self.breaches.is_empty() && self.left_out.breaches == 0
    }
}

impl State {
    pub fn passes(self, strict: bool) -> bool {
        matches!(self, State::Current | State::Skipped) || (self == State::Drifted(Drift::Templates) && !strict)
    }

    /// Of a bundle that these settings do not give. `files` is `None` if it cannot be read.
    pub fn of_unexpected(files: Option<&Files>) -> Self {
        let is_newer = files.is_some_and(|files| manifest::refuse_newer(files).is_err());
        if is_newer { State::Drifted(Drift::Newer) } else { State::Extra }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            State::Current => "is current",
            State::Skipped => "is skipped: it needs personal files",
            State::Unchecked => "is not checked: too many before it are missing, skipped or far behind",
            State::Missing => "is missing",
            State::Extra => "is extra: the settings give no such bundle",
            State::Drifted(Drift::Stale) => {
                "is stale: the settings, or a file or preset that they name, changed since it was compiled"
            }
            State::Drifted(Drift::Edited) => "was edited: a file in it is changed, missing or extra",
            State::Drifted(Drift::Conflicted) => "has merge conflicts; it is generated, so do not resolve them by hand",
            State::Drifted(Drift::Templates) => "is out of date: only hole's own templates changed, not the settings",
            State::Drifted(Drift::WiderTemplates) => {
                "is out of date: this hole permits more than the one that compiled it"
            }
            State::Drifted(Drift::Newer) => "is from a newer hole, so this one cannot check it",
        })
    }
}

/// Compares a project's bundles one at a time, that without a profile first.
#[derive(Default)]
pub struct Comparison {
    // Apart, so that drift cannot crowd out a widening.
    room_for_drift: Room,
    room_since_base: Room,
    /// The changes since the base that reach every profile.
    shared: BTreeSet<(diff::Effect, statement::Kind, String)>,
    room_for_breaches: Room,
    /// How many more bytes have been compiled than were committed, in bundles that fail.
    uncommitted: usize,
    shared_breaches: BTreeSet<(String, String)>,
}

impl Comparison {
    /// Whether to compile no more. A small file with many profiles would otherwise take minutes only to fail again.
    pub fn has_seen_enough(&self) -> bool {
        self.uncommitted > MOST_UNCOMMITTED
    }

    pub fn with_committed(&mut self, entry: &mut Entry, committed: Option<&Files>, bundle: &Bundle) {
        entry.note_agents(bundle.sandbox());
        let size = |files: &Files| files.values().map(Vec::len).sum::<usize>();
        let excess = size(bundle.files()).saturating_sub(committed.map_or(0, size));
        let Some(files) = committed else {
            (entry.state, self.uncommitted) = (State::Missing, self.uncommitted + excess);
            return;
        };
        let Some(drift) = manifest::drift(files, bundle) else { return };
        entry.state = State::Drifted(drift);
        self.uncommitted += if drift == Drift::Templates { 0 } else { excess };
        if drift == Drift::Conflicted {
            return;
        }
        // A damaged manifest has no meaning to compare; the files show what is wrong with it.
        if let Ok(old) = recorded::statements(files) {
            entry.changes = Diff::of(&old, &statement::of(bundle.sandbox()));
            entry.left_out.changes = self.room_for_drift.fit(&mut entry.changes.changes, |it| it);
        }
        match self.room_for_drift.fit_files(|| diff::files(files, bundle.files())) {
            Some(files) => entry.files = files,
            None => entry.left_out.files = true,
        }
    }

    /// For the outline of a skipped profile, which takes as long to judge as its bundle would.
    pub fn count_outline(&mut self, outline: &Sandbox) {
        self.uncommitted += statement::of(outline).len() * BYTES_OF_A_STATEMENT;
    }

    pub fn with_policies(
        &mut self,
        entry: &mut Entry,
        policies: &[Policy],
        own: &Sandbox,
        machine: &Machine,
    ) -> Result<(), Diagnostics> {
        entry.note_agents(own);
        let mut breaches = policy::breaches(policies, own.under(policies)?.as_ref().unwrap_or(own), machine);
        let key = |breach: &Breach| (breach.message(), breach.policy.to_string());
        match entry.profile {
            None => self.shared_breaches.extend(breaches.iter().map(key)),
            Some(_) => breaches.retain(|breach| !self.shared_breaches.contains(&key(breach))),
        }
        entry.left_out.breaches = self.room_for_breaches.fit(&mut breaches, |it| &it.change);
        entry.breaches = breaches;
        Ok(())
    }

    pub fn with_base(&mut self, entry: &mut Entry, base: &[Statement], bundle: &Bundle) {
        let mut since = Diff::of(base, &statement::of(bundle.sandbox()));
        // Listing a shared change once keeps a profile's own changes in sight.
        let key = |change: &Change| (change.effect, change.statement().kind, change.statement().words.clone());
        match entry.profile {
            None => self.shared.extend(since.changes.iter().map(key)),
            Some(_) => since.changes.retain(|change| !self.shared.contains(&key(change))),
        }
        entry.widens = since.widens();
        entry.left_out.since_base = self.room_since_base.fit(&mut since.changes, |it| it);
        entry.since_base = since;
    }
}

impl Report {
    pub fn new(
        mut bundles: Vec<Entry>,
        base: Option<String>,
        repair: String,
        strict: bool,
        fail_on_widening: bool,
        policies: &[Policy],
    ) -> Self {
        // How the templates changed is no concern of a check that passes.
        for entry in bundles.iter_mut().filter(|entry| entry.state.passes(strict)) {
            (entry.files, entry.left_out.files) = (Vec::new(), false);
        }
        let widens = bundles.iter().any(|entry| entry.widens || entry.may_be_wider);
        let is_from_newer = bundles.iter().any(|entry| entry.state == State::Drifted(Drift::Newer));
        Self {
            passes: bundles.iter().all(|entry| entry.state.passes(strict) && entry.obeys_policies())
                && !(fail_on_widening && widens),
            current: bundles.iter().all(|entry| entry.state.passes(true)),
            widens,
            strict,
            fails_on_widening: fail_on_widening,
            policies: policies.iter().map(|policy| policy.origin.file.to_string()).collect(),
            base,
            repair: if is_from_newer { UPDATE.to_owned() } else { repair },
            bundles,
        }
    }
}
