//! Locks between processes. The kernel releases them however their holder ends.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};

#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Waits for the lock. Its folder must exist.
    pub fn acquire(path: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let file = file.map_err(|error| super::unwritable(path, error))?;
        file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self(file))
    }

    /// Whether a process holds it now. Two that ask at once do not take each other for its holder.
    pub fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// An empty stdin through which a child holds the lock too, for as long as it lives.
    pub fn share(&self) -> Result<Stdio> {
        Ok(self.0.try_clone()?.into())
    }
}
