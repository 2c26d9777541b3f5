//! A deployment as a cluster's own objects: a pod, and a claim for what outlasts it.

pub mod access;
mod container;
pub mod export;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use self::container::Printer;
use crate::bind::{Deployment, Site, label};
use crate::delivery::resolver_file;
use crate::hash::sha256;
use crate::spec::on_demand::READER;
use crate::spec::{AGENT, Container, GATEWAY, GUARD, NETLOCK, Net, Privileges, ROUTER, Start, Strings, words};

/// The role of a sandbox's own pod. Each of its containers has its name as its role.
pub const SANDBOX: &str = "sandbox";
/// The annotation with the `Identity::name` of an object's sandbox.
pub const NAME: &str = "hole.name";
const DEFAULT_VOLUME_SIZE: u64 = 10 << 30;
/// Ends a reader that nobody removes.
pub const READER_SECONDS: u64 = 3600;

/// What each pod of one sandbox needs to know of its cluster.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// Stands for one hole home on one machine, since two people's paths may be the same.
    pub owner: String,
    /// By the container's name, as nodes pull them.
    pub images: Strings,
    pod_fields: Json,
}

impl Placement {
    pub fn new(deployment: &Deployment, owner: &str, images: Strings) -> Self {
        Self { owner: owner.to_owned(), images, pod_fields: deployment.cluster.pod_fields() }
    }
}

/// That of the pod and the claim of the sandbox with this `Identity::name`. It fits a host's name.
pub fn object_name(name: &str, owner: &str) -> String {
    let words = name.rsplit_once('-').map_or(name, |(words, _hash)| words);
    format!("{}-{}", format!("{words:.44}").trim_end_matches('-'), &sha256(format!("{owner}\0{name}"))[..8])
}

/// What a cluster takes for the value of one of hole's labels.
pub fn label_value(key: &str, value: &str, owner: &str) -> String {
    match key {
        label::HOME => owner.to_owned(),
        label::INSTANCE | label::ROLE if !value.ends_with('-') => value.to_owned(),
        _ => sha256(value)[..32].to_owned(),
    }
}

fn metadata(site: &Site, owner: &str, role: &str) -> Json {
    let identity = &site.identity;
    let labels = [(label::HOME, ""), (label::INSTANCE, &*identity.id), (label::PROJECT, &identity.project)];
    let labels = labels.into_iter().chain([(label::ROLE, role)]);
    let labels: Strings = labels.map(|(key, value)| (key.to_owned(), label_value(key, value, owner))).collect();
    json!({
        "name": object_name(&identity.name, owner),
        "labels": labels,
        "annotations": { NAME: identity.name, label::INSTANCE: identity.id, label::PROJECT: identity.project },
    })
}

/// Adds the guard, from the folder `guard`, to the image `BASE`.
pub fn dockerfile() -> &'static str {
    hole_templates::file("cluster/Dockerfile").unwrap_or_default()
}

pub fn claim(Deployment { site, cluster, .. }: &Deployment, owner: &str) -> Json {
    let size = cluster.volume_size.as_ref().map_or(DEFAULT_VOLUME_SIZE, |size| size.bytes());
    without_nulls(json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": metadata(site, owner, SANDBOX),
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": cluster.storage_class.as_deref(),
            "resources": { "requests": { "storage": quantity(size) } },
        },
    }))
}

/// The gateway comes first, since a kubelet starts the containers in their order.
pub fn pod(Deployment { site, spec, .. }: &Deployment, placement: &Placement) -> Json {
    let containers = [Start::AtOnce, Start::BehindFilter].into_iter().flat_map(|start| spec.starting(start));
    let containers = containers.map(|(name, container)| (name.as_str(), container, name.as_str()));
    let mut pod = pod_of(site, placement, SANDBOX, containers);
    pod["metadata"]["annotations"][container::RESOLVER] =
        json!(resolver_file(Net::address(site.subnets.sandbox, ROUTER)));
    pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"] = json!(AGENT);
    pod
}

/// A pod with no network, in which `reader`'s program can be run. A claim serves one `node` at a time.
pub fn reader(site: &Site, placement: &Placement, reader: &Container, suffix: &str, node: Option<&str>) -> Json {
    let seal = Container {
        program: words([GUARD, "pod", "seal"]),
        privileges: Privileges::only(&["NET_ADMIN"]),
        read_only: true,
        ..Container::default()
    };
    let idle = Container { program: words([GUARD, "pod", "idle"]), ..reader.clone() };
    let mut pod = pod_of(site, placement, READER, [(NETLOCK, &seal, GATEWAY), (READER, &idle, AGENT)]);
    pod["metadata"]["name"] = json!(format!("{}-{suffix}", object_name(&site.identity.name, &placement.owner)));
    pod["spec"]["activeDeadlineSeconds"] = json!(READER_SECONDS);
    if let Some(node) = node {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        pod["spec"]["affinity"] =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    }
    pod
}

/// A pod that only pulls the gateway's image, for `hole doctor`.
pub fn trial(site: &Site, placement: &Placement) -> Json {
    let container = Container { program: words(["true"]), read_only: true, ..Container::default() };
    pod_of(site, placement, READER, [(GATEWAY, &container, GATEWAY)])
}

/// Each container comes with its name, and the name of the one whose image it has.
fn pod_of<'a>(
    site: &Site,
    placement: &Placement,
    role: &str,
    containers: impl IntoIterator<Item = (&'a str, &'a Container, &'a str)>,
) -> Json {
    let mut printer = Printer::new(object_name(&site.identity.name, &placement.owner));
    let containers: Vec<_> = containers.into_iter().collect();
    // A pod has one for all of its containers.
    let runtime = containers.iter().find_map(|(_, container, _)| container.runtime.as_ref());
    let containers: Vec<_> = (containers.into_iter())
        .map(|(name, container, image)| printer.container(name, container, placement.images.get(image)))
        .collect();
    let mut spec = json!({
        // Only hole starts a sandbox again, with its rules and secrets.
        "restartPolicy": "Never",
        "runtimeClassName": runtime,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 1,
        "securityContext": { "seccompProfile": { "type": "RuntimeDefault" } },
        "containers": containers,
        "volumes": printer.volumes(),
    });
    for (field, value) in placement.pod_fields.as_object().into_iter().flatten() {
        spec[field] = value.clone();
    }
    let mut metadata = metadata(site, &placement.owner, role);
    // A mesh would add a proxy of its own, and an autoscaler would take the node away.
    metadata["labels"]["sidecar.istio.io/inject"] = json!("false");
    metadata["annotations"]["linkerd.io/inject"] = json!("disabled");
    metadata["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] = json!("false");
    metadata["annotations"]["karpenter.sh/do-not-disrupt"] = json!("true");
    without_nulls(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
}

fn quantity(bytes: u64) -> String {
    let whole = [(30, "Gi"), (20, "Mi")].into_iter().find(|(bits, _)| bytes.trailing_zeros() >= *bits);
    whole.map_or(bytes.to_string(), |(bits, unit)| format!("{}{unit}", bytes >> bits))
}

fn without_nulls(json: Json) -> Json {
    match json {
        Json::Object(fields) => {
            fields.into_iter().filter(|(_, it)| !it.is_null()).map(|(name, it)| (name, without_nulls(it))).collect()
        }
        Json::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
