//! The agent's container: its limits, its capabilities and the scripts that lead into it.

use super::Draft;
use crate::model::{self, Sandbox};
use crate::spec::{AGENT, Capabilities, Container, Image, Limits, Mount, NETLOCK, Networking, Privileges, Start};

const SCRIPTS: [&str; 8] = [
    "prepare",
    "prepare.d/05-surroundings.sh",
    "prepare.d/20-authorities.sh",
    "enter",
    "are-own",
    "authorities",
    "java-store",
    "sshd",
];

pub(crate) fn emit(sandbox: &Sandbox, draft: &mut Draft) {
    for script in SCRIPTS.map(|name| format!("agent/runtime/{name}")) {
        draft.copy_template(&script, &script);
    }
    let model::Limits { memory, memory_with_swap, processors, processes } = &sandbox.limits;
    let container = Container {
        start: start(sandbox),
        image: image(sandbox),
        runtime: sandbox.runtime.as_deref().cloned(),
        network: Networking::Joins(NETLOCK),
        privileges: Privileges {
            // NET_RAW would let root write packets past netlock's rules; MKNOD is of no use to an agent.
            capabilities: Capabilities::UsualWithout(&["NET_RAW", "MKNOD"]),
            can_rise: sandbox.no_root.is_none(),
            ..Privileges::default()
        },
        limits: Limits {
            memory: memory.as_deref().copied(),
            memory_with_swap: memory_with_swap.as_deref().copied(),
            processors: processors.as_deref().copied(),
            processes: processes.as_ref().map(|limit| limit.get()),
        },
        ..Container::guarded(AGENT, [Mount::bundled("agent/runtime", "/opt/hole")])
    };
    draft.add_container(AGENT, container);
}

/// A kernel of the agent's own takes over the interface as it finds it. So netlock must be done by then, and needs the
/// gateway's hardware address for that.
pub(super) fn start(sandbox: &Sandbox) -> Start {
    if sandbox.own_kernel().is_some() { Start::BehindFilter } else { Start::AtOnce }
}

pub(super) fn image(sandbox: &Sandbox) -> Image {
    sandbox.image.prebuilt.as_ref().map_or(Image::Built(AGENT.into()), |image| Image::Named(sandbox.pinned(image)))
}
