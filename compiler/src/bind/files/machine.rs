//! The questions that a survey asks of the host. One answer leads to the next, so they cannot be gathered beforehand.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use crate::diagnostic::Diagnostics;
use crate::view::matcher::{Matcher, Rule};

/// How much is read of a file that an agent may have written.
pub const LARGEST_FILE: u64 = 1 << 20;
pub(super) const MOST_LINKS: usize = 40;

#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub disk: &'a dyn Disk,
    pub git: Option<&'a dyn Git>,
    pub home: &'a Path,
}

pub trait Disk {
    /// The path with its links resolved.
    fn real(&self, path: &Path) -> io::Result<PathBuf>;
    /// What the path leads to, which is never a link.
    fn entry(&self, path: &Path) -> Option<Entry>;
    /// Whether a file has more than one name.
    fn has_hard_links(&self, file: &Path) -> bool;
    /// What the link at this path says.
    fn link(&self, path: &Path) -> Option<PathBuf>;
    /// Empty if the folder cannot be listed.
    fn children(&self, folder: &Path) -> Vec<PathBuf>;
    /// The start of a regular file that is no link.
    fn read(&self, file: &Path, limit: u64) -> io::Result<Vec<u8>>;
    /// Follows no link.
    fn walk<'a>(&self, root: &Path, matcher: &'a Matcher) -> Walked<'a>;

    fn is_folder(&self, path: &Path) -> bool {
        self.entry(path) == Some(Entry::Folder)
    }

    fn is_file(&self, path: &Path) -> bool {
        self.entry(path) == Some(Entry::File)
    }

    /// Whether it exists, with no link on the way to it.
    fn is_real(&self, path: &Path) -> bool {
        self.real(path).is_ok_and(|real| real == path)
    }

    /// The links that a path leads through, and where it ends, which need not exist: those of them below `roots`.
    fn way_of(&self, path: &Path, roots: &[&Path]) -> Vec<PathBuf> {
        let (mut way, mut at) = (Vec::new(), PathBuf::new());
        let mut rest: Vec<_> = path.iter().rev().map(OsStr::to_owned).collect();
        while let Some(name) = rest.pop().filter(|_| way.len() < MOST_LINKS) {
            if name == ".." {
                at.pop();
            } else if name != "." {
                at.push(name);
                if let Some(target) = self.link(&at) {
                    rest.extend(target.iter().rev().map(OsStr::to_owned));
                    way.push(at.clone());
                    at.pop();
                }
            }
        }
        way.push(at);
        way.retain(|it| roots.iter().any(|root| it.starts_with(root) && it != root));
        way
    }

    fn resolve(&self, path: &Path, roots: &[&Path]) -> Resolved {
        match self.real(path) {
            Ok(real) if roots.iter().any(|root| real.starts_with(root) && real != *root) => {
                let kind = if self.is_folder(&real) { Kind::Folder } else { Kind::File };
                Resolved::Inside(real, kind)
            }
            Ok(_) => Resolved::Outside,
            Err(_) => Resolved::Dangling,
        }
    }
}

/// The host's git. Where there is no repository, its answers are empty.
pub trait Git {
    /// The settings in force in `folder`, in the order in which git reads them.
    fn settings(&self, folder: &Path) -> Result<Vec<ListedSetting>, Diagnostics>;
    /// The settings of one file whose keys match, without those that it includes.
    fn settings_in(&self, file: &Path, keys: &str) -> Result<Vec<(String, String)>, Diagnostics>;
    /// What git makes of a path that starts with `~` or `%`.
    fn expand(&self, path: &str) -> Result<PathBuf, Diagnostics>;
    /// `XDG_CONFIG_HOME`, if it is set.
    fn config_home(&self) -> Option<PathBuf>;
    fn system_attributes(&self) -> Option<PathBuf>;
    /// The real path of the `.git` that all checkouts of `folder`'s repository share.
    fn common_folder(&self, folder: &Path) -> Result<Option<PathBuf>, Diagnostics>;
    /// The entries of `folder`'s index at or below `paths`, and whether each is a repository.
    fn tracked(&self, folder: &Path, paths: &[&Path]) -> Result<Vec<(PathBuf, bool)>, Diagnostics>;
    /// Those of these folders, which need not exist, that `repository` ignores.
    fn ignored(&self, repository: &Path, folders: &[&Path]) -> Result<Vec<PathBuf>, Diagnostics>;
}

#[derive(Clone)]
pub struct ListedSetting {
    pub key: String,
    pub value: String,
    pub scope: GitScope,
    /// Where it is written, unless that is the environment.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum GitScope {
    /// The system's and the user's files.
    User,
    Repository,
    /// `GIT_CONFIG_COUNT` and `git -c`, which win over all files.
    Environment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    File,
    Folder,
    Link,
    /// A pipe, a socket or a device.
    Other,
}

#[derive(Default)]
pub struct Walked<'a> {
    pub matches: Vec<Match<'a>>,
    /// Folders that could not be read, and in which something may have to be hidden.
    pub unreadable: Vec<PathBuf>,
}

pub struct Match<'a> {
    pub path: PathBuf,
    pub entry: Entry,
    pub rule: &'a Rule,
    /// It is a file to hide, and has other names.
    pub has_hard_links: bool,
}

/// What a path stands for: itself, or what it links to.
pub enum Resolved {
    Inside(PathBuf, Kind),
    Outside,
    Dangling,
}

impl Match<'_> {
    pub fn resolve(&self, disk: &dyn Disk, root: &Path) -> Resolved {
        match self.entry {
            Entry::Link => disk.resolve(&self.path, &[root]),
            Entry::Folder => Resolved::Inside(self.path.clone(), Kind::Folder),
            Entry::File | Entry::Other => Resolved::Inside(self.path.clone(), Kind::File),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
}
