//! The files and folders that the kernel knows.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use hole_compiler::view::Place;
use rustix::io::Errno;

use super::address::Side;
use super::open::Open;
use crate::files::Stat;

/// Also the inode number that programs see. Its lower half is the host's, which git's index holds.
pub type Id = u64;

pub const ROOT: Id = 1;

#[derive(Default)]
pub struct Node {
    /// Its first name. It stays when the name has gone to another file.
    pub name: (Id, Box<OsStr>),
    /// Hard links.
    pub other_names: Vec<(Id, Box<OsStr>)>,
    pub identity: u64,
    /// The bits of its kind.
    pub format: u32,
    lookups: u64,
    /// Digests of its attributes: as the view's last change left them, as the kernel last heard them, and as they
    /// were when the pages that it has cached were read.
    pub own: u64,
    pub reported: u64,
    pub cached: u64,
    /// A nanosecond more in its time makes the kernel drop its pages.
    pub is_skewed: bool,
    pub is_doubted: bool,
    pub folder: Option<Box<Folder>>,
    pub open: Option<Box<Open>>,
    /// Of one that was removed, and that may be in use without the view's knowing.
    pub last: Option<Box<Stat>>,
}

pub struct Folder {
    pub share: usize,
    /// From the share's root.
    pub path: PathBuf,
    pub place: Arc<Place>,
    pub side: Side,
    pub children: HashMap<Box<OsStr>, Id>,
    pub watches: Vec<i32>,
    /// Whether every change to it is heard of.
    pub is_followed: bool,
    /// Whether a change is held in it, or below.
    pub has_held: bool,
    pub ignores_case: OnceCell<bool>,
}

pub struct Nodes {
    /// Boxed, so that the table's spare room stays small.
    all: HashMap<Id, Box<Node>>,
    /// Counts the renames, after each of which an open file may have another path.
    pub moves: u64,
}

impl Node {
    pub fn names(&self) -> impl Iterator<Item = (Id, &OsStr)> {
        [&self.name].into_iter().chain(&self.other_names).map(|(parent, name)| (*parent, &**name))
    }
}

impl Folder {
    pub fn new(share: usize, path: PathBuf, place: Arc<Place>, side: Side) -> Self {
        let (children, watches, ignores_case) = Default::default();
        Self { share, path, place, side, children, watches, is_followed: false, has_held: false, ignores_case }
    }
}

impl Nodes {
    pub fn new() -> Self {
        // It lies nowhere, and never changes.
        let folder = Folder { is_followed: true, ..Folder::new(0, "/".into(), Arc::default(), Side::Blank) };
        let root = Node { lookups: u64::MAX, folder: Some(folder.into()), ..Node::default() };
        Self { all: [(ROOT, root.into())].into(), moves: 0 }
    }

    pub fn get(&self, id: Id) -> io::Result<&Node> {
        Ok(self.all.get(&id).ok_or(Errno::STALE)?)
    }

    pub fn get_mut(&mut self, id: Id) -> io::Result<&mut Node> {
        Ok(self.all.get_mut(&id).ok_or(Errno::STALE)?)
    }

    pub fn folder(&self, id: Id) -> io::Result<&Folder> {
        Ok(self.get(id)?.folder.as_deref().ok_or(Errno::NOTDIR)?)
    }

    pub fn folder_mut(&mut self, id: Id) -> io::Result<&mut Folder> {
        Ok(self.get_mut(id)?.folder.as_deref_mut().ok_or(Errno::NOTDIR)?)
    }

    pub fn child(&self, parent: Id, name: &OsStr) -> Option<Id> {
        self.folder(parent).ok()?.children.get(name).copied()
    }

    pub fn ids(&self) -> Vec<Id> {
        self.all.keys().copied().collect()
    }

    /// The node that has this name and identity, or else the one that has the identity if `is_shared`, or a new one.
    /// The kernel is about to hear of it.
    pub fn admit(&mut self, parent: Id, name: &OsStr, identity: u64, stat: &Stat, is_shared: bool) -> Id {
        let is_same = |id: &Id| self.all.get(id).is_some_and(|node| node.identity == identity);
        let id = self.child(parent, name).filter(is_same).unwrap_or_else(|| {
            let mut candidates = (0..).map(|step: u64| stat.inode.wrapping_add(step << 32)).filter(|id| *id > ROOT);
            candidates.find(|id| !self.all.contains_key(id) || (is_shared && is_same(id))).unwrap_or_default()
        });
        let node = self.all.entry(id).or_default();
        (node.identity, node.format, node.last) = (identity, stat.mode & 0o170000, None);
        node.lookups += 1;
        self.attach(id, parent, name, stat.is_folder() || stat.links <= 1);
        id
    }

    /// One with no name, for the kernel to remove at once.
    pub fn phantom(&mut self, stat: Stat) -> Id {
        let id = (1..).map(|step| u64::MAX - step).find(|id| !self.all.contains_key(id)).unwrap_or_default();
        self.all.insert(id, Box::new(Node { lookups: 1, last: Some(stat.into()), ..Node::default() }));
        id
    }

    /// `is_only`: it has no other name.
    pub fn attach(&mut self, id: Id, parent: Id, name: &OsStr, is_only: bool) {
        if self.child(parent, name) == Some(id) {
            return;
        }
        self.detach(parent, name);
        let Ok(node) = self.get_mut(id) else { return };
        let mut others = std::mem::take(&mut node.other_names);
        others.push(std::mem::replace(&mut node.name, (parent, name.into())));
        others.retain(|(parent, name)| self.child(*parent, name) == Some(id));
        if is_only {
            others.drain(..).for_each(|(parent, name)| _ = self.detach(parent, &name));
        }
        others.shrink_to_fit();
        self.all.entry(id).and_modify(|node| node.other_names = others);
        let _ = self.folder_mut(parent).map(|folder| folder.children.insert(name.into(), id));
    }

    pub fn detach(&mut self, parent: Id, name: &OsStr) -> Option<Id> {
        let id = self.folder_mut(parent).ok()?.children.remove(name)?;
        let node = self.all.get_mut(&id)?;
        node.other_names.retain(|other| (other.0, &*other.1) != (parent, name));
        if (node.name.0, &*node.name.1) == (parent, name)
            && let Some(other) = node.other_names.pop()
        {
            node.name = other;
        }
        Some(id)
    }

    /// Gives the node, if the kernel has let go of it.
    pub fn forget(&mut self, id: Id, lookups: u64) -> Option<Box<Node>> {
        let node = self.all.get_mut(&id)?;
        node.lookups = node.lookups.saturating_sub(lookups);
        if node.lookups > 0 {
            return None;
        }
        let node = self.all.remove(&id)?;
        for (parent, name) in node.names() {
            if let Some(folder) = self.folder_mut(parent).ok().filter(|it| it.children.get(name) == Some(&id)) {
                folder.children.remove(name);
            }
        }
        Some(node)
    }

    /// From the root of the mount.
    pub fn path(&self, parent: Id, name: &OsStr) -> Option<PathBuf> {
        let (mut names, mut at) = (vec![name], parent);
        // The host's renames may have left a circle.
        while at != ROOT && names.len() <= self.all.len() + 1 {
            let (above, name) = &self.all.get(&at)?.name;
            names.push(name);
            at = *above;
        }
        (at == ROOT).then(|| names.into_iter().rev().collect())
    }
}
