//! A sandbox in a cluster: one pod, far from the user's files, that goes on while the user is away.
//!
//! The pod holds the network namespace, so there is no netlock. The gateway's guard fences that namespace, and moves
//! into one of its own. What other engines mount from the host is delivered, or lies in a volume.

use super::network::live_secrets;
use super::{Binding, Deployment, HostFacts};
use crate::bundle::mode_of;
use crate::delivery::{Action, EXCHANGE, FOLDER, Parcel, REFUSED, Route};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::model::Sandbox;
use crate::pod;
use crate::review::statement::{self, Kind};
use crate::settings::{Kubernetes, Workspace};
use crate::spec::{
    AGENT, Capabilities, Container, GATEWAY, GUARD, Mount, NETLOCK, SSH, Source, Start, WORKSPACE, words,
};
use crate::value::Protocol;

pub const HOME: &str = "home";
pub const RECORD: &str = "record";
pub const TASKS: &str = "tasks";
/// The volumes that outlast the pod. All others are in its memory.
pub const LASTING: [&str; 4] = [WORKSPACE, HOME, RECORD, TASKS];
const EXCHANGED: &str = "exchange";

/// The gateway's, and SYS_ADMIN to make its network namespace. It gives that up before it reads a packet.
const GATEWAY_CAPABILITIES: &[&str] =
    &["NET_ADMIN", "DAC_OVERRIDE", "NET_BIND_SERVICE", "SETUID", "SETGID", "KILL", "SYS_ADMIN"];

#[derive(Clone, Default)]
pub struct Facts {
    /// Those of the user's own file. A stored bundle has none.
    pub settings: Kubernetes,
    /// Whether this machine keeps a login for the agent that is started.
    pub is_logged_in: bool,
}

/// Fails for all that a cluster cannot do.
pub fn check(sandbox: &Sandbox) -> Result<(), Diagnostics> {
    let mut errors = Diagnostics::new();
    if sandbox.workspace == Workspace::Mounted {
        let error = Diagnostic::error("a cluster cannot mount the project");
        errors.push(error.hint("add `--name NAME` with `--clone`, or with `--scratch`"));
    }
    for statement in statement::of(sandbox) {
        let why = match statement.kind {
            Kind::Include | Kind::Library => "it has none of this machine's files",
            Kind::HostService => "it cannot reach this machine",
            Kind::Docker => "hole runs no Docker daemon in a pod",
            Kind::PersistHome => "each sandbox there keeps a home folder of its own",
            Kind::ExposedLogin => "a login stays on this machine",
            _ => continue,
        };
        let setting = statement.kind.about().setting;
        let error = Diagnostic::error(format!("a cluster cannot have {setting}, because {why}: {}", statement.words));
        let error = statement.origin.iter().fold(error, |error, origin| error.at(origin));
        errors.push(error.hint("move this into a profile that you do not use there"));
    }
    if let Some(runtime) = sandbox.runtime.as_ref().filter(|runtime| runtime.is_gvisor()) {
        let error = Diagnostic::error("in a cluster the fence cannot hold under gVisor, which has no nftables");
        errors.push(error.at(&runtime.origin).hint("name a RuntimeClass with a Linux kernel, or use gVisor on Docker"));
    }
    for port in sandbox.ports.iter().filter(|port| port.protocol == Protocol::Udp) {
        errors.push(only_tcp().at(&port.origin));
    }
    errors.into_result().map(drop)
}

pub fn only_tcp() -> Diagnostic {
    Diagnostic::error("a cluster cannot publish a UDP port, because its API forwards only TCP").hint("leave it out")
}

/// Reads what a pod that has ended left of its task and its record.
pub fn remains_reader() -> Container {
    let mounts = [(TASKS, pod::TASKS), (RECORD, pod::RECORD)].map(|(key, path)| Mount::volume(key, path).read_only());
    Container { mounts: mounts.into(), read_only: true, ..Container::default() }
}

/// After all other areas.
pub(super) fn bind(binding: &Binding, facts: &HostFacts, deployment: &mut Deployment) -> Result<(), Diagnostics> {
    refuse_stored_login(binding, facts)?;
    if facts.network.proxy.as_ref().is_some_and(|reach| !matches!(reach.route, Route::Addresses(_))) {
        let error = Diagnostic::error("a cluster cannot reach the proxy, which is on this machine");
        return Err(error.hint("set network.proxy to one that pods reach, or to false").into());
    }
    let own = &binding.sandbox().kubernetes;
    deployment.cluster = if own.registry.is_some() { own } else { &facts.cluster.settings }.clone();
    if deployment.cluster.registry.is_none() {
        let error = Diagnostic::error("a cluster needs a registry for the sandbox's images");
        return Err(error.hint(r#"add `"kubernetes": {"registry": "HOST/PATH"}` to ~/.hole/settings.json"#).into());
    }
    let limits = &binding.sandbox().limits;
    let unenforced = [("pidsLimit", limits.processes.as_ref().map(|it| &it.origin))]
        .into_iter()
        .chain([("memorySwapLimit", limits.memory_with_swap.as_ref().map(|it| &it.origin))]);
    for (key, origin) in unenforced.filter_map(|(key, origin)| Some((key, origin?))) {
        let warning = Diagnostic::warning(format!("container.{key} has no effect in a cluster"));
        deployment.warnings.push(warning.at(origin).hint("the node's kubelet sets that limit"));
    }

    deployment.spec.containers.remove(NETLOCK);
    deployment.deliveries.remove(NETLOCK);
    deployment.files.clear();
    deliver_bundle(binding, deployment);
    reshape_gateway(binding, deployment);
    reshape_agent(binding, deployment);
    if let Some(holder) = deployment.spec.containers.get_mut(SSH) {
        (holder.program, holder.start) = (words([GUARD, "pod", "stay"]), Start::BehindFilter);
    }
    let mounts = deployment.spec.containers.values().flat_map(|container| &container.mounts);
    if let Some(path) = mounts.filter_map(Mount::host_path).next() {
        return Err(Diagnostic::error(format!("a cluster cannot mount {path}")).into());
    }
    deployment.notes.push(
        "in the cluster it is one pod with no netlock; the gateway has SYS_ADMIN until it has fenced the pod"
            .to_owned(),
    );
    deployment.notes.push("a stop there keeps the workspace and the home folder, and nothing else".to_owned());
    Ok(())
}

/// Its tokens are renewed in one place, and the cluster's copy would log this machine out.
fn refuse_stored_login(binding: &Binding, facts: &HostFacts) -> Result<(), Diagnostic> {
    let injections = &binding.sandbox().egress.injections;
    let keys = injections.iter().filter(|it| it.agent.as_ref() == Some(binding.agent));
    let keys: Vec<_> = keys.map(|it| it.variable.as_str()).collect();
    let has_key = live_secrets(binding, &facts.network).iter().any(|it| keys.contains(&it.variable.as_str()));
    if has_key || !facts.cluster.is_logged_in || binding.debug {
        return Ok(());
    }
    let error = format!("your login of {} cannot go to a cluster, because it has to be refreshed", binding.agent);
    let hint = match keys.join(" or ") {
        none if none.is_empty() => {
            format!("give it a key in `secrets`, and set agents.{}.persistState to false", binding.agent)
        }
        keys => format!("set {keys}"),
    };
    Err(Diagnostic::error(error).hint(hint))
}

/// Each delivery takes along the bundle's folders that its container would have mounted.
pub(super) fn deliver_bundle(binding: &Binding, deployment: &mut Deployment) {
    for (name, delivery) in &mut deployment.deliveries {
        for mount in deployment.spec.containers.get(name).into_iter().flat_map(|container| &container.mounts) {
            let Source::Bundle(folder) = mount.source else { continue };
            for (path, bytes) in binding.bundle.tree() {
                if let Some(below) = path.strip_prefix(folder).filter(|below| below.starts_with('/')) {
                    let mode = mode_of(bytes);
                    delivery.files.insert(format!("{}{below}", mount.target), Parcel { bytes: bytes.clone(), mode });
                }
            }
            delivery.replaces.push(mount.target.clone());
        }
    }
}

fn reshape_gateway(binding: &Binding, deployment: &mut Deployment) {
    let gateway = deployment.spec.container(GATEWAY);
    let [sandbox, egress] = [binding.subnets.sandbox, binding.subnets.egress].map(|net| net.to_string());
    gateway.program = words([GUARD, "pod", "gateway", &sandbox, &egress]);
    gateway.privileges.capabilities = Capabilities::Only(GATEWAY_CAPABILITIES);
    for mount in &mut gateway.mounts {
        match mount.target.as_str() {
            pod::RECORD => mount.source = Source::Volume(RECORD.into()),
            EXCHANGE => mount.source = Source::Volume(EXCHANGED.into()),
            _ => {}
        }
    }
}

fn reshape_agent(binding: &Binding, deployment: &mut Deployment) {
    let agent = deployment.spec.container(AGENT);
    (agent.program, agent.start) = (words([GUARD, "pod", "stay"]), Start::BehindFilter);
    agent.mounts.retain(|mount| mount.target != format!("{FOLDER}/{REFUSED}"));
    agent.mounts.insert(0, Mount::volume(HOME, &binding.user.home));
    agent.mounts.extend([Mount::volume(TASKS, pod::TASKS), Mount::volume(EXCHANGED, EXCHANGE).read_only()]);
    if let Some(delivery) = deployment.deliveries.get_mut(AGENT) {
        let step = hole_templates::file("cluster/prepare.sh").unwrap_or("exit 1\n");
        delivery.files.insert("/opt/hole/prepare.d/00-cluster.sh".into(), Parcel::public(step));
        if let Action::Run(prepare) = &mut delivery.action {
            prepare.splice(0..0, words([GUARD, "pod", "fenced"]));
        }
    }
}
