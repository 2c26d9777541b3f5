//! The volume of a private workspace, and the container that holds the SSH key.

use super::Draft;
use crate::bind::workspace::{SSH, SSH_SOCKET_FOLDER, VOLUME};
use crate::compose::{AGENT, Mount, Service, Volume, words};
use crate::sandbox::Sandbox;
use crate::settings::Workspace;

pub(crate) fn emit(sandbox: &Sandbox, draft: &mut Draft) {
    let run = &sandbox.config.run;
    if run.workspace != Workspace::Mounted {
        draft.compose.volumes.insert(VOLUME.into(), Volume::default());
        draft.copy_template("workspace/prepare-volume.sh", "agent/runtime/prepare.d/15-workspace.sh");
        draft.copy_template("workspace/clone", "agent/runtime/clone");
    }
    if run.ssh.is_some() {
        ssh_agent(draft);
    }
}

fn ssh_agent(draft: &mut Draft) {
    draft.copy_templates("workspace/ssh", SSH);
    draft.copy_template("workspace/prepare-ssh.sh", "agent/runtime/prepare.d/60-ssh.sh");
    draft.compose.volumes.insert(SSH.into(), Volume::default());
    let socket = Mount::volume(SSH, SSH_SOCKET_FOLDER);
    // Read-only, so that the agent can connect to the socket but not put its own in its place.
    draft.service(AGENT).volumes.push(socket.clone().read_only());
    *draft.service(SSH) = Service {
        network_mode: "none".into(),
        read_only: true,
        cap_drop: words(["ALL"]),
        // To give the socket to the sandbox's user, run ssh-agent as that user, and connect to it as root.
        cap_add: words(["CHOWN", "SETUID", "DAC_OVERRIDE"]),
        security_opt: words(["no-new-privileges"]),
        volumes: vec![Mount::bind("./ssh", "/etc/hole").read_only(), socket],
        ..Service::idle(SSH)
    };
}
