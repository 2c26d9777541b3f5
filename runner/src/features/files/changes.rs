//! What a run added, changed and deleted on the host.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_guard::files::journal::{Entry, Record, Stamp};
use hole_guard::files::{Kind, Spot, Version};
use itertools::Itertools;
use rustix::fs::OFlags;
use serde::Serialize;

use super::archive::{Archive, Run};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum How {
    Added,
    Changed,
    Deleted,
}

pub struct Changes<'a> {
    pub archive: &'a Archive,
    pub run: &'a Run,
    pub record: Record,
}

pub struct Change<'a> {
    pub path: PathBuf,
    pub how: How,
    pub is_folder: bool,
    pub entry: &'a Entry,
}

impl How {
    pub fn between(was_there: bool, is_there: bool) -> Self {
        match (was_there, is_there) {
            (false, _) => Self::Added,
            (_, false) => Self::Deleted,
            _ => Self::Changed,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Deleted => "deleted",
        }
    }
}

/// The outermost `.git` that a path lies in, or is.
pub fn git_folder(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|it| it.ends_with(".git")).last()
}

/// Whether a path in a `.git` says what is checked out, or staged. The refs of remotes follow the remote.
pub fn is_git_state(path: &Path) -> bool {
    let Some(inside) = git_folder(path).and_then(|folder| path.strip_prefix(folder).ok()) else { return false };
    let has = |name: &str| inside.iter().any(|it| it == name);
    let is_named = ["HEAD", "index", "packed-refs"].iter().any(|name| inside.ends_with(name));
    (is_named || has("refs") || has("reftable")) && !has("logs") && !has("remotes")
}

impl<'a> Changes<'a> {
    pub fn of(archive: &'a Archive, run: &'a Run) -> Result<Self> {
        let mut record =
            Record::read(&archive.store, &run.id).with_context(|| format!("cannot read the run {}", run.id))?;
        // Any git on the host writes the index again. Unless that moved a ref too, the run began with the first one.
        let rewritten = record.entries.iter().filter(|(key, _)| key.ends_with("index"));
        let rewritten = rewritten.filter_map(|(key, it)| Some((git_folder(key)?, it.first.as_ref()?.at)));
        let began = rewritten.into_grouping_map().min();
        let is_ref = |key: &Path| (is_git_state(key) && !key.ends_with("index")) || key.ends_with("logs/HEAD");
        let moved = record.entries.iter().filter(|(key, _)| is_ref(key)).filter_map(|(key, entry)| {
            let (folder, began) = began.get_key_value(git_folder(key)?)?;
            (entry.first.is_some() || entry.before.stamp.modified > *began).then(|| folder.to_path_buf())
        });
        let moved: BTreeSet<_> = moved.collect();
        for (key, entry) in record.entries.iter_mut().filter(|(key, _)| key.ends_with("index")) {
            if let Some(first) = entry.first.take_if(|_| git_folder(key).is_some_and(|it| !moved.contains(it))) {
                entry.before = *first;
            }
        }
        Ok(Self { archive, run, record })
    }

    /// The host's path that a key names. The view wrote it, so it counts only in a folder that the run could write.
    pub fn path(&self, key: &Path) -> Option<PathBuf> {
        let path = self.archive.store.path(key)?;
        let mut roots = self.run.policy.roots.iter().filter(|root| root.is_guarded);
        (path.starts_with(&self.archive.project) || roots.any(|root| path.starts_with(&root.path))).then_some(path)
    }

    pub fn on_host(&self) -> impl Iterator<Item = (PathBuf, &Entry)> {
        self.record.entries.iter().filter_map(|(key, entry)| Some((self.path(key)?, entry)))
    }

    /// A folder is listed only if nothing in it is. A file that only has a new time is not.
    pub fn list(&self) -> Vec<Change<'_>> {
        let changes = self.on_host().filter_map(|(path, entry)| {
            let spot = self.archive.on_host(&path);
            let (before, after) =
                (entry.before.stamp, entry.after().unwrap_or_else(|| Stamp::of(spot.stat().ok().flatten().as_ref())));
            let how = match (before.kind(), after.kind()) {
                (None, None) => return None,
                (None, Some(_)) => How::Added,
                (Some(_), None) => How::Deleted,
                _ if (before.mode, before.size) == (after.mode, after.size) && self.has_old_content(entry, &spot) => {
                    return None;
                }
                _ => How::Changed,
            };
            Some(Change { path, how, is_folder: after.kind().or(before.kind()) == Some(Kind::Folder), entry })
        });
        let changes: Vec<_> = changes.collect();
        let above: BTreeSet<_> = changes.iter().filter_map(|it| it.path.parent().map(Path::to_owned)).collect();
        changes.into_iter().filter(|it| !it.is_folder || it.how == How::Changed || !above.contains(&it.path)).collect()
    }

    /// For an entry whose kind and size are as they were.
    pub fn has_old_content(&self, entry: &Entry, spot: &Spot) -> bool {
        match (entry.before.stamp.kind(), entry.before.bytes) {
            (Some(Kind::Link), _) => spot.read_link().is_ok_and(|it| it == entry.before.target),
            (_, Some(bytes)) if entry.has() != Some(bytes) => {
                are_equal(&self.record.bytes(bytes), spot).unwrap_or(false)
            }
            _ => true,
        }
    }

    /// A file that starts with these old bytes: their copy, or the one that still has them.
    pub fn source(&self, bytes: u32, holders: &[(u32, Spot, &Entry)]) -> Option<Spot> {
        let saved = self.record.bytes(bytes);
        if saved.stat().is_ok_and(|it| it.is_some()) {
            return Some(saved);
        }
        let first = holders.partition_point(|it| it.0 < bytes);
        let mut holders = holders[first..].iter().take_while(|it| it.0 == bytes);
        let is_intact =
            |spot: &Spot, entry: &Entry| spot.stat().is_ok_and(|it| it.is_some() && entry.is_as_left(it.as_ref()));
        holders.find(|(_, spot, entry)| is_intact(spot, entry)).map(|(_, spot, _)| spot.clone())
    }

    /// The paths that have old bytes which were not copied, in the order of those bytes' numbers.
    pub fn holders(&self) -> Vec<(u32, Spot, &Entry)> {
        let holders =
            self.record.entries.iter().filter_map(|(key, entry)| Some((entry.has()?, self.spot(key)?.1, entry)));
        let mut holders: Vec<_> = holders.collect();
        holders.sort_by_key(|it| it.0);
        holders
    }

    /// For any key: the host's path that it is about, and its spot there or among the held changes.
    pub fn spot(&self, key: &Path) -> Option<(PathBuf, Spot)> {
        self.path(key)
            .map(|path| (path.clone(), self.archive.on_host(&path)))
            .or_else(|| self.archive.store.held_at(key))
    }

    /// What a path was before the run, if that is no more than `limit` bytes.
    pub fn old_version(&self, entry: &Entry, holders: &[(u32, Spot, &Entry)], limit: u64) -> Version {
        let stamp = entry.before.stamp;
        let bytes = entry.before.bytes.and_then(|bytes| self.source(bytes, holders)?.read(limit).ok()?);
        match (stamp.kind(), bytes) {
            (None, _) => Version::Absent,
            (Some(Kind::Folder), _) => Version::Folder,
            (Some(Kind::Link), _) => Version::Link(entry.before.target.clone()),
            (_, Some(mut bytes)) => {
                bytes.truncate(stamp.size as usize);
                Version::File { bytes, mode: stamp.mode & 0o7777 }
            }
            _ => Version::Unread(stamp.size, stamp.modified),
        }
    }
}

fn are_equal(a: &Spot, b: &Spot) -> io::Result<bool> {
    let (mut a, mut b) = (BufReader::new(a.open(OFlags::RDONLY)?), BufReader::new(b.open(OFlags::RDONLY)?));
    loop {
        let (x, y) = (a.fill_buf()?, b.fill_buf()?);
        let length = x.len().min(y.len());
        if length == 0 || x[..length] != y[..length] {
            return Ok(x.is_empty() && y.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
}
