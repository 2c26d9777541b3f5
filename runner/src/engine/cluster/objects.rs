//! Finds and removes pods and claims, always by hole's labels.

use std::collections::HashMap;
use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hole_compiler::bind::{Identity, label};
use hole_compiler::spec::{NETLOCK, WORKSPACE};
use hole_compiler::target::kubernetes::{NAME, SANDBOX, label_value};
use itertools::Itertools;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ContainerStatus, PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, ListParams, ObjectMeta};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::Cluster;
use crate::engine::{Filter, Listed, Object};
use crate::ui;

const GONE_WITHIN: Duration = Duration::from_secs(90);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(super) trait Kind:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + DeserializeOwned + Debug
{
}

impl Kind for Pod {}
impl Kind for PersistentVolumeClaim {}

impl Cluster {
    fn find<K: Kind>(&self, filter: &Filter) -> Result<Vec<K>> {
        let labels =
            filter.labels().map(|(key, value)| format!("{key}={}", label_value(key, value, &self.owner))).join(",");
        Ok(self
            .call(&format!("list {}", K::plural(&())), self.api()?.list(&ListParams::default().labels(&labels)))?
            .items)
    }

    /// As another engine would name them.
    pub(in crate::engine) fn list(&self, object: Object, filter: &Filter) -> Result<Vec<Listed>> {
        let (filter, role) = filter.without(label::ROLE);
        let listed = |about: &ObjectMeta, name: fn(&Identity, &str) -> String, key: &str, is_running| {
            let labels: HashMap<_, _> = about.annotations.clone().unwrap_or_default().into_iter().collect();
            let identity = Identity { name: labels.get(NAME)?.clone(), id: String::new(), project: String::new() };
            Some(Listed { name: name(&identity, key), labels, is_running })
        };
        let mut all = Vec::new();
        match object {
            Object::Network => {}
            Object::Volume => {
                for claim in self.find::<PersistentVolumeClaim>(&filter)? {
                    // One that is deleted stays, with the work, for as long as its pod does.
                    if claim.metadata.deletion_timestamp.is_none() || self.get::<Pod>(&claim.name_any())?.is_some() {
                        all.extend(listed(&claim.metadata, Identity::object, WORKSPACE, false));
                    }
                }
            }
            Object::Container => {
                for pod in self.find::<Pod>(&filter.and(label::ROLE, SANDBOX))? {
                    let names = pod.spec.iter().flat_map(|spec| &spec.containers).map(|it| it.name.as_str());
                    // The pod holds the network namespace, as netlock does elsewhere.
                    let names = names.chain([NETLOCK]).filter(|name| role.as_deref().is_none_or(|role| role == *name));
                    all.extend(
                        names.filter_map(|name| {
                            listed(&pod.metadata, Identity::container, name, !has_ended(&pod, name))
                        }),
                    );
                }
            }
        }
        Ok(all)
    }

    /// A pod cannot be stopped, only removed.
    pub(in crate::engine) fn kill(&self, filter: &Filter) -> Result<()> {
        self.remove_pods(&filter.clone().and(label::ROLE, SANDBOX))
    }

    pub(in crate::engine) fn remove(&self, object: Object, filter: &Filter) -> Result<()> {
        match object {
            Object::Network => Ok(()),
            Object::Container => self.remove_pods(filter),
            Object::Volume => self.remove_claims(filter),
        }
    }

    /// Waits, since the agent works on until its node has done so.
    fn remove_pods(&self, filter: &Filter) -> Result<()> {
        let start = Instant::now();
        loop {
            let pods = self.find::<Pod>(filter)?;
            let Some(first) = pods.first() else { return Ok(()) };
            let cause = format!("the pod {} does not end, so its node may be down", first.name_any());
            let fix = "wait for the node; if it is gone for good, run `kubectl delete pod --force` on the pod";
            ensure!(start.elapsed() < GONE_WITHIN, ui::hint(cause, fix));
            let mut untold = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
            untold.try_for_each(|pod| self.delete::<Pod>(&pod.name_any()))?;
            thread::sleep(LOOK_EVERY.max(start.elapsed() / 20));
        }
    }

    fn remove_claims(&self, filter: &Filter) -> Result<()> {
        let claims = self.find::<PersistentVolumeClaim>(filter)?;
        claims.iter().try_for_each(|claim| self.delete::<PersistentVolumeClaim>(&claim.name_any()))
    }

    /// One that has gone is no error.
    pub(super) fn delete<K: Kind>(&self, name: &str) -> Result<()> {
        let api = self.api::<K>()?;
        self.call(&format!("remove {}", K::plural(&())), async {
            match api.delete(name, &DeleteParams::default()).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
                answer => answer.map(drop),
            }
        })
    }

    pub(super) fn get<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        self.call(&format!("look at {}", K::plural(&())), self.api::<K>()?.get_opt(name))
    }
}

pub(super) fn statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten())
}

/// A kubelet tells of a start a second late, so one that it has not told of counts as running.
pub(super) fn has_ended(pod: &Pod, container: &str) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let is_terminated = |it: &ContainerStatus| it.state.as_ref().is_some_and(|state| state.terminated.is_some());
    pod.metadata.deletion_timestamp.is_some()
        || matches!(phase, Some("Failed" | "Succeeded"))
        || statuses(pod).any(|it| it.name == container && is_terminated(it))
}
