//! Every key of settings.json. The comments on the fields are the descriptions in `hole schema`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::build::BuildAllow;
use super::gateway::{Proxy, RepositoryLayers, RequestLayers, SecretSource};
use super::kubernetes::Kubernetes;
use super::patterns::Patterns;
use super::run::Run;
use crate::diagnostic::{Diagnostics, Sourced};
use crate::value::{
    AllowEntry, CpuLimit, DenyEntry, HeaderFormat, Headers, Host, HostGatewayEntry, ImageRef, MemorySize, Mtu, Name,
    NoProxy, Package, PathSpec, Pattern, PidsLimit, PortMapping, QueryName, RuntimeName, SubnetPool, SwapLimit, Text,
    VariableName, Version,
};

section! {
    /// The settings of one sandbox: both files, the selected profile and the flags, merged.
    pub struct Config {
        /// What the agent sees of the project, and what else it sees.
        pub files: Files,
        /// Folders to mount, read-only unless `readwrite` is set: host path to sandbox path.
        pub libraries: BTreeMap<PathSpec, Sourced<Library>>,
        /// The other checkouts of the project's repository, and what git may do on a code host.
        pub git: Git,
        /// What the sandbox can reach. Everything else is denied.
        pub network: Network,
        /// apt packages to install in the image.
        pub dependencies: Vec<Sourced<Package>>,
        /// The build of the agent's image.
        pub build: Build,
        /// The agent's image and container.
        pub container: Container,
        /// Variables to set in the sandbox. `$VAR` in a value is read from the host.
        pub environment: BTreeMap<VariableName, Sourced<Text>>,
        /// Files of `NAME=VALUE` lines to set in the sandbox, read at each start. A later file wins, and `environment` over all.
        pub environment_files: Vec<Sourced<PathSpec>>,
        /// Host variables that the gateway adds to requests, while the sandbox sees only a placeholder.
        pub secrets: BTreeMap<VariableName, Sourced<Secret>>,
        /// Settings for each agent, by its name.
        pub agents: BTreeMap<Name, AgentSettings>,
        /// Scripts that run around the sandbox.
        pub hooks: Hooks,
        /// Your cluster, for HOLE_RUNTIME=kubernetes. Only in your own settings.
        pub kubernetes: Kubernetes,
    } and {
        // The user's own among the patterns of `files`, which hold in every mount.
        pub everywhere: Patterns,
        // The names of the enclosing projects' settings. What they restrict is in the keys above.
        pub enclosing: Vec<String>,
        pub run: Run,
        pub warnings: Diagnostics,
    }
}

section! {
    pub struct Files {
        /// Patterns of project files and folders to hide. In your own settings they apply to every mount.
        pub exclude: Vec<Sourced<Pattern>>,
        /// Host files and folders to mount read-write: host path to sandbox path.
        pub include: BTreeMap<PathSpec, Sourced<Include>>,
        /// Patterns of project files and folders to make read-only. In your own settings they apply to every mount.
        pub protect: Vec<Sourced<Pattern>>,
        /// Patterns of more files whose changes wait for `hole accept`. In your own settings they apply to every mount.
        pub hold: Vec<Sourced<Pattern>>,
        /// Patterns of files whose changes are held by default, to let them through.
        pub unprotect: Vec<Sourced<Pattern>>,
        /// Room for the bytes that one run saves for `hole undo`. Default: 10g.
        pub undo_limit: Option<Sourced<MemorySize>>,
        /// Mount plainly, with nothing hidden, held or saved.
        pub direct: Option<Sourced<bool>>,
    }
}

section! {
    pub struct Git {
        /// Mount the repository's other checkouts. Default: off.
        pub worktree_links: Option<Sourced<WorktreeLinks>>,
        /// Create and mount a folder for new worktrees beside the project. Needs `worktreeLinks`.
        pub worktree_pool: Option<Sourced<bool>>,
        /// As `HOST/PATH`: the only repositories that git reaches on that host, and the branches that it may push.
        pub repositories: RepositoryLayers,
    }
}

section! {
    pub struct Network {
        /// Hosts to allow, as `HOST[:PORT,PORT]`: a name, `*.name`, an IPv4 address or a range. Default ports: 80, 443.
        pub allow: Vec<Sourced<AllowEntry>>,
        // These two are moved into `allow`, and so are empty, by the time a `Config` is compiled.
        /// Files of allow entries, one per line. There, `.name` means the name and all names under it.
        pub allow_files: Vec<Sourced<PathSpec>>,
        /// Built-in lists of hosts to allow, such as `github`.
        pub presets: Vec<Sourced<Preset>>,
        /// Hosts to refuse, whatever allows them. They are written as in `allow`; without ports, all are closed.
        pub deny: Vec<Sourced<DenyEntry>>,
        /// For a host, the only requests that it takes on ports 80 and 443, such as `GET /v1/**`.
        pub requests: RequestLayers,
        /// The proxy that the gateway goes out through, or false for none. Default: the host's HTTPS_PROXY.
        pub proxy: Option<Sourced<Proxy>>,
        /// Hosts that the gateway reaches without the proxy. Default: the host's NO_PROXY.
        pub no_proxy: Vec<Sourced<NoProxy>>,
        /// Names for your own machine, each with the ports to open there, such as `host.internal:5432`.
        pub host_gateway_domains: Vec<Sourced<HostGatewayEntry>>,
        /// Reach nothing but `hostGatewayDomains`, not even the agents' own hosts.
        pub offline: Option<Sourced<bool>>,
        /// Let `*.name` entries resolve to private addresses.
        pub allow_private_wildcards: Option<Sourced<bool>>,
        /// Sandbox ports to publish on 127.0.0.1: `8080`, `15432:5432` or `53:53/udp`.
        pub ports: Vec<Sourced<PortMapping>>,
        /// The range that sandbox networks are taken from, a /23 or larger. Default: 10.222.0.0/16.
        pub subnet_pool: Option<Sourced<SubnetPool>>,
        /// The MTU of the sandbox's networks, for a VPN that needs small packets.
        pub mtu: Option<Sourced<Mtu>>,
        /// Accepted, and has no effect: hole never adds a rule to the host's firewall.
        pub bridge_netfilter_fix: Option<Sourced<BridgeNetfilterFix>>,
    }
}

section! {
    pub struct Build {
        /// The only hosts that the build reaches, beside the package sources of its base image. Default: all.
        pub allow: Option<BuildAllow>,
    }
}

section! {
    pub struct Container {
        /// The most memory that the agent may use, such as `8g`.
        pub memory_limit: Option<Sourced<MemorySize>>,
        /// The most memory and swap together, or -1 for any amount of swap. Needs `memoryLimit`.
        pub memory_swap_limit: Option<Sourced<SwapLimit>>,
        /// How many processors the agent may use, such as 2 or 0.5.
        pub cpu_limit: Option<Sourced<CpuLimit>>,
        /// The most processes and threads that the agent may have.
        pub pids_limit: Option<Sourced<PidsLimit>>,
        /// The image to build on, which must be based on Ubuntu 24.04. Default: ubuntu:24.04.
        pub base_image: Option<Sourced<ImageRef>>,
        /// An image made by `hole build`, to run instead of building one.
        pub image: Option<Sourced<ImageRef>>,
        /// Give the agent a private Docker daemon, rootless, in a sidecar container.
        pub docker: Option<Sourced<bool>>,
        /// Accepted, and has no effect: the Docker daemon is always rootless.
        pub docker_rootless: Option<Sourced<bool>>,
        /// Accepted, and has no effect: `--rebuild` updates the agents.
        pub agent_update_check: Option<Sourced<bool>>,
        /// The agents to install. A project's list replaces the global one. Default: claude, codex, gemini, your own.
        pub enabled_agents: Option<Vec<Sourced<Name>>>,
        /// Toolchains to install, such as `node` or `rust`.
        pub stacks: Vec<Sourced<Name>>,
        /// PEM files of certificate authorities to trust, in the build and in the sandbox.
        pub ca_certificates: Vec<Sourced<PathSpec>>,
        /// Keep the sandbox's home folder between this project's runs.
        pub persist_home: Option<Sourced<bool>>,
        /// Let the agent become root in its container. Default: true.
        pub sudo: Option<Sourced<bool>>,
        /// The OCI runtime or RuntimeClass of the agent, such as gVisor's `runsc`. Default: the engine's.
        pub runtime: Option<Sourced<RuntimeName>>,
    }
}

section! {
    pub struct AgentSettings {
        /// Arguments for the agent, before those given after `--`. `$VAR` is read from the host.
        pub args: Vec<Sourced<Text>>,
        /// The version of the agent to install. Default: the latest.
        pub version: Option<Sourced<Version>>,
        /// Keep the agent's login and state between runs. Default: true.
        pub persist_state: Option<Sourced<bool>>,
        /// Have the gateway add the agent's API key when the host has it set. Default: true.
        pub supply_key: Option<Sourced<bool>>,
        /// Put the agent's real login in the sandbox, in place of placeholders. Default: false.
        pub expose_login: Option<Sourced<bool>>,
    }
}

section! {
    pub struct Hooks {
        /// Run on the host before the sandbox is made. A failure stops the start.
        pub setup_host: Vec<Sourced<Hook>>,
        /// Run while the image is built. A failure stops the build.
        pub setup: Vec<Sourced<Hook>>,
        /// Run in the sandbox at every start, before the agent. A failure stops the start.
        pub prestart: Vec<Sourced<Hook>>,
        /// Run on the host when the sandbox is removed. A failure is logged.
        pub cleanup_host: Vec<Sourced<Hook>>,
    }
}

/// The name of a built-in list of hosts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Preset(pub(super) Name);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Hook {
    /// A path or a glob.
    pub script: PathSpec,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Library {
    /// Where it appears in the sandbox.
    pub path: PathSpec,
    pub readwrite: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Include {
    /// Where it appears in the sandbox.
    pub path: PathSpec,
    /// Whether the Docker sidecar has it too.
    pub docker: bool,
}

/// A later definition replaces an earlier one whole, so that one origin answers for every host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Secret {
    /// Sorted and never empty; names and wildcards, no addresses.
    pub hosts: Vec<Host>,
    pub header: Headers,
    pub format: HeaderFormat,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<QueryName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<SecretSource>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum WorktreeLinks {
    #[default]
    #[serde(rename = "off")]
    Off,
    #[serde(rename = "ro")]
    ReadOnly,
    #[serde(rename = "rw")]
    ReadWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BridgeNetfilterFix {
    Auto,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HookKind {
    SetupHost,
    Setup,
    Prestart,
    CleanupHost,
}

impl HookKind {
    pub const ALL: [Self; 4] = [Self::SetupHost, Self::Setup, Self::Prestart, Self::CleanupHost];

    /// Its key under `hooks`.
    pub fn key(self) -> &'static str {
        match self {
            Self::SetupHost => "setupHost",
            Self::Setup => "setup",
            Self::Prestart => "prestart",
            Self::CleanupHost => "cleanupHost",
        }
    }
}

impl Files {
    pub fn patterns(&self) -> Patterns {
        Patterns { exclude: self.exclude.clone(), protect: self.protect.clone(), hold: self.hold.clone() }
    }
}

impl Hooks {
    pub fn of(&self, kind: HookKind) -> &[Sourced<Hook>] {
        match kind {
            HookKind::SetupHost => &self.setup_host,
            HookKind::Setup => &self.setup,
            HookKind::Prestart => &self.prestart,
            HookKind::CleanupHost => &self.cleanup_host,
        }
    }
}

/// Whether a switch that is off by default has been turned on.
pub fn is_on(switch: &Option<Sourced<bool>>) -> bool {
    switch.as_ref().is_some_and(|switch| switch.value)
}
