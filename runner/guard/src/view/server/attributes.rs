//! Tells the kernel what a node is and how long that holds, and changes modes, owners, sizes and times.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use fuser::{FileAttr, FileType, INodeNo, SetAttr, TimeOrNow};
use rustix::fs::{OFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use rustix::io::Errno;

use super::Files;
use super::address::{Found, Side, state};
use super::nodes::{Folder, Id, ROOT};
use super::owners::Shown;
use crate::files::journal::Harm;
use crate::files::{Kind, Spot, Stat};

/// Where every change is heard of.
const LONG: Duration = Duration::from_secs(24 * 3600);
const SHORT: Duration = Duration::from_millis(50);

pub struct Answer {
    pub attributes: FileAttr,
    pub lifetime: Duration,
}

impl Answer {
    pub fn new(id: Id, stat: &Stat, lifetime: Duration) -> Self {
        let time = |at: i128| {
            let distance =
                Duration::new((at.abs() / crate::files::SECOND) as u64, (at.abs() % crate::files::SECOND) as u32);
            let epoch = SystemTime::UNIX_EPOCH;
            if at < 0 { epoch.checked_sub(distance) } else { epoch.checked_add(distance) }.unwrap_or(epoch)
        };
        let kind = match stat.mode & 0o170000 {
            0o040000 => FileType::Directory,
            0o120000 => FileType::Symlink,
            0o010000 => FileType::NamedPipe,
            0o140000 => FileType::Socket,
            0o020000 => FileType::CharDevice,
            0o060000 => FileType::BlockDevice,
            _ => FileType::RegularFile,
        };
        let attributes = FileAttr {
            ino: INodeNo(id),
            size: stat.size,
            blocks: stat.blocks,
            atime: time(stat.accessed),
            mtime: time(stat.modified),
            ctime: time(stat.changed),
            crtime: time(stat.born),
            kind,
            perm: stat.permissions() as u16,
            nlink: stat.links,
            uid: stat.uid,
            gid: stat.gid,
            rdev: 0,
            // Programs size their writes by this, and each is a request.
            blksize: if stat.is_folder() { 4096 } else { 1 << 16 },
            flags: 0,
        };
        Self { attributes, lifetime }
    }

    pub fn id(&self) -> Id {
        self.attributes.ino.0
    }
}

impl Files {
    /// Node 0 says that there is none.
    pub fn look_up(&mut self, parent: Id, name: &OsStr) -> io::Result<Answer> {
        match self.find(parent, name)? {
            Some(found) => self.admit(parent, name, &found),
            None => Ok(Answer::new(0, &Stat::default(), self.lifetime(parent))),
        }
    }

    /// For an answer that counts as a look-up.
    pub fn admit(&mut self, parent: Id, name: &OsStr, found: &Found) -> io::Result<Answer> {
        let place = found.stat.is_folder().then(|| self.place_inside(parent, name, &found.at)).transpose()?;
        let id = self.nodes.admit(parent, name, found.identity(), &found.stat, !found.is_apart());
        let mut stat = found.stat;
        if let Some(place) = place {
            let (share, path, side) = (found.at.share, found.at.path.clone(), found.side);
            let node = self.nodes.get_mut(id)?;
            if let Some(known) = &node.folder {
                if (&known.path, &known.place, known.side) != (&path, &place, side) {
                    self.relocate(id)?;
                }
            } else {
                node.folder = Some(Folder::new(share, path, place, side).into());
                self.watch(id)?;
                // What happened before the watch began will not be heard of.
                stat = self.spot(&found.at, side).stat()?.filter(Stat::is_folder).unwrap_or(stat);
            }
        }
        let stat = self.open_stat(id).filter(|_| found.is_apart()).unwrap_or(stat);
        Ok(self.answer(id, &stat, found.side))
    }

    /// The same for what the view has just made or changed.
    pub fn admit_own(&mut self, parent: Id, name: &OsStr, found: &Found) -> io::Result<Answer> {
        let answer = self.admit(parent, name, found)?;
        self.nodes.get_mut(answer.id())?.own = state(&found.stat);
        Ok(answer)
    }

    /// Gives a folder, and those known below it, the paths and places that they have now.
    pub fn relocate(&mut self, id: Id) -> io::Result<()> {
        let (mut pending, mut done) = (vec![id], std::collections::HashSet::new());
        while let Some(id) = pending.pop().filter(|id| done.insert(*id)) {
            let (parent, name) = self.nodes.get(id)?.name.clone();
            let at = self.address(parent, &name)?;
            let place = self.place_inside(parent, &name, &at)?;
            let side = self.find_at(at.clone())?.filter(|it| it.stat.is_folder()).map(|it| it.side);
            let folder = self.nodes.folder_mut(id)?;
            (folder.path, folder.place, folder.side) = (at.path, place, side.unwrap_or(folder.side));
            let children = self.nodes.folder(id)?.children.values();
            pending.extend(children.filter(|child| self.nodes.folder(**child).is_ok()));
        }
        self.nodes.moves += 1;
        self.watch(id)
    }

    fn lifetime(&self, folder: Id) -> Duration {
        if self.nodes.folder(folder).is_ok_and(|it| it.is_followed) { LONG } else { SHORT }
    }

    fn answer(&mut self, id: Id, stat: &Stat, side: Side) -> Answer {
        let mut shown = self.owners.shown(stat);
        let Ok(node) = self.nodes.get_mut(id) else { return Answer::new(id, &shown, Duration::ZERO) };
        node.reported = state(stat);
        node.is_skewed ^= std::mem::take(&mut node.is_doubted);
        shown.modified += i128::from(node.is_skewed);
        let (parent, is_folder) = (node.name.0, node.folder.is_some());
        // Another sandbox may change what is held, and a file that is mounted by itself has no folder to watch.
        let is_alone = !is_folder && self.nodes.get(id).is_ok_and(|it| self.is_graft(parent, &it.name.1));
        let lifetime = if side == Side::Ours || is_alone { SHORT } else { self.lifetime(parent) };
        Answer::new(id, &shown, if is_folder { lifetime.min(self.lifetime(id)) } else { lifetime })
    }

    fn is_graft(&self, parent: Id, name: &OsStr) -> bool {
        self.nodes.folder(parent).is_ok_and(|folder| self.grafts(folder).any(|(_, graft)| graft == name))
    }

    pub fn attributes(&mut self, id: Id) -> io::Result<Answer> {
        if id == ROOT {
            return Ok(Answer::new(id, &Stat { mode: 0o040555, links: 2, ..Stat::default() }, LONG));
        }
        if let Some((stat, side)) = self.open_stat(id).zip(self.nodes.get(id)?.open.as_ref().map(|it| it.side)) {
            return Ok(self.answer(id, &stat, side));
        }
        if let Some(last) = &self.nodes.get(id)?.last {
            return Ok(Answer::new(id, last, Duration::ZERO));
        }
        let found = self.resolve(id, true)?;
        Ok(self.answer(id, &found.stat, found.side))
    }

    pub fn read_link(&self, id: Id) -> io::Result<Vec<u8>> {
        let found = self.resolve(id, false)?;
        Ok(self.spot(&found.at, found.side).read_link()?.into_os_string().into_encoded_bytes())
    }

    pub fn set_attributes(&mut self, id: Id, changes: &SetAttr) -> io::Result<Answer> {
        let harm = changes.size.map_or(Harm::None, Harm::From);
        let is_owner_only =
            changes.mode.is_none() && changes.size.is_none() && changes.atime.or(changes.mtime).is_none();
        let (before, after) = if self.open_stat(id).is_some() {
            self.change_open(id, harm, changes.size.is_some(), |file, before| {
                changes.size.map_or(Ok(()), |size| file.set_len(size))?;
                real_mode(changes, before).map_or(Ok(()), |mode| file.set_permissions(Permissions::from_mode(mode)))?;
                times(changes).map_or(Ok(()), |times| rustix::fs::futimens(file, &times))?;
                Ok((*before, Stat::of(file)?))
            })?
        } else {
            let found = self.resolve(id, false)?;
            self.wait_if_fresh(id, &found)?;
            self.check_writable(&found)?;
            let found = if is_owner_only { found } else { self.make_own(found)? };
            let spot = self.spot(&found.at, found.side);
            let ticket = self.journal.begin(Some(&spot), Some(&found.stat), None, harm)?;
            let outcome = apply(&spot, &found.stat, changes);
            let after = spot.stat()?;
            self.journal.end(ticket, after.as_ref());
            outcome?;
            let after = after.ok_or(Errno::STALE)?;
            self.nodes.get_mut(id)?.own = state(&after);
            if found.side == Side::Ours {
                self.settle(&found.at)?;
            }
            (found.stat, after)
        };
        let shown = self.owners.shown(&before);
        let bits = changes.mode.map_or(shown.mode, |mode| mode.bits().into()) & Shown::BITS;
        let (uid, gid) = (changes.uid.unwrap_or(shown.uid), changes.gid.unwrap_or(shown.gid));
        self.owners.set(&after, Shown { uid, gid, bits })?;
        let answer = self.attributes(id);
        answer.or_else(|_| Ok(self.answer(id, &after, Side::Ours)))
    }

    pub fn forget(&mut self, id: Id, lookups: u64) {
        if let Some(folder) = self.nodes.forget(id, lookups).and_then(|node| node.folder) {
            self.watches.release(id, &folder.watches);
            self.listings.end(id);
        }
    }
}

/// On the host, no program of the agent's runs with its owner's rights, and no folder is closed to its owner, who is
/// this server and `hole undo`.
pub fn host_mode(mode: u32, kind: Kind) -> u32 {
    if kind == Kind::Folder { mode | 0o500 } else { mode & !0o6000 }
}

fn real_mode(changes: &SetAttr, stat: &Stat) -> Option<u32> {
    // A change of owner is not made, but it is a change.
    let unchanged = changes.uid.or(changes.gid).filter(|_| stat.kind() != Kind::Link).map(|_| stat.permissions());
    changes.mode.map(|mode| host_mode(mode.bits().into(), stat.kind())).or(unchanged)
}

fn apply(spot: &Spot, stat: &Stat, changes: &SetAttr) -> io::Result<()> {
    changes.size.map_or(Ok(()), |size| spot.open(OFlags::WRONLY)?.set_len(size))?;
    real_mode(changes, stat).map_or(Ok(()), |mode| spot.set_mode(mode))?;
    times(changes).map_or(Ok(()), |times| spot.set_times(&times))
}

fn times(changes: &SetAttr) -> Option<Timestamps> {
    let time = |time: Option<TimeOrNow>| match time {
        None => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        Some(TimeOrNow::Now) => Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
        Some(TimeOrNow::SpecificTime(at)) => Spot::timespec(match at.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(since) => since.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        }),
    };
    let stamps = Timestamps { last_access: time(changes.atime), last_modification: time(changes.mtime) };
    changes.atime.or(changes.mtime).map(|_| stamps)
}
