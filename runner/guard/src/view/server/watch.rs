//! Hears of the host's changes in the folders that the kernel knows, and has each of them replayed.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use hole_compiler::view::{SHARES, STORE};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::address::{Side, state};
use super::attributes::Answer;
use super::nodes::{Id, ROOT};
use super::{Files, Server, fresh};
use crate::files::{Kind, Spot, Stat};
use crate::view::replay::{self, Event};

/// The view's own changes are heard of too, and are cheaper to pass over in batches.
const PAUSE: Duration = Duration::from_millis(10);
/// The user's other programs share the system's limit.
const SHARE_OF_WATCHES: usize = 4;
/// By their numbers for `statfs`: ext4, XFS, Btrfs, tmpfs, overlay, F2FS, ZFS and bcachefs. Any other may be changed
/// from a machine whose changes this kernel does not see.
const LOCAL: [u32; 8] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0x2fc1_2fc1, 0xca45_1a4e];

type Entry = (Id, OsString);

pub struct Watches {
    inotify: Option<Arc<OwnedFd>>,
    room: usize,
    folders: HashMap<i32, Vec<Id>>,
    is_local: HashMap<u64, bool>,
    /// The names that the view has removed since the last batch but one.
    removed: [HashSet<Entry>; 2],
    /// New names: when each was last heard of, and for how long from then its file may be unfinished.
    written: HashMap<Entry, (Instant, Duration)>,
    /// The hidden paths that are also known by their identity, which each save by a rename changes.
    pinned: HashMap<(i32, OsString), Spot>,
    /// What is being replayed.
    replayed: Option<(Entry, Event)>,
}

impl Watches {
    pub fn new() -> Self {
        let limit =
            fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok().and_then(|it| it.trim().parse().ok());
        let (folders, is_local, removed, written, pinned, replayed) = Default::default();
        let inotify = inotify::init(CreateFlags::CLOEXEC).ok().map(Arc::new);
        Self {
            inotify,
            room: limit.unwrap_or(8192usize) / SHARE_OF_WATCHES,
            folders,
            is_local,
            removed,
            written,
            pinned,
            replayed,
        }
    }

    fn add(&mut self, id: Id, folder: &Path) -> Option<i32> {
        let kinds =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MODIFY | WatchFlags::ATTRIB;
        let flags =
            kinds | WatchFlags::CLOSE_WRITE | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
        let inotify = self.inotify.as_ref().filter(|_| self.folders.len() < self.room)?;
        let watch = inotify::add_watch(inotify, folder, flags).ok()?;
        let ids = self.folders.entry(watch).or_default();
        ids.extend((!ids.contains(&id)).then_some(id));
        Some(watch)
    }

    /// The root has no watch of its own, and is never forgotten.
    pub fn add_pinned(&mut self, spot: &Spot) {
        let watch = spot.path.parent().and_then(|folder| self.add(ROOT, &Path::new(SHARES).join(folder)));
        self.pinned.extend(watch.zip(spot.path.file_name().map(OsStr::to_owned)).map(|key| (key, spot.clone())));
    }

    pub fn release(&mut self, id: Id, watches: &[i32]) {
        for watch in watches {
            let Some(ids) = self.folders.get_mut(watch) else { continue };
            ids.retain(|other| *other != id);
            if let Some(inotify) = self.inotify.as_ref().filter(|_| ids.is_empty()) {
                self.folders.remove(watch);
                let _ = inotify::remove_watch(inotify, *watch);
            }
        }
    }

    pub fn note_removal(&mut self, parent: Id, name: &OsStr) {
        // Where no batch comes, nothing else would empty it.
        if self.removed[0].len() > 1 << 16 {
            self.removed = [HashSet::new(), std::mem::take(&mut self.removed[0])];
        }
        self.removed[0].insert((parent, name.to_owned()));
    }

    /// For a new file. `None` if it has not been heard of yet.
    pub fn is_being_written(&self, parent: Id, name: &OsStr) -> Option<bool> {
        self.written.get(&(parent, name.to_owned())).map(|(since, unfinished)| since.elapsed() < *unfinished)
    }
}

impl Files {
    /// Begins to follow a folder.
    pub fn watch(&mut self, id: Id) -> io::Result<()> {
        let folder = self.nodes.folder(id)?;
        let (mut is_followed, mut watch) = (folder.side == Side::Scratch, None);
        if folder.side == Side::Host {
            let spot = self.shared(folder.share, &folder.path);
            let path = Path::new(SHARES).join(&spot.path);
            watch = self.watches.add(id, &path);
            let ask = || rustix::fs::statfs(&path).is_ok_and(|it| LOCAL.contains(&(it.f_type as u32)));
            is_followed = watch.is_some()
                && spot.stat()?.is_some_and(|it| *self.watches.is_local.entry(it.device).or_insert_with(ask));
        }
        let folder = self.nodes.folder_mut(id)?;
        folder.is_followed = is_followed;
        folder.watches.extend(watch.filter(|it| !folder.watches.contains(it)));
        let (is_mount, parent) = (folder.path.as_os_str().is_empty(), self.nodes.get(id)?.name.0);
        if is_mount || self.nodes.folder(parent).is_ok_and(|it| it.has_held) {
            self.watch_held_in(id)?;
        }
        Ok(())
    }

    /// `hole accept` and other sandboxes change what is held in a folder, and in those above it.
    pub fn watch_held(&mut self, mut id: Id) -> io::Result<()> {
        while id != ROOT && self.watch_held_in(id)? {
            id = self.nodes.get(id)?.name.0;
        }
        Ok(())
    }

    /// Whether that is new.
    fn watch_held_in(&mut self, id: Id) -> io::Result<bool> {
        let folder = self.nodes.folder(id)?;
        let host = self.host_path(folder.share, &folder.path);
        let spots = [self.store.ours(&host), self.store.base(&host)];
        let has_held = spots.iter().any(|it| it.stat().is_ok_and(|it| it.is_some()));
        let added =
            spots.iter().filter(|_| has_held).filter_map(|it| self.watches.add(id, &Path::new(STORE).join(&it.path)));
        let mut added: Vec<_> = added.collect();
        let folder = self.nodes.folder_mut(id)?;
        added.retain(|it| !folder.watches.contains(it));
        folder.watches.extend(&added);
        let is_new = has_held && !folder.has_held;
        folder.has_held |= has_held;
        Ok(is_new || !added.is_empty())
    }

    /// What to replay for a name. Events only say where to look; what is on the disk decides.
    fn events(&mut self, entry: &Entry, heard: ReadFlags) -> io::Result<Vec<Event>> {
        let (parent, name) = (entry.0, &*entry.1);
        let node =
            self.nodes.child(parent, name).map(|id| Ok::<_, io::Error>((id, self.nodes.get(id)?))).transpose()?;
        let Some(found) = self.find(parent, name)? else {
            let guess = if heard.contains(ReadFlags::ISDIR) { 0o040000 } else { 0o100000 };
            let is_own = self.watches.removed.iter().any(|it| it.contains(entry));
            return Ok(Vec::from_iter(node.map(|it| it.1.format).or((!is_own).then_some(guess)).map(Event::Removed)));
        };
        let (mut events, is_new) = (Vec::new(), heard.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO));
        match node {
            Some((_, node)) if node.identity != found.identity() => {
                events.extend([Event::Removed(node.format), Event::Made(found.stat.mode)])
            }
            Some((_, node)) if node.own == state(&found.stat) || found.side == Side::Blank => return Ok(events),
            Some((id, _)) => {
                self.expire_attributes(id);
                // One that has come back, or was there for a moment between, is missing from the kernel's listing.
                events.extend((is_new && !found.is_apart()).then_some(Event::Made(found.stat.mode)));
            }
            None if is_new || found.is_apart() => events.push(Event::Made(found.stat.mode)),
            None => {}
        }
        if found.stat.kind() == Kind::File && found.side != Side::Blank {
            let is_closed = heard.intersects(ReadFlags::CLOSE_WRITE | ReadFlags::MOVED_TO);
            events.push(Event::Written { is_closed });
        }
        if Self::is_head(&found.at) {
            self.relocate(parent)?;
        }
        Ok(events)
    }

    /// After more events than the kernel keeps.
    fn everything(&self) -> Vec<(Entry, ReadFlags)> {
        let mut entries = Vec::new();
        for id in self.nodes.ids() {
            self.expire_attributes(id);
            let Ok(folder) = self.nodes.folder(id) else { continue };
            let mut names = self.names(id).unwrap_or_default();
            names.retain(|name| !folder.children.contains_key(&**name));
            entries.extend(names.into_iter().map(|name| ((id, name), ReadFlags::CREATE)));
            let is_stale = |child: Id| {
                !self
                    .resolve(child, false)
                    .is_ok_and(|it| self.nodes.get(child).is_ok_and(|node| node.reported == state(&it.stat)))
            };
            let stale = folder.children.iter().filter(|(_, child)| is_stale(**child));
            entries.extend(stale.map(|(name, _)| ((id, name.to_os_string()), ReadFlags::MODIFY)));
        }
        entries
    }

    /// The replay's look-up of the name that it is about: the kernel must find what was there before.
    pub fn look_up_before(&mut self, parent: Id, name: &OsStr) -> io::Result<Answer> {
        match &self.watches.replayed {
            Some(((id, replayed), event)) if (*id, &**replayed) == (parent, name) => match *event {
                Event::Made(_) => Err(Errno::NOENT.into()),
                Event::Removed(mode) => {
                    let stat = Stat { mode: mode | 0o777, links: 1, uid: self.view.uid, ..Stat::default() };
                    Ok(Answer::new(self.nodes.phantom(stat), &stat, Duration::ZERO))
                }
                Event::Written { .. } => self.look_up(parent, name),
            },
            _ => self.look_up(parent, name),
        }
    }

    pub fn replay_making(&mut self, parent: Id, name: &OsStr) -> io::Result<Answer> {
        let found = self.find(parent, name)?.ok_or(Errno::NOENT)?;
        self.admit(parent, name, &found)
    }

    pub fn replay_removal(&mut self, parent: Id, name: &OsStr) -> io::Result<()> {
        let known = self.nodes.child(parent, name).and_then(|id| self.nodes.get(id).ok());
        if self.find(parent, name)?.zip(known).is_some_and(|(found, node)| found.identity() == node.identity) {
            return Err(Errno::EXIST.into());
        }
        // A folder that the host has moved may be in use, and the kernel would take it for dead.
        let moved = self.nodes.detach(parent, name).and_then(|id| self.nodes.get_mut(id).ok());
        moved.filter(|node| node.folder.is_some()).into_iter().for_each(|node| node.identity = 0);
        Ok(())
    }
}

impl Server {
    /// Runs for ever.
    pub fn follow_host(&self, line: &UnixStream) -> io::Result<()> {
        let Some(inotify) = self.files().watches.inotify.clone() else { return Ok(()) };
        let mut room = vec![MaybeUninit::uninit(); 1 << 20];
        let mut reader = inotify::Reader::new(&*inotify, &mut room);
        loop {
            let mut heard = Vec::new();
            while heard.is_empty() || !reader.is_buffer_empty() {
                let event = reader.next()?;
                heard.push((
                    event.wd(),
                    event.file_name().map(|it| OsStr::from_bytes(it.to_bytes()).to_owned()),
                    event.events(),
                ));
            }
            let entries = self.files().sort_out(heard);
            for (entry, heard) in entries {
                self.replay(line, entry, heard)?;
            }
            thread::sleep(PAUSE);
        }
    }

    fn replay(&self, line: &UnixStream, entry: Entry, heard: ReadFlags) -> io::Result<()> {
        let mut files = self.files();
        let events = files.events(&entry, heard).unwrap_or_default();
        let Some(path): Option<PathBuf> = (!events.is_empty()).then(|| files.nodes.path(entry.0, &entry.1)).flatten()
        else {
            return Ok(());
        };
        files.expire_attributes(entry.0);
        drop(files);
        for event in events {
            self.files().watches.replayed = Some((entry.clone(), event));
            replay::order(line, path.clone(), event)?;
        }
        Ok(())
    }
}

impl Files {
    /// One entry for each name, in the order in which they were first heard of.
    fn sort_out(&mut self, heard: Vec<(i32, Option<OsString>, ReadFlags)>) -> Vec<(Entry, ReadFlags)> {
        let (mut entries, mut places) = (Vec::<(Entry, ReadFlags)>::new(), HashMap::new());
        let watches = &mut self.watches;
        watches.removed = [HashSet::new(), std::mem::take(&mut watches.removed[0])];
        watches.written.retain(|_, (since, _)| since.elapsed() < fresh::LONGEST);
        let has_overflowed = heard.iter().any(|it| it.2.contains(ReadFlags::QUEUE_OVERFLOW));
        for (watch, name, flags) in heard {
            let mut ids = self.watches.folders.get(&watch).cloned().unwrap_or_default();
            ids.retain(|id| *id != ROOT);
            let Some(name) = name else {
                ids.into_iter().for_each(|id| self.expire_attributes(id));
                continue;
            };
            self.watches.pinned.get(&(watch, name.clone())).into_iter().for_each(|spot| self.pin(spot));
            for entry in ids.into_iter().map(|id| (id, name.clone())) {
                if flags.contains(ReadFlags::CREATE) {
                    self.watches.written.insert(entry.clone(), (Instant::now(), fresh::LONGEST));
                } else if let Some(it) =
                    self.watches.written.get_mut(&entry).filter(|_| flags.contains(ReadFlags::CLOSE_WRITE))
                {
                    *it = (Instant::now(), fresh::MOMENT);
                } else if flags.contains(ReadFlags::MOVED_TO) {
                    self.watches.written.insert(entry.clone(), (Instant::now(), Duration::ZERO));
                } else if flags.intersects(ReadFlags::MOVED_FROM | ReadFlags::DELETE) {
                    self.watches.written.remove(&entry);
                }
                let place = *places.entry(entry.clone()).or_insert(entries.len());
                match entries.get_mut(place) {
                    Some((_, all)) => *all |= flags,
                    None => entries.push((entry, flags)),
                }
            }
        }
        if has_overflowed {
            self.watches.pinned.values().for_each(|spot| self.pin(spot));
            entries.extend(self.everything());
        }
        entries
    }
}
