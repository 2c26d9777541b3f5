//! The resolvers' files: which sets the addresses of a name go in.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::context;

use super::sets::{Closing, Placement};
use super::{FOLDER, filtering_rules};
use crate::delivery::RESOLVERS;
use crate::emit::Draft;
use crate::matcher::covering;
use crate::model::egress::{Egress, Mode};
use crate::value::{Closed, Host, Ports};

/// Gives the sets that close ports.
pub(super) fn emit(egress: &Egress, draft: &mut Draft) -> Vec<Closing> {
    let (placement, mut closed, matcher) = (Placement::of(egress), closed_by_name(egress), &egress.matcher);
    let unallowed = matcher.surveyed().filter(|(_, is_allowed)| !is_allowed);
    let only_surveyed: BTreeSet<_> = unallowed.map(|(name, _)| Host::Exact(name.clone())).collect();
    // Without a line of its own, its address would go in the sets of a name above it. This closes no more than QUIC.
    for host in &only_surveyed {
        closed.entry(host.clone()).or_insert(Closed(Some(Ports::default())));
    }
    let hosts = filtering_rules(egress).map(|rule| &rule.entry.host).chain(closed.keys());
    let names: BTreeSet<_> = hosts
        .filter_map(|host| match host {
            Host::Exact(name) | Host::Wildcard(name) => Some(name),
            Host::Network(_) => None,
        })
        .collect();
    let mut closings = BTreeMap::new();
    // dnsmasq's patterns cover all below a name, so both halves are decided for each name that an entry mentions.
    for ((file, port), half) in RESOLVERS.into_iter().zip([Host::Exact, Host::Wildcard]) {
        let mut routes = Vec::new();
        for name in &names {
            let host = half((*name).clone());
            let mut sets =
                if only_surveyed.contains(&host) { Vec::new() } else { opening_sets(egress, &placement, &host) };
            let ports = covering(&closed, &host).map(|(_, ports)| ports.clone()).reduce(|mut all, more| {
                all.add(&more);
                all
            });
            if let Some(closing) = ports.map(Closing::of_names) {
                sets.push(closing.name.clone());
                closings.insert(closing.name.clone(), closing);
            }
            routes.extend((!sets.is_empty()).then_some((name, sets)));
        }
        draft.render(&format!("{FOLDER}/dnsmasq.conf.j2"), &format!("{FOLDER}/{file}.conf"), context! { routes, port });
    }
    closings.into_values().collect()
}

/// The names that resolve, but must not be reached on some ports.
fn closed_by_name(egress: &Egress) -> BTreeMap<Host, Closed> {
    let matcher = &egress.matcher;
    // With a filter, the address of a name that does not resolve is closed anyway.
    let matters = |host: &Host, ports: &Closed| {
        !matches!(host, Host::Network(_)) && (ports.0.is_some() || egress.mode == Mode::Unrestricted)
    };
    let denied = matcher.deny.iter().filter(|(host, ports)| matters(host, ports));
    let git = matcher.limits.keys().filter(|host| matcher.has_repositories(host)).map(|host| (host, &Closed(None)));
    denied.chain(git).map(|(host, ports)| (host.clone(), ports.clone())).collect()
}

fn opening_sets(egress: &Egress, placement: &Placement, host: &Host) -> Vec<String> {
    let covering = egress.covering(host);
    let exact = covering.iter().find(|rule| matches!(rule.entry.host, Host::Exact(_)));
    let wildcard = covering.iter().find(|rule| matches!(rule.entry.host, Host::Wildcard(_)));
    exact.into_iter().chain(wildcard).flat_map(|rule| placement.sets(rule)).map(|set| set.name.clone()).collect()
}
