//! What the proxy's tasks share: the policy in force, and what has been learnt since the start.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, anyhow};
use hole_compiler::delivery::{RESOLVERS, Upstream};
use hole_compiler::matcher::{HTTP, Matcher, TLS};
use hole_compiler::value::{Host, HostName};
use hole_compiler::verdict::Verdict;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, Semaphore, watch};

use super::answers::Answers;
use super::book::Book;
use super::journal::Journal;
use super::secrets::Secrets;
use super::tls::Tls;
use super::vault::{Logins, Vault};
use crate::mutex::locked;

const MOST_LOOKUPS: usize = 1024;
const MOST_SOCKETS: u64 = 1 << 15;
/// These need buffers, which a spliced connection does not.
const MOST_READ_CONNECTIONS: usize = 4096;

/// It holds secrets, so it cannot be printed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub bundle: String,
    pub host_alias: Ipv4Addr,
    /// Where that leads.
    pub host: Option<Ipv4Addr>,
    /// The texts of the bundle's files.
    pub rules: String,
    pub resolvers: [String; 2],
    pub certificates: String,
    pub secrets: BTreeMap<String, String>,
    pub keeps_new_logins: bool,
    pub authority_key: Option<String>,
    pub upstream: Option<Upstream>,
}

/// For each of the firewall's sets, the addresses that dnsmasq had put there and would put there again.
pub type Answer = BTreeMap<String, BTreeSet<Ipv4Addr>>;

pub struct Policy {
    pub bundle: String,
    pub host_alias: Ipv4Addr,
    /// Where that leads.
    pub host: Option<Ipv4Addr>,
    pub matcher: Matcher,
    pub secrets: Secrets,
    pub logins: Logins,
    pub tls: Tls,
    pub upstream: Option<Upstream>,
    pub answers: Answers,
    /// Set once the hosts with rules have been looked up: whether each got an answer.
    pub surveyed: OnceCell<bool>,
    /// The `nftset` lines of each resolver.
    sets: [BTreeMap<String, String>; 2],
}

impl Policy {
    pub fn new(setup: Setup, vaults: &'static BTreeMap<String, Vault>, earlier: Option<&Self>) -> Result<Self> {
        let Setup {
            bundle,
            host_alias,
            host,
            rules,
            resolvers,
            certificates,
            secrets,
            keeps_new_logins,
            authority_key,
            upstream,
        } = setup;
        let matcher = Matcher::parse(&rules).map_err(|cause| anyhow!(cause))?;
        let sets = resolvers.map(|text| {
            let lines = text.lines().filter_map(|line| line.strip_prefix("nftset=/")?.split_once('/'));
            lines.map(|(name, sets)| (name.to_owned(), sets.to_owned())).collect()
        });
        let password = upstream.as_ref().and_then(|it| it.authorization.as_deref());
        let secrets = Secrets::new(&matcher, secrets, password, earlier.map(|it| &it.secrets));
        let logins = Logins::new(&matcher, vaults, keeps_new_logins);
        let tls = Tls::new(authority_key, certificates);
        Ok(Self {
            bundle,
            host_alias,
            host,
            matcher,
            secrets,
            logins,
            tls,
            upstream,
            answers: Answers::default(),
            surveyed: OnceCell::new(),
            sets,
        })
    }

    pub fn resolves(&self, name: &HostName) -> bool {
        self.matcher.judge(&Host::Exact(name.clone()), None).0.is_ok()
    }

    pub fn surveys(&self, name: &HostName) -> bool {
        self.matcher.limits.contains_key(&Host::Exact(name.clone())) && self.matcher.opens_addresses()
    }

    /// The port of the dnsmasq that knows its sets.
    pub fn resolver_of(&self, name: Option<&HostName>) -> u16 {
        let is_mentioned = name.is_some_and(|name| self.sets.iter().any(|sets| sets.contains_key(name.as_str())));
        RESOLVERS[usize::from(!is_mentioned)].1
    }

    fn sets_of(&self, name: &HostName) -> impl Iterator<Item = &str> {
        let line =
            self.sets[0].get(name.as_str()).or_else(|| name.parents().find_map(|it| self.sets[1].get(it.as_str())));
        line.into_iter().flat_map(|line| line.split(',')).filter_map(|set| set.rsplit('#').next())
    }

    /// The proxy upstream, if this goes through it.
    pub fn upstream_for(
        &self,
        name: Option<&HostName>,
        address: Option<Ipv4Addr>,
        port: Option<u16>,
    ) -> Option<&Upstream> {
        self.upstream.as_ref().filter(|upstream| {
            (upstream.all_ports || port.is_none_or(|port| port == HTTP || port == TLS))
                && !upstream.direct.iter().any(|entry| entry.matches(name, address, port))
        })
    }
}

pub struct Proxy {
    pub journal: Journal,
    pub sockets: Semaphore,
    pub read_connections: Semaphore,
    pub lookups: Semaphore,
    policy: watch::Sender<Arc<Policy>>,
    book: Mutex<Book>,
}

impl Proxy {
    pub fn new(policy: Policy, journal: Journal, files: u64) -> &'static Self {
        journal.set_bundle(&policy.bundle);
        Box::leak(Box::new(Self {
            journal,
            // The rest is for look-ups and pipes.
            sockets: Semaphore::new((files / 4 * 3).min(MOST_SOCKETS) as usize),
            read_connections: Semaphore::new(MOST_READ_CONNECTIONS),
            lookups: Semaphore::new(MOST_LOOKUPS),
            policy: watch::Sender::new(Arc::new(policy)),
            book: Mutex::default(),
        }))
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Arc<Policy>> {
        self.policy.subscribe()
    }

    pub fn book(&self) -> MutexGuard<'_, Book> {
        locked(&self.book)
    }

    pub fn note(&self, verdict: Verdict) {
        self.journal.note(verdict);
    }

    pub fn change(&self, policy: Policy) -> Answer {
        let mut answer = Answer::new();
        self.book().find_limited(&policy.matcher);
        for (name, address) in self.book().pairs() {
            let resolves = policy.resolves(name);
            for set in policy.sets_of(name).filter(|set| resolves || set.starts_with("closed_")) {
                answer.entry(set.to_owned()).or_default().insert(*address);
            }
        }
        self.journal.set_bundle(&policy.bundle);
        self.policy.send_replace(Arc::new(policy));
        answer
    }
}
