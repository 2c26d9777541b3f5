//! hole's home folder. Every write is whole or not at all.

mod batch;
mod lock;
mod stored;

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

pub use batch::Batch;
pub use lock::Lock;
pub use stored::Stored;

use crate::host::{self, variable};
use crate::ui;

#[derive(Clone, Debug)]
pub struct Home(String);

impl Home {
    /// `HOLE_HOME`, or `~/.hole`. It need not exist.
    pub fn locate() -> Result<Self> {
        let path = match std::env::var_os(variable::HOLE_HOME).filter(|path| !path.is_empty()) {
            Some(path) => path.into(),
            None => host::home_folder()?.join(".hole"),
        };
        // Engine objects are labelled with this path, so it must be spelled the same before and after it is made.
        Ok(Self(host::text(&host::real_path(&path)?)?.to_owned()))
    }

    pub fn path(&self) -> &Path {
        Path::new(&self.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path().join(path)
    }

    pub fn logs(&self) -> PathBuf {
        self.join("logs")
    }

    /// Waits for the lock of that name among all processes that use this home.
    pub fn lock(&self, name: &str) -> Result<Lock> {
        create_folder(&self.join("locks"))?;
        Lock::acquire(&self.join("locks").join(name))
    }

    /// Held while a sandbox is added or forgotten, and while `hole allow` changes settings and sandboxes.
    pub fn lock_sandboxes(&self) -> Result<HomeLock> {
        self.lock(SANDBOXES).map(HomeLock)
    }

    /// It changes with each `hole allow`, so that a start can tell that the settings it has read are stale.
    pub fn edition(&self) -> Edition {
        let lock = self.join("locks").join(SANDBOXES).metadata().ok();
        Edition(lock.filter(|it| it.len() > 0).and_then(|it| it.modified().ok()))
    }
}

const SANDBOXES: &str = "instances";

pub struct HomeLock(Lock);

#[derive(Clone, Copy, PartialEq)]
pub struct Edition(Option<SystemTime>);

impl HomeLock {
    /// The lock file's length tells that there was an edition, and its time which. Neither takes room on the disk.
    pub fn begin_edition(&self) -> Result<()> {
        self.0.file().set_len(1)?;
        Ok(self.0.file().set_modified(SystemTime::now())?)
    }
}

/// Makes a folder and its parents, for the user alone.
pub fn create_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|error| unwritable(path, error))
}

/// Replaces a file with one that only the user can read.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    Batch::of(|batch| batch.add(path, bytes.as_ref(), 0o600))
}

/// Replaces a file that can be made again, without waiting for the disk.
pub fn write_derived(path: &Path, bytes: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    Batch::of(|batch| batch.add_derived(path, bytes.as_ref(), mode))
}

/// The same, where the folder may have gone with its sandbox and must not be made again.
pub fn write_if_in_use(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    fs::write(&new, bytes)?;
    Ok(new.persist(path).map(drop)?)
}

/// Deletes a file or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let is_folder = path.symlink_metadata().is_ok_and(|it| it.is_dir());
    match if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot delete {}", path.display()))
        }
        _ => Ok(()),
    }
}

pub fn unwritable(path: &Path, error: std::io::Error) -> anyhow::Error {
    let fix = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space on that disk; that file was not changed",
        _ => "check that the folder exists, is yours and can be written",
    };
    ui::hint(format_args!("cannot write {}: {error}", path.display()), fix)
}
