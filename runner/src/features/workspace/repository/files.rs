//! What files a repository on the host has. None of its filters is run to find out.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use hole_compiler::bind::workspace::lfs_object;
use hole_guard::files::Tree;
use itertools::Itertools;

use super::super::contents::Content;
use super::super::program::bytes;
use super::Repository;

struct Indexed {
    mode: String,
    id: String,
    path: PathBuf,
}

impl Repository {
    /// The paths that are changed, deleted or new, staged or not. That of another repository ends with a slash.
    /// Each with whether git looks at what is there: after `git rm --cached` that may be an ignored file.
    pub fn uncommitted(&self) -> Result<BTreeMap<PathBuf, bool>> {
        let mut git = self.git()?;
        // git passes a file with a new time through its filter, to see whether it has changed.
        let filters = self.ask(&["config", "--null", "--name-only", "--get-regexp", r"^filter\."]).unwrap_or_default();
        git.env("NOTHING", "").args(filters.split_terminator('\0').map(|key| format!("--config-env={key}=NOTHING")));
        git.args(["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all"]);
        let listing = bytes(&mut git)?;
        let entries = listing.split(|it| *it == 0).filter_map(|entry| entry.split_at_checked(3)).collect_vec();
        let unstaged = entries.iter().filter(|(how, _)| *how == b" M ").map(|(_, name)| path(name)).collect();
        let same = self.as_in_lfs(&unstaged)?;
        let looked_at =
            entries.iter().map(|(how, name)| (path(name), *how != b"D  ")).filter(|it| !same.contains(&it.0));
        Ok(looked_at.into_grouping_map().max().into_iter().collect())
    }

    /// Those of these files that hold just what the index points to.
    fn as_in_lfs(&self, paths: &BTreeSet<PathBuf>) -> Result<BTreeSet<PathBuf>> {
        let mut files = if paths.is_empty() { Vec::new() } else { self.in_index(&[":(attr:filter=lfs)"])? };
        files.retain(|it| paths.contains(&it.path));
        let (tree, mut objects, mut same) = (Tree::open(&self.dir)?, BTreeMap::new(), BTreeSet::new());
        self.read_blobs(files.iter().map(|it| &*it.id), |id, bytes| {
            objects.extend(lfs_object(bytes).map(|object| (id.to_owned(), object.to_owned())));
        })?;
        for Indexed { mode, id, path } in files {
            let spot = tree.spot(&path);
            if let Some(Content::File { bytes, executable }) = Content::at(&spot, spot.stat()?.as_ref())?
                && (objects.get(&id), executable) == (Some(&bytes.sha256), mode == "100755")
            {
                same.insert(path);
            }
        }
        Ok(same)
    }

    /// The id and the path of each file in the index.
    pub fn index(&self) -> Result<Vec<(String, PathBuf)>> {
        Ok(self.in_index(&[])?.into_iter().map(|it| (it.id, it.path)).collect())
    }

    pub fn submodules(&self) -> Result<Vec<String>> {
        let entries = self.in_index(&[])?.into_iter().filter(|it| it.mode == "160000");
        Ok(entries.filter_map(|it| it.path.into_os_string().into_string().ok()).dedup().collect())
    }

    fn in_index(&self, patterns: &[&str]) -> Result<Vec<Indexed>> {
        let listing = bytes(self.git()?.args(["ls-files", "-z", "--stage", "--"]).args(patterns))?;
        let entries = listing.split(|it| *it == 0).filter_map(|entry| {
            let (about, name) = entry.splitn(2, |it| *it == b'\t').collect_tuple()?;
            let (mode, id, _) = str::from_utf8(about).ok()?.split(' ').map(str::to_owned).collect_tuple()?;
            Some(Indexed { mode, id, path: path(name) })
        });
        Ok(entries.collect())
    }

    /// The id and one path of each file under `limit` bytes in the last commits of `HEAD` and the branches.
    pub fn files_at_tips(&self, limit: usize) -> Result<Vec<(String, PathBuf)>> {
        let mut git = self.git()?;
        git.args(["rev-list", "--objects", "--no-walk", "--filter=object:type=blob", "--filter-provided-objects"]);
        git.arg(format!("--filter=blob:limit={limit}")).args(["--ignore-missing", "--branches", "HEAD", "--"]);
        let listing = bytes(&mut git)?;
        let entries = listing.split(|it| *it == b'\n').filter_map(|it| it.splitn(2, |it| *it == b' ').collect_tuple());
        Ok(entries.map(|(id, name)| (String::from_utf8_lossy(id).into_owned(), path(name))).collect())
    }

    /// For small ones: all are in memory at once.
    pub fn read_blobs<'a>(&self, ids: impl Iterator<Item = &'a str>, mut take: impl FnMut(&str, &[u8])) -> Result<()> {
        let mut input = tempfile::tempfile()?;
        input.write_all(ids.flat_map(|id| [id, "\n"]).collect::<String>().as_bytes())?;
        input.rewind()?;
        let all = bytes(self.git()?.args(["cat-file", "--batch", "--buffer"]).stdin(input))?;
        let mut rest = &*all;
        while let Some((header, after)) = rest.splitn(2, |it| *it == b'\n').collect_tuple() {
            let (id, _, size) = str::from_utf8(header)?.split(' ').collect_tuple().context("git lacks a file")?;
            let (blob, after) = after.split_at_checked(size.parse()?).context("git's answer is cut short")?;
            take(id, blob);
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(())
    }
}

fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
