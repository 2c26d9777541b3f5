//! The containers that start only when a command or an event needs them.

use super::{
    Attachment, Container, Image, Mount, NETLOCK, Net, Networking, Privileges, Published, Start, WORKSPACE, strings,
    words,
};
use crate::value::{PortMapping, Protocol, RuntimeName};

pub const READER: &str = "reader";
pub const PROBE: &str = "probe";
/// The image cache's container, and the volume with its socket.
pub const CACHE: &str = "registry";
pub const CACHE_DATA: &str = "registry-data";
/// The bundle folder of the cache's image.
pub(crate) const CACHE_IMAGE: &str = "cache";
/// The role of all relays, and the volume with their sockets.
pub const RELAY: &str = "relay";
pub(crate) const RELAY_SOCKETS: &str = "relays";

const WORKSPACE_MOUNT: &str = "/hole-workspace";
const PROBE_MOUNT: &str = "/shared";

fn on_demand(program: Vec<String>) -> Container {
    Container { start: Start::OnDemand, program, user: "0:0".into(), read_only: true, ..Container::default() }
}

/// What a container does, for its label: its name, but for a relay.
pub fn role(name: &str) -> &str {
    if name.starts_with("port-") { RELAY } else { name }
}

/// Serves a `git fetch` from a private workspace. git obeys the repository's configuration, which the agent wrote. So
/// it never runs on the host, and here it has the agent's runtime, no network, no host folder and no way to change the
/// workspace.
pub fn reader(image: Image, runtime: Option<&RuntimeName>) -> Container {
    Container {
        image,
        runtime: runtime.cloned(),
        workdir: WORKSPACE_MOUNT.into(),
        // Root with this one capability reads the files whichever user the engine maps them to.
        privileges: Privileges::only(&["DAC_OVERRIDE"]),
        environment: strings([
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "safe.directory"),
            ("GIT_CONFIG_VALUE_0", "*"),
        ]),
        // For a link from the workspace's own path.
        read_only: false,
        mounts: vec![Mount::empty_volume(WORKSPACE, WORKSPACE_MOUNT).read_only()],
        ..on_demand(words(["git", "upload-pack", WORKSPACE_MOUNT]))
    }
}

/// The same, for a submodule of the workspace.
pub fn reader_of(reader: Container, folder: &str) -> Container {
    Container { program: words(["git", "upload-pack", &format!("{WORKSPACE_MOUNT}/{folder}")]), ..reader }
}

/// A reader that lists the unsaved work of a workspace which the agent sees at `path`.
pub fn examiner(reader: Container, path: &str) -> Container {
    with_script(reader, "unsaved", [path, ""])
}

/// A reader that sends the files in which such a workspace differs from the tree `start`.
pub fn comparer(reader: Container, path: &str, start: &str) -> Container {
    with_script(reader, "changes", [path, start])
}

fn with_script(reader: Container, name: &str, [first, second]: [&str; 2]) -> Container {
    let parts = ["reading", name].map(|it| hole_templates::file(&format!("workspace/{it}")).unwrap_or("exit 1\n"));
    // A filter that the agent configured may never end.
    Container {
        program: words(["timeout", "--signal=KILL", "240", "bash", "-c", &parts.concat(), name, first, second]),
        ..reader
    }
}

/// Lists a folder of the host as the engine sees it, for `hole doctor`.
pub fn probe(folder: &str) -> Container {
    Container {
        privileges: Privileges::only(&["DAC_OVERRIDE"]),
        mounts: vec![Mount::host(folder, PROBE_MOUNT).read_only()],
        ..on_demand(words(["ls", "-A", PROBE_MOUNT]))
    }
}

/// Prints the variables and files in which an image names its package sources.
pub fn source_lister(image: &str) -> Container {
    let script = "env | grep -iE '^(npm_config_[^=]*registry|pip_[^=]*index_url|uv_[^=]*index[^=]*|goproxy|rustup_[^=]*)='
        cd /etc
        for file in apt/sources.list apt/sources.list.d/*.list apt/sources.list.d/*.sources apt/mirrors/* apt/apt-mirrors.txt \\
            pip.conf uv/uv.toml npmrc /usr/etc/npmrc /usr/local/etc/npmrc; do
          [ ! -f \"$file\" ] || awk 1 \"$file\"
        done";
    Container { image: Image::Named(image.into()), ..on_demand(words(["sh", "-c", script])) }
}

/// Prints the versions that the recipes of an agent's image have installed.
pub fn version_lister(image: &str) -> Container {
    let script = "cd /usr/local/share/hole && grep -sH . */*/installed; true";
    Container { image: Image::Named(image.into()), ..on_demand(words(["sh", "-c", script])) }
}

/// Mounts the file view as a sandbox would, and ends, for `hole doctor`.
pub fn view_probe() -> Container {
    let mount = "exec 3<>/dev/fuse && mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hole /mnt";
    Container { privileges: Container::view().privileges, ..on_demand(words(["sh", "-c", mount])) }
}

/// The pull-through cache of one hole home. It joins no sandbox's network: sidecars reach it by a socket in a volume.
pub(crate) fn cache() -> Container {
    Container {
        image: Image::Built(CACHE_IMAGE.into()),
        // Its start script gives its folders to an unprivileged user, and becomes that user.
        privileges: Privileges::only(&["CHOWN", "SETUID", "SETGID"]),
        read_only: false,
        network: Networking::Unfiltered,
        mounts: vec![Mount::volume(CACHE, "/run/cache"), Mount::volume(CACHE_DATA, "/var/lib/docker-registry")],
        ..on_demand(words(["sh", "/etc/hole/start.sh"]))
    }
}

/// The names of a port's inner and outer relay.
pub fn relay_names(port: PortMapping) -> [String; 2] {
    ["inner", "outer"].map(|end| format!("{}-{end}", stem(port)))
}

/// A published port is a pair of relays joined by a socket in a volume: the inner on the sandbox's loopback, and the
/// outer on the egress network, which the engine publishes at `host`. So no firewall rule changes, and no connection
/// can start from inside.
pub fn relays(port: PortMapping, host: Option<u16>) -> [Container; 2] {
    // Each outer relay has an address of its own, and needs no privilege for this port.
    const OUTER_PORT: u16 = 10000;
    // A new volume takes the mode of the folder that it is mounted on, and anyone can write this one.
    const SOCKETS: &str = "/tmp";
    let (socket, target) = (format!("{SOCKETS}/{}", stem(port)), port.sandbox);
    let (listen, connect) = ("fork,unlink-early,backlog=1024", "retry=50,interval=0.1");
    let (patience, inner, outer) = match port.protocol {
        Protocol::Tcp => (
            // An answer may come long after the client has closed its own direction.
            "-t3600",
            // Some servers take `localhost` to mean ::1 alone, so both addresses are tried.
            [format!("UNIX-LISTEN:{socket},{listen}"), format!("TCP:localhost:{target},nodelay,ai-addrconfig=0")],
            [
                format!("TCP4-LISTEN:{OUTER_PORT},fork,reuseaddr,nodelay,backlog=1024"),
                format!("UNIX-CONNECT:{socket},{connect}"),
            ],
        ),
        // Nothing else ends an exchange of datagrams. Type 5 is SOCK_SEQPACKET, which keeps them apart.
        Protocol::Udp => (
            "-T120",
            [format!("UNIX-LISTEN:{socket},socktype=5,{listen}"), format!("UDP4:127.0.0.1:{target}")],
            [format!("UDP4-LISTEN:{OUTER_PORT},fork,reuseaddr"), format!("UNIX-CONNECT:{socket},socktype=5,{connect}")],
        ),
    };
    let relay = |[from, to]: [String; 2], network| Container {
        user: "65534:65534".into(),
        network,
        mounts: vec![Mount::volume(RELAY_SOCKETS, SOCKETS)],
        ..on_demand(words(["socat", "-b65536", patience, &from, &to]))
    };
    let published = Some(Published { host, container: OUTER_PORT, protocol: port.protocol });
    let outside = Attachment { networks: [(Net::Egress, None)].into(), published, ..Attachment::default() };
    [relay(inner, Networking::Joins(NETLOCK)), relay(outer, Networking::Attached(outside))]
}

fn stem(port: PortMapping) -> String {
    format!("port-{}-{}-{}", port.host, port.sandbox, port.protocol)
}
