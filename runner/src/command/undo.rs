//! `hole undo`: puts back what a run changed.

use std::path::Path;

use anyhow::Result;
use hole_compiler::view::Rules;
use hole_guard::files::Kind;
use itertools::Itertools;

use super::changes::show;
use super::changes::target::{Choice, Target};
use crate::features::files::changes::{Changes, git_folder};
use crate::features::files::undo::{Step, Undo};
use crate::ui::{self, Exit};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// An earlier run, by the id that `hole changes` lists
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    #[command(flatten)]
    choice: Choice,
}

pub fn run(args: Args) -> Result<Exit> {
    let subject = args.target.find()?;
    let run = subject.as_ref().map(|it| it.run(args.run.as_deref())).transpose()?.flatten();
    let Some((subject, run)) = subject.zip(run) else {
        let fix = "a run's old bytes are kept for a week; `hole changes` lists the runs, for --run";
        return Err(ui::hint("there is no run to undo", fix));
    };
    if run.is_direct {
        let cause = format!("the run {} had plain mounts, so nothing of it was saved", run.id);
        return Err(ui::hint(cause, "`hole changes` lists the runs before it"));
    }
    let (archive, changes) = (&subject.archive, Changes::of(&subject.archive, &run)?);
    let known = changes.record.entries.keys().filter_map(|key| Some(changes.spot(key)?.0)).collect_vec();
    let named = args.choice.paths(archive, &known, "was not changed by that run")?;
    let undo = Undo::plan(&changes, &|path| named.iter().any(|it| path.starts_with(it)))?;

    print(&changes, &undo);
    ui::finish_output()?;
    let exit = if undo.spared.is_empty() { Exit::FINE } else { Exit::NO };
    if undo.steps.is_empty() {
        let hint = if subject.runs().len() > 1 { "; `hole changes` lists the other runs" } else { "" };
        ui::say(format_args!("hole: there is nothing to put back of the run {}{hint}", run.id));
        return Ok(exit);
    }
    if !args.choice.is_confirmed(&format!("Undo this of the run {}?", run.id)) {
        return Ok(Exit::NO);
    }
    let (own, failures) = undo.apply()?;
    failures.iter().for_each(ui::error);
    let spared =
        Some(undo.spared.len()).filter(|it| *it > 0).map(|it| format!(", but for {it} spared")).unwrap_or_default();
    let what = if named == [Path::new("/")] { "the run" } else { "that part of the run" };
    ui::say(format_args!("hole: undid {what} {}{spared}; `hole undo --run {}` takes that back", run.id, own.id));
    Ok(if failures.is_empty() { exit } else { Exit::NO })
}

fn print(changes: &Changes, undo: &Undo) {
    let archive = changes.archive;
    let is_folder = |step: &Step| step.was().or(step.now.map(|it| it.kind())) == Some(Kind::Folder);
    let rules = Rules::new(&changes.run.policy).ok();
    let is_build_output = |folder: &Path| {
        let then = changes.run.project.join(archive.shown(folder));
        rules.as_ref().is_some_and(|it| it.place(&then, &|_| false).is_build_output())
    };
    let (held, on_host): (Vec<_>, Vec<_>) = undo.steps.iter().partition(|it| it.is_held);
    for (folder, steps) in &on_host.into_iter().chunk_by(|it| git_folder(&it.path)) {
        let word = |step: &Step| if step.was().is_some() { "restore" } else { "remove" };
        if let Some(folder) = folder {
            show::line(steps.map(word).max().unwrap_or_default(), archive, folder, "");
            continue;
        }
        for step in steps {
            let first =
                step.entry.first.as_ref().and_then(|it| it.bytes).map(|it| archive.locate(&changes.record.bytes(it)));
            let remark = match first.filter(|it| it.exists()) {
                Some(first) => {
                    format!("  (as the host wrote it during the run; its bytes before that are in {})", first.display())
                }
                None if is_folder(step) && step.was().is_none() => "/  (if that leaves it empty)".to_owned(),
                None if is_folder(step) && is_build_output(&step.path) => {
                    "/  (empty: build output is not saved)".to_owned()
                }
                None => if is_folder(step) { "/" } else { "" }.to_owned(),
            };
            show::line(word(step), archive, &step.path, &remark);
        }
    }
    for path in held.into_iter().filter(|it| !is_folder(it)).map(|it| &it.path).sorted().dedup() {
        show::line("revert", archive, path, "  (the held change)");
    }
    undo.spared.iter().for_each(|(path, why)| show::line("spare", archive, path, &format!("  ({why})")));
}
