//! Paths that are within a policy as they are written, and beyond it by where they lead.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use crate::diagnostic::Origin;
use crate::model::{Policy, Sandbox};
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
    let (project, at_any_depth) = (expansion.project, excluded.iter().filter(|it| it.is_for_any_depth()));
    let hidden = LazyCell::new(|| [Hidden::of(excluded, expansion), Hidden::of(at_any_depth, expansion)]);
    let judge = |statement: &'a Statement| {
        let is_mount = match statement.kind {
            Kind::Include | Kind::Library => true,
            Kind::Setup | Kind::Prestart | Kind::HostPrestart | Kind::Certificate | Kind::EnvironmentFile => false,
            _ => return None,
        };
        let path = statement.subject.parse::<PathSpec>().ok()?;
        let named = path.expand(expansion);
        let real = real(&named);
        let leads_out = is_mount && named.starts_with(project) && !real.starts_with(project);
        if let Some(line) = line_for(statement.kind).filter(|_| leads_out) {
            return Some((statement, "it is a link that leads out of the project", line));
        }
        if excluded.is_empty() || (lists(ceiling, &path) && (real == named || !named.starts_with(project))) {
            return None;
        }
        // Elsewhere, only the part of the path that is not on the way to the project counts.
        let own_part = project.join(project.ancestors().find_map(|it| real.strip_prefix(it).ok())?);
        let (is_elsewhere, from_there) = (!real.starts_with(project), Expansion { project: &real, ..*expansion });
        let pattern = match hidden[usize::from(is_elsewhere)].has(&own_part) {
            true => excluded.iter().find(|it| Hidden::of([*it], expansion).has(&own_part)).or(excluded.first()),
            false => excluded.iter().find(|it| is_elsewhere && it.holds(&from_there)),
        };
        Some((statement, "this gives the sandbox what the policy hides", &pattern?.origin))
    };
    statements.iter().filter_map(judge).collect()
}

fn lists(ceiling: &Sandbox, path: &PathSpec) -> bool {
    let Sandbox { mounts, inputs, environment_files, .. } = ceiling;
    mounts.includes.contains_key(path)
        || mounts.libraries.contains_key(path)
        || environment_files.iter().any(|it| it.value == *path)
        || inputs.hooks.values().flatten().chain(&inputs.certificates).any(|it| it.name == *path)
}
