//! Prints changes to files. Their names and contents are the agent's, so nothing in them reaches the terminal as it is.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hole_compiler::bundle::sha256;
use hole_compiler::diagnostic::escape;
use hole_guard::files::Version;
use similar::TextDiff;

use crate::features::files::archive::Archive;
use crate::ui;

/// The unchanged lines around a change.
pub const CONTEXT: usize = 3;

pub fn name(archive: &Archive, path: &Path) -> String {
    spelled(archive.shown(path))
}

pub fn spelled(path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes();
    let chunks = bytes.utf8_chunks().map(|it| format!("{}{}", escape(it.valid()), it.invalid().escape_ascii()));
    Some(chunks.collect::<String>()).filter(|it| !it.is_empty()).unwrap_or(".".to_owned())
}

pub fn line(word: &str, archive: &Archive, path: &Path, remark: &str) {
    named_line(word, &name(archive, path), remark);
}

pub fn named_line(word: &str, name: &str, remark: &str) {
    ui::data(format_args!("  {word:8} {name}{remark}\n"));
}

pub fn diff(archive: &Archive, path: &Path, old: &Version, new: &Version) {
    named_diff(&name(archive, path), old, new, CONTEXT);
}

/// Every byte that differs is to be seen in it, or else counted in a digest.
pub fn named_diff(name: &str, old: &Version, new: &Version, context: usize) {
    let describe = |version: &Version| match version {
        Version::Absent => "nothing".to_owned(),
        Version::File { mode, .. } => format!("mode {mode:03o}"),
        Version::Link(target) => format!("a link to {}", escape(&target.to_string_lossy())),
        Version::Folder => "a folder".to_owned(),
        Version::Unread(size, _) => format!("{size} bytes, not shown"),
    };
    let text = |version: &Version| match version {
        Version::File { bytes, .. } => match version.text() {
            Some(text) => text,
            // A shell runs a script whatever else is in it.
            None if bytes.len() < 1 << 16 => {
                bytes.split(|it| *it == b'\n').map(|it| format!("{}\n", it.escape_ascii())).collect()
            }
            None => format!(
                "{} bytes that are no text and are not shown, with the SHA-256 {}\n",
                bytes.len(),
                sha256(bytes)
            ),
        },
        _ => String::new(),
    };
    ui::data(format_args!("--- {name}\t{}\n+++ {name}\t{}\n", describe(old), describe(new)));
    let (old, new) = (text(old), text(new));
    // Only a line feed ends a line: after a bare return, the rest of it could pass for a line of its own.
    let [old, new] = [&old, &new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_slices(&old, &new);
    for hunk in diff.unified_diff().context_radius(context).iter_hunks() {
        ui::data(format_args!("{}\n", hunk.header()));
        for change in hunk.iter_changes() {
            let line = change.value().strip_suffix('\n').unwrap_or(change.value());
            let remark = if line == change.value() { "\\ No newline at end of file\n" } else { "" };
            ui::data(format_args!("{}{}\n{remark}", change.tag(), ui::plan::escape_line(line)));
        }
    }
}
