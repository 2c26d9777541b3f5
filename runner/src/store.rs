//! hole's home folder. Every write is whole or not at all.

mod lock;
mod stored;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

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
            Some(path) => std::path::absolute(path)?,
            None => host::home_folder()?.join(".hole"),
        };
        // Engine objects are labelled with this path, so it must be spelled the same before and after it is made.
        let real = path.ancestors().find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)));
        Ok(Self(host::text(&real.unwrap_or(path).components().collect::<PathBuf>())?.to_owned()))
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
}

/// Makes a folder and its parents, for the user alone.
pub fn create_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|error| unwritable(path, error))
}

/// Replaces a file with one that only the user can read.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    replace(path, bytes.as_ref(), 0o600, true)
}

/// Replaces a file that can be made again, without waiting for the disk.
pub fn write_derived(path: &Path, bytes: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    replace(path, bytes.as_ref(), mode, false)
}

fn replace(path: &Path, bytes: &[u8], mode: u32, durable: bool) -> Result<()> {
    let folder = path.parent().with_context(|| format!("{} is not a file's path", path.display()))?;
    create_folder(folder)?;
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.as_file_mut().write_all(bytes)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        if durable {
            file.as_file().sync_all()?;
        }
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    write().map_err(|error| unwritable(path, error))
}

pub fn append_to(path: &Path) -> Result<File> {
    path.parent().map_or(Ok(()), create_folder)?;
    File::options().create(true).append(true).mode(0o600).open(path).map_err(|error| unwritable(path, error))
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

fn unwritable(path: &Path, error: std::io::Error) -> anyhow::Error {
    let fix = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space on that disk; no file was changed",
        _ => "check that the folder exists, is yours and can be written",
    };
    ui::hint(format_args!("cannot write {}: {error}", path.display()), fix)
}
