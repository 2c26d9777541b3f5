//! Whether a connection may go on under the name that it gives. The firewall has judged its address already.

use std::collections::BTreeSet;
use std::net::SocketAddrV4;
use std::sync::Mutex;

use hole_compiler::matcher::{HTTP, TLS};
use hole_compiler::value::{Host, HostName};
use hole_compiler::verdict::{Outcome, Reason, Verdict};

use super::resolver::{SHORT_PATIENCE, look_up};
use super::state::{Policy, Proxy};
use crate::mutex::locked;

/// A connection that has given more names than this does not outlast a change.
const MOST_NAMES: usize = 64;

pub struct Target {
    pub proxy: &'static Proxy,
    pub address: SocketAddrV4,
    /// Or else an address entry or `-u` has opened it, and a name can only close it.
    pub by_name: bool,
    admitted: Mutex<BTreeSet<Option<HostName>>>,
}

impl Target {
    pub fn new(proxy: &'static Proxy, address: SocketAddrV4, by_name: bool) -> Self {
        Self { proxy, address, by_name, admitted: Mutex::default() }
    }

    pub fn is_web(&self) -> bool {
        [HTTP, TLS].contains(&self.address.port())
    }

    /// Whether it leads to where a host with rules is. All that goes there has to be read.
    pub fn is_limited(&self) -> bool {
        self.is_web() && self.proxy.book().is_limited(*self.address.ip())
    }

    pub fn likely_name(&self, policy: &Policy) -> Option<HostName> {
        self.proxy.book().name_for(&policy.matcher, *self.address.ip(), Some(self.address.port()))
    }

    /// Judges, and records the verdict.
    pub async fn admit(&self, name: Option<&HostName>) -> Result<(), Reason> {
        let is_unknown = |name: &&HostName| !self.proxy.book().has(name, *self.address.ip());
        if let Some(name) =
            name.filter(|_| self.is_limited() || self.proxy.policy().upstream.is_some()).filter(is_unknown)
        {
            look_up(self.proxy, name.clone(), SHORT_PATIENCE).await;
        }
        let (judged, entry) = self.judge(&self.proxy.policy(), name);
        self.proxy.note(Verdict { entry, ..self.verdict(name, judged.err()) });
        let mut admitted = locked(&self.admitted);
        if judged.is_ok() && admitted.len() <= MOST_NAMES {
            admitted.insert(name.cloned());
        }
        judged
    }

    fn judge(&self, policy: &Policy, given: Option<&HostName>) -> (Result<(), Reason>, Option<String>) {
        let (matcher, address, port) = (&policy.matcher, *self.address.ip(), Some(self.address.port()));
        let by_address = matcher.judge(&Host::Network(address.into()), port);
        let Some(name) = given.cloned().or_else(|| self.likely_name(policy)) else {
            return if self.by_name { (Err(Reason::Nameless), None) } else { by_address };
        };
        let host = Host::Exact(name.clone());
        let by_name = match matcher.judge(&host, port) {
            (judged, _) if judged != Err(Reason::Denied) && matcher.host_entry(&host).is_some() => {
                (Err(Reason::Unlisted), None)
            }
            judged => judged,
        };
        let judged = match by_name {
            (Err(Reason::Unlisted), _) | (Ok(()), None) if !self.by_name => by_address,
            by_name => by_name,
        };
        let (is_limited, book) = (self.is_limited(), self.proxy.book());
        let is_its_own = book.has(&name, address);
        let obstacle = match book.stood_for(address) {
            Some(_) if !is_its_own => Some(Reason::Mismatch),
            Some(_) if policy.upstream_for(Some(&name), None, port).is_none() => Some(Reason::Proxy),
            // A server may answer to any name, as if it were its own.
            _ if is_limited && (given.is_none() || !is_its_own) => Some(Reason::Bypass),
            _ if self.is_web() && given.is_none() && matcher.is_limited(&name) => Some(Reason::Bypass),
            _ => None,
        };
        obstacle.filter(|_| judged.0.is_ok()).map_or(judged, |reason| (Err(reason), None))
    }

    /// Whether it may stay open under new rules. If not, that is recorded.
    pub fn outlasts(&self, old: &Policy, new: &Policy, is_read: bool) -> bool {
        let admitted = locked(&self.admitted);
        let stays = |name: &Option<HostName>| {
            let has_same_limits = |name: &HostName| old.matcher.limits_of(name).eq(new.matcher.limits_of(name));
            self.judge(new, name.as_ref()).0.is_ok()
                && (!self.is_web() || name.iter().all(has_same_limits))
                && (is_read || !self.is_limited())
                && admitted.len() <= MOST_NAMES
        };
        let removed = admitted.iter().find(|name| !stays(name));
        removed.inspect(|name| self.refuse(name.as_ref(), Reason::Removed)).is_none()
    }

    pub fn refuse(&self, name: Option<&HostName>, reason: Reason) {
        self.proxy.note(self.verdict(name, Some(reason)));
    }

    pub fn verdict(&self, name: Option<&HostName>, reason: Option<Reason>) -> Verdict {
        let name = name.cloned().or_else(|| self.likely_name(&self.proxy.policy()));
        Verdict {
            verdict: if reason.is_none() { Outcome::Allowed } else { Outcome::Denied },
            protocol: Some("tcp".into()),
            name: name.map(|name| name.to_string()),
            address: Some(*self.address.ip()),
            port: Some(self.address.port()),
            reason,
            ..Verdict::default()
        }
    }
}
