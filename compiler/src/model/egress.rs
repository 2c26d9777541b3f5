//! What the sandbox may reach: the merged allow-list, and the secrets that the gateway adds.

mod change;
mod dead_end;
mod injection;
mod restriction;

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;

pub use change::Change;
pub use injection::Injection;

use super::switch;
use crate::diagnostic::{Origin, Sourced};
use crate::matcher::{Limit, Matcher, covering};
use crate::model::recipe::Recipes;
use crate::settings::{Config, Proxy, is_on};
use crate::value::{AllowEntry, Closed, DenyEntry, Host, HostName, NoProxy, Ports};

/// The `via` of a denial that follows from a rule for git.
pub(crate) const BY_GIT_RULES: &str = "git.repositories";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Nothing but the host's ports. It wins over `Unrestricted`.
    Offline,
    Filtered,
    /// Everything but hole's own pool.
    Unrestricted,
}

/// All entries for one host, merged.
#[derive(Clone, Debug)]
pub struct Rule {
    pub entry: AllowEntry,
    /// Each entry's own ports.
    pub sources: Vec<Sourced<Ports>>,
}

#[derive(Clone, Debug)]
pub struct Egress {
    pub mode: Mode,
    /// The setting that turned offline on, or off.
    pub offline_origin: Option<Origin>,
    /// The flag was given, be it in force or not.
    pub asked_unrestricted: bool,
    /// The entries of the settings, each as it was written, and without the agents' hosts.
    pub listed: Vec<Sourced<AllowEntry>>,
    pub private_wildcards: bool,
    pub private_wildcards_origin: Option<Origin>,
    pub pool: Ipv4Net,
    /// Every secret that a run of this bundle may have; `bind` decides which are live.
    pub injections: Vec<Injection>,
    /// `network.deny`, and the names that `git.repositories` closes.
    pub denied: Vec<Sourced<DenyEntry>>,
    /// `network.requests` and `git.repositories`: for each host, what each layer of the settings lets it take.
    pub limits: BTreeMap<Host, Vec<Sourced<Limit>>>,
    pub proxy: Option<Sourced<Proxy>>,
    pub no_proxy: Vec<Sourced<NoProxy>>,
    /// All of the above that decides about a name or a request, without the origins.
    pub matcher: Matcher,
    rules: BTreeMap<Host, Rule>,
    host_rules: BTreeMap<Host, Rule>,
}

impl Egress {
    pub(super) fn lower(config: &Config, recipes: &Recipes) -> Self {
        let network = &config.network;
        let mode = match (is_on(&network.offline), config.run.unrestricted) {
            (true, _) => Mode::Offline,
            (false, true) => Mode::Unrestricted,
            (false, false) => Mode::Filtered,
        };
        let entries = network.allow.iter().chain(recipes.agents.iter().flat_map(|agent| &agent.allow));
        let entries = entries.filter(|_| mode != Mode::Offline);
        let limits = restriction::limits(config);
        let denied = [network.deny.clone(), restriction::ssh_aliases(&limits)].concat();
        let mut deny = BTreeMap::<Host, Closed>::new();
        for entry in &denied {
            deny.entry(entry.host.clone()).and_modify(|it| it.add(&entry.ports)).or_insert_with(|| entry.ports.clone());
        }
        // The firewall cannot tell the host's names apart, so a denied port is not opened at all.
        let host_entries = network.host_gateway_domains.iter().filter_map(|entry| {
            let host = Host::Exact(entry.name.clone());
            let is_open = |port: &u16| !covering(&deny, &host).any(|(_, closed)| closed.contains(Some(*port)));
            let ports = Ports::new(entry.ports.iter().filter(is_open))?;
            Some((host, entry.with(ports)))
        });
        let mut egress = Self {
            mode,
            offline_origin: network.offline.as_ref().map(|offline| offline.origin.clone()),
            asked_unrestricted: config.run.unrestricted,
            listed: network.allow.clone(),
            private_wildcards: is_on(&network.allow_private_wildcards),
            private_wildcards_origin: switch(&network.allow_private_wildcards),
            pool: network.subnet_pool.as_ref().map(|pool| pool.value).unwrap_or_default().get(),
            injections: if mode == Mode::Offline { Vec::new() } else { injection::lower(config, recipes) },
            rules: merge(entries.map(|it| (it.host.clone(), it.with(it.ports.clone())))),
            host_rules: merge(host_entries),
            denied,
            limits,
            proxy: network.proxy.clone(),
            no_proxy: network.no_proxy.clone(),
            matcher: Matcher::default(),
        };
        egress.matcher = egress.to_matcher(deny, recipes);
        egress
    }

    fn to_matcher(&self, deny: BTreeMap<Host, Closed>, recipes: &Recipes) -> Matcher {
        let online = recipes.agents.iter().filter(|_| self.mode != Mode::Offline);
        let plain = |rule: &Rule| (rule.entry.host.clone(), rule.entry.ports.clone());
        let values = |limits: &[Sourced<Limit>]| limits.iter().map(|limit| limit.value.clone()).collect();
        Matcher {
            unrestricted: self.mode == Mode::Unrestricted,
            deny,
            host: self.host_rules().map(plain).collect(),
            allow: self.rules().filter(|_| self.mode == Mode::Filtered).map(plain).collect(),
            limits: self.limits.iter().map(|(host, limits)| (host.clone(), values(limits))).collect(),
            secrets: self.injections.iter().map(|it| (it.id(), it.placing())).collect(),
            logins: online.filter_map(|agent| Some((agent.name.to_string(), agent.kept_flow()?.clone()))).collect(),
        }
    }

    /// The allow-list, with the agents' hosts: names, then wildcards, then addresses. Empty when offline.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.values()
    }

    /// `network.hostGatewayDomains`; each host is an exact name.
    pub fn host_rules(&self) -> impl Iterator<Item = &Rule> {
        self.host_rules.values()
    }

    /// The ports that are open on the user's machine, under any of its names.
    pub fn host_ports(&self) -> BTreeSet<u16> {
        self.host_rules().flat_map(|rule| rule.entry.ports.iter()).collect()
    }

    /// The entry of `hostGatewayDomains` that leads all of `host` to the user's machine.
    pub fn host_rule(&self, host: &Host) -> Option<&Rule> {
        self.host_rules.get(self.matcher.host_entry(host)?.0)
    }

    /// The rules that each cover all of `host`, narrowest first. The time does not grow with the list.
    pub fn covering(&self, host: &Host) -> Vec<&Rule> {
        match self.is_outside(host) {
            true => covering(&self.rules, host).map(|(_, rule)| rule).collect(),
            false => Vec::new(),
        }
    }

    fn is_outside(&self, host: &Host) -> bool {
        self.host_rule(host).is_none() && !matches!(host, Host::Network(network) if self.pool.contains(network))
    }

    /// Whether a denial or a limit holds for it.
    pub(super) fn is_restricted(&self, name: HostName, port: u16) -> bool {
        self.matcher.is_limited(&name)
            || covering(&self.matcher.deny, &Host::Exact(name)).any(|(_, closed)| closed.contains(Some(port)))
    }

    /// Whether all of `host` can be reached on `port`. This is about the world outside: a name that leads to the
    /// user's machine is a matter for `host_ports`.
    pub fn permits(&self, host: &Host, port: u16) -> bool {
        self.is_outside(host) && self.matcher.judge(host, Some(port)).0.is_ok()
    }
}

fn merge(entries: impl Iterator<Item = (Host, Sourced<Ports>)>) -> BTreeMap<Host, Rule> {
    let mut rules = BTreeMap::new();
    for (host, ports) in entries {
        let rule = rules.entry(host).or_insert_with_key(|host| Rule {
            entry: AllowEntry { host: host.clone(), ports: ports.value.clone() },
            sources: Vec::new(),
        });
        rule.entry.ports.add(&ports);
        rule.sources.push(ports);
    }
    rules
}
