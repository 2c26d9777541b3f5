//! The Docker sidecar: a rootless daemon behind the gateway, and its way to the shared image cache.

use super::Draft;
use super::gateway::netlock;
use crate::compose::{Mount, SIDECAR, Service, Volume, words};
use crate::sandbox::Sandbox;
use crate::settings::is_on;
use crate::value::Host;

/// Owns the sidecar's network namespace, as `netlock` does the agent's.
pub(crate) const SIDECAR_NETLOCK: &str = "docker-netlock";
/// The bundle folder of the cache's image.
pub(crate) const CACHE: &str = "cache";
const FOLDER: &str = "sidecar";
const DATA: &str = "docker-data";

pub(crate) fn is_enabled(sandbox: &Sandbox) -> bool {
    is_on(&sandbox.config.container.docker)
}

/// The cache opens all of Docker Hub and the gateway does not filter it, so it takes the very name
/// `docker.io`: neither one of Hub's own hosts nor a wider wildcard says that the user meant it.
pub(crate) fn uses_cache(sandbox: &Sandbox) -> bool {
    let config = &sandbox.config;
    let names_hub = config.network.allow.iter().any(|entry| {
        matches!(&entry.host, Host::Exact(name) | Host::Wildcard(name) if name.as_str() == "docker.io")
            && entry.ports.as_set().contains(&443)
    });
    is_enabled(sandbox) && !is_on(&config.network.offline) && (names_hub || config.run.unrestricted)
}

pub(crate) fn emit(sandbox: &Sandbox, draft: &mut Draft) {
    if !is_enabled(sandbox) {
        return;
    }
    draft.copy_template("sidecar/Dockerfile", "sidecar/Dockerfile");
    draft.copy_templates("sidecar/runtime", "sidecar/runtime");
    let mut service = daemon();
    if uses_cache(sandbox) {
        draft.copy_template("sidecar/hub.cfg", "sidecar/runtime/hub.cfg");
        draft.copy_templates(CACHE, CACHE);
        service.environment.insert("HOLE_MIRROR".into(), "${HOLE_SANDBOX_NET}.4:2374".into());
    }
    *draft.service(SIDECAR) = service;
    *draft.service(SIDECAR_NETLOCK) = netlock(4, Some(3));
    draft.compose.volumes.insert(DATA.into(), Volume::default());
}

/// Not `privileged`, which would give it the host's devices and let it change its own firewall.
fn daemon() -> Service {
    Service {
        user: "0:0".into(),
        network_mode: format!("service:{SIDECAR_NETLOCK}"),
        cap_drop: words(["ALL"]),
        // These are for the start script. The daemon has none outside its own user namespace.
        cap_add: words([
            // To hand the daemon's folders to its user.
            "CHOWN",
            "DAC_OVERRIDE",
            "FOWNER",
            // To become that user, and to map the ids of nested containers.
            "SETGID",
            "SETPCAP",
            "SETUID",
            // To mount the proc and sysfs that nested ones are measured against.
            "SYS_ADMIN",
            // To confine and to end the filter in front of the cache.
            "SYS_CHROOT",
            "KILL",
        ]),
        // The default profiles forbid the namespaces and mounts that containers are made of.
        security_opt: words(["seccomp=unconfined", "apparmor=unconfined"]),
        // The daemon's network leaves through a user-space stack, as ordinary connections.
        devices: words(["/dev/net/tun:/dev/net/tun"]),
        volumes: vec![
            Mount::bind("./sidecar/runtime", "/etc/hole").read_only(),
            Mount::volume(DATA, "/var/lib/docker"),
        ],
        ..Service::idle(FOLDER)
    }
}
