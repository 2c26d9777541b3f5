//! Replaces and removes bundles that share a parent folder: all of them, or none.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::bundle::{Files, mode_of};
use tempfile::TempDir;

use super::{Lock, PARENT};
use crate::ui;

const WORK_PREFIX: &str = ".hole-new-";

/// Until `commit`, new files lie in a work folder, and dropping this changes nothing.
pub struct Update {
    parent: PathBuf,
    work: Option<TempDir>,
    renames: Vec<(PathBuf, PathBuf)>,
    /// Last, so that it outlives the work folder.
    lock: Lock,
}

impl Update {
    /// Waits until no other hole reads or writes a bundle in `parent`.
    pub fn begin(parent: &Path) -> Result<Self> {
        fs::create_dir_all(parent).map_err(|error| unchanged(parent, error))?;
        let update = Self { parent: parent.to_owned(), work: None, renames: Vec::new(), lock: Lock::to_write(parent) };
        update.clear_up_after_a_killed_one();
        Ok(update)
    }

    fn clear_up_after_a_killed_one(&self) {
        if self.lock.is_held() && self.parent.ends_with(PARENT) {
            let entries = fs::read_dir(&self.parent).into_iter().flatten().flatten();
            for left in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(WORK_PREFIX)) {
                let _ = fs::remove_dir_all(left.path());
            }
        }
    }

    /// `folder` is to hold these files and no others.
    pub fn replace(&mut self, folder: &Path, files: &Files) -> Result<()> {
        self.remove(folder)?;
        let new = self.spare_path().map_err(|error| unchanged(folder, error))?;
        let write = |(path, bytes): (&String, &Vec<u8>)| {
            let path = new.join(path);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(&path, bytes)?;
            fs::set_permissions(&path, Permissions::from_mode(mode_of(bytes)))
        };
        files.iter().try_for_each(write).map_err(|error| unchanged(folder, error))?;
        self.renames.push((new, folder.to_owned()));
        Ok(())
    }

    pub fn remove(&mut self, folder: &Path) -> Result<()> {
        if folder.exists() {
            let old = self.spare_path().map_err(|error| unchanged(folder, error))?;
            self.renames.push((folder.to_owned(), old));
        }
        Ok(())
    }

    pub fn commit(self) -> Result<()> {
        for (done, (from, to)) in self.renames.iter().enumerate() {
            let Err(error) = fs::rename(from, to) else { continue };
            let folder = if to.parent() == Some(&self.parent) { to } else { from };
            let undone = self.renames[..done].iter().rev().try_for_each(|(from, to)| fs::rename(to, from));
            undone.with_context(|| {
                let (folder, parent) = (folder.display(), self.parent.display());
                format!("cannot write {folder} ({error}); bundles in {parent} may be new, old or missing until you run this again, since they cannot be put back")
            })?;
            return Err(unchanged(folder, error));
        }
        Ok(())
    }

    fn spare_path(&mut self) -> io::Result<PathBuf> {
        let work = match self.work.take() {
            Some(work) => work,
            None => tempfile::Builder::new().prefix(WORK_PREFIX).tempdir_in(&self.parent)?,
        };
        Ok(self.work.insert(work).path().join(self.renames.len().to_string()))
    }
}

fn unchanged(folder: &Path, error: io::Error) -> anyhow::Error {
    let fix = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space on that disk",
        _ => "check that the folder is yours and can be written",
    };
    ui::hint(format_args!("cannot write {}: {error}", folder.display()), format_args!("{fix}; no bundle was changed"))
}
