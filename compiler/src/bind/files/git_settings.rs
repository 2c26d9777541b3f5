//! What the host's git is set to.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::machine::GitScope;
use crate::spec::Strings;

#[derive(Clone, Default)]
pub struct GitSettings {
    /// Those that are carried, in the order in which git reads them.
    pub project: Vec<GitSetting>,
    /// The same for each other repository that the agent can write, by its path in the sandbox.
    pub libraries: BTreeMap<PathBuf, Vec<GitSetting>>,
    pub system_attributes: Vec<u8>,
    /// For a clone of the project: `exclude` and `attributes` of its `.git/info`.
    pub info: BTreeMap<&'static str, Vec<u8>>,
    pub variables: Strings,
    pub home: PathBuf,
    pub clones_project: bool,
    /// The user's own `core.hooksPath`, which may be relative to each repository.
    pub shared_hooks: Vec<String>,
    /// The keys of the project's `extensions.*`.
    pub extensions: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub struct GitSetting {
    pub key: String,
    pub value: GitValue,
    pub scope: GitScope,
}

#[derive(Clone, PartialEq)]
pub enum GitValue {
    Text(String),
    /// What the file holds that the setting names.
    Rules(Vec<u8>),
    /// It takes this file of the host's, and only a file that an agent may have written says so.
    Withheld(PathBuf),
}
