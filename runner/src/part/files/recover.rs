//! Hides or locks paths in a sandbox that is running.
//!
//! No engine can add a mount to a running container, so a short-lived one does it, by process id.
//! To the engine it has nothing to do with the sandbox's containers: neither waits for the other.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use hole_compiler::bind::files::{COVER_SCRIPT, Effect, MASK};
use hole_compiler::bind::label;
use itertools::Itertools;

use super::mounted::Mounted;
use crate::host;
use crate::sandbox::Handle;

const DEADLINE: Duration = Duration::from_secs(60);

/// The script holds a file descriptor for each.
const PATHS_PER_RUN: usize = 200;

const OPTIONS: [&str; 14] = [
    "--rm",
    "--pull=never",
    "--network=none",
    "--read-only",
    "--user=0",
    "--entrypoint=perl",
    // To find the sandbox's processes, to open their mount namespaces, and to mount there.
    "--pid=host",
    "--cap-drop=ALL",
    "--cap-add=SYS_PTRACE",
    "--cap-add=DAC_READ_SEARCH",
    "--cap-add=SYS_CHROOT",
    "--cap-add=SYS_ADMIN",
    // AppArmor and SELinux forbid that.
    "--security-opt=apparmor=unconfined",
    "--security-opt=label=disable",
];

pub fn cover(handle: &Handle, mounted: &Mounted, effect: Effect, paths: &[PathBuf]) -> Result<()> {
    let containers = mounted.services.iter().map(|service| handle.container(service));
    let inspect = handle.engine.command(["container", "inspect", "--format={{.State.Pid}}"]).args(containers);
    let listed = inspect.deadline(DEADLINE).run()?;
    ensure!(listed.lines().count() == mounted.services.len(), "the engine did not name the sandbox's processes");
    // A container that has stopped has the process 0, and reads nothing.
    let processes = listed.lines().filter(|pid| *pid != "0").join(",");
    if processes.is_empty() {
        return Ok(());
    }

    let mut labels = handle.instance.identity.labels(handle.home.as_str());
    labels.insert(label::ROLE.to_owned(), "cover".to_owned());
    let mut options: Vec<_> = labels.iter().map(|(name, value)| format!("--label={name}={value}")).collect();
    options.push(mount(&handle.bundle_folder().join(COVER_SCRIPT), "/cover.pl")?);
    options.push(mount(&handle.folder().join(MASK), &format!("/{MASK}"))?);
    let action = if effect == Effect::Hide { "hide" } else { "lock" };
    let targets: Vec<_> = paths.iter().flat_map(|path| mounted.targets(path)).collect();
    for targets in targets.chunks(PATHS_PER_RUN) {
        let run = handle.engine.command(["run"]).args(OPTIONS).args(&options);
        run.args([&mounted.image, "/cover.pl", action, &processes]).args(targets).deadline(DEADLINE).run()?;
    }
    Ok(())
}

/// One spelling cannot hold a colon, and the other no comma.
fn mount(source: &Path, target: &str) -> Result<String> {
    Ok(match host::text(source)? {
        source if source.contains(':') => format!("--mount=type=bind,readonly,source={source},target={target}"),
        source => format!("--volume={source}:{target}:ro"),
    })
}
