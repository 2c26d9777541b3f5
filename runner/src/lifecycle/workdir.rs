//! Which folder of the project `--workdir` means.

use std::path::{Component, Path};

use anyhow::{Result, ensure};
use hole_compiler::settings::Workspace;

use crate::project::Project;
use crate::{host, ui};

/// Its path in the sandbox. A relative one starts at the project, or if that has no such folder, here.
pub fn locate_workdir(typed: &Path, project: &Project) -> Result<String> {
    let readings = [project.dir.join(typed), std::path::absolute(typed)?];
    let found = readings.iter().filter_map(|path| path.canonicalize().ok()).find(|path| path.is_dir());
    // A workspace of its own may have folders that the host lacks.
    let is_plain = readings[0].components().all(|part| part != Component::ParentDir);
    let unseen = (project.bundle.sandbox().workspace != Workspace::Mounted && is_plain).then(|| readings[0].clone());
    let fix = format!("name a folder in {}", project.dir.display());
    let folder =
        found.or(unseen).ok_or_else(|| ui::hint(format_args!("--workdir {} is no folder", typed.display()), &fix))?;
    ensure!(
        folder.starts_with(&project.dir),
        ui::hint(format_args!("--workdir {} lies outside the project", typed.display()), fix)
    );
    Ok(host::text(&folder)?.to_owned())
}
