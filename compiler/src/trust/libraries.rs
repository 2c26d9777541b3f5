//! A library's own exclusions hold in every mount that shows its files, but only while the library is listed.

use std::collections::BTreeMap;
use std::path::Path;

use super::Paths;
use crate::clause::{Clause, Kind, Terms};
use crate::sandbox::Sandbox;
use crate::value::overlap;

/// One restriction for each library that is mounted, named by its real path.
pub(super) fn exclusions(sandbox: &Sandbox, paths: &Paths) -> Vec<Clause> {
    let real: BTreeMap<_, _> = paths.mounts.iter().map(|mount| (&mount.named, &mount.real)).collect();
    let clauses = sandbox.config.libraries.iter().filter_map(|(source, library)| {
        let folder = real.get(&source.expand(&paths.expansion))?;
        Some(Clause::new(Kind::LibraryExclusions, folder.display(), Terms::None).at(&library.origin))
    });
    clauses.collect()
}

/// Whether some files of the library at `folder` stay in the sandbox without it.
pub(super) fn is_shown_elsewhere(folder: &Path, paths: &Paths) -> bool {
    let mut mounts = paths.mounts.iter().map(|mount| &*mount.real).chain([paths.expansion.project]);
    mounts.any(|other| other != folder && overlap(other, folder))
}
