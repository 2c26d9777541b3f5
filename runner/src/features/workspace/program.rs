//! Runs the host's `git`, `gh` and `ssh-keygen`.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};

/// The program's output without its last newline. A failure carries what the program said.
pub(super) fn output(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&bytes(command.stdin(Stdio::null()))?).trim_end_matches('\n').to_owned())
}

pub(super) fn bytes(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!("`{program}` is not installed, or not on PATH"),
        _ => anyhow!("cannot run `{program}`: {error}"),
    })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!("`{program}` failed ({}): {}", output.status, said.trim());
    }
    Ok(output.stdout)
}

/// The words as one command for a shell, which is how git takes a command.
pub(super) fn shell_line<'a>(words: impl IntoIterator<Item = &'a OsStr>) -> Result<String> {
    let words: Option<Vec<_>> = words.into_iter().map(OsStr::to_str).collect();
    Ok(shlex::try_join(words.context("a path is not UTF-8")?)?)
}
