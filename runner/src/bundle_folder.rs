//! Bundles as folders in a project or elsewhere.
//!
//! An agent may have written there, so no link is followed, in reading or in writing.

mod lock;
pub mod own;
mod update;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::bundle::{Bundle, Files};
use hole_compiler::manifest::{self, MANIFEST, Verified};
use hole_compiler::value::Name;
use walkdir::WalkDir;

use crate::{host, ui};
pub use lock::Lock;
pub use update::Update;

/// Far above any real bundle; a folder that is something else is refused before it fills the memory.
const MOST_FILES: usize = 10_000;
const MOST_BYTES: u64 = 256 << 20;

const PARENT: &str = ".hole";

/// Where a project commits the bundle of a profile, from the project's root.
pub fn committed(profile: Option<&Name>) -> String {
    profile.map_or_else(|| format!("{PARENT}/bundle"), |name| format!("{PARENT}/bundle.{name}"))
}

/// The profile whose bundle would have this name in `.hole`, if it is a bundle's name at all.
pub fn profile_of(name: &str) -> Option<Option<Name>> {
    match name.strip_prefix("bundle")? {
        "" => Some(None),
        rest => rest.strip_prefix('.')?.parse().ok().map(Some),
    }
}

/// The profiles that have a bundle folder in the project.
pub fn present(project: &Path) -> Vec<Option<Name>> {
    let entries = fs::read_dir(project.join(PARENT)).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
    let mut profiles: Vec<_> = folders.filter_map(|entry| profile_of(entry.file_name().to_str()?)).collect();
    profiles.sort();
    profiles
}

/// The folder that holds a project's bundles.
pub fn parent_in(project: &Path) -> PathBuf {
    project.join(PARENT)
}

/// Where a folder that the user named really lies: its parent, and itself.
pub fn locate(folder: &Path) -> Result<(PathBuf, PathBuf)> {
    let folder = host::real_path(folder)?;
    Ok((folder.parent().context("the root folder cannot be a bundle")?.to_owned(), folder))
}

/// The folder of a committed bundle, which must really lie in the project.
pub fn in_project(project: &Path, profile: Option<&Name>) -> Result<PathBuf> {
    let folder = project.join(committed(profile));
    match folder.ancestors().take(2).find(|path| path.is_symlink()) {
        Some(link) => Err(ui::hint(format_args!("{} is a link", link.display()), "make it an ordinary folder")),
        None => Ok(folder),
    }
}

/// The folder's files, with the line endings that they were compiled with.
pub fn read(folder: &Path) -> Result<Files> {
    let (mut files, mut bytes) = (Files::new(), 0);
    for entry in WalkDir::new(folder).min_depth(1) {
        let entry = entry.with_context(|| format!("cannot read the bundle {}", folder.display()))?;
        // The Finder leaves one in each folder that it shows.
        if entry.file_type().is_dir() || entry.file_name() == ".DS_Store" {
            continue;
        }
        bytes += entry.metadata()?.len();
        if files.len() >= MOST_FILES || bytes > MOST_BYTES {
            return Err(not_a_bundle(folder, "it is too large", "name a folder that `hole compile` wrote"));
        }
        let content = match entry.file_type().is_file() {
            true => fs::read(entry.path()).with_context(|| format!("cannot read {}", entry.path().display()))?,
            false => b"(a link or a special file)\n".to_vec(),
        };
        files.insert(entry.path().strip_prefix(folder)?.to_string_lossy().into_owned(), content);
    }
    manifest::undo_line_ending_conversion(&mut files);
    Ok(files)
}

/// The files of a folder that the user named as a bundle, read while no hole writes it.
pub fn open(folder: &Path) -> Result<Files> {
    let _lock = locate(folder).map(|(parent, _)| Lock::to_read(&parent));
    read_named(folder)
}

fn read_named(folder: &Path) -> Result<Files> {
    if !folder.join(MANIFEST).exists() {
        return Err(not_a_bundle(folder, &format!("it has no {MANIFEST}"), "name a folder that `hole compile` wrote"));
    }
    read(folder)
}

/// The bundle that the folder's manifest compiles to. Files that were edited are refused, whatever their sums say.
pub fn verified(folder: &Path) -> Result<Bundle> {
    verify(folder, &open(folder)?)
}

/// The same, for files that were read from `folder`.
pub fn verify(folder: &Path, files: &Files) -> Result<Bundle> {
    let verified = manifest::verify(files);
    let Verified { bundle, changes, is_older } =
        verified.inspect_err(|_| ui::say(format_args!("hole: in {}:", ui::printable(folder.display()))))?;
    if changes.is_empty() {
        return Ok(bundle);
    }
    ui::say(ui::plan::files(&changes));
    if !is_older {
        let cause = format!("{} was edited: its files are not what its manifest compiles to", folder.display());
        return Err(ui::hint(cause, "the lines above lead back; change the settings instead, and run `hole compile`"));
    }
    ui::warn(format_args!("an older hole compiled {}; today's files are used, changed as above", folder.display()));
    Ok(bundle)
}

/// Fails unless `folder` is absent, empty, or a bundle with nothing of the user's in it.
pub fn ensure_replaceable(folder: &Path) -> Result<()> {
    let fix = "hole replaces the whole folder, so name one that is new or empty";
    if folder.symlink_metadata().is_err() || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
        return Ok(());
    }
    let files = read_named(folder).map_err(|_| not_a_bundle(folder, "it holds other files", fix))?;
    match manifest::unlisted(&files) {
        Some(other) => Err(not_a_bundle(folder, &format!("it also holds {other}"), fix)),
        None => Ok(()),
    }
}

fn not_a_bundle(folder: &Path, why: &str, fix: &str) -> anyhow::Error {
    ui::hint(format_args!("{} is not a bundle: {why}", folder.display()), fix)
}

/// Makes `folder` hold these files and no others. After a failure it is as it was.
pub fn replace(folder: &Path, files: &Files) -> Result<()> {
    let (parent, folder) = locate(folder)?;
    let mut update = Update::begin(&parent)?;
    update.replace(&folder, files)?;
    update.commit()
}
