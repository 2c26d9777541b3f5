//! Reading and rewriting files whose paths a project chooses.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::ops::Deref;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::diagnostic::Scope;
use hole_compiler::settings::{self, SettingsFile, limits};
use nix::fcntl::OFlag;

use crate::store::{self, Home};
use crate::{host, ui};

/// Where a project keeps its settings.
pub const SETTINGS: &str = ".hole/settings.json";

/// A project's folder, with links resolved.
pub fn locate(path: &Path) -> Result<PathBuf> {
    let fix = "name the project's folder, or leave it out for the current one";
    match path.canonicalize() {
        Ok(dir) if dir.is_dir() => Ok(dir),
        Ok(_) => Err(ui::hint(format_args!("{} is not a folder", path.display()), fix)),
        Err(error) => Err(ui::hint(format_args!("cannot open the folder {}: {error}", path.display()), fix)),
    }
}

/// A plain file's bytes, up to one more than the limit. It never waits for a pipe or opens a device.
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    read_real(path).map(|(_, bytes)| bytes)
}

/// Also gives the path with links resolved, which is that of the bytes even if a running agent swaps a link.
pub(super) fn read_real(path: &Path) -> io::Result<(PathBuf, Vec<u8>)> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is a folder, a pipe or a device, not a plain file"));
    }
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags.bits()).open(path)?;
    let real = path.canonicalize()?;
    let (opened, named) = (file.metadata()?, real.symlink_metadata()?);
    if !opened.is_file() || (opened.dev(), opened.ino()) != (named.dev(), named.ino()) {
        return Err(io::Error::other("it was replaced while it was being read"));
    }
    let mut bytes = Vec::new();
    file.take(limits::FILE_SIZE as u64 + 1).read_to_end(&mut bytes)?;
    Ok((real, bytes))
}

/// A settings file that exists.
pub struct Settings {
    pub path: PathBuf,
    /// With links resolved.
    pub real: PathBuf,
    pub file: SettingsFile,
}

impl Deref for Settings {
    type Target = SettingsFile;

    fn deref(&self) -> &SettingsFile {
        &self.file
    }
}

impl Settings {
    pub fn global_path(home: &Home) -> PathBuf {
        home.join("settings.json")
    }

    pub fn global(home: &Home) -> Result<Option<Self>> {
        let path = Self::global_path(home);
        let below_home =
            host::home_folder().ok().and_then(|user| Some(Path::new("~").join(path.strip_prefix(user).ok()?)));
        Self::read(&path, Scope::Global, &below_home.as_ref().unwrap_or(&path).to_string_lossy())
    }

    /// The global settings and the project's.
    pub fn both(home: &Home, dir: &Path) -> Result<(Option<Self>, Option<Self>)> {
        let global = Self::global(home)?;
        // In the home folder, the project's file is the global one.
        let own = Self::of_project(dir)?.filter(|own| global.as_ref().is_none_or(|global| global.real != own.real));
        Ok((global, own))
    }

    /// `dir` must have its links resolved.
    pub fn of_project(dir: &Path) -> Result<Option<Self>> {
        Self::of_folder(dir, SETTINGS)
    }

    /// The settings of a project, a library or a worktree, shown in messages as `name`.
    pub fn of_folder(dir: &Path, name: &str) -> Result<Option<Self>> {
        let Some(found) = Self::read(&dir.join(SETTINGS), Scope::Project, name)? else { return Ok(None) };
        // A repository can link to any file of the host, and errors quote their line.
        if !found.real.starts_with(dir) && !found.real.ends_with(SETTINGS) && settings::profile_names(&found).is_err() {
            let cause = format!("{name} is a link to {}, which does not hold valid settings", found.real.display());
            return Err(ui::hint(cause, "its text is not shown; to see the errors, put a copy in the link's place"));
        }
        Ok(Some(found))
    }

    fn read(path: &Path, scope: Scope, name: &str) -> Result<Option<Self>> {
        // A link that leads nowhere is an error: running without the settings would hide nothing.
        let is_absent = |path: &Path| path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        if is_absent(path) && path.parent().is_none_or(|folder| is_absent(folder) || folder.is_dir()) {
            return Ok(None);
        }
        let (real, bytes) = read_real(path).map_err(|error| {
            ui::hint(format_args!("cannot read {}: {error}", path.display()), "make it a plain file that you may read")
        })?;
        Ok(Some(Self { path: path.to_owned(), real, file: SettingsFile::new(scope, name, &bytes)? }))
    }
}

/// The project's settings file, for writing. An agent can put a link there, and so have the user's own
/// settings or another project's changed.
pub fn own_settings_path(dir: &Path, fix: &str) -> Result<PathBuf> {
    let path = dir.join(SETTINGS);
    match path.ancestors().find_map(|it| it.canonicalize().ok()).filter(|real| !real.starts_with(dir)) {
        Some(real) => Err(ui::hint(format_args!("{SETTINGS} leads out of the project, to {}", real.display()), fix)),
        None => Ok(path),
    }
}

/// Replaces or creates one of the user's own files, whole or not at all. A link stays a link, and the mode is kept.
pub fn rewrite(path: &Path, bytes: &[u8]) -> Result<()> {
    let real = path.canonicalize().unwrap_or(path.to_owned());
    if let Some(folder) = real.parent() {
        fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    }
    store::write_derived(&real, bytes, real.metadata().map_or(0o644, |old| old.mode() & 0o777))?;
    File::open(&real).and_then(|file| file.sync_all()).with_context(|| format!("cannot write {}", real.display()))
}
