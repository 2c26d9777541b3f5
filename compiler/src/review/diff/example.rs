//! One thing that a wider change makes reachable. Likely candidates are tried on both sides, so an example is true.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use itertools::{Either, Itertools, iproduct};

use super::Change;
use super::sides::Side;
use crate::matcher::{HTTP, TLS};
use crate::review::reach::{Action, Probe, Reach};
use crate::review::statement::{Kind, Statement, Terms, first_beyond};
use crate::value::{AllowEntry, Host, HostName, PortMapping, Ports};

/// How many entries, ports or patterns are tried for one change.
const MOST_TRIED: usize = 24;
const PUBLIC_ADDRESS: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 1);
const PRIVATE_ADDRESSES: [Ipv4Addr; 3] =
    [Ipv4Addr::new(10, 0, 0, 1), Ipv4Addr::new(192, 168, 0, 1), Ipv4Addr::new(172, 16, 0, 1)];
const USUAL_PORTS: [u16; 4] = [TLS, HTTP, 22, 8443];
const NONE: &str = "no example found; other settings may keep it closed for now";

/// In words, and as a probe if it lies in the world outside. `None` if the change is not about the network.
pub(super) fn of(change: &Change, old: &Side, new: &Side) -> Option<(String, Option<Probe>)> {
    let Statement { kind, subject, terms, .. } = change.statement();
    let words = match (kind, terms) {
        (Kind::HostService, Terms::Ports(ports)) if change.after.is_some() => {
            format!("port {0} of your machine, as {subject}:{0}", ports.first()?)
        }
        (Kind::PublishedPort, _) => {
            let PortMapping { host, sandbox, protocol } = subject.parse().ok()?;
            format!("the sandbox's port {sandbox}/{protocol}, from 127.0.0.1:{host} of your machine")
        }
        (Kind::Secret, Terms::Header { hosts, .. }) => {
            format!("https://{}/ with ${subject}", hosts.first()?.replace('*', "any"))
        }
        (Kind::BuildAllow, Terms::Only(hosts)) => match change.before.as_ref().zip(change.after.as_ref()) {
            Some((Statement { terms: Terms::Only(old), .. }, _)) => {
                let (host, port) = first_beyond(hosts, old)?;
                let was_open = old
                    .iter()
                    .filter_map(|it| it.parse().ok())
                    .any(|it: AllowEntry| it.host.covers(&host) && it.ports.contains(port));
                let place = if was_open { " where it resolves to a private address" } else { "" };
                format!("{}:{port}{place}, from the build", host.to_string().replace('*', "any"))
            }
            _ => "any host, from the build".to_owned(),
        },
        (Kind::HubCache, _) => "docker pull anyone/any-image".to_owned(),
        _ => {
            let probe =
                candidates(change.statement(), old, new)?.find(|it| new.reach().passes(it) && !old.reach().passes(it));
            return Some((probe.as_ref().map_or(NONE.to_owned(), Probe::to_string), probe));
        }
    };
    Some((words, None))
}

type Probes<'a> = Box<dyn Iterator<Item = Probe> + 'a>;

fn candidates<'a>(statement: &Statement, old: &Side, new: &'a Side) -> Option<Probes<'a>> {
    let host = || statement.subject.parse::<Host>().ok();
    let own_ports = if let Terms::Ports(ports) = &statement.terms { Ports::new(ports.iter().copied()) } else { None };
    let anywhere =
        || ["example.com", "*.example.org", "0.0.0.0/0"].into_iter().filter_map(|it| it.parse::<Host>().ok());
    Some(match statement.kind {
        Kind::Allow => Box::new(connections(&host()?, own_ports.as_ref())),
        Kind::Unrestricted => Box::new(anywhere().flat_map(|host| connections(&host, None))),
        Kind::Offline | Kind::PrivateWildcards => {
            let is_relevant = statement.kind == Kind::Offline;
            let entries = new.reach().matcher.allow.iter();
            let entries = entries.filter(move |(host, _)| is_relevant || matches!(host, Host::Wildcard(_)));
            let listed = entries.take(MOST_TRIED).flat_map(|(host, ports)| connections(host, Some(ports)));
            Box::new(listed.chain(anywhere().flat_map(|host| connections(&host, None))))
        }
        Kind::Deny => Box::new(within(host()?, new.reach()).chain(by_other_means(&host()?, new.reach()))),
        Kind::SubnetPool => Box::new(within(Host::Network(old.reach().pool), new.reach())),
        Kind::HostService => {
            let under = Host::Wildcard(statement.subject.parse().ok()?);
            Box::new(within(host()?, new.reach()).chain(within(under, new.reach())))
        }
        Kind::Requests | Kind::Repositories => {
            let (host, reach) = (host()?, new.reach());
            let reached = within(host.clone(), reach).filter(|it| it.address.is_none() && reach.passes(it));
            let (web, other): (Vec<_>, Vec<_>) = reached.partition(|it| [HTTP, TLS].contains(&it.port));
            let is_git = statement.kind == Kind::Repositories;
            let asking = move |probe: Probe| {
                let actions = probe.name.as_ref().map(|name| actions(name, reach, is_git)).unwrap_or_default();
                actions.into_iter().map(move |action| Probe { action, ..probe.clone() })
            };
            Box::new(web.into_iter().take(MOST_TRIED).flat_map(asking).chain(other))
        }
        _ => return None,
    })
}

/// To a few names or addresses of `host`; a name first at a public address.
fn connections(host: &Host, ports: Option<&Ports>) -> impl Iterator<Item = Probe> + use<> {
    let ports = ports.map_or(USUAL_PORTS.to_vec(), |it| it.iter().take(MOST_TRIED).collect());
    let ports = ports.into_iter().sorted_by_key(|port| *port != TLS);
    let (names, addresses) = match host {
        Host::Network(range) => (vec![None], addresses(*range).map(Some).collect_vec()),
        host => (names(host).map(Some).collect(), [None].into_iter().chain(PRIVATE_ADDRESSES.map(Some)).collect()),
    };
    iproduct!(addresses, names, ports).map(|(address, name, port)| Probe {
        name,
        address,
        port,
        action: Action::Connect,
    })
}

fn names(host: &Host) -> impl Iterator<Item = HostName> + use<> {
    let spellings = ["any", "another"].map(|label| host.to_string().replace('*', label));
    spellings.into_iter().dedup().filter_map(|name| name.parse().ok())
}

fn addresses(range: Ipv4Net) -> impl Iterator<Item = Ipv4Addr> {
    let parts = range.subnets((range.prefix_len() + 4).min(32)).into_iter().flatten();
    let spread = parts.filter_map(|part| part.hosts().next());
    range.contains(&PUBLIC_ADDRESS).then_some(PUBLIC_ADDRESS).into_iter().chain(spread)
}

/// To those parts of `host` that the allow-list opens.
fn within(host: Host, reach: &Reach) -> impl Iterator<Item = Probe> {
    let unrestricted = reach.matcher.unrestricted.then(|| connections(&host, None));
    let entries = reach.overlapping(&host).take(MOST_TRIED);
    let listed = entries
        .flat_map(move |(entry, ports)| connections(if entry.covers(&host) { &host } else { entry }, Some(ports)));
    listed.chain(unrestricted.into_iter().flatten())
}

/// To a name by an allowed address, or to an address by an allowed name.
fn by_other_means(host: &Host, reach: &Reach) -> Vec<Probe> {
    let is_address = matches!(host, Host::Network(_));
    let own = connections(host, None).filter(|probe| probe.port == TLS).take(4).collect_vec();
    let entries = if is_address { Either::Left(reach.names()) } else { Either::Right(reach.addresses()) };
    let probes = entries.take(MOST_TRIED).flat_map(|(entry, ports)| connections(entry, Some(ports)).take(4));
    let joined = |(probe, own): (Probe, Probe)| match is_address {
        true => Probe { address: own.address, ..probe },
        false => Probe { name: own.name, ..probe },
    };
    probes.cartesian_product(own).map(joined).collect()
}

/// What the rules for `name` now take, and what a host without rules does.
fn actions(name: &HostName, reach: &Reach, git_first: bool) -> Vec<Action> {
    let (mut requests, mut git) = (Vec::new(), Vec::new());
    let mut add_git = |repository: &str, branches: Vec<String>| {
        let push = |branch| Action::Push { repository: repository.to_owned(), branch };
        git.extend(branches.into_iter().chain(["main".to_owned()]).map(push));
        git.push(Action::Fetch { repository: repository.to_owned() });
        git.push(Action::Request { method: "GET".to_owned(), path: format!("/{repository}/HEAD") });
    };
    let mut add_request = |pattern: &str| {
        let (method, path) = pattern.split_once(' ').unwrap_or_default();
        let methods = if method == "*" { vec!["DELETE", "POST", "GET"] } else { vec![method] };
        let paths = ["any", "any/more"].map(|text| path.replace("**", text).replace('*', "any"));
        let both = iproduct!(paths.into_iter().dedup(), methods);
        requests.extend(both.map(|(path, method)| Action::Request { method: method.to_owned(), path }));
    };
    for limit in reach.matcher.limits_of(name) {
        limit.requests.iter().for_each(|pattern| add_request(&pattern.to_string()));
        for (repository, branches) in &limit.repositories {
            add_git(repository, branches.iter().map(|it| it.as_str().replace('*', "any")).collect());
        }
    }
    // Where several limits hold, a request has to begin as one of them says and end as another does.
    let limits = reach.matcher.limits_of(name);
    let few = limits.flat_map(|limit| &limit.requests).take(MOST_TRIED).map(ToString::to_string).collect_vec();
    for (first, second) in iproduct!(&few, &few) {
        if let (Some((start, _)), Some((_, end))) = (first.split_once("/**"), second.split_once("/**/")) {
            add_request(&format!("{start}/{end}"));
        }
    }
    add_request("* /**");
    add_request("WEBSOCKET /*");
    add_git("anyone/any", Vec::new());
    if git_first { [git, requests] } else { [requests, git] }.concat()
}
