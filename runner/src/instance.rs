//! One sandbox as hole knows it: its record, its folder, where it is in its life, and how to run a command in it.

mod exec;
mod life;
pub mod notices;
pub mod output;
mod policy;
mod record;
pub mod registry;
pub mod task;
mod watch;

use std::path::PathBuf;

use anyhow::{Context, Result};
use hole_compiler::bind::{Site, label};
use hole_compiler::bundle::{Bundle, Files};

pub use life::{Lease, Life, Phase};
pub use record::Record;
pub use watch::{Ended, Watch};

use crate::bundle_folder;
use crate::engine::{Engine, Filter};
use crate::store::Home;

/// A sandbox, with what it takes to act on it.
#[derive(Clone)]
pub struct Instance {
    pub home: Home,
    pub engine: Engine,
    pub record: Record,
}

/// Kept sandboxes have a folder of their own, so that no damaged record can make one look disposable.
fn folders(home: &Home, kept: bool) -> PathBuf {
    home.join(if kept { "kept" } else { "run" })
}

impl Instance {
    pub fn new(home: &Home, record: Record) -> Self {
        Self { home: home.clone(), engine: Engine::of(record.engine, record.cluster.clone()), record }
    }

    pub fn id(&self) -> &str {
        &self.record.identity.id
    }

    /// The sandbox's own folder. Features may keep files in it.
    pub fn folder(&self) -> PathBuf {
        folders(&self.home, self.record.kept).join(self.id())
    }

    pub fn bundle_folder(&self) -> PathBuf {
        self.folder().join("bundle")
    }

    pub fn bundle_files(&self) -> Result<Files> {
        bundle_folder::read(&self.bundle_folder()).with_context(|| self.unreadable_bundle())
    }

    /// The bundle in force, compiled again from its manifest.
    pub fn bundle(&self) -> Result<Bundle> {
        hole_compiler::manifest::recompile(&self.bundle_files()?).with_context(|| self.unreadable_bundle())
    }

    fn unreadable_bundle(&self) -> String {
        format!("cannot read the bundle of the sandbox {}", self.id())
    }

    pub fn container(&self, name: &str) -> String {
        self.record.identity.container(name)
    }

    /// For the containers that start on demand, each of which must name its image.
    pub fn site(&self) -> Site {
        Site {
            engine: self.record.engine,
            identity: self.record.identity.clone(),
            hole_home: self.home.as_str().to_owned(),
            folder: self.folder().to_string_lossy().into_owned(),
            subnets: self.record.subnets,
            images: Default::default(),
            volumes: Default::default(),
        }
    }

    /// Whether this version of hole started it.
    pub fn has_this_guard(&self) -> bool {
        self.record.revision == hole_compiler::REVISION
    }

    pub fn how_to_restart(&self) -> String {
        match self.record.kept {
            true => format!("run `hole stop {}` and start it again; the sandbox keeps its files", self.id()),
            false => "leave the agent and start it again".to_owned(),
        }
    }

    /// Finds the engine's objects that go with this sandbox.
    pub fn filter(&self) -> Filter {
        Filter::home(&self.home).and(label::INSTANCE, self.id())
    }

    pub fn with_role(&self, role: &str) -> Filter {
        self.filter().and(label::ROLE, role)
    }
}
