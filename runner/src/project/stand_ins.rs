//! The files that variables put in the place of the global and the project's settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::settings::SETTINGS;
use serde::{Deserialize, Serialize};

use crate::host::variable::{HOLE_PROJECT_SETTINGS_FILE, HOLE_SETTINGS_FILE};
use crate::store::Home;
use crate::ui;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StandIns {
    pub global: Option<PathBuf>,
    pub project: Option<PathBuf>,
}

impl StandIns {
    const VARIABLES: [&str; 2] = [HOLE_SETTINGS_FILE, HOLE_PROJECT_SETTINGS_FILE];

    pub fn of_shell() -> Self {
        Self::of(&BTreeMap::new())
    }

    /// Those of a run, whose variables hold what a kept sandbox remembers.
    pub fn of(variables: &BTreeMap<String, String>) -> Self {
        let [global, project] = Self::VARIABLES.map(|name| {
            let value = variables.get(name).map(Into::into).or_else(|| std::env::var_os(name));
            value.filter(|value| !value.is_empty()).map(PathBuf::from)
        });
        Self { global, project }
    }

    /// Sets the variables that the shell leaves unset.
    pub(super) fn fill_in(&self, variables: &mut BTreeMap<String, String>) {
        let shell = Self::of_shell();
        for (name, (earlier, now)) in
            Self::VARIABLES.into_iter().zip([(&self.global, shell.global), (&self.project, shell.project)])
        {
            if let (Some(path), None) = (earlier, now) {
                variables.insert(name.to_owned(), path.to_string_lossy().into_owned());
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.global.is_none() && self.project.is_none()
    }

    pub fn global_path(&self, home: &Home) -> PathBuf {
        self.global.clone().unwrap_or_else(|| home.join("settings.json"))
    }

    pub fn project_path(&self, dir: &Path) -> PathBuf {
        self.project.clone().unwrap_or_else(|| dir.join(SETTINGS))
    }
}

/// A relative path would name another file in each folder.
pub fn require_absolute(variable: &str, path: Option<&Path>) -> Result<()> {
    match path {
        Some(path) if !path.is_absolute() || path.to_str().is_none() => Err(ui::hint(
            format_args!("{variable} must be an absolute path in UTF-8, and is `{}`", path.display()),
            "write it from the root, with $HOME or $PWD in place of `~` or `.`, or unset the variable",
        )),
        _ => Ok(()),
    }
}
