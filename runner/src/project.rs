use std::path::PathBuf;

use hole_compiler::{bundle::Bundle, compose::Strings, value::Name};

#[derive(Clone, Default, clap::Args, serde::Serialize, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SandboxArgs {}

impl SandboxArgs {
    /// What a kept sandbox stores: the target spelled out, every path absolute, and no value of a variable.
    pub fn remembered(&self, _project: &Project) -> Self {
        self.clone()
    }

    /// These flags laid over the remembered ones of a kept sandbox.
    pub fn over(self, _earlier: &Self) -> Self {
        self
    }
}

pub struct Project {
    pub dir: PathBuf,
    pub agent: Name,
    pub profile: Option<Name>,
    pub bundle: Bundle,
    pub variables: Strings,
    pub settings_files: Vec<PathBuf>,
}
