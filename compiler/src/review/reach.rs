//! What a list of statements lets through. A stored bundle has only those, so the gateway's matcher is made from them.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::statement::{Item, Kind, Statement, Terms};
use crate::matcher::{BodyCheck, Limit, Matcher, PRIVATE, Request, SPECIAL, covering};
use crate::value::{Closed, Host, HostName, Ports, SubnetPool, WEBSOCKET};
use crate::verdict::Reason;

/// Something that the agent may try in the world outside.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub name: Option<HostName>,
    /// With a name, what that resolves to; `None` for any public address.
    pub address: Option<Ipv4Addr>,
    pub port: u16,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Connect,
    Request { method: String, path: String },
    Fetch { repository: String },
    Push { repository: String, branch: String },
}

pub(crate) struct Reach {
    pub matcher: Matcher,
    pub pool: Ipv4Net,
    private_wildcards: bool,
    /// The allowed names, each written backwards, so that those under one name lie together.
    backwards: OnceCell<BTreeMap<String, Host>>,
}

impl Reach {
    pub fn of(statements: &[Statement]) -> Self {
        let (mut matcher, mut pool, mut private_wildcards) = (Matcher::default(), SubnetPool::default(), false);
        for Statement { kind, subject, terms, .. } in statements {
            let ports = || if let Terms::Ports(ports) = terms { Ports::new(ports.iter().copied()) } else { None };
            let open = |map: &mut BTreeMap<Host, Ports>| {
                if let (Ok(host), Some(ports)) = (subject.parse(), ports()) {
                    map.entry(host).and_modify(|it| it.add(&ports)).or_insert(ports);
                }
            };
            match (kind, terms) {
                (Kind::Unrestricted, _) => matcher.unrestricted = true,
                (Kind::PrivateWildcards, _) => private_wildcards = true,
                (Kind::SubnetPool, _) => pool = subject.parse().unwrap_or(pool),
                (Kind::Allow, _) => open(&mut matcher.allow),
                (Kind::HostService, _) => open(&mut matcher.host),
                (Kind::Deny, _) => subject.parse().into_iter().for_each(|host| {
                    matcher.deny.entry(host).and_modify(|it| it.add(&Closed(ports()))).or_insert(Closed(ports()));
                }),
                (Kind::Requests | Kind::Repositories, Terms::Only(items)) => {
                    subject.parse().into_iter().for_each(|host| {
                        let limits = matcher.limits.entry(host).or_default();
                        limits.push(limit(*kind, items, limits));
                    })
                }
                _ => {}
            }
        }
        Self { matcher, pool: pool.get(), private_wildcards, backwards: OnceCell::new() }
    }

    /// What `build.allow` lists, if it is set.
    pub fn of_build(statements: &[Statement]) -> Option<Self> {
        let Terms::Only(entries) = &statements.iter().find(|it| it.kind == Kind::BuildAllow)?.terms else {
            return None;
        };
        let entries = entries.iter().filter_map(|entry| entry.parse().ok());
        Some(Self::of(&entries.map(|entry| Statement::allow(&entry)).collect::<Vec<_>>()))
    }

    pub fn passes(&self, probe: &Probe) -> bool {
        let judge = |host: &Host| self.matcher.judge(host, Some(probe.port)).0;
        let by_address = probe.address.map(|address| judge(&Host::Network(address.into())));
        if by_address == Some(Err(Reason::Denied)) || probe.address.is_some_and(|it| self.pool.contains(&it)) {
            return false;
        }
        let is_open = by_address == Some(Ok(())) || self.matcher.unrestricted;
        let Some(name) = &probe.name else { return is_open };
        let (host, lies_in) = (Host::Exact(name.clone()), |ranges: &[Ipv4Net]| {
            ranges.iter().any(|it| probe.address.iter().any(|at| it.contains(at)))
        });
        let is_exact = self.matcher.allow.get(&host).is_some_and(|ports| ports.contains(probe.port));
        let connects = match judge(&host) {
            Err(Reason::Denied) => false,
            _ if self.matcher.host_entry(&host).is_some() => is_open && probe.address.is_some(),
            Ok(()) => is_open || (!lies_in(&SPECIAL) && (is_exact || self.private_wildcards || !lies_in(&PRIVATE))),
            Err(reason) => reason == Reason::Unlisted && is_open,
        };
        connects && self.takes(name, &probe.action)
    }

    fn takes(&self, name: &HostName, action: &Action) -> bool {
        let judge = |method, path: &str, headers| {
            self.matcher.judge_request(name, &Request { method, path, headers, ..Request::default() })
        };
        match action {
            Action::Connect => true,
            Action::Request { method, path } if method == WEBSOCKET => {
                judge("GET", path, vec![("upgrade", b"websocket")]).is_ok()
            }
            Action::Request { method, path } => judge(method, path, Vec::new()).is_ok(),
            Action::Fetch { repository } => {
                judge("POST", &format!("/{repository}.git/git-upload-pack"), Vec::new()).is_ok()
            }
            Action::Push { repository, branch } => {
                match judge("POST", &format!("/{repository}.git/git-receive-pack"), Vec::new()) {
                    Ok(BodyCheck::Push(layers)) => layers.iter().all(|it| it.iter().any(|it| it.matches(branch))),
                    other => other.is_ok(),
                }
            }
        }
    }

    /// The entries of the allow-list that share a name or an address with `host`.
    pub fn overlapping<'a>(&'a self, host: &Host) -> impl Iterator<Item = (&'a Host, &'a Ports)> + use<'a> {
        let inside: Box<dyn Iterator<Item = (&Host, &Ports)>> = match host {
            Host::Exact(_) => Box::new(std::iter::empty()),
            Host::Wildcard(name) => {
                let start = backwards(&format!(".{name}"));
                let names = self.backwards.get_or_init(|| {
                    let names = self.matcher.allow.keys().filter(|host| !matches!(host, Host::Network(_)));
                    names.map(|host| (backwards(&host.to_string()), host.clone())).collect()
                });
                let below = names.range(start.clone()..).take_while(move |(it, _)| it.starts_with(&start));
                Box::new(below.filter_map(|(_, host)| self.matcher.allow.get_key_value(host)))
            }
            Host::Network(range) => {
                Box::new(self.matcher.allow.range(host.clone()..=Host::Network(range.broadcast().into())))
            }
        };
        covering(&self.matcher.allow, host).chain(inside)
    }

    pub fn names(&self) -> impl Iterator<Item = (&Host, &Ports)> {
        self.matcher.allow.range(..Host::Network(Ipv4Net::default()))
    }

    pub fn addresses(&self) -> impl Iterator<Item = (&Host, &Ports)> {
        self.matcher.allow.range(Host::Network(Ipv4Net::default())..)
    }

    /// Whether `-u` or an entry opens a part of `host`, whatever closes it again.
    pub fn opens_some_of(&self, host: &Host) -> bool {
        self.matcher.unrestricted || self.overlapping(host).next().is_some()
    }
}

fn backwards(text: &str) -> String {
    text.chars().rev().collect()
}

/// One layer's limit is two statements. Each of these leaves to the other what that one decides.
fn limit(kind: Kind, items: &BTreeSet<String>, earlier: &[Limit]) -> Limit {
    let mut limit = Limit::default();
    if kind == Kind::Repositories {
        limit.requests.extend(["* /**", "WEBSOCKET /**"].iter().filter_map(|it| it.parse().ok()));
        limit.requests.extend(earlier.iter().flat_map(|it| it.requests.iter().cloned()));
    }
    for item in items.iter().filter_map(|item| Item::parse(item)) {
        let mut grant = |to: &str, branches| limit.repositories.entry(to.to_owned()).or_default().extend(branches);
        match item {
            Item::Request(pattern) => drop(limit.requests.insert(pattern)),
            Item::Git(repository) => grant(repository, "*".parse().ok()),
            Item::Fetch(repository) => grant(repository, None),
            Item::Push(branches, repository) => grant(repository, Some(branches)),
        }
    }
    limit
}

impl std::fmt::Display for Probe {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (address, port) = (self.address.map(|it| it.to_string()), self.port);
        let host = self.name.as_ref().map(ToString::to_string).or(address.clone()).unwrap_or_default();
        let site = format!("{}://{host}", if port == crate::matcher::HTTP { "http" } else { "https" });
        match &self.action {
            Action::Connect => write!(f, "{host}:{port}"),
            Action::Request { method, path } => write!(f, "{method} {site}{path}"),
            Action::Fetch { repository } => write!(f, "git fetch {site}/{repository}"),
            Action::Push { repository, branch } => write!(f, "git push {site}/{repository} {branch}"),
        }?;
        address.filter(|_| self.name.is_some()).map_or(Ok(()), |address| write!(f, " where it resolves to {address}"))
    }
}
