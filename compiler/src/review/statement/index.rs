//! When a set of statements already says what another statement says.
//!
//! Every question is a few look-ups in an index, so comparing two sandboxes takes time in step with their size.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::{Kind, Statement, Terms, item};
use crate::value::Host;

/// An index over statements.
pub(crate) struct Index<'a> {
    subjects: BTreeMap<(Kind, &'a str), Vec<&'a Terms>>,
    /// All ports of a subject, however many statements give them.
    ports: BTreeMap<(Kind, &'a str), BTreeSet<u16>>,
    /// For each port, the fewest ranges that hold every allowed address.
    networks: BTreeMap<u16, BTreeSet<Ipv4Net>>,
    host_ports: BTreeSet<u16>,
}

impl<'a> Index<'a> {
    pub(crate) fn new(statements: impl IntoIterator<Item = &'a Statement>) -> Self {
        let mut subjects: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut networks: BTreeMap<u16, Vec<Ipv4Net>> = BTreeMap::new();
        let mut host_ports = BTreeSet::new();
        let mut all_ports: BTreeMap<_, BTreeSet<u16>> = BTreeMap::new();
        for statement in statements {
            subjects.entry((statement.kind, statement.subject.as_str())).or_default().push(&statement.terms);
            if let Terms::Ports(ports) = &statement.terms {
                all_ports.entry((statement.kind, statement.subject.as_str())).or_default().extend(ports);
            }
            match (statement.kind, &statement.terms) {
                (Kind::HostService, Terms::Ports(ports)) => host_ports.extend(ports),
                (Kind::Allow, Terms::Ports(ports)) => {
                    if let Some(network) = network(&statement.subject) {
                        ports.iter().for_each(|port| networks.entry(*port).or_default().push(network));
                    }
                }
                _ => {}
            }
        }
        let networks = networks.iter().map(|(port, all)| (*port, Ipv4Net::aggregate(all).into_iter().collect()));
        Index { subjects, ports: all_ports, networks: networks.collect(), host_ports }
    }

    /// The part of `statement` that is not stated for that very subject, on the same or more generous terms.
    ///
    /// Trust is judged this way: a yes to `*.corp.test` is no yes to `db.corp.test`, which, being named exactly, may
    /// resolve to a private address.
    pub(crate) fn unlisted(&self, statement: &Statement) -> Option<Statement> {
        let listed = self.terms(statement.kind, &statement.subject);
        let is_covered = match &statement.terms {
            Terms::Ports(_) => {
                return without_ports(statement, |port| self.has_port(statement.kind, &statement.subject, port));
            }
            Terms::Header { hosts, header } => {
                let is_listed = |host: &String| {
                    listed.iter().any(|terms| matches!(terms, Terms::Header { hosts: to, header: how } if how == header && to.contains(host)))
                };
                let hosts: BTreeSet<_> = hosts.iter().filter(|host| !is_listed(host)).cloned().collect();
                return (!hosts.is_empty())
                    .then(|| statement.with_terms(Terms::Header { hosts, header: header.clone() }));
            }
            Terms::Mount { target, writable } => listed.iter().any(
                |terms| matches!(terms, Terms::Mount { target: at, writable: may } if at == target && may >= writable),
            ),
            Terms::Only(hosts) if statement.kind == Kind::BuildAllow => listed
                .iter()
                .any(|terms| matches!(terms, Terms::Only(fewer) if item::first_beyond(fewer, hosts).is_none())),
            Terms::Only(items) => has_fewer(listed, items),
            Terms::AtMost { amount, .. } => {
                listed.iter().any(|terms| matches!(terms, Terms::AtMost { amount: cap, .. } if cap <= amount))
            }
            Terms::None | Terms::Everywhere => reaches_as_far(listed, &statement.terms),
            Terms::Value(_) | Terms::Content(_) => listed.contains(&&statement.terms),
        };
        (!is_covered).then(|| statement.clone())
    }

    /// The part of `statement` that does not follow from these statements, however they are spelled.
    pub(crate) fn uncovered(&self, statement: &Statement) -> Option<Statement> {
        let rest = self.unlisted(statement)?;
        let is_covered = match (rest.kind, &rest.terms) {
            (Kind::Allow, _) => return without_ports(&rest, |port| self.wider_entry_allows(&rest.subject, port)),
            (Kind::Deny, terms) => {
                let wider = and_wider(&rest.subject);
                let is_closed = wider.iter().any(|host| self.terms(Kind::Deny, host).contains(&&Terms::None));
                if !is_closed && *terms != Terms::None {
                    return without_ports(&rest, |port| wider.iter().any(|host| self.has_port(Kind::Deny, host, port)));
                }
                is_closed
            }
            // The gateway guards the addresses of a name with rules, and cannot look a wildcard up.
            (Kind::Requests, Terms::Only(items)) if rest.subject.starts_with('*') => {
                and_wider(&rest.subject).iter().any(|host| has_fewer(self.terms(Kind::Requests, host), items))
            }
            // The firewall sees the host's address, never the name that was used for it.
            (Kind::HostService, _) => return without_ports(&rest, |port| self.host_ports.contains(&port)),
            // Where a host path appears in the sandbox does not change what can be done to it.
            (kind, Terms::Mount { writable, .. }) => self
                .terms(kind, &rest.subject)
                .iter()
                .any(|terms| matches!(terms, Terms::Mount { writable: may, .. } if may >= writable)),
            (Kind::Exclude, _) => self.wider_pattern(Kind::Exclude, &rest),
            (Kind::Protect, _) => self.wider_pattern(Kind::Protect, &rest) || self.wider_pattern(Kind::Exclude, &rest),
            (Kind::Hold, _) => {
                [Kind::Hold, Kind::Protect, Kind::Exclude].iter().any(|it| self.wider_pattern(*it, &rest))
            }
            _ => false,
        };
        (!is_covered).then_some(rest)
    }

    /// Whether wildcards above its host have all of an allow entry's ports.
    pub(crate) fn has_wildcard_for(&self, entry: &Statement) -> bool {
        without_ports(entry, |port| self.wildcard_allows(&entry.subject, port)).is_none()
    }

    pub(crate) fn subjects(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.subjects.range((kind, "")..).map_while(move |((found, subject), _)| (*found == kind).then_some(*subject))
    }

    pub(crate) fn has_kind(&self, kind: Kind) -> bool {
        self.subjects(kind).next().is_some()
    }

    fn terms<'s>(&'s self, kind: Kind, subject: &'s str) -> &'s [&'s Terms] {
        let subjects: &'s BTreeMap<(Kind, &'s str), Vec<&'s Terms>> = &self.subjects;
        subjects.get(&(kind, subject)).map_or(&[], Vec::as_slice)
    }

    fn has_port(&self, kind: Kind, subject: &str, port: u16) -> bool {
        self.ports.get(&(kind, subject)).is_some_and(|ports| ports.contains(&port))
    }

    fn wider_entry_allows(&self, host: &str, port: u16) -> bool {
        if let Some(network) = network(host) {
            let Some(allowed) = self.networks.get(&port) else { return false };
            return std::iter::successors(Some(network), Ipv4Net::supernet).any(|range| allowed.contains(&range));
        }
        // An exact name opens private addresses too.
        (host.starts_with('*') || self.has_kind(Kind::PrivateWildcards)) && self.wildcard_allows(host, port)
    }

    fn wildcard_allows(&self, host: &str, port: u16) -> bool {
        let mut parents = host.match_indices('.').map(|(dot, _)| format!("*{}", &host[dot..]));
        parents.any(|wildcard| self.has_port(Kind::Allow, &wildcard, port))
    }

    /// Knows only the cases that are certain: the pattern itself or a folder above it, here or at any depth, and
    /// everything in such a folder. Any other pair of patterns counts as different, which errs towards "wider".
    fn wider_pattern(&self, kind: Kind, statement: &Statement) -> bool {
        let pattern = statement.subject.as_str();
        if pattern.split('/').any(|part| part == ".." || part.contains('$')) {
            return false;
        }
        let has = |pattern: &str| reaches_as_far(self.terms(kind, pattern), &statement.terms);
        let here_or_below = |path: &str| {
            let (above, name) = path.rsplit_once('/').unwrap_or(("", path));
            // No wildcard leads into .git, however that is spelled.
            let is_in_git = above.split('/').any(|part| part.eq_ignore_ascii_case(".git"));
            has(path) || has(&format!("**/{path}")) || (!is_in_git && has(&format!("**/{name}")))
        };
        let mut folders = pattern.match_indices('/').map(|(slash, _)| &pattern[..slash]);
        has("**")
            || here_or_below(pattern)
            || folders.any(|folder| !folder.ends_with("**") && (here_or_below(folder) || has(&format!("{folder}/**"))))
    }
}

fn network(host: &str) -> Option<Ipv4Net> {
    host.parse().ok().or_else(|| host.parse::<Ipv4Addr>().ok().map(Ipv4Net::from))
}

fn has_fewer(listed: &[&Terms], items: &BTreeSet<String>) -> bool {
    listed.iter().any(|terms| matches!(terms, Terms::Only(fewer) if item::take_all(items, fewer)))
}

fn and_wider(host: &str) -> Vec<String> {
    host.parse::<Host>().iter().flat_map(Host::and_wider).map(|host| host.to_string()).collect()
}

fn reaches_as_far(listed: &[&Terms], wanted: &Terms) -> bool {
    listed.iter().any(|terms| *terms == wanted || **terms == Terms::Everywhere)
}

fn without_ports(statement: &Statement, is_covered: impl Fn(u16) -> bool) -> Option<Statement> {
    let Terms::Ports(ports) = &statement.terms else { return Some(statement.clone()) };
    let rest: BTreeSet<u16> = ports.iter().copied().filter(|port| !is_covered(*port)).collect();
    (!rest.is_empty()).then(|| statement.with_terms(Terms::Ports(rest)))
}
