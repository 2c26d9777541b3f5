//! The settings files that apply to a project.

use std::io::ErrorKind;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::diagnostic::Scope;
use hole_compiler::settings::{self, SETTINGS, SettingsFile};

use super::read::read_real;
use super::stand_ins::{StandIns, require_absolute};
use crate::host::variable::{HOLE_PROJECT_SETTINGS_FILE, HOLE_SETTINGS_FILE};
use crate::store::Home;
use crate::{host, ui};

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

/// These find the files that are in force in this shell.
impl Settings {
    pub fn global_path(home: &Home) -> PathBuf {
        StandIns::of_shell().global_path(home)
    }

    pub fn global(home: &Home) -> Result<Option<Self>> {
        StandIns::of_shell().read_global(home, Scope::Global)
    }

    /// `dir` must have its links resolved.
    pub fn of_project(dir: &Path) -> Result<Option<Self>> {
        StandIns::of_shell().read_project(dir)
    }

    /// The global settings and the project's.
    pub fn both(home: &Home, dir: &Path) -> Result<(Option<Self>, Option<Self>)> {
        StandIns::of_shell().read_both(home, dir)
    }
}

impl StandIns {
    pub fn read_global(&self, home: &Home, scope: Scope) -> Result<Option<Settings>> {
        require_present(HOLE_SETTINGS_FILE, self.global.as_deref())?;
        let path = self.global_path(home);
        read(&path, scope, &from_home(&path))
    }

    pub fn read_project(&self, dir: &Path) -> Result<Option<Settings>> {
        require_present(HOLE_PROJECT_SETTINGS_FILE, self.project.as_deref())?;
        read_in(dir, &self.project_path(dir), &self.project_name(dir))
    }

    /// How messages and origins name the project's settings.
    pub fn project_name(&self, dir: &Path) -> String {
        let path = self.project_path(dir);
        path.strip_prefix(dir).map_or_else(|_| from_home(&path), |inside| inside.display().to_string())
    }

    /// The user's settings for a run on `dir`.
    pub fn read_personal(&self, home: &Home, dir: &Path) -> Result<(Option<Settings>, Scope)> {
        let path = self.global_path(home);
        let way = path.canonicalize().into_iter().chain(host::links_on_the_way(&path).into_iter().flatten());
        let scope = settings::personal_scope(way, dir, home.path());
        Ok((self.read_global(home, scope)?, scope))
    }

    pub fn read_both(&self, home: &Home, dir: &Path) -> Result<(Option<Settings>, Option<Settings>)> {
        let (global, _) = self.read_personal(home, dir)?;
        // In the home folder, the project's file is the global one.
        let own = self.read_project(dir)?.filter(|own| global.as_ref().is_none_or(|global| global.real != own.real));
        Ok((global, own))
    }
}

/// Running without the settings would hide nothing.
fn require_present(variable: &str, path: Option<&Path>) -> Result<()> {
    require_absolute(variable, path)?;
    let Some(path) = path.filter(|path| is_absent(path)) else { return Ok(()) };
    let fix = match std::env::var_os(variable).is_some_and(|value| value == path) {
        true => "correct or unset the variable, or make the file with `hole settings create`",
        false => "the sandbox was made with that file: put it back, or set the variable to another",
    };
    Err(ui::hint(format_args!("{variable} names {}, which does not exist", path.display()), fix))
}

pub(super) fn from_home(path: &Path) -> String {
    let below_home = host::home_folder().ok().and_then(|home| Some(Path::new("~").join(path.strip_prefix(home).ok()?)));
    below_home.as_deref().unwrap_or(path).to_string_lossy().into_owned()
}

fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// Whether `path` leaves `dir` by a link that lies in it, which a repository or an agent can have set.
fn leads_out(dir: &Path, path: &Path) -> Option<PathBuf> {
    let real = host::real_path(path).ok().filter(|real| !real.starts_with(dir))?;
    host::links_on_the_way(path).is_none_or(|links| links.iter().any(|link| link.starts_with(dir))).then_some(real)
}

/// The settings of the project in `dir`, shown in messages as `name`.
pub(super) fn read_in(dir: &Path, path: &Path, name: &str) -> Result<Option<Settings>> {
    let Some(found) = read(path, Scope::Project, name)? else { return Ok(None) };
    // A repository can link to any file of the host, and errors quote their line.
    let is_foreign = !found.real.starts_with(dir) && (path.starts_with(dir) || leads_out(dir, path).is_some());
    if is_foreign && !found.real.ends_with(SETTINGS) && settings::profile_names(&found).is_err() {
        let cause = format!("{name} is a link to {}, which does not hold valid settings", found.real.display());
        return Err(ui::hint(cause, "its text is not shown; to see the errors, put a copy in the link's place"));
    }
    Ok(Some(found))
}

fn read(path: &Path, scope: Scope, name: &str) -> Result<Option<Settings>> {
    // A link that leads nowhere is an error: running without the settings would hide nothing.
    if is_absent(path) && path.parent().is_none_or(|folder| is_absent(folder) || folder.is_dir()) {
        return Ok(None);
    }
    let (real, bytes) = read_real(path).map_err(|error| {
        ui::hint(format_args!("cannot read {}: {error}", path.display()), "make it a plain file that you may read")
    })?;
    Ok(Some(Settings { path: path.to_owned(), real, file: SettingsFile::new(scope, name, &bytes)? }))
}

/// The project's settings file that is in force, for writing. An agent can put a link there, and so have the user's
/// own settings or another project's changed.
pub fn own_settings_path(dir: &Path, fix: &str) -> Result<PathBuf> {
    let stand_ins = StandIns::of_shell();
    require_absolute(HOLE_PROJECT_SETTINGS_FILE, stand_ins.project.as_deref())?;
    let path = stand_ins.project_path(dir);
    let name = path.strip_prefix(dir).unwrap_or(&path).display();
    match leads_out(dir, &path) {
        Some(real) => Err(ui::hint(format_args!("{name} leads out of the project, to {}", real.display()), fix)),
        None => Ok(path),
    }
}
