//! Answers the compiler's questions about this machine's files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use hole_compiler::bind::files::{Disk, Entry, Walked};
use hole_compiler::view::matcher::Matcher;
use nix::fcntl::OFlag;

use super::walk;

pub struct HostDisk;

impl Disk for HostDisk {
    fn real(&self, path: &Path) -> io::Result<PathBuf> {
        path.canonicalize()
    }

    fn entry(&self, path: &Path) -> Option<Entry> {
        Some(walk::entry(path.metadata().ok()?.file_type()))
    }

    fn link(&self, path: &Path) -> Option<PathBuf> {
        path.read_link().ok()
    }

    fn has_hard_links(&self, file: &Path) -> bool {
        file.symlink_metadata().is_ok_and(|it| it.nlink() > 1)
    }

    fn children(&self, folder: &Path) -> Vec<PathBuf> {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let file =
            File::options().read(true).custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits()).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        file.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn walk<'a>(&self, root: &Path, matcher: &'a Matcher) -> Walked<'a> {
        walk::all(root, matcher)
    }
}
