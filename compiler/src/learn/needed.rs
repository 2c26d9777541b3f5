//! The entries that would have let the recorded runs pass the filter.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use super::evidence::Use;
use super::{Action, Evidence, Step, runs};
use crate::matcher::{SPECIAL, covering};
use crate::model::{Policy, Sandbox};
use crate::review::reach::{self, Probe, Reach};
use crate::review::{policy, statement};
use crate::value::{AllowEntry, Host, Ports};
use crate::verdict::{Reason, Refusal, is_dispensable};

type Connections = BTreeMap<u16, BTreeSet<Ipv4Addr>>;

pub fn needed(evidence: &Evidence, sandbox: &Sandbox, policies: &[Policy]) -> Vec<Step> {
    let reach = Reach::of(&statement::of(sandbox));
    let step = |(host, used): (Host, &Use)| {
        let (mut connections, how) = wanted(evidence, used, &host, sandbox)?;
        let name = if let Host::Exact(name) = &host { Some(name.clone()) } else { None };
        // An entry for its address does not let a name be looked up.
        let resolves = name.is_none() || sandbox.egress.matcher.judge(&host, None).0.is_ok();
        let passes = |port, address| {
            resolves && reach.passes(&Probe { name: name.clone(), address, port, action: reach::Action::Connect })
        };
        connections.retain(|port, addresses| match sandbox.egress.host_rule(&host) {
            Some(_) => !sandbox.egress.host_ports().contains(port),
            None if addresses.is_empty() => !passes(*port, None),
            None => !addresses.iter().all(|address| passes(*port, Some(*address))),
        });
        let entry = AllowEntry { host, ports: Ports::new(connections.keys().copied())? };
        Some(match obstacle(&entry, &connections, sandbox).or_else(|| for_start_up(&entry, used, sandbox)) {
            Some(why) => Step { entry, action: Action::Leave, remarks: vec![why] },
            None => {
                let caution = Refusal { entry: entry.clone(), obstacle: None }.caution();
                let remarks = [format!("{how} in {}", runs(used.runs))].into_iter().chain(caution).collect();
                Step { entry, action: Action::Add, remarks }
            }
        })
    };
    let mut steps: Vec<_> = evidence.hosts().into_iter().filter_map(step).collect();

    let added = steps.iter().filter(|step| step.action == Action::Add).map(|step| &step.entry);
    let breaches = policy::of_entries(policies, sandbox, added);
    let breaches = breaches.iter().filter_map(|it| Some((it.change.statement().subject.parse().ok()?, it))).collect();
    for step in steps.iter_mut().filter(|step| step.action == Action::Add) {
        if let Some((_, breach)) = covering(&breaches, &step.entry.host).next() {
            (step.action, step.remarks) = (Action::Leave, vec![breach.message(), breach.whom_to_ask()]);
        }
    }
    steps
}

/// `None` for a host that an entry let pass: if that is gone, it was another profile's or was removed on purpose.
fn wanted(evidence: &Evidence, used: &Use, host: &Host, sandbox: &Sandbox) -> Option<(Connections, &'static str)> {
    let is_refused = used.is_lookup_refused || !used.refused.is_empty();
    if !(used.is_unfiltered || is_refused) {
        return None;
    }
    let mut connections = used.reached.clone();
    for (port, addresses) in used.refused.iter().chain(&evidence.shared_with(used)) {
        connections.entry(*port).or_default().extend(addresses);
    }
    if !connections.is_empty() {
        let how = if used.reached.is_empty() && is_refused { "refused" } else { "used" };
        return Some((connections, how));
    }
    // A look-up does not say which port it was for, and any port lets the name resolve.
    let (answers, how) = match is_refused {
        true => (&BTreeSet::new(), "refused"),
        false => (evidence.answers(used).filter(|_| used.is_looked_up)?, "only looked up"),
    };
    let resolves = sandbox.egress.matcher.judge(host, None).0.is_ok();
    (!resolves).then(|| (Ports::default().iter().map(|port| (port, answers.clone())).collect(), how))
}

/// Why adding it is not the fix.
fn obstacle(entry: &AllowEntry, connections: &Connections, sandbox: &Sandbox) -> Option<String> {
    let egress = &sandbox.egress;
    let addresses = || connections.iter().flat_map(|(port, addresses)| addresses.iter().map(|it| (*port, *it)));
    let closed = |(host, port): (Host, u16)| {
        egress.matcher.judge(&host, Some(port)).0.err().filter(|it| matches!(it, Reason::Denied | Reason::Bypass))
    };
    let reasons = entry.ports.iter().map(|port| closed((entry.host.clone(), port))).collect::<Option<Vec<_>>>();
    let reason = reasons.and_then(|all| all.first().copied()).or_else(|| {
        let special = |address: &Ipv4Addr| SPECIAL.iter().any(|it| it.contains(address)).then_some(Reason::Special);
        let each =
            addresses().map(|(port, address)| special(&address).or(closed((Host::Network(address.into()), port))));
        each.collect::<Option<Vec<_>>>()?.first().copied()
    });
    match (egress.dead_end(entry), reason, &entry.host) {
        (Some(dead_end), ..) => Some(format!("{}; {}", dead_end.message, dead_end.hint)),
        (_, Some(Reason::Special), _) => Some("it is a link-local or other special address".to_owned()),
        (_, Some(reason), _) => Some(reason.to_string()),
        (.., Host::Exact(name)) if is_dispensable(name) => Some("programs work without it".to_owned()),
        _ => None,
    }
}

fn for_start_up(entry: &AllowEntry, used: &Use, sandbox: &Sandbox) -> Option<String> {
    let Host::Exact(name) = &entry.host else { return None };
    let mut agents = sandbox.recipes.agents.iter().filter(|_| !used.is_unfiltered && used.refused.is_empty());
    let agent = &agents.find(|agent| agent.recipe.definition.unneeded_hosts.contains(name))?.name;
    Some(format!("{agent} tries it as it starts, and works without it; if the job needs it: hole allow {entry}"))
}
