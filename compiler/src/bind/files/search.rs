//! What the runner looks for in the mounted folders: before the start, while the sandbox runs, and after.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::matcher::{Matcher, Role, Rule};
use crate::diagnostic::{Diagnostic, Sourced};
use crate::value::{Expansion, Pattern};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Search {
    pub roots: Vec<Root>,
    /// The user's own `core.hooksPath`, which may be relative to each repository.
    pub shared_hooks: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Root {
    pub path: PathBuf,
    pub writable: bool,
    /// It is the project or another checkout of it, and so is searched for likely secrets.
    pub own: bool,
    /// The globs of each pattern.
    pub hide: Vec<Vec<String>>,
    pub protect: Vec<Vec<String>>,
}

impl Root {
    pub fn globs(path: &Path, patterns: &[Sourced<Pattern>], expansion: &Expansion) -> Vec<Vec<String>> {
        let expansion = Expansion { project: path, ..*expansion };
        patterns.iter().map(|it| it.globs(&expansion).iter().map(|glob| glob.glob().to_owned()).collect()).collect()
    }

    /// For all that is looked for here.
    pub fn matcher(&self) -> Result<Matcher, Diagnostic> {
        let secrets = Rule::likely_secrets().filter(|_| self.own);
        let run_by_host = Rule::run_by_host().filter(|_| self.writable);
        Matcher::new(
            rules(Role::Hide, &self.hide).chain(rules(Role::Protect, &self.protect)).chain(secrets).chain(run_by_host),
        )
    }

    pub fn exclusions(&self) -> Result<Matcher, Diagnostic> {
        Matcher::new(rules(Role::Hide, &self.hide))
    }
}

fn rules(role: Role, patterns: &[Vec<String>]) -> impl Iterator<Item = Rule> {
    let rules = move |(setting, globs): (usize, &Vec<String>)| {
        globs.iter().map(|glob| Rule { role, glob: glob.clone(), setting }).collect::<Vec<_>>()
    };
    patterns.iter().enumerate().flat_map(rules)
}
