//! Every container that hole can start for a sandbox, and what it may do that a plain process may not.

use itertools::Itertools;
use serde::Serialize;

use crate::spec::{Capabilities, Container, Net, Networking, Privileges, Spec, Start, on_demand};
use crate::value::{PortMapping, Protocol};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Planned {
    pub name: String,
    /// When it starts, in words.
    pub starts: &'static str,
    /// Capabilities by name, and the rest in words. Empty if it has none.
    pub privileges: Vec<String>,
}

/// In the order in which they start.
pub fn of(spec: &Spec) -> Vec<Planned> {
    let in_order = spec.containers.iter().sorted_by_key(|(_, container)| container.start);
    let listed = in_order.map(|(name, container)| planned(name, container));
    // A running sandbox can be given any other port, and the relays of all ports have the same privileges.
    let [inner, outer] = on_demand::relays(PortMapping { host: 0, sandbox: 0, protocol: Protocol::Tcp }, None);
    listed.chain([planned("port-*-inner", &inner), planned("port-*-outer", &outer)]).collect()
}

fn planned(name: &str, container: &Container) -> Planned {
    let starts = match container.start {
        Start::AtOnce => "at the start",
        Start::BehindFilter => "once the filter is in force",
        Start::OnDemand => "when needed",
    };
    Planned { name: name.to_owned(), starts, privileges: privileges(container) }
}

fn privileges(container: &Container) -> Vec<String> {
    let Privileges { capabilities, can_rise, unconfined, devices } = &container.privileges;
    let mut words = match capabilities {
        Capabilities::Only(these) => these.iter().map(|name| name.to_string()).collect(),
        Capabilities::UsualWithout(these) => vec![format!("the usual capabilities but {}", these.join(" and "))],
    };
    words.extend(container.runtime.as_ref().map(|name| format!("the runtime {name}")));
    words.extend(can_rise.then(|| "setuid".to_owned()));
    words.extend(unconfined.iter().map(|profile| format!("no {profile} profile")));
    words.extend(devices.iter().map(|path| format!("the device {path}")));
    let is_unfiltered = match &container.network {
        Networking::None | Networking::Joins(_) => false,
        Networking::Unfiltered => true,
        Networking::Attached(attachment) => attachment.networks.contains_key(&Net::Egress),
    };
    words.extend(is_unfiltered.then(|| "an unfiltered network".to_owned()));
    words
}
