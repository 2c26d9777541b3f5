//! Opens, writes and closes files.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use fuser::FopenFlags;
use hole_compiler::view::git::Control;
use hole_compiler::view::{Guard, Hold, SHARES};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::Files;
use super::address::{Address, Found, Side, state};
use super::nodes::Id;
use super::open::{Handle, Open, path_of};
use crate::files::journal::Harm;
use crate::files::{Kind, Stat};

impl Files {
    pub fn open(&mut self, id: Id, flags: OFlags) -> io::Result<(Handle, FopenFlags)> {
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC);
        let node = self.nodes.get(id)?;
        let (is_open, has_name) = (node.open.is_some(), self.nodes.child(node.name.0, &node.name.1) == Some(id));
        let stat = if let Some(opened) = self.open_plainly(id).filter(|_| !writes && !is_open) {
            opened?
        } else if is_open && !has_name {
            // Through /proc, or by a program that was overtaken by a rename.
            if writes { self.change_open(id, Harm::None, true, |_, _| Ok(())) } else { self.readable(id).map(drop) }?;
            self.open_stat(id).unwrap_or_default()
        } else {
            let mut found = self.resolve(id, !is_open && !writes)?;
            self.wait_if_fresh(id, &found)?;
            if writes {
                self.check_writable(&found)?;
                if self.view.run.is_none() && found.guard() == Guard::Held(Hold::Git(Control::Config)) {
                    return Err(Errno::ROFS.into());
                }
                found = self.make_own(found)?;
            } else if found.side == Side::Ours
                && !is_open
                && matches!(found.guard(), Guard::Held(Hold::Git(Control::Config)))
            {
                self.settle(&found.at)?;
                found = self.find_at(found.at)?.ok_or(Errno::NOENT)?;
            }
            self.use_file(id, &found, writes, None)?;
            found.stat
        };
        let handle = self.add_handle(id, writes)?;
        if flags.contains(OFlags::TRUNC) {
            let emptied = self.change_open(id, Harm::From(0), true, |file, _| file.set_len(0));
            emptied.inspect_err(|_| drop(self.release(id, handle)))?;
        }
        let node = self.nodes.get_mut(id)?;
        let is_cached = std::mem::replace(&mut node.cached, state(&stat)) == state(&stat);
        if node.reported != state(&stat) {
            self.expire_attributes(id);
        }
        Ok((handle, open_flags(flags) | if is_cached { FopenFlags::FOPEN_KEEP_CACHE } else { FopenFlags::empty() }))
    }

    /// The most common request, in the fewest calls: reading a file of the host that is nothing special.
    fn open_plainly(&mut self, id: Id) -> Option<io::Result<Stat>> {
        let node = self.nodes.get(id).ok()?;
        let at =
            self.address(node.name.0, &node.name.1).ok().filter(|it| it.within == Side::Host && !it.may_be_held)?;
        let file = self.shared(at.share, &at.path).open(OFlags::RDONLY).ok()?;
        let found = Found { at, side: Side::Host, stat: Stat::of(&file).ok()? };
        (found.identity() == node.identity && !self.is_linked(&found.at, &found.stat)).then(|| {
            self.wait_if_fresh(id, &found)?;
            self.use_file(id, &found, false, Some(file)).map(|()| found.stat)
        })
    }

    /// For a file that was just made.
    pub fn open_new(
        &mut self,
        id: Id,
        found: &Found,
        file: Option<File>,
        flags: OFlags,
    ) -> io::Result<(Handle, FopenFlags)> {
        self.use_file(id, found, true, file)?;
        Ok((self.add_handle(id, true)?, open_flags(flags)))
    }

    fn add_handle(&mut self, id: Id, writes: bool) -> io::Result<Handle> {
        self.handles += 2;
        let open = self.nodes.get_mut(id)?.open.as_mut().ok_or(Errno::BADF)?;
        open.handles += 1;
        open.writers += u32::from(writes);
        Ok(self.handles + u64::from(writes))
    }

    /// Has a node's handles use `found`, which `file` may be already.
    fn use_file(&mut self, id: Id, found: &Found, writes: bool, file: Option<File>) -> io::Result<()> {
        let is_same = self.open_stat(id).is_some_and(|it| it.identity() == found.stat.identity());
        let was_writable = self.nodes.get(id)?.open.as_ref().is_some_and(|it| it.is_writable);
        if is_same && (was_writable || !writes) {
            return Ok(());
        }
        let flags = if writes { OFlags::RDWR } else { OFlags::RDONLY };
        let file = match file {
            None if found.side != Side::Blank => Some(self.spot(&found.at, found.side).open(flags)?),
            file => file,
        };
        let stat = file.as_ref().map(Stat::of).transpose()?;
        if stat.is_some_and(|it| it.kind() != Kind::File || (writes && it.identity() != found.stat.identity())) {
            return Err(Errno::STALE.into());
        }
        let (moves, node) = (self.nodes.moves, self.nodes.get_mut(id)?);
        let (handles, writers, locks, ticket) =
            node.open.take().map(|it| (it.handles, it.writers, it.locks, it.ticket)).unwrap_or_default();
        let (file, side, is_apart, at) = (file.map(Arc::new), found.side, found.is_apart(), Some(found.at.clone()));
        let checked = (found.stat.changed, moves);
        node.open = Some(
            Open { file, side, is_writable: writes, is_apart, at, checked, handles, writers, locks, ticket }.into(),
        );
        Ok(())
    }

    /// After a rename that was a copy.
    pub fn reopen(&mut self, id: Id, found: &Found) -> io::Result<()> {
        self.expire_attributes(id);
        match &self.nodes.get(id)?.open {
            Some(open) => self.use_file(id, found, open.is_writable && !found.is_apart(), None),
            None => Ok(()),
        }
    }

    pub fn open_stat(&self, id: Id) -> Option<Stat> {
        Stat::of(self.nodes.get(id).ok()?.open.as_ref()?.file.as_ref()?).ok()
    }

    /// The file to read from, or none if it shows nothing.
    pub fn readable(&mut self, id: Id) -> io::Result<Option<Arc<File>>> {
        let Some(stat) = self.open_stat(id) else { return Ok(None) };
        self.check_path(id, &stat)?;
        Ok(self.nodes.get(id)?.open.as_ref().and_then(|it| it.file.clone()))
    }

    /// The host may have given an open file a name that is hidden, or moved it out of the share.
    fn check_path(&mut self, id: Id, stat: &Stat) -> io::Result<()> {
        let open = self.nodes.get(id)?.open.as_ref().ok_or(Errno::BADF)?;
        let now = (stat.changed, self.nodes.moves);
        let (Some(file), Side::Host, false) = (&open.file, open.side, open.checked == now) else { return Ok(()) };
        if open.at.as_ref().is_some_and(Address::is_mount) {
            return Ok(());
        }
        let path = fs::read_link(path_of(file))?.into_os_string();
        let stripped = path.as_bytes().strip_suffix(b" (deleted)").map(std::ffi::OsStr::from_bytes);
        let address = |path: &Path| {
            let mut names = path.strip_prefix(SHARES).ok()?.iter();
            let share = names.next()?.to_str()?.parse().ok().filter(|it| *it < self.view.shares.len())?;
            Some(self.address_of(share, names.as_path(), false))
        };
        let is_there = |at: &Address| {
            self.shared(at.share, &at.path).stat().is_ok_and(|it| it.is_some_and(|it| it.identity() == stat.identity()))
        };
        let at = address(path.as_ref()).filter(|at| stripped.is_none() || is_there(at));
        let last = at.clone().or_else(|| address(stripped?.as_ref()));
        if last.is_none_or(|it| it.verdicts.file == Guard::Hidden || self.is_linked(&it, stat)) {
            return Err(Errno::STALE.into());
        }
        let open = self.nodes.get_mut(id)?.open.as_mut().ok_or(Errno::BADF)?;
        (open.at, open.checked) = (at, now);
        Ok(())
    }

    /// Runs `act` on an open file, with what it was before. `writes`: it needs a descriptor that can write.
    pub fn change_open<T>(
        &mut self,
        id: Id,
        harm: Harm,
        writes: bool,
        act: impl FnOnce(&File, &Stat) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut before = self.open_stat(id).ok_or(Errno::ROFS)?;
        self.check_path(id, &before)?;
        let open = self.nodes.get(id)?.open.as_ref().ok_or(Errno::BADF)?;
        let _alone = open.is_apart.then(|| self.store.lock()).transpose()?;
        if open.is_apart || (writes && !open.is_writable) {
            // What is held may have been settled, accepted or discarded since the last write.
            match self.resolve(id, false) {
                Ok(found) => {
                    self.check_writable(&found)?;
                    let found = self.make_own(found)?;
                    self.use_file(id, &found, writes, None)?;
                    self.nodes.get_mut(id)?.open.iter_mut().for_each(|it| it.at = Some(found.at.clone()));
                    before = found.stat;
                }
                Err(_) if open.is_writable || before.links == 0 => {
                    self.nodes.get_mut(id)?.open.iter_mut().for_each(|it| it.at = None)
                }
                Err(error) => return Err(error),
            }
        }
        let open = self.nodes.get(id)?.open.as_ref().ok_or(Errno::BADF)?;
        let (file, side) = (open.file.clone().ok_or(Errno::ROFS)?, open.side);
        let found = open.at.clone().map(|at| Found { at, side, stat: before });
        found.iter().try_for_each(|found| self.check_writable(found))?;
        if side == Side::Host && found.as_ref().map_or(open.is_apart && before.links > 0, Found::is_apart) {
            return Err(Errno::STALE.into());
        }
        let spot = found.map(|found| self.spot(&found.at, side));
        let ticket = self.journal.begin(spot.as_ref(), Some(&before), Some(&file), harm)?;
        let outcome = act(&file, &before);
        let after = Stat::of(&file)?;
        self.journal.pause(ticket, Some(&after));
        let node = self.nodes.get_mut(id)?;
        let earlier = node.open.as_mut().and_then(|it| std::mem::replace(&mut it.ticket, ticket));
        self.journal.finish(earlier.filter(|it| Some(*it) != ticket));
        // If the host has changed it too, that must still be heard of.
        node.own = if [node.own, node.cached, node.reported].contains(&state(&before)) { state(&after) } else { 0 };
        node.open.iter_mut().for_each(|it| it.checked.0 = after.changed);
        outcome
    }

    pub fn write(&mut self, id: Id, offset: u64, bytes: &[u8], appends: bool) -> io::Result<usize> {
        use rustix::io::{ReadWriteFlags, pwritev2};
        // The kernel's idea of the end may be behind the host's.
        let (harm, flags) =
            if appends { (u64::MAX, ReadWriteFlags::APPEND) } else { (offset, ReadWriteFlags::empty()) };
        self.change_open(id, Harm::From(harm), true, |file, _| {
            Ok(pwritev2(file, &[io::IoSlice::new(bytes)], offset, flags)?)
        })
    }

    pub fn release(&mut self, id: Id, handle: Handle) -> io::Result<()> {
        let node = self.nodes.get_mut(id)?;
        let open = node.open.as_mut().ok_or(Errno::BADF)?;
        open.locks.release(|it| it.handle == handle);
        open.handles -= 1;
        open.writers -= (handle & 1) as u32;
        let is_written = open.side == Side::Ours && open.writers == 0 && (handle & 1 == 1 || open.handles == 0);
        self.journal.finish(open.ticket.take());
        if open.handles == 0 {
            node.open = None;
        }
        if is_written && let Ok(found) = self.resolve(id, false) {
            self.settle(&found.at)?;
            self.expire_attributes(id);
            self.changed(self.nodes.get(id)?.name.0, &found.at, Side::Ours)?;
        }
        Ok(())
    }
}

fn open_flags(flags: OFlags) -> FopenFlags {
    match flags & OFlags::RWMODE {
        // Each close of it has to end its process's locks.
        OFlags::RDWR => FopenFlags::empty(),
        // It cannot be mapped, so a copy in the kernel's cache would only slow it.
        OFlags::WRONLY => FopenFlags::FOPEN_NOFLUSH | FopenFlags::FOPEN_DIRECT_IO,
        _ => FopenFlags::FOPEN_NOFLUSH,
    }
}
