//! Puts the guard where containers can mount it. It is always made of this very hole's code, so it understands this
//! hole's deliveries. The hole home holds one, in `guard/STAMP`.

#[cfg(any(not(target_os = "linux"), feature = "build-guard"))]
mod built;
#[cfg(all(target_os = "linux", not(feature = "build-guard")))]
mod own_binary;

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use hole_compiler::spec::GUARD;

#[cfg(any(not(target_os = "linux"), feature = "build-guard"))]
use self::built as origin;
#[cfg(all(target_os = "linux", not(feature = "build-guard")))]
use self::own_binary as origin;
use crate::engine::Engine;
use crate::store::{self, Home};
use crate::ui;

/// Fills a sandbox's `folder`, with links where it can. An upgrade of hole leaves them as they are.
pub fn link_guard(home: &Home, engine: &Engine, folder: &Path) -> Result<()> {
    install(home, engine, folder, |from, to| fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop)))
}

/// For a `folder` outside the hole home. An agent may get to write there, and through a link it would change the guard
/// of every sandbox.
pub fn copy_guard(home: &Home, engine: &Engine, folder: &Path) -> Result<()> {
    install(home, engine, folder, |from, to| fs::copy(from, to).map(drop))
}

/// Adds the reason to a failed start, if it is that the guard cannot run. A start that works pays for no such check.
pub(super) fn explain_failure(error: anyhow::Error, home: &Home, engine: &Engine) -> anyhow::Error {
    let complaint = format!("{error:#}");
    let says = |sign: &str| complaint.to_lowercase().contains(sign);
    let did_not_run = says("guard ended") || says("exec format error") || (says(GUARD) && says("permission denied"));
    match did_not_run.then(|| origin::obstacle(home, engine)).flatten() {
        Some((cause, fix)) => ui::hint(format_args!("{complaint}; {cause}"), fix),
        None => error,
    }
}

fn install(home: &Home, engine: &Engine, folder: &Path, put: fn(&Path, &Path) -> io::Result<()>) -> Result<()> {
    let held = home.join("guard").join(origin::stamp(engine)?);
    let _only_installer = home.lock("guard")?;
    if !held.exists() {
        let new = home.join("guard/new");
        store::remove(&home.join("guard")).and_then(|()| store::create_folder(&new))?;
        origin::fill(&new, home, engine).inspect_err(|_| drop(store::remove(&new)))?;
        // A guard that a power cut left empty would fail every later start.
        for entry in fs::read_dir(&new)? {
            fs::File::open(entry?.path())?.sync_all()?;
        }
        fs::rename(new, &held)?;
    }
    store::remove(folder).and_then(|()| store::create_folder(folder))?;
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    for entry in fs::read_dir(&held)? {
        let (from, to) = entry.map(|entry| (entry.path(), folder.join(entry.file_name())))?;
        put(&from, &to).map_err(|it| store::unwritable(&to, it))?;
    }
    Ok(())
}
