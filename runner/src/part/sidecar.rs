//! The life of the image cache: it runs while a sandbox uses it, and its images outlast it.

use std::path::PathBuf;

use anyhow::{Result, bail};
use hole_compiler::bind::sidecar::Cache;
use hole_compiler::bind::{Binding, HostFacts, label};

use super::{Part, Started};
use crate::engine::{Filter, Object};
use crate::sandbox::{self, Handle};
use crate::{store, ui};

/// Held while the cache is started or stopped, and while its users are counted.
const LOCK: &str = "cache";

pub struct Sidecar;

impl Part for Sidecar {
    fn prepare(&self, handle: &Handle, binding: &Binding, facts: &mut HostFacts) -> Result<()> {
        if Cache::is_used_by(binding) {
            let cache = Cache::of(binding.hole_home);
            let _lock = handle.home.lock(LOCK)?;
            let present = handle.engine.list(Object::Volume, &filter(handle))?;
            for volume in cache.volumes().iter().filter(|volume| !present.contains(volume)) {
                handle.engine.command(["volume", "create"]).args(cache.labels()).arg(volume).run()?;
            }
            facts.sidecar.has_cache = true;
        }
        Ok(())
    }

    fn sealed(&self, handle: &Handle, started: &Started) -> Result<()> {
        let cache = Cache::of(handle.home.as_str());
        let Some(arguments) = cache.run_arguments(started.binding, started.launch) else { return Ok(()) };
        let _lock = handle.home.lock(LOCK)?;
        store::write_derived(&claim(handle), "", 0o600)?;
        if let Err(error) = start(handle, &cache, &arguments) {
            handle.engine.remove(Object::Container, &filter(handle))?;
            ui::warn_of(&ui::hint(
                format_args!("the sandbox starts without the image cache, which failed: {error:#}"),
                "pulls from Docker Hub now work only if network.allow has Hub's own hosts, such as *.docker.io",
            ));
        }
        Ok(())
    }

    fn halted(&self, handle: &Handle) -> Result<()> {
        if !claim(handle).exists() {
            return Ok(());
        }
        let _lock = handle.home.lock(LOCK)?;
        let uses_it = |other: &Handle| {
            other.id() != handle.id() && other.engine.kind == handle.engine.kind && claim(other).exists()
        };
        if !sandbox::all(&handle.home).iter().any(|other| uses_it(other) && other.is_alive()) {
            handle.engine.kill(&filter(handle))?;
        }
        store::remove(&claim(handle))
    }
}

/// There while the sandbox uses the cache. It goes under the lock, so that of two sandboxes that
/// end together, one finds that it is the last.
fn claim(handle: &Handle) -> PathBuf {
    handle.folder().join("uses-cache")
}

fn filter(handle: &Handle) -> Filter {
    Filter::home(&handle.home).and(label::ROLE, Cache::ROLE)
}

fn start(handle: &Handle, cache: &Cache, arguments: &[String]) -> Result<()> {
    let engine = &handle.engine;
    if engine.running(&filter(handle))?.is_empty() {
        // Made afresh, it has today's image and certificates. What it has cached is in a volume.
        engine.remove(Object::Container, &filter(handle))?;
        engine.command(["run"]).args(arguments).run()?;
    }
    let Err(unready) = engine.command(["exec", &cache.container, "sh", "/etc/hole/ready.sh"]).run() else {
        return Ok(());
    };
    let logs = engine.command(["logs", &cache.container]).output()?;
    // A stack trace follows the reason.
    match String::from_utf8_lossy(&logs.stderr).lines().find(|line| !line.trim().is_empty()) {
        Some(reason) => bail!("{}", reason.trim_start_matches("panic: ")),
        None => Err(unready),
    }
}
