//! A row for each sandbox, with its long values on lines of their own below it.

use anstyle::Style;
use hole_compiler::diagnostic::escape;
use itertools::Itertools;

use super::entry::Entry;

const HEADINGS: [&str; 11] =
    ["NAME", "STATE", "HEALTH", "AGENT", "UPTIME", "EGRESS", "DOCKER", "LOGIN", "SSH", "BRANCH", "PORTS"];
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

type Row = [String; HEADINGS.len()];

pub(super) fn render(entries: &[Entry]) -> String {
    let (headings, rows) = (HEADINGS.map(str::to_owned), entries.iter().map(row).collect_vec());
    let width = |column: usize| rows.iter().chain([&headings]).map(|row| row[column].chars().count()).max();
    let widths = (0..HEADINGS.len()).filter_map(width).collect_vec();
    let line = |row: &Row| {
        row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).join("  ").trim_end().to_owned()
    };
    let mut text = format!("{BOLD}{}{BOLD:#}\n", line(&headings));
    for (entry, row) in entries.iter().zip(&rows) {
        text += &format!("{}\n", line(row));
        for (name, value) in details(entry) {
            text += &format!("  {DIM}{name:8}  {}{DIM:#}\n", escape(&value));
        }
    }
    text
}

fn row(entry: &Entry) -> Row {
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

fn details(entry: &Entry) -> [(&'static str, String); 3] {
    let workspace = entry.workspace.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
    let settings = entry.settings_files.iter().map(|file| file.display()).join(", ");
    [
        ("project", format!("{}{workspace}", entry.project)),
        ("network", format!("{} ({})", entry.network, entry.subnet)),
        ("settings", if settings.is_empty() { "none".into() } else { settings }),
    ]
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
