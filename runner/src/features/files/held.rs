//! The changes that wait for the user, and their way to the host.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hole_compiler::view::git_config::Versions;
use hole_compiler::view::{Policy, Root, git};
use hole_guard::files::journal::{Harm, Journal};
use hole_guard::files::{Kind, Spot, Store, Version};
use itertools::Itertools;

use super::archive::{Archive, Run};
use super::changes::How;

/// What is accepted is held in memory from its showing on.
const LARGEST: u64 = 64 << 20;

pub struct Held {
    pub path: PathBuf,
    pub base: Version,
    pub ours: Version,
    pub host: Version,
}

/// It reads no file.
pub fn paths(archive: &Archive) -> Result<Vec<PathBuf>> {
    let paths = archive
        .store
        .held()
        .with_context(|| format!("cannot list the held changes of {}", archive.project.display()))?;
    Ok(paths.into_iter().collect())
}

impl Held {
    pub fn read(archive: &Archive, path: &Path) -> Result<Self> {
        let stored =
            |spot| Version::at(&spot, LARGEST).map(|it| if it == Version::Folder { Version::Absent } else { it });
        let read = || -> io::Result<_> {
            let (base, ours) = (stored(archive.store.base(path))?, stored(archive.store.ours(path))?);
            Ok(Self { path: path.to_owned(), base, ours, host: Self::on_host(archive, path)? })
        };
        read().with_context(|| format!("cannot read the held change to {}", path.display()))
    }

    /// A folder that the agent has removed is as good as gone.
    fn on_host(archive: &Archive, path: &Path) -> io::Result<Version> {
        let version = Version::at(&archive.on_host(path), LARGEST)?;
        let is_removed = version == Version::Folder && archive.store.removed(path).stat()?.is_some();
        Ok(if is_removed { Version::Absent } else { version })
    }

    pub fn how(&self) -> How {
        match (&self.base, &self.ours) {
            (Version::Absent, _) => How::Added,
            (_, Version::Absent) => How::Deleted,
            _ => How::Changed,
        }
    }

    /// What the host would get, or why it cannot.
    pub fn result(&self, archive: &Archive) -> Result<Version, String> {
        if matches!(self.ours, Version::Unread(..)) {
            let place = archive.locate(&archive.store.ours(&self.path));
            return Err(format!(
                "it is no file of at most {} MiB; the agent's version is {}",
                LARGEST >> 20,
                place.display()
            ));
        }
        if self.host == self.base || self.host == self.ours {
            return Ok(self.ours.clone());
        }
        let is_config = ["config", "config.worktree"].iter().any(|it| self.path.ends_with(it))
            && self.path.with_file_name("HEAD").exists()
            && self.ours != Version::Absent;
        let texts = self.base.text().zip(self.ours.text()).zip(self.host.text()).filter(|_| is_config);
        match texts.map(|((base, ours), host)| Versions { base, ours, host }.merged()) {
            Some(Ok(text)) => Ok(self.host.with_text(text)),
            Some(Err(keys)) if !keys.is_empty() => Err(format!("the host has changed {} since", keys.join(", "))),
            _ if self.base == Version::Absent => Err("the host has made its own since".to_owned()),
            _ => Err("the host has changed it since".to_owned()),
        }
    }

    /// A folder that gets a `HEAD` becomes a repository, and git obeys what the agent wrote there before.
    pub fn awakens(&self, archive: &Archive) -> Vec<PathBuf> {
        let is_head =
            matches!(&self.ours, Version::Link(_)) || self.ours.text().is_some_and(|it| git::is_head(it.as_bytes()));
        let is_named = self.path.file_name().is_some_and(|it| it.eq_ignore_ascii_case("HEAD"));
        let Some(folder) = self.path.parent().filter(|_| is_head && is_named) else { return Vec::new() };
        let hooks = archive
            .on_host(&folder.join("hooks"))
            .names()
            .unwrap_or_default()
            .into_iter()
            .map(|it| Path::new("hooks").join(it));
        let hooks = hooks.filter(|it| it.extension().is_none_or(|it| it != "sample"));
        let files = ["config", "config.worktree", "commondir"].map(PathBuf::from).into_iter().chain(hooks);
        files.map(|it| folder.join(it)).filter(|it| archive.on_host(it).stat().is_ok_and(|it| it.is_some())).collect()
    }
}

/// Changes that the user has seen, each with what the host is to get, or with nothing to drop it. Gives the run that
/// takes it back, and what failed.
pub fn resolve(
    archive: &Archive,
    command: &str,
    mut chosen: Vec<(Held, Option<Version>)>,
) -> Result<(Run, Vec<anyhow::Error>)> {
    let folders = chosen.iter().filter_map(|(it, _)| it.path.parent().filter(|it| !it.starts_with(&archive.project)));
    let roots = folders.unique().map(|it| Root { path: it.to_owned(), is_guarded: true, ..Root::default() }).collect();
    let (run, mut journal) = archive.begin_own(command, Policy { roots, marks: Vec::new() })?;
    let _alone = archive.store.lock()?;
    // What is deleted may be in the way of what is added.
    chosen.sort_by_key(|(it, _)| it.ours != Version::Absent);
    let failures = chosen.iter().filter_map(|(held, result)| {
        let done = result.iter().try_for_each(|result| put(archive, &mut journal, held, result));
        let done = done.and_then(|()| Ok(drop_held(archive, &mut journal, held, result.is_some())?));
        done.with_context(|| format!("{} is still held", archive.shown(&held.path).display())).err()
    });
    Ok((run, failures.collect()))
}

fn put(archive: &Archive, journal: &mut Journal, held: &Held, result: &Version) -> Result<()> {
    let spot = archive.on_host(&held.path);
    ensure!(Held::on_host(archive, &held.path)? == held.host, "the host has changed it just now");
    if *result != Version::Absent {
        make_parents(journal, &spot)?;
    }
    journal.change(&spot, Harm::Unlinks, || result.put(&spot))?;
    for folder in held.path.ancestors().skip(1) {
        let (spot, mark) = (archive.on_host(folder), archive.store.removed(folder));
        if mark.stat()?.is_none() || !spot.names()?.is_empty() {
            break;
        }
        journal.change(&spot, Harm::Unlinks, || spot.remove(Kind::Folder)).and_then(|()| mark.remove(Kind::File))?;
    }
    Ok(())
}

/// Those that are missing, each with its entry in the journal.
pub fn make_parents(journal: &mut Journal, spot: &Spot) -> io::Result<()> {
    let Some(parent) = spot.parent().filter(|it| it.path.file_name().is_some()) else { return Ok(()) };
    if parent.stat()?.is_none() {
        make_parents(journal, &parent)?;
        journal.change(&parent, Harm::None, || parent.make_folder(Store::MODE))?;
    }
    Ok(())
}

fn drop_held(archive: &Archive, journal: &mut Journal, held: &Held, is_accepted: bool) -> io::Result<()> {
    let (ours, base) = (archive.store.ours(&held.path), archive.store.base(&held.path));
    let now = Version::at(&ours, LARGEST)?;
    if now != held.ours && now != Version::Folder {
        // The agent has gone on, and what it has done since stays held.
        let rebase = || {
            base.make_parents(Store::MODE).and_then(|()| held.ours.put(&base))?;
            // Or the view would take what was just accepted for a later edit of the host's.
            let host = archive.on_host(&held.path).stat()?;
            host.map_or(Ok(()), |host| base.set_times(&Spot::modified_at(host.modified)))
        };
        return if is_accepted {
            journal.change(&base, Harm::Unlinks, rebase)
        } else {
            Err(io::Error::other("the agent has changed it just now"))
        };
    }
    for spot in [base, ours] {
        if spot.stat()?.is_some_and(|it| !it.is_folder()) {
            journal.change(&spot, Harm::Unlinks, || spot.remove(Kind::File))?;
        }
    }
    archive.store.prune(&held.path);
    Ok(())
}
