//! A folder that a sandbox can write. No link in it is followed, and only plain files of a sane size are read.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::store;

const LONGEST_FILE: u64 = 16 << 20;
const MOST_ENTRIES: usize = 10_000;
const STAGED: &str = ".hole-staged";
const NO_LINK: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_CLOEXEC).union(OFlag::O_NONBLOCK);

pub struct Folder {
    handle: OwnedFd,
    path: PathBuf,
}

pub struct Content {
    pub bytes: Vec<u8>,
    pub modified: SystemTime,
}

impl Folder {
    /// No sandbox can replace `root` itself.
    pub fn open(root: &Path, below: &Path) -> io::Result<Self> {
        let mut handle = OwnedFd::from(File::open(root)?);
        for name in below {
            handle = openat(&handle, name, NO_LINK | OFlag::O_DIRECTORY, Mode::empty())?;
        }
        Ok(Self { handle, path: root.join(below) })
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        let mut list = Dir::openat(&self.handle, ".", NO_LINK | OFlag::O_DIRECTORY, Mode::empty())?;
        let entries = list.iter().take(MOST_ENTRIES).flatten();
        Ok(entries.filter_map(|entry| Some(entry.file_name().to_str().ok()?.to_owned())).collect())
    }

    /// `None` if there is nothing of that name.
    pub fn read(&self, name: &str) -> io::Result<Option<Content>> {
        let file = match openat(&self.handle, name, NO_LINK, Mode::empty()) {
            Err(Errno::ENOENT) => return Ok(None),
            opened => File::from(opened?),
        };
        let (about, mut bytes) = (file.metadata()?, Vec::new());
        if !about.is_file() || about.len() > LONGEST_FILE {
            return Err(io::Error::other("it is no plain file, or longer than 16 MiB"));
        }
        file.take(LONGEST_FILE).read_to_end(&mut bytes)?;
        Ok(Some(Content { bytes, modified: about.modified()? }))
    }

    /// Whole or not at all. The caller holds a lock against others who do this.
    pub fn write(&self, name: &str, bytes: &[u8], modified: SystemTime) -> Result<()> {
        self.remove(STAGED)?;
        let write = || {
            let flags = NO_LINK | OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
            let mut file = File::from(openat(&self.handle, STAGED, flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
            file.write_all(bytes)?;
            file.set_modified(modified)?;
            file.sync_all()?;
            Ok(renameat(&self.handle, STAGED, &self.handle, name)?)
        };
        write().map_err(|error| store::unwritable(&self.path.join(name), error))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        match unlinkat(&self.handle, name, UnlinkatFlags::NoRemoveDir) {
            Ok(()) | Err(Errno::ENOENT) => Ok(()),
            Err(error) => Err(store::unwritable(&self.path.join(name), error.into())),
        }
    }
}
