//! The gateway and netlock: their files and their containers.

mod routes;
mod rules;
mod sets;

use minijinja::context;
use serde_json::json;

use super::Draft;
use crate::hash::sha256;
use crate::matcher::{PRIVATE, SPECIAL};
use crate::model::Sandbox;
use crate::model::egress::{Egress, Mode, Rule};

use crate::spec::{
    AGENT_ADDRESS, Attachment, Container, GATEWAY, GATEWAY_ADDRESS, GUARD, Mount, NETLOCK, Net, Networking, Privileges,
    SIDECAR, SIDECAR_ADDRESS, strings, words,
};

const FOLDER: &str = "gateway";

pub(crate) fn emit(sandbox: &Sandbox, draft: &mut Draft) {
    draft.copy_templates(FOLDER, FOLDER);
    let closed_names = routes::emit(&sandbox.egress, draft);
    firewall(&sandbox.egress, &closed_names, draft);
    rules::emit(sandbox, draft);

    let has_sidecar = sandbox.docker.is_some();
    let netlock = netlock(AGENT_ADDRESS, has_sidecar.then_some((SIDECAR, SIDECAR_ADDRESS)));
    draft.add_container(NETLOCK, Container { start: super::container::start(sandbox), ..netlock });
    draft.add_container(GATEWAY, gateway());
}

fn firewall(egress: &Egress, closed_names: &[sets::Closing], draft: &mut Draft) {
    let unrestricted = egress.mode == Mode::Unrestricted;
    let entries: Vec<_> = filtering_rules(egress).map(spelled_out).collect();
    let host_entries: Vec<_> = egress.host_rules().map(spelled_out).collect();
    let restrictions = json!([egress.matcher.deny, egress.matcher.limits, egress.private_wildcards]);
    let policy = sha256(format!("{entries:?} {host_entries:?} {unrestricted} {restrictions}"));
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
        closed_addresses => sets::Closing::of_addresses(egress),
        restricts_names => egress.matcher.restricts_names(),
        closed_names,
        host_entries,
        unrestricted,
    };
    draft.render(&format!("{FOLDER}/nftables.conf.j2"), &format!("{FOLDER}/nftables.conf"), rules);
}

/// The rules that have an effect: none without a filter, and none for a name that leads to the host.
fn filtering_rules(egress: &Egress) -> impl Iterator<Item = &Rule> {
    egress.rules().filter(|rule| egress.mode == Mode::Filtered && egress.host_rule(&rule.entry.host).is_none())
}

/// The entry with its ports, also where they are the default.
fn spelled_out(rule: &Rule) -> String {
    format!("{}:{}", rule.entry.host, rule.entry.ports)
}

/// Owns a network namespace at `address` on the sandbox network, in which `peer` has a name.
pub(super) fn netlock(address: u8, peer: Option<(&'static str, u8)>) -> Container {
    let networks = [(Net::Sandbox, Some(address))].into();
    let names = peer.into_iter().collect();
    Container {
        // To load rules and routes, and to read the bundle, which is the user's alone.
        privileges: Privileges::only(&["NET_ADMIN", "DAC_OVERRIDE"]),
        network: Networking::Attached(Attachment {
            networks,
            names,
            resolves_at_router: true,
            ..Attachment::default()
        }),
        ..Container::guarded(FOLDER, [Mount::bundled(FOLDER, "/etc/hole")])
    }
}

fn gateway() -> Container {
    let networks = Net::ALL.map(|net| (net, Some(GATEWAY_ADDRESS))).into();
    let mut container = Container {
        program: words([GUARD, "gateway"]),
        // Also for daemons that listen on port 53, give up root, and are told to stop.
        privileges: Privileges::only(&["NET_ADMIN", "DAC_OVERRIDE", "NET_BIND_SERVICE", "SETUID", "SETGID", "KILL"]),
        // Without the second, the kernel sends one refusal a second, and other UDP clients wait in vain.
        sysctls: strings([("net.ipv4.ip_forward", "1"), ("net.ipv4.icmp_ratemask", "0")]),
        network: Networking::Attached(Attachment { networks, finds_host: true, ..Attachment::default() }),
        ..Container::guarded(FOLDER, [Mount::bundled(FOLDER, "/etc/hole")])
    };
    container.tmpfs.insert("/run/gateway".into(), "mode=0755".into());
    container
}
