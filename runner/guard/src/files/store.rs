//! The folder in which a project's held changes and saved bytes lie.
//!
//! ```text
//! ours/KEY        the agent's version of a held path
//! base/KEY        the host's at the time; with no `ours`, the agent has deleted it
//! removed/HASH    marks a folder of the host that holds only what the agent has deleted
//! runs/ID/        a journal
//! ```
//!
//! A KEY is `project/` and a path from there, or `other/` and a whole path. So a project can be moved.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use hole_compiler::bundle::sha256;
use rustix::fs::OFlags;

use super::{Kind, Spot, Tree};

const PROJECT: &str = "project";
const OTHER: &str = "other";
const OURS: &str = "ours";
const BASE: &str = "base";

#[derive(Clone)]
pub struct Store {
    tree: Tree,
    project: PathBuf,
}

impl Store {
    /// Of its folders. Its own is the user's alone.
    pub const MODE: u32 = 0o755;

    pub fn open(folder: &Path, project: &Path) -> io::Result<Self> {
        Ok(Self { tree: Tree::open(folder)?, project: project.to_owned() })
    }

    pub fn key(&self, path: &Path) -> PathBuf {
        let (top, rest) = path.strip_prefix(&self.project).map_or((OTHER, path), |inside| (PROJECT, inside));
        let mut key = PathBuf::from(top);
        key.extend(rest.strip_prefix("/").unwrap_or(rest));
        key
    }

    /// The path of the host that a key names.
    pub fn path(&self, key: &Path) -> Option<PathBuf> {
        let (top, rest) = match key.strip_prefix(PROJECT) {
            Ok(rest) => (&*self.project, rest),
            Err(_) => (Path::new("/"), key.strip_prefix(OTHER).ok()?),
        };
        rest.iter().all(|name| name != "..").then(|| top.iter().chain(rest).collect())
    }

    /// For a key of the store's own: the path of the host that it is about, and its spot.
    pub fn held_at(&self, key: &Path) -> Option<(PathBuf, Spot)> {
        let path = self.path(key.strip_prefix(OURS).or(key.strip_prefix(BASE)).ok()?)?;
        Some((path, self.journaled(key.to_owned())))
    }

    pub fn ours(&self, path: &Path) -> Spot {
        self.journaled(Path::new(OURS).join(self.key(path)))
    }

    pub fn base(&self, path: &Path) -> Spot {
        self.journaled(Path::new(BASE).join(self.key(path)))
    }

    pub fn removed(&self, path: &Path) -> Spot {
        self.tree.spot(format!("removed/{}", sha256(self.key(path).as_os_str().as_encoded_bytes())))
    }

    pub fn run(&self, id: &str) -> Spot {
        self.tree.spot("runs").join(id)
    }

    /// The host's paths that have a held change.
    pub fn held(&self) -> io::Result<BTreeSet<PathBuf>> {
        let mut paths = BTreeSet::new();
        for area in [OURS, BASE] {
            let files = self.tree.spot(area).walk()?.into_iter().filter(|(_, stat)| !stat.is_folder());
            paths.extend(files.filter_map(|(key, _)| self.path(&key)));
        }
        Ok(paths)
    }

    /// Removes the folders above a held path that have become empty.
    pub fn prune(&self, path: &Path) {
        for spot in [self.ours(path), self.base(path)] {
            let above = std::iter::successors(spot.parent(), Spot::parent);
            above.take_while(|folder| folder.remove(Kind::Folder).is_ok()).for_each(drop);
        }
    }

    /// Held while a version is read and another written from it. Several sandboxes may share a store.
    pub fn lock(&self) -> io::Result<File> {
        let folder = self.tree.spot("").open(OFlags::RDONLY | OFlags::DIRECTORY)?;
        folder.lock().map(|()| folder)
    }

    fn journaled(&self, key: PathBuf) -> Spot {
        let mut spot = self.tree.spot(&key);
        spot.key = Some(key);
        spot
    }
}
