//! Renames. A file that crosses into or out of the held changes is copied.

use std::ffi::OsStr;
use std::io;

use hole_compiler::view::git::Control;
use hole_compiler::view::{Guard, Hold};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::Files;
use super::address::{Address, Found, Side, state};
use super::nodes::Id;
use crate::files::journal::Harm;
use crate::files::{Kind, Spot, Stat};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manner {
    Replacing,
    ToFree,
    /// Of a folder that moves an entry at a time, and in which nothing is hidden or protected.
    Part,
}

impl Files {
    pub fn rename(&mut self, from: (Id, &OsStr), to: (Id, &OsStr), may_replace: bool) -> io::Result<()> {
        self.rename_as(if may_replace { Manner::Replacing } else { Manner::ToFree }, from, to)
    }

    pub(super) fn rename_as(
        &mut self,
        manner: Manner,
        (parent, name): (Id, &OsStr),
        (new_parent, new_name): (Id, &OsStr),
    ) -> io::Result<()> {
        let (from, to) = (self.find(parent, name)?.ok_or(Errno::NOENT)?, self.address(new_parent, new_name)?);
        let old = self.find_at(to.clone())?;
        self.check_removable(parent, name, &from)?;
        match &old {
            Some(_) if manner != Manner::Replacing => return Err(Errno::EXIST.into()),
            Some(old) if old.stat.is_folder() != from.stat.is_folder() => {
                return Err(if old.stat.is_folder() { Errno::ISDIR } else { Errno::NOTDIR }.into());
            }
            Some(old) if to.is_mount() && old.stat.kind() == Kind::File => self.check_writable(old)?,
            Some(old) => self.check_removable(new_parent, new_name, old)?,
            None => {}
        }
        // Where case is ignored, it may be the same file by another spelling.
        let old =
            old.filter(|it| it.stat.identity() != from.stat.identity() || it.stat.links > 1 && !it.stat.is_folder());
        let side = if from.stat.is_folder() {
            match self.move_folder((parent, name), (new_parent, new_name), &from, &to, old.as_ref()) {
                Err(error) if manner == Manner::Part && error.kind() == io::ErrorKind::CrossesDevices => {
                    let side = self.side_for(&to, Kind::Folder)?;
                    self.move_by_parts((parent, name), (new_parent, new_name), &from).map(|()| side)
                }
                moved => moved,
            }?
        } else {
            self.move_file(&from, &to, old.as_ref())?
        };

        old.iter().for_each(|old| self.lose_name(new_parent, new_name, old));
        self.watches.note_removal(parent, name);
        self.nodes.moves += 1;
        if let Some(id) = self.nodes.detach(parent, name) {
            let is_copied = side != from.side || to.is_mount() || from.is_apart();
            self.nodes.attach(id, new_parent, new_name, is_copied || from.stat.links <= 1 || from.stat.is_folder());
            if let Some(now) = self.find_at(to.clone())? {
                let node = self.nodes.get_mut(id)?;
                (node.identity, node.own) = (now.identity(), state(&now.stat));
                match from.stat.kind() {
                    Kind::Folder => self.relocate(id)?,
                    _ if is_copied => self.reopen(id, &now)?,
                    _ => {}
                }
            }
        }
        self.changed(parent, &from.at, if from.is_apart() { Side::Ours } else { from.side })?;
        self.changed(new_parent, &to, side)
    }

    fn move_file(&mut self, from: &Found, to: &Address, old: Option<&Found>) -> io::Result<Side> {
        let (source, kind) = (self.spot(&from.at, from.side), from.stat.kind());
        if to.is_mount() {
            // Only the file is mounted, not its folder, so it can be written but not replaced.
            let (bytes, file) = (source.open(OFlags::RDONLY)?, self.spot(to, Side::Host).open(OFlags::WRONLY)?);
            file.set_len(0).and_then(|()| Spot::copy_bytes(&bytes, &file, from.stat.size))?;
            return self.remove_file(from).map(|()| Side::Host);
        }
        let side = self.side_for(to, kind)?;
        if from.at.share != to.share || (from.side == Side::Scratch) != (side == Side::Scratch) {
            return Err(Errno::XDEV.into());
        }
        let target = self.spot(to, side);
        if side == from.side && !from.is_apart() {
            self.move_plainly(&source, &target, &from.stat, old.map(|it| &it.stat))?;
            return Ok(side);
        }
        if !from.is_apart() {
            // If its bytes cannot be saved, no copy must be left.
            self.journal.change(&source, Harm::Unlinks, || Ok(()))?;
        }
        match side {
            Side::Ours => self.hold_copy(to, old, &source, &from.stat),
            _ => self.journal.change(&target, Harm::Unlinks, || target.copy_from(&source, &from.stat)),
        }?;
        self.remove_file(from)?;
        if side == Side::Ours
            && !self.settle(to)?
            && self.view.run.is_none()
            && to.guard(kind) == Guard::Held(Hold::Git(Control::Config))
        {
            self.discard(to)?;
            return Err(Errno::ROFS.into());
        }
        Ok(side)
    }

    fn move_plainly(&mut self, source: &Spot, target: &Spot, stat: &Stat, old: Option<&Stat>) -> io::Result<()> {
        // Where nothing is saved, its bytes could be lost unseen.
        let harm = if target.key.is_some() { self.journal.harm_of_moving(stat.size) } else { Harm::Unlinks };
        let leaving = self.journal.begin(Some(source), Some(stat), None, harm)?;
        let arriving = match self.journal.begin(Some(target), old, None, Harm::Unlinks) {
            Ok(ticket) => ticket,
            Err(error) => {
                self.journal.end(leaving, Some(stat));
                return Err(error);
            }
        };
        let moved = match old {
            Some(old) => source.rename(target).inspect(|()| {
                self.journal.unlinked(arriving, old);
                let _ = self.journal.hand_over(leaving, arriving, stat, false);
            }),
            None => self.journal.hand_over(leaving, arriving, stat, false).and_then(|()| source.rename_to_free(target)),
        };
        self.journal.end(arriving, if moved.is_ok() { Some(stat) } else { old });
        self.journal.end(leaving, moved.is_err().then_some(stat));
        // The host's git rewrites an index without changing what it says, and `hole undo` has to tell.
        if moved.is_ok() && target.path.ends_with("index") && target.path.iter().any(|name| name == ".git") {
            let _ = self.journal.keep_result(arriving, target, stat);
        }
        moved
    }
}
