//! A recipe's `oauth`: where an agent's tokens come from and go to.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::matcher::Refused;
use crate::value::{HeaderName, HostName};
use crate::verdict::Reason;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Flow {
    pub token_endpoint: Endpoint,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revocation_endpoint: Option<Endpoint>,
    /// A part of the agent's `client_id`, where other programs log in at the same endpoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// Those that get the access token, beside the endpoints' own.
    pub hosts: Vec<HostName>,
    #[serde(default = "authorization")]
    pub headers: Vec<HeaderName>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mints: Vec<Mint>,
    /// What the placeholder for a JWT keeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<String>,
    /// A placeholder starts with one of these if its token does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prefixes: Vec<String>,
}

fn authorization() -> Vec<HeaderName> {
    vec![HeaderName::default()]
}

/// A request that makes an API key out of a login.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mint {
    pub endpoint: Endpoint,
    /// At the token endpoint: the request's field for the ID token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takes: Option<String>,
    /// The answer's field for the key.
    pub gives: String,
}

/// `HOST/PATH`, over HTTPS.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Endpoint {
    pub host: HostName,
    pub path: String,
}

impl TryFrom<String> for Endpoint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let rest = text.strip_prefix("https://").unwrap_or(&text);
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(0));
        let is_plain = path.chars().all(|it| it.is_ascii_alphanumeric() || "/._-:".contains(it));
        match HostName::from_str(host) {
            Ok(host) if is_plain => Ok(Self { host, path: path.to_owned() }),
            _ => Err(format!("`{text}` is not a host and a path, such as `auth.example.com/oauth/token`")),
        }
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> Self {
        endpoint.to_string()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.host, self.path)
    }
}

/// What is left of a path when all that some server passes over is taken out.
fn gist(path: &str) -> Vec<String> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().to_lowercase();
    let mut segments = Vec::new();
    for segment in decode(&decode(path)).split(['/', '\\']) {
        let segment = segment.split([';', '?', '#', '\0']).next().unwrap_or_default().trim();
        match segment.split('.').next().unwrap_or_default() {
            _ if segment == ".." => drop(segments.pop()),
            "" => {}
            stem => segments.push(stem.to_owned()),
        }
    }
    segments
}

/// What a request to one of a flow's hosts is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Token,
    Revocation,
    /// With its place in `mints`.
    Mint(usize),
    /// A server may take it for one of the above.
    Lookalike,
    Other,
}

pub(super) fn refused(why: impl fmt::Display) -> Refused {
    Refused::new(Reason::Login, format!("{why}; if the agent itself needs this, the user can set its exposeLogin"))
}

impl Flow {
    fn endpoints(&self) -> impl Iterator<Item = (&Endpoint, Call)> {
        let mints = self.mints.iter().enumerate().map(|(index, mint)| (&mint.endpoint, Call::Mint(index)));
        let revocation = self.revocation_endpoint.iter().map(|it| (it, Call::Revocation));
        [(&self.token_endpoint, Call::Token)].into_iter().chain(revocation).chain(mints)
    }

    pub fn is_for(&self, name: &HostName) -> bool {
        self.hosts.contains(name) || self.endpoints().any(|(endpoint, _)| endpoint.host == *name)
    }

    /// The token endpoint's path counts on each of the hosts, since providers serve it under several names.
    pub fn call(&self, name: &HostName, method: &str, path: &str, query: Option<&str>) -> Call {
        let is_exact = |(endpoint, call): &(&Endpoint, Call)| {
            (endpoint.host == *name || *call == Call::Token) && endpoint.path == path
        };
        if let Some((_, call)) = self.endpoints().find(is_exact).filter(|_| method == "POST" && query.is_none()) {
            return call;
        }
        let asked = gist(path);
        if self.endpoints().any(|(endpoint, _)| gist(&endpoint.path) == asked) { Call::Lookalike } else { Call::Other }
    }

    pub fn lookalike(&self) -> Refused {
        refused("tokens are asked for only with a plain POST, with no query and the path as the provider spells it")
    }

    pub fn unreadable(&self, what: &str) -> Refused {
        refused(format_args!("{what} cannot be searched for tokens"))
    }
}
