//! Two sandboxes compared by meaning: a change is what one side says and the other does not cover.

mod example;
mod side_effect;
mod sides;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Serialize;

use sides::Side;

use crate::review::reach::Probe;
use crate::review::statement::{Index, Role, Statement, Terms};
use crate::tree::{MANIFEST, SUMS, TRUST};

/// What a change does to the agent's reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Wider,
    Narrower,
    /// It acts inside the sandbox only, or another statement says the same.
    Neutral,
}

/// A statement that came, went, or has other terms now. At least one side is present.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub effect: Effect,
    pub before: Option<Statement>,
    pub after: Option<Statement>,
    /// Why it is wider, if the statement does not show that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    /// For a wider change to the network, one thing that has become reachable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
    /// The example as a value, if it lies in the world outside.
    #[serde(skip)]
    pub probe: Option<Box<Probe>>,
}

impl Change {
    pub(super) fn new(effect: Effect, before: Option<Statement>, after: Option<Statement>) -> Self {
        Self { effect, before, after, reason: None, example: None, probe: None }
    }

    /// What to say below its words.
    pub fn remarks(&self) -> Vec<String> {
        let caution = self.after.as_ref().and_then(|after| after.caution).filter(|_| self.effect == Effect::Wider);
        let example = self.example.as_ref().map(|example| format!("newly reachable: {example}"));
        self.reason.into_iter().chain(caution).dedup().map(str::to_owned).chain(example).collect()
    }

    /// The statement as it is now, or as it was if it is gone.
    pub fn statement(&self) -> &Statement {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has a side")
    }
}

/// The changes from one sandbox to another, the wider ones first.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Diff {
    pub changes: Vec<Change>,
}

impl Diff {
    pub fn of(old: &[Statement], new: &[Statement]) -> Diff {
        let (was, is) = (Side::new(old), Side::new(new));
        let mut changes: Vec<Change> = one_way(new, &was.index, Effect::Wider, Effect::Narrower)
            .map(|(effect, statement)| Change::new(effect, None, Some(statement)))
            .collect();

        // One subject on new terms reads better as one change. Ports stay apart: some come while others go.
        let pairs = |statement: &Statement| !matches!(statement.terms, Terms::Ports(_) | Terms::Header { .. });
        let mut added: BTreeMap<_, _> = (changes.iter().map(Change::statement).enumerate())
            .filter(|(_, statement)| pairs(statement))
            .map(|(index, statement)| ((statement.kind, statement.subject.clone()), index))
            .collect();
        let [listed, old_listed] = [new, old].map(|statements| {
            let paired = statements.iter().filter(|statement| pairs(statement));
            paired
                .map(|statement| ((statement.kind, statement.subject.as_str()), statement))
                .collect::<BTreeMap<_, _>>()
        });
        for (effect, statement) in one_way(old, &is.index, Effect::Narrower, Effect::Wider) {
            if let Some(index) = added.remove(&(statement.kind, statement.subject.clone())) {
                let change = &mut changes[index];
                change.effect = change.effect.min(effect);
                change.before = Some(statement);
            } else {
                let after = listed.get(&(statement.kind, statement.subject.as_str())).filter(|_| pairs(&statement));
                let after = after.copied().cloned();
                changes.push(Change::new(effect, Some(statement), after));
            }
        }
        for ((kind, subject), index) in added {
            changes[index].before = old_listed.get(&(kind, subject.as_str())).copied().cloned();
        }
        for change in &mut changes {
            change.reason = side_effect::of(change, &was, &is);
            if change.effect == Effect::Wider || change.reason.is_some() {
                let (example, probe) = example::of(change, &was, &is).unzip();
                (change.effect, change.example, change.probe) = (Effect::Wider, example, probe.flatten().map(Box::new));
            }
        }

        changes.sort_by(|a, b| {
            (a.effect, a.statement().kind, &a.statement().subject).cmp(&(
                b.effect,
                b.statement().kind,
                &b.statement().subject,
            ))
        });
        Diff { changes }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn widens(&self) -> bool {
        self.wider().next().is_some()
    }

    pub fn wider(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.effect == Effect::Wider)
    }
}

/// What `these` say beyond `those`, with the effect that it has when it permits and when it restricts.
fn one_way(
    these: &[Statement],
    those: &Index,
    permits: Effect,
    restricts: Effect,
) -> impl Iterator<Item = (Effect, Statement)> {
    these.iter().filter_map(move |statement| {
        let unlisted = those.unlisted(statement)?;
        Some(match (those.uncovered(statement), statement.kind.role()) {
            (None, _) | (_, Role::Inside) => (Effect::Neutral, unlisted),
            (Some(rest), Role::Grant | Role::Permit) => (permits, rest),
            (Some(rest), Role::Restrict) => (restricts, rest),
        })
    })
}

/// One file that differs between two bundles.
#[derive(Clone, Debug, Serialize)]
pub struct FileChange {
    pub path: String,
    pub state: FileState,
    /// A unified diff.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum FileState {
    Added,
    Removed,
    Changed,
}

/// The files that differ, as text. The list of sums is left out: it only repeats that the others changed.
pub fn files<A: AsRef<[u8]>, B: AsRef<[u8]>>(old: &BTreeMap<String, A>, new: &BTreeMap<String, B>) -> Vec<FileChange> {
    let paths: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    let changed = paths.into_iter().filter_map(|path| {
        let (before, after) = (old.get(path).map(A::as_ref), new.get(path).map(B::as_ref));
        let state = match (before, after) {
            _ if before == after => return None,
            (None, _) => FileState::Added,
            (_, None) => FileState::Removed,
            _ => FileState::Changed,
        };
        let [before, after] = [before, after].map(|bytes| String::from_utf8_lossy(bytes.unwrap_or_default()));
        let text = text(path, &before, &after);
        // These two repeat the settings. A line whose credential changed still shows as changed.
        let holds_settings = [MANIFEST, TRUST].contains(&path.as_str());
        let text = if holds_settings { crate::diagnostic::redact_setting(&text) } else { text };
        Some(FileChange { path: path.clone(), state, text })
    });
    let mut changed: Vec<FileChange> = changed.collect();
    if changed.len() > 1 {
        changed.retain(|file| file.path != SUMS);
    }
    changed
}

/// A unified diff of one file.
pub fn text(path: &str, before: &str, after: &str) -> String {
    // Only a line feed ends a line, as for a shell: a carriage return must not start what looks like a new one.
    let [before, after] = [before, after]
        .map(|text| text.split_inclusive('\n').map(|line| line.replace('\r', "\\r")).collect::<String>());
    similar::TextDiff::configure()
        .algorithm(similar::Algorithm::Patience)
        .diff_lines(before.as_str(), after.as_str())
        .unified_diff()
        .header(&format!("a/{path}"), &format!("b/{path}"))
        .to_string()
}
