//! `--env-file`. The agent can write a file in the project, so such a file must bring in nothing of the host's.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use hole_compiler::diagnostic::Scope;
use hole_compiler::settings::{self, Config, SettingsFile};
use hole_compiler::value::VariableName;

use super::host_variables;
use super::read::read_real;
use crate::{host, ui};

/// Each name with its value, or with none for the host's.
pub(super) fn read(path: &Path, project: &Path) -> Result<Vec<(VariableName, Option<String>)>> {
    let shown = path.display();
    let (real, bytes) = read_real(path).with_context(|| format!("cannot read --env-file {shown}"))?;
    if let Some(link) = host::links_on_the_way(path).into_iter().flatten().find(|link| link.starts_with(project)) {
        let cause = format!("--env-file {shown} is reached through {}, a link that an agent can set", link.display());
        return Err(ui::hint(cause, format_args!("if you mean {}, name that", real.display())));
    }
    let variables = settings::parse_env_file(&SettingsFile::new(Scope::Flag, &path.to_string_lossy(), &bytes)?)?;
    if let Some((name, _)) = variables.iter().find(|(_, value)| value.is_none() && real.starts_with(project)) {
        let cause = format!("--env-file {shown} asks for your own ${name}, and an agent can write that file");
        return Err(ui::hint(cause, format_args!("delete that line; if you mean it, pass --env {name}")));
    }
    Ok(variables)
}

/// The flags' values are for the sandbox, and must not decide what is read or mounted on the host.
pub(super) fn keep_out_of_paths(config: &Config, variables: &BTreeMap<String, String>) -> Result<()> {
    let host = host_variables();
    match config.path_variables().find(|name| variables.get(name.as_str()) != host.get(name.as_str())) {
        Some(name) => Err(ui::hint(
            format_args!("--env or --env-file sets {name}, which the settings use in a path"),
            "set it in your shell instead",
        )),
        None => Ok(()),
    }
}
