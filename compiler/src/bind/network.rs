//! What the gateway needs to know of this machine and this run.

mod proxy;
mod secrets;
mod source;
mod upstream;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::Ipv4Net;
pub use secrets::{Authority, check_value, live_secrets, needs_authority};
pub use source::{Source, Writable};
pub use upstream::{CompanyProxy, PROXY_VARIABLES, Reach};

use super::{Binding, Deployment, Identity, project_name};
use crate::delivery::{Action, Delivery, EXCHANGE, FOLDER, Filter, Lock, REFUSED, Upstream};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::matcher::{PRIVATE, SPECIAL};
use crate::model::egress::Mode;
use crate::settings::Reliance;
use crate::spec::{
    AGENT, AGENT_ADDRESS, GATEWAY, Mount, NETLOCK, Net, ROUTER, SIDECAR, SIDECAR_ADDRESS, SIDECAR_NETLOCK,
};
use crate::verdict::REFUSED_HEADER;

/// Public by their numbers alone: the services of a cluster on Google's cloud, and Azure's platform.
const CLOUDS_OWN: [Ipv4Net; 2] =
    [Ipv4Net::new_assert(Ipv4Addr::new(34, 118, 224, 0), 20), Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32)];

pub const RECORD_PREFIX: &str = "verdicts-";

#[derive(Clone, Default)]
pub struct Facts {
    /// Of all of this machine's interfaces.
    pub host_addresses: BTreeSet<Ipv4Addr>,
    /// The secrets that the running gateway has, by `Injection::id`.
    pub held: BTreeSet<String>,
    /// What the commands and files of `from` gave, by `Injection::id`.
    pub fetched: BTreeMap<String, String>,
    /// The variables of `environmentFiles`. One that names a secret is its value.
    pub from_files: BTreeMap<String, String>,
    pub reliances: Vec<Reliance>,
    /// Needed once a secret is live, a host has rules, or a login stays outside.
    pub authority: Option<Authority>,
    pub proxy: Option<Reach>,
    /// A supervisor can lead the gateway to the loopback. An export has none, and an engine's virtual machine needs none.
    pub has_loopback_relay: bool,
    /// The running gateway keeps its proxy and its secrets: this process may not have the variables that gave them.
    pub is_live_change: bool,
}

/// The folder of a project's records and dumps.
pub fn log_folder(hole_home: &str, project: &str) -> String {
    format!("{hole_home}/logs/{}", project_name(project))
}

/// Where a sandbox's gateway writes its verdicts.
pub fn record_folder(hole_home: &str, identity: &Identity) -> String {
    format!("{}/{RECORD_PREFIX}{}", log_folder(hole_home, &identity.project), identity.id)
}

/// The folder that a sandbox's gateway shares with the host.
pub fn exchange_folder(sandbox_folder: &str) -> String {
    format!("{sandbox_folder}/exchange")
}

pub(crate) fn bind(binding: &Binding, facts: &Facts, deployment: &mut Deployment) -> Result<(), Diagnostics> {
    let upstream = if facts.is_live_change { None } else { upstream::bind(binding, facts.proxy.as_ref(), deployment)? };
    let mut gateway = Delivery::new(Action::Filter(filter(binding, facts, upstream)));
    secrets::bind(binding, facts, &mut gateway, deployment)?;
    deployment.deliveries.insert(GATEWAY.to_owned(), gateway);

    let address = |number| Net::address(binding.subnets.sandbox, number);
    let has_sidecar = deployment.spec.containers.contains_key(SIDECAR);
    for (netlock, peer) in [(NETLOCK, SIDECAR_ADDRESS), (SIDECAR_NETLOCK, AGENT_ADDRESS)] {
        if deployment.spec.containers.contains_key(netlock) {
            let has_raw_sockets = binding.sandbox().own_kernel().is_some();
            let lock = Lock { router: address(ROUTER), peer: has_sidecar.then(|| address(peer)), has_raw_sockets };
            deployment.deliveries.insert(netlock.to_owned(), Delivery::new(Action::Lock(lock)));
        }
    }

    let record = record_folder(binding.hole_home, binding.identity);
    for (folder, target) in [(record, crate::pod::RECORD), (exchange_folder(binding.folder), EXCHANGE)] {
        deployment.folders.push(folder.clone().into());
        deployment.spec.container(GATEWAY).mounts.push(Mount::host(folder, target));
    }
    let refused = format!("{}/{REFUSED}", exchange_folder(binding.folder));
    deployment.files.insert(refused.clone().into(), REFUSED_HEADER.into());
    deployment.spec.container(AGENT).mounts.push(Mount::host(refused, format!("{FOLDER}/{REFUSED}")).read_only());
    deployment.warnings.extend(proxy::warning(binding.sandbox(), &deployment.user_environment));
    deployment.warnings.extend(offline_warning(binding));
    Ok(())
}

fn filter(binding: &Binding, facts: &Facts, upstream: Option<Upstream>) -> Filter {
    let egress = &binding.sandbox().egress;
    let is_outside =
        |address: &Ipv4Addr| !binding.is_in_cluster() && !address.is_loopback() && !egress.pool.contains(address);
    let host_addresses: Vec<_> = facts.host_addresses.iter().copied().filter(is_outside).collect();
    // Nothing else would keep it from the services of a cluster.
    let is_among_tenants = binding.is_in_cluster() && egress.mode == Mode::Unrestricted;
    Filter {
        bundle: binding.bundle.digest().to_owned(),
        pool: egress.pool,
        fenced: PRIVATE.into_iter().chain(SPECIAL).chain(CLOUDS_OWN).filter(|_| is_among_tenants).collect(),
        sandbox: binding.subnets.sandbox,
        egress: binding.subnets.egress,
        mtu: binding.sandbox().mtu.as_ref().map(|mtu| mtu.get()),
        host: binding.user.mapped_to_root.then(|| past_rootless_docker(&host_addresses)).flatten(),
        host_addresses,
        has_host_names: egress.host_rules().next().is_some(),
        has_loopback_relay: facts.has_loopback_relay,
        upstream,
        keeps_new_logins: (binding.sandbox().recipes.agent(binding.agent.as_str()))
            .is_none_or(|started| started.recipe.definition.oauth.is_some()),
        keeps_upstream: facts.is_live_change,
        secrets: live_secrets(binding, facts).iter().filter(|_| facts.authority.is_some()).map(|it| it.id()).collect(),
    }
}

/// What rootless Docker calls the host is only its own network namespace. Any real address leads on from there, unless
/// that namespace uses it too, as it may those of Docker's first pool.
pub fn past_rootless_docker(addresses: &[Ipv4Addr]) -> Option<Ipv4Addr> {
    let may_be_taken = |address: &Ipv4Addr| matches!(address.octets(), [172, 17..=31, ..] | [10, 0, 2, _]);
    addresses.iter().copied().filter(|address| !address.is_link_local()).min_by_key(may_be_taken)
}

/// Where on the loopback to find the service that the gateway `asked` for. Nowhere, if the gateway can reach it by
/// itself: a service may trust whoever comes from the loopback, and one that others can reach must not take the agent
/// for that.
pub fn on_loopback(asked: SocketAddr, listeners: &[SocketAddr]) -> Vec<SocketAddr> {
    let at = |address: IpAddr| Some(SocketAddr::new(address, asked.port())).filter(|it| listeners.contains(it));
    let is_in_reach = at(Ipv4Addr::UNSPECIFIED.into()).or(at(asked.ip())).is_some();
    [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        .into_iter()
        .filter(|_| !is_in_reach)
        .filter_map(at)
        .collect()
}

fn offline_warning(binding: &Binding) -> Option<Diagnostic> {
    let sandbox = binding.sandbox();
    let offline = sandbox.egress.offline_origin.as_ref()?;
    (sandbox.egress.mode == Mode::Offline && sandbox.egress.asked_unrestricted)
        .then(|| Diagnostic::warning("--unrestricted-network has no effect: the sandbox is offline").at(offline))
}
