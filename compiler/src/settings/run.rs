//! What only the command line can ask for.

use serde::{Deserialize, Serialize};

use crate::value::{Branch, GitUrl, Name, PathSpec};

/// The agents that are installed, with the user's own, when `container.enabledAgents` is not set.
pub const DEFAULT_AGENTS: [&str; 3] = ["claude", "codex", "gemini"];

/// The flags that have no settings key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Run {
    pub unrestricted: bool,
    /// `files.direct`, over any patterns.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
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
        /// It starts with the project's uncommitted work.
        #[serde(default, rename = "withChanges", skip_serializing_if = "std::ops::Not::not")]
        with_changes: bool,
    },
    Scratch,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ssh {
    Key(PathSpec),
    DeployKey,
}
