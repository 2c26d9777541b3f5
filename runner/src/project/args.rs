//! The target and the flags that change the sandbox, shared by every command that compiles one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::model::recipe::{self, Kind};
use hole_compiler::settings::{Library, Overrides, Reliance, Run, Selection, Ssh, Workspace, set_variables};
use hole_compiler::value::{
    Branch, CpuLimit, Expansion, ImageRef, MemorySize, Name, PathSpec, PortMapping, VariableName,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{PolicyArgs, StandIns, locate, recipes, variables};
use crate::store::Home;
use crate::{host, ui};

const SANDBOX: &str = "Sandbox";
const WORKSPACE: &str = "Workspace";

/// Only what `remembered` gives is serialized: the flags themselves may hold secrets.
#[derive(clap::Args, Clone, Default, Serialize, Deserialize)]
#[command(about = None, long_about = None)]
#[serde(from = "Option<Remembered>", into = "Option<Remembered>")]
pub struct SandboxArgs {
    /// The agent to start, by default the first enabled one. A lone word that is no agent is the PATH
    #[arg(value_name = "AGENT[:PROFILE]")]
    pub target: Option<String>,
    /// The project's folder, by default the current one
    #[arg(value_hint = clap::ValueHint::DirPath)]
    pub path: Option<PathBuf>,
    /// Apply a profile of the settings
    #[arg(long, value_name = "NAME", help_heading = SANDBOX)]
    pub profile: Option<Name>,
    /// Switch the network filter off
    #[arg(short, long, conflicts_with = "offline", help_heading = SANDBOX)]
    pub unrestricted_network: bool,
    /// Reach nothing but hostGatewayDomains
    #[arg(long, help_heading = SANDBOX)]
    pub offline: bool,
    /// Allow the hosts in this file, one per line (repeatable)
    #[arg(long, value_name = "FILE", help_heading = SANDBOX)]
    pub domains_file: Vec<PathBuf>,
    /// Publish a port on 127.0.0.1 (repeatable)
    #[arg(long, value_name = "[HOST:]PORT[/udp]", help_heading = SANDBOX)]
    pub publish: Vec<PortMapping>,
    /// Give the agent a private Docker daemon
    #[arg(long, help_heading = SANDBOX)]
    pub with_docker: bool,
    /// Mount a folder, at its own path and read-only unless told otherwise (repeatable)
    #[arg(long, value_name = "PATH[:MOUNT][:rw]", help_heading = SANDBOX)]
    pub library: Vec<String>,
    /// Mount plainly, with nothing hidden, held or saved, whatever the settings say
    #[arg(long, help_heading = SANDBOX)]
    pub direct: bool,
    /// Run a prebuilt image
    #[arg(long, value_name = "REF", help_heading = SANDBOX)]
    pub image: Option<ImageRef>,
    /// Limit the agent to this many processors
    #[arg(long, value_name = "COUNT", help_heading = SANDBOX)]
    pub cpu: Option<CpuLimit>,
    /// Limit the agent's memory, for example to 8g
    #[arg(long, value_name = "SIZE", help_heading = SANDBOX)]
    pub memory: Option<MemorySize>,
    /// Set a variable in the sandbox; without a value, to the host's (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = SANDBOX)]
    pub env: Vec<String>,
    /// Set the variables in a file of NAME=VALUE lines (repeatable)
    #[arg(long, value_name = "FILE", help_heading = SANDBOX)]
    pub env_file: Vec<PathBuf>,
    /// Keep the agent's state in the project instead of ~/.hole
    #[arg(long, help_heading = SANDBOX)]
    pub local: bool,
    /// Give the agent its own clone, of the project or of URL, instead of the project's folder
    #[arg(long, value_name = "URL", help_heading = WORKSPACE)]
    pub clone: Option<Option<String>>,
    /// The branch to work on in the clone
    #[arg(long, value_name = "NAME", conflicts_with = "scratch", help_heading = WORKSPACE)]
    pub branch: Option<Branch>,
    /// Start the clone with your uncommitted work, less hidden files
    #[arg(long, conflicts_with = "scratch", help_heading = WORKSPACE)]
    pub with_changes: bool,
    /// Give the agent an empty workspace
    #[arg(long, conflicts_with = "clone", help_heading = WORKSPACE)]
    pub scratch: bool,
    /// Let the sandbox use this SSH key without seeing it
    #[arg(long, value_name = "FILE", help_heading = WORKSPACE)]
    pub ssh_key: Option<PathBuf>,
    /// Make an SSH key for this one repository, and register it through gh
    #[arg(long, conflicts_with = "ssh_key", help_heading = WORKSPACE)]
    pub deploy_key: bool,
    #[command(flatten)]
    pub policy: PolicyArgs,
    #[arg(skip)]
    pub earlier: Option<Remembered>,
}

/// What a kept sandbox remembers of the command line that made it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Remembered {
    pub(super) dir: PathBuf,
    pub(super) selection: Selection,
    /// Read again at each start.
    pub(super) env_files: Vec<PathBuf>,
    /// Given as `--env NAME=VALUE`. The value is gone, and the host's variable of that name must not take its place.
    pub(super) forgotten: Vec<VariableName>,
    /// They hold for a start from a shell that names none.
    #[serde(skip_serializing_if = "StandIns::is_empty")]
    pub(super) stand_ins: StandIns,
}

impl From<Option<Remembered>> for SandboxArgs {
    fn from(earlier: Option<Remembered>) -> Self {
        Self { earlier, ..Self::default() }
    }
}

impl From<SandboxArgs> for Option<Remembered> {
    fn from(args: SandboxArgs) -> Self {
        args.earlier
    }
}

/// The words of the command line that are no flags, sorted out.
struct Target<'a> {
    agent: Option<&'a str>,
    path: Option<&'a Path>,
    url: Option<&'a str>,
}

impl SandboxArgs {
    /// The project's folder, what was chosen, and the host's variables with those of the flags.
    pub fn select(&self, home: &Home) -> Result<(PathBuf, Selection, BTreeMap<String, String>)> {
        let target = self.target(&recipes::names(home, Kind::Agent)?)?;
        let earlier = self.earlier.clone().unwrap_or_else(|| Remembered { dir: ".".into(), ..Remembered::default() });
        let dir = locate(target.path.unwrap_or(&earlier.dir))?;
        let (agent, profile) = match target.agent.map(|word| word.split_once(':').ok_or(word)) {
            Some(Ok((agent, profile))) => (Some(agent.parse()?), Some(profile.parse::<Name>()?)),
            Some(Err(agent)) => (Some(agent.parse()?), None),
            None => (None, None),
        };
        if let Some((named, flagged)) = profile.as_ref().zip(self.profile.as_ref()).filter(|(a, b)| a != b) {
            let fix = "choose one, or define a profile that `extends` both";
            return Err(ui::hint(format_args!("two profiles are selected, `{named}` and `{flagged}`"), fix));
        }
        let mut variables = host::variables();
        earlier.stand_ins.fill_in(&mut variables);
        let (environment, reliances) = self.environment(&dir, &mut variables)?;
        let expansion = Expansion { home: &host::home_folder()?, project: &dir, variables: &variables };
        let overrides = Overrides { environment, ..self.overrides(target.url, &expansion)? };
        let (profile, policies) = (profile.or(self.profile.clone()), self.policy.named()?);
        let selection = Selection { profile, agent, overrides, policies, reliances };
        Ok((dir, selection.over(earlier.selection), variables))
    }

    fn target(&self, own_agents: &[Name]) -> Result<Target<'_>> {
        let names_agent =
            |word: &&str| recipe::is_agent(word.split(':').next().unwrap_or(word), own_agents.iter().map(Name::as_str));
        let (mut first, mut path) = (self.target.as_deref(), self.path.as_deref());
        // In `--clone claude .` and `claude --clone .`, the word after the flag is not its value.
        let mut url = self.clone.as_ref().and_then(Option::as_deref);
        if let Some(agent) = url.take_if(|word| path.is_none() && names_agent(word)) {
            (first, path) = (Some(agent), first.map(Path::new));
        } else if let Some(folder) = url.take_if(|word| path.is_none() && Path::new(word).is_dir()) {
            path = Some(Path::new(folder));
        }
        match (first, path) {
            (Some(word), None) if !names_agent(&word) && (word.contains('/') || Path::new(word).exists()) => {
                Ok(Target { agent: None, path: Some(Path::new(word)), url })
            }
            (Some(word), _) if !names_agent(&word) => {
                let own = own_agents.iter().map(Name::as_str);
                let agents = Kind::Agent.built_in().into_iter().chain([recipe::SHELL]).chain(own).join(", ");
                let cause = if path.is_some() { "is not an agent" } else { "is neither an agent nor a folder" };
                Err(ui::hint(format_args!("`{word}` {cause}"), format_args!("the agents are {agents}")))
            }
            (agent, path) => Ok(Target { agent, path, url }),
        }
    }

    fn overrides(&self, url: Option<&str>, expansion: &Expansion) -> Result<Overrides> {
        if url.is_some() && self.with_changes {
            return Err(ui::hint("--with-changes needs a clone of the project", "leave out the URL after --clone"));
        }
        let workspace = if self.clone.is_some() || self.branch.is_some() || self.with_changes {
            let url = url.map(str::parse).transpose().context("--clone")?;
            Workspace::Clone { url, branch: self.branch.clone(), with_changes: self.with_changes }
        } else if self.scratch {
            Workspace::Scratch
        } else {
            Workspace::Mounted
        };
        let key = self.ssh_key.as_ref().map(|file| symbolic(file, expansion)).transpose()?;
        let ssh = key.map(Ssh::Key).or(self.deploy_key.then_some(Ssh::DeployKey));
        Ok(Overrides {
            run: Run {
                unrestricted: self.unrestricted_network,
                direct: self.direct,
                local_state: self.local,
                workspace,
                ssh,
                added_agent: None,
            },
            docker: self.with_docker,
            offline: self.offline,
            libraries: self.library.iter().map(|text| library(text, expansion)).try_collect()?,
            allow_files: self.domains_file.iter().map(|file| symbolic(file, expansion)).try_collect()?,
            ports: self.publish.clone(),
            image: self.image.clone(),
            cpu_limit: self.cpu,
            memory_limit: self.memory,
            ..Overrides::default()
        })
    }

    /// The names that the flags set. Their values go into `variables`, where `--env` wins over a file.
    fn environment(
        &self,
        dir: &Path,
        variables: &mut BTreeMap<String, String>,
    ) -> Result<(Vec<VariableName>, Vec<Reliance>)> {
        let (mut given, mut reliances) = (Vec::new(), Vec::new());
        for path in &self.env_files() {
            let (variables, more) = variables::of_flag(path, dir)?;
            given.extend(variables);
            reliances.extend(more);
        }
        given.extend(self.forgotten().into_iter().map(|name| (name, Some(String::new()))));
        Ok((set_variables(given, &self.env, variables)?, reliances))
    }
}

/// A path of the command line, which starts at the current folder. Shells leave the `~` in `--flag=~/x`.
fn symbolic(path: &Path, expansion: &Expansion) -> Result<PathSpec> {
    let path = path.strip_prefix("~").map_or(path.to_owned(), |rest| expansion.home.join(rest));
    Ok(PathSpec::symbolic(&std::path::absolute(path)?, expansion)?)
}

fn library(text: &str, expansion: &Expansion) -> Result<(PathSpec, Library)> {
    let readwrite = text.ends_with(":rw");
    let paths = text.strip_suffix(":rw").or(text.strip_suffix(":ro")).unwrap_or(text);
    // A folder's own name may hold a colon.
    let (folder, mount) = match paths.rsplit_once(':') {
        Some((folder, mount)) if !Path::new(paths).exists() => (folder, Some(mount)),
        _ => (paths, None),
    };
    if folder.is_empty() || mount.is_some_and(|mount| !mount.starts_with(['/', '~', '.', '$'])) {
        let fix = "write PATH, PATH:rw, PATH:/MOUNT or PATH:/MOUNT:rw";
        return Err(ui::hint(format_args!("--library `{text}` cannot be read"), fix));
    }
    let folder = symbolic(Path::new(folder), expansion)?;
    let path = mount.map_or(Ok(folder.clone()), str::parse)?;
    Ok((folder, Library { path, readwrite }))
}
