//! Projects that lie in one another share restrictions, and an agent in a run on one can edit those of both.

use std::path::Path;

use super::{Record, Request};
use crate::diagnostic::{Diagnostic, Origin, Sourced};
use crate::review::statement::{Index, Kind, Statement, Terms};
use crate::settings::{Above, Patterns};
use crate::value::Expansion;

impl Request {
    /// Asks for each restriction that the last run of a project above had, and that this folder now lacks.
    pub fn expect_from(&mut self, above: &Above, record: &Record, expansion: &Expansion) -> Result<(), Diagnostic> {
        let in_force = Index::new(&self.restrictions);
        let guards = record.guards().filter(|(profile, _)| profile.is_none() || *profile == self.profile.as_deref());
        for (_, guard) in guards {
            let here = match guard.kind {
                Kind::Exclude | Kind::Protect | Kind::Hold => below(above, guard, expansion)?,
                Kind::Offline | Kind::BuildAllow => vec![guard.clone()],
                _ => continue,
            };
            if here.iter().any(|statement| in_force.uncovered(statement).is_some()) {
                self.grants.push(lifted(guard, &above.root));
            }
        }
        Ok(())
    }

    /// The same for a project in the folder `expansion.project`, below this one. `found` is what its settings, and
    /// those above it, say there today.
    pub fn expect_in(
        &mut self,
        this: &Above,
        record: &Record,
        found: &Patterns,
        expansion: &Expansion,
    ) -> Result<(), Diagnostic> {
        let is_pattern = |statement: &&Statement| matches!(statement.kind, Kind::Exclude | Kind::Protect | Kind::Hold);
        let mut statements = Vec::new();
        for statement in self.restrictions.iter().filter(is_pattern) {
            statements.extend(below(this, statement, expansion)?);
        }
        for (kind, patterns) in
            [(Kind::Exclude, &found.exclude), (Kind::Protect, &found.protect), (Kind::Hold, &found.hold)]
        {
            statements.extend(patterns.iter().map(|pattern| Statement::new(kind, pattern, Terms::None)));
        }
        let in_force = Index::new(&statements);
        let guards = record.guards().filter(|(profile, _)| profile.is_none()).map(|(_, guard)| guard);
        let lost = guards.filter(is_pattern).filter(|it| in_force.uncovered(&it.with_terms(Terms::None)).is_some());
        self.grants.extend(lost.map(|guard| lifted(guard, expansion.project)));
        Ok(())
    }
}

/// A statement with a pattern of the project above, as statements of the folder `expansion.project`.
fn below(above: &Above, statement: &Statement, expansion: &Expansion) -> Result<Vec<Statement>, Diagnostic> {
    let patterns = above.pattern(&Sourced::new(statement.subject.parse()?, Origin::default()), expansion)?;
    Ok(patterns.iter().map(|pattern| Statement::new(statement.kind, pattern, Terms::None)).collect())
}

fn lifted(guard: &Statement, project: &Path) -> Statement {
    let (label, project) = (guard.kind.about().label, project.display());
    Statement::new(Kind::Lifted, format!("{label}: {}, which the last run in {project} had", guard.words), Terms::None)
}
