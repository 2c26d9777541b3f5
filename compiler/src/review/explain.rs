//! Whether a host can be reached, and which entry decides it.

use std::collections::BTreeSet;
use std::fmt;

use ipnet::Ipv4Net;
use itertools::Itertools;

use crate::diagnostic::{Sourced, escape};
use crate::matcher::login::Call;
use crate::matcher::{BodyCheck, HTTP, Limit, PRIVATE, Request, SPECIAL, TLS, covering};
use crate::model::egress::{Egress, Mode, Rule};
use crate::value::{AllowEntry, Host, Invalid, Ports, WEBSOCKET};
use crate::verdict::Reason;

pub struct Explanation {
    /// On every port asked about; with none, on any.
    pub allowed: bool,
    subject: String,
    lines: Vec<String>,
}

pub fn explain(egress: &Egress, host: &Host, ports: Option<&Ports>) -> Explanation {
    let subject = ports.map_or(host.to_string(), |ports| format!("{host}:{ports}"));
    let entry = AllowEntry { host: host.clone(), ports: ports.cloned().unwrap_or_default() };
    let is_opened_by_u = egress.mode == Mode::Unrestricted && matches!(host, Host::Exact(name) if !name.is_localhost());
    let (allowed, lines) = if let Some(lines) = restricted(egress, host, ports) {
        (false, lines)
    } else if let Some(rule) = egress.host_rule(host) {
        on_the_host(egress, rule, ports)
    } else if let Some(dead_end) = egress.dead_end(&entry).filter(|_| !is_opened_by_u) {
        (false, vec![dead_end.message, dead_end.hint])
    } else {
        match egress.mode {
            Mode::Offline => (false, vec!["the sandbox is offline: it reaches only network.hostGatewayDomains".into()]),
            Mode::Unrestricted => (true, vec!["the network is unrestricted".into()]),
            Mode::Filtered => by_the_list(egress, host, ports),
        }
    };
    let mut explanation = Explanation { allowed, subject, lines };
    if allowed && egress.host_rule(host).is_none() && ports.map_or(egress.permits(host, 443), |it| it.contains(443)) {
        explanation.lines.extend(secrets(egress, host).chain(logins(egress, host)));
    }
    if allowed && ports.is_none() {
        let partly = egress.denied.iter().filter(|entry| entry.host.covers(host));
        explanation.lines.extend(partly.map(|entry| format!("but {entry} is denied  from {}", entry.origin)));
    }
    if allowed && ports.is_none_or(|ports| ports.contains(HTTP) || ports.contains(TLS)) {
        explanation.lines.extend(request_rules(egress, host));
    }
    explanation
}

/// Whether a request to `url` would pass.
pub fn explain_request(egress: &Egress, method: &str, url: &str) -> Result<Explanation, Invalid> {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or(("https", url.trim()));
    let rest = rest.split('#').next().unwrap_or(rest);
    // The path stays as it is written, since a URL's parser would tidy away what the gateway refuses.
    let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
    let (authority, path) =
        (authority.rsplit('@').next().unwrap_or(authority), if path.is_empty() { "/" } else { path });
    let scheme = scheme.to_lowercase();
    let usual = match scheme.as_str() {
        "https" | "wss" => TLS,
        "http" | "ws" => HTTP,
        "ssh" => 22,
        _ => return Err(Invalid::new(format!("`{scheme}` is not a scheme that hole knows"), "write `HOST:PORT`")),
    };
    let AllowEntry { host, ports } =
        if authority.contains(':') { authority.parse()? } else { format!("{authority}:{usual}").parse()? };
    let method = if scheme.starts_with("ws") { WEBSOCKET.to_owned() } else { method.to_uppercase() };
    let mut explanation = explain(egress, &host, Some(&ports));
    explanation.subject = format!("{method} {scheme}://{authority}{path}");
    let is_checked =
        explanation.allowed && (ports.contains(HTTP) || ports.contains(TLS)) && egress.host_rule(&host).is_none();
    let (Host::Exact(name), true) = (&host, is_checked) else { return Ok(explanation) };
    let request = match method.as_str() {
        WEBSOCKET => Request { method: "GET", path, query, headers: vec![("upgrade", b"websocket")], has_body: false },
        method => Request { method, path, query, ..Request::default() },
    };
    let mut flows = egress.matcher.logins.values().filter(|flow| ports.contains(TLS) && flow.is_for(name));
    let lookalike = flows.find(|flow| flow.call(name, request.method, path, query) == Call::Lookalike);
    match lookalike.map_or_else(|| egress.matcher.judge_request(name, &request), |flow| Err(flow.lookalike())) {
        Ok(BodyCheck::Push(_)) => explanation.lines.push("each ref of the push is checked too".into()),
        Ok(_) => {}
        Err(refused) => {
            explanation.allowed = false;
            explanation.lines = [refused.why].into_iter().chain(request_rules(egress, &host)).collect();
        }
    }
    Ok(explanation)
}

/// Why it is closed whatever allows it, if it is.
fn restricted(egress: &Egress, host: &Host, ports: Option<&Ports>) -> Option<Vec<String>> {
    let open = || egress.covering(host).into_iter().flat_map(|rule| rule.entry.ports.iter()).map(Some).collect_vec();
    let obstacle = |port: &Option<u16>| {
        egress.matcher.judge(host, *port).0.err().filter(|it| matches!(it, Reason::Denied | Reason::Bypass))
    };
    let asked = match ports {
        Some(ports) => ports.iter().map(Some).collect_vec(),
        None if egress.mode == Mode::Filtered && open().iter().all(|it| obstacle(it).is_some()) => {
            [open(), vec![None]].concat()
        }
        None => vec![None],
    };
    let reason = asked.iter().find_map(obstacle)?;
    if reason == Reason::Bypass {
        let why = "on any port but 80 and 443, git would go round git.repositories".to_owned();
        return Some([why].into_iter().chain(request_rules(egress, host)).collect());
    }
    let denials =
        egress.denied.iter().filter(|it| it.host.covers(host) && asked.iter().any(|at| it.ports.contains(*at)));
    let lines = denials.map(|entry| format!("{entry}  from {}", entry.origin));
    Some(["it is in network.deny, which wins over all that allows it".to_owned()].into_iter().chain(lines).collect())
}

fn request_rules(egress: &Egress, host: &Host) -> Vec<String> {
    let limits = covering(&egress.limits, host).flat_map(|(host, limits)| limits.iter().map(move |it| (host, it)));
    let line = |(host, limit): (&Host, &Sourced<Limit>)| {
        let git = limit.repositories.iter().map(|(path, branches)| match branches.is_empty() {
            true => format!("git for {path} (fetch)"),
            false => format!("git for {path} (fetch; push to {})", branches.iter().join(", ")),
        });
        let taken = git.chain(limit.requests.iter().map(ToString::to_string)).join(", ");
        let taken = if taken.is_empty() { "no request".to_owned() } else { format!("only {taken}") };
        format!("{host} takes {taken}  from {}", limit.origin)
    };
    limits.map(line).collect()
}

fn lies_in(host: &Host, ranges: &[Ipv4Net]) -> bool {
    matches!(host, Host::Network(network) if ranges.iter().any(|range| range.contains(network)))
}

fn on_the_host(egress: &Egress, rule: &Rule, ports: Option<&Ports>) -> (bool, Vec<String>) {
    let open = egress.host_ports();
    let mut lines =
        vec![format!("{} and the names under it lead to your machine, where these ports are open:", rule.entry.host)];
    lines.extend(egress.host_rules().flat_map(|rule| sources(rule, None)));
    (ports.is_none_or(|ports| ports.as_set().is_subset(&open)), lines)
}

fn by_the_list(egress: &Egress, host: &Host, ports: Option<&Ports>) -> (bool, Vec<String>) {
    let covering = egress.covering(host);
    let open: BTreeSet<_> = covering.iter().flat_map(|rule| rule.entry.ports.iter()).collect();
    let passes = |port| egress.matcher.judge(host, port).0.is_ok();
    let allowed = ports.map_or(passes(None), |ports| ports.iter().map(Some).all(passes));
    let mut lines: Vec<_> = covering.iter().flat_map(|rule| sources(rule, ports.filter(|_| allowed))).collect();
    if allowed {
        lines.extend(limits(egress, host, &covering, ports.map_or(&open, Ports::as_set)));
        return (true, lines);
    }
    if covering.is_empty() {
        lines.push("no entry covers it".into());
        lines.extend(near_misses(egress, host));
    } else {
        lines.insert(0, format!("only these ports are open: {}", open.iter().join(", ")));
    }
    if lies_in(host, &SPECIAL) {
        lines.push("it is a link-local or other special address, which no name opens, whatever it resolves to".into());
    } else {
        let missing = ports.and_then(|ports| Ports::new(ports.as_set() - &open)).unwrap_or_default();
        let entry = AllowEntry { host: host.clone(), ports: missing }.to_string();
        lines.push(format!("to allow it: hole allow {}", shlex::try_quote(&entry).unwrap_or_default()));
    }
    (false, lines)
}

/// A line for each entry behind the rule; with `ports`, for those that open one of them.
fn sources(rule: &Rule, ports: Option<&Ports>) -> Vec<String> {
    let applying = rule.sources.iter().filter(|it| ports.is_none_or(|ports| !ports.as_set().is_disjoint(it.as_set())));
    applying.map(|source| format!("{}:{}  from {}", rule.entry.host, source.value, source.origin)).collect()
}

fn limits(egress: &Egress, host: &Host, covering: &[&Rule], ports: &BTreeSet<u16>) -> Vec<String> {
    if matches!(host, Host::Network(_)) {
        return Vec::new();
    }
    let exact = covering.iter().find(|rule| matches!(rule.entry.host, Host::Exact(_)));
    let mut lines =
        vec!["not if it resolves to a loopback or link-local address, your machine or hole's pool".to_owned()];
    if !egress.private_wildcards && !exact.is_some_and(|rule| ports.is_subset(rule.entry.ports.as_set())) {
        lines.push(format!("a wildcard opens no private address ({})", PRIVATE.iter().join(", ")));
    }
    lines
}

/// Entries that people expect to cover the host.
fn near_misses(egress: &Egress, host: &Host) -> Vec<String> {
    let Host::Exact(name) = host else { return Vec::new() };
    let near_miss = |rule: &Rule| match &rule.entry.host {
        Host::Exact(parent) if name.is_under(parent) => Some(format!("{parent} covers only that exact name")),
        Host::Wildcard(same) if same == name => Some(format!("*.{name} covers only the names under it")),
        _ => None,
    };
    egress.rules().filter_map(near_miss).collect()
}

fn secrets<'a>(egress: &'a Egress, host: &'a Host) -> impl Iterator<Item = String> + 'a {
    let added = egress.injections.iter().filter(|it| it.secret.hosts.iter().any(|to| to.covers(host)));
    added.map(|it| {
        let when = it.agent.as_ref().map(|agent| format!(" and {agent} is started")).unwrap_or_default();
        let headers = it.secret.header.names().iter().map(|name| format!("the header {name}"));
        let places = headers.chain(it.secret.query.iter().map(|name| format!("the parameter {name}"))).join(" or ");
        format!("on port 443 the gateway puts ${} in {places}, if it is set{when}", it.variable)
    })
}

fn logins<'a>(egress: &'a Egress, host: &'a Host) -> impl Iterator<Item = String> + 'a {
    let flows = egress.matcher.logins.iter().filter(move |it| matches!(host, Host::Exact(name) if it.1.is_for(name)));
    flows.map(|(agent, _)| format!("on port 443 the gateway swaps the placeholders of {agent}'s login for its tokens"))
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{} is {}", self.subject, if self.allowed { "allowed" } else { "denied" })?;
        self.lines.iter().try_for_each(|line| writeln!(f, "  {}", escape(line)))
    }
}
