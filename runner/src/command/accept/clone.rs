//! `hole accept` for a private workspace: its changes reach the project's work tree, all of them or none.

use std::path::Path;

use anyhow::Result;
use hole_guard::files::Version;
use itertools::Itertools;

use super::super::changes::target::Choice;
use super::super::changes::{clone, show};
use crate::features::files::archive::Archive;
use crate::features::files::changes::How;
use crate::features::files::held::Held;
use crate::features::workspace::arrival::{Arrival, LARGEST_READ, Outcome};
use crate::features::workspace::contents::Content;
use crate::features::workspace::work::Work;
use crate::features::workspace::{fetch, project_folder, service};
use crate::instance::Instance;
use crate::instance::task::{State, Task};
use crate::ui::{self, Exit};

/// More lines than any file that is shown has.
const WHOLE: usize = LARGEST_READ as usize;

pub(super) fn run(instance: &Instance, choice: &Choice, discard: bool) -> Result<Exit> {
    let (project, id) = (project_folder(instance), instance.id());
    if !project.is_dir() {
        let fix = format!("put it back, or run this in any repository: {}", service::fetch_command(instance));
        return Err(ui::hint(format_args!("the project {} is gone", project.display()), fix));
    }
    if let Ok(Some((_, State::Working))) = Task::last(instance) {
        ui::warn(format_args!("the agent in {id} is still at work, so its changes may be half made"));
    }
    let (work, archive) = (clone::read(instance)?, Archive::create(&instance.home, project)?);
    let known = work.files.keys().map(|it| project.join(it)).collect_vec();
    let named = choice.paths(&archive, &known, &format!("was not changed in {id}"))?;
    let is_chosen = |path: &Path| named.iter().any(|it| project.join(path).starts_with(it));
    if discard {
        return drop_changes(&work, choice, &is_chosen);
    }
    let arrival = Arrival::plan(&work, &is_chosen)?;
    if show_conflicts(&arrival)? {
        let fix = format!(
            "change or stash your version and accept again; or join the two by hand, and drop the agent's with \
             `hole accept {id} --discard --file FILE`"
        );
        ui::error(&ui::hint(format_args!("the work of {id} conflicts with yours; nothing was changed"), fix));
        return Ok(Exit::NO);
    }
    let has_held = show_arrivals(&arrival, &archive)?;
    // What was not seen is not accepted.
    ui::finish_output()?;
    if has_held && !choice.is_confirmed("Your host may run or follow what is shown in full. Accept all of this?") {
        return Ok(Exit::NO);
    }
    let fetched = fetch(&work).map_err(|error| error.context("nothing was changed"))?;
    let fetched = fetched.map(|remote| format!("; its branches are {remote}/*")).unwrap_or_default();
    match (arrival.apply(&archive)?, arrival.puts().count()) {
        (Some(_), count) => {
            let files = if count == 1 { "file" } else { "files" };
            ui::say(format_args!("hole: accepted {count} {files} of {id}, uncommitted{fetched}"));
            ui::say(format_args!("hole: `hole undo {id}` takes that back"));
        }
        (None, _) => ui::say(format_args!("hole: {id} has no file that you lack{fetched}")),
    }
    Ok(Exit::FINE)
}

fn show_conflicts(arrival: &Arrival) -> Result<bool> {
    let mut has_any = false;
    for (path, step) in &arrival.steps {
        let Outcome::Conflict(why, marked) = &step.outcome else { continue };
        has_any = true;
        show::named_line("conflict", &show::spelled(path), &format!("  ({})", ui::plan::escape_line(why)));
        if let Some(marked) = marked {
            let marked = arrival.work.contents.version(marked, LARGEST_READ)?;
            show::named_diff(&show::spelled(path), &arrival.hosts_version(path)?, &marked, show::CONTEXT);
        }
    }
    Ok(has_any)
}

/// Says whether any is held. Those come last, next to the question.
fn show_arrivals(arrival: &Arrival, archive: &Archive) -> Result<bool> {
    for (path, step) in &arrival.steps {
        match &step.outcome {
            Outcome::Put(content) => {
                let how = How::between(arrival.on_host(path).stat()?.is_some(), *content != Content::Absent);
                show::named_line(how.word(), &show::spelled(path), "");
            }
            Outcome::LeftOut(why) => ui::warn(format_args!("{} stays out: {why}", show::spelled(path))),
            Outcome::Present | Outcome::Conflict(..) => {}
        }
    }
    let held = arrival.puts().filter(|(_, step, _)| step.is_held).collect_vec();
    for (path, _, content) in &held {
        let (name, id) = (show::spelled(path), arrival.work.instance.id());
        let ours = arrival.work.contents.version(content, LARGEST_READ)?;
        if let Version::Unread(..) = ours {
            let cause = format!("your host may run {name}, and it is too large to show; nothing was changed");
            return Err(ui::hint(cause, format_args!("drop it with `hole accept {id} --discard --file FILE`")));
        }
        let host = arrival.hosts_version(path)?;
        show::named_diff(&name, &host, &ours, WHOLE);
        for file in (Held { path: archive.project.join(path), base: Version::Absent, ours, host }).awakens(archive) {
            ui::data("That makes its folder a repository, and git will obey what is there already:\n");
            show::diff(archive, &file, &Version::Absent, &Version::at(&archive.on_host(&file), 1 << 20)?);
        }
    }
    Ok(!held.is_empty())
}

/// They stay in the workspace, but no longer count as unsaved.
fn drop_changes(work: &Work, choice: &Choice, is_chosen: &dyn Fn(&Path) -> bool) -> Result<Exit> {
    let chosen = work.files.iter().filter(|(path, change)| change.is_pending() && is_chosen(path)).collect_vec();
    if chosen.is_empty() {
        ui::say(format_args!("hole: {} has nothing to drop", work.instance.id()));
        return Ok(Exit::FINE);
    }
    chosen.iter().for_each(|(path, change)| show::named_line(change.how().word(), &show::spelled(path), ""));
    ui::finish_output()?;
    if !choice.is_confirmed("Drop these changes?") {
        return Ok(Exit::NO);
    }
    work.take(chosen.iter().map(|(path, _)| (path.as_path(), None)))?;
    ui::say(format_args!("hole: dropped {}; they no longer count as work to accept or to save", chosen.len()));
    Ok(Exit::FINE)
}
