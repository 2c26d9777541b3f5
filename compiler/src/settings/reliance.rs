//! What hole takes from the host's files with no question asked, and may only because no agent can write them. Which
//! paths an agent can write is known only when the sandbox is bound.

use std::path::{Path, PathBuf};

use crate::diagnostic::{Diagnostic, Origin};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reliance {
    /// With links resolved, but for the last name.
    paths: Vec<PathBuf>,
    refusal: Diagnostic,
}

impl Reliance {
    pub(super) fn on(path: &Path, cause: String, fix: String) -> Self {
        Self { paths: vec![path.to_owned()], refusal: Diagnostic::error(cause).hint(fix) }
    }

    /// For a script, an allow file or a policy of the user's. `way` has the links that lead to it, and its real path.
    pub fn on_own_file(name: &Path, way: Vec<PathBuf>, origin: &Origin) -> Self {
        let cause = format!("the agent could change {}, which hole obeys unasked", name.display());
        let fix =
            "mount its folder read-only, by `libraries` or `--library` without `:rw`, or keep it outside of the mounts";
        Self { paths: way, refusal: Diagnostic::error(cause).at(origin).hint(fix) }
    }

    pub(crate) fn check(&self, is_writable: impl Fn(&Path) -> bool) -> Result<(), Diagnostic> {
        if self.paths.iter().any(|path| is_writable(path)) { Err(self.refusal.clone()) } else { Ok(()) }
    }
}
