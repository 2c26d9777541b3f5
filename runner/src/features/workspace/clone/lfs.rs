//! Packs the Git LFS objects that a checkout of the host has for its branches.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::bind::workspace::{LARGEST_POINTER, lfs_object, lfs_path};
use hole_guard::files::{Kind, Tree};
use tar::Builder;

use super::super::repository::Repository;
use super::uncommitted::{append, finish};

/// What the step `store` takes, or `None` if there are none. The host's own branches say which, so a pointer that an
/// agent made up brings nothing.
pub(super) fn pack(
    source: &Repository,
    store: &Path,
    is_hidden: &dyn Fn(&Path) -> bool,
    scratch: &Path,
) -> Result<Option<File>> {
    let small = source.files_at_tips(LARGEST_POINTER)?;
    // That list has one name for each content. The index has the others.
    let index = source.index()?;
    let hidden: BTreeSet<_> =
        small.iter().chain(&index).filter(|(_, path)| is_hidden(path)).map(|(id, _)| &**id).collect();
    let mut objects = BTreeMap::<PathBuf, bool>::new();
    source.read_blobs(small.iter().map(|(id, _)| &**id), |id, bytes| {
        if let Some(path) = lfs_object(bytes).and_then(lfs_path) {
            *objects.entry(path).or_default() |= hidden.contains(id);
        }
    })?;
    let (store, mut tar) = (Tree::open(store)?, None);
    for spot in objects.into_iter().filter(|(_, is_hidden)| !is_hidden).map(|(path, _)| store.spot(path)) {
        let Some(stat) = spot.stat()?.filter(|it| it.kind() == Kind::File) else { continue };
        let tar = match &mut tar {
            Some(tar) => tar,
            None => tar.insert(Builder::new(BufWriter::new(tempfile::tempfile_in(scratch)?))),
        };
        append(tar, &spot, &stat).with_context(|| format!("cannot copy the LFS object {}", spot.path.display()))?;
    }
    tar.map(finish).transpose()
}
