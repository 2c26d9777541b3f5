//! What `check` found, for people.

use hole_compiler::check::{LeftOut, Report, State, UPDATE};
use hole_compiler::diagnostic::escape;
use hole_compiler::review::diff::{Diff, FileChange};
use hole_compiler::review::policy::Breach;

use crate::ui::plan::{self, markdown};

/// How a report is written in one format.
struct Notation {
    code: fn(&str) -> String,
    changes: fn(&Diff) -> String,
    breaches: fn(&[Breach]) -> String,
    files: fn(&[FileChange]) -> String,
    line_end: &'static str,
}

pub fn text(report: &Report) -> String {
    write(
        report,
        &Notation {
            code: escape,
            changes: plan::changes,
            breaches: plan::breaches,
            files: plan::files,
            line_end: "\n",
        },
    )
}

pub fn markdown(report: &Report) -> String {
    let notation = Notation {
        code: markdown::code,
        changes: markdown::changes,
        breaches: markdown::breaches,
        files: markdown::files,
        line_end: "\n\n",
    };
    format!("### Sandbox\n\n{}", write(report, &notation))
}

fn write(report: &Report, notation: &Notation) -> String {
    findings(report, notation) + &advice(report, &(notation.code)(&report.repair))
}

/// It comes last, where the end of a long log shows it.
fn advice(report: &Report, repair: &str) -> String {
    if report.repair == UPDATE {
        format!("To check this, run {repair} first.\n")
    } else if !report.bundles.iter().all(|entry| entry.state.passes(report.strict)) {
        format!("To repair this, run {repair} and commit the result.\n")
    } else if !report.current {
        format!("The upgrade permits nothing new. To refresh the bundles, run {repair} and commit the result.\n")
    } else {
        String::new()
    }
}

fn findings(report: &Report, notation: &Notation) -> String {
    let Notation { code, changes, breaches, files, line_end: end } = notation;
    let mut out = String::new();
    for entry in &report.bundles {
        out += &format!("{} {}{end}", code(&entry.bundle), entry.state);
        out += &changes(&entry.changes);
        out += &files(&entry.files);
        match entry.left_out {
            LeftOut { changes: 0, files: false, .. } => {}
            LeftOut { changes: 0, .. } => out += &format!("The report is too long for its text diff.{end}"),
            LeftOut { changes, .. } => out += &format!("The report is too long for its changes ({changes}).{end}"),
        }
    }

    for entry in report.bundles.iter().filter(|entry| !entry.obeys_policies()) {
        let place = entry.profile.as_ref().map(|name| format!(", in the profile {}", code(name.as_str())));
        out += &format!("The policy refuses{}:{end}", place.unwrap_or_default());
        out += &match entry.left_out.breaches {
            0 => breaches(&entry.breaches),
            count => format!("The report is too long for these settings ({count}).{end}"),
        };
    }
    if !report.policies.is_empty()
        && report.bundles.iter().all(|it| it.obeys_policies() && it.state != State::Unchecked)
    {
        out += &format!("The settings are within {}.{end}", code(&report.policies.join(", ")));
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
    out + &format!("The sandbox {verdict} than in {base}.{end}")
}
