//! Port lists and published ports.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use super::{Invalid, number};

/// A range of more ports than this is not spelled out in a hint.
const LONGEST_SUGGESTED_RANGE: u16 = 20;

fn port(text: &str) -> Result<u16, Invalid> {
    let text = text.trim();
    if let Some(port) = number(text).filter(|port| *port > 0) {
        return Ok(port);
    }
    let range = text.split_once('-').and_then(|(low, high)| Some((number::<u16>(low)?, number::<u16>(high)?)));
    Err(match range {
        Some((low, high)) if 0 < low && low <= high && high - low < LONGEST_SUGGESTED_RANGE => {
            let hint = format!("list each port: `{}`", (low..=high).join(","));
            Invalid::new(format!("`{text}` is a port range, which is not supported"), hint)
        }
        Some(_) => Invalid::new(format!("`{text}` is a port range, which is not supported"), "list each port"),
        None if text.is_empty() => Invalid::new("a port is missing", "remove the stray `:` or `,`, or add the port"),
        None => Invalid::new(format!("`{text}` is not a port"), "a port is a number from 1 to 65535"),
    })
}

/// One or more ports, in order, written `22,443`. The default is 80 and 443.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ports(BTreeSet<u16>);

impl Ports {
    /// `None` if there is no port, or one is 0.
    pub fn new(ports: impl IntoIterator<Item = u16>) -> Option<Self> {
        let ports: BTreeSet<_> = ports.into_iter().collect();
        (!ports.is_empty() && !ports.contains(&0)).then_some(Self(ports))
    }

    pub fn iter(&self) -> impl Iterator<Item = u16> + Clone + '_ {
        self.0.iter().copied()
    }

    pub fn as_set(&self) -> &BTreeSet<u16> {
        &self.0
    }

    pub fn contains(&self, port: u16) -> bool {
        self.0.contains(&port)
    }

    pub fn add(&mut self, other: &Ports) {
        self.0.extend(other.iter());
    }

    /// `None` if no port is left.
    pub fn without(&self, other: &Ports) -> Option<Ports> {
        Self::new(self.iter().filter(|port| !other.contains(*port)))
    }
}

impl Default for Ports {
    fn default() -> Self {
        Self([80, 443].into())
    }
}

impl FromStr for Ports {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.split(',').map(port).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.iter().join(","))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
}

impl FromStr for Protocol {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().to_lowercase().as_str() {
            "tcp" => Ok(Self::Tcp),
            "udp" => Ok(Self::Udp),
            _ => Err(Invalid::new(format!("`{text}` is not a protocol"), "write `tcp` or `udp`")),
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(if *self == Self::Tcp { "tcp" } else { "udp" })
    }
}

/// A port of the sandbox published on the host's loopback: `[HOST:]SANDBOX[/udp]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortMapping {
    pub host: u16,
    pub sandbox: u16,
    pub protocol: Protocol,
}

impl FromStr for PortMapping {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (ports, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
        let (host, sandbox) = ports.split_once(':').unwrap_or((ports, ports));
        if host.contains('.') || sandbox.contains(':') {
            let hint = "ports are always published on 127.0.0.1: write `8080`, `15432:5432` or `53:53/udp`";
            return Err(Invalid::new(format!("`{text}` names an address"), hint));
        }
        Ok(Self { host: port(host)?, sandbox: port(sandbox)?, protocol: protocol.parse()? })
    }
}

impl fmt::Display for PortMapping {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let host = if self.host == self.sandbox { String::new() } else { format!("{}:", self.host) };
        let protocol = if self.protocol == Protocol::Udp { "/udp" } else { "" };
        f.pad(&format!("{host}{}{protocol}", self.sandbox))
    }
}

as_text!(Ports, Protocol, PortMapping);
