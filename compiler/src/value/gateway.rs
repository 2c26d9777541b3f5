//! The other words of the gateway's settings: denials, repositories, the places of a secret, and proxies.

use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::request::starred;
use super::word::is_word;
use super::{Address, AllowEntry, Branch, HeaderName, Host, HostName, Invalid, Ports, number};

/// The ports that a denial closes: those listed, or else every one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Closed(pub Option<Ports>);

impl Closed {
    /// With no port, whether all are closed.
    pub fn contains(&self, port: Option<u16>) -> bool {
        self.0.as_ref().is_none_or(|ports| port.is_some_and(|port| ports.contains(port)))
    }

    pub fn add(&mut self, other: &Self) {
        match (&mut self.0, &other.0) {
            (Some(ours), Some(theirs)) => ours.add(theirs),
            _ => self.0 = None,
        }
    }
}

impl FromStr for Closed {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        (text != "all").then(|| text.parse()).transpose().map(Self)
    }
}

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0.as_ref().map_or("all".to_owned(), Ports::to_string))
    }
}

/// `HOST[:PORT[,PORT…]]`
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DenyEntry {
    pub host: Host,
    pub ports: Closed,
}

impl FromStr for DenyEntry {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let AllowEntry { host, ports } = text.parse()?;
        Ok(Self { host, ports: Closed(text.contains(':').then_some(ports)) })
    }
}

impl fmt::Display for DenyEntry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.ports.0.as_ref().map_or_else(|| self.host.to_string(), |ports| format!("{}:{ports}", self.host)).fmt(f)
    }
}

/// `HOST/PATH`, without `.git`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Repository {
    pub host: HostName,
    pub path: String,
}

impl FromStr for Repository {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let plain = |host: &str, path: &str| {
            let path = path.trim_end_matches('/');
            let path = path.strip_suffix(".git").unwrap_or(path);
            let is_part = |part: &str| !part.trim_matches('.').is_empty() && is_word(&format!("a{part}"), "._-~+@");
            Some(Self { host: host.parse().ok()?, path: path.to_owned() }).filter(|_| path.split('/').all(is_part))
        };
        text.split_once('/').and_then(|(host, path)| plain(host, path)).ok_or_else(|| {
            let hint = match Address::parse(text).and_then(|it| plain(it.host(), &it.path())) {
                Some(meant) => format!("write `{meant}`; git reaches it on ports 443 and 80"),
                None => "name each repository in full, such as `git.example.com/acme/app`".to_owned(),
            };
            let text = text.rsplit_once('@').map_or(text.to_owned(), |(_, rest)| format!("…@{rest}"));
            Invalid::new(format!("`{text}` is not a host with the path of a repository"), hint)
        })
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{}/{}", self.host, self.path))
    }
}

checked_string!(
    /// A branch, in whose name `*` stands for any text, slashes included.
    BranchPattern,
    |text| {
        let text = text.trim();
        let text = text.strip_prefix("refs/heads/").unwrap_or(text);
        let is_valid = text.replace('*', "x").parse::<Branch>().is_ok() && !text.starts_with("refs/");
        let hint = "write a branch such as `main`, or a pattern such as `agent/*`; tags cannot be pushed";
        is_valid.then(|| text.to_owned()).ok_or_else(|| Invalid::new(format!("`{text}` is not a branch"), hint))
    }
);

impl BranchPattern {
    pub fn matches(&self, branch: &str) -> bool {
        starred(&self.0, branch)
    }
}

checked_string!(
    /// The name of a query parameter that may carry a credential.
    QueryName,
    |text| match text.trim() {
        name if is_word(&format!("a{name}"), "-_.") && !name.is_empty() => Ok(name.to_owned()),
        text => Err(Invalid::new(format!("`{text}` is not a query parameter"), "write only its name, such as `key`")),
    }
);

/// The headers that may carry a secret. One is written without a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Headers {
    One(HeaderName),
    Several(Vec<HeaderName>),
}

impl Headers {
    /// Those given; or else `Authorization`, unless the secret goes in the query.
    pub fn or_default(given: Option<Vec<HeaderName>>, query: Option<&QueryName>) -> Self {
        let names = given.unwrap_or_else(|| query.is_none().then(HeaderName::default).into_iter().collect());
        <[_; 1]>::try_from(names).map_or_else(Self::Several, |[one]| Self::One(one))
    }

    pub fn names(&self) -> &[HeaderName] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

/// A time such as `90s`, `30m` or `2h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval(u32);

impl Interval {
    const UNITS: [(char, u32); 4] = [('d', 86_400), ('h', 3_600), ('m', 60), ('s', 1)];

    pub fn get(self) -> Duration {
        Duration::from_secs(self.0.into())
    }
}

impl FromStr for Interval {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let in_unit = |(unit, seconds)| number::<u32>(text.trim().strip_suffix(unit)?.trim())?.checked_mul(seconds);
        let seconds = Self::UNITS.into_iter().find_map(in_unit).filter(|seconds| *seconds > 0);
        let hint = "write a whole number with `s`, `m`, `h` or `d`, such as `30m`";
        seconds.map(Self).ok_or_else(|| Invalid::new(format!("`{text}` is not a time"), hint))
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (unit, seconds) = Self::UNITS.into_iter().find(|it| self.0.is_multiple_of(it.1)).unwrap_or(('s', 1));
        f.pad(&format!("{}{unit}", self.0 / seconds))
    }
}

/// An entry of `NO_PROXY`: `*`, an address, a range, or a name with all under it. It may have a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NoProxy(Option<DenyEntry>);

impl NoProxy {
    pub fn matches(&self, name: Option<&HostName>, address: Option<Ipv4Addr>, port: Option<u16>) -> bool {
        self.0.as_ref().is_none_or(|DenyEntry { host, ports }| {
            ports.contains(port)
                && match host {
                    Host::Network(range) => address.is_some_and(|address| range.contains(&address)),
                    Host::Exact(it) | Host::Wildcard(it) => name.is_some_and(|name| name == it || name.is_under(it)),
                }
        })
    }
}

impl FromStr for NoProxy {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim() {
            "*" => Ok(Self(None)),
            text => text.trim_start_matches("*.").trim_start_matches('.').parse().map(|entry| Self(Some(entry))),
        }
    }
}

impl fmt::Display for NoProxy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0.as_ref().map_or("*".to_owned(), DenyEntry::to_string))
    }
}

as_text!(Closed, DenyEntry, Repository, Interval, NoProxy);
