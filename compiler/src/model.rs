//! The sandbox that the settings describe, with every default, agent and rule decided. Later layers see only this.
//!
//! Each section of the settings is taken apart field by field, so a new key does not compile until it is lowered.

mod build;
mod canonical;
pub mod egress;
mod image;
mod mounts;
mod policy;
pub mod recipe;

use std::collections::BTreeMap;

pub use canonical::Canonical;
use egress::Egress;
pub(crate) use image::{Choice, DEFAULT_BASE_IMAGE};
pub use image::{Image, ImageChoices};
pub use mounts::{Direct, Mounts, Worktrees};
pub use policy::Policy;
use recipe::Recipes;

use crate::diagnostic::{Diagnostic, Diagnostics, Origin, Sourced};
use crate::inputs::Inputs;
use crate::settings::{AgentSettings, Build, Config, Container, Kubernetes, Network, Run, Ssh, Workspace, is_on};
use crate::value::{
    AllowEntry, CpuLimit, Host, MemorySize, Mtu, Name, PathSpec, PidsLimit, PortMapping, RuntimeName, SubnetPool,
    SwapLimit, Text, VariableName, Version,
};

/// A switch is the origin of the setting that turned it on, or `None`.
#[derive(Clone)]
pub struct Sandbox {
    pub workspace: Workspace,
    pub ssh: Option<Ssh>,
    /// The agents' state is kept in the project.
    pub local_state: bool,
    /// A built-in agent that is installed only because it is being started.
    pub added_agent: Option<Name>,
    pub mounts: Mounts,
    pub egress: Egress,
    pub ports: Vec<Sourced<PortMapping>>,
    pub subnet_pool: Sourced<SubnetPool>,
    /// `None` leaves it to the engine.
    pub mtu: Option<Sourced<Mtu>>,
    pub image: Image,
    pub limits: Limits,
    pub docker: Option<Docker>,
    pub persist_home: Option<Origin>,
    pub no_root: Option<Origin>,
    /// Of all that runs the agent's code. `None` leaves it to the engine.
    pub runtime: Option<Sourced<RuntimeName>>,
    pub environment: BTreeMap<VariableName, Sourced<Text>>,
    pub environment_files: Vec<Sourced<PathSpec>>,
    /// For each name that the settings have, be that agent enabled or not.
    pub agent_options: BTreeMap<Name, AgentOptions>,
    pub kubernetes: Kubernetes,
    pub recipes: Recipes,
    pub inputs: Inputs,
    pub warnings: Diagnostics,
    pub settings: Canonical,
}

#[derive(Clone, Debug)]
pub struct Limits {
    pub memory: Option<Sourced<MemorySize>>,
    /// Without it, the engines allow as much swap as memory.
    pub memory_with_swap: Option<Sourced<SwapLimit>>,
    pub processors: Option<Sourced<CpuLimit>>,
    pub processes: Option<Sourced<PidsLimit>>,
}

/// The private daemon in a sidecar.
#[derive(Clone, Debug)]
pub struct Docker {
    pub origin: Origin,
    /// It pulls from Docker Hub through the shared cache, which the gateway does not filter.
    pub uses_cache: bool,
}

#[derive(Clone, Debug)]
pub struct AgentOptions {
    pub arguments: Vec<Sourced<Text>>,
    pub version: Option<Sourced<Version>>,
}

impl Sandbox {
    pub fn lower(config: Config, inputs: Inputs) -> Result<Self, Diagnostics> {
        let recipes = Recipes::select(&config, &inputs)?;
        let (egress, image) = (Egress::lower(&config, &recipes), Image::lower(&config));
        let uses_cache = opens_docker_hub(&egress);
        let settings = Canonical(config.clone());
        // Secrets are in `egress`, packages and the build in `image`, and hooks in `inputs`.
        let Config {
            files,
            libraries,
            git,
            network,
            dependencies: _,
            build: Build { allow: _ },
            container,
            environment,
            environment_files,
            secrets: _,
            agents,
            hooks: _,
            kubernetes,
            everywhere,
            enclosing,
            run,
            mut warnings,
        } = config;
        let Run { unrestricted: _, direct, local_state, workspace, ssh, added_agent } = run;
        // The rest is in `egress`, but for `bridgeNetfilterFix`, which does nothing.
        let Network {
            ports,
            subnet_pool,
            mtu,
            allow: _,
            allow_files: _,
            presets: _,
            deny: _,
            requests: _,
            proxy: _,
            no_proxy: _,
            host_gateway_domains: _,
            offline: _,
            allow_private_wildcards: _,
            bridge_netfilter_fix: _,
        } = network;
        // The rest is in `image`, `recipes` and `inputs`, but for the last two, which do nothing.
        let Container {
            memory_limit,
            memory_swap_limit,
            cpu_limit,
            pids_limit,
            docker,
            persist_home,
            sudo,
            runtime,
            base_image: _,
            image: _,
            enabled_agents: _,
            stacks: _,
            ca_certificates: _,
            docker_rootless: _,
            agent_update_check: _,
        } = container;
        // The switches are in the agent's recipe.
        let options = |(name, AgentSettings { args, version, persist_state: _, supply_key: _, expose_login: _ })| {
            (name, AgentOptions { arguments: args, version })
        };
        warnings.extend(dead_ends(&egress).chain(egress.weak_rules()));
        let mut sandbox = Self {
            workspace,
            ssh,
            local_state,
            added_agent,
            mounts: Mounts::lower(files, libraries, git, everywhere, enclosing, direct),
            egress,
            ports,
            subnet_pool: subnet_pool.unwrap_or_else(|| by_default(SubnetPool::default())),
            mtu,
            image,
            limits: Limits {
                memory: memory_limit,
                memory_with_swap: memory_swap_limit,
                processors: cpu_limit,
                processes: pids_limit,
            },
            docker: switch(&docker).map(|origin| Docker { origin, uses_cache }),
            persist_home: switch(&persist_home),
            no_root: sudo.filter(|sudo| !sudo.value).map(|off| off.origin),
            runtime,
            environment,
            environment_files,
            agent_options: agents.into_iter().map(options).collect(),
            kubernetes,
            recipes,
            inputs,
            warnings,
            settings,
        };
        sandbox.warnings.extend(sandbox.gaps_in_the_lock());
        Ok(sandbox)
    }

    /// The runtime, if the agent has a kernel of its own there.
    pub fn own_kernel(&self) -> Option<&Sourced<RuntimeName>> {
        self.runtime.as_ref().filter(|it| it.has_own_kernel())
    }

    /// The words that the settings give an agent.
    pub fn arguments(&self, agent: &Name) -> &[Sourced<Text>] {
        self.agent_options.get(agent).map_or(&[], |options| &options.arguments)
    }

    /// The sandbox whose `settings` were written as `json`.
    pub(crate) fn restore(json: &serde_json::Value, inputs: Inputs) -> Result<Self, Diagnostics> {
        Self::lower(Config::from_json(json)?, inputs)
    }
}

fn switch(setting: &Option<Sourced<bool>>) -> Option<Origin> {
    setting.as_ref().filter(|_| is_on(setting)).map(|on| on.origin.clone())
}

fn by_default<T>(value: T) -> Sourced<T> {
    Sourced::new(value, Origin::built_in("default"))
}

/// The cache opens all of Docker Hub and the gateway does not filter it, so it takes the very name
/// `docker.io`: neither one of Hub's own hosts nor a wider wildcard says that the user meant it.
fn opens_docker_hub(egress: &Egress) -> bool {
    let mut names = ["docker.io", "registry-1.docker.io"].into_iter().filter_map(|name| name.parse().ok());
    match egress.mode {
        _ if names.any(|name| egress.is_restricted(name, 443)) => false,
        egress::Mode::Offline => false,
        egress::Mode::Unrestricted => true,
        egress::Mode::Filtered => egress.listed.iter().any(|entry| names_docker_hub(entry)),
    }
}

pub(crate) fn names_docker_hub(entry: &AllowEntry) -> bool {
    matches!(&entry.host, Host::Exact(name) | Host::Wildcard(name) if name.as_str() == "docker.io")
        && entry.ports.contains(443)
}

fn dead_ends(egress: &Egress) -> impl Iterator<Item = Diagnostic> {
    egress.listed.iter().filter(|entry| egress.host_rule(&entry.host).is_none()).filter_map(|entry| {
        let dead_end = egress.dead_end(entry)?;
        let warning = Diagnostic::warning(format!("this entry opens nothing: {}", dead_end.message));
        Some(warning.at(&entry.origin).hint(dead_end.hint))
    })
}
