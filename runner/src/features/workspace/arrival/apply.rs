//! Makes the planned changes to the project: all of them, or none.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hole_compiler::view::Policy;
use hole_guard::files::journal::{Harm, Journal, Stamp};
use hole_guard::files::{Kind, Spot, Stat};

use super::super::contents::Content;
use super::super::project_folder;
use super::{Arrival, Outcome, Step};
use crate::features::files::archive::{Archive, Run};
use crate::features::files::changes::Changes;
use crate::features::files::undo::Undo;
use crate::ui;

impl Arrival<'_> {
    /// Gives the run that `hole undo` takes back, if a file had to change.
    pub fn apply(&self, archive: &Archive) -> Result<Option<Run>> {
        let taken = self.steps.iter().filter(|(_, it)| matches!(it.outcome, Outcome::Put(_) | Outcome::Present));
        let take = || self.work.take(taken.clone().map(|(path, step)| (*path, step.merge.clone())));
        if self.puts().next().is_none() {
            return take().map(|()| None);
        }
        let (run, mut journal) = archive.begin_own(&Run::accepting(self.work.instance.id()), Policy::default())?;
        let done = archive.store.lock().map_err(Into::into).and_then(|_alone| self.write(archive, &mut journal));
        let Err(error) = done.and_then(|()| take()) else { return Ok(Some(run)) };
        Err(match take_back(archive, &run) {
            Ok(()) => error.context("nothing was changed"),
            Err(second) => ui::hint(
                format_args!("{error:#}; and what had arrived could not all be taken back: {second:#}"),
                format_args!("mend that, then run `hole undo --run {}`, or accept again", run.id),
            ),
        })
    }

    pub fn puts(&self) -> impl Iterator<Item = (&Path, &Step, &Content)> {
        self.steps.iter().filter_map(|(path, step)| match &step.outcome {
            Outcome::Put(content) => Some((*path, step, content)),
            _ => None,
        })
    }

    fn write(&self, archive: &Archive, journal: &mut Journal) -> Result<()> {
        let spot = |path: &Path| archive.on_host(&project_folder(&self.work.instance).join(path));
        for (path, step, _) in self.puts() {
            let is_as_seen = Stamp::of(spot(path).stat()?.as_ref()) == Stamp::of(step.seen.as_ref());
            ensure!(is_as_seen, "{} was changed just now; accept again", path.display());
        }
        // What is deleted may be in the way of what is added.
        let (deleted, others): (Vec<_>, Vec<_>) = self.puts().partition(|it| *it.2 == Content::Absent);
        for (path, ..) in &deleted {
            remove(journal, &spot(path), Kind::File).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        for (path, step, content) in others {
            let replaced = step.seen.filter(|it| !it.is_folder());
            (self.put(journal, &spot(path), replaced, content))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        for (path, ..) in deleted {
            for folder in path.ancestors().skip(1).filter(|it| it.file_name().is_some()).map(spot) {
                if folder.stat()?.is_some_and(|it| it.is_folder()) && remove(journal, &folder, Kind::Folder).is_err() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn put(&self, journal: &mut Journal, spot: &Spot, replaced: Option<Stat>, content: &Content) -> Result<()> {
        make_parents(journal, spot)?;
        match spot.stat()? {
            Some(stat) if stat.is_folder() => {
                spot.walk()?.iter().rev().try_for_each(|(name, _)| remove(journal, &spot.join(name), Kind::Folder))?;
                remove(journal, spot, Kind::Folder)?;
            }
            stat => ensure!(stat.is_some() == replaced.is_some(), "another spelling of its name has just arrived"),
        }
        let make = |new: &Spot| match content {
            Content::File { bytes, executable } => {
                let mut file = new.create(if *executable { 0o777 } else { 0o666 })?;
                io::copy(&mut self.work.contents.open(bytes)?, &mut file)?;
                let Some(old) = replaced.filter(|it| it.kind() == Kind::File) else { return Ok(()) };
                file.set_permissions(Permissions::from_mode(mode(old.mode & 0o777, *executable)))
            }
            Content::Link(target) => new.make_link(target),
            Content::Absent => Ok(()),
        };
        Ok(journal.change(spot, Harm::Unlinks, || spot.replace(make))?)
    }
}

fn mode(old: u32, executable: bool) -> u32 {
    match (old & 0o100 != 0, executable) {
        (false, true) => old | (old & 0o444) >> 2,
        (true, false) => old & 0o666,
        _ => old,
    }
}

fn remove(journal: &mut Journal, spot: &Spot, kind: Kind) -> io::Result<()> {
    journal.change(spot, Harm::Unlinks, || spot.remove(kind))
}

fn make_parents(journal: &mut Journal, spot: &Spot) -> io::Result<()> {
    let Some(parent) = spot.parent().filter(|it| it.path.file_name().is_some()) else { return Ok(()) };
    if parent.stat()?.is_none() {
        make_parents(journal, &parent)?;
        journal.change(&parent, Harm::None, || parent.make_folder(0o777))?;
    }
    Ok(())
}

fn take_back(archive: &Archive, run: &Run) -> Result<()> {
    let changes = Changes::of(archive, run)?;
    let (_, failures) = Undo::plan(&changes, &|_| true)?.apply()?;
    failures.into_iter().next().map_or(Ok(()), Err)
}
