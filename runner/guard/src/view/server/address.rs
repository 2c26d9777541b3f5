//! A name in the view, its verdicts, and what lies there.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use hole_compiler::view::{Guard, Verdicts};

use crate::files::{Kind, Stat};

/// Where a file lies.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Side {
    Host,
    /// Among the held changes.
    Ours,
    /// In a hidden folder of the agent's own.
    Scratch,
    /// Nowhere: it stands for a hidden file of the host's.
    Blank,
}

#[derive(Clone)]
pub struct Address {
    pub share: usize,
    /// From the share's root.
    pub path: PathBuf,
    /// The host's path.
    pub host: PathBuf,
    pub verdicts: Verdicts,
    pub is_saved: bool,
    /// By its verdicts, or by those that it once had.
    pub may_be_held: bool,
    /// Where its folder lies.
    pub within: Side,
}

pub struct Found {
    pub at: Address,
    pub side: Side,
    pub stat: Stat,
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Differs when the file has changed. A folder changes with each of its entries, which are followed one by one.
pub fn state(stat: &Stat) -> u64 {
    if stat.is_folder() { digest(stat.mode) } else { digest((stat.mode, stat.size, stat.modified, stat.changed)) }
}

impl Address {
    pub fn guard(&self, kind: Kind) -> Guard {
        match kind {
            Kind::Folder => self.verdicts.folder,
            Kind::Link => self.verdicts.link,
            Kind::File | Kind::Other => self.verdicts.file,
        }
    }

    /// It is the root of its share, which is mounted there.
    pub fn is_mount(&self) -> bool {
        self.path.as_os_str().is_empty()
    }
}

impl Found {
    pub fn guard(&self) -> Guard {
        self.at.guard(self.stat.kind())
    }

    /// Whether a change to it goes to the held changes.
    pub fn is_apart(&self) -> bool {
        self.side == Side::Ours || (self.side != Side::Scratch && self.guard().is_apart())
    }

    /// What is apart moves between the sides, and a mounted file is replaced, so the name is all that they keep.
    pub fn identity(&self) -> u64 {
        let Self { at, side, stat } = self;
        let link = (stat.kind() == Kind::Link).then_some(stat.modified);
        match self.is_apart() || (at.is_mount() && !stat.is_folder()) {
            true => digest((stat.mode & 0o170000, *side == Side::Blank, link)),
            false => digest((at.share, side, self.guard(), stat.identity(), stat.mode & 0o170000, link)),
        }
    }
}
