//! Reads a journal, which may still be written to, or may have been cut off at any byte.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use rustix::fs::OFlags;

use super::{AFTER, After, BEFORE, Before, REFUSAL, ROOM_FOR_REFUSAL, SLOT, Stamp, seconds};
use crate::files::spot::present;
use crate::files::{Spot, Stat, Store};

/// A change that was cut off has ended within this many seconds.
const LONGEST_CHANGE: u32 = 3;

pub struct Record {
    folder: Spot,
    /// The last entry of each key.
    pub entries: BTreeMap<PathBuf, Entry>,
}

pub struct Entry {
    number: u32,
    pub before: Before,
    after: After,
    /// The first entry of this path, if the host wrote to it during the run.
    pub first: Option<Box<Before>>,
}

impl Entry {
    /// As the run left it, unless it was cut off in this change.
    pub fn after(&self) -> Option<Stamp> {
        (self.after.busy_since == 0).then_some(self.after.stamp)
    }

    /// Whether nobody has changed it since the run did.
    pub fn is_as_left(&self, now: Option<&Stat>) -> bool {
        match self.after() {
            Some(stamp) => stamp == Stamp::of(now),
            None => now.is_none_or(|it| seconds(it.changed) <= self.after.busy_since.saturating_add(LONGEST_CHANGE)),
        }
    }

    /// The number of the old bytes that the path starts with.
    pub fn has(&self) -> Option<u32> {
        self.after.has
    }
}

impl Record {
    pub fn read(store: &Store, id: &str) -> io::Result<Self> {
        let (folder, mut entries) = (store.run(id), BTreeMap::<_, Entry>::new());
        let Some(lines) = present(folder.join(BEFORE).open(OFlags::RDONLY))? else {
            return Ok(Self { folder, entries });
        };
        let slots = present(folder.join(AFTER).read(u64::MAX))?.flatten().unwrap_or_default();
        for (number, line) in (0..).zip(BufReader::new(lines).split(b'\n')) {
            let Ok(before) = serde_json::from_slice::<Before>(&line?) else { break };
            let begun = After { busy_since: seconds(before.at), has: before.bytes, ..After::default() };
            let mut after =
                slots.as_chunks::<SLOT>().0.get(number as usize).and_then(After::from_bytes).unwrap_or(begun);
            // They are copied just before they are lost.
            after.has.take_if(|bytes| folder.join(format!("bytes/{bytes}")).stat().is_ok_and(|it| it.is_some()));
            let first = entries.remove(&before.key).map(|it| it.first.unwrap_or(Box::new(it.before)));
            entries.insert(before.key.clone(), Entry { number, before, after, first });
        }
        Ok(Self { folder, entries })
    }

    /// Where these old bytes lie, if they were copied.
    pub fn bytes(&self, number: u32) -> Spot {
        self.folder.join(format!("bytes/{number}"))
    }

    /// Where a copy lies of what the run last put at the entry's path, if one was kept.
    pub fn result(&self, entry: &Entry) -> Spot {
        self.folder.join(format!("bytes/{}.after", entry.number))
    }

    /// The key of the last path that could not be saved, and why.
    pub fn refusal(store: &Store, id: &str) -> Option<(PathBuf, io::Error)> {
        let bytes = store.run(id).join(REFUSAL).read(ROOM_FOR_REFUSAL as u64).ok()??;
        let text = String::from_utf8_lossy(&bytes);
        let (code, key) = text.trim_end().split_once(' ')?;
        Some((key.into(), io::Error::from_raw_os_error(code.parse().ok()?)))
    }
}
