//! The gateway and netlock: their files, their services and the two networks.

mod proxy;
mod routes;
mod sets;

use minijinja::context;

use super::Draft;
use crate::bundle::sha256;
use crate::compose::{self, Attachment, Ipam, Mount, Network, Service, Strings, Subnet, words};
use crate::sandbox::Sandbox;
use crate::sandbox::egress::{Egress, Mode, PRIVATE, Rule, SPECIAL};
use crate::settings::is_on;

const FOLDER: &str = "gateway";
const SANDBOX_NET: &str = "${HOLE_SANDBOX_NET}";
const EGRESS_NET: &str = "${HOLE_EGRESS_NET}";

/// Addresses on the sandbox network. The gateway also takes the router's, once its rules are loaded.
const ROUTER: u8 = 1;
const GATEWAY: u8 = 2;
pub(crate) const AGENT_ADDRESS: u8 = 3;
pub(crate) const SIDECAR_ADDRESS: u8 = 4;

pub(crate) fn emit(sandbox: &Sandbox, draft: &mut Draft) {
    draft.copy_templates(FOLDER, FOLDER);
    firewall(sandbox, draft);
    routes::emit(&sandbox.egress, draft);
    proxy::emit(sandbox, draft);

    let has_sidecar = is_on(&sandbox.config.container.docker);
    let mut lock = netlock(AGENT_ADDRESS, has_sidecar.then_some(SIDECAR_ADDRESS));
    if has_sidecar {
        lock.extra_hosts.push(format!("{}:{SANDBOX_NET}.{SIDECAR_ADDRESS}", compose::SIDECAR));
    }
    *draft.service(compose::NETLOCK) = lock;
    *draft.service(compose::GATEWAY) = gateway();
    draft.compose.networks.insert(compose::SANDBOX_NETWORK.into(), sandbox_network());
    draft.compose.networks.insert(compose::EGRESS_NETWORK.into(), network(EGRESS_NET));
}

fn firewall(sandbox: &Sandbox, draft: &mut Draft) {
    let egress = &sandbox.egress;
    let unrestricted = egress.mode == Mode::Unrestricted;
    let entries: Vec<_> = filtering_rules(egress).map(spelled_out).collect();
    let host_entries: Vec<_> = egress.host_rules().map(spelled_out).collect();
    let policy = sha256(format!("{entries:?} {host_entries:?} {unrestricted} {}", egress.private_wildcards));
    let sets = sets::Sets::of(egress);
    let rules = context! {
        // Never 0, the mark of a connection that has not been judged.
        generation => format!("0x1{}", &policy[..7]),
        special => SPECIAL,
        private => PRIVATE,
        private_wildcards => egress.private_wildcards,
        host_ports => egress.host_ports(),
        addresses => sets.addresses,
        names => sets.names,
        wildcards => sets.wildcards,
        host_entries,
        unrestricted,
    };
    render(draft, "nftables.conf", rules);
    render(draft, "entries.txt", context! { unrestricted, entries, host_entries });
    render(draft, "options", context! { mtu => sandbox.config.network.mtu, host_names => host_names(egress) });
}

fn render(draft: &mut Draft, file: &str, context: minijinja::Value) {
    draft.render(&format!("{FOLDER}/{file}.j2"), &format!("{FOLDER}/{file}"), context);
}

/// The rules that have an effect: none without a filter, and none for a name that leads to the host.
fn filtering_rules(egress: &Egress) -> impl Iterator<Item = &Rule> {
    egress.rules().filter(|rule| egress.mode == Mode::Filtered && egress.host_rule(&rule.entry.host).is_none())
}

fn host_names(egress: &Egress) -> Vec<String> {
    egress.host_rules().map(|rule| rule.entry.host.to_string()).collect()
}

/// The entry with its ports, also where they are the default.
fn spelled_out(rule: &Rule) -> String {
    format!("{}:{}", rule.entry.host, rule.entry.ports)
}

fn strings<const N: usize>(pairs: [(&str, &str); N]) -> Strings {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

fn at(net: &str, address: u8) -> Attachment {
    Attachment { ipv4_address: format!("{net}.{address}"), ..Attachment::default() }
}

fn on_sandbox_network(address: u8) -> Service {
    Service {
        cap_drop: words(["ALL"]),
        // To load rules and routes, and to read the bundle, which is the user's alone.
        cap_add: words(["NET_ADMIN", "DAC_OVERRIDE"]),
        security_opt: words(["no-new-privileges"]),
        networks: [(compose::SANDBOX_NETWORK.into(), at(SANDBOX_NET, address))].into(),
        environment: strings([("HOLE_SANDBOX_NET", SANDBOX_NET)]),
        volumes: vec![Mount::bind(format!("./{FOLDER}"), "/etc/hole").read_only()],
        ..Service::idle(FOLDER)
    }
}

/// Owns a network namespace at `address` on the sandbox network, and locks it to the gateway and to `peer`.
pub(crate) fn netlock(address: u8, peer: Option<u8>) -> Service {
    let mut service = Service {
        entrypoint: words(["bash", "/etc/hole/netlock.sh", "hold"]),
        // Without it, Docker's resolver would ask from the host's side.
        dns: vec![format!("{SANDBOX_NET}.{ROUTER}")],
        ..on_sandbox_network(address)
    };
    service.environment.extend(peer.map(|peer| ("HOLE_PEER".into(), format!("{SANDBOX_NET}.{peer}"))));
    service
}

fn gateway() -> Service {
    let mut service = Service {
        entrypoint: words(["bash", "/etc/hole/start.sh", "run"]),
        // Without the second, the kernel sends one refusal a second, and other UDP clients wait in vain.
        sysctls: strings([("net.ipv4.ip_forward", "1"), ("net.ipv4.icmp_ratemask", "0")]),
        ..on_sandbox_network(GATEWAY)
    };
    // For daemons that listen on port 53, give up root, and are told to reload.
    service.cap_add.extend(words(["NET_BIND_SERVICE", "SETUID", "SETGID", "KILL"]));
    service.networks.insert(compose::EGRESS_NETWORK.into(), at(EGRESS_NET, GATEWAY));
    service.environment.insert("HOLE_EGRESS_NET".into(), EGRESS_NET.into());
    service.tmpfs.push("/run/gateway:mode=0755".into());
    service
}

fn network(net: &str) -> Network {
    let subnet = Subnet { subnet: format!("{net}.0/24"), gateway: format!("{net}.{ROUTER}") };
    Network { ipam: Some(Ipam { config: vec![subnet] }), ..Network::default() }
}

/// Its bridge has no address, so the host is not on it and routes nothing for it. `internal` would leave the host there.
fn sandbox_network() -> Network {
    let driver_opts = strings([
        ("com.docker.network.bridge.inhibit_ipv4", "true"),
        ("com.docker.network.bridge.enable_ip_masquerade", "false"),
    ]);
    Network { driver_opts, ..network(SANDBOX_NET) }
}
