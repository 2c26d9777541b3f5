//! Finds out which of the project's files may pass to and from a private workspace.

use anyhow::{Context, Result};
use hole_compiler::bind::files::Request;
use hole_compiler::bind::workspace::Border;
use hole_compiler::model::Sandbox;
use hole_compiler::spec::Strings;
use hole_compiler::value::Expansion;

use super::project_folder;
use crate::features::files;
use crate::instance::Instance;
use crate::project::Project;

pub(super) fn of(instance: &Instance, sandboxes: &[&Sandbox], variables: &Strings) -> Result<Border> {
    let (project, home) = (project_folder(instance), &instance.home);
    let host = Expansion { home: instance.record.user.home.as_ref(), project, variables };
    let mut border = Border::new(project, home.path());
    for sandbox in sandboxes.iter().copied().map(Border::as_if_mounted) {
        border.add(files::find_facts(home, &Request::without_mounting(&sandbox, host, home.path()))?.policy())?;
    }
    Ok(border)
}

/// By the settings that the sandbox runs with, and by today's, which may hide more but which nobody has admitted.
pub(super) fn of_today(instance: &Instance) -> Result<Border> {
    let (home, bundle) = (&instance.home, instance.bundle()?);
    let today = (instance.record.args.select(home))
        .and_then(|(dir, selection, variables)| Project::load_selected(home, &dir, selection, variables))
        .context("cannot tell which of the project's files are hidden or held")?;
    let changed = (today.bundle.digest() != bundle.digest()).then(|| today.bundle.sandbox());
    of(instance, &Vec::from_iter(changed.into_iter().chain([bundle.sandbox()])), &today.variables)
}
