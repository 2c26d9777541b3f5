//! Which addresses have been handed out for which names.

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use hole_compiler::matcher::Matcher;
use hole_compiler::value::{Host, HostName};
use ipnet::Ipv4Net;

/// Of the range that is set aside for benchmarks, a part that VPN clients leave alone.
pub const STAND_INS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(198, 19, 128, 0), 17);
const MOST_PAIRS: usize = 200_000;
const MOST_RECENT: usize = 20;
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Book {
    pairs: HashSet<(HostName, Ipv4Addr)>,
    /// The latest first.
    recent: HashMap<Ipv4Addr, VecDeque<HostName>>,
    /// The addresses of hosts that take only some requests.
    limited: HashSet<Ipv4Addr>,
    /// Each with the name's last failed look-up, unless one has succeeded since.
    stand_ins: HashMap<HostName, (Ipv4Addr, Option<Instant>)>,
    stood_for: Vec<HostName>,
}

impl Book {
    pub fn learn(&mut self, matcher: &Matcher, name: &HostName, address: Ipv4Addr) {
        self.stand_ins.get_mut(name).into_iter().for_each(|(_, failed)| *failed = None);
        let is_limited = matcher.is_limited(name);
        if is_limited {
            self.limited.insert(address);
        }
        // A flood under a wildcard must not keep an exact name with rules out.
        if self.pairs.len() < MOST_PAIRS || matcher.limits.contains_key(&Host::Exact(name.clone())) {
            self.pairs.insert((name.clone(), address));
            let recent = self.recent.entry(address).or_default();
            recent.retain(|it| it != name);
            recent.push_front(name.clone());
            recent.truncate(MOST_RECENT);
        }
    }

    pub fn find_limited(&mut self, matcher: &Matcher) {
        self.limited = self.pairs.iter().filter(|(name, _)| matcher.is_limited(name)).map(|it| it.1).collect();
    }

    pub fn pairs(&self) -> impl Iterator<Item = &(HostName, Ipv4Addr)> {
        self.pairs.iter()
    }

    pub fn has(&self, name: &HostName, address: Ipv4Addr) -> bool {
        self.pairs.contains(&(name.clone(), address)) || self.stood_for(address) == Some(name)
    }

    pub fn is_limited(&self, address: Ipv4Addr) -> bool {
        self.limited.contains(&address)
    }

    /// The name that most likely led to this address and port.
    pub fn name_for(&self, matcher: &Matcher, address: Ipv4Addr, port: Option<u16>) -> Option<HostName> {
        let opens = |name: &&HostName| matcher.judge(&Host::Exact((*name).clone()), port).0.is_ok();
        let recent = self.recent.get(&address);
        self.stood_for(address).or_else(|| recent?.iter().find(opens).or(recent?.front())).cloned()
    }

    /// That of a name which does not resolve, and whether it is the caller's turn to try again.
    pub fn stand_in(&mut self, name: &HostName) -> Option<(Ipv4Addr, bool)> {
        let (address, Some(failed)) = self.stand_ins.get_mut(name)? else { return None };
        let is_due = failed.elapsed() > TRY_AGAIN_AFTER;
        if is_due {
            *failed = Instant::now();
        }
        Some((*address, is_due))
    }

    /// `None` when none is left.
    pub fn add_stand_in(&mut self, name: &HostName) -> Option<Ipv4Addr> {
        let address =
            self.stand_ins.get(name).map(|it| it.0).or_else(|| {
                STAND_INS.hosts().nth(self.stood_for.len()).inspect(|_| self.stood_for.push(name.clone()))
            })?;
        self.stand_ins.insert(name.clone(), (address, Some(Instant::now())));
        Some(address)
    }

    pub fn stood_for(&self, address: Ipv4Addr) -> Option<&HostName> {
        self.stood_for.get(address.to_bits().checked_sub(STAND_INS.network().to_bits() + 1)? as usize)
    }
}
