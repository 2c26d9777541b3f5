//! What runs did with each host. It grows with the hosts, and not with the records.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use crate::value::Host;
use crate::verdict::{Outcome, Reason, Verdict};

/// Of one name, whose addresses a CDN may change with each look-up.
const MOST_ADDRESSES: usize = 64;

#[derive(Default)]
pub struct Evidence {
    pub runs: usize,
    /// The times of the first and the last verdict.
    pub span: Option<(String, String)>,
    /// A gateway could not keep every verdict.
    pub has_gaps: bool,
    /// By the name as it was recorded, or else the address.
    hosts: BTreeMap<Result<String, Ipv4Addr>, Use>,
    /// The ports that each address was reached on with no filter.
    unfiltered: BTreeMap<Ipv4Addr, BTreeSet<u16>>,
    /// Older records do not say what a name resolved to.
    has_answers: bool,
}

#[derive(Default)]
pub(super) struct Use {
    pub runs: usize,
    last_run: usize,
    /// Each port that it was reached on, with the addresses.
    pub reached: BTreeMap<u16, BTreeSet<Ipv4Addr>>,
    /// The same for connections that a new entry would have opened.
    pub refused: BTreeMap<u16, BTreeSet<Ipv4Addr>>,
    pub is_looked_up: bool,
    pub is_lookup_refused: bool,
    /// It passed with no entry, so under `-u`.
    pub is_unfiltered: bool,
    answers: BTreeSet<Ipv4Addr>,
}

impl Evidence {
    pub fn begin_run(&mut self) {
        self.runs += 1;
    }

    pub fn note(&mut self, verdict: Verdict) {
        let is_lookup = verdict.is_lookup();
        let Verdict { time, verdict: outcome, name, address, port, entry, reason, .. } = verdict;
        match &mut self.span {
            Some((first, _)) if time < *first => *first = time,
            Some((_, last)) if time > *last => *last = time,
            Some(_) => {}
            None => self.span = Some((time.clone(), time)),
        }
        self.has_gaps |= reason == Some(Reason::Flood);
        let is_allowed = outcome == Outcome::Allowed;
        let is_mendable = matches!(reason, Some(Reason::Unlisted | Reason::Private));
        let Some(key) = name.map(Ok).or(address.map(Err)).filter(|_| is_allowed || is_mendable) else { return };
        let used = self.hosts.entry(key).or_default();
        used.runs += usize::from(std::mem::replace(&mut used.last_run, self.runs) != self.runs);
        let is_unfiltered = is_allowed && entry.is_none();
        used.is_unfiltered |= is_unfiltered;
        let keep = |addresses: &mut BTreeSet<_>| addresses.extend(address.filter(|_| addresses.len() < MOST_ADDRESSES));
        match (port.filter(|_| !is_lookup), is_allowed) {
            (Some(port), true) => {
                keep(used.reached.entry(port).or_default());
                address
                    .filter(|_| is_unfiltered)
                    .map(|address| self.unfiltered.entry(address).or_default().insert(port));
            }
            (Some(port), false) => keep(used.refused.entry(port).or_default()),
            (None, true) if is_lookup => {
                keep(&mut used.answers);
                (used.is_looked_up, self.has_answers) = (true, self.has_answers || address.is_some());
            }
            (None, _) => used.is_lookup_refused |= is_lookup,
        }
    }

    /// In the order of hosts.
    pub(super) fn hosts(&self) -> BTreeMap<Host, &Use> {
        let host = |key: &Result<String, Ipv4Addr>| match key {
            Ok(name) => name.parse().ok().map(Host::Exact),
            Err(address) => Some(Host::Network((*address).into())),
        };
        self.hosts.iter().filter_map(|(key, used)| Some((host(key)?, used))).collect()
    }

    /// With no filter, a connection is recorded under the last name that resolved to its address. These are the
    /// connections that may have been for a name which has none of its own.
    pub(super) fn shared_with(&self, used: &Use) -> BTreeMap<u16, BTreeSet<Ipv4Addr>> {
        let mut shared = BTreeMap::<_, BTreeSet<_>>::new();
        for address in used.answers.iter().filter(|_| used.reached.is_empty()) {
            self.unfiltered
                .get(address)
                .into_iter()
                .flatten()
                .for_each(|port| _ = shared.entry(*port).or_default().insert(*address));
        }
        shared
    }

    /// What a name that was looked up with no filter resolved to; `None` if it is known not to exist.
    pub(super) fn answers<'a>(&self, used: &'a Use) -> Option<&'a BTreeSet<Ipv4Addr>> {
        Some(&used.answers).filter(|answers| !answers.is_empty() || !self.has_answers)
    }
}
