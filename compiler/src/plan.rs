//! The plan as data. `hole plan --json` prints it, and the human view is drawn from it alone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::bundle::Bundle;
use crate::review::containers::{self, Planned};
use crate::review::diff::{self, Diff, FileChange};
use crate::review::policy::Verdict;
use crate::review::statement::{self, Statement};
use crate::review::trust::Review;

/// Raised when a field of the plan changes its meaning or goes.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub format: u32,
    #[serde(flatten)]
    pub target: Target,
    /// Of the bundle that `apply` runs.
    pub digest: String,
    /// Of the bundle without personal settings and flags, unless the project cannot do without them.
    pub project_digest: Option<String>,
    #[serde(rename = "clauses")]
    pub statements: Vec<Statement>,
    pub containers: Vec<Planned>,
    /// From the project's own bundle to the one that runs.
    pub personal: Diff,
    pub machine: Machine,
    pub policy: Verdict,
    /// What `apply` would ask about.
    pub trust: Review,
    /// Absent before the first apply.
    pub last_apply: Option<Since>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Target {
    pub project: String,
    pub agent: String,
    pub profile: Option<String>,
}

/// What binding the bundle to this machine adds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Machine {
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// What would stop `apply` if it is still so after the host hooks ran.
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Since {
    pub digest: String,
    pub profile: Option<String>,
    pub changes: Diff,
    pub files: Vec<FileChange>,
}

/// What is kept of an apply, for the next plan to compare with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub digest: String,
    pub profile: Option<String>,
    /// With their origins, so that a setting that is gone can still be traced.
    #[serde(rename = "clauses")]
    pub statements: Vec<Statement>,
    pub files: BTreeMap<String, String>,
}

impl Applied {
    pub fn of(bundle: &Bundle, profile: Option<String>) -> Self {
        Applied {
            digest: bundle.digest().to_owned(),
            profile,
            statements: statement::of(bundle.sandbox()),
            files: texts(bundle),
        }
    }
}

fn texts(bundle: &Bundle) -> BTreeMap<String, String> {
    bundle.files().iter().map(|(path, bytes)| (path.clone(), String::from_utf8_lossy(bytes).into_owned())).collect()
}

impl Plan {
    pub fn new(
        target: Target,
        bundle: &Bundle,
        own: Option<&Bundle>,
        last: Option<Applied>,
        trust: Review,
        machine: Machine,
        policy: Verdict,
    ) -> Self {
        let statements = statement::of(bundle.sandbox());
        let own_statements = own.filter(|own| own.digest() != bundle.digest()).map(|own| statement::of(own.sandbox()));
        let last_apply = last.map(|last| Since {
            changes: Diff::of(&last.statements, &statements),
            files: if last.digest == bundle.digest() { Vec::new() } else { diff::files(&last.files, &texts(bundle)) },
            digest: last.digest,
            profile: last.profile,
        });
        Plan {
            format: FORMAT,
            target,
            digest: bundle.digest().to_owned(),
            project_digest: own.map(|own| own.digest().to_owned()),
            personal: own_statements.map(|own| Diff::of(&own, &statements)).unwrap_or_default(),
            statements,
            containers: containers::of(bundle.spec()),
            machine,
            policy,
            trust,
            last_apply,
        }
    }

    /// Whether `apply` would run something else than last time. The first apply counts.
    pub fn has_changes(&self) -> bool {
        self.last_apply.as_ref().is_none_or(|last| last.digest != self.digest)
    }
}
