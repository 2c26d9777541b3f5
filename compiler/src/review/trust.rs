//! What a project asks for beyond the user's own settings, and what of that still needs a yes.
//!
//! The project's grants are the gated statements of the whole sandbox that the sandbox of the user's own settings and
//! flags does not have. That catches what a project switches on indirectly, by `extends` or `enabledAgents`, too.

mod enclosing;
mod libraries;
mod links;
mod record;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use crate::hash::sha256;
use crate::review::statement::{self, Index, Kind, Role, Statement, Terms};

use crate::model::Sandbox;
use crate::settings::{Workspace, is_inherited};
use crate::value::Host;
pub(crate) use links::Hidden;
pub use links::{Located, Paths, mount_sources, published, unpublishable};
pub use record::Record;

/// What one run of a project asks for.
#[derive(Clone, Debug)]
pub struct Request {
    profile: Option<String>,
    grants: Vec<Statement>,
    /// The text of the grants' scripts, by hash.
    scripts: BTreeMap<String, String>,
    /// All that restricts the run, and the part of it that the project could take away next time.
    restrictions: Vec<Statement>,
    guards: Vec<Statement>,
}

/// The part of a request that needs a yes.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    /// Nothing was accepted for this project before.
    pub is_first: bool,
    pub asks: Vec<Ask>,
    /// Restrictions of the last run that this one lacks.
    pub dropped: Vec<Statement>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ask {
    #[serde(flatten)]
    pub statement: Statement,
    /// Another text of this script was accepted before.
    pub is_edit: bool,
    /// A unified diff from the accepted text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
}

impl Review {
    pub fn is_empty(&self) -> bool {
        self.asks.is_empty() && self.dropped.is_empty()
    }
}

impl Request {
    /// `personal` is what the user's settings and flags say without the project's.
    pub fn new(sandbox: &Sandbox, personal: &Sandbox, profile: Option<String>, paths: &Paths) -> Self {
        let statements_of = |sandbox| statement::of(sandbox).into_iter().chain(libraries::exclusions(sandbox, paths));
        let statements: Vec<Statement> = statements_of(sandbox).collect();
        // A file inside the project is the project's, even when the user's settings name it.
        let (inherited, own): (Vec<Statement>, Vec<Statement>) =
            statements_of(personal).partition(Statement::is_projects);
        let inherited = inherited.iter().filter(|statement| statement.origin.as_ref().is_some_and(is_inherited));
        let chosen = Index::new(&own);

        let is_gated = |statement: &&Statement| match statement.kind {
            Kind::Worktrees => personal.mounts.refuses_worktrees,
            // It is read from the project's folder, of which such a sandbox gets only what was committed.
            Kind::Prestart => sandbox.workspace != Workspace::Mounted && statement.is_projects(),
            kind => kind.role() == Role::Grant,
        };
        let mut grants: Vec<Statement> =
            statements.iter().filter(is_gated).filter_map(|it| chosen.unlisted(it)).collect();
        grants.extend(links::grants(sandbox, paths));
        grants.extend(look_ups(sandbox));
        grants.extend(loosened(Kind::Loosened, &own, &statements, sandbox));
        grants.extend(loosened(Kind::Lifted, inherited, &statements, sandbox));
        grants.sort_by_key(|grant| grant.kind);

        // That something is pinned at all restricts; to what is a grant.
        let pinned: Vec<_> =
            statements.iter().filter(|it| it.kind == Kind::Pin).map(|it| it.with_terms(Terms::None)).collect();
        let restrictions: Vec<Statement> =
            statements.into_iter().filter(|statement| statement.kind.role() == Role::Restrict).chain(pinned).collect();
        let guards = (restrictions.iter())
            .filter(|statement| match statement.kind {
                Kind::Limit => false,
                Kind::LibraryExclusions => libraries::is_shown_elsewhere(Path::new(&statement.subject), paths),
                _ => true,
            })
            .filter(|statement| statement.is_projects() || chosen.unlisted(statement).is_some());

        let inputs = &sandbox.inputs;
        let mut texts: BTreeMap<_, _> =
            inputs.hooks.values().flatten().map(|script| (sha256(&script.bytes), script)).collect();
        let scripts = grants.iter().filter_map(|grant| texts.remove_entry(grant.content()?));
        let scripts =
            scripts.map(|(hash, script)| (hash, String::from_utf8_lossy(&script.bytes).into_owned())).collect();
        Request { profile, guards: guards.cloned().collect(), grants, scripts, restrictions }
    }

    pub fn grants(&self) -> &[Statement] {
        &self.grants
    }
}

/// An agent could spell in such a name what it wants to get out.
fn look_ups(sandbox: &Sandbox) -> impl Iterator<Item = Statement> {
    sandbox.egress.matcher.surveyed().filter(|(_, is_allowed)| !is_allowed).filter_map(|(name, _)| {
        let limits = sandbox.egress.limits.get(&Host::Exact(name.clone()))?;
        let first = limits.first().filter(|_| limits.iter().all(|it| it.origin.is_project()))?;
        Some(Statement::new(Kind::LookUp, name, Terms::None).at(&first.origin))
    })
}

/// A grant of that kind for each restriction among `expected` that the sandbox does not keep.
fn loosened<'a>(
    kind: Kind,
    expected: impl IntoIterator<Item = &'a Statement>,
    statements: &[Statement],
    sandbox: &Sandbox,
) -> Vec<Statement> {
    let in_force = Index::new(statements);
    let has_mounts =
        statements.iter().any(|statement| matches!(statement.kind, Kind::Include | Kind::Library | Kind::Worktrees));
    let needed = expected.into_iter().filter(|statement| statement.kind.role() == Role::Restrict).map(|statement| {
        if statement.terms == Terms::Everywhere && !has_mounts {
            statement.with_terms(Terms::None)
        } else {
            statement.clone()
        }
    });
    let grants = needed.filter_map(|statement| in_force.uncovered(&statement)).map(|lost| {
        let now =
            statements.iter().find(|statement| (statement.kind, &statement.subject) == (lost.kind, &lost.subject));
        let label = lost.kind.about().label;
        let words = match now {
            Some(now) => format!("{label}: {} becomes {}", lost.words, now.words),
            None => format!("{label}: {} is lifted", lost.words),
        };
        let switch = sandbox.egress.offline_origin.as_ref().filter(|_| lost.kind == Kind::Offline);
        let origin = now.and_then(|now| now.origin.clone()).or(switch.cloned());
        Statement { origin, ..Statement::new(kind, words, Terms::None) }
    });
    grants.collect()
}
