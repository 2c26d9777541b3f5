//! A report as findings, each at a line of the project's files, for a code host to show.

use itertools::Itertools;

use super::{Report, State, UPDATE};
use crate::diagnostic::{Diagnostic, Origin, Scope, escape, redact_setting};
use crate::tree::MANIFEST;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Settings,
    Bundle,
    Policy,
    Wider,
}

impl Rule {
    pub const ALL: [Self; 4] = [Self::Settings, Self::Bundle, Self::Policy, Self::Wider];

    /// Its id, which stays as it is, and its title.
    pub fn about(self) -> (&'static str, &'static str) {
        match self {
            Self::Settings => ("settings", "The sandbox cannot be checked"),
            Self::Bundle => ("bundle", "A bundle is not what the settings compile to"),
            Self::Policy => ("policy", "The sandbox goes beyond the policy"),
            Self::Wider => ("wider", "The sandbox is wider"),
        }
    }
}

pub struct Finding {
    pub rule: Rule,
    /// Whether it fails the check.
    pub is_error: bool,
    /// Safe to print. It may have several lines.
    pub message: String,
    /// A file, from the project's folder, and a line. `None` for the settings as a whole.
    pub place: Option<(String, usize)>,
}

fn place(origin: &Origin) -> Option<(String, usize)> {
    let is_in_project = origin.scope == Scope::Project && origin.line > 0 && !origin.file.starts_with(['/', '~']);
    is_in_project.then(|| (origin.file.to_string(), origin.line))
}

impl Finding {
    fn new(rule: Rule, is_error: bool, lines: impl IntoIterator<Item = String>, origin: Option<&Origin>) -> Self {
        let place = origin.and_then(place);
        let elsewhere = origin.filter(|it| place.is_none() && *it.file != *MANIFEST).map(|it| format!("from {it}"));
        let message = lines.into_iter().map(|line| escape(&redact_setting(&line))).chain(elsewhere).join("\n");
        Self { rule, is_error, message, place }
    }

    pub fn of_diagnostic(diagnostic: &Diagnostic) -> Self {
        let lines = [&diagnostic.message].into_iter().chain(&diagnostic.hint).flat_map(|text| text.lines());
        Self::new(Rule::Settings, diagnostic.is_error(), lines.map(str::to_owned), diagnostic.origin.as_deref())
    }
}

impl Report {
    /// Those that fail the check come first, since a code host shows only so many.
    pub fn findings(&self) -> Vec<Finding> {
        let (mut findings, base) = (Vec::new(), self.base.as_deref().unwrap_or_default());
        for entry in &self.bundles {
            let profile = entry.profile.as_ref().map(|name| format!("in the profile {name}"));
            let mut add = |rule, is_error, lines: Vec<String>, origin: Option<&Origin>| {
                let mut finding = Finding::new(rule, is_error, lines.into_iter().chain(profile.clone()), origin);
                finding.place = finding.place.or_else(|| place(entry.agents.get(&*origin?.file)?));
                findings.push(finding);
            };
            for breach in &entry.breaches {
                add(Rule::Policy, true, [vec![breach.message()], breach.remarks()].concat(), breach.origin());
            }
            if let count @ 1.. = entry.left_out.breaches {
                add(Rule::Policy, true, vec![format!("{count} more settings go beyond the policy")], None);
            }
            for change in entry.since_base.wider() {
                let statement = change.statement();
                let how = if change.after.is_some() { "now has" } else { "no longer has" };
                let what = format!("since {base}, {} {how} {}", statement.kind.about().setting, statement.words);
                let origin = change.after.as_ref().and_then(|it| it.origin.as_ref());
                add(Rule::Wider, self.fails_on_widening, [vec![what], change.remarks()].concat(), origin);
            }
            if entry.may_be_wider || (entry.widens && entry.since_base.is_empty()) {
                let what = format!("{} may be wider than in {base}, and its changes cannot be listed", entry.bundle);
                add(Rule::Wider, self.fails_on_widening, vec![what], None);
            }
            if !matches!(entry.state, State::Current | State::Skipped) {
                let then = if self.repair == UPDATE { "" } else { " and commit the result" };
                let lines = vec![format!("{} {}", entry.bundle, entry.state), format!("run {}{then}", self.repair)];
                let mut origins = entry.changes.changes.iter().filter_map(|it| it.after.as_ref()?.origin.as_ref());
                add(Rule::Bundle, !entry.state.passes(self.strict), lines, origins.find(|it| it.is_project()));
            }
        }
        findings.sort_by_key(|finding| !finding.is_error);
        findings
    }
}
