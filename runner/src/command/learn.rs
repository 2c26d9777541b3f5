//! `hole learn`: edits the allow-list by what the gateway has recorded.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use hole_compiler::bind::network::log_folder;
use hole_compiler::diagnostic::{Scope, escape};
use hole_compiler::learn::{self, Action, Evidence, Step};
use hole_compiler::settings::{Selection, SettingsFile, edit};
use hole_compiler::value::Name;
use itertools::Itertools;

use crate::admission::Records;
use crate::features::network::record::{self, Record};
use crate::project::{self, PolicyArgs, Project, SETTINGS, Settings};
use crate::store::Home;
use crate::ui::Exit;
use crate::{host, ui};

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".", value_hint = clap::ValueHint::DirPath)]
    path: PathBuf,
    /// Drop and narrow what no recorded run used, instead of adding what was needed
    #[arg(long)]
    prune: bool,
    /// Make the edit that is shown. In a terminal, it asks first
    #[arg(long)]
    write: bool,
    /// Edit this profile's allow-list
    #[arg(long, value_name = "NAME")]
    profile: Option<Name>,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args) -> Result<Exit> {
    let (home, dir, profile) = (Home::locate()?, project::locate(&args.path)?, args.profile.as_ref());
    let (path, file) = (project::own_settings_path(&dir, "edit that file yourself")?, settings(&dir)?);
    let selection = Selection { profile: args.profile.clone(), policies: args.policy.named()?, ..Selection::default() };
    let project = Project::load_selected(&home, &dir, selection, host::variables())?;
    let (evidence, sandbox) = (evidence(&home, &dir)?, project.bundle.sandbox());
    let steps = match args.prune {
        true => learn::unused(&evidence, &edit::listed(&file, profile)?, sandbox, &project.policies),
        false => learn::needed(&evidence, sandbox, &project.policies),
    };
    ui::data(table(&steps) + &basis(&evidence, args.prune));

    let added = steps.iter().filter(|step| step.action == Action::Add).map(|step| step.entry.clone()).collect_vec();
    let replaced: BTreeMap<_, _> = (steps.iter())
        .filter_map(
            |step| if let Action::Replace(entries) = &step.action { Some((&step.entry, &entries[..])) } else { None },
        )
        .collect();
    let place = ui::printable(path.strip_prefix(&dir).unwrap_or(&path).display());
    let Some(bytes) = edit::change_allow(&file, profile, &replaced, &added)? else {
        ui::data(format_args!("There is nothing to {} {place}.\n", if args.prune { "drop from" } else { "add to" }));
        return Ok(Exit::FINE);
    };
    if !args.write {
        ui::data(format_args!("With --write, this edit is made to {place}.\n"));
        return Ok(Exit::FINE);
    }
    // What could not be shown is not written.
    ui::finish_output()?;
    let is_seen = ui::can_ask() && std::io::IsTerminal::is_terminal(&std::io::stdout());
    ensure!(
        !ui::is_output_lost() && (!is_seen || ui::confirm(&format!("Make this edit to {place}?"))),
        "nothing was changed"
    );

    let sandboxes = home.lock_sandboxes()?;
    ensure!(settings(&dir)?.text() == file.text(), "{place} has changed meanwhile, so nothing was written");
    project::rewrite(&path, &bytes).and_then(|()| sandboxes.begin_edition())?;
    Records::change_project(&home, &dir, |record| {
        let kept = edit::listed(&SettingsFile::new(Scope::Project, SETTINGS, &bytes).unwrap_or(file), profile);
        record.forget_entries(replaced.keys().copied(), &kept.unwrap_or_default());
        record.accept_entries(added.iter().chain(replaced.values().copied().flatten()).filter(|_| is_seen));
    })?;
    let asks =
        !is_seen && (!added.is_empty() || replaced.iter().any(|(old, new)| new.iter().any(|it| it.host != old.host)));
    ui::say(format_args!(
        "hole: edited {place}{}",
        if asks { "; the next start asks about the new hosts" } else { "" }
    ));
    Ok(Exit::FINE)
}

fn settings(dir: &Path) -> Result<SettingsFile> {
    Ok(Settings::of_project(dir)?.map_or_else(|| SettingsFile::new(Scope::Project, SETTINGS, b""), |it| Ok(it.file))?)
}

fn evidence(home: &Home, dir: &Path) -> Result<Evidence> {
    let mut evidence = Evidence::default();
    for (_, folder) in record::in_project(Path::new(&log_folder(home.as_str(), host::text(dir)?))) {
        let mut record = Record::new(folder);
        evidence.begin_run();
        evidence.has_gaps |= record.has_rotated();
        record.read_each(|verdict| evidence.note(verdict))?;
    }
    let fix = "run the job once with `hole apply -u`; the record of a run is kept for a week";
    ensure!(evidence.runs > 0, ui::hint(format_args!("there is no record of a run in {}", dir.display()), fix));
    Ok(evidence)
}

/// Every step, however many: nothing is written unseen.
fn table(steps: &[Step]) -> String {
    let rows =
        steps.iter().sorted_by_key(|step| step.action == Action::Leave).map(|Step { entry, action, remarks }| {
            let (label, outcome) = match action {
                Action::Add => ("add", None),
                Action::Leave => ("left out", None),
                Action::Replace(entries) if entries.is_empty() => ("drop", Some("not used".to_owned())),
                Action::Replace(entries) => ("narrow", Some(format!("to {}", entries.iter().join(", ")))),
            };
            (label, entry.to_string(), escape(&outcome.iter().chain(remarks).join("; ")))
        });
    let rows = rows.collect_vec();
    let width = rows.iter().map(|(_, entry, _)| entry.len().min(48)).max().unwrap_or_default();
    rows.iter().map(|(label, entry, why)| format!("  {label:8}  {entry:width$}  {why}\n")).collect()
}

fn basis(Evidence { runs, span, has_gaps, .. }: &Evidence, prune: bool) -> String {
    let day = |time: &str| escape(time.split('T').next().unwrap_or(time));
    let span = span.iter().flat_map(|(first, last)| [day(first), day(last)]).dedup().join(" to ");
    let mut text = format!("This rests on {runs} recorded run{}", if *runs == 1 { "" } else { "s" });
    text += &if span.is_empty() { ".".to_owned() } else { format!(" ({span}).") };
    if *has_gaps {
        text += " A record was too long to be kept whole, so a host may be missing.";
    }
    text + if prune { " Work that they did not do may need more.\n" } else { "\n" }
}
