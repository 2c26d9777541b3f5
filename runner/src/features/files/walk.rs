//! Walks a folder once for all patterns. It follows no link, and enters only folders in which something can match.

use std::fs::{self, DirEntry, FileType};
use std::io::{self, ErrorKind};
use std::num::NonZero;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use hole_compiler::bind::files::{Entry, Match, Walked};
use hole_compiler::view::Name;
use hole_compiler::view::matcher::{Matcher, Role, State};

use crate::engine::at_once;

/// Fewer folders than this are read faster than a thread starts.
const FOLDERS_PER_THREAD: usize = 32;
const MOST_THREADS: usize = 8;

type Level = Vec<(PathBuf, State)>;

#[derive(Default)]
struct Walk<'a> {
    found: Walked<'a>,
    next: Level,
}

pub fn all<'a>(root: &Path, matcher: &'a Matcher) -> Walked<'a> {
    let mut walk = Walk { next: vec![(root.to_owned(), matcher.root())], ..Walk::default() };
    while !walk.next.is_empty() {
        let level = std::mem::take(&mut walk.next);
        walk.read_level(matcher, &level);
    }
    walk.found
}

impl<'a> Walk<'a> {
    fn read_level(&mut self, matcher: &'a Matcher, level: &Level) {
        let taken = AtomicUsize::new(0);
        let work = || {
            let mut share = Self::default();
            while let Some((folder, state)) = level.get(taken.fetch_add(1, Ordering::Relaxed)) {
                let gone = |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
                if share.read(matcher, folder, state).is_err_and(|error| !gone(&error)) && matcher.may_miss(state) {
                    share.found.unreadable.push(folder.clone());
                }
            }
            share
        };
        match level.len() / FOLDERS_PER_THREAD {
            0 | 1 => self.add(work()),
            wanted => {
                let threads = wanted.min(MOST_THREADS).min(thread::available_parallelism().map_or(1, NonZero::get));
                at_once(0..threads, |_| work()).into_iter().for_each(|share| self.add(share));
            }
        }
    }

    fn add(&mut self, share: Self) {
        self.found.matches.extend(share.found.matches);
        self.found.unreadable.extend(share.found.unreadable);
        self.next.extend(share.next);
    }

    fn read(&mut self, matcher: &'a Matcher, folder: &Path, state: &State) -> io::Result<()> {
        for child in fs::read_dir(folder)? {
            let child = child?;
            match child.file_type() {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file_type => self.visit(matcher, state, &child, entry(file_type?)),
            }
        }
        Ok(())
    }

    fn visit(&mut self, matcher: &'a Matcher, state: &State, child: &DirEntry, entry: Entry) {
        let name = child.file_name();
        let (spelled, is_folder) = (Name::plain(&name), entry == Entry::Folder);
        let hits = matcher.hits(state, &spelled);
        let is_hidden = matcher.matched(&hits, is_folder).any(|rule| rule.role == Role::Hide);
        let has_hard_links = is_hidden && entry == Entry::File && child.metadata().is_ok_and(|it| it.nlink() > 1);
        let rules = matcher.matched(&hits, is_folder).filter(|rule| !is_hidden || rule.role != Role::LikelySecret);
        self.found.matches.extend(rules.map(|rule| Match { path: child.path(), entry, rule, has_hard_links }));
        let inside = is_folder.then(|| matcher.inside(state, &hits, &spelled)).flatten();
        self.next.extend(inside.map(|state| (child.path(), state)));
    }
}

pub fn entry(file_type: FileType) -> Entry {
    match file_type {
        it if it.is_file() => Entry::File,
        it if it.is_dir() => Entry::Folder,
        it if it.is_symlink() => Entry::Link,
        _ => Entry::Other,
    }
}
