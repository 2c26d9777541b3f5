//! The gateway's record of what it allowed and refused: JSON Lines, written by its guard.

mod start_up;
mod summary;

use std::collections::BTreeSet;
use std::fmt;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

pub use start_up::StartUp;
pub use summary::{Refusal, is_dispensable, refusals, standing};

use crate::diagnostic::escape;

pub const FORMAT: u32 = 1;
/// A record is a folder with these. The gateway renames the second to the first when it is full.
pub const FILES: [&str; 2] = ["previous.jsonl", "current.jsonl"];
/// How the list of refusals that the agent can read begins.
pub const REFUSED_HEADER: &str = "\
# What this sandbox's gateway has refused, the latest last. Nothing in the sandbox can change that.
# If your work needs one of these, ask the user, who can run `hole approve` or change the settings.
";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub format: u32,
    /// In UTC, as RFC 3339, so that the text sorts by time.
    pub time: String,
    pub verdict: Outcome,
    /// `dns` for a look-up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Ipv4Addr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// Of a request that was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// How many verdicts this line stands for, beyond those that have a line of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<String>,
    /// What ended, if the outcome is `Stopped`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub daemon: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Allowed,
    Denied,
    /// The sandbox has lost its network.
    #[default]
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Unlisted,
    Private,
    Host,
    Special,
    Pool,
    Protocol,
    Quic,
    Nameless,
    Removed,
    Mismatch,
    Method,
    Certificate,
    Denied,
    Request,
    Ambiguous,
    Git,
    Bypass,
    Encoding,
    Login,
    Proxy,
    Limit,
    Flood,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Unlisted => "no entry allows it",
            Self::Private => "a wildcard opens no private address",
            Self::Host => "this is your own machine; see network.hostGatewayDomains",
            Self::Special => "no name opens a link-local or other special address",
            Self::Pool => "the address is in hole's own pool, or its cluster's",
            Self::Protocol => "only TCP and UDP pass",
            Self::Quic => "QUIC is refused, so that the client falls back to TCP",
            Self::Nameless => "the connection gave no name that could be checked",
            Self::Removed => "the connection was cut when the rules changed",
            Self::Mismatch => "the Host header is not the TLS name",
            Self::Method => "TRACE and CONNECT do not pass the gateway",
            Self::Certificate => "the server's certificate could not be verified; see container.caCertificates",
            Self::Denied => "it is in network.deny",
            Self::Request => "the request is not in network.requests",
            Self::Ambiguous => "the request could be read in two ways",
            Self::Git => "git.repositories does not allow this",
            Self::Bypass => "this would go round network.requests or git.repositories; use HTTPS and the host's name",
            Self::Encoding => "the answer is compressed in a way that cannot be searched for secrets",
            Self::Login => "it could bring a login's token into the sandbox; see agents.NAME.exposeLogin",
            Self::Proxy => "the proxy refused it or cannot be reached; see network.proxy",
            Self::Limit => "the gateway has too many connections or look-ups at once",
            Self::Flood => "too many verdicts to keep each one",
        })
    }
}

/// A line that this version cannot read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged,
    Newer(u32),
}

impl Verdict {
    pub fn parse(line: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Numbered {
            format: u32,
        }
        match serde_json::from_str::<Self>(line) {
            Ok(verdict) if verdict.format <= FORMAT => Ok(verdict),
            _ => Err(match serde_json::from_str(line) {
                Ok(Numbered { format }) if format > FORMAT => Unreadable::Newer(format),
                _ => Unreadable::Damaged,
            }),
        }
    }

    pub fn stopped(time: String, daemon: &str) -> Self {
        Self { format: FORMAT, time, verdict: Outcome::Stopped, daemon: Some(daemon.to_owned()), ..Self::default() }
    }

    /// Stands for verdicts that could not be kept.
    pub fn flood(count: u64) -> Self {
        Self { verdict: Outcome::Denied, reason: Some(Reason::Flood), count: Some(count), ..Self::default() }
    }

    pub fn is_lookup(&self) -> bool {
        self.protocol.as_deref() == Some("dns")
    }

    /// What made the sandbox lose its network, as a sentence without its end.
    pub fn stop_cause(&self) -> Option<String> {
        self.daemon.as_deref().map(|daemon| match daemon {
            "configuration" => "the gateway could not load its configuration".to_owned(),
            "disk" => "the disk that holds the gateway's record is full".to_owned(),
            "gateway" | "netlock" => format!("the {daemon} container ended"),
            daemon => format!("the gateway's {} process ended", escape(daemon)),
        })
    }

    /// Such as `example.com:443 (203.0.113.5)`.
    fn destination(&self) -> String {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        match (&self.name, self.address) {
            (Some(name), Some(address)) => format!("{name}{port} ({address})"),
            (Some(name), None) => format!("{name}{port}"),
            (None, Some(address)) => format!("{address}{port}"),
            (None, None) => "?".to_owned(),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (time, protocol) = (&self.time, self.protocol.as_deref().unwrap_or_default());
        let line = match self.verdict {
            Outcome::Stopped => format!("{time}  stopped  {}", self.stop_cause().unwrap_or_default()),
            Outcome::Allowed => {
                let entry = self.entry.as_deref().unwrap_or("-");
                format!("{time}  allowed  {protocol:4} {}  by {entry}", self.destination())
            }
            Outcome::Denied => {
                let reason = self.reason.unwrap_or(Reason::Unlisted);
                let method = self.method.as_ref().map(|method| format!("{method}: ")).unwrap_or_default();
                let count = self.count.map(|count| format!(" ({count} more)")).unwrap_or_default();
                format!("{time}  denied   {protocol:4} {}  {method}{reason}{count}", self.destination())
            }
        };
        f.write_str(&escape(line.trim_end_matches("  by -")))
    }
}

/// The text of `--dump-network-access`: each name that was resolved or refused, once.
pub fn dump(verdicts: &[Verdict]) -> String {
    let lookups = verdicts.iter().filter(|it| it.is_lookup());
    let names: BTreeSet<_> = lookups.filter_map(|it| Some((it.verdict, it.name.as_deref()?))).collect();
    let line = |(outcome, name)| {
        format!("{} {}\n", if outcome == Outcome::Allowed { "ALLOWED" } else { "DENIED" }, escape(name))
    };
    names.into_iter().map(line).collect()
}
