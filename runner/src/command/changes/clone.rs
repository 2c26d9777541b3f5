//! `hole changes` for a private workspace: the difference from its start to its work tree.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::{LARGEST_SHOWN, show};
use crate::features::workspace::arrival::{Arrival, Outcome};
use crate::features::workspace::service;
use crate::features::workspace::work::{Change, Work};
use crate::instance::Instance;
use crate::ui::{self, Exit};

pub fn read(instance: &Instance) -> Result<Work> {
    let work = Work::read(instance)?;
    if work.has_lost_its_start() {
        ui::warn(format_args!("{} no longer knows what it started from, so all of its files look new", instance.id()));
    } else if let Some(commit) = work.unmerged_start() {
        let (id, fetch) = (instance.id(), service::fetch_command(instance));
        let cause = format!("the changes of {id} count from the commit {commit:.12}, which your HEAD does not have");
        ui::warn_of(&ui::hint(cause, format_args!("to get the work before that too, run `{fetch}` and merge it")));
    }
    Ok(work)
}

pub(super) fn run(instance: &Instance, with_diff: bool, as_json: bool) -> Result<Exit> {
    let work = read(instance)?;
    // The work must stay in sight when the project is gone, or its settings are broken.
    let arrival = (!work.files.is_empty()).then(|| Arrival::plan(&work, &|_| true).inspect_err(ui::warn_of).ok());
    let step = |path: &Path| arrival.as_ref()?.as_ref()?.steps.get(path);
    if as_json {
        let changes = work.files.iter().map(|(path, change)| {
            let (conflict, left_out) = match step(path).map(|it| &it.outcome) {
                Some(Outcome::Conflict(why, _)) => (Some(why), None),
                Some(Outcome::LeftOut(why)) => (None, Some(why)),
                _ => (None, None),
            };
            let is_held = left_out.is_none() && step(path).is_some_and(|it| it.is_held);
            json!({
                "path": path.to_string_lossy(), "change": change.how(), "folder": false, "git": false,
                "accepted": !change.is_pending(), "held": is_held, "conflict": conflict, "leftOut": left_out,
            })
        });
        let changes = changes.collect_vec();
        let held = changes.iter().filter(|it| it["held"] == true).collect_vec();
        let all = json!({"run": null, "changes": changes, "held": held, "carried": [], "runs": []});
        ui::data(ui::plan::json(&all)?);
        return Ok(Exit::FINE);
    }
    let what = if work.files.is_empty() { " has changed no file" } else { ", since its start:" };
    ui::data(format_args!("The sandbox {}{what}\n", instance.id()));
    work.only_commits().inspect(|it| ui::say(format_args!("hole: {}", ui::printable(it))));
    for (path, change) in &work.files {
        let remark = match step(path).map(|it| (&it.outcome, it.is_held)) {
            Some((Outcome::Conflict(why, _), _)) => format!("  (conflict: {})", ui::plan::escape_line(why)),
            Some((Outcome::LeftOut(why), _)) => format!("  (stays out: {why})"),
            Some((Outcome::Put(_), true)) => "  (held: `hole accept` shows it and asks)".to_owned(),
            Some((Outcome::Put(_), false)) => String::new(),
            Some((Outcome::Present, _)) | None => taken(change).to_owned(),
        };
        show::named_line(change.how().word(), &show::spelled(path), &remark);
        if with_diff {
            let [old, new] = [change.before(), &change.now].map(|it| work.contents.version(it, LARGEST_SHOWN));
            show::named_diff(&show::spelled(path), &old?, &new?, show::CONTEXT);
        }
    }
    Ok(Exit::FINE)
}

fn taken(change: &Change) -> &'static str {
    match &change.taken {
        Some(taken) if !change.is_pending() && taken.merge.is_none() => "  (discarded)",
        Some(_) if !change.is_pending() => "  (accepted)",
        _ => "",
    }
}
