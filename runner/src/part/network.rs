//! The gateway's side of the host: this machine's addresses, the run's authority, and the record of verdicts.

mod authority;
pub mod record;
mod report;
mod watcher;

use std::collections::BTreeSet;
use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::bind::network::{Authority, live_secrets};
use hole_compiler::bind::{Binding, HostFacts};
use serde::{Deserialize, Serialize};

use super::{Part, Started};
use crate::host;
use crate::sandbox::{Handle, Watch};
use crate::store::{self, Home, Stored};

pub struct Network;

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

impl Part for Network {
    fn survey(&self, _home: &Home, binding: &Binding, facts: &mut HostFacts) -> Result<()> {
        let facts = &mut facts.network;
        facts.host_addresses = host_addresses()?;
        facts.engine_proxy = docker_proxy();
        if let Some(held) = Held::load(&held_path(Path::new(binding.folder)))? {
            facts.held = held.secrets;
            facts.authority = Some(Authority { certificate: held.certificate, keys: None });
        }
        Ok(())
    }

    fn prepare(&self, handle: &Handle, binding: &Binding, facts: &mut HostFacts) -> Result<()> {
        let facts = &mut facts.network;
        if !handle.is_running() {
            (facts.held, facts.authority) = Default::default();
            store::remove(&held_path(&handle.folder()))?;
            report::begin(handle);
        }
        let live = live_secrets(binding, facts);
        if facts.authority.is_none() && !live.is_empty() {
            let hosts = live.iter().flat_map(|it| &it.secret.hosts).map(ToString::to_string).collect();
            facts.authority = Some(authority::create(hosts).context("cannot make this run's certificate authority")?);
        }
        Ok(())
    }

    fn sealed(&self, handle: &Handle, started: &Started) -> Result<()> {
        let facts = &started.facts.network;
        let Some(authority) = &facts.authority else { return Ok(()) };
        let secrets = live_secrets(started.binding, facts).iter().map(|it| it.id()).collect();
        Held { secrets, certificate: authority.certificate.clone() }.save(&held_path(&handle.folder()))
    }

    fn watch(&self, handle: &Handle, watch: &Watch) -> Result<()> {
        watch.ready();
        watcher::watch(handle, watch)
    }

    fn finished(&self, handle: &Handle) -> Result<()> {
        report::tell(handle)
    }

    fn halted(&self, handle: &Handle) -> Result<()> {
        store::remove(&held_path(&handle.folder()))?;
        record::expire(&handle.home);
        report::dump(handle).map(drop)
    }
}

fn host_addresses() -> Result<BTreeSet<Ipv4Addr>> {
    let interfaces = nix::ifaddrs::getifaddrs().context("cannot list this machine's addresses")?;
    Ok(interfaces.filter_map(|it| Some(it.address?.as_sockaddr_in()?.ip())).collect())
}

fn docker_proxy() -> Option<String> {
    let folder = std::env::var_os("DOCKER_CONFIG").map(PathBuf::from);
    let folder = folder.or_else(|| Some(host::home_folder().ok()?.join(".docker")))?;
    let config: serde_json::Value = serde_json::from_slice(&fs::read(folder.join("config.json")).ok()?).ok()?;
    let engines = config["proxies"].as_object()?.values();
    let mut proxies = engines.flat_map(|it| ["httpsProxy", "httpProxy", "allProxy"].map(|key| it[key].as_str()));
    proxies.find_map(|url| url.filter(|url| !url.is_empty()).map(str::to_owned))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_formats_are_read() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1");
        assert!(Held::load(&held_path(&fixtures)).unwrap().unwrap().secrets.contains("TOKEN"));
        let position = record::Position::load(&fixtures.join("gateway-told.json")).unwrap().unwrap();
        assert_eq!(position.offset, 345);
    }
}
