//! What to tell the user of a run's refusals.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Outcome, Reason, Verdict};
use crate::value::{AllowEntry, Host, HostName, Ports};

/// Agents and common tools call these, and work without them. Each stands for the names under it too.
const TELEMETRY: [&str; 21] = [
    "ab.chatgpt.com",
    "browser-intake-us5-datadoghq.com",
    "checkpoint-api.hashicorp.com",
    "collector.github.com",
    "copilot-telemetry.githubusercontent.com",
    "dc.services.visualstudio.com",
    "default.exp-tas.com",
    "events.data.microsoft.com",
    "http-intake.logs.datadoghq.com",
    "http-intake.logs.us5.datadoghq.com",
    "i.posthog.com",
    "in.applicationinsights.azure.com",
    "ingest.de.sentry.io",
    "ingest.sentry.io",
    "ingest.us.sentry.io",
    "play.googleapis.com",
    "statsig.anthropic.com",
    "statsigapi.net",
    "telemetry.astro.build",
    "telemetry.nextjs.org",
    "www.google-analytics.com",
];

/// Anyone can have an account at these, or under them, and so receive what the agent sends.
const TAKE_UPLOADS: [&str; 22] = [
    "amazonaws.com",
    "bitbucket.org",
    "blob.core.windows.net",
    "codeberg.org",
    "discord.com",
    "docker.io",
    "dropboxapi.com",
    "ghcr.io",
    "github.com",
    "gitlab.com",
    "huggingface.co",
    "ngrok-free.app",
    "nuget.org",
    "pastebin.com",
    "quay.io",
    "r2.cloudflarestorage.com",
    "registry.yarnpkg.com",
    "rubygems.org",
    "slack.com",
    "storage.googleapis.com",
    "workers.dev",
    "www.googleapis.com",
];

#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    pub entry: AllowEntry,
    /// Why adding `entry` is not the fix, if it is not.
    pub obstacle: Option<Reason>,
}

impl Refusal {
    /// What to think of before allowing it.
    pub fn caution(&self) -> Option<String> {
        let Host::Exact(name) = &self.entry.host else { return None };
        (self.obstacle.is_none() && is_among(name, &TAKE_UPLOADS)).then(|| {
            format!("{name} takes uploads to anyone's account; network.requests or git.repositories can narrow it")
        })
    }
}

fn is_among(name: &HostName, list: &[&str]) -> bool {
    name.parents().chain([name.clone()]).any(|name| list.contains(&name.as_str()))
}

/// The place of each first denial that no later verdict has lifted, by its host, port and obstacle.
fn open_denials(verdicts: &[Verdict]) -> BTreeMap<(Host, Option<u16>, Option<Reason>), usize> {
    let mut open = BTreeMap::new();
    for (index, verdict) in verdicts.iter().enumerate().filter(|(_, verdict)| verdict.count.is_none()) {
        let Some(host) = host_of(verdict) else { continue };
        match (verdict.verdict, verdict.reason) {
            (Outcome::Allowed, _) => drop(open.remove(&(host, verdict.port, None))),
            // These are no failure, are the user's own doing, or have no fix.
            (_, Some(Reason::Quic | Reason::Removed | Reason::Protocol | Reason::Pool | Reason::Denied) | None) => {}
            (_, Some(Reason::Unlisted | Reason::Private)) => {
                _ = open.entry((host, verdict.port, None)).or_insert(index)
            }
            (_, obstacle) => _ = open.entry((host, verdict.port, obstacle)).or_insert(index),
        }
    }
    open
}

/// The few that give the same `refusals` as all, whatever follows.
pub fn standing(verdicts: &[Verdict]) -> impl Iterator<Item = &Verdict> {
    open_denials(verdicts).into_values().sorted().map(|index| &verdicts[index])
}

/// What was refused and not allowed afterwards, in the order of first attempts, one item for each host.
pub fn refusals(verdicts: &[Verdict]) -> Vec<Refusal> {
    let mut by_host = BTreeMap::<_, (usize, BTreeSet<u16>)>::new();
    for ((host, port, obstacle), index) in open_denials(verdicts) {
        let (first, ports) = by_host.entry((host, obstacle)).or_insert((index, BTreeSet::new()));
        *first = index.min(*first);
        // A look-up does not say which port it was for.
        ports.extend(port.map_or_else(|| Ports::default().as_set().clone(), |port| [port].into()));
    }
    let mut in_order: Vec<_> = by_host.into_iter().collect();
    in_order.sort_by_key(|(_, (first, _))| *first);
    let refusal = |((host, obstacle), (_, ports))| {
        Some(Refusal { entry: AllowEntry { host, ports: Ports::new(ports)? }, obstacle })
    };
    in_order.into_iter().filter_map(refusal).collect()
}

/// `None` for what is not worth the user's attention.
fn host_of(verdict: &Verdict) -> Option<Host> {
    let Some(name) = &verdict.name else { return Some(Host::Network(verdict.address?.into())) };
    let name: HostName = name.parse().ok()?;
    (!is_dispensable(&name) && !name.is_localhost()).then_some(Host::Exact(name))
}

/// Telemetry, and reverse look-ups.
pub fn is_dispensable(name: &HostName) -> bool {
    is_among(name, &TELEMETRY) || name.as_str().ends_with(".arpa")
}
