//! What a private workspace's changes would do to the project. Nothing here follows a link, or runs git in the project.

mod apply;
mod merge;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::bind::workspace::{Border, Passage};
use hole_guard::files::{Spot, Stat, Tree, Version};

use super::contents::Content;
use super::work::{Change, Merge, Work};
use super::{border, project_folder};

/// What is shown or merged is held in memory.
pub const LARGEST_READ: u64 = 64 << 20;

pub struct Arrival<'a> {
    pub work: &'a Work,
    pub steps: BTreeMap<&'a Path, Step>,
    project: Tree,
}

pub struct Step {
    /// The user must have seen all of it.
    pub is_held: bool,
    pub outcome: Outcome,
    /// The host's file, as it was when this was planned.
    seen: Option<Stat>,
    merge: Option<Merge>,
}

pub enum Outcome {
    Put(Content),
    /// The host has it already.
    Present,
    LeftOut(&'static str),
    /// With the host's file as it would be with both versions marked, if it is text.
    Conflict(String, Option<Content>),
}

impl<'a> Arrival<'a> {
    /// It changes nothing.
    pub fn plan(work: &'a Work, is_chosen: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let (border, folder) = (border::of_today(&work.instance)?, project_folder(&work.instance));
        let project = Tree::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
        let mut arrival = Self { work, steps: BTreeMap::new(), project };
        let heads = Heads::new(work, arrival.project.clone());
        for (path, change) in work.files.iter().filter(|(path, _)| is_chosen(path)) {
            let step = arrival.step(&border, &heads, path, change);
            let step = step.with_context(|| format!("cannot compare {} with the clone's", path.display()))?;
            arrival.steps.extend(step.map(|step| (&**path, step)));
        }
        arrival.find_what_is_in_the_way()?;
        arrival.hold_what_held_links_lead_to();
        Ok(arrival)
    }

    pub fn on_host(&self, path: &Path) -> Spot {
        self.project.spot(path)
    }

    /// `None` if the user has dealt with it.
    fn step(&self, border: &Border, heads: &Heads, path: &Path, change: &Change) -> Result<Option<Step>> {
        let (spot, is_link) = (self.on_host(path), matches!(change.now, Content::Link(_)));
        let (passage, seen) = (border.judge(path, is_link, &|folder| heads.has(folder)), spot.stat()?);
        let step = |outcome| Step { is_held: passage > Passage::Free, outcome, seen, merge: None };
        let barred = match passage {
            Passage::Hidden if seen.is_some() => Some("it is hidden"),
            Passage::Protected => Some("it is protected"),
            Passage::Closed => Some("its folder is hidden, or git's or hole's own"),
            _ => None,
        };
        if let Some(why) = barred {
            return Ok(change.is_pending().then(|| step(Outcome::LeftOut(why))));
        }
        let host = match Content::at(&spot, seen.as_ref())? {
            Some(host) => host,
            // Whether it has to go, and can, is known only with all the steps.
            None if seen.is_some_and(|it| it.is_folder()) => Content::Absent,
            None => return Ok(Some(step(Outcome::Conflict("yours is no ordinary file".into(), None)))),
        };
        let Some(base) = change.base_if_undone(&host).or(change.is_pending().then(|| change.base())) else {
            return Ok(None);
        };
        let outcome = match merge::merge(self.work, &spot, base, &host, &change.now)? {
            Outcome::Put(result) if result.stands_for(&host) => Outcome::Present,
            outcome => outcome,
        };
        // What changes nothing cannot be taken back, so the next merge starts from this version.
        let base = if matches!(outcome, Outcome::Present) { &change.now } else { base };
        Ok(Some(Step { merge: Some(Merge { base: base.clone(), host }), ..step(outcome) }))
    }

    /// A file cannot be put below a file or a link, or in the place of a folder, unless that goes first.
    fn find_what_is_in_the_way(&mut self) -> io::Result<()> {
        let result = |path: &Path| match self.steps.get(path) {
            Some(Step { outcome: Outcome::Put(content), .. }) => Some(*content != Content::Absent),
            _ => None,
        };
        let mut conflicts = Vec::new();
        for (&path, step) in self.steps.iter().filter(|(path, _)| result(path) == Some(true)) {
            for folder in path.ancestors().skip(1).filter(|it| step.seen.is_none() && it.file_name().is_some()) {
                let is_other = self.on_host(folder).stat()?.is_some_and(|it| !it.is_folder());
                if result(folder).unwrap_or(is_other) {
                    conflicts.push((path, format!("{} is a file or a link, and no folder", folder.display())));
                }
            }
            let inside = if step.seen.is_some_and(|it| it.is_folder()) { self.on_host(path).walk()? } else { vec![] };
            if inside.iter().any(|(name, stat)| !stat.is_folder() && result(&path.join(name)) != Some(false)) {
                conflicts.push((path, "yours is a folder with other files in it".to_owned()));
            }
        }
        for (path, why) in conflicts {
            self.steps.entry(path).and_modify(|step| step.outcome = Outcome::Conflict(why, None));
        }
        Ok(())
    }

    /// With `.envrc` a link to `notes`, the host runs `notes`.
    fn hold_what_held_links_lead_to(&mut self) {
        let root = project_folder(&self.work.instance);
        let targets = self.steps.iter().filter_map(|(path, step)| match &step.outcome {
            Outcome::Put(Content::Link(target)) => self.resolve(root, &path.with_file_name("").join(target)),
            _ => None,
        });
        let targets: BTreeSet<_> = targets.collect();
        for (path, step) in &mut self.steps {
            step.is_held |= path.ancestors().any(|it| targets.contains(it));
        }
    }

    /// Where a path will lead once all has arrived, if that is in the project.
    fn resolve(&self, root: &Path, path: &Path) -> Option<PathBuf> {
        const MOST_LINKS: usize = 40;
        let link = |inside: &Path| match self.steps.get(inside).map(|it| &it.outcome) {
            Some(Outcome::Put(Content::Link(target))) => Some(target.clone()),
            Some(Outcome::Put(_)) => None,
            _ => self.on_host(inside).read_link().ok(),
        };
        let (mut real, mut rest, mut links) = (root.to_owned(), path.to_owned(), 0..MOST_LINKS);
        while let mut parts = rest.components()
            && let Some(part) = parts.next()
        {
            match part {
                Component::ParentDir => drop(real.pop()),
                part => real.push(part),
            }
            rest = parts.as_path().to_owned();
            if let Some(target) = real.strip_prefix(root).ok().and_then(link) {
                links.next()?;
                real.pop();
                rest = target.join(rest);
            }
        }
        real.strip_prefix(root).ok().map(|it| it.components().collect())
    }

    /// The host's version, for showing.
    pub fn hosts_version(&self, path: &Path) -> io::Result<Version> {
        Version::at(&self.on_host(path), LARGEST_READ)
    }
}

/// The folders that have a `HEAD` or get one, and so may be a repository.
struct Heads {
    project: Tree,
    arriving: BTreeSet<PathBuf>,
    present: RefCell<HashMap<PathBuf, bool>>,
}

impl Heads {
    fn new(work: &Work, project: Tree) -> Self {
        let is_head = |name: &OsStr| name.eq_ignore_ascii_case("HEAD");
        let heads = work.files.keys().filter(|it| it.file_name().is_some_and(is_head));
        let arriving = heads.filter_map(|it| it.parent().map(Path::to_owned)).collect();
        Self { project, arriving, present: RefCell::default() }
    }

    fn has(&self, folder: &Path) -> bool {
        let look = || !matches!(self.project.spot(folder.join("HEAD")).stat(), Ok(None));
        self.arriving.contains(folder) || *self.present.borrow_mut().entry(folder.to_owned()).or_insert_with(look)
    }
}
