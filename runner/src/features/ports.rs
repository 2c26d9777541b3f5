//! Keeps a sandbox's relays in step with the ports that its settings and `hole expose` ask for.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use hole_compiler::diagnostic::{Diagnostic, Severity};
use hole_compiler::review::policy;
use hole_compiler::spec::on_demand::RELAY;
use hole_compiler::value::{PortMapping, Protocol};
use serde::{Deserialize, Serialize};

use super::{Bound, Feature};
use crate::engine::Object;
use crate::instance::{Instance, Life, Phase};
use crate::store::Stored;
use crate::ui;

/// A port that can be reached now.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Published {
    pub host_port: u16,
    pub sandbox_port: u16,
    pub protocol: Protocol,
    /// Differs from `host_port` if it was taken.
    pub asked_host_port: u16,
}

impl Published {
    fn asked(&self) -> PortMapping {
        PortMapping { host: self.asked_host_port, sandbox: self.sandbox_port, protocol: self.protocol }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.host_port)
    }
}

impl Display for Published {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}->{}/{}", self.host_port, self.sandbox_port, self.protocol)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// What `hole expose` added. It lasts as long as the sandbox.
    exposed: BTreeSet<PortMapping>,
    published: Vec<Published>,
}

impl Stored for Record {
    const WHAT: &'static str = "record of published ports";
    const REPAIR: &'static str = "stop the sandbox and delete the file; then repeat any `hole expose`";
}

fn record_path(instance: &Instance) -> PathBuf {
    instance.folder().join("ports.json")
}

pub struct Ports;

impl Feature for Ports {
    fn started(&self, instance: &Instance, bound: &Bound) -> Result<()> {
        let mut wanted: BTreeSet<_> = bound.binding.sandbox().ports.iter().map(|it| it.value).collect();
        if wanted.is_empty() && !record_path(instance).exists() {
            return Ok(());
        }
        let mut table = Table::open(instance)?;
        // A policy may have come since `hole expose`.
        let policies =
            if table.record.exposed.is_empty() { Vec::new() } else { instance.policies(&Default::default())? };
        for port in &table.record.exposed {
            match policy::of_port(&policies, *port).first() {
                Some(breach) => ui::warnings([&Diagnostic { severity: Severity::Warning, ..breach.to_error() }]),
                None => drop(wanted.insert(*port)),
            }
        }
        for port in table.record.published.clone().iter().map(Published::asked).filter(|it| !wanted.contains(it)) {
            table.withdraw(port)?;
        }
        for port in wanted {
            let published = table.publish(port)?;
            ui::say(format_args!("hole: port {}/{} is at {}", port.sandbox, port.protocol, published.address()));
        }
        Ok(())
    }

    /// Relays do not outlast a halt: the next start makes new ones, on the ports that are free then.
    fn halted(&self, instance: &Instance) -> Result<()> {
        if !record_path(instance).exists() {
            return Ok(());
        }
        let mut table = Table::open(instance)?;
        instance.engine.remove(Object::Container, &instance.with_role(RELAY))?;
        table.record.published.clear();
        table.save()
    }
}

pub fn live(instance: &Instance) -> Result<Vec<Published>> {
    let record = if instance.is_running() { Record::load(&record_path(instance))? } else { None };
    Ok(record.unwrap_or_default().published)
}

/// Under the sandbox's lock, so that a halt either is seen here or removes what is made here.
pub fn expose(Life { instance, .. }: &Life, port: PortMapping) -> Result<Published> {
    instance.require_running()?;
    let mut table = Table::open(instance)?;
    let published = table.publish(port)?;
    table.record.exposed.insert(port);
    table.save().map(|()| published)
}

pub fn unexpose(Life { instance, .. }: &Life, port: PortMapping) -> Result<()> {
    if instance.phase() != Phase::Halted {
        instance.require_running()?;
    }
    let mut table = Table::open(instance)?;
    if instance.bundle()?.sandbox().ports.iter().any(|it| it.value == port) {
        let fix = "take it out of network.ports or --publish, and apply again";
        return Err(ui::hint(format_args!("the settings of the sandbox {} publish {port}", instance.id()), fix));
    }
    if !table.record.exposed.remove(&port) {
        let exposed: Vec<_> = table.record.exposed.iter().map(PortMapping::to_string).collect();
        bail!("the sandbox {} does not expose {port}; it exposes [{}]", instance.id(), exposed.join(", "));
    }
    table.withdraw(port)
}

/// A sandbox's record. Its phase or its lock keeps other processes from changing it.
struct Table<'a> {
    instance: &'a Instance,
    record: Record,
}

impl<'a> Table<'a> {
    fn open(instance: &'a Instance) -> Result<Self> {
        Ok(Self { instance, record: Record::load(&record_path(instance))?.unwrap_or_default() })
    }

    fn save(&self) -> Result<()> {
        self.record.save(&record_path(self.instance))
    }

    fn publish(&mut self, port: PortMapping) -> Result<Published> {
        if let Some(published) = self.record.published.iter().find(|it| it.asked() == port) {
            return Ok(*published);
        }
        if let Some(runtime) = self.instance.bundle()?.sandbox().own_kernel() {
            let fix = "forward it over SSH instead: see `hole ssh-config`";
            return Err(ui::hint(
                format_args!("cannot publish {port}: the runtime `{runtime}` has a loopback of its own"),
                fix,
            ));
        }
        // From here on, a halt knows that there may be relays to remove.
        self.save()?;
        let host_port = self
            .instance
            .engine
            .publish(&self.instance.site(), port)
            .with_context(|| format!("cannot publish the port {port}"))?;
        if host_port != port.host {
            ui::warn(format_args!("the host's port {} cannot be had, so {host_port} takes its place", port.host));
        }
        let published =
            Published { host_port, sandbox_port: port.sandbox, protocol: port.protocol, asked_host_port: port.host };
        self.record.published.push(published);
        self.save().map(|()| published)
    }

    fn withdraw(&mut self, port: PortMapping) -> Result<()> {
        self.instance.engine.withdraw(&self.instance.site(), port)?;
        self.record.published.retain(|it| it.asked() != port);
        self.save()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_is_read() {
        let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1/ports.json");
        let record = Record::load(fixture.as_ref()).unwrap().unwrap();
        assert!(record.exposed.contains(&"53/udp".parse().unwrap()));
        assert!(record.exposed.contains(&record.published[0].asked()));
        assert_eq!(record.published[0].to_string(), "32768->5432/tcp");
    }
}
