//! Unpacks a delivery into the container's tmpfs, and does what it says.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, BufRead, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use hole_compiler::delivery::{Action, Delivery, FOLDER, Filter, Parcel, Reply};

use crate::{gateway, netlock, program, view};

/// Reads one delivery, carries it out and replies. `false` if the input held none.
pub fn answer(
    input: impl BufRead,
    output: impl Write,
    filter: impl FnOnce(Option<Filter>) -> Result<()>,
) -> Result<bool> {
    let Some(line) = input.lines().next() else { return Ok(false) };
    reply(&carry_out(&line?, filter), output).map(|()| true)
}

pub fn reply<T>(outcome: &Result<T>, mut output: impl Write) -> Result<()> {
    let reply: Reply = outcome.as_ref().map(drop).map_err(|error| format!("{error:#}"));
    output.write_all((serde_json::to_string(&reply)? + "\n").as_bytes())?;
    Ok(output.flush()?)
}

pub fn parse(line: &str) -> Result<Delivery> {
    // The parser's own message could quote a secret.
    serde_json::from_str(line).map_err(|_| anyhow!("the delivery is garbled"))
}

/// A health check comes again and again, so only the first that succeeds does anything.
pub fn load(file: &Path, command: &[OsString]) -> Result<()> {
    let done = Path::new(FOLDER).join("loaded");
    if !done.exists() {
        for line in fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?.lines() {
            eprint!("{}", carry_out(line, gateway::forward)?);
        }
        fs::write(done, "")?;
    }
    let Some((program, arguments)) = command.split_first() else { return Ok(()) };
    Err(Command::new(program).args(arguments).exec()).with_context(|| format!("cannot run {}", program.display()))
}

/// Gives what its command printed.
fn carry_out(line: &str, filter: impl FnOnce(Option<Filter>) -> Result<()>) -> Result<String> {
    let Delivery { files, replaces, view, action } = parse(line)?;
    view.map_or(Ok(()), |name| view::join(&name))?;
    for (path, parcel) in &files {
        unpack(&Path::new(FOLDER).join(path), parcel).with_context(|| format!("cannot write {FOLDER}/{path}"))?;
    }
    for folder in &replaces {
        keep_only(folder.as_ref(), &files).with_context(|| format!("cannot tidy {folder}"))?;
    }
    match action {
        Action::Run(words) => program::run(&words, ""),
        Action::Lock(lock) => netlock::lock(&lock).map(|()| String::new()),
        Action::View(_) => view::check().map(|()| String::new()),
        Action::Filter(settings) => filter(Some(settings)).map(|()| String::new()),
        Action::Renew => filter(None).map(|()| String::new()),
    }
}

/// It also closes the folder, which may be a volume that anyone can write.
fn keep_only(folder: &Path, files: &BTreeMap<String, Parcel>) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    for entry in fs::read_dir(folder)? {
        match entry.and_then(|entry| Ok((entry.file_type()?.is_dir(), entry.path())))? {
            (true, path) => keep_only(&path, files)?,
            (false, path) if files.contains_key(&*path.to_string_lossy()) => {}
            (false, path) => fs::remove_file(path)?,
        }
    }
    Ok(())
}

/// By a rename, so that no reader finds half a file.
fn unpack(path: &Path, parcel: &Parcel) -> Result<()> {
    fs::create_dir_all(path.parent().context("it has no folder")?)?;
    let new = path.with_added_extension("new");
    let mut file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&new)?;
    file.write_all(&parcel.bytes)?;
    file.set_permissions(Permissions::from_mode(parcel.mode))?;
    Ok(fs::rename(new, path)?)
}
