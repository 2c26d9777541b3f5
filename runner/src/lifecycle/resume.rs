//! Carries a halted sandbox's files into its next start.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use hole_compiler::bind::Deployment;
use hole_compiler::bundle::sha256;
use hole_compiler::spec::{AGENT, Image, Net, Start};

use crate::engine::Object;
use crate::features::workspace;
use crate::instance::Instance;
use crate::{store, ui};

/// The image that its files are saved in when its containers are made again.
fn snapshot_tag(instance: &Instance) -> String {
    format!("localhost/hole-kept:{}", &sha256(&instance.record.identity.name)[..16])
}

fn digest_path(instance: &Instance) -> PathBuf {
    instance.folder().join("containers.sha256")
}

/// What the engine has of a sandbox's earlier runs.
#[derive(Default)]
pub(super) struct Remains {
    networks: Vec<String>,
    containers: Vec<String>,
    has_agent: bool,
    /// Of no interest while the agent's container is there.
    has_snapshot: bool,
}

impl Remains {
    pub fn of(instance: &Instance) -> Result<Self> {
        if !instance.record.has_run {
            return Ok(Self::default());
        }
        let names = |object| instance.engine.names(object, &instance.filter());
        let (networks, containers) = (names(Object::Network)?, names(Object::Container)?);
        let has_agent = containers.contains(&instance.container(AGENT));
        let has_snapshot = !has_agent && instance.engine.has_image(&snapshot_tag(instance))?;
        Ok(Self { networks, containers, has_agent, has_snapshot })
    }

    /// After an engine's prune. A pod goes at each stop.
    pub fn warn_of_loss(&self, instance: &Instance) -> Result<()> {
        if !instance.record.has_run || self.has_agent || instance.engine.cluster.is_some() {
            return Ok(());
        }
        let (id, volumes) = (instance.id(), instance.engine.names(Object::Volume, &instance.filter())?);
        let state = if self.has_snapshot { "as when its containers were last made" } else { "new" };
        ui::warn(format_args!(
            "the engine no longer has the container of {id}, so its home folder and packages are {state}"
        ));
        if workspace::is_private(instance) && !volumes.iter().any(|it| workspace::is_workspace_volume(it)) {
            ui::warn(format_args!("the engine no longer has the workspace of {id} either, so that is empty"));
        }
        Ok(())
    }

    /// Whether the engine still has what the agent left outside of its mounts.
    pub fn has_files(&self) -> bool {
        self.has_agent || self.has_snapshot
    }

    /// Gives the networks and containers that can be used again. Mounts, limits and networks are fixed when a container
    /// is made. So if they differ or one is gone, the agent's container is saved as an image, and all are made again.
    pub fn reuse(self, instance: &Instance, deployment: &mut Deployment) -> Result<Vec<String>> {
        let (engine, wanted, snapshot) = (&instance.engine, deployment.containers_digest(), snapshot_tag(instance));
        if !instance.record.has_run {
            store::write_derived(&digest_path(instance), wanted, 0o600)?;
            return Ok(Vec::new());
        }
        let mut needed = deployment.spec.containers.iter().filter(|(_, container)| container.start != Start::OnDemand);
        if self.networks.len() == Net::ALL.len()
            && needed.all(|(name, _)| self.containers.contains(&instance.container(name)))
            && fs::read_to_string(digest_path(instance)).is_ok_and(|digest| digest == wanted)
        {
            return Ok([self.networks, self.containers].concat());
        }
        if self.has_agent {
            engine.commit(&instance.container(AGENT), &snapshot)?;
        }
        engine.remove(Object::Container, &instance.filter())?;
        store::write(&digest_path(instance), wanted)?;
        if let Some(agent) = deployment.spec.containers.get_mut(AGENT).filter(|_| self.has_files()) {
            agent.image = Image::Named(snapshot);
        }
        Ok(self.networks)
    }
}
