//! A row for each sandbox, with its long values on lines of their own below it.

use std::io::Write;

use anstyle::Style;
use anyhow::Result;
use hole_compiler::diagnostic::escape;
use itertools::Itertools;
use jiff::Timestamp;
use tabwriter::TabWriter;

use super::entry::{Entry, TaskEntry};
use crate::instance::task::State;
use crate::ui::Exit;

const HEADINGS: [&str; 11] =
    ["NAME", "STATE", "HEALTH", "AGENT", "UPTIME", "EGRESS", "DOCKER", "LOGIN", "SSH", "BRANCH", "PORTS"];
const MOST_REFUSALS_NAMED: usize = 3;
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

pub(super) fn render(entries: &[Entry]) -> Result<String> {
    let mut table = TabWriter::new(Vec::new()).minwidth(0);
    for row in [HEADINGS.map(str::to_owned)].into_iter().chain(entries.iter().map(row)) {
        writeln!(table, "{}", row.join("\t"))?;
    }
    let table = String::from_utf8(table.into_inner()?)?;
    let mut lines = table.lines();
    let mut text = format!("{BOLD}{}{BOLD:#}\n", lines.next().unwrap_or_default());
    for (entry, line) in entries.iter().zip(lines) {
        text += &format!("{line}\n");
        for (name, value) in details(entry) {
            text += &format!("  {DIM}{name:8}  {}{DIM:#}\n", escape(&value));
        }
    }
    Ok(text)
}

fn row(entry: &Entry) -> [String; HEADINGS.len()] {
    let profile = entry.profile.as_ref().map(|profile| format!(":{profile}")).unwrap_or_default();
    let is_missing = entry.state == "running" && entry.ssh_key_loaded == Some(false);
    [
        Some(entry.id.clone()),
        Some(entry.state.into()),
        entry.health.clone(),
        Some(format!("{}{profile}", entry.agent)),
        entry.uptime_seconds.map(uptime),
        entry.egress.map(Into::into),
        entry.docker.map(yes_or_no),
        entry.logged_in.map(yes_or_no),
        entry.ssh.map(|ssh| if is_missing { format!("{ssh} (not loaded)") } else { ssh.into() }),
        entry.branch.clone(),
        Some(entry.ports.iter().join(",")),
    ]
    .map(|cell| cell.filter(|text| !text.is_empty()).map_or("-".into(), |text| escape(&text)))
}

fn details(entry: &Entry) -> impl Iterator<Item = (&'static str, String)> {
    let workspace = entry.workspace.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
    let settings = entry.settings_files.iter().map(|file| file.display()).join(", ");
    [
        ("project", format!("{}{workspace}", entry.project)),
        ("network", format!("{} ({})", entry.network, entry.subnet)),
        ("settings", if settings.is_empty() { "none".into() } else { settings }),
        ("task", work(entry)),
    ]
    .into_iter()
    .filter(|(_, value)| !value.is_empty())
}

fn work(entry: &Entry) -> String {
    let files = entry.files_changed.filter(|count| *count > 0 || entry.task.is_some());
    let files = files.map(|count| format!("{count} file{} changed", if count == 1 { "" } else { "s" }));
    let (named, more) = entry.refused.split_at(entry.refused.len().min(MOST_REFUSALS_NAMED));
    let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
    let refused = (!named.is_empty()).then(|| format!("refused {}{more}", named.join(", ")));
    [entry.task.as_ref().map(task), files, refused].into_iter().flatten().join("; ")
}

fn task(task: &TaskEntry) -> String {
    let between = |from: Timestamp, to: Timestamp| uptime(to.duration_since(from).as_secs().max(0));
    let now = Timestamp::now();
    match task.shown {
        State::Working => {
            let left = task.deadline.map(|deadline| format!(", {} left", between(now, deadline)));
            format!("working for {}{}", between(task.started, now), left.unwrap_or_default())
        }
        State::Finished { code, at } => format!("finished with {code}, {} ago", between(at, now)),
        State::TimedOut { at } => format!("timed out with {}, {} ago", Exit::TIMED_OUT.0, between(at, now)),
        State::Interrupted { at: Some(at) } => format!("interrupted {} ago", between(at, now)),
        State::Interrupted { at: None } => "interrupted".into(),
    }
}

fn yes_or_no(answer: bool) -> String {
    if answer { "yes" } else { "no" }.into()
}

fn uptime(seconds: i64) -> String {
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{minutes}m"),
        3600..86_400 => format!("{hours}h{:02}m", minutes % 60),
        _ => format!("{}d{:02}h", hours / 24, hours % 24),
    }
}
