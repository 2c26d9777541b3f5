//! The owners that files have in the sandbox only, and the bits of their modes that the host does not get.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::files::Stat;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub uid: u32,
    pub gid: u32,
    pub bits: u32,
}

impl Shown {
    pub const BITS: u32 = 0o6500;
}

/// A device's number may differ at the next start.
type Key = (u64, i128);

pub struct Owners {
    shown: HashMap<Key, Shown>,
    log: File,
}

impl Owners {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (log, mut shown) = (File::options().read(true).append(true).create(true).open(path)?, HashMap::new());
        for line in BufReader::new(&log).split(b'\n') {
            match serde_json::from_slice(&line?) {
                Ok((key, Some(it))) => drop(shown.insert(key, it)),
                Ok((key, None)) => drop(shown.remove(&key)),
                // The last line of a full disk.
                Err(_) => {}
            }
        }
        Ok(Self { shown, log })
    }

    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    pub fn shown(&self, stat: &Stat) -> Stat {
        match self.shown.get(&(stat.inode, stat.born)) {
            Some(&Shown { uid, gid, bits }) => Stat { uid, gid, mode: stat.mode & !Shown::BITS | bits, ..*stat },
            None => *stat,
        }
    }

    pub fn set(&mut self, stat: &Stat, shown: Shown) -> io::Result<()> {
        let real = Shown { uid: stat.uid, gid: stat.gid, bits: stat.mode & Shown::BITS };
        self.note((stat.inode, stat.born), Some(shown).filter(|it| *it != real))
    }

    /// When the file has lost its last name.
    pub fn forget(&mut self, stat: &Stat) {
        let _ = self.note((stat.inode, stat.born), None);
    }

    fn note(&mut self, key: Key, shown: Option<Shown>) -> io::Result<()> {
        if self.shown.get(&key) != shown.as_ref() {
            self.log.write_all(format!("\n{}", serde_json::to_string(&(key, shown))?).as_bytes())?;
            match shown {
                Some(shown) => self.shown.insert(key, shown),
                None => self.shown.remove(&key),
            };
        }
        Ok(())
    }
}
