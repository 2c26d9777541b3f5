//! Versions of files, known by their digests. The bytes stay on the disk, since a file may have any size.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::bind::workspace::{LARGEST_POINTER, lfs_object};
use hole_compiler::spelling;
use hole_guard::files::{Kind, Spot, Stat, Version};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::store;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    #[default]
    Absent,
    File {
        bytes: Bytes,
        executable: bool,
    },
    Link(#[serde(with = "spelling::path")] PathBuf),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bytes {
    pub sha256: String,
    pub size: u64,
    /// They are a pointer to the Git LFS object with this SHA-256.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lfs: Option<String>,
}

impl Bytes {
    pub fn stand_for(&self, other: &Self) -> bool {
        self == other || self.lfs.as_ref() == Some(&other.sha256)
    }
}

impl Content {
    /// Whether the other is the same, or what this one points to.
    pub fn stands_for(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { bytes, executable }, Self::File { bytes: others, executable: other }) => {
                executable == other && bytes.stand_for(others)
            }
            _ => self == other,
        }
    }

    /// `None` for what is neither a file nor a link.
    pub fn at(spot: &Spot, stat: Option<&Stat>) -> io::Result<Option<Self>> {
        let Some(stat) = stat else { return Ok(Some(Self::Absent)) };
        Ok(match stat.kind() {
            Kind::File => {
                let bytes = measure(spot.open(OFlags::RDONLY)?, io::sink())?;
                Some(Self::File { bytes, executable: stat.mode & 0o100 != 0 })
            }
            Kind::Link => Some(Self::Link(spot.read_link()?)),
            Kind::Folder | Kind::Other => None,
        })
    }
}

pub struct Contents {
    /// For as long as this command runs.
    passing: Option<TempDir>,
    /// Those from which a later `accept` merges.
    kept: PathBuf,
}

impl Contents {
    pub(super) fn only_measured(folder: &Path) -> Self {
        Self { passing: None, kept: folder.join("accepted") }
    }

    pub(super) fn kept_in(folder: &Path) -> Result<Self> {
        let passing = TempDir::with_prefix_in("changes-", folder).map_err(|error| store::unwritable(folder, error))?;
        Ok(Self { passing: Some(passing), ..Self::only_measured(folder) })
    }

    pub fn add(&self, source: impl Read) -> io::Result<Bytes> {
        let Some(folder) = &self.passing else { return measure(source, io::sink()) };
        let new = folder.path().join("new");
        let bytes = measure(source, File::create(&new)?)?;
        fs::rename(new, folder.path().join(&bytes.sha256)).map(|()| bytes)
    }

    pub fn open(&self, bytes: &Bytes) -> io::Result<File> {
        let passing = self.passing.as_ref().and_then(|it| File::open(it.path().join(&bytes.sha256)).ok());
        passing.map_or_else(|| File::open(self.kept.join(&bytes.sha256)), Ok)
    }

    /// In memory, unless it is larger than `limit`.
    pub fn version(&self, content: &Content, limit: u64) -> io::Result<Version> {
        Ok(match content {
            Content::Absent => Version::Absent,
            Content::Link(target) => Version::Link(target.clone()),
            Content::File { bytes, .. } if bytes.size > limit => Version::Unread(bytes.size, 0),
            Content::File { bytes, executable } => {
                let mut all = Vec::new();
                self.open(bytes)?.read_to_end(&mut all)?;
                Version::File { bytes: all, mode: if *executable { 0o755 } else { 0o644 } }
            }
        })
    }

    pub(super) fn keep(&self, content: &Content) -> Result<()> {
        let (Content::File { bytes: Bytes { sha256, .. }, .. }, Some(passing)) = (content, &self.passing) else {
            return Ok(());
        };
        if !self.is_kept(sha256) {
            store::create_folder(&self.kept)?;
            fs::rename(passing.path().join(sha256), self.kept.join(sha256))
                .map_err(|error| store::unwritable(&self.kept, error))?;
        }
        Ok(())
    }

    pub(super) fn is_kept(&self, sha256: &str) -> bool {
        self.kept.join(sha256).is_file()
    }
}

fn measure(mut source: impl Read, mut copy: impl Write) -> io::Result<Bytes> {
    let (mut digest, mut size, mut start, mut chunk) = (Sha256::new(), 0, Vec::new(), [0; 32 << 10]);
    while let length @ 1.. = source.read(&mut chunk)? {
        digest.update(&chunk[..length]);
        copy.write_all(&chunk[..length])?;
        size += length as u64;
        start.extend(chunk[..length].iter().take(LARGEST_POINTER.saturating_sub(start.len())));
    }
    Ok(Bytes { sha256: hex::encode(digest.finalize()), size, lfs: lfs_object(&start).map(str::to_owned) })
}
