//! The plan and its changes for people, drawn from the data that `--json` prints.
//!
//! Every text that came from a project passes through `escape` on its way out.

pub mod markdown;
mod table;
pub mod trust;

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use hole_compiler::diagnostic::{Origin, Scope, escape, escape_controls, redact_setting};
use hole_compiler::manifest::MANIFEST;
use hole_compiler::plan::{Plan, Since};
use hole_compiler::review::diff::{Change, Diff, Effect, FileChange};
use hole_compiler::review::policy::Breach;
use hole_compiler::review::statement::{Kind, Section, Statement};
use hole_compiler::settings::is_inherited;
use itertools::Itertools;
use table::{Row, Table};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

/// More statements of one kind from one file than this are listed under the file, without their lines.
const TRACED_BY_LINE: usize = 12;

pub fn plan(plan: &Plan) -> String {
    let target = &plan.target;
    let profile = target.profile.as_ref().map(|name| format!(", profile {name},")).unwrap_or_default();
    let mut out = format!("{BOLD}{}{profile} in {}{BOLD:#}\n", target.agent, escape(&target.project));

    let sections =
        [("Sees", Section::Sees), ("Reaches", Section::Reaches), ("Runs", Section::Runs)].map(|(title, section)| {
            (title, rows(plan.statements.iter().filter(|statement| statement.kind.section() == section)))
        });
    let table = Table::fitting(sections.iter().flat_map(|(_, rows)| rows));
    for (title, rows) in &sections {
        heading(&mut out, title);
        table.write(&mut out, rows);
        if rows.is_empty() {
            out.push_str("  nothing\n");
        }
    }

    heading(&mut out, "Privileged containers");
    let containers = plan.containers.iter().filter(|it| !it.privileges.is_empty()).map(|container| Row {
        style: Style::new(),
        label: container.name.clone(),
        items: container.privileges.clone(),
        source: container.starts.to_owned(),
        remarks: Vec::new(),
    });
    let containers = containers.collect_vec();
    Table::fitting(&containers).write(&mut out, &containers);

    let machine = &plan.machine;
    let remarks = [
        (Style::new(), "", &machine.notes),
        (YELLOW, "warning: ", &machine.warnings),
        (RED, "error: ", &machine.errors),
    ];
    if remarks.iter().any(|(_, _, lines)| !lines.is_empty()) {
        heading(&mut out, "This machine adds");
        for (style, prefix, lines) in remarks {
            out.extend(lines.iter().map(|line| format!("  {style}{prefix}{style:#}{}\n", escape(line))));
        }
    }
    let others = match plan.statements.iter().any(|statement| statement.origin.as_ref().is_some_and(is_inherited)) {
        true if plan.policy.files.is_empty() => "Enclosing projects and your own settings and flags",
        true => "Enclosing projects, the policy and your own settings and flags",
        false if plan.policy.files.is_empty() => "Your own settings and flags",
        false => "The policy and your own settings and flags",
    };
    if !plan.personal.is_empty() {
        heading(&mut out, &format!("{others} add"));
        out += &changes(&plan.personal);
    }
    if let Some(last) = &plan.last_apply {
        since(&mut out, plan, last);
    }

    if !plan.policy.breaches.is_empty() {
        heading(&mut out, "The policy refuses");
        out += &breaches(&plan.policy.breaches);
    }

    let _ = writeln!(out, "\n{BOLD}Digest{BOLD:#}   {}", plan.digest);
    match &plan.project_digest {
        Some(digest) if *digest == plan.digest => {}
        Some(digest) => drop(writeln!(out, "{BOLD}Project{BOLD:#}  {digest} (without {})", others.to_lowercase())),
        None => drop(writeln!(out, "{BOLD}Project{BOLD:#}  no bundle of its own: it needs your settings or files")),
    }
    if !plan.policy.files.is_empty() {
        let _ = writeln!(out, "{BOLD}Policy{BOLD:#}   {}", escape(&plan.policy.files.join(", ")));
    }
    if !plan.trust.is_empty() && plan.policy.breaches.is_empty() {
        let asked = plan.trust.asks.iter().map(|ask| ask.statement.kind.about().setting.to_owned());
        let dropped = plan.trust.dropped.iter().map(|guard| format!("less {}", guard.kind.about().setting));
        let _ = writeln!(
            out,
            "{YELLOW}Trust{YELLOW:#}    apply will ask about {}",
            asked.chain(dropped).unique().join(", ")
        );
    }
    out
}

fn since(out: &mut String, plan: &Plan, last: &Since) {
    if !plan.has_changes() {
        return heading(out, "No changes since the last apply");
    }
    match &last.profile {
        profile if *profile == plan.target.profile => heading(out, "Changes since the last apply"),
        Some(name) => heading(out, &format!("Changes since the last apply, which had the profile {name}")),
        None => heading(out, "Changes since the last apply, which had no profile"),
    }
    out.push_str(&changes(&last.changes));
    if last.changes.is_empty() {
        let paths = last.files.iter().map(|file| escape(&file.path)).join(", ");
        let _ = writeln!(out, "  none in meaning; --diff shows the text of {paths}");
    }
}

fn heading(out: &mut String, title: &str) {
    let _ = writeln!(out, "\n{BOLD}{title}{BOLD:#}");
}

/// A row for each run of statements that have kind and source in common.
fn rows<'a>(statements: impl Iterator<Item = &'a Statement>) -> Vec<Row> {
    let file =
        |statement: &'a Statement| statement.origin.as_ref().map(|at| (at.scope, &at.file, &at.profile, &at.via));
    let line = |statement: &Statement| {
        statement.origin.as_ref().filter(|at| at.scope != Scope::BuiltIn).map_or(0, |at| at.line)
    };
    let mut rows: Vec<Row> = Vec::new();
    let mut previous = None;
    // Scripts are listed in the order in which they run.
    let statements = statements.sorted_by_key(|statement| {
        (statement.kind, statement.content().is_none().then(|| (file(statement), line(statement))))
    });
    for ((kind, _), statements) in &statements.chunk_by(|statement| (statement.kind, file(statement))) {
        let statements = statements.collect_vec();
        let by_line = statements.len() <= TRACED_BY_LINE;
        for group in statements.chunk_by(|a, b| !by_line || line(a) == line(b)) {
            let is_one_line = group.iter().map(|statement| line(statement)).all_equal();
            let origin =
                group[0].origin.clone().map(|at| Origin { line: if is_one_line { line(group[0]) } else { 0 }, ..at });
            let is_loud = kind == Kind::Unrestricted || kind == Kind::SetupHost || kind == Kind::CleanupHost;
            let label = kind.about().label;
            rows.push(Row {
                style: if is_loud { RED } else { Style::new() },
                label: if previous.replace(label) == Some(label) { String::new() } else { label.to_owned() },
                items: group.iter().map(|statement| statement.words.clone()).collect(),
                source: origin.as_ref().map(Origin::to_string).unwrap_or_default(),
                remarks: group.iter().filter_map(|it| Some(format!("{}: {}", it.subject, it.caution?))).collect(),
            });
        }
    }
    rows
}

fn origin_words(statement: &Statement) -> String {
    // A bundle keeps no lines, and every statement of it would name this file.
    statement.origin.as_ref().filter(|origin| *origin.file != *MANIFEST).map(Origin::to_string).unwrap_or_default()
}

/// A line for each change: its effect, what came or went, and where it is or was written.
pub fn changes(diff: &Diff) -> String {
    let rows = diff.changes.iter().map(|change| {
        let (sign, words) = change_words(change);
        let statement = change.statement();
        let (style, effect) = effect_words(change.effect);
        let source = origin_words(statement);
        Row {
            style,
            label: format!("{effect:8}  {sign} {}", statement.kind.about().label),
            items: vec![words],
            source: if change.after.is_none() && !source.is_empty() { format!("was {source}") } else { source },
            remarks: change.remarks(),
        }
    });
    let rows = rows.collect_vec();
    let mut out = String::new();
    Table::fitting(&rows).write(&mut out, &rows);
    out
}

/// A line for each, with where it is written, and below it the policy's line.
pub fn breaches(breaches: &[Breach]) -> String {
    let rows = breaches.iter().map(|breach| {
        let (sign, words) = breach_words(breach);
        Row {
            style: RED,
            label: format!("{sign} {}", breach.change.statement().kind.about().setting),
            items: vec![words],
            source: breach.change.after.as_ref().map(origin_words).unwrap_or_default(),
            remarks: breach.remarks(),
        }
    });
    let (rows, mut out) = (rows.collect_vec(), String::new());
    Table::fitting(&rows).write(&mut out, &rows);
    out
}

fn breach_words(Breach { change, .. }: &Breach) -> (&'static str, String) {
    match (&change.before, &change.after) {
        (Some(most), Some(after)) if most.words != after.words => {
            ("has", format!("{}; at most {}", after.words, most.words))
        }
        (_, Some(after)) => ("has", after.words.clone()),
        _ => ("lacks", change.statement().words.clone()),
    }
}

fn effect_words(effect: Effect) -> (Style, &'static str) {
    match effect {
        Effect::Wider => (RED, "wider"),
        Effect::Narrower => (GREEN, "narrower"),
        Effect::Neutral => (DIM, "neutral"),
    }
}

fn change_words(change: &Change) -> (char, String) {
    match (&change.before, &change.after) {
        (Some(before), Some(after)) if escape(&before.words) == escape(&after.words) => {
            ('~', format!("{} (edited)", after.words))
        }
        (Some(before), Some(after)) => ('~', format!("{}, was {}", after.words, before.words)),
        (Some(before), None) => ('-', before.words.clone()),
        (None, _) => ('+', change.statement().words.clone()),
    }
}

/// One sentence that counts the changes.
pub fn summary(diff: &Diff) -> String {
    let counts = diff.changes.iter().map(|change| effect_words(change.effect).1).dedup_with_count();
    match counts.map(|(count, effect)| format!("{count} {effect}")).join(", ") {
        counts if counts.is_empty() => "No change in what the sandbox permits.".to_owned(),
        counts if diff.widens() => format!("The sandbox is wider: {counts}."),
        counts => format!("The sandbox is not wider: {counts}."),
    }
}

/// The text diffs of files.
pub fn files(files: &[FileChange]) -> String {
    files.iter().map(|file| unified(&file.text, "")).collect()
}

fn unified(diff: &str, indent: &str) -> String {
    let lines = diff.split_terminator('\n').enumerate().map(|(number, line)| {
        let style = match line.chars().next() {
            _ if number < 2 => BOLD,
            Some('+') => GREEN,
            Some('-') => RED,
            Some('@') => DIM,
            _ => Style::new(),
        };
        format!("{indent}{style}{}{style:#}\n", escape_line(line))
    });
    lines.collect()
}

/// A line of a file, safe to print. Its tabs stay.
pub fn escape_line(line: &str) -> String {
    line.split('\t').map(escape_controls).join("\t")
}

/// JSON in which no character can steer a terminal, and only the text of a file can hold the credential of a URL.
pub fn json(data: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut out = String::new();
    let is_file = |line: &str| line.trim_start().starts_with("\"text\": ");
    let text = serde_json::to_string_pretty(data)?;
    let text = text.lines().map(|line| if is_file(line) { line.to_owned() } else { redact_setting(line) }).join("\n");
    for character in text.chars() {
        if character <= '~' || escape_controls(character.encode_utf8(&mut [0; 4])).starts_with(character) {
            out.push(character);
        } else {
            out.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    Ok(out + "\n")
}

/// How `diff` prints.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// For a pull request comment
    Markdown,
    Json,
}
