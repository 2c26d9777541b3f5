//! `hole changes`: what a run added, changed and deleted, and all that is held.

pub mod clone;
pub mod show;
pub mod target;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_guard::files::Version;
use itertools::Itertools;
use serde_json::json;

use crate::features::files::archive::Archive;
use crate::features::files::carried;
use crate::features::files::changes::{Change, Changes, git_folder};
use crate::features::files::held::{self, Held};
use crate::features::files::summary::CARRIED;
use crate::ui::{self, Exit};
use target::{Subject, Target};

const LARGEST_SHOWN: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// An earlier run, by the id that this command lists
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Show the lines that differ
    #[arg(long, conflicts_with = "json")]
    diff: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    if let Some(instance) = args.target.private_workspace()?.filter(|_| args.run.is_none()) {
        return clone::run(&instance, args.diff, args.json);
    }
    let subject = args.target.find()?;
    let has_private = !args.json && args.run.is_none() && args.target.mention_private_workspaces("changes")?;
    let tell_of_nothing = || {
        if !has_private {
            ui::say("hole: no sandbox has had this project in the last week, and nothing is held");
        }
    };
    let Some(subject) = subject else {
        match args.json {
            true => {
                ui::data(ui::plan::json(&json!({"run": null, "changes": [], "held": [], "carried": [], "runs": []}))?)
            }
            false => tell_of_nothing(),
        }
        return Ok(Exit::FINE);
    };
    let (archive, run) = (&subject.archive, subject.run(args.run.as_deref())?);
    let changes = run.as_ref().map(|run| Changes::of(archive, run)).transpose()?;
    let list = changes.iter().flat_map(Changes::list).collect_vec();
    let carried = changes.as_ref().map(carried::find).transpose()?.unwrap_or_default();
    let held = held::paths(archive)?;
    if args.json {
        return print_json(&subject, changes.as_ref(), &list, &held, &carried).map(|()| Exit::FINE);
    }

    if let Some(changes) = &changes {
        let what = match (changes.run.is_direct, list.is_empty()) {
            (true, _) => " had plain mounts, so nothing is known of its changes",
            (_, true) => " changed no file",
            _ => ":",
        };
        ui::data(format_args!("The run {} of {}{what}\n", changes.run.id, changes.run.by));
        print_changes(changes, &list, args.diff);
    }
    if !held.is_empty() {
        ui::data("Held until `hole accept`:\n");
    }
    for path in &held {
        let held = Held::read(archive, path)?;
        let remark = held.result(archive).err().map(|why| format!("  ({})", ui::plan::escape_line(&why)));
        show::line(held.how().word(), archive, path, &remark.unwrap_or_default());
        if args.diff {
            show::diff(archive, path, &held.base, &held.ours);
        }
    }
    if !carried.is_empty() {
        ui::data(format_args!("Note that {CARRIED}:\n"));
        carried.iter().for_each(|path| show::line("carried", archive, path, ""));
    }
    let others =
        subject.runs().into_iter().rev().filter(|it| run.as_ref().is_none_or(|run| run.id != it.id)).collect_vec();
    if !others.is_empty() {
        ui::data("Other runs, for --run:\n");
        others.iter().for_each(|it| ui::data(format_args!("  {}  {}\n", it.id, it.by)));
    } else if changes.is_none() && held.is_empty() {
        tell_of_nothing();
    }
    Ok(Exit::FINE)
}

fn print_changes(changes: &Changes, list: &[Change], with_diff: bool) {
    let (archive, holders) = (changes.archive, if with_diff { changes.holders() } else { Vec::new() });
    for (folder, group) in &list.iter().chunk_by(|it| git_folder(&it.path)) {
        let group = group.collect_vec();
        if let Some(folder) = folder.filter(|it| group.iter().any(|change| change.path != *it || change.is_folder)) {
            let how = group.iter().map(|it| it.how).all_equal_value().map_or("changed", |how| how.word());
            let is_whole = changes.record.entries.contains_key(&archive.store.key(folder));
            show::line(
                if is_whole { how } else { "changed" },
                archive,
                folder,
                &format!("/  ({} of git's own files)", group.len()),
            );
            continue;
        }
        for Change { path, how, is_folder, entry } in group {
            show::line(how.word(), archive, path, if *is_folder { "/" } else { "" });
            if with_diff && !is_folder {
                let now = Version::at(&archive.on_host(path), LARGEST_SHOWN).unwrap_or(Version::Unread(0, 0));
                show::diff(archive, path, &changes.old_version(entry, &holders, LARGEST_SHOWN), &now);
            }
        }
    }
}

fn print_json(
    subject: &Subject,
    changes: Option<&Changes>,
    list: &[Change],
    held: &[PathBuf],
    carried: &BTreeSet<PathBuf>,
) -> Result<()> {
    let archive: &Archive = &subject.archive;
    let name = |path: &Path| archive.shown(path).to_string_lossy().into_owned();
    let run = |it: &crate::features::files::archive::Run| json!({"id": it.id, "by": it.by, "started": it.started, "direct": it.is_direct});
    let change = |it: &Change| json!({"path": name(&it.path), "change": it.how, "folder": it.is_folder, "git": git_folder(&it.path).is_some()});
    let held = held.iter().map(|path| {
        Held::read(archive, path)
            .map(|it| json!({"path": name(path), "change": it.how(), "conflict": it.result(archive).err()}))
    });
    ui::data(ui::plan::json(&json!({
        "run": changes.map(|it| run(it.run)),
        "changes": list.iter().map(change).collect_vec(),
        "held": held.collect::<Result<Vec<_>>>()?,
        "carried": carried.iter().map(|it| name(it)).collect_vec(),
        "runs": subject.runs().iter().map(run).collect_vec(),
    }))?);
    Ok(())
}
