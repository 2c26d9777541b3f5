//! A filtered build: its commands run in a netlock's network namespace, behind a gateway of their own.

use std::net::Ipv4Addr;

use itertools::Itertools;

use super::{Binding, Deployment, EngineKind, network};
use crate::delivery::Action;
use crate::diagnostic::Diagnostics;
use crate::spec::{GATEWAY, NETLOCK, Net, ROUTER, Start};
use crate::value::AllowEntry;

/// Under its usual name Podman would give it a user namespace below the build's, in which a build has every capability.
pub const BUILD_NETLOCK: &str = "build-netlock";
/// The build argument without which a Dockerfile that has `build.allow` stops.
pub const IS_FILTERED: &str = "HOLE_BUILD_IS_FILTERED";

/// The package sources in what `on_demand::source_lister` printed.
pub fn package_sources(listing: &str) -> Vec<AllowEntry> {
    let lines = listing.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let words =
        lines.flat_map(|line| line.split(" #").next().unwrap_or(line).split([' ', '\t', ',', '|', '=', '"', '\'']));
    let urls =
        words.filter_map(|word| ["https://", "http://"].iter().find_map(|it| word.find(it)).map(|at| &word[at..]));
    urls.filter_map(AllowEntry::from_url).sorted().dedup().collect()
}

/// The gateway and netlock alone, of a bundle from `Bundle::for_build`.
pub fn filter(binding: &Binding, facts: &network::Facts) -> Result<Deployment, Diagnostics> {
    let mut deployment = Deployment::new(binding);
    network::bind(binding, facts, &mut deployment)?;
    let netlock = deployment.spec.containers.remove(NETLOCK).zip(deployment.deliveries.remove(NETLOCK));
    deployment.spec.containers.retain(|name, _| name == GATEWAY);
    deployment.spec.volumes.clear();
    if let Some((mut container, mut delivery)) = netlock {
        // Docker cannot take NET_RAW from a build.
        if let (EngineKind::Docker, Action::Lock(lock)) = (binding.engine, &mut delivery.action) {
            (lock.has_raw_sockets, container.start) = (true, Start::BehindFilter);
        }
        deployment.spec.containers.insert(BUILD_NETLOCK.to_owned(), container);
        deployment.deliveries.insert(BUILD_NETLOCK.to_owned(), delivery);
    }
    Ok(deployment)
}

/// Where the build's commands look names up.
pub fn resolver(deployment: &Deployment) -> Ipv4Addr {
    Net::address(deployment.site.subnets.sandbox, ROUTER)
}
