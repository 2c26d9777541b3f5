//! What the command line chooses and changes.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Library, Run, Workspace};
use crate::value::{AllowEntry, CpuLimit, ImageRef, MemorySize, Name, PathSpec, PortMapping, VariableName};

/// It holds no variable's value, so it may be stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Selection {
    pub profile: Option<Name>,
    /// The agent to start, if the user named one.
    pub agent: Option<Name>,
    pub overrides: Overrides,
    /// The policies that the flag and the variable name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<PathBuf>,
    /// Those of the files of `--env-file`, which are read anew each time.
    #[serde(skip)]
    pub reliances: Vec<super::Reliance>,
}

impl Selection {
    /// Whether it chooses more than which agent starts.
    pub fn changes_sandbox(&self) -> bool {
        let run = Run { added_agent: self.overrides.run.added_agent.clone(), ..Run::default() };
        self.profile.is_some() || self.overrides != Overrides { run, ..Overrides::default() }
    }

    /// This selection laid over the one that a kept sandbox was made with: lists grow, and single values are replaced.
    pub fn over(self, earlier: Self) -> Self {
        fn joined<T: Clone + Eq + Hash>(earlier: Vec<T>, later: Vec<T>) -> Vec<T> {
            earlier.into_iter().chain(later).unique().collect()
        }
        let (new, old) = (self.overrides, earlier.overrides);
        let workspace = match (new.run.workspace, old.run.workspace) {
            (Workspace::Mounted, earlier) => earlier,
            (
                Workspace::Clone { url, branch, with_changes },
                Workspace::Clone { url: old_url, branch: old_branch, with_changes: had_changes },
            ) => Workspace::Clone {
                url: url.or(old_url),
                branch: branch.or(old_branch),
                with_changes: with_changes || had_changes,
            },
            (later, _) => later,
        };
        let overrides = Overrides {
            run: Run {
                unrestricted: new.run.unrestricted || (old.run.unrestricted && !new.offline),
                direct: new.run.direct || old.run.direct,
                local_state: new.run.local_state || old.run.local_state,
                workspace,
                ssh: new.run.ssh.or(old.run.ssh),
                added_agent: new.run.added_agent.or(old.run.added_agent),
            },
            docker: new.docker || old.docker,
            offline: new.offline || (old.offline && !new.run.unrestricted),
            libraries: old.libraries.into_iter().chain(new.libraries).collect::<BTreeMap<_, _>>().into_iter().collect(),
            allow: joined(old.allow, new.allow),
            allow_files: joined(old.allow_files, new.allow_files),
            ports: joined(old.ports, new.ports),
            image: new.image.or(old.image),
            cpu_limit: new.cpu_limit.or(old.cpu_limit),
            memory_limit: new.memory_limit.or(old.memory_limit),
            environment: joined(old.environment, new.environment),
        };
        let policies = joined(self.policies, earlier.policies);
        let (profile, agent) = (self.profile.or(earlier.profile), self.agent.or(earlier.agent));
        Self { profile, agent, overrides, policies, reliances: self.reliances }
    }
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
