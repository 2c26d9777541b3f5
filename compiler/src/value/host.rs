//! Host names, addresses and the entries of the allow-list.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::Ipv4Net;

use super::{Address, Invalid, Ports, number};

const LONGEST_NAME: usize = 253;
const LONGEST_LABEL: usize = 63;
const FORMS: &str = "write `example.com`, `*.example.com`, `10.0.0.5` or `10.0.0.0/24`, with `:PORT,PORT` if needed";

checked_string!(
    /// A DNS name in lower case, without a trailing dot.
    HostName,
    host_name
);

fn host_name(text: &str) -> Result<String, Invalid> {
    let text = text.trim();
    let name = text.strip_suffix('.').unwrap_or(text).to_lowercase();
    if text.is_ascii() && is_host_name(&name) {
        return Ok(name);
    }
    if !text.is_ascii() {
        let hint = match ascii_form(&name) {
            Some(ascii) => format!("write its ASCII form, `{ascii}`"),
            None => "type it again with ASCII letters, digits, `-` and `.`".to_owned(),
        };
        return Err(Invalid::new(format!("`{text}` has characters that DNS names cannot have"), hint));
    }
    Err(match text {
        "" => Invalid::new("the host is missing", FORMS),
        _ if text.contains([',', ';', ' ']) => {
            Invalid::new(format!("`{text}` is not one host name"), "give each host an entry of its own")
        }
        _ => Invalid::new(format!("`{text}` is not a host name"), FORMS),
    })
}

fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=LONGEST_LABEL).contains(&label.len())
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let ends_in_number = name.rsplit('.').next().is_some_and(|last| last.bytes().all(|byte| byte.is_ascii_digit()));
    name.len() <= LONGEST_NAME && name.split('.').all(is_label) && !ends_in_number
}

fn ascii_form(name: &str) -> Option<String> {
    if name.len() > LONGEST_NAME || !name.chars().all(|c| c.is_ascii() || c.is_alphanumeric()) {
        return None;
    }
    let encode = |label: &str| match label.is_ascii() {
        true => Some(label.to_owned()),
        false => punycode::encode(label).ok().map(|code| format!("xn--{code}")),
    };
    Some(name.split('.').map(encode).collect::<Option<Vec<_>>>()?.join(".")).filter(|ascii| is_host_name(ascii))
}

impl HostName {
    /// Whether this name lies under `parent`, at any depth. A name is not under itself.
    pub fn is_under(&self, parent: &HostName) -> bool {
        self.0.strip_suffix(&parent.0).is_some_and(|start| start.ends_with('.'))
    }

    /// The names above this one, nearest first.
    pub fn parents(&self) -> impl Iterator<Item = HostName> + '_ {
        self.0.match_indices('.').map(|(dot, _)| Self(self.0[dot + 1..].to_owned()))
    }

    pub fn is_localhost(&self) -> bool {
        self.0.rsplit('.').next() == Some("localhost")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Host {
    Exact(HostName),
    /// Every name under this one, but not the name itself.
    Wildcard(HostName),
    /// A range without host bits; one address is a /32.
    Network(Ipv4Net),
}

impl Host {
    /// This, and then every host that covers it, narrowest first.
    pub fn and_wider(&self) -> Vec<Host> {
        match self {
            Self::Exact(name) | Self::Wildcard(name) => {
                std::iter::once(self.clone()).chain(name.parents().map(Self::Wildcard)).collect()
            }
            Self::Network(range) => std::iter::successors(Some(*range), Ipv4Net::supernet).map(Self::Network).collect(),
        }
    }

    /// Whether everything that `other` matches is matched by this.
    pub fn covers(&self, other: &Host) -> bool {
        match (self, other) {
            (Self::Wildcard(parent), Self::Exact(name) | Self::Wildcard(name)) if name.is_under(parent) => true,
            (Self::Network(outer), Self::Network(inner)) => outer.contains(inner),
            _ => self == other,
        }
    }
}

fn looks_like_address(text: &str) -> bool {
    text.contains('.') && text.bytes().all(|byte| byte.is_ascii_digit() || b"./*-".contains(&byte))
}

fn network(text: &str) -> Result<Ipv4Net, Invalid> {
    let (address, bits) = text.split_once('/').unwrap_or((text, "32"));
    let parsed = address.parse::<Ipv4Addr>().ok().zip(number(bits));
    let Some(network) = parsed.and_then(|(address, bits)| Ipv4Net::new(address, bits).ok()) else {
        let hint = "write an address such as `10.0.0.5` or a range such as `10.0.0.0/24`, without leading zeros";
        return Err(Invalid::new(format!("`{text}` is not an IPv4 address or range"), hint));
    };
    if network != network.trunc() {
        let hint = format!("write `{}` for the range, or `{address}` for the one address", network.trunc());
        return Err(Invalid::new(format!("`{text}` is an address inside a range, not the range's start"), hint));
    }
    Ok(network)
}

impl FromStr for Host {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        if looks_like_address(text) {
            return network(text).map(Self::Network);
        }
        let (name, wildcard) = text.strip_prefix("*.").map_or((text, false), |name| (name, true));
        if name.contains('*') || name.starts_with('.') {
            let rest = name.rsplit('*').next().unwrap_or(name).trim_start_matches('.');
            let hint = match rest.parse::<HostName>() {
                Ok(rest) if !name.trim_start_matches('*').contains('*') => {
                    format!("write `*.{rest}` for the names under it, and `{rest}` for the name itself")
                }
                _ if name == "*" => "list the hosts, or run with --unrestricted-network".to_owned(),
                _ => "list each name, or put the `*` first, as in `*.example.com`".to_owned(),
            };
            return Err(Invalid::new(format!("`{text}` is not a host: a wildcard is written as a leading `*.`"), hint));
        }
        name.parse().map(if wildcard { Self::Wildcard } else { Self::Exact })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exact(name) => name.fmt(f),
            Self::Wildcard(name) => f.pad(&format!("*.{name}")),
            Self::Network(network) if network.prefix_len() == 32 => network.addr().fmt(f),
            Self::Network(network) => f.pad(&network.to_string()),
        }
    }
}

/// `HOST[:PORT[,PORT…]]`. The default ports are not printed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AllowEntry {
    pub host: Host,
    pub ports: Ports,
}

impl AllowEntry {
    fn parse_plain(text: &str) -> Result<Self, Invalid> {
        match text.split_once(':') {
            Some((host, ports)) => Ok(Self { host: host.parse()?, ports: ports.parse()? }),
            None => Ok(Self { host: text.parse()?, ports: Ports::default() }),
        }
    }

    /// The entry that a URL, or a host with a path or a user, needs.
    pub(crate) fn from_url(text: &str) -> Option<Self> {
        let address = Address::parse(text)?;
        let port = address.port().or(address.is_ssh().then_some(22)).map(|port| format!(":{port}"));
        Self::parse_plain(&format!("{}{}", address.host(), port.unwrap_or_default())).ok()
    }
}

impl FromStr for AllowEntry {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let before_slash = text.split('/').next().unwrap_or(text);
        if text.starts_with('[') || before_slash.parse::<Ipv6Addr>().is_ok() {
            let hint = "the sandbox has IPv4 only: write a host name or an IPv4 address";
            return Err(Invalid::new(format!("`{text}` is an IPv6 address, which is not supported"), hint));
        }
        if text.contains("://") || text.contains('@') || (text.contains('/') && !looks_like_address(before_slash)) {
            let hint = Self::from_url(text).map_or(FORMS.to_owned(), |entry| format!("write `{entry}`"));
            let text = text.rsplit_once('@').map_or(text.to_owned(), |(_, rest)| format!("…@{rest}"));
            return Err(Invalid::new(format!("`{text}` has more than a host and its ports"), hint));
        }
        Self::parse_plain(text).map_err(|mut invalid| {
            // A mended port list is more use as the whole entry.
            if let Some((host, _)) = text.split_once(':') {
                invalid.hint = invalid.hint.replace("each port: `", &format!("each port: `{host}:"));
            }
            invalid
        })
    }
}

impl fmt::Display for AllowEntry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.ports == Ports::default() { self.host.fmt(f) } else { f.pad(&format!("{}:{}", self.host, self.ports)) }
    }
}

/// `NAME:PORT[,PORT…]`: a name for the user's own machine, and the ports to open there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostGatewayEntry {
    pub name: HostName,
    pub ports: Ports,
}

impl FromStr for HostGatewayEntry {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let AllowEntry { host, ports } = text.parse()?;
        match host {
            Host::Exact(name) if !name.is_localhost() && text.contains(':') => Ok(Self { name, ports }),
            Host::Exact(name) if !name.is_localhost() => Err(Invalid::new(
                format!("`{text}` has no ports, and would open every service on your machine"),
                format!("list the ports that the sandbox needs, as in `{name}:8080`"),
            )),
            Host::Wildcard(name) => Err(Invalid::new(
                format!("`{text}` has a wildcard, but an entry here already covers every name under it"),
                format!("write `{name}:{ports}`"),
            )),
            _ => Err(Invalid::new(
                format!("`{host}` cannot stand for your machine inside the sandbox"),
                format!("write `host.internal:{ports}`, and connect to host.internal"),
            )),
        }
    }
}

impl fmt::Display for HostGatewayEntry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{}:{}", self.name, self.ports))
    }
}

/// The range that sandboxes take their two /24 networks from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubnetPool(Ipv4Net);

impl SubnetPool {
    pub fn get(self) -> Ipv4Net {
        self.0
    }
}

impl Default for SubnetPool {
    fn default() -> Self {
        Self(Ipv4Net::new_assert(Ipv4Addr::new(10, 222, 0, 0), 16))
    }
}

impl FromStr for SubnetPool {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let pool = network(text.trim())?;
        let hint = "write a private range from a /23 to a /8, such as `10.99.0.0/16`";
        let start = pool.addr();
        if pool.prefix_len() > 23 {
            Err(Invalid::new(format!("`{pool}` is too small: each sandbox needs two /24 networks"), hint))
        } else if pool.prefix_len() < 8
            || matches!(start.octets()[0], 0 | 127 | 224..)
            || start.is_link_local()
            || pool.contains(&Ipv4Addr::new(169, 254, 0, 0))
        {
            Err(Invalid::new(format!("`{pool}` cannot be used for sandbox networks"), hint))
        } else {
            Ok(Self(pool))
        }
    }
}

impl fmt::Display for SubnetPool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(Host, AllowEntry, HostGatewayEntry, SubnetPool);
