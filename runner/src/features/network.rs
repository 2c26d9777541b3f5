//! The gateway's side of the host: this machine's addresses, the run's authority, and the record of verdicts.

mod authority;
pub mod gist;
mod loopback;
pub mod proxy;
pub mod record;
mod relay;
pub mod report;
mod sources;

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use hole_compiler::bind::network::{Authority, Facts, Writable, exchange_folder, live_secrets, needs_authority};
use hole_compiler::bind::{self, Binding, HostFacts};
use hole_compiler::delivery::Route;
use hole_compiler::spec::{GATEWAY, NETLOCK};
use serde::{Deserialize, Serialize};

use super::{Bound, Feature};
use crate::instance::{Instance, Watch};
use crate::store::{self, Home, Stored};

pub struct Network;

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// What a running gateway has in its memory, so that a process without the values can change its rules.
#[derive(Serialize, Deserialize)]
struct Held {
    /// Names, never values.
    secrets: BTreeSet<String>,
    certificate: String,
}

impl Stored for Held {
    const WHAT: &'static str = "list of the gateway's secrets";
    const REPAIR: &'static str = "stop the sandbox with `hole stop`, and start it again";
}

fn held_path(sandbox_folder: &Path) -> PathBuf {
    sandbox_folder.join("gateway-secrets.json")
}

/// What the supervisor does for a running gateway. With nothing to do, there is no such file.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Chores {
    /// Of the bundle, which says what is to be renewed.
    digest: String,
    /// Set if any secret is.
    writable: Option<Writable>,
    /// Of a proxy on this machine's loopback.
    relayed: Vec<SocketAddr>,
    /// Those at which the gateway may ask for a service there.
    #[serde(default)]
    host_ports: BTreeSet<u16>,
}

impl Stored for Chores {
    const WHAT: &'static str = "list of the gateway's needs";
    const REPAIR: &'static str = "stop the sandbox with `hole stop`, and start it again";
}

fn chores_path(instance: &Instance) -> PathBuf {
    instance.folder().join("gateway-chores.json")
}

/// Adds what any gateway needs to start, be it hole's or an export's.
pub fn equip(binding: &Binding, facts: &mut Facts) -> Result<()> {
    facts.proxy = proxy::find(binding.sandbox(), &binding.own_expansion())?.map(|(_, reach)| reach);
    if facts.authority.is_none() && needs_authority(binding, facts) {
        facts.authority = Some(authority::create().context("cannot make this run's certificate authority")?);
    }
    Ok(())
}

impl Feature for Network {
    fn survey(&self, _home: &Home, binding: &Binding, facts: &mut HostFacts) -> Result<()> {
        let facts = &mut facts.network;
        facts.host_addresses = host_addresses()?;
        facts.has_loopback_relay = cfg!(target_os = "linux");
        if let Some(held) = Held::load(&held_path(Path::new(binding.folder)))? {
            facts.held = held.secrets;
            facts.authority = Some(Authority { certificate: held.certificate, key: None });
        }
        Ok(())
    }

    fn prepare(&self, instance: &Instance, binding: &Binding, facts: &mut HostFacts) -> Result<()> {
        if !instance.is_running() {
            (facts.network.held, facts.network.authority) = Default::default();
            store::remove(&held_path(&instance.folder()))?;
            report::begin(instance);
        }
        let injections = &binding.sandbox().egress.injections;
        if injections.iter().any(|it| it.secret.from.is_some()) {
            let writable = Writable::of(binding, &bind::bind(binding, facts)?);
            for injection in injections {
                let value = sources::fetch(injection, &binding.own_expansion(), &writable)?;
                facts.network.fetched.extend(value.map(|value| (injection.id(), value)));
            }
        }
        equip(binding, &mut facts.network)
    }

    fn bound(&self, instance: &Instance, bound: &Bound) -> Result<()> {
        let facts = &bound.facts.network;
        let mut sources = bound.binding.sandbox().egress.injections.iter().filter_map(|it| it.secret.from.as_ref());
        let writable = sources.any(|it| it.refresh.is_some()).then(|| Writable::of(bound.binding, bound.deployment));
        let relayed = facts.proxy.iter().filter(|it| it.route == Route::Relay).flat_map(|it| it.addresses.clone());
        let host_ports =
            if facts.has_loopback_relay { bound.binding.sandbox().egress.host_ports() } else { BTreeSet::new() };
        match (Chores {
            digest: bound.binding.bundle.digest().to_owned(),
            writable,
            relayed: relayed.collect(),
            host_ports,
        }) {
            Chores { writable: None, relayed, host_ports, .. } if relayed.is_empty() && host_ports.is_empty() => {
                store::remove(&chores_path(instance))?
            }
            chores => chores.save(&chores_path(instance))?,
        }
        let Some(authority) = &facts.authority else { return Ok(()) };
        let secrets = live_secrets(bound.binding, facts).iter().map(|it| it.id()).collect();
        Held { secrets, certificate: authority.certificate.clone() }.save(&held_path(&instance.folder()))
    }

    fn watch(&self, instance: &Instance, watch: &Watch) -> Result<()> {
        let (mut chores, mut renewals) = (Chores::default(), sources::Renewals::default());
        let mut relayed: Option<Arc<Mutex<Vec<SocketAddr>>>> = None;
        let (folder, mut serves_loopback) = (exchange_folder(&instance.site().folder), false);
        loop {
            // Entering a kept sandbox may change them.
            let now = Chores::load(&chores_path(instance))?.unwrap_or_default();
            if now != chores {
                chores = now;
                if relayed.is_none() && !chores.relayed.is_empty() {
                    proxy::relay(folder.as_ref(), relayed.insert(Arc::default()).clone())?;
                }
                relayed
                    .iter()
                    .for_each(|it| it.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&chores.relayed));
                if !serves_loopback && !chores.host_ports.is_empty() {
                    let path = chores_path(instance);
                    let is_listed =
                        move |port| Chores::load(&path).ok().flatten().is_some_and(|it| it.host_ports.contains(&port));
                    loopback::relay(folder.as_ref(), is_listed)?;
                    serves_loopback = true;
                }
                if chores.writable.is_some() {
                    renewals = sources::Renewals::new(instance)?;
                }
            }
            watch.ready();
            chores.writable.iter().for_each(|writable| renewals.renew_due(instance, watch, writable));
            if !watch.wait(LOOK_EVERY) {
                return Ok(());
            }
        }
    }

    fn lost(&self, instance: &Instance, container: &str) {
        if [GATEWAY, NETLOCK].contains(&container) {
            report::tell_of_loss(instance, container);
        }
    }

    fn finished(&self, instance: &Instance) -> Result<()> {
        report::tell(instance)
    }

    fn halted(&self, instance: &Instance) -> Result<()> {
        store::remove(&held_path(&instance.folder()))?;
        record::expire(&instance.home);
        report::dump(instance).map(drop)
    }
}

fn host_addresses() -> Result<BTreeSet<Ipv4Addr>> {
    let interfaces = nix::ifaddrs::getifaddrs().context("cannot list this machine's addresses")?;
    Ok(interfaces.filter_map(|it| Some(it.address?.as_sockaddr_in()?.ip())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_formats_are_read() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1");
        assert!(Held::load(&held_path(&fixtures)).unwrap().unwrap().secrets.contains("TOKEN"));
        let position = hole_compiler::pod::Position::load(&fixtures.join("gateway-told.json")).unwrap().unwrap();
        assert_eq!(position.offset, 345);
    }
}
