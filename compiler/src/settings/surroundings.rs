//! What resolving knows of the machine.

use std::path::{Path, PathBuf};

use super::{Above, SettingsFile};
use crate::diagnostic::Scope;
use crate::value::Expansion;

/// Where a project lies on one machine.
pub struct Surroundings<'a> {
    pub expansion: Expansion<'a>,
    /// The projects above it that have settings.
    pub enclosing: &'a [(Above, SettingsFile)],
    /// A path with its links resolved.
    pub real: &'a dyn Fn(&Path) -> PathBuf,
}

/// The user's settings count as the project's if the file, or a link on the `way` to it, lies in the project, whoever
/// names it. But a project that holds hole's home holds the trust record too, so asking would gain nothing.
pub fn personal_scope(way: impl IntoIterator<Item = PathBuf>, project: &Path, hole_home: &Path) -> Scope {
    let is_in_project = way.into_iter().any(|it| it.starts_with(project));
    if is_in_project && !hole_home.starts_with(project) { Scope::Project } else { Scope::Global }
}
