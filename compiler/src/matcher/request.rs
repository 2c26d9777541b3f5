//! Whether a request may go to a host that takes only some.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fields::{Format, Scan, check_form};
use super::git::{self, Operation};
use super::{Matcher, Refused};
use crate::value::{BranchPattern, HostName, RequestPath, RequestPattern, WEBSOCKET};
use crate::verdict::Reason;

/// Frameworks let these stand for the method, the path or the host.
const OVERRIDES: [&str; 11] = [
    "forwarded",
    "x-forwarded-host",
    "x-forwarded-prefix",
    "x-host",
    "x-http-host-override",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-method",
    "x-original-url",
    "x-rewrite-url",
];
const MOST_LISTED: usize = 20;

/// What one layer of the settings lets a host take.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limit {
    pub requests: BTreeSet<RequestPattern>,
    /// Each path, with the branches that may be pushed. With any here, git reaches no other.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub repositories: BTreeMap<String, BTreeSet<BranchPattern>>,
}

#[derive(Default)]
pub struct Request<'a> {
    pub method: &'a str,
    /// As it was sent.
    pub path: &'a str,
    pub query: Option<&'a str>,
    /// With their names in lower case.
    pub headers: Vec<(&'a str, &'a [u8])>,
    pub has_body: bool,
}

/// What the body must pass before the request may go on.
#[derive(Debug, PartialEq)]
pub enum BodyCheck {
    None,
    /// `check_form`
    Form,
    /// JSON or parts, of any length.
    Fields(Scan),
    /// `git::Push`, with the branches of each layer.
    Push(Vec<BTreeSet<BranchPattern>>),
    /// `git::check_download`
    Download,
}

impl Request<'_> {
    fn written(&self, name: &str) -> impl Iterator<Item = String> {
        let named = self.headers.iter().filter(move |it| it.0 == name);
        named.map(|it| String::from_utf8_lossy(it.1).trim_ascii().to_owned())
    }

    fn values(&self, name: &str) -> impl Iterator<Item = String> {
        self.written(name).map(|it| it.to_lowercase())
    }

    /// The method that the rules know it by.
    fn only_method(&self) -> Result<&str, Refused> {
        if let Some((name, _)) = self.headers.iter().find(|(name, _)| OVERRIDES.contains(&&*name.replace('_', "-"))) {
            return Err(Refused::ambiguous(format_args!("it has the header {name}")));
        }
        check_form(self.query.unwrap_or_default().as_bytes())?;
        if self.has_body && ["GET", "HEAD"].contains(&self.method) {
            return Err(Refused::ambiguous(format_args!("it is a {} with a body", self.method)));
        } else if self.values("transfer-encoding").enumerate().any(|(index, it)| index > 0 || it != "chunked") {
            return Err(Refused::ambiguous("its transfer encoding is not plainly `chunked`"));
        } else if self.method.contains(|it: char| it.is_ascii_lowercase()) || self.method == WEBSOCKET {
            return Err(Refused::ambiguous("its method is not spelled as HTTP spells it"));
        }
        match self.values("upgrade").collect_vec().as_slice() {
            _ if ["CONNECT", "TRACE"].contains(&self.method) => Err(Reason::Method.into()),
            [] => Ok(self.method),
            [protocol] if protocol == "websocket" && self.method == "GET" => Ok(WEBSOCKET),
            _ => Err(Refused::ambiguous("it asks for another protocol, in which no rule would hold")),
        }
    }

    /// Frameworks look for an override only in a POST.
    fn check_of_fields(&self) -> Result<BodyCheck, Refused> {
        if !self.has_body || self.method != "POST" {
            return Ok(BodyCheck::None);
        } else if self.written("content_type").next().is_some() {
            return Err(Refused::ambiguous("it has the header content_type"));
        }
        let [types, encodings] = ["content-type", "content-encoding"].map(|name| self.written(name).collect_vec());
        Ok(match Format::of(&types, &encodings)? {
            Format::Form => BodyCheck::Form,
            Format::Scanned(scan) => BodyCheck::Fields(scan),
            Format::Other => BodyCheck::None,
        })
    }
}

impl Matcher {
    /// Says nothing of whether the host is allowed.
    pub fn judge_request(&self, name: &HostName, request: &Request) -> Result<BodyCheck, Refused> {
        if !self.is_limited(name) {
            return Ok(BodyCheck::None);
        }
        let method = request.only_method()?;
        let path = RequestPath::read(request.path).map_err(|why| Refused::ambiguous(format_args!("its path {why}")))?;
        let (mut pushes, mut only_downloads) = (Vec::new(), false);
        for limit in self.limits_of(name) {
            match git::judge(&limit.repositories, name, method, &path, request.query)? {
                Some((Operation::Push, branches)) => pushes.push(branches.clone()),
                Some((Operation::Batch, branches)) => only_downloads |= branches.is_empty(),
                Some(_) => {}
                None if limit.requests.iter().any(|pattern| pattern.matches(method, &path)) => {}
                None => return Err(limit.refusal(name, method, &path)),
            }
        }
        if (!pushes.is_empty() || only_downloads) && request.values("content-encoding").next().is_some() {
            return Err(Refused::ambiguous("its body is compressed"));
        }
        let takes_any_method = |limit: &Limit| limit.requests.iter().any(|pattern| pattern.matches("*", &path));
        Ok(match () {
            () if !pushes.is_empty() => BodyCheck::Push(pushes),
            () if only_downloads => BodyCheck::Download,
            () if method == "POST" && self.limits_of(name).all(takes_any_method) => BodyCheck::None,
            () => request.check_of_fields()?,
        })
    }
}

impl Limit {
    fn refusal(&self, name: &HostName, method: &str, path: &RequestPath) -> Refused {
        let git = (!self.repositories.is_empty()).then(|| "git".to_owned());
        let more = (self.requests.len() > MOST_LISTED).then(|| "and more".to_owned());
        let listed = self.requests.iter().take(MOST_LISTED).map(ToString::to_string);
        let mut why = match git.into_iter().chain(listed).chain(more).join(", ") {
            listed if listed.is_empty() => format!("network.requests lets no request go to {name}"),
            listed => format!("this {method} request is not in network.requests; {name} takes only: {listed}"),
        };
        if path.is_delicate() {
            why += "; no wildcard matches an encoded slash or a `;`";
        }
        Refused::new(Reason::Request, why)
    }
}
