//! Puts secrets in the places of a request that the rules name for them, and in no other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use hole_compiler::matcher::{Matcher, Placing, placeholder};
use hole_compiler::value::{HeaderFormat, HeaderName, HostName};
use hyper::header::{AUTHORIZATION, HeaderValue, USER_AGENT};
use hyper::{Request, Uri};
use percent_encoding::utf8_percent_encode;

use super::scrub::{ESCAPED, Needles, Scrubber, spellings};

/// Values that a secret had before. A server may still hold them, and they may still be good.
const MOST_RETIRED: usize = 16;

pub struct Secrets {
    live: Vec<Secret>,
    /// A request with one of these has a credential of its own.
    credential_headers: BTreeSet<String>,
    /// Each value with what the sandbox gets instead, the latest first.
    hidden: Vec<(String, String)>,
    needles: OnceLock<Arc<Needles>>,
    proxy_needles: Option<Arc<Needles>>,
}

struct Secret {
    placing: Placing,
    placeholder: String,
    value: String,
}

impl Secrets {
    /// `authorization` is that for the proxy upstream.
    pub fn new(
        matcher: &Matcher,
        values: BTreeMap<String, String>,
        authorization: Option<&str>,
        earlier: Option<&Self>,
    ) -> Self {
        let secret = |(id, value)| {
            let placing: Placing = matcher.secrets.get::<String>(&id)?.clone();
            Some(Secret { placeholder: placeholder(&placing.variable), placing, value })
        };
        let live: Vec<_> = values.into_iter().filter_map(secret).collect();
        let headers = matcher.secrets.values().flat_map(|it| it.header.names()).map(|it| it.as_str().to_lowercase());
        let mut hidden: Vec<_> = live.iter().map(|it| (it.value.clone(), it.placeholder.clone())).collect();
        let retired = earlier.iter().flat_map(|it| &it.hidden).filter(|it| !hidden.contains(it));
        hidden.extend(retired.take(MOST_RETIRED).cloned().collect::<Vec<_>>());
        // Some proxies quote the request in their pages of errors.
        let login = authorization.and_then(|it| it.strip_prefix("Basic ")).map(|it| it.trim_end_matches('='));
        Self {
            live,
            credential_headers: headers.chain([AUTHORIZATION.to_string()]).collect(),
            hidden,
            needles: OnceLock::new(),
            proxy_needles: login.map(|login| Needles::new(spellings(login, "hole-placeholder"))),
        }
    }

    pub fn go_to(&self, name: &HostName) -> bool {
        self.live.iter().any(|secret| secret.placing.is_for(name))
    }

    pub fn of_proxy(&self) -> Option<Scrubber> {
        self.proxy_needles.clone().map(Scrubber::new)
    }

    /// Gives what must be kept from the answer, if this host gets any secret.
    pub fn add_to<B>(&self, name: &HostName, request: &mut Request<B>) -> Option<Scrubber> {
        let secrets: Vec<_> = self.live.iter().filter(|secret| secret.placing.is_for(name)).collect();
        let first = secrets.first()?;
        let is_parameter = |pair: &str| secrets.iter().any(|secret| secret.parameter(pair).is_some());
        let has_credential = self.credential_headers.iter().any(|name| request.headers().contains_key(name))
            || request.uri().query().is_some_and(|query| query.split('&').any(is_parameter));
        // Basic authentication, as the server gets it and as the sandbox may see it.
        let mut logins = Vec::new();
        if has_credential {
            secrets.iter().for_each(|secret| secret.replace_in(request, &mut logins));
        } else {
            first.insert_in(request, &mut logins);
        }
        let usual = || self.hidden.iter().flat_map(|(value, placeholder)| spellings(value, placeholder));
        Some(Scrubber::new(match logins.is_empty() {
            true => self.needles.get_or_init(|| Needles::new(usual())).clone(),
            false => Needles::new(logins.into_iter().chain(usual())),
        }))
    }
}

impl Secret {
    /// The value of `NAME=VALUE`, if that is this secret's parameter.
    fn parameter<'a>(&self, pair: &'a str) -> Option<&'a str> {
        pair.strip_prefix(self.placing.query.as_ref()?.as_str())?.strip_prefix('=')
    }

    fn as_parameter(&self) -> Option<String> {
        Some(format!("{}={}", self.placing.query.as_ref()?, utf8_percent_encode(&self.value, ESCAPED)))
    }

    /// Whether it may be the user or the password of Basic authentication.
    fn can_log_in(&self, header: &HeaderName) -> bool {
        header.is_authorization() && !self.placing.format.as_str().to_lowercase().starts_with("basic ")
    }

    fn log_in(&self, login: &str, logins: &mut Vec<(String, String)>) -> String {
        let (real, seen) =
            (BASE64_STANDARD.encode(login.replace(&self.placeholder, &self.value)), BASE64_STANDARD.encode(login));
        logins.push((real.clone(), seen));
        format!("Basic {real}")
    }

    fn insert_in<B>(&self, request: &mut Request<B>, logins: &mut Vec<(String, String)>) {
        let Some(header) = self.placing.header.names().first() else {
            let pairs = request.uri().query().map(str::to_owned).into_iter().chain(self.as_parameter());
            return set_query(request, &pairs.collect::<Vec<_>>().join("&"));
        };
        let is_git = request.headers().get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"git"));
        match self.placing.header.names().iter().find(|header| is_git && self.can_log_in(header)) {
            Some(header) => {
                set_header(request, header, &self.log_in(&format!("x-access-token:{}", self.placeholder), logins))
            }
            None => set_header(request, header, &self.placing.format_of(header).fill(&self.value)),
        }
    }

    fn replace_in<B>(&self, request: &mut Request<B>, logins: &mut Vec<(String, String)>) {
        for header in self.placing.header.names() {
            let sent = request.headers().get(header.as_str()).and_then(|value| value.to_str().ok());
            if let Some(value) = sent.and_then(|sent| self.instead_of(header, sent, logins)) {
                set_header(request, header, &value);
            }
        }
        let is_placeholder = |pair: &str| self.parameter(pair) == Some(&self.placeholder);
        if let Some(query) = request.uri().query().filter(|query| query.split('&').any(is_placeholder)) {
            let real = self.as_parameter().unwrap_or_default();
            let pairs: Vec<_> = query.split('&').map(|pair| if is_placeholder(pair) { &real } else { pair }).collect();
            set_query(request, &pairs.join("&"));
        }
    }

    fn instead_of(&self, header: &HeaderName, sent: &str, logins: &mut Vec<(String, String)>) -> Option<String> {
        let (scheme, rest) = sent.split_once(' ').unwrap_or_default();
        let login = (self.can_log_in(header) && scheme.eq_ignore_ascii_case("basic"))
            .then(|| BASE64_STANDARD.decode(rest.trim()));
        if let Some(login) = login.and_then(|login| String::from_utf8(login.ok()?).ok())
            && login.split_once(':').is_some_and(|(user, password)| [user, password].contains(&&*self.placeholder))
        {
            return Some(self.log_in(&login, logins));
        }
        let format = self.placing.format_of(header);
        if format == HeaderFormat::default()
            && rest == self.placeholder
            && scheme.bytes().all(|it| it.is_ascii_alphabetic())
        {
            return Some(format!("{scheme} {}", self.value));
        }
        let (_, after) = sent.split_once(&self.placeholder)?;
        (!after.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '_')).then(|| format.fill(&self.value))
    }
}

fn set_header<B>(request: &mut Request<B>, name: &HeaderName, value: &str) {
    if let (Ok(name), Ok(mut value)) =
        (name.as_str().parse::<hyper::header::HeaderName>(), HeaderValue::from_bytes(value.as_bytes()))
    {
        // So that HTTP/2 does not compress it along with what the agent writes.
        value.set_sensitive(true);
        request.headers_mut().insert(name, value);
    }
}

fn set_query<B>(request: &mut Request<B>, query: &str) {
    let mut parts = request.uri().clone().into_parts();
    if let Ok(target) = format!("{}?{query}", request.uri().path()).parse() {
        parts.path_and_query = Some(target);
        *request.uri_mut() = Uri::from_parts(parts).unwrap_or_else(|_| request.uri().clone());
    }
}
