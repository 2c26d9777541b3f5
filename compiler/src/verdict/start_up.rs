//! Tells what an agent asks for by itself, as it starts, from what its work needs.

use super::{Outcome, Verdict};
use crate::value::{Host, HostName};

const DAY: u32 = 24 * 60 * 60;
/// No work begins before the model is asked, but the start may go on beside that for some seconds.
const AFTER_THE_MODEL: u32 = 3;
/// For an agent that asks its model at a host of the user's.
const AT_MOST: u32 = 60;

/// It is shown a run's verdicts in their order.
#[derive(Default)]
pub struct StartUp {
    own_hosts: Vec<Host>,
    unneeded: Vec<HostName>,
    /// The second of the day from which it lasts so many more.
    lasts: Option<(u32, u32)>,
    is_over: bool,
}

impl StartUp {
    /// `unneeded` are the hosts that the agent tries, and works without.
    pub fn new(own_hosts: Vec<Host>, unneeded: Vec<HostName>) -> Self {
        Self { own_hosts, unneeded, ..Self::default() }
    }

    /// Whether it explains no later verdict.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn explains(&mut self, verdict: &Verdict) -> bool {
        let Some(now) = second_of_day(&verdict.time).filter(|_| !self.is_over) else { return false };
        let (since, lasts) = *self.lasts.get_or_insert((now, AT_MOST));
        self.is_over = (now + DAY - since) % DAY > lasts;
        let name = verdict.name.as_ref().filter(|_| verdict.is_lookup() && !self.is_over);
        let Some(name) = name.and_then(|name| name.parse::<HostName>().ok()) else { return false };
        if lasts == AT_MOST && self.own_hosts.iter().any(|host| host.covers(&Host::Exact(name.clone()))) {
            self.lasts = Some((now, AFTER_THE_MODEL));
        }
        verdict.verdict == Outcome::Denied && self.unneeded.contains(&name)
    }
}

fn second_of_day(time: &str) -> Option<u32> {
    let mut parts = time.trim_end_matches('Z').split_once('T')?.1.split(':');
    parts.try_fold(0, |sum: u32, part| Some(sum * 60 + u32::from(part.parse::<u8>().ok()?)).filter(|it| *it < DAY))
}
