//! How the detached supervisor tells the user something: through files that the attached hole reads.

use std::fs;
use std::io::{IsTerminal, Write};

use anyhow::Result;

use super::Handle;
use crate::store;
use crate::ui::{self, log};

const FOLDER: &str = "notices";
const HALT_REASON: &str = "halt-reason";

pub(super) fn post(handle: &Handle, text: &str) {
    log::debug(text);
    let name = format!("{:020}", jiff::Timestamp::now().as_nanosecond());
    let _ = store::write_derived(&handle.folder().join(FOLDER).join(name), text, 0o600);
}

/// Shows, once, what was posted. A notice that nobody was attached for waits for the next to enter.
pub(super) fn show_new(handle: &Handle) {
    let entries = fs::read_dir(handle.folder().join(FOLDER)).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        entries.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b".")).map(|it| it.path()).collect();
    paths.sort();
    // The agent may have the terminal in raw mode.
    let end = if std::io::stderr().is_terminal() { "\r\n" } else { "\n" };
    for path in paths {
        if let Ok(text) = fs::read_to_string(&path)
            && fs::remove_file(&path).is_ok()
        {
            let _ = write!(std::io::stderr(), "hole: {}{end}", ui::printable(text).replace('\n', end));
        }
    }
}

/// Records why hole halts the sandbox, and says so. The first reason stands.
pub(super) fn post_halt(handle: &Handle, reason: &str) {
    if halt_reason(handle).is_none() {
        let _ = store::write_derived(&handle.folder().join(HALT_REASON), reason, 0o600);
        post(handle, &format!("halting the sandbox: {reason}"));
    }
}

pub(super) fn halt_reason(handle: &Handle) -> Option<String> {
    fs::read_to_string(handle.folder().join(HALT_REASON)).ok()
}

pub(super) fn clear(handle: &Handle) -> Result<()> {
    store::remove(&handle.folder().join(HALT_REASON))
}
