//! What is stored about a sandbox.

use std::path::PathBuf;

use anyhow::Result;
use hole_compiler::bind::{EngineKind, Identity, Subnets, User};
use hole_compiler::value::Name;
use serde::{Deserialize, Serialize};

use super::folders;
use crate::admission::Pins;
use crate::engine::{Cluster, Engine};
use crate::host;
use crate::project::SandboxArgs;
use crate::store::{Batch, Home, Stored};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    #[serde(flatten)]
    pub identity: Identity,
    /// It stays after its agent exits, and its id is the name that the user gave it.
    pub kept: bool,
    pub engine: EngineKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Cluster>,
    pub user: User,
    pub subnets: Subnets,
    pub agent: Name,
    pub profile: Option<Name>,
    /// `profile` and all that it extended at the start.
    #[serde(default)]
    pub profiles: Vec<Name>,
    /// Of the bundle that is in force.
    pub digest: String,
    /// The template revision of the hole that last started it. No other can talk to its guards.
    #[serde(default)]
    pub revision: u32,
    pub settings_files: Vec<PathBuf>,
    /// The flags that it was made with, which hold for each later start of a kept sandbox.
    pub args: SandboxArgs,
    pub pins: Pins,
    pub allow_broad_mount: bool,
    pub dump_network: bool,
    /// Where the agent and `hole exec` start, if not in the project.
    #[serde(default)]
    pub workdir: Option<String>,
    /// When it was last started.
    pub started: jiff::Timestamp,
    /// Whether an agent could ever run in a kept one. Until then it holds nothing of the user's.
    pub has_run: bool,
    /// `Deployment::layout` of its containers.
    pub layout: String,
}

impl Stored for Record {
    const WHAT: &'static str = "sandbox record";
    const REPAIR: &'static str = "`hole stop NAME` halts that sandbox and `git fetch hole-NAME` gets a clone's commits; \
                                  `hole stop NAME --rm` then removes it. NAME is the file's name without .json";
    /// Format 1 lacks `revision` and `profiles`.
    const FORMAT: u32 = 2;
}

pub(super) fn path(home: &Home, id: &str) -> PathBuf {
    home.join(format!("instances/{id}.json"))
}

/// A kept sandbox holds work, so its record is stored twice.
pub(super) fn copy_path(home: &Home, id: &str) -> PathBuf {
    folders(home, true).join(id).join("record.json")
}

impl Record {
    /// One with no settings or flags yet.
    pub fn bare(identity: Identity, kept: bool, engine: &Engine, agent: Name) -> Result<Self> {
        Ok(Self {
            identity,
            kept,
            engine: engine.runner(),
            cluster: engine.cluster.clone(),
            user: host::user()?,
            subnets: Subnets::first(Default::default()),
            agent,
            profile: None,
            profiles: Vec::new(),
            digest: String::new(),
            revision: hole_compiler::REVISION,
            settings_files: Vec::new(),
            args: SandboxArgs::default(),
            pins: Pins::default(),
            allow_broad_mount: false,
            dump_network: false,
            workdir: None,
            started: jiff::Timestamp::now(),
            has_run: false,
            layout: String::new(),
        })
    }

    pub fn may_have_profile(&self, profile: &Name) -> bool {
        self.profiles.contains(profile) || (self.profile.is_some() && self.profiles.is_empty())
    }

    pub(super) fn read(home: &Home, id: &str) -> Result<Option<Self>> {
        let copy = || Self::load(&copy_path(home, id)).ok().flatten();
        Self::refuse_newer(&path(home, id))?;
        match Self::load(&path(home, id)) {
            Ok(Some(record)) => Ok(Some(record)),
            lost => copy().map_or(lost, |copy| Ok(Some(copy))),
        }
    }

    pub fn stage_in(&self, home: &Home, batch: &mut Batch) -> Result<()> {
        let (id, bytes) = (&self.identity.id, self.to_bytes()?);
        if !self.kept {
            return batch.add_derived(&path(home, id), &bytes, 0o600);
        }
        batch.add_derived(&copy_path(home, id), &bytes, 0o600)?;
        batch.add(&path(home, id), &bytes, 0o600)
    }

    pub fn save_in(&self, home: &Home) -> Result<()> {
        Batch::of(|batch| self.stage_in(home, batch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_read_whole() {
        let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1/instance.json");
        let mut read = serde_json::to_value(Record::load(fixture.as_ref()).unwrap().unwrap()).unwrap();
        assert_eq!(read.as_object_mut().unwrap().remove("revision").unwrap(), 0);
        assert_eq!(read.as_object_mut().unwrap().remove("profiles").unwrap(), serde_json::json!([]));
        read["format"] = 1.into();
        assert_eq!(read, std::fs::read_to_string(fixture).unwrap().parse::<serde_json::Value>().unwrap());
    }
}
