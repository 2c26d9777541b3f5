//! Decides about names, ports and requests: for `hole explain`, and in the gateway, which reads it from `rules.toml`.

mod fields;
pub mod git;
pub mod login;
mod refused;
mod request;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

pub use fields::{Scan, check_form, unreadable};
pub use refused::Refused;
pub use request::{BodyCheck, Limit, Request};

use crate::value::{Closed, HeaderFormat, HeaderName, Headers, Host, HostName, Ports, QueryName, VariableName};
use crate::verdict::Reason;

pub const FILE: &str = "rules.toml";
pub const HTTP: u16 = 80;
pub const TLS: u16 = 443;

const fn range(a: u8, b: u8, bits: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, 0, 0), bits)
}

/// "This network", loopback, link-local, and multicast with all above it. No name opens them.
pub const SPECIAL: [Ipv4Net; 4] = [range(0, 0, 8), range(127, 0, 8), range(169, 254, 16), range(224, 0, 3)];
/// RFC 1918, and the range of carrier-grade NAT that overlay VPNs use. A wildcard opens them only when asked to.
pub const PRIVATE: [Ipv4Net; 4] = [range(10, 0, 8), range(100, 64, 10), range(172, 16, 12), range(192, 168, 16)];

/// No look-up takes longer with a longer list.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Matcher {
    pub unrestricted: bool,
    pub deny: BTreeMap<Host, Closed>,
    /// The names of the user's machine.
    pub host: BTreeMap<Host, Ports>,
    pub allow: BTreeMap<Host, Ports>,
    /// One limit for each layer of the settings that has one. All of them hold.
    pub limits: BTreeMap<Host, Vec<Limit>>,
    /// By the name under which a value is delivered.
    pub secrets: BTreeMap<String, Placing>,
    /// By agent.
    pub logins: BTreeMap<String, login::Flow>,
}

/// Where a secret goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Placing {
    pub variable: VariableName,
    pub hosts: Vec<Host>,
    pub header: Headers,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<QueryName>,
    pub format: HeaderFormat,
}

impl Placing {
    pub fn is_for(&self, name: &HostName) -> bool {
        let name = Host::Exact(name.clone());
        self.hosts.iter().any(|host| host.covers(&name))
    }

    /// Of several headers, the format is for `Authorization` if that is one of them.
    pub fn format_of(&self, header: &HeaderName) -> HeaderFormat {
        let is_for_another = !header.is_authorization() && self.header.names().iter().any(HeaderName::is_authorization);
        if is_for_another { HeaderFormat::default() } else { self.format.clone() }
    }
}

/// What the sandbox sees in place of a secret.
pub fn placeholder(variable: &VariableName) -> String {
    format!("hole-placeholder-{variable}")
}

/// The entries of `map` that each cover all of `host`, narrowest first.
pub(crate) fn covering<'a, T>(
    map: &'a BTreeMap<Host, T>,
    host: &Host,
) -> impl Iterator<Item = (&'a Host, &'a T)> + use<'a, T> {
    let hosts = if map.is_empty() { Vec::new() } else { host.and_wider() };
    hosts.into_iter().filter_map(|host| map.get_key_value(&host))
}

impl Matcher {
    pub fn parse(text: &str) -> Result<Self, String> {
        toml_edit::de::from_str(text).map_err(|error| format!("cannot read {FILE}: {}", error.message()))
    }

    /// Whether all of `host` can be reached on `port`, or with none on any; and the entry that decides it.
    pub fn judge(&self, host: &Host, port: Option<u16>) -> (Result<(), Reason>, Option<String>) {
        let spelled = |(host, ports): (&Host, &Ports)| format!("{host}:{ports}");
        if let Some((host, ports)) = covering(&self.deny, host).find(|(_, closed)| closed.contains(port)) {
            return (Err(Reason::Denied), Some(format!("{host}:{ports}").trim_end_matches(":all").to_owned()));
        }
        if let Some(entry) = self.host_entry(host) {
            let is_open = port.is_none_or(|port| self.unrestricted || self.host.values().any(|it| it.contains(port)));
            return if is_open { (Ok(()), Some(spelled(entry))) } else { (Err(Reason::Host), None) };
        }
        let entry = covering(&self.allow, host).find(|(_, ports)| port.is_none_or(|port| ports.contains(port)));
        match entry {
            _ if self.has_repositories(host) && port.is_some_and(|it| it != HTTP && it != TLS) => {
                (Err(Reason::Bypass), None)
            }
            None if !self.unrestricted => (Err(Reason::Unlisted), None),
            entry => (Ok(()), entry.map(spelled)),
        }
    }

    /// The entry of `hostGatewayDomains` that leads all of `host` to the user's machine.
    pub fn host_entry(&self, host: &Host) -> Option<(&Host, &Ports)> {
        let (Host::Exact(name) | Host::Wildcard(name)) = host else { return None };
        let mut names = std::iter::once(name.clone()).chain(name.parents()).take_while(|_| !self.host.is_empty());
        names.find_map(|name| self.host.get_key_value(&Host::Exact(name)))
    }

    /// Whether a server can be reached with no name.
    pub fn opens_addresses(&self) -> bool {
        self.unrestricted || self.allow.keys().any(|host| matches!(host, Host::Network(_)))
    }

    /// The names whose addresses the gateway learns by itself: the sandbox could go there by another name or by none.
    /// Each with whether it is allowed.
    pub fn surveyed(&self) -> impl Iterator<Item = (&HostName, bool)> {
        let opens_addresses = self.opens_addresses();
        self.limits.keys().filter_map(move |host| {
            let (Host::Exact(name), is_allowed) = (host, self.judge(host, None).0.is_ok()) else { return None };
            (is_allowed || opens_addresses).then_some((name, is_allowed))
        })
    }

    /// Whether only some requests may go to it.
    pub fn is_limited(&self, name: &HostName) -> bool {
        self.limits_of(name).next().is_some()
    }

    pub fn limits_of<'a>(&'a self, name: &HostName) -> impl Iterator<Item = &'a Limit> + use<'a> {
        covering(&self.limits, &Host::Exact(name.clone())).flat_map(|(_, limits)| limits)
    }

    pub fn has_repositories(&self, host: &Host) -> bool {
        self.limits.get(host).is_some_and(|limits| limits.iter().any(|limit| !limit.repositories.is_empty()))
    }

    /// Whether a name can be the cause of a refusal even where an address is allowed.
    pub fn restricts_names(&self) -> bool {
        !self.limits.is_empty() || self.deny.keys().any(|host| !matches!(host, Host::Network(_)))
    }
}

/// Whether the shared image cache takes this request: pulls, and no upload or listing of what others have pulled.
pub fn is_pull(method: &str, path: &str) -> bool {
    let is_word = |word: &str, punctuation: &str| {
        word.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '_')
            && word.chars().all(|it| it.is_ascii_alphanumeric() || punctuation.contains(it))
    };
    let is_name = |part: &&str| is_word(part, "._-") && !part.starts_with('_');
    let is_object = match path.strip_prefix("/v2/").map(|rest| rest.split('/').collect::<Vec<_>>()).as_deref() {
        Some([""]) => true,
        Some([name @ .., "manifests" | "blobs", it]) => {
            !name.is_empty() && name.iter().all(is_name) && is_word(it, "._:-")
        }
        _ => false,
    };
    is_object && ["GET", "HEAD"].contains(&method)
}
