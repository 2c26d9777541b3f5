//! Sends the key to the SSH agent's container, and only its socket to the agent's.

use super::{Facts, Remote, SSH, SSH_SOCKET_FOLDER};
use crate::bind::{Binding, Delivery, EngineKind, Launch, Parcel, Stage};
use crate::compose::AGENT;
use crate::diagnostic::Diagnostic;
use crate::settings::Ssh;
use crate::value::PathSpec;

pub(super) fn bind(binding: &Binding, key: &Ssh, facts: &Facts, launch: &mut Launch) {
    launch.environment.insert("SSH_AUTH_SOCK".into(), format!("{SSH_SOCKET_FOLDER}/agent.sock"));
    if let Some(private_key) = &facts.private_key {
        // Rootless Podman maps the user to root in this container, and to themselves in the agent's.
        let owner = if binding.engine == EngineKind::Podman { 0 } else { binding.user.uid };
        let load = Delivery::new(SSH, Stage::Seal, ["sh", "/etc/hole/load-key", "start", &owner.to_string()]);
        launch.deliveries.push(load.with("key", Parcel::private(private_key.clone())));
    }
    launch.deliver_to_agent("ssh/known_hosts", facts.known_hosts.clone());
    match (key, &facts.origin) {
        (Ssh::Key(file), origin) => {
            warn_if_mounted(binding, file, launch);
            if let Some(origin) = origin.as_ref().filter(|origin| origin.is_ssh()) {
                warn_if_denied(binding, origin, launch);
            }
        }
        (Ssh::DeployKey, Some(origin)) => {
            launch.notes.push(format!("a deploy key with write access to {origin}"));
            launch.deliver_to_agent("ssh/gitconfig", prefer_ssh(origin));
            warn_if_denied(binding, &origin.over_ssh(), launch);
        }
        (Ssh::DeployKey, None) => {}
    }
}

/// A deploy key is of no use to an HTTPS address.
fn prefer_ssh(origin: &Remote) -> String {
    if origin.is_ssh() {
        return String::new();
    }
    let quoted = |remote: &Remote| format!("\"{}\"", remote.to_string().replace('\\', "\\\\").replace('"', "\\\""));
    format!("[url {}]\n\tinsteadOf = {}\n", quoted(&origin.over_ssh()), quoted(origin))
}

fn warn_if_denied(binding: &Binding, remote: &Remote, launch: &mut Launch) {
    let (host, port) = (remote.host(), remote.port());
    if !host.parse().is_ok_and(|host| binding.sandbox().egress.permits(&host, port)) {
        let warning = Diagnostic::warning(format!("the sandbox has a key for {remote}, but may not reach that host"));
        launch.warnings.push(warning.hint(format!("to let it fetch and push, run `hole allow {host}:{port}`")));
    }
}

fn warn_if_mounted(binding: &Binding, file: &PathSpec, launch: &mut Launch) {
    let path = file.expand(&binding.expansion());
    let own = launch.compose.services.get(AGENT).into_iter().flat_map(|agent| &agent.volumes);
    let mut mounts = launch.workspace_mounts.iter().chain(own);
    if let Some(mount) = mounts.find(|mount| mount.kind == "bind" && path.starts_with(&mount.source)) {
        let warning = Diagnostic::warning(format!("the key {file} lies in {}, which is mounted", mount.source));
        launch.warnings.push(warning.hint("move the key elsewhere, so that the agent cannot read it"));
    }
}
