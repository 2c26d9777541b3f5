//! The folders from which patterns count, and what the settings in and above each say.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::search::{Folder, Search};
use super::{Checkout, Disk, LARGEST_FILE, Layout, Places, Purpose, Request, repository};
use crate::diagnostic::{Diagnostic, Diagnostics, Scope, Sourced};
use crate::settings::{Above, Patterns, SETTINGS, SettingsFile, is_inherited};
use crate::value::{Expansion, Pattern};

/// For each folder of `Layout::inheriting`, the settings above it.
pub type Enclosing<'a> = BTreeMap<&'a Path, Vec<(Above, SettingsFile)>>;

/// The place of a root, whether the pattern hides, and its place among the root's.
pub(super) type Matched = BTreeSet<(usize, bool, usize)>;

pub(super) struct Roots<'a> {
    disk: &'a dyn Disk,
    enclosing: &'a Enclosing<'a>,
    request: &'a Request<'a>,
    places: &'a Places,
    layout: &'a Layout,
    seen: BTreeSet<PathBuf>,
    /// Those of each root, in the order in which they were given out.
    patterns: Vec<Patterns>,
    /// Those that are worth a warning if they match nothing.
    expected: Patterns,
    /// No prompt covers these settings, so the agent must not be able to drop a pattern there.
    pub to_lock: Vec<PathBuf>,
}

impl<'a> Roots<'a> {
    pub fn new(
        disk: &'a dyn Disk,
        enclosing: &'a Enclosing,
        request: &'a Request,
        places: &'a Places,
        layout: &'a Layout,
    ) -> Self {
        let mut expected =
            if request.mounts_project() { request.sandbox.mounts.project.clone() } else { Patterns::default() };
        expected.retain(|pattern| !is_inherited(&pattern.origin) && pattern.origin.scope != Scope::Policy);
        let to_lock = places.settings.iter().map(|settings| settings.real.clone()).collect();
        Self {
            disk,
            enclosing,
            request,
            places,
            layout,
            seen: BTreeSet::new(),
            patterns: Vec::new(),
            expected,
            to_lock,
        }
    }

    /// The mounted folders, and the linked worktrees in them.
    pub fn of_mounts(&mut self) -> Result<Vec<Search>, Diagnostics> {
        let (disk, layout, mut roots) = (self.disk, self.layout, Vec::new());
        let mut worktrees: BTreeSet<_> = layout.inner_checkouts.iter().cloned().collect();
        for shared in
            layout.shared.iter().filter(|shared| shared.purpose == Purpose::Pool || disk.is_folder(&shared.host))
        {
            roots.extend(self.root(Folder::Mounted(shared))?);
            if shared.purpose != Purpose::Project
                && let Checkout::Main { linked } = repository::checkout(disk, &shared.host)
            {
                worktrees.extend(linked.into_iter().filter(|it| it.starts_with(&shared.host)));
            }
        }
        for path in worktrees.iter().filter(|path| disk.is_folder(path)) {
            if !self.seen.contains(path) {
                roots.extend(self.root(Folder::Worktree(path))?);
            }
        }
        Ok(roots)
    }

    /// The root of the repository or the project that a file which the walk found marks.
    pub fn marked_by(&mut self, file: &Path) -> Result<Option<Search>, Diagnostics> {
        let depth = [".git", SETTINGS].iter().position(|marker| file.ends_with(marker));
        match depth.and_then(|depth| file.ancestors().nth(depth + 1)).filter(|path| !self.seen.contains(*path)) {
            Some(path) => self.root(Folder::Nested(path)),
            None => Ok(None),
        }
    }

    /// `None` if there is nothing to look for.
    fn root(&mut self, folder: Folder) -> Result<Option<Search>, Diagnostics> {
        let (path, purpose) = (folder.path(), folder.purpose());
        let mut found = Patterns::default();
        if !matches!(purpose, Some(Purpose::Project | Purpose::Include)) {
            found = self.own_patterns(folder)?;
            // Another checkout mostly repeats the project's patterns.
            if purpose == Some(Purpose::Library) {
                self.expected.exclude.extend(found.exclude.iter().cloned());
            }
            if purpose.is_some() {
                found.add(self.inherited_patterns(path)?);
            }
        }
        if purpose != Some(Purpose::Include) {
            self.seen.insert(path.to_owned());
        }
        let (root, patterns) = Search::new(self.request, self.places, self.layout, folder, found);
        if patterns.is_empty() && purpose.is_none_or(|purpose| purpose == Purpose::Include) {
            return Ok(None);
        }
        self.patterns.push(patterns);
        Ok(Some(root))
    }

    /// Settings that cannot be read stop the start.
    fn own_patterns(&mut self, folder: Folder) -> Result<Patterns, Diagnostics> {
        let (root, file) = (folder.path(), folder.path().join(SETTINGS));
        let refusal = |cause: &dyn std::fmt::Display| {
            let cause = format!("cannot tell what to hide in {}: {}: {cause}", root.display(), file.display());
            Diagnostic::error(cause).hint("make it a file that you can read, or exclude that folder or do not mount it")
        };
        // A package may link to the settings of its repository.
        let mounts = self.layout.trees().map(|tree| &*tree.host).filter(|_| folder.purpose().is_none());
        let mut bounds = mounts.filter(|mount| root.starts_with(mount)).chain([root]);
        let real = match self.disk.real(&file) {
            Ok(real) if bounds.any(|bound| real.starts_with(bound)) => real,
            Ok(_) => return Err(refusal(&"it is a link that leads out of that folder").into()),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(Patterns::default());
            }
            Err(error) => return Err(refusal(&error).into()),
        };
        let bytes = self.disk.read(&real, LARGEST_FILE).map_err(|error| refusal(&error))?;
        let patterns = Patterns::of_file(&SettingsFile::new(Scope::Project, &file.to_string_lossy(), &bytes)?)?;
        self.to_lock.extend((!patterns.is_empty()).then_some(real));
        Ok(patterns)
    }

    fn inherited_patterns(&self, path: &Path) -> Result<Patterns, Diagnostics> {
        let mut patterns = Patterns::default();
        let expansion = Expansion { project: path, ..self.request.host };
        for (above, file) in self.enclosing.get(path).into_iter().flatten() {
            patterns.add(above.patterns(&Patterns::of_file(file)?, &expansion)?);
        }
        Ok(patterns)
    }

    pub fn any_pattern(&self) -> Option<Sourced<Pattern>> {
        self.patterns.iter().find_map(Patterns::first).cloned()
    }

    /// The patterns that match in no root, each with its key.
    pub fn unmatched(&self, matched: &Matched) -> Vec<(&'static str, Sourced<Pattern>)> {
        let key = |hides: bool, pattern: &Sourced<Pattern>| (hides, pattern.value.clone(), pattern.origin.file.clone());
        let found = matched.iter().filter_map(|&(root, hides, place)| {
            let patterns = self.patterns.get(root)?;
            Some(key(hides, if hides { &patterns.exclude } else { &patterns.protect }.get(place)?))
        });
        let found: BTreeSet<_> = found.collect();
        let exclude = self.expected.exclude.iter().map(|pattern| ("files.exclude", true, pattern));
        // In a project that is read-only as a whole, they are not looked for.
        let is_writable = self.layout.shared.iter().any(|it| it.purpose == Purpose::Project && it.writable);
        let protect = self.expected.protect.iter().filter(|_| is_writable).map(|it| ("files.protect", false, it));
        let unmatched = exclude.chain(protect).filter(|(_, hides, pattern)| !found.contains(&key(*hides, pattern)));
        unmatched.map(|(name, _, pattern)| (name, pattern.clone())).collect()
    }
}
