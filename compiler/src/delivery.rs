//! What hole sends to the guard in a container: one line of JSON over stdin, to which the guard replies with one.
//!
//! Values of variables and secrets reach a container in no other way, so none of this can be printed.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::value::NoProxy;
use crate::view::View;

/// The tmpfs that a delivery's files are unpacked in. Those of earlier deliveries stay.
pub const FOLDER: &str = "/run/hole";
/// Where the gateway has a folder of its sandbox's own on the host.
pub const EXCHANGE: &str = "/run/exchange";
/// The file there in which the gateway tells the agent what it has refused. The agent has it in `FOLDER`.
pub const REFUSED: &str = "refused";
/// The socket there that leads to a proxy on the host's loopback.
pub const RELAY_SOCKET: &str = "proxy.socket";
/// The socket there that leads to the host's own services. It takes a line, `ADDRESS:PORT` of the host as the gateway
/// could reach it, and then either sends one byte and leads to the service, or closes.
pub const LOOPBACK_SOCKET: &str = "loopback.socket";
/// The gateway's dnsmasq for exact names and that for wildcards: the name of its file, and its port.
pub const RESOLVERS: [(&str, u16); 2] = [("dnsmasq-names", 5301), ("dnsmasq-wildcards", 5302)];
/// The organization in the certificate of a run's authority.
pub const AUTHORITY: &str = "hole sandbox gateway";

/// The agent's `/etc/resolv.conf`.
pub fn resolver_file(router: Ipv4Addr) -> String {
    format!("nameserver {router}\noptions timeout:3 attempts:4\n")
}

/// Any delivery can be made again: it starts what does not run, and moves what does to the new files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Delivery {
    /// A relative path is in `FOLDER`.
    pub files: BTreeMap<String, Parcel>,
    /// Folders that are to hold nothing but these files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
    /// The name under which the container asks for the file view, before the action.
    pub view: Option<String>,
    pub action: Action,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Action {
    /// A command, as root.
    Run(Vec<String>),
    Lock(Lock),
    View(Box<View>),
    Filter(Filter),
    /// Has the gateway take up the secrets of this delivery, and change nothing else.
    Renew,
}

/// Lets packets leave a network namespace only through `router`, or to `peer`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lock {
    pub router: Ipv4Addr,
    pub peer: Option<Ipv4Addr>,
    /// What runs there can write frames past the firewall. The gateway is up already.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_raw_sockets: bool,
}

/// What the gateway needs beside the bundle's files, to put them in force.
#[derive(Clone, Serialize, Deserialize)]
pub struct Filter {
    /// The digest, for the record.
    pub bundle: String,
    pub pool: Ipv4Net,
    /// Closed like the pool, whatever the bundle allows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fenced: Vec<Ipv4Net>,
    pub sandbox: Ipv4Net,
    pub egress: Ipv4Net,
    pub mtu: Option<u32>,
    pub host_addresses: Vec<Ipv4Addr>,
    /// Where the host's names lead, if not to the address that the engine gives for this machine.
    pub host: Option<Ipv4Addr>,
    /// Whether `network.hostGatewayDomains` has any.
    pub has_host_names: bool,
    /// Whether hole serves `LOOPBACK_SOCKET` for them.
    pub has_loopback_relay: bool,
    /// The secrets in force. Each is a file under `secrets/`, from this delivery or an earlier one.
    pub secrets: Vec<String>,
    /// Not when an agent with no declared flow is started: it may log in at the same provider, and needs its tokens.
    pub keeps_new_logins: bool,
    pub upstream: Option<Upstream>,
    /// Leaves the upstream as it is: whoever sends this does not know it.
    pub keeps_upstream: bool,
}

/// The proxy that the gateway goes out through.
#[derive(Clone, Serialize, Deserialize)]
pub struct Upstream {
    pub route: Route,
    /// The value of `Proxy-Authorization`.
    pub authorization: Option<String>,
    /// Or else only 80 and 443.
    pub all_ports: bool,
    pub direct: Vec<NoProxy>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Route {
    Addresses(Vec<SocketAddr>),
    /// Through `RELAY_SOCKET`.
    Relay,
    /// This port of the address that the engine gives for the host.
    Host(u16),
}

impl Filter {
    /// What the host's names resolve to: an address that nobody holds, and that the gateway turns into the host's.
    pub fn host_alias(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.egress.broadcast().to_bits() - 1)
    }
}

/// The cause, if the delivery failed.
pub type Reply = Result<(), String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Parcel {
    #[serde(with = "crate::spelling")]
    pub bytes: Vec<u8>,
    pub mode: u32,
}

impl Parcel {
    pub(crate) fn public(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), mode: 0o644 }
    }

    /// Only root in that container can read it.
    pub(crate) fn private(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), mode: 0o600 }
    }
}

impl Delivery {
    pub(crate) fn new(action: Action) -> Self {
        Self { files: BTreeMap::new(), replaces: Vec::new(), view: None, action }
    }

    /// A new value for the gateway's secret of that name.
    pub fn renewal(id: &str, value: &str) -> Self {
        Self::new(Action::Renew).with(&format!("secrets/{id}"), Parcel::private(value))
    }

    pub(crate) fn run(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(Action::Run(command.into_iter().map(Into::into).collect()))
    }

    pub(crate) fn with(mut self, path: &str, parcel: Parcel) -> Self {
        self.files.insert(path.to_owned(), parcel);
        self
    }

    pub fn line(&self) -> String {
        serde_json::to_string(self).expect("a delivery holds nothing that JSON lacks") + "\n"
    }
}
