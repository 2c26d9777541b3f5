//! Writes what a sandbox's containers mount.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use hole_compiler::bind::Deployment;
use hole_compiler::bundle::{Bundle, mode_of};
use itertools::Itertools;
use walkdir::WalkDir;

use crate::store::{self, Batch};

/// Has `folder` hold the bundle with hole's fixed code, and nothing else. Folders stay, since containers may have them
/// mounted.
pub(super) fn stage_bundle(bundle: &Bundle, folder: &Path, batch: &mut Batch) -> Result<()> {
    let files: BTreeMap<_, _> = bundle.tree().map(|(path, bytes)| (folder.join(path), bytes)).collect();
    let present = WalkDir::new(folder).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    present.filter(|entry| !files.contains_key(entry.path())).for_each(|entry| batch.remove(entry.path()));
    for (path, bytes) in files.iter().filter(|(path, bytes)| !fs::read(path).is_ok_and(|it| it == ***bytes)) {
        batch.add_derived(path, bytes, mode_of(bytes))?;
    }
    // Other users in the containers read it; on the host its parent keeps it private.
    let folders = files.keys().flat_map(|path| path.ancestors().skip(1).take_while(|it| it.starts_with(folder)));
    Ok(folders.unique().try_for_each(|it| fs::set_permissions(it, Permissions::from_mode(0o755)))?)
}

pub fn make_host_files(deployment: &Deployment) -> Result<()> {
    deployment.folders.iter().try_for_each(|folder| store::create_folder(folder))?;
    let mut missing = deployment.files.iter().filter(|(path, _)| path.symlink_metadata().is_err());
    missing.try_for_each(|(path, bytes)| store::write_derived(path, bytes, 0o644))
}
