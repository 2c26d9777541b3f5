//! What one run did to each path, written before it is done, so that it can be undone whenever the run ends.
//!
//! ```text
//! before      a line of JSON for each entry: a path as it was. A later entry for it means that the host wrote between
//! after       a slot for each entry: the path as the run has left it
//! bytes/N     the old bytes of entry N
//! refusal     why something could not be saved
//! ```
//!
//! Bytes are copied when they are about to be lost, or move and are few. Until then a slot says which path has them.

mod reader;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use hole_compiler::spelling;
use rustix::fs::OFlags;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

pub use reader::{Entry, Record};

use super::{Kind, SECOND, Spot, Stat, Store, present};

const BEFORE: &str = "before";
const AFTER: &str = "after";
const REFUSAL: &str = "refusal";
/// Taken at the start, since what it has to say may be that the disk is full.
const ROOM_FOR_REFUSAL: usize = 1024;
const SLOT: usize = 40;

/// A path's state, as far as it tells one version from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// 0 if there is nothing.
    pub mode: u32,
    pub size: u64,
    pub modified: i128,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Before {
    #[serde(with = "spelling::path")]
    pub key: PathBuf,
    pub at: i128,
    pub stamp: Stamp,
    pub inode: u64,
    /// Of a file: the entry under whose number its bytes are kept. Hard links share it.
    pub bytes: Option<u32>,
    /// What a link says.
    #[serde(default, with = "spelling::path", skip_serializing_if = "is_empty")]
    pub target: PathBuf,
}

#[derive(Clone, Copy, Debug, Default)]
struct After {
    /// In seconds, or 0. While a change is under way, the disk has only this.
    busy_since: u32,
    stamp: Stamp,
    /// The entry whose old bytes this path starts with.
    has: Option<u32>,
    /// There was nothing before. Only the writer knows this.
    is_new: bool,
}

/// What a change does to the bytes of the file that it meets.
#[derive(Clone, Copy)]
pub enum Harm {
    None,
    /// Overwrites or cuts those from this offset on, under all of the file's names.
    From(u64),
    /// Removes or replaces the name.
    Unlinks,
    /// Renames it. The user may yet edit or delete it there, so its bytes are saved if that is easy.
    Moves,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Ticket(u32);

pub struct Journal {
    folder: Spot,
    before: File,
    after: File,
    length: u64,
    room: u64,
    /// How much of that may still go to bytes that only move.
    spare: u64,
    slots: Vec<After>,
    numbers: HashMap<Box<Path>, u32>,
    /// The lengths of the old contents that are not copied yet.
    uncopied: HashMap<u32, u64>,
    /// The entries of each file that has several names, and what it was before the first.
    twins: HashMap<(u64, u64, i128), Twins>,
}

#[derive(Default)]
struct Twins {
    entries: Vec<u32>,
    original: Option<(Stamp, u32)>,
}

fn seconds(time: i128) -> u32 {
    (time / SECOND) as u32
}

fn is_empty(path: &Path) -> bool {
    path.as_os_str().is_empty()
}

impl Stamp {
    pub fn of(stat: Option<&Stat>) -> Self {
        match stat {
            None => Self::default(),
            Some(stat) if matches!(stat.kind(), Kind::Folder | Kind::Other) => {
                Self { mode: stat.mode, ..Self::default() }
            }
            Some(stat) => Self { mode: stat.mode, size: stat.size, modified: stat.modified },
        }
    }

    pub fn kind(&self) -> Option<Kind> {
        (self.mode != 0).then(|| Kind::of(self.mode))
    }
}

impl After {
    fn to_bytes(self) -> Vec<u8> {
        let words = [1, self.has.map_or(0, |it| it + 1), self.stamp.mode, self.busy_since];
        let words = words.into_iter().flat_map(u32::to_le_bytes);
        words.chain(self.stamp.size.to_le_bytes()).chain(self.stamp.modified.to_le_bytes()).collect()
    }

    /// `None` for a slot that was never written.
    fn from_bytes(bytes: &[u8; SLOT]) -> Option<Self> {
        let word = |at: usize| Some(u32::from_le_bytes(*bytes[at..].first_chunk()?));
        let (size, modified) =
            (u64::from_le_bytes(*bytes[16..].first_chunk()?), i128::from_le_bytes(*bytes.last_chunk()?));
        let stamp = Stamp { mode: word(8)?, size, modified };
        (word(0)? != 0).then_some(Self { busy_since: word(12)?, stamp, has: word(4)?.checked_sub(1), is_new: false })
    }
}

impl Journal {
    /// `room` is how much it may store.
    pub fn create(store: &Store, id: &str, room: u64) -> io::Result<Self> {
        let folder = store.run(id);
        // A start that is tried again has begun one already.
        if folder.join(BEFORE).stat()?.is_none_or(|it| it.size == 0) {
            [REFUSAL, BEFORE, AFTER].iter().try_for_each(|it| present(folder.join(it).remove(Kind::File)).map(drop))?;
        }
        folder.join("bytes").join("0").make_parents(Store::MODE)?;
        folder.join(REFUSAL).create(0o600)?.write_all_at(&[b' '; ROOM_FOR_REFUSAL], 0)?;
        let (before, after) = (folder.join(BEFORE).create(0o600)?, folder.join(AFTER).create(0o600)?);
        let (slots, numbers, uncopied, twins) = Default::default();
        Ok(Self { folder, before, after, length: 0, room, spare: room / 10, slots, numbers, uncopied, twins })
    }

    /// Runs `act`, which changes what is at `spot`.
    pub fn change<T>(&mut self, spot: &Spot, harm: Harm, act: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let ticket = self.begin(Some(spot), spot.stat()?.as_ref(), None, harm)?;
        let outcome = act();
        self.end(ticket, spot.stat()?.as_ref());
        outcome
    }

    /// Before a change to `stat`, which is at `spot` unless it has lost that name. `file` is it, if it is open.
    pub fn begin(
        &mut self,
        spot: Option<&Spot>,
        stat: Option<&Stat>,
        file: Option<&File>,
        harm: Harm,
    ) -> io::Result<Option<Ticket>> {
        let own = match spot.and_then(|spot| Some((spot, spot.key.as_ref()?))) {
            Some((spot, key)) => Some(self.note(spot, key, stat).inspect_err(|error| self.refuse(key, error))?),
            None => None,
        };
        let (from, twins) = match (harm, stat) {
            (Harm::From(offset), Some(stat)) => (offset, self.twins_of(stat)),
            (Harm::Unlinks | Harm::Moves, Some(_)) => (0, Vec::new()),
            _ => return Ok(own.map(Ticket)),
        };
        for number in own.into_iter().chain(twins) {
            let Some(bytes) = self.slots[number as usize].has else { continue };
            if self.uncopied.get(&bytes).is_some_and(|length| from < *length || *length == 0) {
                let key = spot.and_then(|it| it.key.as_deref()).unwrap_or(Path::new("a hard link"));
                let room = self.room;
                match self.copy(bytes, spot, file) {
                    _ if matches!(harm, Harm::Moves) => self.spare = self.spare.saturating_sub(room - self.room),
                    copied => copied.inspect_err(|error| self.refuse(key, error))?,
                }
                // That may have taken long.
                self.mark_busy(number)?;
            }
        }
        Ok(own.map(Ticket))
    }

    /// After it, also if it failed.
    pub fn end(&mut self, ticket: Option<Ticket>, stat: Option<&Stat>) {
        self.pause(ticket, stat);
        self.finish(ticket);
    }

    /// The same, if more is about to come. Until `finish`, the slot says that a change is under way.
    pub fn pause(&mut self, ticket: Option<Ticket>, stat: Option<&Stat>) {
        let twins = stat.map(|stat| self.twins_of(stat)).unwrap_or_default();
        for number in twins.into_iter().chain(ticket.map(|it| it.0)) {
            let slot = &mut self.slots[number as usize];
            // An entry whose path no longer has this file has a stamp of another kind, or none.
            if ticket == Some(Ticket(number)) || slot.stamp.kind() == stat.map(Stat::kind) {
                slot.has.take_if(|bytes| stat.is_none() || !self.uncopied.contains_key(bytes));
                slot.stamp = Stamp::of(stat);
                self.finish(Some(Ticket(number)).filter(|it| Some(*it) != ticket));
            }
        }
    }

    pub fn finish(&mut self, ticket: Option<Ticket>) {
        let Some(Ticket(number)) = ticket else { return };
        self.slots[number as usize].busy_since = 0;
        // If this fails, the slot still says that a change was under way.
        let _ = self.write_slot(number, self.slots[number as usize]);
    }

    /// Between `begin` and `end` of both, before the file `stat` gets the name `to` as well, or instead.
    pub fn hand_over(
        &mut self,
        from: Option<Ticket>,
        to: Option<Ticket>,
        stat: &Stat,
        is_link: bool,
    ) -> io::Result<()> {
        if let Some(Ticket(to)) = to {
            self.slots[to as usize].has = from.and_then(|it| self.slots[it.0 as usize].has);
            self.write_slot(to, self.slots[to as usize])?;
        }
        if !stat.is_folder() && (is_link || self.twins.contains_key(&stat.identity())) {
            let entries = &mut self.twins.entry(stat.identity()).or_default().entries;
            entries.retain(|number| Some(Ticket(*number)) != from);
            entries.extend(from.filter(|_| is_link).into_iter().chain(to).map(|it| it.0));
        }
        Ok(())
    }

    /// Between `begin` and `end`, when the file `stat` has lost that name.
    pub fn unlinked(&mut self, ticket: Option<Ticket>, stat: &Stat) {
        if let Some(twins) = self.twins.get_mut(&stat.identity()) {
            twins.entries.retain(|number| Some(Ticket(*number)) != ticket);
            if twins.entries.is_empty() && stat.links <= 1 {
                self.twins.remove(&stat.identity());
            }
        }
    }

    /// Keeps a copy of what the run has just put at `spot`, in place of the last one.
    pub fn keep_result(&mut self, ticket: Option<Ticket>, spot: &Spot, stat: &Stat) -> io::Result<()> {
        ticket.map_or(Ok(()), |Ticket(number)| self.folder.join(format!("bytes/{number}.after")).copy_from(spot, stat))
    }

    /// That of renaming so many bytes.
    pub fn harm_of_moving(&self, size: u64) -> Harm {
        if size <= self.spare / 10 { Harm::Moves } else { Harm::None }
    }

    /// Whether this run has put what is at `spot` where there was nothing.
    pub fn has_added(&self, spot: &Spot) -> io::Result<bool> {
        let Some(&number) = spot.key.as_deref().and_then(|key| self.numbers.get(key)) else { return Ok(false) };
        let slot = &self.slots[number as usize];
        Ok(slot.is_new && slot.stamp == Stamp::of(spot.stat()?.as_ref()))
    }

    pub fn has_touched(&self, spot: &Spot) -> bool {
        spot.key.as_deref().is_some_and(|key| self.numbers.contains_key(key))
    }

    fn twins_of(&self, stat: &Stat) -> Vec<u32> {
        self.twins.get(&stat.identity()).map(|it| it.entries.clone()).unwrap_or_default()
    }

    fn note(&mut self, spot: &Spot, key: &Path, stat: Option<&Stat>) -> io::Result<u32> {
        let mut stamp = Stamp::of(stat);
        if let Some(&number) = self.numbers.get(key).filter(|&&number| self.slots[number as usize].stamp == stamp) {
            return self.mark_busy(number).map(|()| number);
        }
        let (number, slot) = (
            self.slots.len() as u32,
            After { busy_since: seconds(Stat::now()), stamp, has: None, is_new: stat.is_none() },
        );
        let file = stat.filter(|it| it.kind() == Kind::File);
        let mut bytes = file.map(|_| number);
        if let Some(file) = file.filter(|it| it.links > 1 || self.twins.contains_key(&it.identity())) {
            let twins = self.twins.entry(file.identity()).or_default();
            // Under another name it may have been changed already.
            let is_as_left = twins.entries.iter().all(|&other| self.slots[other as usize].stamp == stamp);
            let original = *twins.original.insert(twins.original.filter(|_| is_as_left).unwrap_or((stamp, number)));
            (stamp, bytes) = (original.0, Some(original.1));
        }
        let target = if stamp.kind() == Some(Kind::Link) { spot.read_link()? } else { PathBuf::new() };
        let line = serde_json::to_string(&Before {
            key: key.to_owned(),
            at: Stat::now(),
            stamp,
            inode: stat.map_or(0, |it| it.inode),
            bytes,
            target,
        })? + "\n";
        self.take_room((line.len() + SLOT) as u64)?;
        self.before.write_all_at(line.as_bytes(), self.length)?;
        self.length += line.len() as u64;
        self.slots.push(After { has: bytes, ..slot });
        self.uncopied.extend(bytes.filter(|it| *it == number).map(|it| (it, stamp.size)));
        self.numbers.insert(key.into(), number);
        if let Some(twins) = file.and_then(|it| self.twins.get_mut(&it.identity())) {
            twins.entries.push(number);
        }
        Ok(number)
    }

    fn mark_busy(&mut self, number: u32) -> io::Result<()> {
        let (slot, now) = (&mut self.slots[number as usize], seconds(Stat::now()));
        if std::mem::replace(&mut slot.busy_since, now) == now {
            Ok(())
        } else {
            self.write_slot(number, self.slots[number as usize])
        }
    }

    fn write_slot(&self, number: u32, slot: After) -> io::Result<()> {
        self.after.write_all_at(&slot.to_bytes(), u64::from(number) * SLOT as u64)
    }

    fn copy(&mut self, bytes: u32, spot: Option<&Spot>, file: Option<&File>) -> io::Result<()> {
        let length = self.uncopied.get(&bytes).copied().unwrap_or_default();
        let opened = file.map_or_else(|| spot.ok_or(Errno::STALE)?.open(OFlags::RDONLY), File::try_clone)?;
        let size = length.min(Stat::of(&opened)?.blocks.saturating_mul(512));
        self.take_room(size)?;
        let saved = self.folder.join(format!("bytes/{bytes}"));
        let copied = saved.replace(|new| Spot::copy_bytes(&opened, &new.create(0o600)?, length));
        match copied {
            Ok(()) => drop(self.uncopied.remove(&bytes)),
            Err(_) => self.room += size,
        }
        copied
    }

    fn take_room(&mut self, size: u64) -> io::Result<()> {
        self.room = self.room.checked_sub(size).ok_or(Errno::DQUOT)?;
        Ok(())
    }

    fn refuse(&self, key: &Path, error: &io::Error) {
        let text = format!("{} {}\n", error.raw_os_error().unwrap_or_default(), key.display());
        let mut bytes = text.into_bytes();
        bytes.resize(ROOM_FOR_REFUSAL, b' ');
        let _ = self.folder.join(REFUSAL).open(OFlags::WRONLY).and_then(|file| file.write_all_at(&bytes, 0));
    }
}
