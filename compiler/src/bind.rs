//! Binds a bundle to one machine and one run. The runner finds the facts; what follows from them is decided here.

pub mod agent;
mod authorities;
pub mod build;
pub mod cluster;
mod container;
mod deployment;
mod environment;
pub mod files;
mod hooks;
mod identity;
mod images;
pub mod login;
mod naming;
pub mod network;
mod runtime;
mod sidecar;
mod site;
mod subnets;
mod surroundings;
mod transition;
mod user;
pub mod workspace;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use container::in_folder;
pub use deployment::{Deployment, Followed};
pub use hooks::{Hook, check_host_hooks, hooks};
pub use identity::{Identity, label, project_name};
pub use images::{Image, images};
pub use naming::near_names;
pub use site::Site;
pub use subnets::Subnets;
pub use surroundings::{Zone, entry_variables};
pub use transition::{Transition, transition};
pub use user::User;

use crate::bundle::Bundle;
use crate::delivery::Delivery;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::model::Sandbox;
use crate::settings::Reliance;
use crate::spec::{GATEWAY, SIDECAR, Strings};
use crate::value::{Expansion, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    Docker,
    Podman,
    Kubernetes,
}

/// What every area may need to know about this run.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub bundle: &'a Bundle,
    pub identity: &'a Identity,
    pub user: &'a User,
    /// The real path of `~/.hole`.
    pub hole_home: &'a str,
    /// The sandbox's own folder in the hole home. It goes when the sandbox is removed.
    pub folder: &'a str,
    /// The host's variables, with those of `--env` and `--env-file`.
    pub variables: &'a Strings,
    /// Without those, which are for the sandbox and which an agent may have written.
    pub own_variables: &'a Strings,
    pub reliances: &'a [Reliance],
    /// Final only when `bind` is called.
    pub subnets: Subnets,
    pub engine: EngineKind,
    pub kept: bool,
    /// An agent has had root in this sandbox before.
    pub has_run: bool,
    /// The agent to start.
    pub agent: &'a Name,
    /// The words after `--`.
    pub arguments: &'a [String],
    /// Start a shell instead of the agent.
    pub debug: bool,
    /// The user insists on a project that holds their home, the hole home or the engine's socket.
    pub allow_broad_mount: bool,
}

impl<'a> Binding<'a> {
    pub fn sandbox(&self) -> &'a Sandbox {
        self.bundle.sandbox()
    }

    pub fn is_in_cluster(&self) -> bool {
        self.engine == EngineKind::Kubernetes
    }

    /// The project's real path.
    pub fn project(&self) -> &'a Path {
        Path::new(&self.identity.project)
    }

    pub fn expansion(&self) -> Expansion<'a> {
        Expansion { home: Path::new(&self.user.home), project: self.project(), variables: self.variables }
    }

    /// For what hole itself runs, reads or connects to.
    pub fn own_expansion(&self) -> Expansion<'a> {
        Expansion { variables: self.own_variables, ..self.expansion() }
    }

    /// Where the copy of the bundle that runs is kept.
    pub fn bundle_folder(&self) -> String {
        format!("{}/bundle", self.folder)
    }
}

/// What the runner found on this machine, by area.
#[derive(Clone, Default)]
pub struct HostFacts {
    pub files: files::Facts,
    pub network: network::Facts,
    pub agent: agent::Facts,
    pub workspace: workspace::Facts,
    pub cluster: cluster::Facts,
    pub zone: Option<Zone>,
}

pub fn bind(binding: &Binding, facts: &HostFacts) -> Result<Deployment, Diagnostics> {
    if binding.is_in_cluster() {
        cluster::check(binding.sandbox())?;
    }
    let mut deployment = Deployment::new(binding);
    container::begin(binding, &facts.network.from_files, &mut deployment)?;
    files::bind(binding, &facts.files, &mut deployment)?;
    runtime::check(binding, &deployment)?;
    agent::bind(binding, &facts.agent, &mut deployment)?;
    workspace::bind(binding, &facts.workspace, &mut deployment)?;
    network::bind(binding, &facts.network, &mut deployment)?;
    sidecar::bind(binding, &mut deployment);
    surroundings::bind(facts.zone.as_ref(), &mut deployment);
    authorities::bind(&mut deployment);
    container::finish(binding, &mut deployment);
    files::finish(binding, &mut deployment)?;
    let writable = network::Writable::of(binding, &deployment);
    let mut reliances = binding.reliances.iter().chain(&facts.network.reliances);
    reliances.try_for_each(|it| it.check(|path| writable.holder(path).is_some()))?;
    deployment.site.volumes = deployment.spec.volumes.clone();
    match binding.engine {
        EngineKind::Docker => {}
        EngineKind::Podman => refuse_what_podman_cannot_mount(&deployment)?,
        EngineKind::Kubernetes => cluster::bind(binding, facts, &mut deployment)?,
    }
    Ok(deployment)
}

/// The agent's command alone, for a sandbox that is running already.
pub fn command(binding: &Binding) -> Result<Vec<String>, Diagnostics> {
    let mut deployment = Deployment::new(binding);
    agent::bind(binding, &agent::Facts::default(), &mut deployment)?;
    Ok(deployment.command)
}

/// The deliveries that move a running sandbox's filter, and nothing else, to this bundle.
pub fn bind_gateway(binding: &Binding, facts: &network::Facts) -> Result<BTreeMap<String, Delivery>, Diagnostics> {
    let mut deployment = Deployment::new(binding);
    network::bind(binding, &network::Facts { is_live_change: true, ..facts.clone() }, &mut deployment)?;
    if binding.is_in_cluster() {
        cluster::deliver_bundle(binding, &mut deployment);
    }
    let follower = deployment
        .spec
        .containers
        .contains_key(SIDECAR)
        .then(|| (SIDECAR.to_owned(), sidecar::follow_allow_list(&deployment)));
    Ok(deployment.deliveries.remove_entry(GATEWAY).into_iter().chain(follower).collect())
}

/// Podman's API joins a mount's fields with commas and splits them again as CSV.
fn refuse_what_podman_cannot_mount(deployment: &Deployment) -> Result<(), Diagnostic> {
    let mounts = deployment.spec.containers.values().flat_map(|container| &container.mounts);
    let mut paths = mounts.flat_map(|mount| mount.host_path().into_iter().chain([&*mount.target]));
    match paths.find(|path| path.contains([',', '"', '\n'])) {
        Some(path) => Err(Diagnostic::error(format!("Podman cannot mount or hide {path:?}"))
            .hint("rename it so that it has no comma, double quote or line break, or use Docker")),
        None => Ok(()),
    }
}
