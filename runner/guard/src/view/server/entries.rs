//! Makes and removes names.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;

use fuser::Owner;
use hole_compiler::view::git::Control;
use hole_compiler::view::{Guard, Hold};
use rustix::io::Errno;

use super::Files;
use super::address::{Address, Found, Side, state};
use super::attributes::{Answer, host_mode};
use super::nodes::Id;
use super::owners::Shown;
use crate::files::journal::Harm;
use crate::files::{Kind, Spot, Stat, Store, present};

impl Files {
    /// Whether the agent may change or remove it.
    pub fn check_writable(&self, found: &Found) -> io::Result<()> {
        let may = match found.side {
            Side::Scratch => true,
            Side::Blank => false,
            Side::Host | Side::Ours => self.may_write(&found.at, found.guard()),
        };
        if may { Ok(()) } else { Err(Errno::ROFS.into()) }
    }

    fn may_write(&self, at: &Address, guard: Guard) -> bool {
        self.view.shares[at.share].writable
            && match guard {
                Guard::Open => true,
                Guard::Protected => false,
                // Git cannot do without these. What is not harmless in them stays in the sandbox.
                Guard::Held(Hold::Git(control)) if self.view.run.is_none() => match control {
                    Control::CommonDir | Control::GitDir => at.host.iter().any(|name| name == "worktrees"),
                    control => control != Control::Other,
                },
                Guard::Held(_) | Guard::Hidden => self.view.run.is_some(),
            }
    }

    /// Where something of this kind goes if it is put at `at`.
    pub fn side_for(&self, at: &Address, kind: Kind) -> io::Result<Side> {
        let guard = at.guard(kind);
        if at.within == Side::Scratch || (guard == Guard::Hidden && kind == Kind::Folder) {
            return Ok(Side::Scratch);
        }
        if !self.may_write(at, guard) {
            return Err(Errno::ROFS.into());
        }
        let is_twin = || {
            kind == Kind::Folder
                && self.in_main_checkout(at).and_then(|it| it.stat().ok()?).is_some_and(|it| it.is_folder())
        };
        if at.within == Side::Ours || (guard.is_apart() && !is_twin()) {
            return Ok(Side::Ours);
        }
        // The host may still have something there that only the agent has lost.
        let is_taken = |it: Stat| if it.is_folder() { kind != Kind::Folder } else { at.guard(it.kind()).is_apart() };
        let mut is_held = self.shared(at.share, &at.path).stat()?.is_some_and(is_taken);
        for spot in [self.spot(at, Side::Ours), self.base(at)].iter().filter(|_| at.may_be_held) {
            is_held |= spot.stat()?.is_some_and(|it| !it.is_folder());
        }
        Ok(if is_held { Side::Ours } else { Side::Host })
    }

    /// `mode` has the bits of its kind. A file is given open.
    pub fn make(
        &mut self,
        parent: Id,
        name: &OsStr,
        mode: u32,
        target: &Path,
        owner: Owner,
    ) -> io::Result<(Answer, Found, Option<File>)> {
        let (at, kind) = (self.address(parent, name)?, Kind::of(mode));
        if matches!(mode & 0o170000, 0o020000 | 0o060000) {
            return Err(Errno::PERM.into());
        }
        let on_host = if at.within == Side::Host { self.shared(at.share, &at.path).stat()? } else { None };
        if self.find_given(at.clone(), on_host)?.is_some() {
            return Err(Errno::EXIST.into());
        }
        let is_revived =
            kind == Kind::Folder && on_host.is_some_and(|it| it.is_folder()) && at.verdicts.folder != Guard::Hidden;
        let side =
            if on_host.is_none() && at.within == Side::Host && !at.may_be_held && self.may_write(&at, at.guard(kind)) {
                Side::Host
            } else {
                self.side_for(&at, kind)?
            };
        let (spot, mut file) = (self.spot(&at, side), None);
        if is_revived {
            self.store.removed(&at.host).remove(Kind::File)?;
        } else {
            if side == Side::Ours {
                self.drop_overtaken(&at)?;
            }
            if side != Side::Host {
                self.clear_way(&spot, side)?;
            }
            let ticket = self.journal.begin(Some(&spot), None, None, Harm::None)?;
            let made = match kind {
                Kind::File => spot.create(host_mode(mode & 0o7777, kind)).map(|made| file = Some(made)),
                Kind::Folder => spot.make_folder(host_mode(mode & 0o7777, kind)),
                Kind::Link => spot.make_link(target),
                Kind::Other => spot.make_special(host_mode(mode, kind)),
            };
            let stat = made.and_then(|()| file.as_ref().map_or_else(|| spot.stat(), |it| Stat::of(it).map(Some)));
            self.journal.end(ticket, stat.as_ref().ok().and_then(Option::as_ref));
            let found = Found { at, side, stat: stat?.ok_or(Errno::STALE)? };
            self.own_as(parent, &found.stat, mode, owner)?;
            self.changed(parent, &found.at, side)?;
            return Ok((self.admit_own(parent, name, &found)?, found, file));
        }
        let found = self.find_at(at)?.ok_or(Errno::STALE)?;
        Ok((self.admit_own(parent, name, &found)?, found, None))
    }

    /// For a new entry among the held changes or the hidden folders, where folders may be missing or left over.
    pub fn clear_way(&self, spot: &Spot, side: Side) -> io::Result<()> {
        if side == Side::Ours && spot.stat()?.is_some_and(|it| it.is_folder()) {
            remove_empty_folders(spot)?;
        }
        spot.make_parents(Store::MODE)
    }

    fn own_as(&mut self, parent: Id, stat: &Stat, mode: u32, Owner { uid, gid, .. }: Owner) -> io::Result<()> {
        let is_users = (uid, gid) == (self.view.uid, self.view.gid);
        let folder = if is_users && self.owners.is_empty() { None } else { Some(self.attributes(parent)?.attributes) };
        let inherited = folder.filter(|it| it.perm & 0o2000 != 0).map(|it| it.gid);
        let bits = if stat.is_folder() {
            (stat.mode & 0o6000) | (mode & 0o500) | inherited.map_or(0, |_| 0o2000)
        } else {
            mode & Shown::BITS
        };
        let (uid, gid) = if is_users { (stat.uid, stat.gid) } else { (uid, gid) };
        self.owners.set(stat, Shown { uid, gid: inherited.unwrap_or(gid), bits })
    }

    /// After the view has changed what is at `at`.
    pub fn changed(&mut self, parent: Id, at: &Address, side: Side) -> io::Result<()> {
        if side == Side::Ours {
            self.watch_held(parent)?;
        }
        if Self::is_head(at) { self.relocate(parent) } else { Ok(()) }
    }

    pub fn link(&mut self, id: Id, parent: Id, name: &OsStr) -> io::Result<Answer> {
        let (from, at) = (self.resolve(id, false)?, self.address(parent, name)?);
        self.wait_if_fresh(id, &from)?;
        if self.find_at(at.clone())?.is_some() {
            return Err(Errno::EXIST.into());
        }
        // A second name would lead round the guard of either. Programs take this error to mean that they must copy.
        let side = self.side_for(&at, from.stat.kind())?;
        if from.is_apart() || self.check_writable(&from).is_err() || (from.side, from.at.share) != (side, at.share) {
            return Err(Errno::XDEV.into());
        }
        let (old, new) = (self.spot(&from.at, side), self.spot(&at, side));
        let source = self.journal.begin(Some(&old), Some(&from.stat), None, Harm::None)?;
        let target = self.journal.begin(Some(&new), None, None, Harm::None);
        let linked =
            target.as_ref().map_err(|it| Errno::from_io_error(it).unwrap_or(Errno::IO).into()).and_then(|target| {
                old.hard_link(&new)?;
                self.journal.hand_over(source, *target, &from.stat, true)
            });
        self.journal.end(source, old.stat()?.as_ref());
        let stat = new.stat()?;
        self.journal.end(target?, stat.as_ref().filter(|_| linked.is_ok()));
        linked?;
        self.admit_own(parent, name, &Found { at, side, stat: stat.ok_or(Errno::STALE)? })
    }

    pub fn remove(&mut self, parent: Id, name: &OsStr, is_folder: bool) -> io::Result<()> {
        let found = self.find(parent, name)?.ok_or(Errno::NOENT)?;
        if found.stat.is_folder() != is_folder {
            return Err(if is_folder { Errno::NOTDIR } else { Errno::ISDIR }.into());
        }
        self.check_removable(parent, name, &found)?;
        if is_folder { self.remove_folder(parent, name, &found) } else { self.remove_file(&found) }?;
        self.lose_name(parent, name, &found);
        self.changed(parent, &found.at, if found.is_apart() { Side::Ours } else { found.side })
    }

    pub fn check_removable(&self, parent: Id, name: &OsStr, found: &Found) -> io::Result<()> {
        let target = self.view.shares[found.at.share].target.join(&found.at.path);
        if found.at.is_mount()
            || (found.stat.is_folder() && self.view.shares.iter().any(|it| it.target.starts_with(&target)))
        {
            return Err(Errno::BUSY.into());
        }
        self.nodes.child(parent, name).map_or(Ok(()), |id| self.wait_if_fresh(id, found))?;
        self.check_writable(found)
    }

    pub fn lose_name(&mut self, parent: Id, name: &OsStr, found: &Found) {
        self.watches.note_removal(parent, name);
        let is_last = found.stat.is_folder() || found.stat.links <= 1;
        let last = Stat { links: 0, ..self.owners.shown(&found.stat) };
        let Some(node) = self.nodes.detach(parent, name).and_then(|id| self.nodes.get_mut(id).ok()) else { return };
        if is_last {
            // The host gives its number to the next file.
            node.identity = 0;
            node.last = matches!(found.stat.kind(), Kind::Folder | Kind::Other).then(|| last.into());
            if node.open.is_none() {
                self.owners.forget(&found.stat);
            }
        } else {
            node.own = state(&found.stat);
        }
    }

    pub fn remove_file(&mut self, found: &Found) -> io::Result<()> {
        if found.is_apart() {
            return self.hold_removal(found);
        }
        self.unlink(&self.spot(&found.at, found.side), &found.stat)
    }

    pub fn unlink(&mut self, spot: &Spot, stat: &Stat) -> io::Result<()> {
        let ticket = self.journal.begin(Some(spot), Some(stat), None, Harm::Unlinks)?;
        let removed = spot.remove(stat.kind()).inspect(|()| self.journal.unlinked(ticket, stat));
        self.journal.end(ticket, removed.is_err().then_some(stat));
        removed
    }

    pub fn remove_folder(&mut self, parent: Id, name: &OsStr, found: &Found) -> io::Result<()> {
        let (at, spot) = (&found.at, self.spot(&found.at, found.side));
        if found.side == Side::Scratch {
            spot.remove(Kind::Folder)?;
            self.emptied.extend((at.within != Side::Scratch).then(|| at.host.clone()));
            return Ok(());
        }
        let id = self.nodes.child(parent, name).ok_or(Errno::STALE)?;
        let names = self.names(id)?;
        for name in &names {
            if self.find(id, name)?.is_some() {
                return Err(Errno::NOTEMPTY.into());
            }
        }
        if found.side == Side::Ours {
            spot.names()?.iter().try_for_each(|name| remove_empty_folders(&spot.join(name)))?;
            return self.unlink(&spot, &found.stat);
        }
        [Side::Ours, Side::Scratch].iter().try_for_each(|side| remove_empty_folders(&self.spot(at, *side)))?;
        if spot.names()?.is_empty() {
            return self.unlink(&spot, &found.stat);
        }
        self.nodes.folder_mut(parent)?.has_held = true;
        let mark = self.store.removed(&at.host);
        mark.make_parents(Store::MODE)?;
        mark.replace(|new| new.create(0o600).map(drop))
    }
}

fn remove_empty_folders(top: &Spot) -> io::Result<()> {
    top.walk()?.iter().rev().try_for_each(|(path, _)| top.join(path).remove(Kind::Folder))?;
    present(top.remove(Kind::Folder)).map(drop)
}
