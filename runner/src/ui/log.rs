//! The run log: every request to the engine with its time, and all that the user was told.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use hole_compiler::diagnostic::redact;

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

struct Log {
    /// `None` where stderr is the log.
    file: Option<File>,
    echo: bool,
}

static LOG: OnceLock<Log> = OnceLock::new();

/// Starts a log in `folder`, and with `echo` on stderr too. A log that cannot be written stops nothing.
pub fn open(folder: &Path, subject: &str, echo: bool) {
    let date = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    let path = folder.join(format!("run-{date}-{subject}-{}.log", std::process::id()));
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    if LOG.get().is_none()
        && let Ok(file) = made.and_then(|()| File::options().create(true).append(true).mode(0o600).open(path))
    {
        let _ = LOG.set(Log { file: Some(file), echo });
    }
}

/// For the supervisor, whose stderr is the log of the run that started it.
pub fn open_stderr() {
    let _ = LOG.set(Log { file: None, echo: false });
}

/// The log, for a child to write to.
pub fn share() -> Option<File> {
    LOG.get()?.file.as_ref()?.try_clone().ok()
}

pub fn debug(text: impl Display) {
    if LOG.get().is_some_and(|log| log.echo) {
        let _ = write!(io::stderr(), "debug: {}\r\n", super::printable(&text));
    }
    match LOG.get() {
        Some(Log { file: None, .. }) => write_line(io::stderr(), text),
        _ => file_only(text),
    }
}

pub(super) fn file_only(text: impl Display) {
    if let Some(Log { file: Some(file), .. }) = LOG.get() {
        write_line(file, text);
    }
}

fn write_line(mut log: impl Write, text: impl Display) {
    let text = redact(&anstream::adapter::strip_str(&text.to_string()).to_string());
    let line = format!("{:.3} {text}\n", jiff::Timestamp::now());
    let _ = log.write_all(line.as_bytes());
}

/// Deletes the run logs that were last written over a week ago.
pub fn expire(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_run_log = entry.file_name().to_str().is_some_and(|it| it.starts_with("run-") && it.ends_with(".log"));
        let age = entry.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
        if is_run_log && age.is_some_and(|age| age > KEPT_FOR) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
