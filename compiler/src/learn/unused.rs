//! What of an allow-list no recorded run used.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Action, Evidence, Step};
use crate::matcher::covering;
use crate::model::{Policy, Sandbox, names_docker_hub};
use crate::review::policy;
use crate::review::statement::Kind;
use crate::value::{AllowEntry, Host, Ports};

/// A wildcard or a range under which more were used stays one, as narrow as they allow.
const MOST_SPELLED_OUT: usize = 10;

/// The hosts that were used, each with its ports. A name that was only looked up has none.
type Uses = BTreeMap<Host, BTreeSet<u16>>;

/// A step for each of `listed` that was not used in full.
pub fn unused(evidence: &Evidence, listed: &[AllowEntry], sandbox: &Sandbox, policies: &[Policy]) -> Vec<Step> {
    let mut under: BTreeMap<Host, Uses> = listed.iter().map(|entry| (entry.host.clone(), Uses::new())).collect();
    let mut note = |host: Host, ports: &mut dyn Iterator<Item = u16>| {
        let (entries, ports) =
            (covering(&under, &host).map(|(entry, _)| entry.clone()).collect_vec(), ports.collect_vec());
        for entry in entries {
            under.entry(entry).or_default().entry(host.clone()).or_default().extend(&ports);
        }
    };
    for (host, used) in evidence.hosts() {
        let connections = used.reached.clone().into_iter().chain(evidence.shared_with(used)).collect_vec();
        for (port, addresses) in &connections {
            addresses.iter().for_each(|address| note(Host::Network((*address).into()), &mut [*port].into_iter()));
        }
        if used.is_looked_up || !connections.is_empty() {
            // What an address's entry lets pass needs the name's only for the look-up.
            let permits = |host: &Host, port| sandbox.egress.permits(host, port);
            let by_name = connections.iter().filter(|(port, addresses)| {
                permits(&host, *port) || !addresses.iter().any(|it| permits(&Host::Network((*it).into()), *port))
            });
            note(host.clone(), &mut by_name.map(|(port, _)| *port));
        }
    }

    let narrowed = |entry: &AllowEntry, spell_out| narrowed(entry, &under[&entry.host], spell_out);
    // Pulls go through the image cache, and are in no record.
    let judged = listed.iter().unique().filter(|entry| !(sandbox.docker.is_some() && names_docker_hub(entry)));
    let spelled_out = judged.map(|entry| (entry, narrowed(entry, true))).collect_vec();
    let breaches = policy::of_entries(policies, sandbox, spelled_out.iter().flat_map(|(_, entries)| entries));
    let statements = breaches.iter().map(|it| it.change.statement());
    let refused: BTreeSet<_> = statements.filter(|it| it.kind == Kind::Allow).map(|it| it.subject.as_str()).collect();
    let step = |(entry, mut entries): (&AllowEntry, Vec<AllowEntry>)| {
        if entries.iter().any(|it| refused.contains(it.host.to_string().as_str())) {
            entries = narrowed(entry, false);
        }
        let has_new_names = entries.iter().any(|it| matches!(it.host, Host::Exact(_)) && it.host != entry.host);
        let remarks = has_new_names.then(|| "an exact name may also resolve to a private address".to_owned());
        let remarks = remarks.filter(|_| !sandbox.egress.private_wildcards).into_iter().collect();
        (entries != [entry.clone()]).then(|| Step { entry: entry.clone(), action: Action::Replace(entries), remarks })
    };
    spelled_out.into_iter().filter_map(step).collect()
}

fn narrowed(entry: &AllowEntry, uses: &Uses, spell_out: bool) -> Vec<AllowEntry> {
    let by_host = uses.iter().filter_map(|(host, ports)| {
        let used = if ports.is_empty() { entry.ports.clone() } else { Ports::new(ports & entry.ports.as_set())? };
        // A site may redirect from the one web port to the other.
        Some(AllowEntry {
            host: host.clone(),
            ports: if entry.ports == Ports::default() { Ports::default() } else { used },
        })
    });
    let by_host = by_host.collect_vec();
    if by_host.is_empty() || (spell_out && by_host.len() <= MOST_SPELLED_OUT) {
        return by_host;
    }
    let is_enough = |host: &Host| entry.host.covers(host) && by_host.iter().all(|it| host.covers(&it.host));
    let host = by_host[0].host.and_wider().into_iter().filter(|it| !matches!(it, Host::Exact(_))).find(is_enough);
    let ports = Ports::new(by_host.iter().flat_map(|it| it.ports.iter()));
    vec![AllowEntry { host: host.unwrap_or(entry.host.clone()), ports: ports.unwrap_or(entry.ports.clone()) }]
}
