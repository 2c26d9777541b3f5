//! A project's held changes and the records of its runs, in hole's home.
//!
//! ```text
//! project.json    which folder the project is, to find this again when it has been moved
//! runs/ID.json    what hole knows of a run
//! view/           what the file view has written; it can reach nothing else here
//! ```

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use hole_compiler::bind::files::{store_folder, stores_folder};
use hole_compiler::view::Policy;
use hole_guard::files::journal::Journal;
use hole_guard::files::{Spot, Store, Tree};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::instance::{Instance, registry};
use crate::store::{self, Home, Stored};
use crate::{host, ui};

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Archive {
    pub project: PathBuf,
    folder: PathBuf,
    pub store: Store,
    root: Tree,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub id: String,
    pub started: Timestamp,
    /// A sandbox's id, or `hole accept`, `hole accept NAME` or `hole undo`.
    pub by: String,
    /// Its mounts were plain, so nothing is known of it.
    pub is_direct: bool,
    /// Where the project was then, as `policy` has it.
    pub project: PathBuf,
    pub policy: Policy,
}

#[derive(Serialize, Deserialize)]
struct Whereabouts {
    path: PathBuf,
    identity: Option<(u64, SystemTime)>,
}

impl Stored for Run {
    const WHAT: &'static str = "record of a run";
    const REPAIR: &'static str = "delete it; that run can then not be undone";
}

impl Stored for Whereabouts {
    const WHAT: &'static str = "record of the project's folder";
    const REPAIR: &'static str = "delete it";
}

/// An inode's number alone is soon given to another folder.
fn identity(folder: &Path) -> Option<(u64, SystemTime)> {
    let metadata = folder.metadata().ok()?;
    Some((metadata.ino(), metadata.created().ok().filter(|it| *it > SystemTime::UNIX_EPOCH)?))
}

impl Run {
    pub fn is_agents(&self) -> bool {
        !self.by.contains(' ')
    }

    /// What `by` is when a private workspace's changes arrive.
    pub fn accepting(sandbox: &str) -> String {
        format!("hole accept {sandbox}")
    }

    /// Whether it brought this sandbox's work to the host.
    pub fn is_of(&self, sandbox: &str) -> bool {
        self.by == sandbox || self.by == Self::accepting(sandbox)
    }

    /// Whether the agent could write a folder of the host's.
    pub fn could_write(&self) -> bool {
        self.policy.roots.iter().any(|root| root.is_guarded)
    }
}

impl Archive {
    /// `None` if nothing is kept for the project.
    pub fn find(home: &Home, project: &Path) -> Result<Option<Self>> {
        let folder = store_folder(home.path(), host::text(project)?);
        if !folder.exists() {
            let own = identity(project);
            let has_moved = |it: &Whereabouts| own.is_some() && it.identity == own && identity(&it.path) != own;
            let Some((earlier, _)) = Self::folders(home).find(|(_, it)| has_moved(it)) else { return Ok(None) };
            fs::rename(&earlier, &folder).map_err(|error| store::unwritable(&folder, error))?;
            Whereabouts { path: project.to_owned(), identity: own }.save(&folder.join("project.json"))?;
        }
        Self::open(folder, project).map(Some)
    }

    /// Its project may have been moved.
    pub fn of_sandbox(instance: &Instance) -> Result<Option<Self>> {
        let (home, project) = (&instance.home, Path::new(&instance.record.identity.project));
        let has_run = |it: &Self| it.runs().iter().any(|run| run.by == instance.id() && run.project == project);
        Ok(Self::find(home, project)?.or_else(|| Self::all(home).find(has_run)))
    }

    pub fn create(home: &Home, project: &Path) -> Result<Self> {
        let folder = store_folder(home.path(), host::text(project)?);
        let archive = Self::find(home, project)?.map_or_else(|| Self::open(folder.clone(), project), Ok)?;
        let whereabouts = Whereabouts { path: project.to_owned(), identity: identity(project) };
        store::write_derived(&folder.join("project.json"), whereabouts.to_bytes()?, 0o600).map(|()| archive)
    }

    pub fn all(home: &Home) -> impl Iterator<Item = Self> {
        Self::folders(home).filter_map(|(folder, it)| Self::open(folder, &it.path).ok())
    }

    fn folders(home: &Home) -> impl Iterator<Item = (PathBuf, Whereabouts)> {
        let folders = fs::read_dir(stores_folder(home.path())).into_iter().flatten().flatten().map(|it| it.path());
        folders.filter_map(|folder| Some((folder.clone(), Whereabouts::load(&folder.join("project.json")).ok()??)))
    }

    fn open(folder: PathBuf, project: &Path) -> Result<Self> {
        store::create_folder(&folder.join("view"))?;
        let store =
            Store::open(&folder.join("view"), project).with_context(|| format!("cannot open {}", folder.display()))?;
        Ok(Self { project: project.to_owned(), folder, store, root: Tree::open("/")? })
    }

    /// The oldest first.
    pub fn runs(&self) -> Vec<Run> {
        let files = fs::read_dir(self.folder.join("runs")).into_iter().flatten().flatten().map(|it| it.path());
        let files = files.filter(|it| it.extension().is_some_and(|it| it == "json"));
        let mut runs: Vec<_> = files.filter_map(|file| Run::load(&file).inspect_err(ui::warn_of).ok()?).collect();
        runs.sort_by_key(|run| run.started);
        runs
    }

    /// Whether it got so far that the agent could run.
    pub fn has_begun(&self, run: &Run) -> bool {
        run.is_direct || self.store.run(&run.id).stat().is_ok_and(|it| it.is_some())
    }

    pub fn begin(&self, by: &str, is_direct: bool, policy: Policy) -> Result<Run> {
        let now = Timestamp::now();
        let id = format!("{}-{}", now.strftime("%Y%m%d-%H%M%S"), host::random_hex::<2>()?);
        let run = Run { id, started: now, by: by.to_owned(), is_direct, project: self.project.clone(), policy };
        store::write_derived(&self.run_file(&run), run.to_bytes()?, 0o600).map(|()| run)
    }

    /// For a command that changes the host's files, and loses nothing of them. From here on, Ctrl-C does not stop it.
    pub fn begin_own(&self, command: &str, policy: Policy) -> Result<(Run, Journal)> {
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::default())?;
        }
        let run = self.begin(command, false, policy)?;
        let journal = Journal::create(&self.store, &run.id, u64::MAX);
        Ok((run, journal.map_err(|error| store::unwritable(&self.folder, error))?))
    }

    /// A path of the host, which is reached through no link.
    pub fn on_host(&self, path: &Path) -> Spot {
        let mut spot = self.root.spot(path.strip_prefix("/").unwrap_or(path));
        spot.key = Some(self.store.key(path));
        spot
    }

    /// The whole path of a spot of the store.
    pub fn locate(&self, spot: &Spot) -> PathBuf {
        self.folder.join("view").join(&spot.path)
    }

    /// From the project's root, if it lies there.
    pub fn shown<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.project).unwrap_or(path)
    }

    fn run_file(&self, run: &Run) -> PathBuf {
        self.folder.join("runs").join(format!("{}.json", run.id))
    }

    /// Deletes the runs that ended a week ago, and those that changed nothing and are not the last.
    pub fn expire(&self, home: &Home) {
        let runs = self.runs();
        let last = runs.iter().rfind(|run| run.is_agents() && run.could_write() && self.has_begun(run));
        for run in &runs {
            let is_its = |it: &Instance| it.phase().is_live() && it.record.started <= run.started;
            if run.is_agents() && registry::load(home, &run.by).ok().flatten().is_some_and(|it| is_its(&it)) {
                continue;
            }
            let journal = self.locate(&self.store.run(&run.id));
            let written =
                journal.join("after").metadata().ok().filter(|it| it.len() > 0).and_then(|it| it.modified().ok());
            let age = written
                .unwrap_or(SystemTime::UNIX_EPOCH + Duration::from_secs(run.started.as_second().unsigned_abs()))
                .elapsed()
                .unwrap_or_default();
            let is_empty = !journal.join("before").metadata().is_ok_and(|it| it.len() > 0);
            if age > KEPT_FOR || (is_empty && run.is_agents() && last.is_none_or(|last| last.id != run.id)) {
                store::remove(&journal)
                    .and_then(|()| store::remove(&self.run_file(run)))
                    .unwrap_or_else(ui::log::debug);
            }
        }
    }
}
