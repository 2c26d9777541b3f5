//! Puts back what a run changed. It spares what someone has changed since, and saves what it replaces.

mod git;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_guard::files::journal::{Entry, Harm, Journal, Stamp};
use hole_guard::files::{Kind, Spot, Stat};
use rustix::fs::OFlags;

use super::archive::Run;
use super::changes::{Changes, git_folder};
use super::held::make_parents;

pub const COMMAND: &str = "hole undo";

pub struct Step<'a> {
    /// The host's path, also for a held change.
    pub path: PathBuf,
    pub is_held: bool,
    pub entry: &'a Entry,
    spot: Spot,
    pub now: Option<Stat>,
}

pub struct Undo<'a> {
    changes: &'a Changes<'a>,
    /// Each folder before what it holds.
    pub steps: Vec<Step<'a>>,
    /// Each with the reason.
    pub spared: BTreeMap<PathBuf, &'static str>,
}

impl Step<'_> {
    pub fn was(&self) -> Option<Kind> {
        self.entry.before.stamp.kind()
    }

    /// Whether the file still starts with its old bytes.
    fn is_intact(&self) -> bool {
        self.now.is_some() && self.entry.before.bytes.is_some_and(|bytes| self.entry.has() == Some(bytes))
    }

    /// Whether the run changed only its time.
    fn is_only_touched(&self) -> bool {
        let before = self.entry.before.stamp;
        self.is_intact() && self.entry.after().is_some_and(|it| (it.mode, it.size) == (before.mode, before.size))
    }
}

impl<'a> Undo<'a> {
    /// It changes nothing. Git's files are chosen a repository at a time.
    pub fn plan(changes: &'a Changes<'a>, is_chosen: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let (mut undo, holders) = (Self { changes, steps: Vec::new(), spared: BTreeMap::new() }, changes.holders());
        let all = changes
            .record
            .entries
            .iter()
            .filter_map(|(key, entry)| Some((changes.spot(key)?, changes.path(key).is_none(), entry)));
        let all: Vec<_> = all.collect();
        let repositories: BTreeSet<_> = all
            .iter()
            .filter(|it| is_chosen(&it.0.0))
            .filter_map(|it| git_folder(&it.0.0))
            .map(Path::to_owned)
            .collect();
        for ((path, spot), is_held, entry) in all {
            if !is_chosen(&path) && !git_folder(&path).is_some_and(|it| repositories.contains(it)) {
                continue;
            }
            let now = spot.stat().with_context(|| format!("cannot look at {}", path.display()))?;
            let step = Step { path, is_held, entry, spot, now };
            // A folder that the run removed may be back with another mode, as after an undo that was killed.
            let is_back = step.was() == Some(Kind::Folder)
                && now.is_some_and(|it| it.is_folder())
                && entry.after().is_some_and(|it| it.kind() != Some(Kind::Folder));
            if is_back || (Stamp::of(now.as_ref()) == entry.before.stamp && changes.has_old_content(entry, &step.spot))
            {
                continue;
            }
            if !entry.is_as_left(now.as_ref()) && !git::is_same_index(changes, &step) {
                // Git gives an object that it has already a new time, on either side.
                if !step.is_only_touched() {
                    undo.spared.insert(step.path, "it was changed after the run");
                }
            } else if entry.before.bytes.is_some_and(|it| !step.is_intact() && changes.source(it, &holders).is_none()) {
                undo.spared.insert(step.path, "the run moved it, and it was changed there afterwards");
            } else {
                undo.steps.push(step);
            }
        }
        git::keep_whole(&mut undo);
        if matches!(&undo.steps[..], [only] if git::is_only_refreshed(changes, only)) {
            undo.steps.clear();
        }
        // A held change has two files, which go back together.
        undo.steps.retain(|step| !(step.is_held && undo.spared.contains_key(&step.path)));
        Ok(undo)
    }

    /// Gives the run that takes this back, and what failed.
    pub fn apply(&self) -> Result<(Run, Vec<anyhow::Error>)> {
        let Changes { archive, run, .. } = self.changes;
        self.copy_moved_bytes().context("cannot copy the files that the run has moved; nothing was changed")?;
        let (own, mut journal) = archive.begin_own(COMMAND, run.policy.clone())?;
        let _alone = archive.store.lock()?;
        let mut failures = Vec::new();
        let mut note = |step: &Step, outcome: io::Result<()>| {
            failures.extend(
                outcome.with_context(|| format!("cannot put back {}", archive.shown(&step.path).display())).err(),
            );
        };
        // The modes that the folders are to have in the end. Until then their owner may write them.
        let mut modes = BTreeMap::new();
        for step in &self.steps {
            let parent = step.spot.parent().and_then(|it| Some((it.stat().ok()??, it)));
            if let Some((stat, parent)) = parent.filter(|(stat, _)| stat.is_folder() && stat.mode & 0o700 != 0o700) {
                note(step, parent.set_mode(stat.permissions() | 0o700));
                modes.insert(parent.path.clone(), (parent, stat.permissions()));
            }
        }
        for step in self.steps.iter().rev() {
            note(step, self.clear(&mut journal, step));
        }
        let mut restored = BTreeMap::new();
        for step in &self.steps {
            note(step, self.restore(&mut journal, step, &mut restored));
            if step.was() == Some(Kind::Folder) {
                modes.insert(step.spot.path.clone(), (step.spot.clone(), step.entry.before.stamp.mode & 0o7777));
            }
        }
        for (spot, mode) in
            modes.values().rev().filter(|(spot, _)| spot.stat().is_ok_and(|it| it.is_some_and(|it| it.is_folder())))
        {
            let set = journal.change(spot, Harm::None, || spot.set_mode(*mode));
            failures.extend(set.with_context(|| format!("cannot set the mode of /{}", spot.path.display())).err());
        }
        self.steps.iter().filter(|it| it.is_held).for_each(|step| archive.store.prune(&step.path));
        Ok((own, failures))
    }

    /// Old bytes that lie under another name must not depend on that name any more.
    fn copy_moved_bytes(&self) -> io::Result<()> {
        let (record, holders) = (&self.changes.record, self.changes.holders());
        let lengths: BTreeMap<_, _> =
            record.entries.values().filter_map(|it| Some((it.before.bytes?, it.before.stamp.size))).collect();
        for step in self.steps.iter().filter(|it| !it.is_intact()) {
            for bytes in step.entry.before.bytes.into_iter().chain(step.entry.has()) {
                let (saved, Some((source, length))) =
                    (record.bytes(bytes), self.changes.source(bytes, &holders).zip(lengths.get(&bytes)))
                else {
                    continue;
                };
                if source.path != saved.path {
                    saved
                        .replace(|new| Spot::copy_bytes(&source.open(OFlags::RDONLY)?, &new.create(0o600)?, *length))?;
                }
            }
        }
        Ok(())
    }

    /// Removes what cannot be replaced in one step. A folder that holds other files stays.
    fn clear(&self, journal: &mut Journal, Step { spot, now, entry, .. }: &Step) -> io::Result<()> {
        let (Some(now), was) = (now, entry.before.stamp.kind()) else { return Ok(()) };
        let is_in_the_way = was.is_none() || now.is_folder() != (was == Some(Kind::Folder));
        if !is_in_the_way || (now.is_folder() && was.is_none() && !spot.names()?.is_empty()) {
            return Ok(());
        }
        if !now.is_folder() {
            check_unchanged(spot, Some(now))?;
        }
        journal.change(spot, Harm::Unlinks, || spot.remove(now.kind()))
    }

    /// `restored` has a name of each file that is back, for its hard links.
    fn restore(&self, journal: &mut Journal, step: &Step, restored: &mut BTreeMap<u32, Spot>) -> io::Result<()> {
        let (spot, before, Some(was)) = (&step.spot, &step.entry.before, step.was()) else { return Ok(()) };
        let now = spot.stat()?;
        if was == Kind::Folder && now.is_some_and(|it| it.is_folder()) {
            return Ok(());
        }
        let twin = before.bytes.and_then(|bytes| restored.get(&bytes));
        if twin.is_some_and(|it| it.stat().is_ok_and(|it| it.map(|it| it.identity()) == now.map(|it| it.identity()))) {
            return Ok(());
        }
        if now.is_some() {
            check_unchanged(spot, step.now.as_ref())?;
        }
        make_parents(journal, spot)?;
        let Stamp { mode, size, modified } = before.stamp;
        let fill = |file: &std::fs::File, bytes| {
            if !step.is_intact() {
                file.set_len(0).and_then(|()| {
                    Spot::copy_bytes(&self.changes.record.bytes(bytes).open(OFlags::RDONLY)?, file, size)
                })?;
            }
            file.set_len(size).and_then(|()| file.set_permissions(Permissions::from_mode(mode & 0o7777)))?;
            Ok::<_, io::Error>(rustix::fs::futimens(file, &Spot::modified_at(modified))?)
        };
        // Written in place, a file keeps its other names.
        let is_same_file = step.is_intact() || now.is_some_and(|it| it.links > 1 && it.inode == before.inode);
        match before.bytes {
            Some(bytes) if is_same_file => {
                let harm = if step.is_intact() { size } else { 0 };
                journal.change(spot, Harm::From(harm), || fill(&spot.open(OFlags::RDWR)?, bytes))
            }
            _ if was == Kind::Folder => journal.change(spot, Harm::None, || spot.make_folder(mode & 0o777 | 0o700)),
            bytes => journal.change(spot, Harm::Unlinks, || {
                spot.replace(|new| match (twin, bytes) {
                    (Some(twin), _) => twin.hard_link(new),
                    (_, Some(bytes)) => fill(&new.create(0o600)?, bytes),
                    _ if was == Kind::Link => {
                        new.make_link(&before.target).and_then(|()| new.set_times(&Spot::modified_at(modified)))
                    }
                    _ => new.make_special(mode).and_then(|()| new.set_mode(mode & 0o777)),
                })
            }),
        }?;
        restored.extend(before.bytes.map(|bytes| (bytes, spot.clone())));
        Ok(())
    }
}

/// The user has said yes to what the plan saw.
fn check_unchanged(spot: &Spot, seen: Option<&Stat>) -> io::Result<()> {
    let now = spot.stat()?;
    // Another of its names may have been put back already.
    let is_linked = now.zip(seen).is_some_and(|(now, seen)| seen.links > 1 && now.identity() == seen.identity());
    if is_linked || Stamp::of(now.as_ref()) == Stamp::of(seen) {
        Ok(())
    } else {
        Err(io::Error::other("it was changed just now"))
    }
}
