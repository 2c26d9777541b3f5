//! One version of a held path, in memory.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::{Kind, Spot};

#[derive(Clone, Debug, PartialEq)]
pub enum Version {
    Absent,
    File {
        bytes: Vec<u8>,
        mode: u32,
    },
    Link(PathBuf),
    Folder,
    /// A pipe, a socket, or a file that is too large, with its size and time.
    Unread(u64, i128),
}

impl Version {
    pub fn at(spot: &Spot, limit: u64) -> io::Result<Self> {
        let Some(stat) = spot.stat()? else { return Ok(Self::Absent) };
        let bytes = if stat.kind() == Kind::File { spot.read(limit)? } else { None };
        Ok(match (stat.kind(), bytes) {
            (_, Some(bytes)) => Self::File { bytes, mode: stat.permissions() },
            (Kind::Link, _) => Self::Link(spot.read_link()?),
            (Kind::Folder, _) => Self::Folder,
            _ => Self::Unread(stat.size, stat.modified),
        })
    }

    /// Nothing counts as empty.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Absent => Some(String::new()),
            Self::File { bytes, .. } => String::from_utf8(bytes.clone()).ok(),
            _ => None,
        }
    }

    /// A file with this one's mode.
    pub fn with_text(&self, text: String) -> Self {
        Self::File { bytes: text.into(), mode: if let Self::File { mode, .. } = self { *mode } else { 0o644 } }
    }

    /// Makes it at a spot that is free.
    pub fn make(&self, spot: &Spot) -> io::Result<()> {
        match self {
            Self::File { bytes, mode } => {
                let mut file = spot.create(0o600)?;
                file.write_all(bytes).and_then(|()| file.set_permissions(Permissions::from_mode(mode & 0o777)))
            }
            Self::Link(target) => spot.make_link(target),
            Self::Absent | Self::Folder | Self::Unread(..) => Err(io::Error::other("it is no small file or link")),
        }
    }

    /// Puts it in the place of whatever file or link is there.
    pub fn put(&self, spot: &Spot) -> io::Result<()> {
        match self {
            Self::Absent => super::spot::present(spot.remove(Kind::File)).map(drop),
            _ => spot.replace(|new| self.make(new)),
        }
    }
}
