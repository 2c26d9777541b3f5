//! The kinds of statement, and how each one is judged.

use serde::{Deserialize, Serialize};

/// What a statement is about. Plans and prompts list statements in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Project,
    PrivateWorkspace,
    RemoteClone,
    Include,
    Library,
    Worktrees,
    WritableWorktrees,
    WorktreePool,
    Link,
    LookUp,
    Exclude,
    LibraryExclusions,
    Protect,
    Hold,
    Unprotect,
    Direct,
    UndoLimit,
    AgentState,
    SuppliedKey,
    ExposedLogin,
    LocalState,
    PersistHome,
    HostVariable,
    EnvironmentFile,
    Environment,

    Unrestricted,
    Offline,
    Allow,
    Deny,
    Requests,
    Repositories,
    Proxy,
    NoProxy,
    PrivateWildcards,
    HubCache,
    HostService,
    PublishedPort,
    Secret,
    SecretSource,
    Ssh,
    Certificate,
    SubnetPool,
    Mtu,

    Agent,
    AgentVersion,
    Arguments,
    BaseImage,
    Image,
    Dependency,
    Stack,
    Pin,
    BuildAllow,
    Docker,
    SetupHost,
    Setup,
    Prestart,
    HostPrestart,
    CleanupHost,
    Limit,
    NoRoot,
    Runtime,
    OtherRuntime,

    Loosened,
    Lifted,
}

/// The question of the plan that a statement answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Sees,
    Reaches,
    Runs,
}

/// What the presence of a statement does to the sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Reaches outside the sandbox: a project needs the user's yes for it.
    Grant,
    /// Widens the sandbox, but only to what the user already pointed hole at.
    Permit,
    /// Takes something away.
    Restrict,
    /// Acts inside the sandbox, which is the boundary.
    Inside,
}

/// How a kind is named to people.
#[derive(Clone, Copy, Debug)]
pub struct About {
    /// The settings key or flag that asks for it.
    pub setting: &'static str,
    /// A word or two for the plan's left column.
    pub label: &'static str,
    /// What it does, as the trust prompt and trust.toml put it.
    pub effect: &'static str,
}

impl Kind {
    pub fn section(self) -> Section {
        match self {
            kind if kind < Kind::Unrestricted => Section::Sees,
            kind if kind < Kind::Agent => Section::Reaches,
            _ => Section::Runs,
        }
    }

    pub fn about(self) -> About {
        let (_, setting, label, effect) = self.row();
        About { setting, label, effect }
    }

    pub(crate) fn role(self) -> Role {
        self.row().0
    }

    #[rustfmt::skip]
    fn row(self) -> (Role, &'static str, &'static str, &'static str) {
        use Role::{Grant, Inside, Permit, Restrict};
        match self {
            Kind::Project => (Permit, "PATH", "workspace", "mounts the project"),
            Kind::PrivateWorkspace => (Inside, "--clone, --scratch", "workspace", "gives the agent a workspace of its own"),
            Kind::RemoteClone => (Grant, "--clone URL", "workspace", "clones a repository with your credentials"),
            Kind::Include => (Grant, "files.include", "mount", "shares files of your machine with the agent"),
            Kind::Library => (Grant, "libraries", "library", "mounts host folders into the sandbox"),
            Kind::Worktrees => (Permit, "git.worktreeLinks", "worktrees", "mounts the repository's other checkouts"),
            Kind::WritableWorktrees => (Grant, "git.worktreeLinks", "worktrees", "lets the agent write to the repository's other checkouts"),
            Kind::WorktreePool => (Grant, "git.worktreePool", "worktrees", "creates a folder next to the project and mounts it read-write"),
            Kind::LookUp => (Grant, "network.requests", "look-up", "have the gateway look up a name that is not allowed"),
            Kind::Link => (Grant, "files named in the settings", "link", "lead somewhere that the agent could not otherwise read"),
            Kind::Exclude => (Restrict, "files.exclude", "hidden", "hides files from the agent"),
            Kind::LibraryExclusions => (Restrict, "libraries", "library", "hides what these folders' own settings exclude"),
            Kind::Protect => (Restrict, "files.protect", "read-only", "makes files read-only"),
            Kind::Hold => (Restrict, "files.hold", "held", "keeps changes to files from your host until you accept them"),
            Kind::Unprotect => (Grant, "files.unprotect", "unlocked", "lets the agent change files that your host runs later"),
            Kind::Direct => (Grant, "files.direct", "UNGUARDED", "lets the agent read, change and delete any mounted file, with no undo"),
            Kind::UndoLimit => (Inside, "files.undoLimit", "undo", "sets the room for what `hole undo` restores"),
            Kind::AgentState => (Grant, "agents.*.persistState", "state", "keeps an agent's login and history between runs"),
            Kind::SuppliedKey => (Grant, "agents.*.supplyKey", "key", "has the gateway add an agent's API key"),
            Kind::ExposedLogin => (Grant, "agents.*.exposeLogin", "real login", "lets the agent read the tokens of your login"),
            Kind::LocalState => (Inside, "--local", "state", "keeps the agents' state in the project"),
            Kind::PersistHome => (Grant, "container.persistHome", "home", "keeps the sandbox's home folder between runs"),
            Kind::HostVariable => (Grant, "environment, agents.*.args", "host variable", "copies variables of your shell into the sandbox"),
            Kind::EnvironmentFile => (Grant, "environmentFiles", "variables from", "copies the variables in these files into the sandbox"),
            Kind::Environment => (Inside, "environment", "variable", "sets variables in the sandbox"),

            Kind::Unrestricted => (Grant, "--unrestricted-network", "UNFILTERED", "turns the network filter off"),
            Kind::Offline => (Restrict, "network.offline", "offline", "shuts off every host but your own"),
            Kind::Allow => (Grant, "network.allow", "host", "lets the agent reach these hosts"),
            Kind::Deny => (Restrict, "network.deny", "denied", "refuses these hosts, whatever allows them"),
            Kind::Requests => (Restrict, "network.requests", "requests", "lets only these requests go to a host"),
            Kind::Repositories => (Restrict, "git.repositories", "git", "lets git reach only these repositories and branches"),
            Kind::Proxy => (Grant, "network.proxy", "proxy", "decides which proxy the sandbox's traffic goes through"),
            Kind::NoProxy => (Grant, "network.noProxy", "no proxy", "reaches these hosts past the proxy"),
            Kind::PrivateWildcards => (Grant, "network.allowPrivateWildcards", "wildcards", "lets wildcard entries reach private addresses"),
            Kind::HubCache => (Grant, "container.docker with docker.io", "image cache", "opens all of Docker Hub through a cache that the gateway does not filter"),
            Kind::HostService => (Grant, "network.hostGatewayDomains", "your host", "reaches services that run on your host"),
            Kind::PublishedPort => (Grant, "network.ports", "published", "opens ports of the sandbox on your host's loopback"),
            Kind::Secret => (Grant, "secrets", "secret", "adds variables of your shell to requests for these hosts"),
            Kind::SecretSource => (Grant, "secrets.*.from", "ON HOST secret", "runs a command or reads a file as you, outside the sandbox, to get a secret"),
            Kind::Ssh => (Grant, "--ssh-key, --deploy-key", "ssh", "lets the sandbox sign with an SSH key"),
            Kind::Certificate => (Grant, "container.caCertificates", "trusted CA", "makes the sandbox trust more certificate authorities"),
            Kind::SubnetPool => (Inside, "network.subnetPool", "subnet pool", "chooses the sandbox's addresses"),
            Kind::Mtu => (Inside, "network.mtu", "MTU", "sets the largest packet size"),

            Kind::Agent => (Grant, "container.enabledAgents", "agent", "installs agents, which brings their hosts and logins"),
            Kind::AgentVersion => (Inside, "agents.*.version", "version", "pins an agent's version"),
            Kind::Arguments => (Inside, "agents.*.args", "arguments", "passes arguments to an agent"),
            Kind::BaseImage => (Grant, "container.baseImage", "base image", "runs this image's code in the build, which only build.allow filters"),
            Kind::Image => (Grant, "container.image", "image", "runs a prebuilt image instead of building one"),
            Kind::Dependency => (Grant, "dependencies", "package", "installs packages in the build, which only build.allow filters"),
            Kind::Stack => (Grant, "container.stacks", "stack", "installs toolchains in the build, which only build.allow filters"),
            Kind::Pin => (Grant, "lock.toml", "locked", "decides which images and versions the build uses"),
            Kind::BuildAllow => (Restrict, "build.allow", "build hosts", "lets the build reach only these hosts"),
            Kind::Docker => (Grant, "container.docker", "docker", "adds a Docker daemon in a less confined sidecar container"),
            Kind::SetupHost => (Grant, "hooks.setupHost", "ON HOST before", "runs a script as you, outside the sandbox, at each start"),
            Kind::Setup => (Grant, "hooks.setup", "in the build", "runs a script in the build, which only build.allow filters"),
            Kind::Prestart => (Inside, "hooks.prestart", "at each start", "runs a script in the sandbox before the agent"),
            Kind::HostPrestart => (Grant, "hooks.prestart", "at each start", "copies a script from outside the project into the sandbox"),
            Kind::CleanupHost => (Grant, "hooks.cleanupHost", "ON HOST after", "runs a script as you, outside the sandbox, when that stops"),
            Kind::Limit => (Restrict, "container limits", "limit", "caps what the agent's container may use"),
            Kind::NoRoot => (Restrict, "container.sudo", "no root", "keeps the agent from becoming root"),
            Kind::Runtime => (Restrict, "container.runtime", "runtime", "runs the agent under this runtime"),
            Kind::OtherRuntime => (Grant, "container.runtime", "other runtime", "gives the agent whatever this runtime gives a container"),

            Kind::Loosened => (Grant, "your own settings", "loosened", "are overridden where they restrict the sandbox"),
            Kind::Lifted => (Grant, "the settings of a project around or in this one", "lifted", "do not restrict the sandbox as they did"),
        }
    }

    /// Whether a statement of this kind runs a script outside the sandbox's filter.
    pub fn runs_script_outside(self) -> bool {
        matches!(self, Kind::SetupHost | Kind::Setup | Kind::CleanupHost)
    }
}
