//! Paths that are within a policy as they are written, and beyond it by where they lead.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use crate::diagnostic::Origin;
use crate::model::Policy;
use crate::review::statement::{Kind, Statement};
use crate::review::trust::Hidden;
use crate::value::{Expansion, PathSpec};

pub struct Machine<'a> {
    pub expansion: Expansion<'a>,
    /// A path with its links resolved.
    pub real: &'a dyn Fn(&Path) -> PathBuf,
}

/// Each such statement, with why and with the policy's line. `line_for` says where the policy bounds a kind.
pub(super) fn beyond<'a>(
    policy: &'a Policy,
    statements: &'a [Statement],
    line_for: impl Fn(Kind) -> Option<&'a Origin>,
    Machine { expansion, real }: &Machine,
) -> Vec<(&'a Statement, &'static str, &'a Origin)> {
    let (ceiling, excluded) = (&policy.ceiling, &policy.ceiling.mounts.project.exclude);
    let hidden = LazyCell::new(|| Hidden::new(ceiling, expansion));
    let judge = |statement: &'a Statement| {
        let path = || statement.subject.parse::<PathSpec>().ok();
        let (why, line) = match statement.kind {
            Kind::Include | Kind::Library => {
                let (line, named) = (line_for(statement.kind)?, path()?.expand(expansion));
                let leads_out = named.starts_with(expansion.project) && !real(&named).starts_with(expansion.project);
                leads_out.then_some(("it is a link that leads out of the project", line))?
            }
            Kind::Setup | Kind::Prestart | Kind::HostPrestart | Kind::Certificate | Kind::EnvironmentFile => {
                let (first, path) = (excluded.first()?, path()?);
                let (named, mut scripts) = (path.expand(expansion), ceiling.inputs.hooks.values().flatten());
                let is_listed = ceiling.environment_files.iter().any(|it| it.value == path)
                    || ceiling.inputs.certificates.iter().any(|it| it.name == path)
                    || scripts.any(|it| it.name == path);
                let real = Some(real(&named)).filter(|real| !(is_listed && *real == named) && hidden.has(real))?;
                let pattern = excluded.iter().find(|it| Hidden::of([*it], expansion).has(&real)).unwrap_or(first);
                ("this copies a file into the sandbox that the policy hides", &pattern.origin)
            }
            _ => return None,
        };
        Some((statement, why, line))
    };
    statements.iter().filter_map(judge).collect()
}
