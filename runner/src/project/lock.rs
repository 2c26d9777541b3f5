//! Finds a project's lock.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::diagnostic::Scope;
use hole_compiler::inputs::{LOCKFILE, Lockfile};
use hole_compiler::settings::SettingsFile;

use super::read::read_real;
use crate::{host, ui};

/// Through a link, an agent could have any file of the host quoted or overwritten.
pub fn lock_path(dir: &Path) -> Result<PathBuf> {
    let path = dir.join(LOCKFILE);
    let in_folder = host::real_path(path.parent().unwrap_or(dir))?.join(path.file_name().unwrap_or_default());
    match in_folder.is_symlink() {
        true => Err(ui::hint(format_args!("{LOCKFILE} is a link"), "put the file itself there")),
        false => Ok(path),
    }
}

pub fn read_lock(dir: &Path) -> Result<Option<Lockfile>> {
    let is_absent = |error: std::io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    if dir.join(LOCKFILE).symlink_metadata().is_err_and(is_absent) {
        return Ok(None);
    }
    let fix = "make it a plain file that you may read";
    let (real, bytes) =
        read_real(&lock_path(dir)?).map_err(|error| ui::hint(format_args!("cannot read {LOCKFILE}: {error}"), fix))?;
    anyhow::ensure!(real.ends_with("lock.toml"), "{LOCKFILE} was replaced while it was being read");
    Ok(Some(Lockfile::read(&SettingsFile::new(Scope::Project, LOCKFILE, &bytes)?)?))
}
