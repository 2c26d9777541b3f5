//! What `check` found, for people.

use hole_compiler::check::{LeftOut, Report, State, UPDATE};
use hole_compiler::diagnostic::escape;
use hole_compiler::manifest::Drift;
use hole_compiler::review::diff::{Diff, FileChange};

use crate::ui::plan::{self, markdown};

/// How a report is written in one format.
struct Notation {
    code: fn(&str) -> String,
    changes: fn(&Diff) -> String,
    files: fn(&[FileChange]) -> String,
    line_end: &'static str,
}

fn words(state: State) -> &'static str {
    match state {
        State::Current => "is current",
        State::Skipped => "is skipped: it needs personal files",
        State::Missing => "is missing",
        State::Extra => "is extra: the settings give no such bundle",
        State::Drifted(Drift::Stale) => {
            "is stale: the settings, or a file or preset that they name, changed since it was compiled"
        }
        State::Drifted(Drift::Edited) => "was edited: a file in it is changed, missing or extra",
        State::Drifted(Drift::Conflicted) => "has merge conflicts; it is generated, so do not resolve them by hand",
        State::Drifted(Drift::Templates) => "is out of date: only hole's own templates changed, not the settings",
        State::Drifted(Drift::WiderTemplates) => "is out of date: this hole permits more than the one that compiled it",
        State::Drifted(Drift::Newer) => "is from a newer hole, so this one cannot check it",
    }
}

pub fn text(report: &Report) -> String {
    write(report, &Notation { code: escape, changes: plan::changes, files: plan::files, line_end: "\n" })
}

pub fn markdown(report: &Report) -> String {
    let notation =
        Notation { code: markdown::code, changes: markdown::changes, files: markdown::files, line_end: "\n\n" };
    format!("### Sandbox\n\n{}", write(report, &notation))
}

fn write(report: &Report, notation: &Notation) -> String {
    let Notation { code, changes, files, line_end: end } = notation;
    let mut out = String::new();
    for entry in &report.bundles {
        out += &format!("{} {}{end}", code(&entry.bundle), words(entry.state));
        out += &changes(&entry.changes);
        out += &files(&entry.files);
        match entry.left_out {
            LeftOut { changes: 0, files: false, .. } => {}
            LeftOut { changes: 0, .. } => out += &format!("The report is too long for its text diff.{end}"),
            LeftOut { changes, .. } => out += &format!("The report is too long for its changes ({changes}).{end}"),
        }
    }
    let repair = code(&report.repair);
    if report.repair == UPDATE {
        out += &format!("To check this, run {repair} first.{end}");
    } else if !report.bundles.iter().all(|entry| entry.state.passes(report.strict)) {
        out += &format!("To repair this, run {repair} and commit the result.{end}");
    } else if !report.current {
        out += &format!(
            "The upgrade permits nothing new. To refresh the bundles, run {repair} and commit the result.{end}"
        );
    }

    let Some(base) = report.base.as_deref().map(code) else { return out };
    for entry in &report.bundles {
        let name = entry
            .profile
            .as_ref()
            .map_or("every profile".to_owned(), |name| format!("the profile {}", code(name.as_str())));
        if !entry.since_base.is_empty() {
            let place = if report.bundles.len() > 1 { format!(", in {name}") } else { String::new() };
            out += &format!("Since {base}{place}:{end}{}", changes(&entry.since_base));
        }
        if let count @ 1.. = entry.left_out.since_base {
            let verdict = if entry.widens { "wider" } else { "not wider" };
            out +=
                &format!("Since {base}, {name} is {verdict}. The report is too long for its changes ({count}).{end}");
        }
        if entry.may_be_wider {
            out += &format!(
                "The settings changed since {base}, and {} cannot be compared: read it yourself.{end}",
                code(&entry.bundle)
            );
        }
    }
    let verdict = match report.bundles.iter().any(|entry| entry.widens) {
        true => "is wider",
        false if report.widens => "may be wider",
        false => "is not wider",
    };
    out + &format!("The sandbox {verdict} than in {base}.\n")
}
