//! Finds and removes containers, networks and volumes, always by hole's labels.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use bollard::errors::Error;
use bollard::models::{ContainerInspectResponse, ContainerSummaryStateEnum as State};
use bollard::query_parameters::{
    ListContainersOptions, ListNetworksOptions, ListVolumesOptions, LogsOptions, RemoveContainerOptions,
    RemoveVolumeOptions, WaitContainerOptions,
};
use futures_util::TryStreamExt;
use hole_compiler::bind::{EngineKind, Site, label};
use hole_compiler::spec::{Image, Net};
use ipnet::Ipv4Net;

use super::connection::DEADLINE;
use super::diagnosis::if_present;
use super::{Engine, at_once};
use crate::store::Home;

const RELEASED_WITHIN: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Object {
    Container,
    Network,
    Volume,
}

pub struct Listed {
    pub name: String,
    pub labels: HashMap<String, String>,
    /// Paused or not.
    pub is_running: bool,
}

/// Labels that an object must all carry. Outside of this module it cannot be made without the one of a hole home.
#[derive(Clone)]
pub struct Filter(Vec<String>);

impl Filter {
    pub fn home(home: &Home) -> Self {
        Self(Vec::new()).and(label::HOME, home.as_str())
    }

    pub(super) fn built() -> Self {
        Self(vec![label::IMAGE.to_owned()])
    }

    pub fn and(mut self, label: &str, value: &str) -> Self {
        self.0.push(format!("{label}={value}"));
        self
    }

    pub(super) fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|label| label.split_once('='))
    }

    /// Also gives that label's value.
    pub(super) fn without(&self, label: &str) -> (Self, Option<String>) {
        let others = self.0.iter().filter(|it| !it.starts_with(&format!("{label}="))).cloned().collect();
        (Self(others), self.labels().find(|(key, _)| *key == label).map(|(_, value)| value.to_owned()))
    }

    pub(super) fn query(&self) -> Option<HashMap<String, Vec<String>>> {
        (!self.0.is_empty()).then(|| [("label".to_owned(), self.0.clone())].into())
    }
}

impl Engine {
    /// Stopped containers included.
    pub fn list(&self, object: Object, filter: &Filter) -> Result<Vec<Listed>> {
        if let Some(cluster) = &self.cluster {
            return cluster.list(object, filter);
        }
        let filters = filter.query();
        let listed =
            |name, labels: Option<_>, is_running| Listed { name, labels: labels.unwrap_or_default(), is_running };
        self.call("list what the engine has", async |api| {
            Ok(match object {
                Object::Container => {
                    let all =
                        api.list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() }));
                    let all = all.await?.into_iter().filter_map(|it| {
                        let name = it.names?.first()?.trim_start_matches('/').to_owned();
                        Some(listed(name, it.labels, matches!(it.state, Some(State::RUNNING | State::PAUSED))))
                    });
                    all.collect()
                }
                Object::Network => {
                    let all = api.list_networks(Some(ListNetworksOptions { filters })).await?;
                    all.into_iter().filter_map(|it| Some(listed(it.name?, it.labels, false))).collect()
                }
                Object::Volume => {
                    let all = api.list_volumes(Some(ListVolumesOptions { filters })).await?.volumes;
                    all.into_iter().flatten().map(|it| listed(it.name, Some(it.labels), false)).collect()
                }
            })
        })
    }

    pub fn names(&self, object: Object, filter: &Filter) -> Result<Vec<String>> {
        Ok(self.list(object, filter)?.into_iter().map(|it| it.name).collect())
    }

    pub fn running(&self, filter: &Filter) -> Result<Vec<String>> {
        Ok(self.list(Object::Container, filter)?.into_iter().filter(|it| it.is_running).map(|it| it.name).collect())
    }

    /// Ends the containers at once. One that has ended by itself is no error.
    pub fn kill(&self, filter: &Filter) -> Result<()> {
        if let Some(cluster) = &self.cluster {
            return cluster.kill(filter);
        }
        until_none(|| self.running(filter), |name| self.kill_one(name))
    }

    fn kill_one(&self, name: &str) -> Result<()> {
        self.call("stop a container", async |api| api.kill_container(name, None).await)
    }

    /// Keeps a container from doing anything more. Pausing is the quicker way, where it works.
    pub fn freeze(&self, name: &str) -> Result<()> {
        let pause = || self.call("pause a container", async |api| if_present(api.pause_container(name).await));
        if self.kind == EngineKind::Docker && pause().is_ok() { Ok(()) } else { self.kill_one(name) }
    }

    /// Removes the objects. One that another process removed first is no error.
    pub fn remove(&self, object: Object, filter: &Filter) -> Result<()> {
        if let Some(cluster) = &self.cluster {
            return cluster.remove(object, filter);
        }
        if (object, self.kind) == (Object::Container, EngineKind::Podman) {
            // It refuses a container whose namespaces another has joined, and can deadlock on them in parallel.
            let find = || Ok(Vec::from_iter(Some(self.names(object, filter)?).filter(|names| !names.is_empty())));
            return until_none(find, |names| {
                let failed: Vec<_> = names.iter().filter(|name| self.remove_container(name).is_err()).collect();
                failed.into_iter().try_for_each(|name| self.remove_container(name))
            });
        }
        until_none(
            || self.names(object, filter),
            |name| match object {
                Object::Container => self.remove_container(name),
                Object::Network => self.remove_network(name),
                Object::Volume => {
                    self.call("remove a volume", async |api| api.remove_volume(name, None::<RemoveVolumeOptions>).await)
                }
            },
        )
    }

    pub(super) fn remove_container(&self, name: &str) -> Result<()> {
        if self.kind == EngineKind::Podman {
            // It would otherwise wait for the container to end by itself.
            let _ = self.kill_one(name);
        }
        let options = Some(RemoveContainerOptions { force: true, v: true, link: false });
        self.call("remove a container", async |api| match api.remove_container(name, options).await {
            // That of a hole that was killed, or of the engine itself. A busy engine takes many seconds over it.
            Err(Error::DockerResponseServerError { message, .. }) if message.contains("already in progress") => {
                let until_removed = Some(WaitContainerOptions { condition: "removed".to_owned() });
                let _ = tokio::time::timeout(DEADLINE, api.wait_container(name, until_removed).try_next()).await;
                if_present(api.remove_container(name, None).await).map(drop)
            }
            answer => if_present(answer).map(drop),
        })
    }

    pub(super) fn inspect(&self, name: &str) -> Result<ContainerInspectResponse> {
        self.call("look at a container", async |api| api.inspect_container(name, None).await)
    }

    /// That of one of the sandbox's containers. A cluster's readers know theirs.
    pub fn image_of(&self, site: &Site, name: &str) -> Result<Image> {
        if self.cluster.is_some() {
            return Ok(Image::Built(name.to_owned()));
        }
        self.inspect(&site.identity.container(name))?.image.map(Image::Named).context("the engine names no image")
    }

    pub(super) fn published_port(&self, container: &str) -> Result<u16> {
        let ports = self.inspect(container)?.network_settings.and_then(|it| it.ports).unwrap_or_default();
        ports
            .into_values()
            .flatten()
            .flatten()
            .find_map(|it| it.host_port?.parse().ok())
            .context("the engine names no port")
    }

    pub fn errors_of(&self, container: &str) -> Result<String> {
        let options = Some(LogsOptions { stderr: true, ..Default::default() });
        self.call("read a container's log", async |api| {
            api.logs(container, options).map_ok(|it| it.to_string()).try_collect().await
        })
    }

    /// Returns when a container that has ended has lost its network. Podman closes its streams well before that.
    pub fn await_release(&self, container: &str) -> Result<()> {
        if self.cluster.is_some() {
            return Ok(());
        }
        self.call("wait for a container's end", async |api| {
            // Its exit code comes as an error.
            let _ = tokio::time::timeout(RELEASED_WITHIN, api.wait_container(container, None).try_next()).await;
            Ok(())
        })
    }

    /// The subnets of all of the engine's networks, hole's or not.
    pub fn subnets(&self) -> Result<Vec<Ipv4Net>> {
        self.subnets_of(&Filter(Vec::new()))
    }

    pub fn subnets_of(&self, filter: &Filter) -> Result<Vec<Ipv4Net>> {
        let options = Some(ListNetworksOptions { filters: filter.query() });
        let networks = self.call("list networks", async |api| api.list_networks(options).await)?;
        let ranges = networks.into_iter().filter_map(|network| network.ipam?.config).flatten();
        Ok(ranges.filter_map(|range| range.subnet?.parse().ok()).collect())
    }

    /// Homes that last for one job would otherwise use up the pool. Such a network holds nothing, its home would make
    /// it again, and the engine refuses while a container runs on it.
    pub fn remove_egress_of_deleted_homes(&self) -> Result<()> {
        let is_deleted = |home: &String| Path::new(home).try_exists().is_ok_and(|exists| !exists);
        let shared = self.list(Object::Network, &Filter(Vec::new()).and(label::ROLE, Net::Egress.key()))?;
        let forsaken = shared.iter().filter(|network| network.labels.get(label::HOME).is_some_and(is_deleted));
        at_once(forsaken, |network| self.remove_network(&network.name)).into_iter().collect()
    }

    pub(super) fn remove_network(&self, name: &str) -> Result<()> {
        self.call("remove a network", async |api| api.remove_network(name).await)
    }
}

/// Acts on all that `find` gives, at once. After a failure it looks again, since the objects may have gone by themselves.
pub(super) fn until_none<T: Sync>(
    find: impl Fn() -> Result<Vec<T>>,
    act: impl Fn(&T) -> Result<()> + Sync,
) -> Result<()> {
    let mut retries = 0..8;
    loop {
        match (at_once(&find()?, &act).into_iter().collect(), retries.next()) {
            (Err(_), Some(retry)) => std::thread::sleep(Duration::from_millis(20 * retry * retry)),
            (outcome, _) => return outcome,
        }
    }
}
