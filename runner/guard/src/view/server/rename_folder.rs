//! Renames a folder. One with held files moves an entry at a time. For one that could hold hidden or protected files the
//! answer is EXDEV, on which `mv` copies.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use fuser::Owner;
use hole_compiler::view::Guard;
use rustix::io::Errno;

use super::Files;
use super::address::{Address, Found, Side};
use super::nodes::Id;
use super::rename::Manner;
use crate::files::journal::Harm;
use crate::files::{Kind, Spot, Stat, Store};

/// An entry of a folder that moves whole.
struct Move {
    source: Spot,
    target: Spot,
    stat: Stat,
    /// Whether old bytes are saved where it is, and where it goes.
    is_saved: [bool; 2],
}

impl Files {
    pub(super) fn move_folder(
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
            let is_saved = [&source, &target].map(|it| it.key.is_some());
            let mut entries = vec![Move { source: source.clone(), target: target.clone(), stat, is_saved }];
            let is_saved = [&place, &new_place].map(|it| lies == Side::Ours || it.is_saved());
            [&mut source, &mut target].into_iter().zip(is_saved).for_each(|(spot, is)| _ = spot.key.take_if(|_| !is));
            for (path, stat) in if is_alike && is_saved == [false; 2] { Vec::new() } else { source.walk()? } {
                let ends = [&from.at, to].map(|at| self.address_of(at.share, &at.path.join(&path), ignores_case));
                let guards = ends.each_ref().map(|at| self.guard_of(at, &stat));
                if guards[0] != guards[1] || (lies == Side::Host && guards[0] != Guard::Open) {
                    if guards.iter().any(|it| matches!(it, Guard::Hidden | Guard::Protected)) {
                        return Err(Errno::XDEV.into());
                    }
                    has_held = true;
                }
                let is_saved = ends.map(|at| lies == Side::Ours || at.is_saved);
                entries.push(Move { source: source.join(&path), target: target.join(path), stat, is_saved });
            }
            moves.push(entries);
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

    fn guard_of(&self, at: &Address, stat: &Stat) -> Guard {
        if self.is_linked(at, stat) { Guard::Hidden } else { at.guard(stat.kind()) }
    }

    /// What `mv` would do after EXDEV, since `git mv` does not. If it fails, what has moved goes back.
    pub(super) fn move_by_parts(
        &mut self,
        (parent, name): (Id, &OsStr),
        to: (Id, &OsStr),
        from: &Found,
    ) -> io::Result<()> {
        let (id, shown) = (self.nodes.child(parent, name).ok_or(Errno::STALE)?, self.owners.shown(&from.stat));
        let owner = Owner { uid: shown.uid, gid: shown.gid, supplementary_gid: None };
        let (answer, made, _) = self.make(to.0, to.1, shown.mode | 0o700, Path::new(""), owner)?;
        let new = answer.id();
        if let Err(error) = self.move_entries(id, new).and_then(|()| self.remove_folder(parent, name, from)) {
            if self.move_entries(new, id).and_then(|()| self.remove_folder(to.0, to.1, &made)).is_ok() {
                self.lose_name(to.0, to.1, &made);
            }
            self.forget(new, 1);
            return Err(error);
        }
        // To the kernel, the old folder is the new one.
        for (name, entry) in self.nodes.folder(new)?.children.clone() {
            self.nodes.attach(entry, id, &name, false);
            self.nodes.detach(new, &name);
        }
        self.forget(new, 1);
        Ok(())
    }

    fn move_entries(&mut self, from: Id, to: Id) -> io::Result<()> {
        for name in self.names(from)? {
            // The kernel does not hear of these look-ups.
            let entry = self.look_up(from, &name)?.id();
            if entry != 0 {
                let moved = self.rename_as(Manner::Part, (from, &name), (to, &name));
                self.forget(entry, 1);
                moved?;
            }
        }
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
            self.guard_of(&self.address_of(from.at.share, &from.at.path.join(path), ignores_case), stat)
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
    fn move_tree(&mut self, entries: &[Move]) -> io::Result<()> {
        let (mut tickets, mut outcome) = (Vec::new(), Ok(()));
        let moving =
            self.journal.harm_of_moving(entries.iter().filter(|it| it.is_saved[0]).map(|it| it.stat.size).sum());
        for Move { source, target, stat, is_saved } in entries {
            let harm = match is_saved {
                [true, true] => moving,
                // Its bytes could be lost there unseen.
                [true, false] => Harm::Unlinks,
                [false, _] => Harm::None,
            };
            let begun = self.journal.begin(Some(source), Some(stat), None, harm).and_then(|leaving| {
                let arriving = self.journal.begin(Some(target), None, None, Harm::None)?;
                self.journal.hand_over(leaving, arriving, stat, false).map(|()| tickets.push((leaving, arriving, stat)))
            });
            outcome = outcome.and(begun);
            if outcome.is_err() {
                break;
            }
        }
        if let (Ok(()), [Move { source, target, .. }, ..]) = (&outcome, entries) {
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
