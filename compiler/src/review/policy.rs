//! What of a sandbox goes beyond a policy: the changes from its ceiling that are wider, in the sections that it names.

use std::collections::BTreeMap;

use serde::Serialize;

use super::diff::{Change, Diff, Effect};
use super::reach::Reach;
use super::statement::{self, Index, Kind, Role, Statement, Terms};
use crate::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::model::{Policy, Sandbox};
use crate::value::{AllowEntry, Host, PortMapping};

#[derive(Clone, Debug, Serialize)]
pub struct Breach {
    /// From the ceiling to the sandbox.
    #[serde(flatten)]
    pub change: Change,
    /// The line of the policy that it goes beyond.
    pub policy: Origin,
    pub contact: Option<String>,
}

/// What the policies say of a sandbox.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Verdict {
    pub files: Vec<String>,
    pub breaches: Vec<Breach>,
}

impl Verdict {
    pub fn of(policies: &[Policy], sandbox: &Sandbox) -> Self {
        Self {
            files: policies.iter().map(|it| it.origin.file.to_string()).collect(),
            breaches: breaches(policies, sandbox),
        }
    }
}

impl Breach {
    /// Where the sandbox asks for it; `None` if it only lacks a restriction.
    pub fn origin(&self) -> Option<&Origin> {
        self.change.after.as_ref()?.origin.as_ref()
    }

    pub fn message(&self) -> String {
        let Statement { kind, words, .. } = self.change.statement();
        let setting = kind.about().setting;
        match (&self.change.before, &self.change.after) {
            (_, None) => format!("the policy demands {setting}: {words}"),
            (Some(most), _) if most.words != *words => {
                format!("the policy does not permit {setting}: {words}, but only {}", most.words)
            }
            _ => format!("the policy does not permit {setting}: {words}"),
        }
    }

    /// Why, where the policy says so, and whom to ask.
    pub fn remarks(&self) -> Vec<String> {
        let is_agents = self.origin().is_some_and(|it| it.file.starts_with("agent ") && it.line == 0);
        let agents = is_agents.then(|| "to do without that agent, leave it out of container.enabledAgents".to_owned());
        self.change.remarks().into_iter().chain(agents).chain([self.whom_to_ask()]).collect()
    }

    pub fn whom_to_ask(&self) -> String {
        let contact = self.contact.as_ref().map(|contact| format!("; contact {contact}")).unwrap_or_default();
        format!("the policy is at {}{contact}", self.policy)
    }

    pub fn to_error(&self) -> Diagnostic {
        Diagnostic::error(self.message()).at(self.origin().unwrap_or(&self.policy)).hint(self.remarks().join("\n"))
    }
}

/// An error for each, if there is any.
pub fn refuse(breaches: &[Breach]) -> Result<(), Diagnostics> {
    breaches.iter().map(Breach::to_error).collect::<Diagnostics>().into_result().map(drop)
}

pub fn breaches(policies: &[Policy], sandbox: &Sandbox) -> Vec<Breach> {
    if policies.is_empty() {
        return Vec::new();
    }
    of_statements(policies, &by_name(sandbox))
}

/// Of more allow entries in `sandbox`, whatever else that sandbox has had since before the policy.
pub fn of_entries<'a>(
    policies: &[Policy],
    sandbox: &Sandbox,
    entries: impl IntoIterator<Item = &'a AllowEntry>,
) -> Vec<Breach> {
    if policies.is_empty() {
        return Vec::new();
    }
    let is_restriction = |kind| matches!(kind, Kind::Offline | Kind::Deny | Kind::Requests | Kind::Repositories);
    let mut statements = statement::of(sandbox);
    statements.retain(|it| is_restriction(it.kind));
    statements.extend(entries.into_iter().map(|entry| Statement::allow(entry).at(&Origin::flag("hole allow"))));
    let mut breaches = of_statements(policies, &statements);
    breaches.retain(|it| it.change.statement().kind == Kind::Allow || is_restriction(it.change.statement().kind));
    breaches
}

/// Of publishing one more port.
pub fn of_port(policies: &[Policy], port: PortMapping) -> Vec<Breach> {
    let statement = Statement::new(Kind::PublishedPort, port, Terms::None).at(&Origin::flag("hole expose"));
    let mut breaches = of_statements(policies, &[statement]);
    breaches.retain(|it| it.change.statement().kind == Kind::PublishedPort);
    breaches
}

/// A policy permits a script, an agent or a stack by its name, whatever its files hold.
fn by_name(sandbox: &Sandbox) -> Vec<Statement> {
    let mut statements = statement::of(sandbox);
    statements.iter_mut().filter(|it| it.content().is_some()).for_each(|it| it.terms = Terms::None);
    statements
}

fn of_statements(policies: &[Policy], statements: &[Statement]) -> Vec<Breach> {
    let (reach, mut breaches) = (std::cell::LazyCell::new(|| Reach::of(statements)), Vec::new());
    for policy in policies {
        let (ceiling, floor) = (by_name(&policy.ceiling), policy.floor.as_ref().map(by_name).unwrap_or_default());
        let required = Index::new(&floor);
        let mut changes = Diff::of(&ceiling, statements).changes;
        changes.retain(|change| change.effect == Effect::Wider);
        if changes.is_empty() {
            continue;
        }
        let permitted = Index::new(&ceiling);
        let lines: BTreeMap<_, _> = ceiling.iter().map(|it| ((it.kind, &it.subject), it.origin.as_ref())).collect();
        for change in changes {
            let Statement { kind, subject, .. } = change.statement();
            let is_lost = kind.role() == Role::Restrict;
            let counts = match (kind, &change.before, &change.after) {
                (_, Some(restriction), _) if is_lost => !is_moot(restriction, &reach),
                // What is wider only by what it leaves out, the policy's author has permitted in so many words.
                (Kind::SubnetPool, ..) | (_, _, None) => false,
                (Kind::Include | Kind::Library, _, Some(mount)) => permitted.uncovered(mount).is_some(),
                _ => true,
            };
            let own_line = lines.get(&(*kind, subject)).copied().flatten().filter(|it| it.line > 0);
            let is_required = is_lost && change.before.as_ref().is_some_and(|it| required.unlisted(it).is_none());
            let line = match line_for(policy, *kind) {
                Some(line) => own_line.or(Some(line)),
                None if is_required => own_line,
                None => policy.against_direct.as_ref().filter(|_| *kind == Kind::Direct),
            };
            if let Some(line) = line.filter(|_| counts) {
                breaches.push(Breach { policy: line.clone(), contact: policy.contact.clone(), change });
            }
        }
    }
    breaches
}

/// Where `atMost` names the key for that kind, or else its section.
fn line_for(policy: &Policy, kind: Kind) -> Option<&Origin> {
    let key = match kind {
        Kind::Project | Kind::PrivateWorkspace | Kind::LocalState => return None,
        Kind::Unrestricted | Kind::HubCache => "network.allow",
        Kind::RemoteClone | Kind::Ssh => "git",
        kind => kind.about().setting.split([',', ' ']).next()?,
    };
    let section = key.split('.').next()?;
    let section = if section.starts_with("environment") { "environment" } else { section };
    policy.named.get(key).or(policy.named.get(section))
}

/// Whether a restriction has nothing to restrict. A policy sees the whole sandbox, and no later layer can add to it.
fn is_moot(restriction: &Statement, reach: &Reach) -> bool {
    let (Kind::Deny | Kind::Requests | Kind::Repositories, Ok(host)) = (restriction.kind, restriction.subject.parse())
    else {
        return false;
    };
    // A name may resolve to any address.
    let mut others: Box<dyn Iterator<Item = _>> = match host {
        Host::Network(_) => Box::new(reach.overlapping(&host).chain(reach.names())),
        _ => Box::new(reach.overlapping(&host).chain(reach.addresses())),
    };
    let is_closed = |port| !matches!(&restriction.terms, Terms::Ports(closed) if !closed.contains(&port));
    !reach.matcher.unrestricted && !others.any(|(_, ports)| ports.iter().any(is_closed))
}
