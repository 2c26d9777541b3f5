//! What is closed whatever the allow-list says: denied hosts, and the requests that a host does not take.

use std::collections::BTreeMap;

use super::{BY_GIT_RULES, Egress, Mode};
use crate::diagnostic::{Diagnostic, Origin, Sourced};
use crate::matcher::{HTTP, Limit, TLS, covering};
use crate::settings::Config;
use crate::value::{Closed, DenyEntry, Host, HostName};

/// Code hosts: the other names under which each takes SSH, and those of its APIs that can write.
const CODE_HOSTS: [(&str, &str, &[&str]); 3] = [
    ("github.com", "ssh.github.com", &["uploads.github.com"]),
    ("gitlab.com", "altssh.gitlab.com", &[]),
    ("bitbucket.org", "altssh.bitbucket.org", &[]),
];

/// For each host, the limit of each layer that has one.
pub(super) fn limits(config: &Config) -> BTreeMap<Host, Vec<Sourced<Limit>>> {
    let mut limits = BTreeMap::<_, Vec<_>>::new();
    for (requests, repositories) in config.network.requests.0.iter().zip(&config.git.repositories.0) {
        let mut layer = BTreeMap::new();
        for (repository, access) in repositories {
            let limit = layer.entry(Host::Exact(repository.host.clone())).or_insert(access.with(Limit::default()));
            limit.value.repositories.insert(repository.path.clone(), access.push.clone());
        }
        for (host, requests) in requests {
            layer.entry(host.0.clone()).or_insert(requests.with(Limit::default())).value.requests = requests.0.clone();
        }
        layer.into_iter().for_each(|(host, limit)| limits.entry(host).or_default().push(limit));
    }
    limits
}

/// The names under which SSH would go round `git.repositories`.
pub(super) fn ssh_aliases(limits: &BTreeMap<Host, Vec<Sourced<Limit>>>) -> Vec<Sourced<DenyEntry>> {
    let alias = |(host, alias, _): (&str, &str, _)| {
        let limit = limits.get(&host.parse().ok()?)?.iter().find(|limit| !limit.repositories.is_empty())?;
        let origin = Origin { via: Some(BY_GIT_RULES.into()), ..limit.origin.clone() };
        Some(Sourced::new(DenyEntry { host: alias.parse().ok()?, ports: Closed(None) }, origin))
    };
    CODE_HOSTS.into_iter().filter_map(alias).collect()
}

impl Egress {
    /// Rules that do less than they seem to.
    pub(crate) fn weak_rules(&self) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for (host, limits) in self.limits.iter().filter(|_| self.mode != Mode::Offline) {
            let Some(first) = limits.first() else { continue };
            let mut warn = |message: String, hint: String| {
                warnings.push(Diagnostic::warning(message).at(&first.origin).hint(hint));
            };
            let is_open = |port| self.permits(host, port);
            let other_port = self
                .covering(host)
                .into_iter()
                .flat_map(|rule| rule.entry.ports.iter())
                .find(|port| ![22, HTTP, TLS].contains(port) && is_open(*port));
            if self.host_rule(host).is_some() {
                let hint = "the rules hold only for hosts that the gateway reaches by `network.allow`";
                warn(format!("{host} leads to your machine, where no request is checked"), hint.into());
            } else if matches!(host, Host::Exact(_)) && !is_open(TLS) && !is_open(HTTP) {
                warn(
                    format!("{host} has rules, but the sandbox cannot reach it"),
                    format!("add \"{host}\" to network.allow"),
                );
            } else if let Some(port) = other_port {
                let hint = "the rules hold on ports 80 and 443; close the others".to_owned();
                warn(format!("{host} takes any request on port {port}"), hint);
            }
            let Host::Exact(name) = host else { continue };
            for api in apis(name).filter(|api| self.matcher.has_repositories(host) && self.can_write_to(api)) {
                warn(
                    format!("through {api} the agent can do what git.repositories forbids on {host}"),
                    format!("let it only read, with `\"{api}\": [\"GET /**\"]` in network.requests, or deny it"),
                );
            }
        }
        warnings
    }

    fn can_write_to(&self, host: &Host) -> bool {
        let mut limits = covering(&self.matcher.limits, host).flat_map(|(_, limits)| limits);
        self.permits(host, TLS) && limits.all(|limit| limit.requests.iter().any(|pattern| !pattern.only_reads()))
    }
}

fn apis(host: &HostName) -> impl Iterator<Item = Host> {
    let known = CODE_HOSTS.iter().filter(|it| it.0 == host.as_str()).flat_map(|it| it.2).map(ToString::to_string);
    [host.to_string(), format!("api.{host}")].into_iter().chain(known).filter_map(|name| name.parse().ok())
}
