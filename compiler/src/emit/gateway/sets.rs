//! The firewall's sets of addresses: one for each kind of host and list of ports.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;
use serde::Serialize;

use super::{filtering_rules, spelled_out};
use crate::hash::sha256;
use crate::model::egress::{Egress, Rule};
use crate::value::{Closed, Host, Ports};

/// A set with more ports than this is named by their hash.
const MOST_PORTS_IN_A_NAME: usize = 6;
/// A wildcard's set repeats the ports of the one above it, unless they are more than this.
const MOST_INHERITED_PORTS: usize = 64;
/// They are named on one line, and dnsmasq reads a line of more than 1,024 bytes as two.
const MOST_SETS_OF_A_WILDCARD: usize = 12;

#[derive(Serialize)]
pub(super) struct Set {
    name: String,
    ports: Vec<u16>,
    hosts: Vec<String>,
    entries: Vec<String>,
}

pub(super) struct Sets {
    pub addresses: Vec<Set>,
    pub names: Vec<Set>,
    /// Apart from `names`, since these open no private address.
    pub wildcards: Vec<Set>,
}

impl Sets {
    pub fn of(egress: &Egress) -> Self {
        let placement = Placement::of(egress);
        let of_kind = |is_kind: fn(&Host) -> bool| {
            let mut sets = BTreeMap::new();
            for rule in filtering_rules(egress).filter(|rule| is_kind(&rule.entry.host)) {
                let Some(own) = placement.sets(rule).last() else { continue };
                let set = sets.entry(&own.name).or_insert_with(|| Set {
                    name: own.name.clone(),
                    ports: own.ports.iter().collect(),
                    hosts: Vec::new(),
                    entries: Vec::new(),
                });
                set.hosts.push(rule.entry.host.to_string());
                set.entries.push(spelled_out(rule));
            }
            sets.into_values().collect()
        };
        Self {
            addresses: of_kind(|host| matches!(host, Host::Network(_))),
            names: of_kind(|host| matches!(host, Host::Exact(_))),
            wildcards: of_kind(|host| matches!(host, Host::Wildcard(_))),
        }
    }
}

/// The name of a set, and the ports that it opens.
pub(super) struct Opening {
    pub name: String,
    ports: Ports,
}

impl Opening {
    fn new(host: &Host, ports: Ports) -> Rc<Self> {
        let kind = match host {
            Host::Network(_) => "addresses",
            Host::Exact(_) => "names",
            Host::Wildcard(_) => "wildcards",
        };
        Rc::new(Self { name: set_name(kind, &ports), ports })
    }
}

fn set_name(kind: &str, ports: &Ports) -> String {
    let spelled = ports.iter().join("_");
    let is_long = ports.as_set().len() > MOST_PORTS_IN_A_NAME;
    format!("{kind}_{}", if is_long { sha256(spelled)[..32].to_owned() } else { spelled })
}

/// A set of addresses on which some ports are closed; with no ports, all are.
#[derive(Serialize)]
pub(super) struct Closing {
    pub name: String,
    ports: Vec<u16>,
    hosts: Vec<String>,
}

impl Closing {
    fn new(kind: &str, Closed(ports): &Closed) -> Self {
        let name = ports.as_ref().map_or(kind.to_owned(), |ports| set_name(kind, ports));
        Self { name, ports: ports.iter().flat_map(Ports::iter).collect(), hosts: Vec::new() }
    }

    pub fn of_names(ports: Closed) -> Self {
        Self::new("closed_names", &ports)
    }

    pub fn of_addresses(egress: &Egress) -> Vec<Self> {
        let mut sets = BTreeMap::new();
        for (host, ports) in egress.matcher.deny.iter().filter(|(host, _)| matches!(host, Host::Network(_))) {
            sets.entry(ports).or_insert_with(|| Self::new("closed_addresses", ports)).hosts.push(host.to_string());
        }
        sets.into_values().collect()
    }
}

/// The sets that each rule's addresses go in. A wildcard's have the ports of the wildcards above it too: a few are
/// copied, so that a look-up seldom fills more than two sets, and many are shared, so that they are written once.
pub(super) struct Placement<'a>(BTreeMap<&'a Host, Vec<Rc<Opening>>>);

impl<'a> Placement<'a> {
    pub fn of(egress: &'a Egress) -> Self {
        let mut placement = Self(BTreeMap::new());
        let with_those_above = filtering_rules(egress).map(|rule| match rule.entry.host {
            Host::Wildcard(_) => (rule, egress.covering(&rule.entry.host)),
            _ => (rule, Vec::new()),
        });
        for (rule, covering) in with_those_above.sorted_by_key(|(_, covering)| covering.len()) {
            let (host, mut ports) = (&rule.entry.host, rule.entry.ports.clone());
            let mut sets = covering.get(1).map_or(Vec::new(), |above| placement.sets(above).to_vec());
            if !sets.last().is_some_and(|last| ports.iter().all(|port| last.ports.contains(port))) {
                let is_full = sets.len() == MOST_SETS_OF_A_WILDCARD;
                if let Some(last) = sets.pop_if(|last| is_full || last.ports.as_set().len() <= MOST_INHERITED_PORTS) {
                    ports.add(&last.ports);
                }
                sets.push(Opening::new(host, ports));
            }
            placement.0.insert(host, sets);
        }
        placement
    }

    /// The last is the rule's own.
    pub fn sets(&self, rule: &Rule) -> &[Rc<Opening>] {
        self.0.get(&rule.entry.host).map_or(&[], Vec::as_slice)
    }
}
