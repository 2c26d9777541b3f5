//! Renames. A file that crosses into or out of the held changes is copied. A folder with held files moves an entry at a
//! time. For one that could hold hidden or protected files the answer is EXDEV, on which `mv` copies.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use fuser::Owner;
use hole_compiler::view::git::Control;
use hole_compiler::view::{Guard, Hold};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::Files;
use super::address::{Address, Found, Side, state};
use super::nodes::Id;
use crate::files::journal::Harm;
use crate::files::{Kind, Spot, Stat, Store};

impl Files {
    pub fn rename(
        &mut self,
        (parent, name): (Id, &OsStr),
        (new_parent, new_name): (Id, &OsStr),
        may_replace: bool,
    ) -> io::Result<()> {
        let (from, to) = (self.find(parent, name)?.ok_or(Errno::NOENT)?, self.address(new_parent, new_name)?);
        let old = self.find_at(to.clone())?;
        self.check_removable(parent, name, &from)?;
        match &old {
            Some(_) if !may_replace => return Err(Errno::EXIST.into()),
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
            self.move_folder((parent, name), (new_parent, new_name), &from, &to, old.as_ref())?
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
        let leaving = self.journal.begin(
            Some(source),
            Some(stat),
            None,
            if target.key.is_some() { Harm::None } else { Harm::Unlinks },
        )?;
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

    fn move_folder(
        &mut self,
        from_name: (Id, &OsStr),
        to_name: (Id, &OsStr),
        from: &Found,
        to: &Address,
        old: Option<&Found>,
    ) -> io::Result<Side> {
        let side = self.side_for(to, Kind::Folder)?;
        let ignores_case =
            [from_name.0, to_name.0].iter().any(|it| self.nodes.folder(*it).is_ok_and(|it| self.ignores_case(it)));
        if (from.side, side) == (Side::Host, Side::Scratch) && old.is_none() && from.at.share == to.share {
            return self.move_into_hiding(from_name, from, to, ignores_case).map(|()| side);
        }
        let is_taken = old.is_none()
            && self.shared(to.share, &to.path).stat()?.is_some_and(|it| it.identity() != from.stat.identity());
        if side != from.side || from.at.share != to.share || (side == Side::Host && is_taken) {
            return Err(Errno::XDEV.into());
        }
        let (source, target) = (self.spot(&from.at, side), self.spot(to, side));
        if side == Side::Scratch {
            target.make_parents(Store::MODE).and_then(|()| source.rename(&target))?;
            self.emptied.extend((from.at.within != Side::Scratch).then(|| from.at.host.clone()));
            return Ok(side);
        }
        let (place, new_place) =
            (self.place_inside(from_name.0, from_name.1, &from.at)?, self.place_inside(to_name.0, to_name.1, to)?);
        // The host may yet write a hidden file there, by a descriptor or a working folder.
        let hidden = self.rules.hidden_below(&new_place);
        if from.is_apart() != (side == Side::Ours)
            || self.rules.hidden_below(&place).iter().any(|it| !hidden.contains(it))
        {
            return Err(Errno::XDEV.into());
        }
        let is_alike = self.rules.are_alike(&place, &new_place);
        let (mut moves, mut has_held) = (Vec::new(), false);
        for lies in [Side::Host, Side::Ours].into_iter().filter(|it| *it == side || *it == Side::Ours) {
            let (mut source, mut target) = (self.spot(&from.at, lies), self.spot(to, lies));
            let Some(stat) = source.stat()? else { continue };
            let is_saved = [&place, &new_place].map(|it| lies == Side::Ours || it.is_saved());
            let inside = if is_alike && is_saved == [false; 2] { Vec::new() } else { source.walk()? };
            for (path, stat) in &inside {
                let guards = [&from.at, to]
                    .map(|at| self.address_of(at.share, &at.path.join(path), ignores_case).guard(stat.kind()));
                if guards[0] != guards[1] || (lies == Side::Host && guards[0] != Guard::Open) {
                    if guards.iter().any(|it| matches!(it, Guard::Hidden | Guard::Protected)) {
                        return Err(Errno::XDEV.into());
                    }
                    has_held = true;
                }
            }
            let tops = (source.clone(), target.clone(), stat);
            [&mut source, &mut target].into_iter().zip(is_saved).for_each(|(spot, is)| _ = spot.key.take_if(|_| !is));
            let inside = inside.into_iter().map(|(path, stat)| (source.join(&path), target.join(path), stat));
            moves.push([tops].into_iter().chain(inside).collect::<Vec<_>>());
        }
        // What the agent has deleted, the host still has, and a held change may have outlived its folder.
        if has_held || [self.base(&from.at), self.base(to), self.spot(to, Side::Ours)].iter().any(has_files) {
            if side == Side::Host && old.is_none() && !has_files(&self.spot(&from.at, Side::Scratch)) {
                return self.move_by_parts(from_name, to_name, from).map(|()| side);
            }
            return Err(if old.is_some() && has_files(&target) { Errno::NOTEMPTY } else { Errno::XDEV }.into());
        }
        if let Some(old) = old {
            self.remove_folder(to_name.0, to_name.1, old)?;
        }
        if side == Side::Ours {
            self.clear_way(&target, side)?;
        }
        moves.iter().try_for_each(|entries| self.move_tree(entries))?;
        let [hidden, new_hidden] = [&from.at, to].map(|at| self.spot(at, Side::Scratch));
        if hidden.stat()?.is_some() {
            new_hidden.make_parents(Store::MODE).and_then(|()| hidden.rename(&new_hidden))?;
        }
        Ok(side)
    }

    /// What `mv` would do after EXDEV, since `git mv` does not.
    fn move_by_parts(&mut self, (parent, name): (Id, &OsStr), to: (Id, &OsStr), from: &Found) -> io::Result<()> {
        let (id, shown) = (self.nodes.child(parent, name).ok_or(Errno::STALE)?, self.owners.shown(&from.stat));
        let owner = Owner { uid: shown.uid, gid: shown.gid, supplementary_gid: None };
        let new = self.make(to.0, to.1, shown.mode | 0o700, Path::new(""), owner)?.0.id();
        for name in self.names(id)? {
            // The kernel does not hear of these look-ups.
            let entry = self.look_up(id, &name)?.id();
            if entry != 0 {
                self.rename((id, &name), (new, &name), false)?;
                self.forget(entry, 1);
            }
        }
        self.remove_folder(parent, name, from)?;
        // To the kernel, the old folder is the new one.
        for (name, entry) in self.nodes.folder(new)?.children.clone() {
            self.nodes.attach(entry, id, &name, false);
            self.nodes.detach(new, &name);
        }
        self.forget(new, 1);
        Ok(())
    }

    /// Cargo makes `target` under another name first, and does not copy.
    fn move_into_hiding(
        &mut self,
        (parent, name): (Id, &OsStr),
        from: &Found,
        to: &Address,
        ignores_case: bool,
    ) -> io::Result<()> {
        let (source, target) = (self.spot(&from.at, Side::Host), self.spot(to, Side::Scratch));
        let inside = source.walk()?;
        let guard = |path: &Path, stat: &Stat| {
            self.address_of(from.at.share, &from.at.path.join(path), ignores_case).guard(stat.kind())
        };
        let others = [self.base(&from.at), self.spot(&from.at, Side::Ours), self.spot(&from.at, Side::Scratch)];
        if from.is_apart()
            || inside.iter().any(|(path, stat)| guard(path, stat) != Guard::Open)
            || others.iter().any(has_files)
        {
            return Err(Errno::XDEV.into());
        }
        target.make_parents(Store::MODE).and_then(|()| target.make_folder(from.stat.permissions()))?;
        for (path, stat) in &inside {
            let copy = target.join(path);
            if stat.is_folder() {
                copy.make_folder(stat.permissions() | 0o700)
            } else {
                copy.copy_from(&source.join(path), stat)
            }?;
        }
        inside.iter().rev().try_for_each(|(path, stat)| self.unlink(&source.join(path), stat))?;
        self.remove_folder(parent, name, from)
    }

    /// The first is the folder, and the others are what it holds.
    fn move_tree(&mut self, entries: &[(Spot, Spot, Stat)]) -> io::Result<()> {
        let (mut tickets, mut outcome) = (Vec::new(), Ok(()));
        for (source, target, stat) in entries {
            let harm = if target.key.is_some() { Harm::None } else { Harm::Unlinks };
            let begun = self.journal.begin(Some(source), Some(stat), None, harm).and_then(|leaving| {
                let arriving = self.journal.begin(Some(target), None, None, Harm::None)?;
                self.journal.hand_over(leaving, arriving, stat, false).map(|()| tickets.push((leaving, arriving, stat)))
            });
            outcome = outcome.and(begun);
            if outcome.is_err() {
                break;
            }
        }
        if let (Ok(()), [(source, target, _), ..]) = (&outcome, entries) {
            let is_held = target.path.starts_with(Path::new("ours"));
            outcome = if is_held { self.clear_way(target, Side::Ours) } else { Ok(()) }
                .and_then(|()| source.rename_to_free(target));
        }
        for (leaving, arriving, stat) in tickets {
            self.journal.end(arriving, outcome.is_ok().then_some(stat));
            self.journal.end(leaving, outcome.is_err().then_some(stat));
        }
        outcome
    }
}

fn has_files(folder: &Spot) -> bool {
    folder.walk().map_or(true, |inside| inside.iter().any(|(_, stat)| !stat.is_folder()))
}
