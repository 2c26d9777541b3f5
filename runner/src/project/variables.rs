//! Reads files of variables: those of `--env-file`, and those of `environmentFiles`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use hole_compiler::diagnostic::Diagnostic;
use hole_compiler::model::Sandbox;
use hole_compiler::settings::{EnvFile, Reliance, file_variables};
use hole_compiler::value::{Expansion, VariableName};

use super::read::read_real;
use crate::host;

type Given = (Vec<(VariableName, Option<String>)>, Vec<Reliance>);

/// `by` is the flag or the key that names the file.
fn read(by: &'static str, path: &Path, project: &Path) -> std::io::Result<Result<Given>> {
    let (real, bytes) = read_real(path)?;
    let links = host::links_on_the_way(path).unwrap_or_default();
    Ok(EnvFile { by, named: path, real: &real, links: &links, bytes: &bytes }.variables(project).map_err(Into::into))
}

pub(super) fn of_flag(path: &Path, project: &Path) -> Result<Given> {
    read("--env-file", path, project).with_context(|| format!("cannot read --env-file {}", path.display()))?
}

/// What the sandbox's `environmentFiles` set.
pub fn of_settings(sandbox: &Sandbox, expansion: &Expansion) -> Result<(BTreeMap<String, String>, Vec<Reliance>)> {
    let (mut given, mut reliances) = (Vec::new(), Vec::new());
    for file in &sandbox.environment_files {
        let unreadable = |error| {
            let cause = Diagnostic::error(format!("the environment file `{file}` cannot be read: {error}"));
            cause.at(&file.origin).hint("a relative path starts at the project's folder")
        };
        let (variables, more) =
            read("environmentFiles", &file.expand(expansion), expansion.project).map_err(unreadable)??;
        given.extend(variables.into_iter().map(|variable| file.with(variable)));
        reliances.extend(more);
    }
    Ok((file_variables(given, expansion.variables, |name| sandbox.environment.contains_key(name))?, reliances))
}
