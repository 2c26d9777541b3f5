//! What the user has accepted for one project.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Ask, Request, Review};
use crate::inputs::Lockfile;
use crate::review::diff;
use crate::review::statement::{Index, Kind, Statement, Terms};
use crate::value::AllowEntry;

/// The key in [`Record::guards`] of what holds under every profile.
const EVERY_PROFILE: &str = "";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Record {
    grants: Vec<Statement>,
    /// The text of each accepted script by its hash, to show what a later edit changed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    scripts: BTreeMap<String, String>,
    /// The project's own restrictions at its last run, by profile.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    guards: BTreeMap<String, Vec<Statement>>,
}

impl Record {
    pub fn grants(&self) -> &[Statement] {
        &self.grants
    }

    /// The restrictions that the project cannot drop unasked, each with the profile that it holds for.
    pub fn guards(&self) -> impl Iterator<Item = (Option<&str>, &Statement)> {
        self.guards.iter().flat_map(|(profile, guards)| {
            guards.iter().map(move |guard| (Some(profile.as_str()).filter(|name| *name != EVERY_PROFILE), guard))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.grants.is_empty() && self.guards.is_empty()
    }

    /// What of `request` still needs a yes.
    pub fn review(&self, request: &Request) -> Review {
        let is_first = self.grants.is_empty();
        let accepted = Index::new(&self.grants);
        let old_scripts: BTreeMap<_, _> = (self.grants.iter())
            .filter_map(|grant| Some(((grant.kind, &grant.subject), self.scripts.get(grant.content()?)?)))
            .collect();
        let asks = request.grants.iter().filter_map(|grant| accepted.unlisted(grant)).map(|statement| {
            let new = statement.content().and_then(|hash| request.scripts.get(hash)).filter(|_| !is_first);
            let old = old_scripts.get(&(statement.kind, &statement.subject));
            let script = new.map(|new| diff::text(&statement.subject, old.map_or("", |old| old), new));
            Ask { is_edit: old.is_some(), script, statement }
        });

        let in_force = Index::new(&request.restrictions);
        let expected = self.guards().filter(|(profile, _)| profile.is_none() || *profile == request.profile.as_deref());
        let dropped = expected.filter_map(|(_, guard)| in_force.uncovered(guard));
        let dropped = dropped.sorted_by(|a, b| (a.kind, &a.subject).cmp(&(b.kind, &b.subject))).dedup();
        Review { is_first, asks: asks.collect(), dropped: dropped.collect() }
    }

    /// Takes all of `request` as accepted, and as the project's last run.
    pub fn accept(&mut self, request: &Request) {
        self.add(&request.grants);
        self.scripts.extend(request.scripts.clone());
        let hashes: BTreeSet<&str> = self.grants.iter().filter_map(Statement::content).collect();
        self.scripts.retain(|hash, _| hashes.contains(hash.as_str()));

        let is_shared = |guard: &&Statement| guard.origin.as_ref().is_none_or(|origin| origin.profile.is_none());
        let (base, own): (Vec<_>, Vec<_>) = request.guards.iter().partition(is_shared);
        // What held for every profile still has to, or moving it into one profile would drop it from the others.
        let (in_force, in_base) = (Index::new(&request.restrictions), Index::new(base.iter().copied()));
        let mut shared = self.guards.remove(EVERY_PROFILE).unwrap_or_default();
        shared.retain(|guard| in_force.uncovered(guard).is_none() && in_base.uncovered(guard).is_some());
        shared.extend(base.into_iter().map(Statement::without_origin));
        self.guards.insert(EVERY_PROFILE.to_owned(), shared);
        if let Some(profile) = &request.profile {
            self.guards.insert(profile.clone(), own.into_iter().map(Statement::without_origin).collect());
        }
        self.guards.retain(|_, guards| !guards.is_empty());
    }

    /// Accepts one allow entry, and nothing else that the project may be asking for.
    pub fn accept_entry(&mut self, entry: &AllowEntry) {
        self.add(&[Statement::allow(entry)]);
    }

    /// Accepts a lock that hole has written, in the place of any other.
    pub fn accept_lock(&mut self, lock: &Lockfile) {
        let pins = Statement::pins(lock).collect_vec();
        self.guards.values_mut().chain([&mut self.grants]).for_each(|list| list.retain(|it| it.kind != Kind::Pin));
        self.add(&pins);
        let guards = pins.iter().map(|pin| pin.with_terms(Terms::None).without_origin());
        self.guards.entry(EVERY_PROFILE.to_owned()).or_default().extend(guards);
    }

    pub fn accept_entries<'a>(&mut self, entries: impl Iterator<Item = &'a AllowEntry>) {
        self.add(&entries.map(Statement::allow).collect_vec());
    }

    /// Takes back the yes to these entries, as far as the `kept` ones do not list them.
    pub fn forget_entries<'a>(&mut self, entries: impl Iterator<Item = &'a AllowEntry>, kept: &[AllowEntry]) {
        let kept = kept.iter().map(Statement::allow).collect_vec();
        let kept = Index::new(&kept);
        let withdrawn = entries.filter_map(|entry| kept.unlisted(&Statement::allow(entry))).collect_vec();
        let withdrawn = Index::new(&withdrawn);
        self.grants = self.grants.iter().filter_map(|grant| withdrawn.unlisted(grant)).collect();
    }

    /// Takes back the yes to an entry's ports, so that the project would have to ask for them again.
    pub fn forget_entry(&mut self, entry: &AllowEntry, all_ports: bool) {
        let withdrawn = [Statement::allow(entry)];
        self.grants
            .retain(|grant| !all_ports || (grant.kind, &grant.subject) != (withdrawn[0].kind, &withdrawn[0].subject));
        let withdrawn = Index::new(&withdrawn);
        self.grants = self.grants.iter().filter_map(|grant| withdrawn.unlisted(grant)).collect();
    }

    /// Takes back every yes, and says how many there were.
    pub fn revoke(&mut self) -> usize {
        self.scripts.clear();
        std::mem::take(&mut self.grants).len()
    }

    fn add(&mut self, grants: &[Statement]) {
        let accepted = Index::new(&self.grants);
        let new: Vec<Statement> = grants.iter().filter_map(|grant| accepted.unlisted(grant)).collect();
        // A script or a pin has one accepted text, so that nobody can bring back an earlier one unseen.
        let edited: BTreeSet<_> = (new.iter())
            .filter(|grant| matches!(grant.terms, Terms::Content(_)) || grant.kind == Kind::Pin)
            .map(|grant| (grant.kind, &grant.subject))
            .collect();
        self.grants.retain(|grant| !edited.contains(&(grant.kind, &grant.subject)));
        self.grants.extend(new.iter().map(Statement::without_origin));
        self.grants.sort_by(|a, b| (a.kind, &a.subject).cmp(&(b.kind, &b.subject)));
    }
}
