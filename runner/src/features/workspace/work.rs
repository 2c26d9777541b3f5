//! The difference between a private workspace's start and its work tree, and how much of it the user has taken.

mod report;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hole_compiler::settings::Workspace;
use hole_compiler::spec::on_demand::{self, READER};
use hole_compiler::spelling;
use serde::{Deserialize, Serialize};

pub(super) use report::{Checkout, Commits};

use super::contents::{Content, Contents};
use super::{Glance, Record, service};
use crate::features::files::changes::How;
use crate::instance::Instance;
use crate::store::Stored;

pub struct Work {
    pub instance: Instance,
    /// By their paths from the project's root. Some are back at their start, but were taken otherwise.
    pub files: BTreeMap<PathBuf, Change>,
    pub contents: Contents,
    pub(super) checkouts: Vec<Checkout>,
}

#[derive(Clone, Default)]
pub struct Change {
    pub start: Content,
    pub now: Content,
    pub taken: Option<Taken>,
}

/// The version that the user last accepted or dropped. Later changes count from it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Taken {
    #[serde(with = "spelling::path")]
    path: PathBuf,
    start: Content,
    pub content: Content,
    /// `None` if it was dropped.
    pub merge: Option<Merge>,
}

/// What an accepted version was joined with.
#[derive(Clone, Serialize, Deserialize)]
pub struct Merge {
    pub base: Content,
    pub host: Content,
}

#[derive(Default, Serialize, Deserialize)]
struct AllTaken {
    files: Vec<Taken>,
}

impl Stored for AllTaken {
    const WHAT: &'static str = "record of accepted work";
    const REPAIR: &'static str = "delete it; the clone's changes then count as not accepted";
}

impl AllTaken {
    fn path(instance: &Instance) -> PathBuf {
        instance.folder().join("accepted.json")
    }

    fn of(instance: &Instance) -> Result<Vec<Taken>> {
        Ok(Self::load(&Self::path(instance))?.unwrap_or_default().files)
    }
}

impl Change {
    /// What the host is thought to have.
    pub fn base(&self) -> &Content {
        self.taken.as_ref().map_or(&self.start, |it| &it.content)
    }

    /// The base that counts if the user has taken back what they accepted, and now has `host`.
    pub fn base_if_undone(&self, host: &Content) -> Option<&Content> {
        let merge = self.taken.as_ref()?.merge.as_ref()?;
        (merge.host == *host).then_some(&merge.base).or(self.start.stands_for(host).then_some(&self.start))
    }

    pub fn is_pending(&self) -> bool {
        !self.base().stands_for(&self.now)
    }

    /// What to show it against: its start, unless it has gone back to that.
    pub fn before(&self) -> &Content {
        if self.start.stands_for(&self.now) { self.base() } else { &self.start }
    }

    pub fn how(&self) -> How {
        How::between(*self.before() != Content::Absent, self.now != Content::Absent)
    }
}

impl Work {
    /// Whether the sandbox runs or not.
    pub fn read(instance: &Instance) -> Result<Self> {
        Self::read_into(instance, Contents::kept_in(&instance.folder())?)
    }

    /// The same without the files' bytes, so it needs no room.
    pub fn list(instance: &Instance) -> Result<Self> {
        Self::read_into(instance, Contents::only_measured(&instance.folder()))
    }

    fn read_into(instance: &Instance, contents: Contents) -> Result<Self> {
        let cause = || format!("cannot read the workspace of the sandbox {}", instance.id());
        let report = compare(instance, &contents).with_context(cause)?;
        let (mut files, lists_all) = (report.files, report.checkouts.iter().any(|it| it.has_lost_its_start));
        for taken in AllTaken::of(instance)? {
            let start = if lists_all { Content::Absent } else { taken.start.clone() };
            let unchanged = || Change { start: start.clone(), now: start, taken: None };
            files.entry(taken.path.clone()).or_insert_with(unchanged).taken = Some(taken.clone());
        }
        files.retain(|_, it| it.is_pending() || !it.start.stands_for(&it.now));
        Glance::note_count(instance, files.values().filter(|it| !it.start.stands_for(&it.now)).count());
        Ok(Self { instance: instance.clone(), files, contents, checkouts: report.checkouts })
    }

    /// Without it, all of the workspace's files look new.
    pub fn has_lost_its_start(&self) -> bool {
        self.checkouts.iter().any(|it| it.has_lost_its_start)
    }

    /// The commit that its changes count from, if the project's `HEAD` lacks that, as after `--from`.
    pub fn unmerged_start(&self) -> Option<String> {
        let project = super::project(&self.instance);
        Record::of(&self.instance).ok()?.commit.filter(|commit| project.is_checkout() && !project.has_in_head(commit))
    }

    /// How many files the user has neither accepted nor dropped.
    pub fn pending(&self) -> usize {
        self.files.values().filter(|it| it.is_pending()).count()
    }

    /// What to say of an agent that has left its work on another branch.
    pub fn only_commits(&self) -> Option<String> {
        let has_commits = self.checkouts.iter().any(|it| it.folder.as_os_str().is_empty() && it.commits.are_agents());
        (self.files.is_empty() && has_commits).then(|| {
            let (id, fetch) = (self.instance.id(), service::fetch_command(&self.instance));
            format!("the files of {id} are as at its start, but it has commits: `{fetch}` gets them")
        })
    }

    /// Notes that the user has accepted or dropped these files as they are now.
    pub fn take<'a>(&self, files: impl IntoIterator<Item = (&'a Path, Option<Merge>)>) -> Result<()> {
        let earlier = AllTaken::of(&self.instance)?.into_iter();
        let mut all: BTreeMap<_, _> = earlier.map(|it| (it.path.clone(), it)).collect();
        for (path, merge) in files {
            let Some(Change { start, now, .. }) = self.files.get(path).cloned() else { continue };
            [&start, &now].into_iter().try_for_each(|it| self.contents.keep(it))?;
            all.insert(path.to_owned(), Taken { path: path.to_owned(), start, content: now, merge });
        }
        AllTaken { files: all.into_values().collect() }.save(&AllTaken::path(&self.instance))
    }
}

fn compare(instance: &Instance, contents: &Contents) -> Result<report::Report> {
    ensure!(instance.record.has_run, "it is not filled yet");
    let reader = service::reader(instance)?.context("the engine no longer has its volume")?;
    let start = match Record::of(instance)?.start {
        Some(tree) => tree,
        None if instance.bundle()?.sandbox().workspace == Workspace::Scratch => "empty".to_owned(),
        None => String::new(),
    };
    let comparer = on_demand::comparer(reader, &instance.record.identity.project, &start);
    report::read(contents, |streams| instance.engine.run(&instance.site(), READER, &comparer, streams))
}

/// Whether the user has taken a file with this SHA-256.
pub(super) fn is_taken(instance: &Instance, sha256: &str) -> bool {
    Contents::only_measured(&instance.folder()).is_kept(sha256)
}
