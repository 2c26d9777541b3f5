//! Published ports. Each is a pair of relays joined by a socket in a volume: one on the egress network,
//! which the engine publishes, and one on the sandbox's loopback. So no firewall rule changes, and
//! no connection can start from inside.

use std::collections::BTreeSet;

use super::{Binding, EngineKind, Identity, Launch, label};
use crate::compose::{
    self, Attachment, Dependency, EGRESS_NETWORK, GATEWAY, Mount, NETLOCK, Port, Service, Volume, words,
};
use crate::diagnostic::Diagnostics;
use crate::value::{PortMapping, Protocol};

/// The label that marks the containers of all relays.
pub const ROLE: &str = "relay";
const LOOPBACK: &str = "127.0.0.1";
const VOLUME: &str = "relays";
/// A new volume takes the mode of the folder that it is mounted on, and anyone can write this one.
const SOCKETS: &str = "/tmp";
const NOBODY: &str = "65534:65534";

#[derive(Clone, Default)]
pub struct Facts {
    /// The runner starts the relays itself, so that it can change them and avoid ports that are taken.
    /// In an export, Compose starts them.
    pub started_by_runner: bool,
}

/// The ports that the settings and flags publish.
pub fn configured(binding: &Binding) -> BTreeSet<PortMapping> {
    binding.sandbox().config.network.ports.iter().map(|port| port.value).collect()
}

pub(crate) fn bind(binding: &Binding, facts: &Facts, launch: &mut Launch) -> Result<(), Diagnostics> {
    if facts.started_by_runner {
        return Ok(());
    }
    let image = launch.variables.get(&compose::image_variable(GATEWAY)).cloned().unwrap_or_default();
    for port in configured(binding) {
        let relay = |end: End| Service {
            image: image.clone(),
            pull_policy: "never".into(),
            entrypoint: words(["socat"]),
            command: end.socat_arguments(port),
            user: NOBODY.into(),
            read_only: true,
            cap_drop: words(["ALL"]),
            volumes: vec![Mount::volume(VOLUME, SOCKETS)],
            stop_signal: "SIGKILL".into(),
            ..Service::default()
        };
        let published = Port {
            host_ip: LOOPBACK.into(),
            published: port.host.to_string(),
            target: OUTER_PORT,
            protocol: port.protocol.to_string(),
        };
        let networks = [(EGRESS_NETWORK.to_owned(), Attachment::default())].into();
        // Started first, it would be given the address that the gateway asks for.
        let depends_on = [(GATEWAY.to_owned(), Dependency { condition: "service_started".into() })].into();
        *launch.compose.service(&End::Inner.service(port)) =
            Service { network_mode: format!("service:{NETLOCK}"), ..relay(End::Inner) };
        *launch.compose.service(&End::Outer.service(port)) =
            Service { networks, depends_on, ports: vec![published], ..relay(End::Outer) };
        launch.compose.volumes.insert(VOLUME.into(), Volume::default());
    }
    Ok(())
}

/// What an outer relay listens on. Each has an address of its own, and needs no privilege for this port.
const OUTER_PORT: u16 = 10000;

#[derive(Clone, Copy)]
enum End {
    Inner,
    Outer,
}

impl End {
    fn service(self, port: PortMapping) -> String {
        let end = match self {
            Self::Inner => "inner",
            Self::Outer => "outer",
        };
        format!("{}-{end}", stem(port))
    }

    fn socat_arguments(self, port: PortMapping) -> Vec<String> {
        let (socket, target) = (format!("{SOCKETS}/{}", stem(port)), port.sandbox);
        let (listen, connect) = ("fork,unlink-early,backlog=1024", "retry=50,interval=0.1");
        let (from, to) = match (self, port.protocol) {
            (Self::Outer, Protocol::Tcp) => (
                format!("TCP4-LISTEN:{OUTER_PORT},fork,reuseaddr,nodelay,backlog=1024"),
                format!("UNIX-CONNECT:{socket},{connect}"),
            ),
            // Some servers take `localhost` to mean ::1 alone, so both addresses are tried.
            (Self::Inner, Protocol::Tcp) => {
                (format!("UNIX-LISTEN:{socket},{listen}"), format!("TCP:localhost:{target},nodelay,ai-addrconfig=0"))
            }
            // Type 5 is SOCK_SEQPACKET, which keeps datagrams apart.
            (Self::Outer, Protocol::Udp) => (
                format!("UDP4-LISTEN:{OUTER_PORT},fork,reuseaddr"),
                format!("UNIX-CONNECT:{socket},socktype=5,{connect}"),
            ),
            (Self::Inner, Protocol::Udp) => {
                (format!("UNIX-LISTEN:{socket},socktype=5,{listen}"), format!("UDP4:{LOOPBACK}:{target}"))
            }
        };
        let patience = match port.protocol {
            // An answer may come long after the client has closed its own direction.
            Protocol::Tcp => "-t3600",
            // Nothing else ends an exchange of datagrams.
            Protocol::Udp => "-T120",
        };
        vec!["-b65536".into(), patience.into(), from, to]
    }
}

fn stem(port: PortMapping) -> String {
    format!("port-{}-{}-{}", port.host, port.sandbox, port.protocol)
}

/// The arguments of the engine's commands for one sandbox's relays.
pub struct Relays<'a> {
    pub identity: &'a Identity,
    pub hole_home: &'a str,
    pub engine: EngineKind,
    /// The gateway's image, which has socat.
    pub image: &'a str,
}

impl Relays<'_> {
    /// The port's inner and outer container.
    pub fn containers(identity: &Identity, port: PortMapping) -> [String; 2] {
        [End::Inner, End::Outer].map(|end| identity.container(&end.service(port)))
    }

    pub fn volume(&self) -> String {
        self.identity.object(VOLUME)
    }

    /// The sandbox's labels, as options of the engine.
    pub fn labels(&self) -> Vec<String> {
        self.identity.labels(self.hole_home).iter().map(|(name, value)| format!("--label={name}={value}")).collect()
    }

    /// For `run`.
    pub fn inner(&self, port: PortMapping) -> Vec<String> {
        let netlock = self.identity.container(NETLOCK);
        let mut place = vec![format!("--network=container:{netlock}")];
        if self.engine == EngineKind::Podman {
            place.push(format!("--userns=container:{netlock}"));
        }
        self.run(End::Inner, port, place)
    }

    /// For `run`. With no `host_port`, the engine chooses a free one.
    pub fn outer(&self, port: PortMapping, host_port: Option<u16>) -> Vec<String> {
        let host_port = host_port.map(|it| it.to_string()).unwrap_or_default();
        let mut place = vec![
            format!("--network={}", self.identity.object(EGRESS_NETWORK)),
            format!("--publish={LOOPBACK}:{host_port}:{OUTER_PORT}/{}", port.protocol),
        ];
        if self.engine == EngineKind::Podman {
            // So that `nobody` is the same user at both ends.
            place.push("--userns=keep-id".into());
        }
        self.run(End::Outer, port, place)
    }

    fn run(&self, end: End, port: PortMapping, place: Vec<String>) -> Vec<String> {
        let mut arguments = words(["--detach", "--pull=never", "--read-only", "--cap-drop=ALL", "--entrypoint=socat"]);
        arguments.extend(words(["--security-opt=label=disable", "--stop-signal=SIGKILL", "--log-driver=none"]));
        arguments.extend([
            format!("--name={}", self.identity.container(&end.service(port))),
            format!("--user={NOBODY}"),
            format!("--volume={}:{SOCKETS}", self.volume()),
            format!("--label={}={ROLE}", label::ROLE),
        ]);
        [arguments, self.labels(), place, vec![self.image.to_owned()], end.socat_arguments(port)].concat()
    }
}
