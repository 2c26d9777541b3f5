//! Reads the two records of a sandbox that was kept before there was a file view.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::bind::files::{self, Disk, LARGEST_FILE};
use hole_compiler::bundle::sha256;
use serde::{Deserialize, Serialize};

use super::disk::HostDisk;
use crate::engine::Object;
use crate::instance::Instance;
use crate::store::{self, Stored};
use crate::ui;

#[derive(Serialize, Deserialize)]
struct Mounts {
    trees: Vec<Tree>,
    covered: Vec<Covered>,
}

#[derive(Serialize, Deserialize)]
struct Tree {
    host: PathBuf,
    target: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Covered {
    path: PathBuf,
}

/// The files that the host runs, each with a fingerprint from when they were last listed.
#[derive(Serialize, Deserialize)]
struct Listed {
    files: BTreeMap<PathBuf, String>,
}

impl Stored for Mounts {
    const WHAT: &'static str = "record of the sandbox's mounts";
    const REPAIR: &'static str = "delete it; what the agent kept in hidden folders then stays in the sandbox's volumes";
}

impl Stored for Listed {
    const WHAT: &'static str = "record of the files that the host runs";
    const REPAIR: &'static str = "delete it, and check the project's hooks and tool settings yourself this once";
}

impl Mounts {
    /// Each covered path, with where the sandbox had it.
    fn places(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let pairs = self.covered.iter().flat_map(|it| self.trees.iter().map(move |tree| (&it.path, tree)));
        pairs.filter_map(|(path, tree)| Some((path.clone(), tree.target.join(path.strip_prefix(&tree.host).ok()?))))
    }
}

/// The hidden folders that had a volume each.
pub fn masks(instance: &Instance) -> Result<Vec<(PathBuf, PathBuf)>> {
    let Some(mounts) = Mounts::load(&instance.folder().join("mounts.json"))? else { return Ok(Vec::new()) };
    let volumes = instance.engine.names(Object::Volume, &instance.filter())?;
    Ok(mounts
        .places()
        .filter(|(_, target)| volumes.contains(&instance.record.identity.object(&files::mask(target))))
        .collect())
}

/// Nothing was held then, and nobody may have been attached to hear what had changed.
pub fn tell_of_unheld(instance: &Instance) -> Result<()> {
    let (path, project) = (instance.folder().join("run-by-host.json"), Path::new(&instance.record.identity.project));
    let Some(Listed { files: listed }) = Listed::load(&path)? else { return Ok(()) };
    let mut paths = files::run_by_host(&HostDisk, project)?;
    paths.extend(listed.keys().cloned());
    paths.retain(|path| fingerprint(path).is_some_and(|now| listed.get(path) != Some(&now)));
    if !paths.is_empty() {
        ui::warn(format_args!(
            "files that your host may run have changed; read them first: {}",
            files::listed(project, &paths)
        ));
    }
    if instance.is_running() { Ok(()) } else { store::remove(&path) }
}

fn fingerprint(path: &Path) -> Option<String> {
    path.symlink_metadata().ok()?;
    let mut bytes = path.read_link().unwrap_or_default().into_os_string().into_encoded_bytes();
    if let Ok(start) = path.canonicalize().and_then(|real| HostDisk.read(&real, LARGEST_FILE)) {
        bytes.extend(format!("\0{:o} None\0", path.metadata().ok()?.mode() & 0o111).bytes().chain(start));
    }
    Some(sha256(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_read_and_its_fingerprints_still_hold() {
        let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1");
        let mounts = Mounts::load(&stored.join("mounts.json")).unwrap().unwrap();
        assert_eq!(mounts.places().collect::<Vec<_>>(), [("/home/ada/lib/.env".into(), "/libs/lib/.env".into())]);

        let (listed, folder) =
            (Listed::load(&stored.join("run-by-host.json")).unwrap().unwrap(), tempfile::tempdir().unwrap());
        std::fs::write(folder.path().join(".envrc"), "first").unwrap();
        assert_eq!(
            listed.files.get(Path::new("/home/ada/project/.envrc")),
            fingerprint(&folder.path().join(".envrc")).as_ref()
        );
    }
}
