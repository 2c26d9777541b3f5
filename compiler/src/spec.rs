//! What runs, as values: every container that a sandbox can have, and its volumes. It names nothing of one machine
//! until `bind` has added that. Each target is printed from it.

pub mod on_demand;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::delivery;
use crate::value::{CpuLimit, MemorySize, Protocol, RuntimeName, SwapLimit};

pub const AGENT: &str = "agent";
pub const GATEWAY: &str = "gateway";
/// Owns the agent's network namespace, and so can set rules there that root in the agent's container cannot lift.
pub const NETLOCK: &str = "netlock";
/// The container that serves the host's files, and the volume with its socket.
pub const VIEW: &str = "view";
pub const SIDECAR: &str = "docker";
pub const SIDECAR_NETLOCK: &str = "docker-netlock";
/// The container that holds the SSH key, its bundle folder, and the volume with its socket.
pub const SSH: &str = "ssh";
/// The volume of a private workspace.
pub const WORKSPACE: &str = "workspace";

/// The last numbers of addresses. The gateway takes the router's on the sandbox network once its rules are loaded.
pub const ROUTER: u8 = 1;
pub const GATEWAY_ADDRESS: u8 = 2;
pub const AGENT_ADDRESS: u8 = 3;
pub(crate) const SIDECAR_ADDRESS: u8 = 4;

pub const GUARD_FOLDER: &str = "/opt/hole-guard";
pub const GUARD: &str = "/opt/hole-guard/guard";
/// Leads into the agent's container: it loads the delivered environment and runs a command.
pub const ENTER: &str = "/opt/hole/enter";

pub type Strings = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    pub containers: BTreeMap<String, Container>,
    pub volumes: BTreeMap<String, Lifetime>,
}

/// The two networks of every sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Net {
    /// Between the gateway and the world.
    Egress,
    /// Between the sandbox and its gateway. The host is not on it, and routes nothing for it.
    Sandbox,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Lifetime {
    #[default]
    Sandbox,
    /// It has this name of its own, and goes with the project's sandboxes.
    Project(String),
    /// It has this name of its own, and serves all sandboxes of one hole home.
    Home(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    pub start: Start,
    pub lifetime: Lifetime,
    pub image: Image,
    pub program: Vec<String>,
    /// Empty for the image's.
    pub user: String,
    pub workdir: String,
    pub privileges: Privileges,
    /// `None` for the engine's default.
    pub runtime: Option<RuntimeName>,
    pub read_only: bool,
    pub limits: Limits,
    pub sysctls: Strings,
    pub network: Networking,
    /// The engine stores these on its disk, so no value of a host variable goes here.
    pub environment: Strings,
    /// Each path with its mount options.
    pub tmpfs: Strings,
    pub mounts: Vec<Mount>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Start {
    /// The guard is its first process, and nothing of the user's or the agent's runs there before all of these have
    /// had their delivery.
    #[default]
    AtOnce,
    /// The same, but only once those have, and the container whose network it joins: when the filter is in force.
    BehindFilter,
    /// When a command or an event needs it.
    OnDemand,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Image {
    /// From the Dockerfile in this folder of the bundle.
    Built(String),
    Named(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Privileges {
    pub capabilities: Capabilities,
    /// Whether a program such as sudo can give a process more than it has.
    pub can_rise: bool,
    /// The engine's profiles that are lifted: `seccomp`, `apparmor`.
    pub unconfined: &'static [&'static str],
    pub devices: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Capabilities {
    Only(&'static [&'static str]),
    /// The engine's usual ones.
    UsualWithout(&'static [&'static str]),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub memory: Option<MemorySize>,
    pub memory_with_swap: Option<SwapLimit>,
    pub processors: Option<CpuLimit>,
    pub processes: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Networking {
    #[default]
    None,
    /// The engine's own, with no filter.
    Unfiltered,
    /// It shares the network namespace of this container.
    Joins(&'static str),
    Attached(Attachment),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachment {
    /// Each with the last number of its address there, unless the engine may choose, as on a shared one.
    pub networks: BTreeMap<Net, Option<u8>>,
    /// Without it, Docker's resolver would ask from the host's side.
    pub resolves_at_router: bool,
    /// Names for addresses on the sandbox network.
    pub names: BTreeMap<&'static str, u8>,
    /// Whether the engine writes the address of the user's machine in `/etc/hosts`.
    pub finds_host: bool,
    pub published: Option<Published>,
}

/// A port on the host's loopback.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Published {
    /// `None` lets the engine choose a free one.
    pub host: Option<u16>,
    pub container: u16,
    pub protocol: Protocol,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    pub source: Source,
    pub target: String,
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// A path in the sandbox's copy of the bundle.
    Bundle(&'static str),
    Guard,
    /// A path of the host, which must exist.
    Host(String),
    /// One of the spec's volumes. A new one starts with what the image has at the target.
    Volume(String),
    /// The same, but a new one starts empty.
    EmptyVolume(String),
}

impl Spec {
    /// The container of that name, added if it is new.
    pub(crate) fn container(&mut self, name: &str) -> &mut Container {
        self.containers.entry(name.to_owned()).or_default()
    }

    pub fn starting(&self, start: Start) -> impl Iterator<Item = (&String, &Container)> {
        self.containers.iter().filter(move |(_, container)| container.start == start)
    }
}

impl Net {
    pub const ALL: [Self; 2] = [Self::Egress, Self::Sandbox];

    pub fn key(self) -> &'static str {
        match self {
            Self::Egress => "egress",
            Self::Sandbox => "sandbox",
        }
    }

    /// The address in a /24 that has this last number.
    pub fn address(subnet: Ipv4Net, number: u8) -> Ipv4Addr {
        Ipv4Addr::from(u32::from(subnet.network()) | u32::from(number))
    }
}

impl Default for Image {
    /// The smallest, which holds nothing of the user's or the agent's.
    fn default() -> Self {
        Self::Built(GATEWAY.to_owned())
    }
}

impl Default for Privileges {
    fn default() -> Self {
        Self::only(&[])
    }
}

impl Privileges {
    pub(crate) fn only(capabilities: &'static [&'static str]) -> Self {
        let capabilities = Capabilities::Only(capabilities);
        Self { capabilities, can_rise: false, unconfined: &[], devices: &[] }
    }
}

impl Container {
    /// A container from the image of a bundle folder, whose first process is the guard.
    pub(crate) fn guarded(image_folder: &str, mounts: impl IntoIterator<Item = Mount>) -> Self {
        Self {
            image: Image::Built(image_folder.to_owned()),
            program: words([GUARD, "hold"]),
            user: "0:0".to_owned(),
            tmpfs: [(delivery::FOLDER.to_owned(), "mode=0755".to_owned())].into(),
            mounts: [Mount::new(Source::Guard, GUARD_FOLDER).read_only()].into_iter().chain(mounts).collect(),
            ..Self::default()
        }
    }
}

impl Container {
    /// What has gVisor behave as the default runtime does. It may go by any name, and other runtimes ignore these.
    pub(crate) fn runtime_annotations(&self) -> Strings {
        if !self.runtime.as_ref().is_some_and(RuntimeName::has_own_kernel) {
            return Strings::new();
        }
        strings([
            // For the SSH agent's socket, and those that the user includes.
            ("dev.gvisor.flag.host-uds", "open"),
            // A root that is described without an overlay gets none. The usual one would lose a kept sandbox's files
            // at a stop. The source is required, and not read.
            ("dev.gvisor.spec.rootfs.source", "/"),
            ("dev.gvisor.spec.rootfs.type", "bind"),
        ])
    }

    /// The file view's, without the host's folders.
    pub(crate) fn view() -> Self {
        // Only until each container has it mounted. The server never has these.
        let capabilities = &[
            // To mount it, here and in their namespaces.
            "SYS_ADMIN",
            "SYS_CHROOT",
            // To hand the server its volume, and to start it as the user.
            "CHOWN",
            "SETGID",
            "SETUID",
            // To replay the host's changes in the view, whatever the modes there.
            "DAC_OVERRIDE",
            "FOWNER",
        ];
        Self {
            program: words([GUARD, "view"]),
            read_only: true,
            privileges: Privileges {
                unconfined: &["apparmor"],
                devices: &["/dev/fuse"],
                ..Privileges::only(capabilities)
            },
            ..Self::guarded(GATEWAY, [])
        }
    }
}

impl Mount {
    pub(crate) fn new(source: Source, target: impl Into<String>) -> Self {
        Self { source, target: target.into(), read_only: false }
    }

    pub(crate) fn host(path: impl Into<String>, target: impl Into<String>) -> Self {
        Self::new(Source::Host(path.into()), target)
    }

    pub(crate) fn volume(key: impl Into<String>, target: impl Into<String>) -> Self {
        Self::new(Source::Volume(key.into()), target)
    }

    pub(crate) fn empty_volume(key: impl Into<String>, target: impl Into<String>) -> Self {
        Self::new(Source::EmptyVolume(key.into()), target)
    }

    pub(crate) fn bundled(path: &'static str, target: &str) -> Self {
        Self::new(Source::Bundle(path), target).read_only()
    }

    pub(crate) fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    pub fn host_path(&self) -> Option<&str> {
        match &self.source {
            Source::Host(path) => Some(path),
            _ => None,
        }
    }

    pub fn volume_key(&self) -> Option<&str> {
        match &self.source {
            Source::Volume(key) | Source::EmptyVolume(key) => Some(key),
            _ => None,
        }
    }
}

pub(crate) fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).to_vec()
}

pub(crate) fn strings<const N: usize>(pairs: [(&str, &str); N]) -> Strings {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}
