//! A disk and a git that are tables.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use hole_compiler::bind::files::{Disk, Entry, Git, ListedSetting, Match, Walked};
use hole_compiler::diagnostic::Diagnostics;
use hole_compiler::view::Name;
use hole_compiler::view::matcher::Matcher;

enum Node {
    Folder,
    File(String),
    Link(PathBuf),
}

pub struct Tables {
    nodes: BTreeMap<PathBuf, Node>,
    pub settings: Vec<ListedSetting>,
}

impl Tables {
    /// Each is `PATH`, `PATH = TEXT`, `PATH -> TARGET` or `FOLDER/`. A relative path starts at `/app`.
    pub fn of(lines: &[&str]) -> Self {
        let mut nodes = BTreeMap::new();
        for line in ["/app/", "/home/ada/"].iter().chain(lines) {
            let (path, node) = match (line.split_once(" -> "), line.split_once(" = ")) {
                (Some((path, target)), _) => (path, Node::Link(target.into())),
                (_, Some((path, text))) => (path, Node::File(text.into())),
                _ if line.ends_with('/') => (line.trim_end_matches('/'), Node::Folder),
                _ => (*line, Node::File(String::new())),
            };
            let path = Path::new("/app").join(path);
            nodes.extend(path.ancestors().skip(1).map(|folder| (folder.to_owned(), Node::Folder)));
            nodes.insert(path, node);
        }
        Self { nodes, settings: Vec::new() }
    }

    /// The node itself, though it be a link.
    fn node(&self, path: &Path) -> Option<&Node> {
        self.nodes.get(&self.real(path.parent()?).ok()?.join(path.file_name()?))
    }
}

fn entry(node: &Node) -> Entry {
    match node {
        Node::Folder => Entry::Folder,
        Node::File(_) => Entry::File,
        Node::Link(_) => Entry::Link,
    }
}

impl Disk for Tables {
    fn real(&self, path: &Path) -> io::Result<PathBuf> {
        path.components().try_fold(PathBuf::new(), |above, name| {
            if name == Component::ParentDir {
                return Ok(above.parent().unwrap_or(&above).to_owned());
            }
            match self.nodes.get(&above.join(name)).ok_or(io::ErrorKind::NotFound)? {
                Node::Link(target) => self.real(&above.join(target)),
                _ => Ok(above.join(name)),
            }
        })
    }

    fn entry(&self, path: &Path) -> Option<Entry> {
        Some(entry(&self.nodes[&self.real(path).ok()?]))
    }

    fn link(&self, path: &Path) -> Option<PathBuf> {
        if let Node::Link(target) = self.node(path)? { Some(target.clone()) } else { None }
    }

    fn has_hard_links(&self, _: &Path) -> bool {
        false
    }

    fn children(&self, folder: &Path) -> Vec<PathBuf> {
        self.nodes.keys().filter(|path| path.parent() == Some(folder)).cloned().collect()
    }

    fn read(&self, file: &Path, limit: u64) -> io::Result<Vec<u8>> {
        match self.node(file) {
            Some(Node::File(text)) => Ok(text.bytes().take(limit as usize).collect()),
            _ => Err(io::Error::other("it is not a regular file")),
        }
    }

    fn walk<'a>(&self, root: &Path, matcher: &'a Matcher) -> Walked<'a> {
        let (mut walked, mut open) = (Walked::default(), vec![(root.to_owned(), matcher.root())]);
        while let Some((folder, state)) = open.pop() {
            for path in self.children(&folder) {
                let entry = entry(&self.nodes[&path]);
                let (name, is_folder) = (Name::plain(path.file_name().unwrap()), entry == Entry::Folder);
                let hits = matcher.hits(&state, &name);
                walked.matches.extend(matcher.matched(&hits, is_folder).map(|rule| Match {
                    path: path.clone(),
                    entry,
                    rule,
                    has_hard_links: false,
                }));
                open.extend(
                    matcher.inside(&state, &hits, &name).filter(|_| is_folder).map(|state| (path.clone(), state)),
                );
            }
        }
        walked
    }
}

/// Its files hold `KEY=VALUE` words, it tracks what is called `tracked`, and it ignores each `target` and the root's `venv`.
impl Git for Tables {
    fn settings(&self, _: &Path) -> Result<Vec<ListedSetting>, Diagnostics> {
        Ok(self.settings.clone())
    }

    fn settings_in(&self, file: &Path, _: &str) -> Result<Vec<(String, String)>, Diagnostics> {
        let text = String::from_utf8(self.read(file, u64::MAX).unwrap()).unwrap();
        Ok(text.split(' ').filter_map(|it| it.split_once('=')).map(|(key, value)| (key.into(), value.into())).collect())
    }

    fn expand(&self, path: &str) -> Result<PathBuf, Diagnostics> {
        panic!("git is started to expand {path}")
    }

    fn config_home(&self) -> Option<PathBuf> {
        None
    }

    fn system_attributes(&self) -> Option<PathBuf> {
        None
    }

    fn common_folder(&self, folder: &Path) -> Result<Option<PathBuf>, Diagnostics> {
        Ok(self.real(&folder.join(".git")).ok())
    }

    fn tracked(&self, _: &Path, paths: &[&Path]) -> Result<Vec<(PathBuf, bool)>, Diagnostics> {
        Ok(paths.iter().map(|it| (it.join("tracked"), false)).filter(|it| self.nodes.contains_key(&it.0)).collect())
    }

    fn ignored(&self, _: &Path, folders: &[&Path]) -> Result<Vec<PathBuf>, Diagnostics> {
        Ok(folders
            .iter()
            .filter(|it| it.ends_with("target") || it.ends_with("/app/venv"))
            .map(|it| it.into())
            .collect())
    }
}
