//! Finds and reads the policies that apply.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::diagnostic::{Diagnostic, Diagnostics, Scope, Severity};
use hole_compiler::inputs::Inputs;
use hole_compiler::model::Policy;
use hole_compiler::settings::{Config, PolicyFile, Reliance, SettingsFile};
use hole_compiler::value::{Expansion, PathSpec};
use itertools::Itertools;

use super::fetch::{self, LineEnds};
use super::read::read_real;
use crate::host::variable::HOLE_POLICY;
use crate::{host, ui};

const OF_THE_MACHINE: &str = "/etc/hole/policy.json";

#[derive(Clone, Default, clap::Args)]
pub struct PolicyArgs {
    /// Obey this policy too, beside /etc/hole/policy.json and $HOLE_POLICY (repeatable)
    #[arg(long = "policy", value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    files: Vec<PathBuf>,
}

impl PolicyArgs {
    /// Those of the flag and of the variable, as a sandbox remembers them.
    pub fn named(&self) -> Result<Vec<PathBuf>> {
        let of_shell = std::env::var_os(HOLE_POLICY).filter(|value| !value.is_empty()).map(PathBuf::from);
        // Shells leave the `~` in `--policy=~/x`.
        let absolute = |path: &PathBuf| -> Result<PathBuf> {
            let from_home = path.strip_prefix("~").ok().map(|rest| host::home_folder().map(|home| home.join(rest)));
            let path = std::path::absolute(from_home.transpose()?.as_ref().unwrap_or(path))?;
            host::text(&path)?;
            Ok(path)
        };
        self.files.iter().chain(&of_shell).map(absolute).collect()
    }

    /// All that apply to the project in `dir`, and to a sandbox that was started under `earlier`.
    pub fn read(&self, earlier: &[PathBuf], dir: &Path) -> Result<Vec<Policy>> {
        read_policies(&[&self.named()?, earlier].concat(), dir)
    }
}

/// Those that are `named`, and last the machine's, so that what it requires wins.
pub fn read_policies(named: &[PathBuf], dir: &Path) -> Result<Vec<Policy>> {
    let machines = Path::new(OF_THE_MACHINE);
    let is_absent = |path: &Path| path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
    let folder = machines.parent().unwrap_or(machines);
    let has_one = !(is_absent(folder) || (folder.is_dir() && is_absent(machines)));
    let paths = named.iter().map(PathBuf::as_path).chain(has_one.then_some(machines));
    let paths = paths.rev().unique().collect_vec().into_iter().rev();
    let stops = |path: &Path| format!("the policy {} cannot be used, so nothing is permitted", path.display());
    paths.map(|path| read(path, dir).with_context(|| stops(path))).collect()
}

fn read(path: &Path, dir: &Path) -> Result<Policy> {
    let fix = "mend it, or ask whoever set it up; a sandbox keeps the policies that it was started under";
    let (_, bytes) = read_real(path).map_err(|error| ui::hint(error, fix))?;
    // The agent can write one that lies in the project, so what that requires needs trust.
    let way = fetch::way_to(path);
    let scope = if way.iter().any(|it| it.starts_with(dir)) { Scope::Project } else { Scope::Policy };
    let name = path.strip_prefix(dir).unwrap_or(path).to_string_lossy();
    let file = PolicyFile::read(&SettingsFile::new(scope, &name, &bytes)?)?;
    let mut reliances =
        Vec::from_iter((scope == Scope::Policy).then(|| Reliance::on_own_file(path, way, &file.origin)));
    let mut policy = Policy::lower(file, |config| fetch_beside(path, config, &mut reliances))?;
    policy.reliances = reliances;
    Ok(policy)
}

/// A policy's own files start at its folder, and no variable can move them.
fn fetch_beside(policy: &Path, config: &mut Config, reliances: &mut Vec<Reliance>) -> Result<Inputs> {
    let (home, project) = (&host::home_folder().unwrap_or_default(), policy.parent().unwrap_or(policy));
    let expansion = Expansion { home, project, variables: &BTreeMap::new() };
    reliances.extend(fetch::reliances(config, &expansion));
    let (mut inputs, _) = fetch::inputs(config, &expansion, LineEnds::Keep)?;
    // For settings, a hook that is missing is only a warning.
    let missing = config.warnings.iter().map(|it| Diagnostic { severity: Severity::Error, hint: None, ..it.clone() });
    missing.collect::<Diagnostics>().into_result()?;
    for script in inputs.hooks.values_mut().flatten().chain(&mut inputs.certificates) {
        (script.name, script.outside_project) = (PathSpec::literal(&script.name.expand(&expansion))?, true);
    }
    Ok(inputs)
}
