//! The volume of a private workspace, and the container that holds the SSH key.

use super::Draft;
use crate::model::Sandbox;
use crate::settings::Workspace;
use crate::spec::on_demand::{self, READER};
use crate::spec::{AGENT, Container, Mount, Privileges, SSH, WORKSPACE};

pub(crate) const SSH_SOCKET_FOLDER: &str = "/run/hole-ssh";

pub(crate) fn emit(sandbox: &Sandbox, draft: &mut Draft) {
    if sandbox.workspace != Workspace::Mounted {
        draft.spec.volumes.entry(WORKSPACE.into()).or_default();
        draft.add_container(READER, on_demand::reader(super::container::image(sandbox), sandbox.runtime.as_deref()));
        draft.copy_template("workspace/prepare-volume.sh", "agent/runtime/prepare.d/15-workspace.sh");
        draft.copy_template("workspace/clone", "agent/runtime/clone");
    }
    if sandbox.ssh.is_some() {
        ssh_agent(draft);
    }
}

fn ssh_agent(draft: &mut Draft) {
    draft.copy_templates("workspace/ssh", SSH);
    draft.copy_template("workspace/prepare-ssh.sh", "agent/runtime/prepare.d/60-ssh.sh");
    draft.spec.volumes.entry(SSH.into()).or_default();
    let socket = Mount::volume(SSH, SSH_SOCKET_FOLDER);
    // Read-only, so that the agent can connect to the socket but not put its own in its place.
    draft.spec.container(AGENT).mounts.push(socket.clone().read_only());
    let container = Container {
        read_only: true,
        // To give the socket to the sandbox's user, run ssh-agent as that user, and connect to it as root.
        privileges: Privileges::only(&["CHOWN", "SETUID", "DAC_OVERRIDE"]),
        ..Container::guarded(SSH, [Mount::bundled(SSH, "/etc/hole"), socket])
    };
    draft.add_container(SSH, container);
}
