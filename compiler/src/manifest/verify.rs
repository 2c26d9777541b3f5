//! Whether a bundle's files are what its settings compile to.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Manifest, recorded, refuse_newer};
use crate::bundle::{Bundle, Files, SUMS, sha256};
use crate::diagnostic::Diagnostics;
use crate::hash;
use crate::review::diff::{self, Diff, FileChange};
use crate::review::statement;

/// A bundle compiled again from its manifest.
pub struct Verified {
    pub bundle: Bundle,
    /// From the given files to the compiled ones.
    pub changes: Vec<FileChange>,
    /// Whether older templates explain the changes. Otherwise the files were edited.
    pub is_older: bool,
}

pub fn verify(files: &Files) -> Result<Verified, Diagnostics> {
    refuse_newer(files)?;
    let manifest = Manifest::read(files)?;
    let bundle = manifest.compile(files)?;
    // An export has the fixed code among them.
    let mut files = files.clone();
    for (path, bytes) in bundle.tree().filter(|(path, _)| !bundle.files().contains_key(*path)) {
        if files.get(path) == Some(bytes) && manifest.template_revision == hole_templates::REVISION {
            files.remove(path);
        }
    }
    let files = &files;
    let is_older = manifest.template_revision < hole_templates::REVISION && is_whole(files);
    Ok(Verified { changes: diff::files(files, bundle.files()), is_older, bundle })
}

/// Why committed files differ from what the settings compile to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Drift {
    /// The settings, or a file or preset that they name, changed since.
    Stale,
    /// An older hole compiled the same settings, and this one permits nothing more.
    Templates,
    /// An older hole compiled the same settings, and this one permits more.
    WiderTemplates,
    /// A newer hole compiled it.
    Newer,
    /// A file was changed, added or removed by hand.
    Edited,
    /// A merge left its conflict markers in it.
    Conflicted,
}

/// `None` if the files are exactly those of `bundle`.
pub fn drift(committed: &Files, bundle: &Bundle) -> Option<Drift> {
    if committed == bundle.files() {
        return None;
    }
    if refuse_newer(committed).is_err() {
        return Some(Drift::Newer);
    }
    let (Ok(old), Ok(new), true) = (Manifest::read(committed), Manifest::read(bundle.files()), is_whole(committed))
    else {
        return Some(if has_conflicts(committed) { Drift::Conflicted } else { Drift::Edited });
    };
    // Anyone can lower the revision. But hole runs only what the manifest compiles to, and that must be this bundle.
    if old.template_revision < new.template_revision
        && old.compile(committed).is_ok_and(|again| again.digest() == bundle.digest())
    {
        let upgrade = Diff::of(&recorded::of_recompiled(committed, bundle), &statement::of(bundle.sandbox()));
        return Some(if upgrade.widens() { Drift::WiderTemplates } else { Drift::Templates });
    }
    let same_inputs =
        old.inputs.len() == new.inputs.len() && old.inputs.iter().zip(&new.inputs).all(|(a, b)| a.is_same(b));
    Some(if old.settings == new.settings && same_inputs { Drift::Edited } else { Drift::Stale })
}

/// Two branches that both changed a bundle have both changed its sums.
fn has_conflicts(files: &Files) -> bool {
    let is_marker = |line: &[u8]| line.starts_with(b"<<<<<<<");
    [SUMS, super::MANIFEST]
        .iter()
        .filter_map(|path| files.get(*path))
        .any(|it| it.split(|byte| *byte == b'\n').any(is_marker))
}

fn is_whole(files: &Files) -> bool {
    files.get(SUMS).is_some_and(|sums| *sums == hash::sums(files.iter().filter(|(path, _)| *path != SUMS)).as_bytes())
}

/// The first file that the bundle's own sums do not name, and so is the user's.
pub fn unlisted(files: &Files) -> Option<&String> {
    let sums = sums_text(files);
    let listed: BTreeSet<&str> = sums.lines().filter_map(|line| Some(line.split_once("  ")?.1)).chain([SUMS]).collect();
    files.keys().find(|path| !listed.contains(path.as_str()))
}

fn sums_text(files: &Files) -> String {
    String::from_utf8_lossy(files.get(SUMS).map_or(&[], Vec::as_slice)).into_owned()
}

/// Gives back the line endings that git changed at checkout. A file keeps them if its sum says it was made so.
pub fn undo_line_ending_conversion(files: &mut Files) {
    let sums = sums_text(files);
    for bytes in files.values_mut().filter(|bytes| bytes.contains(&b'\r') && !sums.contains(&sha256(bytes))) {
        let next = bytes.iter().skip(1).map(Some).chain([None]);
        *bytes = bytes.iter().zip(next).filter(|pair| *pair != (&b'\r', Some(&b'\n'))).map(|(byte, _)| *byte).collect();
    }
}
