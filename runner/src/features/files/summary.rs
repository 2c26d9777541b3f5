//! What the user is told when the agent has ended.

use std::path::PathBuf;

use anyhow::Result;
use hole_compiler::bind::files::listed;
use hole_guard::files::journal::Record;

use super::archive::{Archive, Run};
use super::changes::{Changes, How, git_folder};
use super::{carried, held};
use crate::ui;

pub const CARRIED: &str =
    "the index or a commit has other versions of files that your host runs, and git there can put them in place";

pub fn tell(archive: &Archive, run: &Run) -> Result<()> {
    let (changes, held) = (Changes::of(archive, run)?, held::paths(archive)?);
    let (git, files): (Vec<_>, Vec<_>) = changes.list().into_iter().partition(|it| git_folder(&it.path).is_some());
    let has_git = git.iter().any(|it| !it.path.ends_with("index"));
    if has_git || !files.is_empty() || !held.is_empty() {
        let [added, changed, deleted] =
            [How::Added, How::Changed, How::Deleted].map(|how| files.iter().filter(|it| it.how == how).count());
        let git = if has_git { ", and changes in .git" } else { "" };
        let counts = format!("{added} added, {changed} changed, {deleted} deleted, {} held{git}", held.len());
        ui::say(format_args!("hole: files: {counts}; see `hole changes`"));
    }
    let list = |paths: &[PathBuf]| ui::plan::escape_line(&listed(&archive.project, paths));
    if !held.is_empty() {
        ui::say(format_args!("hole: held until `hole accept`: {}", list(&held)));
    }
    let carried = Vec::from_iter(carried::find(&changes)?);
    if !carried.is_empty() {
        ui::warn(format_args!("{CARRIED}: {}", list(&carried)));
    }
    Ok(())
}

/// Why the view last had to refuse a change, if it has.
pub fn refusal(archive: &Archive, run: &Run) -> Option<String> {
    let (key, error) = Record::refusal(&archive.store, &run.id)?;
    let path = archive.store.path(&key).or_else(|| archive.store.held_at(&key).map(|it| it.0)).unwrap_or(key);
    let cause = match error.kind() {
        std::io::ErrorKind::QuotaExceeded => {
            "this run has used up `files.undoLimit`; raise that, or start it again".to_owned()
        }
        _ => format!("{error}; they are kept in hole's home"),
    };
    Some(format!(
        "the agent could not change {}, since its old bytes cannot be saved: {cause}",
        archive.shown(&path).display()
    ))
}
