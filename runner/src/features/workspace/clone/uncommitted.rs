//! Packs the uncommitted work of one of the host's checkouts.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_guard::files::{Kind, Spot, Stat, Tree};
use rustix::fs::OFlags;
use tar::{Builder, EntryType, Header};

use super::super::repository::Repository;
use crate::ui;

/// What the step `overlay` takes, or `None` if there is no such work.
pub(super) fn pack(source: &Repository, is_hidden: &dyn Fn(&Path) -> bool, scratch: &Path) -> Result<Option<File>> {
    let (tree, mut paths) = (Tree::open(source.folder())?, Vec::new());
    for (path, is_looked_at) in source.uncommitted()?.into_iter().filter(|it| !is_hidden(&it.0)) {
        let stat = tree.spot(&path).stat()?.filter(|_| is_looked_at);
        if path.as_os_str().as_bytes().ends_with(b"/") {
            let path = source.folder().join(path);
            ui::warn(format_args!("{} is a repository of its own, and stays out of the clone", path.display()));
        } else {
            paths.push((path, stat.filter(|it| matches!(it.kind(), Kind::File | Kind::Link))));
        }
    }
    if paths.is_empty() {
        return Ok(None);
    }
    let mut file = BufWriter::new(tempfile::tempfile_in(scratch)?);
    let present = || paths.iter().filter_map(|(path, stat)| Some((path, stat.as_ref()?)));
    file.write_all(&list(paths.iter().map(|(path, _)| path)))?;
    file.write_all(&list(present().map(|(path, _)| path)))?;
    let mut tar = Builder::new(file);
    for (path, stat) in present() {
        append(&mut tar, &tree.spot(path), stat).with_context(|| format!("cannot copy {}", path.display()))?;
    }
    finish(tar).map(Some)
}

fn list<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.flat_map(|it| it.as_os_str().as_bytes().iter().copied().chain([0])).chain([0]).collect()
}

/// A link stays a link: what it leads to is not read.
pub(super) fn append(tar: &mut Builder<impl Write>, spot: &Spot, stat: &Stat) -> Result<()> {
    let mut header = Header::new_gnu();
    header.set_mode(if stat.mode & 0o100 == 0 { 0o644 } else { 0o755 });
    header.set_size(0);
    if stat.kind() == Kind::Link {
        header.set_entry_type(EntryType::Symlink);
        return Ok(tar.append_link(&mut header, &spot.path, spot.read_link()?)?);
    }
    let mut bytes = spot.open(OFlags::RDONLY)?.take(stat.size);
    header.set_size(stat.size);
    tar.append_data(&mut header, &spot.path, &mut bytes)?;
    anyhow::ensure!(bytes.limit() == 0, "it was changed just now");
    Ok(())
}

pub(super) fn finish(tar: Builder<BufWriter<File>>) -> Result<File> {
    let mut file = tar.into_inner()?.into_inner()?;
    file.rewind()?;
    Ok(file)
}
