//! What the gateway needs to know of this machine and this run.

mod proxy;
mod secrets;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use itertools::Itertools;

pub use secrets::{Authority, Keys, live_secrets};

use super::{Binding, Delivery, EngineKind, Identity, Launch, Parcel, Stage, project_name};
use crate::compose::{GATEWAY, Mount, NETLOCK};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::sandbox::egress::Mode;

pub const RECORD_PREFIX: &str = "verdicts-";

#[derive(Clone, Default)]
pub struct Facts {
    /// Of all of this machine's interfaces.
    pub host_addresses: BTreeSet<Ipv4Addr>,
    /// The proxy that Docker's client sets in every container.
    pub engine_proxy: Option<String>,
    /// The secrets that the running gateway has, by `Injection::id`.
    pub held: BTreeSet<String>,
    /// Needed once a secret is live.
    pub authority: Option<Authority>,
}

/// The folder of a project's records and dumps.
pub fn log_folder(hole_home: &str, project: &str) -> String {
    format!("{hole_home}/logs/{}", project_name(project))
}

/// Where a sandbox's gateway writes its verdicts.
pub fn record_folder(hole_home: &str, identity: &Identity) -> String {
    format!("{}/{RECORD_PREFIX}{}", log_folder(hole_home, &identity.project), identity.id)
}

/// Puts the firewall of a service made by `emit::gateway::netlock` in force.
pub(crate) fn lock(service: &str) -> Delivery {
    Delivery::new(service, Stage::Seal, ["bash", "/etc/hole/netlock.sh"])
}

pub(crate) fn bind(binding: &Binding, facts: &Facts, launch: &mut Launch) -> Result<(), Diagnostics> {
    let machine = machine_file(binding, facts);
    let mut delivery = Delivery::new(GATEWAY, Stage::Seal, ["bash", "/etc/hole/start.sh", "apply"])
        .with("machine", Parcel::public(machine.clone()));
    secrets::bind(binding, facts, &mut delivery, launch)?;
    launch.deliveries.extend([delivery, lock(NETLOCK)]);

    // With this copy the gateway loads its rules while the other containers start.
    let machine_path = format!("{}/gateway-machine", binding.folder);
    launch.files.insert(machine_path.clone().into(), machine.into_bytes());
    let record = record_folder(binding.hole_home, binding.identity);
    launch.folders.push(record.clone().into());
    let gateway = launch.compose.service(GATEWAY);
    gateway.volumes.push(Mount::bind(machine_path, "/etc/hole-machine").read_only());
    gateway.volumes.push(Mount::bind(record, "/var/log/hole"));
    // Podman names the host by itself, and fails on this line where it cannot.
    if binding.engine == EngineKind::Docker {
        gateway.extra_hosts.push("host-gateway.hole:host-gateway".into());
    }

    let engine_proxy = facts.engine_proxy.as_ref().filter(|_| binding.engine == EngineKind::Docker);
    launch.warnings.extend(proxy::warning(binding.sandbox(), &launch.user_environment, engine_proxy));
    launch.warnings.extend(offline_warning(binding));
    Ok(())
}

/// Shell assignments for `start.sh`. No value in them can hold a quote.
fn machine_file(binding: &Binding, facts: &Facts) -> String {
    let pool = binding.sandbox().egress.pool;
    let addresses = facts.host_addresses.iter().filter(|it| !it.is_loopback() && !pool.contains(*it)).join(" ");
    let secrets = live_secrets(binding, facts).iter().filter(|_| facts.authority.is_some()).map(|it| it.id()).join(" ");
    format!("bundle='{}'\npool='{pool}'\nhost_addresses='{addresses}'\nsecrets='{secrets}'\n", binding.bundle.digest())
}

fn offline_warning(binding: &Binding) -> Option<Diagnostic> {
    let sandbox = binding.sandbox();
    let offline = sandbox.config.network.offline.as_ref()?;
    (sandbox.egress.mode == Mode::Offline && sandbox.config.run.unrestricted).then(|| {
        Diagnostic::warning("--unrestricted-network has no effect: the sandbox is offline").at(&offline.origin)
    })
}
