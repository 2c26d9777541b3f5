//! Brings an agent's real login and the one with placeholders in line.
//!
//! Tokens are saved before a file that stands for them, and that two files agree is saved last. So whatever a kill
//! leaves undone, the next start does again.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use hole_compiler::bind::login::{KeptLogin, ProjectCopy};
use hole_compiler::matcher::login::{LoginFile, Reconciled, SLOTS, Tokens};

use super::folder::{Content, Folder};
use crate::{store, ui};

/// Of one file in a project's state, with its backups.
const MOST_COPIES: usize = 32;

/// It holds the lock that gateways take to refresh.
struct Vault<'a> {
    folder: &'a Path,
    slots: [File; 2],
    saved: Tokens,
    tokens: Tokens,
}

impl<'a> Vault<'a> {
    fn lock(folder: &'a Path) -> Result<Self> {
        store::create_folder(folder)?;
        let paths = SLOTS.map(|name| folder.join(name));
        let [even, odd] = paths.each_ref().map(|path| {
            let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path);
            file.map_err(|error| store::unwritable(path, error))
        });
        let slots = [even?, odd?];
        slots[0].lock().with_context(|| format!("cannot lock {}", paths[0].display()))?;
        let tokens = Tokens::read(&[fs::read(&paths[0])?, fs::read(&paths[1])?])
            .map_err(|why| ui::hint(format_args!("cannot read {}: {why}", folder.display()), "update hole"))?;
        Ok(Self { folder, slots, saved: tokens.clone(), tokens })
    }

    fn save(&mut self) -> Result<()> {
        if self.tokens == self.saved {
            return Ok(());
        }
        // What is forgotten must not stay in the older file.
        for _ in 0..if self.tokens.is_empty() { 2 } else { 1 } {
            let (slot, text) = self.tokens.next_write();
            let write = |file: &File| -> io::Result<()> {
                file.write_all_at(text.as_bytes(), 0)?;
                file.set_len(text.len() as u64)?;
                file.sync_all()
            };
            write(&self.slots[slot]).map_err(|error| store::unwritable(&self.folder.join(SLOTS[slot]), error))?;
        }
        self.saved = self.tokens.clone();
        Ok(())
    }
}

pub fn reconcile(login: &KeptLogin) -> Result<()> {
    let mut vault = Vault::lock(&login.tokens)?;
    // Any sandbox can make these folders unwritable. That costs the login, and must not keep others from starting.
    reconcile_shared(login, &mut vault)
        .unwrap_or_else(|error| ui::warn_of(&error.context("a login is left as it was")));
    login.copies.iter().try_for_each(|copy| convert(login, copy, &mut vault))
}

fn reconcile_shared(login: &KeptLogin, vault: &mut Vault) -> Result<()> {
    let open = |path: &Path| {
        store::create_folder(path)?;
        Folder::open(path, Path::new("")).map_err(|error| anyhow!("cannot open {}: {error}", path.display()))
    };
    let masked = open(&login.masked)?;
    // Deleting that folder is the way to log out.
    if !login.real.exists() {
        vault.tokens.forget_all();
        vault.save()?;
        login.files.keys().try_for_each(|name| masked.remove(name))?;
    }
    let real = open(&login.real)?;
    for (name, fields) in &login.files {
        // A sandbox may have put anything there.
        let (Ok(old_real), Ok(old_masked)) = (real.read(name), masked.read(name)) else { continue };
        let olds = [old_real.as_ref(), old_masked.as_ref()];
        let [real_time, masked_time] = olds.map(|old| old.map(|it| it.modified));
        let (file, bytes) = (LoginFile { flow: &login.flow, fields }, olds.map(|old| old.map(|it| &*it.bytes)));
        let outcome = file.reconcile(name, bytes, masked_time > real_time, &mut vault.tokens);
        vault.save()?;
        match (&outcome, real_time.max(masked_time)) {
            (Reconciled::Both { real: new_real, masked: new_masked }, Some(time)) => {
                for (folder, old, new) in [(&masked, bytes[1], new_masked), (&real, bytes[0], new_real)] {
                    if old != Some(new) {
                        folder.write(name, new, time)?;
                    }
                }
            }
            (Reconciled::LoggedOut, _) => masked.remove(name).and_then(|()| real.remove(name))?,
            _ => {}
        }
        outcome.note(name, &mut vault.tokens);
        vault.save()?;
    }
    Ok(())
}

/// Gives the files in a project's own state the form that its sandbox is to see.
fn convert(login: &KeptLogin, copy: &ProjectCopy, vault: &mut Vault) -> Result<()> {
    let Ok(folder) = Folder::open(&copy.root, &copy.below) else { return Ok(()) };
    let (file, names) = (LoginFile { flow: &login.flow, fields: &copy.fields }, folder.names()?);
    for name in names.iter().filter(|name| name.starts_with(&copy.name)).take(MOST_COPIES) {
        let Ok(Some(Content { bytes, modified })) = folder.read(name) else { continue };
        let new = match login.is_exposed {
            _ if !file.may_hold_tokens(&bytes) => None,
            true => file.revealed(&bytes, &vault.tokens),
            false => file.concealed(&bytes, &mut vault.tokens),
        };
        if let Some(new) = new.filter(|new| *new != bytes) {
            vault.save()?;
            folder.write(name, &new, modified)?;
        }
    }
    Ok(())
}
