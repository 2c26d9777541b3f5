//! The Docker sidecar: a rootless daemon behind the gateway, and its way to the shared image cache.

use super::Draft;
use super::gateway::netlock;
use crate::model::Sandbox;

use crate::spec::on_demand::{self, CACHE, CACHE_DATA, CACHE_IMAGE};
use crate::spec::{Container, Mount, Networking, Privileges, SIDECAR, SIDECAR_ADDRESS, SIDECAR_NETLOCK, Start};

const FOLDER: &str = "sidecar";
const DATA: &str = "docker-data";

pub(crate) fn emit(sandbox: &Sandbox, draft: &mut Draft) {
    let Some(docker) = &sandbox.docker else { return };
    draft.copy_template("sidecar/Dockerfile", "sidecar/Dockerfile");
    draft.copy_templates("sidecar/runtime", "sidecar/runtime");
    let mut daemon = daemon();
    if docker.uses_cache {
        draft.copy_templates(CACHE_IMAGE, CACHE_IMAGE);
        daemon.mounts.push(Mount::volume(CACHE, "/var/lib/hole/cache").read_only());
        draft.add_container(CACHE, on_demand::cache());
        draft.spec.volumes.extend([CACHE, CACHE_DATA].map(|key| (key.to_owned(), Default::default())));
    }
    draft.add_container(SIDECAR, daemon);
    draft.add_container(SIDECAR_NETLOCK, netlock(SIDECAR_ADDRESS, None));
    draft.spec.volumes.entry(DATA.into()).or_default();
}

/// Not `privileged`, which would give it the host's devices and let it change its own firewall.
fn daemon() -> Container {
    // These are for the start script. The daemon has none outside its own user namespace.
    let capabilities = &[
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
    ];
    let mounts = [Mount::bundled("sidecar/runtime", "/etc/hole"), Mount::volume(DATA, "/var/lib/docker")];
    Container {
        start: Start::BehindFilter,
        network: Networking::Joins(SIDECAR_NETLOCK),
        privileges: Privileges {
            // For newuidmap.
            can_rise: true,
            // The default profiles forbid the namespaces and mounts that containers are made of.
            unconfined: &["seccomp", "apparmor"],
            // The daemon's network leaves through a user-space stack, as ordinary connections.
            devices: &["/dev/net/tun"],
            ..Privileges::only(capabilities)
        },
        ..Container::guarded(FOLDER, mounts)
    }
}
