//! The command or file that a secret comes from. The agent must have no say in what hole runs or reads there.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::bind::{Binding, Deployment};
use crate::model::egress::Injection;
use crate::settings::SecretPlace;
use crate::value::Expansion;

/// A source on this machine.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Command(Vec<String>),
    File(PathBuf),
}

impl Source {
    pub fn of(injection: &Injection, expansion: &Expansion) -> Option<Self> {
        let at_home = |word: String| match word.strip_prefix("~/") {
            Some(rest) => format!("{}/{rest}", expansion.home.display()),
            None => word,
        };
        Some(match &injection.secret.from.as_ref()?.place {
            SecretPlace::Command(words) => {
                Self::Command(words.iter().map(|it| at_home(it.expand(expansion))).collect())
            }
            SecretPlace::File(path) => Self::File(path.expand(expansion)),
        })
    }
}

/// The folders and files of this machine that the agent can write, in this run or in another of the project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Writable(Vec<PathBuf>);

impl Writable {
    pub fn of(binding: &Binding, deployment: &Deployment) -> Self {
        let mounts = deployment.spec.containers.values().flat_map(|container| &container.mounts);
        let written = mounts.filter(|mount| !mount.read_only).filter_map(|mount| mount.host_path()).map(PathBuf::from);
        Self(written.chain([binding.project().to_owned()]).collect())
    }

    /// The one that `path` lies in.
    pub fn holder(&self, path: &Path) -> Option<&Path> {
        self.0.iter().map(PathBuf::as_path).find(|root| path.starts_with(root))
    }

    /// The absolute paths that a word of a command may name, as in `--config=/a` or in a line of shell.
    pub fn paths_in(word: &str) -> Vec<PathBuf> {
        let pieces = word.split(|it: char| it.is_whitespace() || "=:;,|&<>()'\"`".contains(it));
        let tails = [word].into_iter().chain(word.split_once('=').map(|it| it.1));
        pieces.chain(tails).filter(|it| !it.is_empty()).map(|it| Path::new("/").join(it)).collect()
    }
}
