//! Which secrets this run has. Their values go to the gateway, and placeholders to the sandbox.

use itertools::Itertools;

use super::Facts;
use crate::bind::{Binding, Deployment};
use crate::delivery::{Delivery, Parcel};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::matcher::{TLS, placeholder};
use crate::model::egress::{Egress, Injection};
use crate::value::Host;

const LONGEST_VALUE: usize = 64 << 10;

/// The certificate authority of one run. All its texts are PEM.
#[derive(Clone)]
pub struct Authority {
    pub certificate: String,
    /// `None` if the running gateway has it already.
    pub key: Option<String>,
}

/// The secrets that have a value here or in the running gateway, or will get one from their source.
pub fn live_secrets<'a>(binding: &Binding<'a>, facts: &Facts) -> Vec<&'a Injection> {
    let is_coming = |it: &Injection| it.secret.from.is_some() && !facts.is_live_change;
    let injections = binding.sandbox().egress.injections.iter();
    injections
        .filter(|it| value(binding, facts, it).is_some() || facts.held.contains(&it.id()) || is_coming(it))
        .collect()
}

/// Whether the gateway has anything to decrypt.
pub fn needs_authority(binding: &Binding, facts: &Facts) -> bool {
    let egress = &binding.sandbox().egress;
    !egress.limits.is_empty() || !egress.matcher.logins.is_empty() || !live_secrets(binding, facts).is_empty()
}

fn value<'a>(binding: &Binding<'a>, facts: &'a Facts, injection: &Injection) -> Option<&'a str> {
    let applies = injection.agent.as_ref().is_none_or(|agent| agent == binding.agent);
    let value = match injection.secret.from {
        Some(_) => facts.fetched.get(&injection.id()),
        None => [&facts.from_files, binding.variables].iter().find_map(|all| all.get(injection.variable.as_str())),
    };
    value.map(|it| it.trim()).filter(|it| applies && !it.is_empty())
}

pub fn check_value(injection: &Injection, value: &str) -> Result<(), Diagnostic> {
    let hint = match value {
        "" => "it is empty",
        _ if value.len() > LONGEST_VALUE => "it is longer than 64 KiB",
        _ if value.contains(char::is_control) => "it holds a line break or another control character: set it again",
        _ => return Ok(()),
    };
    let error = Diagnostic::error(format!("the value of {} cannot be sent in a header", injection.variable));
    Err(error.at(&injection.origin).hint(hint))
}

pub(super) fn bind(
    binding: &Binding,
    facts: &Facts,
    gateway: &mut Delivery,
    deployment: &mut Deployment,
) -> Result<(), Diagnostics> {
    let egress = &binding.sandbox().egress;
    let live = live_secrets(binding, facts);
    let unset =
        egress.injections.iter().filter(|it| it.agent.is_none() && !live.iter().any(|live| live.id() == it.id()));
    deployment.warnings.extend(unset.map(|it| {
        Diagnostic::warning(format!("the secret {} is not set, so no request gets it", it.variable))
            .at(&it.origin)
            .hint(format!("export {} before you start hole", it.variable))
    }));

    for injection in &live {
        let (variable, secret) = (&injection.variable, &injection.secret);
        deployment.environment.insert(variable.to_string(), placeholder(variable));
        let whence = if secret.from.is_some() { "is fetched at the start" } else { "is set" };
        deployment.notes.push(format!(
            "${variable} {whence}: the gateway adds it to requests to {}, and the sandbox sees a placeholder",
            secret.hosts.iter().join(", ")
        ));
        deployment.warnings.extend(unreachable_hosts(egress, injection));
        let Some(value) = value(binding, facts, injection) else { continue };
        check_value(injection, value)?;
        deployment.warnings.extend(leaks(binding, injection));
        gateway.files.insert(format!("secrets/{}", injection.id()), Parcel::private(value));
    }

    let Some(authority) = facts.authority.as_ref().filter(|_| needs_authority(binding, facts)) else { return Ok(()) };
    gateway.files.extend(authority.key.clone().map(|key| ("authority.key".into(), Parcel::private(key))));
    deployment.deliver_to_agent("authority.crt", authority.certificate.clone());
    Ok(())
}

/// A secret opens no host.
fn unreachable_hosts(egress: &Egress, injection: &Injection) -> Vec<Diagnostic> {
    let is_reached = |host: &Host| {
        egress.permits(host, TLS)
            || egress.rules().any(|rule| host.covers(&rule.entry.host) && rule.entry.ports.contains(TLS))
    };
    let unreached = injection.secret.hosts.iter().filter(|host| injection.agent.is_none() && !is_reached(host));
    let warning = |host| {
        Diagnostic::warning(format!("the secret {} is for {host}, which the sandbox cannot reach", injection.variable))
            .at(&injection.origin)
            .hint(format!("add \"{host}\" to network.allow"))
    };
    unreached.map(warning).collect()
}

/// Settings that carry the real value into the sandbox after all.
fn leaks(binding: &Binding, injection: &Injection) -> Vec<Diagnostic> {
    let (sandbox, variable) = (binding.sandbox(), &injection.variable);
    let environment = sandbox.environment.iter().filter(|(name, _)| *name != variable).map(|(_, text)| text);
    let arguments = sandbox.arguments(binding.agent);
    let reading =
        environment.chain(arguments).filter(|text| text.variables().into_iter().any(|name| name == *variable));
    reading
        .map(|text| {
            Diagnostic::warning(format!("this gives the sandbox the real value of the secret {variable}"))
                .at(&text.origin)
                .hint(format!("write {} instead, and the gateway replaces it", placeholder(variable)))
        })
        .collect()
}
