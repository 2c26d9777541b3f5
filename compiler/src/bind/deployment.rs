//! What `bind` returns: a sandbox on one machine, as values.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::hooks::Hook;
use super::images::{Image, images};
use super::login::KeptLogin;
use super::{Binding, Site};
use crate::delivery::{Delivery, Parcel};
use crate::diagnostic::Diagnostic;
use crate::hash::sha256;
use crate::settings::Kubernetes;
use crate::spec::{AGENT, Container, Mount, Spec, Start, Strings};

/// It holds the values of host variables, so it can be neither printed nor serialized.
#[derive(Clone)]
pub struct Deployment {
    pub site: Site,
    /// The bundle's, with this machine's mounts and volumes.
    pub spec: Spec,
    pub images: Vec<Image>,
    /// Folders to make on the host before the start.
    pub folders: Vec<PathBuf>,
    /// Files to make on the host before the start, unless they exist.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// To make before the start, and to keep the same as the host's.
    pub followed: Vec<Followed>,
    /// To bring in line before the start. That makes their folders.
    pub logins: Vec<KeptLogin>,
    /// For each container that has a guard. `Container::start` is their order.
    pub deliveries: BTreeMap<String, Delivery>,
    /// Commands that run in the agent's container before `command`.
    pub prestart: Vec<Hook>,
    pub command: Vec<String>,
    /// The environment of every command in the agent's container.
    pub environment: Strings,
    pub warnings: Vec<Diagnostic>,
    /// What this machine adds, a line each, for the plan.
    pub notes: Vec<String>,
    /// Stands for the mounts that depend on the started agent; a running container cannot change them.
    pub layout: String,
    /// Where it goes, if to a cluster.
    pub cluster: Kubernetes,
    /// The project and all that is mounted like it. The Docker sidecar has these too.
    pub(super) workspace_mounts: Vec<Mount>,
    /// The part of `environment` that the user's settings asked for.
    pub(super) user_environment: Strings,
}

/// A file of the host that is mounted by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Followed {
    /// The links that lead to the host's file, and then that file. A save may put a file in the place of any.
    pub way: Vec<PathBuf>,
    pub second_name: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

impl Deployment {
    pub(super) fn new(binding: &Binding) -> Self {
        let images = images(binding.bundle, binding.user);
        let site = Site {
            engine: binding.engine,
            identity: binding.identity.clone(),
            hole_home: binding.hole_home.to_owned(),
            folder: binding.folder.to_owned(),
            subnets: binding.subnets,
            images: images.iter().map(|image| (image.folder.clone(), image.tag.clone())).collect(),
            volumes: BTreeMap::new(),
        };
        Self {
            site,
            spec: binding.bundle.spec().clone(),
            images,
            folders: Vec::new(),
            files: BTreeMap::new(),
            followed: Vec::new(),
            logins: Vec::new(),
            deliveries: [(AGENT.to_owned(), Delivery::run(["bash", "/opt/hole/prepare"]))].into(),
            prestart: Vec::new(),
            command: Vec::new(),
            environment: Strings::new(),
            warnings: Vec::new(),
            notes: Vec::new(),
            layout: String::new(),
            cluster: Kubernetes::default(),
            workspace_mounts: Vec::new(),
            user_environment: Strings::new(),
        }
    }

    /// Differs if a halted sandbox's containers cannot be started again as they are.
    pub fn containers_digest(&self) -> String {
        let lasting = self.spec.containers.iter().filter(|(_, container)| container.start != Start::OnDemand);
        let lasting = lasting.map(|(name, container)| (name, Container { start: Start::AtOnce, ..container.clone() }));
        sha256(format!("{:?}{:?}", lasting.collect::<Vec<_>>(), self.site))
    }

    /// Adds a file for the steps in the agent's `prepare.d`, readable by the agent.
    pub(super) fn deliver_to_agent(&mut self, path: &str, bytes: impl Into<Vec<u8>>) {
        if let Some(delivery) = self.deliveries.get_mut(AGENT) {
            delivery.files.insert(path.to_owned(), Parcel::public(bytes));
        }
    }

    /// Sets a variable of the agent's commands, unless the user's settings do.
    pub(super) fn default_variable(&mut self, name: &str, value: impl Into<String>) {
        if !self.user_environment.contains_key(name) {
            self.environment.insert(name.to_owned(), value.into());
        }
    }
}
