//! What the command line chooses and changes.

use serde::{Deserialize, Serialize};

use super::Library;
use crate::value::{
    AllowEntry, Branch, CpuLimit, GitUrl, ImageRef, MemorySize, Name, PathSpec, PortMapping, VariableName,
};

/// The agents that are installed, with the user's own, when `container.enabledAgents` is not set.
pub const DEFAULT_AGENTS: [&str; 3] = ["claude", "codex", "gemini"];

/// It holds no variable's value, so it may be stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Selection {
    pub profile: Option<Name>,
    /// The agent to start, if the user named one.
    pub agent: Option<Name>,
    pub overrides: Overrides,
}

/// The flags that change the sandbox. All but `run` are folded into their settings key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Overrides {
    pub run: Run,
    pub docker: bool,
    pub offline: bool,
    pub libraries: Vec<(PathSpec, Library)>,
    /// Entries that no file holds, as from `hole allow --once`.
    pub allow: Vec<AllowEntry>,
    pub allow_files: Vec<PathSpec>,
    pub ports: Vec<PortMapping>,
    pub image: Option<ImageRef>,
    pub cpu_limit: Option<CpuLimit>,
    pub memory_limit: Option<MemorySize>,
    /// Each becomes `"NAME": "${NAME}"`; the runner keeps the values among the host's variables.
    pub environment: Vec<VariableName>,
}

/// The flags that have no settings key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Run {
    pub unrestricted: bool,
    pub local_state: bool,
    pub workspace: Workspace,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssh: Option<Ssh>,
    /// A built-in agent that is installed only because it is being started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_agent: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Workspace {
    #[default]
    Mounted,
    Clone {
        /// `None` clones the project.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        url: Option<GitUrl>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        branch: Option<Branch>,
    },
    Scratch,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ssh {
    Key(PathSpec),
    DeployKey,
}
