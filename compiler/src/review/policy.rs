//! What of a sandbox goes beyond a policy: the changes from its ceiling that are wider, in the sections that it names.

mod paths;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::slice;

use itertools::Itertools;
use serde::Serialize;

pub use paths::Machine;

use super::diff::{Change, Diff, Effect};
use super::reach::Reach;
use super::statement::{self, Index, Kind, Role, Statement, Terms};
use crate::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::model::egress::BY_GIT_RULES;
use crate::model::recipe::SHELL;
use crate::model::{Policy, Sandbox};
use crate::value::{AllowEntry, Host, Name, PathSpec, PortMapping};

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
    pub fn of(policies: &[Policy], sandbox: &Sandbox, machine: &Machine) -> Self {
        Self {
            files: policies.iter().map(|it| it.origin.file.to_string()).collect(),
            breaches: breaches(policies, sandbox, machine),
        }
    }
}

impl Breach {
    fn new(change: Change, policy: &Policy, line: &Origin) -> Self {
        Self { change, policy: line.clone(), contact: policy.contact.clone() }
    }

    /// Of a statement that the policy forbids on whatever terms.
    fn by(statement: Statement, reason: Option<&'static str>, policy: &Policy, line: &Origin) -> Self {
        Self::new(Change { reason, ..Change::new(Effect::Wider, None, Some(statement)) }, policy, line)
    }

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
        whom_to_ask(&self.policy, &self.contact)
    }

    pub fn to_error(&self) -> Diagnostic {
        Diagnostic::error(self.message()).at(self.origin().unwrap_or(&self.policy)).hint(self.remarks().join("\n"))
    }
}

/// An error for each, if there is any.
pub fn refuse(breaches: &[Breach]) -> Result<(), Diagnostics> {
    breaches.iter().map(Breach::to_error).collect::<Diagnostics>().into_result().map(drop)
}

pub fn breaches(policies: &[Policy], sandbox: &Sandbox, machine: &Machine) -> Vec<Breach> {
    if policies.is_empty() {
        return Vec::new();
    }
    let statements = by_name(sandbox);
    let mut breaches = of_statements(policies, &statements);
    for (index, policy) in policies.iter().enumerate() {
        breaches.extend(switched_off(policy, sandbox));
        breaches.extend(by_their_paths(policy, &statements, machine));
        if policies[index + 1..].iter().any(|later| later.floor.is_some()) {
            breaches.extend(overruled(policy, sandbox, &statements));
        }
    }
    let key =
        |it: &Breach| (it.change.statement().kind as u8, it.change.statement().words.clone(), it.policy.file.clone());
    breaches.into_iter().unique_by(key).collect()
}

/// An agent has its state and its key by default, so only a policy that says no forbids them.
fn switched_off(policy: &Policy, sandbox: &Sandbox) -> impl Iterator<Item = Breach> {
    sandbox.recipes.agents.iter().flat_map(move |agent| {
        let [state, key] = policy.switches_off(&agent.name);
        let has_state = agent.persist_state && !agent.recipe.definition.state.is_empty();
        let has_key = sandbox.egress.injections.iter().any(|it| it.agent.as_ref() == Some(&agent.name));
        let kept = [
            (state.filter(|_| has_state), Kind::AgentState, "login and history, kept between runs"),
            (key.filter(|_| has_key), Kind::SuppliedKey, "API key, added by the gateway"),
        ];
        kept.into_iter().filter_map(move |(line, kind, what)| {
            let statement = Statement::new(kind, format!("{}'s {what}", agent.name), Terms::None);
            Some(Breach::by(statement.at(&agent.recipe.origin), None, policy, line?))
        })
    })
}

/// What a later policy's `require` has loosened of this one's.
fn overruled(policy: &Policy, sandbox: &Sandbox, statements: &[Statement]) -> Vec<Breach> {
    let Ok(Some(as_required)) = sandbox.under(slice::from_ref(policy)) else { return Vec::new() };
    let wider =
        Diff::of(&by_name(&as_required), statements).changes.into_iter().filter(|it| it.effect == Effect::Wider);
    wider.map(|change| Breach::new(change, policy, &policy.origin)).collect()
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

/// Of the files of `--env-file`, of which a sandbox has only the variables.
pub fn of_env_files(policies: &[Policy], files: &[PathSpec], machine: &Machine) -> Vec<Breach> {
    let statement = |file| Statement::new(Kind::EnvironmentFile, file, Terms::None).at(&Origin::flag("--env-file"));
    let (statements, mut breaches) = (files.iter().map(statement).collect_vec(), Vec::new());
    for policy in policies {
        let is_listed = |file: &&PathSpec| policy.ceiling.environment_files.iter().any(|it| it.value == **file);
        if let Some(line) = policy.named.get("environmentFiles") {
            let unlisted = files.iter().filter(|file| !is_listed(file));
            breaches.extend(unlisted.map(|file| Breach::by(statement(file), None, policy, line)));
        }
        breaches.extend(by_their_paths(policy, &statements, machine));
    }
    breaches
}

fn by_their_paths(policy: &Policy, statements: &[Statement], machine: &Machine) -> Vec<Breach> {
    let found = paths::beyond(policy, statements, |kind| line_for(policy, kind), machine);
    found.into_iter().map(|(it, why, line)| Breach::by(it.clone(), Some(why), policy, line)).collect()
}

/// The agent to start. If a policy has chosen the agents, the error says so.
pub fn to_start(policies: &[Policy], sandbox: &Sandbox, named: Option<&Name>) -> Result<Name, Diagnostic> {
    sandbox.recipes.to_start(named).map_err(|error| match policies.iter().rfind(|it| it.chooses_agents()) {
        Some(policy) => {
            let agents = sandbox.recipes.agents.iter().map(|agent| agent.name.as_str()).chain([SHELL]).join(", ");
            error.hint(format!("only these can be started: {agents}\n{}", whom_to_ask(&policy.origin, &policy.contact)))
        }
        None => error,
    })
}

fn whom_to_ask(line: &Origin, contact: &Option<String>) -> String {
    let contact = contact.as_ref().map(|contact| format!("; contact {contact}")).unwrap_or_default();
    format!("the policy is at {line}{contact}")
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
    statements.retain(|it| it.kind != Kind::AgentState);
    statements.iter_mut().filter(|it| it.content().is_some()).for_each(|it| it.terms = Terms::None);
    statements
}

fn of_statements(policies: &[Policy], statements: &[Statement]) -> Vec<Breach> {
    let reach = LazyCell::new(|| (Reach::of(statements), Reach::of_build(statements), Index::new(statements)));
    let mut breaches = Vec::new();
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
                (_, Some(restriction), _) if is_lost => {
                    let (of_run, of_build, own) = &*reach;
                    let of_build = of_build.as_ref().filter(|_| *kind == Kind::Deny);
                    !of_build.into_iter().chain([of_run]).all(|reach| is_moot(restriction, reach, own))
                }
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
                None => match kind {
                    Kind::Direct => policy.against.direct.as_ref(),
                    Kind::Image => policy.against.prebuilt_image.as_ref(),
                    Kind::NoProxy => policy.against.no_proxy.as_ref(),
                    // A rule for git also closes its host's API.
                    Kind::Requests if lines.contains_key(&(Kind::Repositories, subject)) => own_line,
                    // And the other names of its SSH server.
                    Kind::Deny => own_line.filter(|line| line.via.as_deref() == Some(BY_GIT_RULES)),
                    _ => None,
                },
            };
            if let Some(line) = line.filter(|_| counts) {
                breaches.push(Breach::new(change, policy, line));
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
fn is_moot(restriction: &Statement, reach: &Reach, own: &Index) -> bool {
    let (Kind::Deny | Kind::Requests | Kind::Repositories, Ok(host)) =
        (restriction.kind, restriction.subject.parse::<Host>())
    else {
        return false;
    };
    let is_restricted = |part: &Host| {
        let of_part = Statement::new(restriction.kind, part, restriction.terms.clone());
        host.covers(part) && own.uncovered(&of_part).is_none()
    };
    let open_parts = reach.overlapping(&host).filter(|(part, _)| !is_restricted(part));
    // A name may resolve to any address.
    let mut others: Box<dyn Iterator<Item = _>> = match host {
        Host::Network(_) => Box::new(open_parts.chain(reach.names())),
        _ => Box::new(open_parts.chain(reach.addresses())),
    };
    let is_closed = |port| !matches!(&restriction.terms, Terms::Ports(closed) if !closed.contains(&port));
    !reach.matcher.unrestricted && !others.any(|(_, ports)| ports.iter().any(is_closed))
}
