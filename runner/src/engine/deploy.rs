//! Carries out a deployment and takes it down, doing at once what does not wait for something else.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use bollard::models::{NetworkConnectRequest, NetworkDisconnectRequest};
use bollard::query_parameters::CreateContainerOptions;
use hole_compiler::bind::{Deployment, EngineKind, Site};
use hole_compiler::spec::{Container, GATEWAY, Limits, Net, Networking, Start, VIEW};
use hole_compiler::target::engine::{self as request, NetworkRequest};
use itertools::Itertools;

use super::diagnosis::CONNECT;
use super::{Cluster, Engine, Filter, Lines, Object, at_once, connection, program};
use crate::ui::{self, log};

impl Engine {
    /// Makes the networks and containers that are not among `present`, and returns when every guard has had its
    /// delivery.
    pub fn deploy(&self, deployment: &Deployment, present: &[String]) -> Result<Lines> {
        if let Some(cluster) = &self.cluster {
            return cluster.deploy(&self.builder(), deployment).and_then(|()| Cluster::loose_lines());
        }
        let Deployment { site, spec, deliveries, .. } = deployment;
        let networks = Net::ALL.map(|net| (net, Step::default()));
        let containers = spec.containers.iter().filter(|(_, container)| container.start != Start::OnDemand);
        let steps: BTreeMap<_, _> = containers.clone().map(|(name, _)| (name.as_str(), Steps::default())).collect();
        spec.volumes.keys().try_for_each(|key| self.create_volume(site, key))?;

        let bring_up = |name: &str, container: &Container| -> Result<Option<UnixStream>> {
            let (own, full_name) = (&steps[name], site.container(name, container));
            let owner = match &container.network {
                Networking::Joins(owner) => steps.get(owner),
                _ => None,
            };
            let attached =
                |net: &Net| matches!(&container.network, Networking::Attached(it) if it.networks.contains_key(net));
            let filter = spec.starting(Start::AtOnce).filter(|_| container.start == Start::BehindFilter);
            let late = request::late_connection(site, name, container);

            let its_networks = || networks.iter().filter(|(net, _)| attached(net)).map(|(_, made)| made);
            let needed = its_networks().filter(|_| late.is_none()).chain(owner.map(|it| &it.made));
            own.made.after(needed, || match present.contains(&full_name) {
                true => Ok(()),
                false => self.create(site, name, container),
            })?;
            let joined = owner.map(|it| if container.start == Start::BehindFilter { &it.ready } else { &it.started });
            let needed = filter.map(|(other, _)| &steps[other.as_str()].ready).chain(joined);
            own.started.after(needed.chain([&own.made]), || self.start(&full_name))?;
            let needed = its_networks().chain(owner.map(|it| &it.connected)).chain([&own.started]);
            own.connected.after(needed, || late.map_or(Ok(()), |(network, body)| self.connect_late(&network, body)))?;
            let view = steps.get(VIEW).filter(|_| deliveries.get(name).is_some_and(|it| it.view.is_some()));
            own.ready.after([&own.connected].into_iter().chain(view.map(|it| &it.ready)), || {
                let delivery = deliveries.get(name).context("it has no delivery")?;
                self.open_line(&full_name, delivery)
            })
        };
        let (made, lines) = std::thread::scope(|scope| {
            let made = scope.spawn(|| {
                at_once(&networks, |(net, made)| {
                    let is_present = site.subnets.is_shared(*net) || present.contains(&site.network(*net));
                    made.after([], || if is_present { Ok(()) } else { self.create_network(site, *net) })
                })
            });
            let lines = at_once(containers, |(name, container)| {
                let line = bring_up(name, container)
                    .with_context(|| format!("the sandbox's {name} container did not get ready"));
                steps[name.as_str()].give_up();
                Ok(line?.map(|line| (name.clone(), line)))
            });
            (made.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), lines)
        });
        made.into_iter().try_for_each(|made| made.map(drop))?;
        let lines: Lines = lines.into_iter().flatten_ok().collect::<Result<_>>()?;
        ensure!(lines.len() == steps.len(), "a container of the sandbox did not start");
        Ok(lines)
    }

    /// For a supervisor, which is handed the `lines` of a start.
    pub fn hold(&self, site: &Site, lines: Lines) -> Result<Lines> {
        self.cluster.as_ref().map_or(Ok(lines), |cluster| cluster.watch(site))
    }

    /// Removes a sandbox's containers. Docker is as slow to remove the sandbox network as the gateway, so the gateway
    /// leaves it first, and the two go together.
    pub fn dismantle(&self, site: &Site, filter: &Filter) -> Result<()> {
        let (network, gateway) = (site.network(Net::Sandbox), site.identity.container(GATEWAY));
        let running = if self.runner() == EngineKind::Docker { self.running(filter)? } else { Vec::new() };
        if !running.contains(&gateway) {
            return self.remove(Object::Container, filter);
        }
        at_once(&running, |name| {
            let left = if *name == gateway { self.disconnect(&network, name) } else { self.remove_container(name) };
            left.unwrap_or_else(log::debug)
        });
        std::thread::scope(|scope| {
            scope.spawn(|| self.remove_network(&network).unwrap_or_else(log::debug));
            self.remove(Object::Container, filter)
        })
    }

    /// Starts a container that runs until it is stopped.
    pub fn launch(&self, site: &Site, name: &str, container: &Container) -> Result<()> {
        self.create(site, name, container)?;
        self.start(&site.container(name, container))
    }

    /// One that exists stays as it is.
    pub fn create_volume(&self, site: &Site, key: &str) -> Result<()> {
        self.call("make a volume", async |api| api.create_volume(request::volume(site, key)).await).map(drop)
    }

    pub fn create_network(&self, site: &Site, net: Net) -> Result<()> {
        match request::network(site, net) {
            NetworkRequest::Api(body) => {
                self.call("make a network", async |api| api.create_network(*body).await).map(drop)
            }
            NetworkRequest::Podman(words) => {
                let mut create = self.program(["network", "create"]);
                // Its stdin stands for a connection: it closes when the program ends.
                let (ours, theirs) = UnixStream::pair()?;
                let _pending = self.report(ours);
                create.args(words).stdin(OwnedFd::from(theirs));
                program::stream(create, |_| {})
            }
        }
    }

    fn connect_late(&self, network: &str, body: NetworkConnectRequest) -> Result<()> {
        self.disconnect("none", &body.container)?;
        self.call(CONNECT, async |api| api.connect_network(network, body).await)
    }

    fn disconnect(&self, network: &str, container: &str) -> Result<()> {
        let body = NetworkDisconnectRequest { container: container.to_owned(), force: None };
        self.call(CONNECT, async |api| api.disconnect_network(network, body).await)
    }

    fn create(&self, site: &Site, name: &str, container: &Container) -> Result<()> {
        let options = CreateContainerOptions { name: Some(site.container(name, container)), ..Default::default() };
        let mut body = request::container(site, name, container);
        if container.network == Networking::Unfiltered {
            body.env.get_or_insert_default().extend(connection::proxy_variables());
        }
        self.call("make a container", async |api| api.create_container(Some(options), body).await)?;
        self.warn_of_dropped_limits(&site.container(name, container), &container.limits)
    }

    /// An engine that has no say over the cgroups makes the container all the same.
    fn warn_of_dropped_limits(&self, container: &str, Limits { memory, processors, .. }: &Limits) -> Result<()> {
        if memory.is_none() && processors.is_none() {
            return Ok(());
        }
        let made = self.inspect(container)?.host_config.unwrap_or_default();
        let limits =
            [("memoryLimit", memory.is_some(), made.memory), ("cpuLimit", processors.is_some(), made.nano_cpus)];
        for (key, ..) in limits.iter().filter(|(_, is_asked, set)| *is_asked && set.unwrap_or_default() == 0) {
            ui::warn_of(&ui::hint(
                format_args!("container.{key} has no effect: {} cannot set that limit here", self.name()),
                "a rootless engine needs cgroup v2, with the controller delegated to your user",
            ));
        }
        Ok(())
    }

    pub(super) fn start(&self, name: &str) -> Result<()> {
        self.call("start a container", async |api| api.start_container(name, None).await).map(drop)
    }
}

/// Set when it is known whether the step succeeded.
#[derive(Default)]
struct Step(OnceLock<bool>);

impl Step {
    /// `None` if one of `needed` failed, whose own error says why.
    fn after<'a, T>(
        &self,
        needed: impl IntoIterator<Item = &'a Step>,
        act: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        let outcome = needed.into_iter().all(|step| *step.0.wait()).then(act).transpose();
        let _ = self.0.set(matches!(outcome, Ok(Some(_))));
        outcome
    }
}

#[derive(Default)]
struct Steps {
    made: Step,
    started: Step,
    connected: Step,
    ready: Step,
}

impl Steps {
    fn give_up(&self) {
        [&self.made, &self.started, &self.connected, &self.ready].iter().for_each(|step| _ = step.0.set(false));
    }
}
