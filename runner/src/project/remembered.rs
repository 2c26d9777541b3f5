//! Turns the command line into what a kept sandbox remembers of it, and lays a later one over that.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use hole_compiler::bundle::Bundle;
use hole_compiler::settings::{Selection, Workspace};
use hole_compiler::value::{Name, VariableName};
use itertools::Itertools;

use super::args::Remembered;
use super::{Project, SandboxArgs, StandIns};
use crate::host;

impl SandboxArgs {
    /// What a kept sandbox stores: the target spelled out, no path that needs the current folder, and no value of a
    /// variable.
    pub fn remembered(&self, project: &Project) -> Self {
        let mut selection = Selection { agent: Some(project.agent.clone()), ..project.selection.clone() };
        selection.overrides.run.added_agent = project.bundle.sandbox().added_agent.clone();
        let mut forgotten = self.forgotten();
        let typed = self.env.iter().map(|text| text.split('=').next().unwrap_or(text));
        forgotten.extend(self.env.iter().filter_map(|text| text.split_once('=')?.0.parse().ok()));
        // Names from a file come back with the file, so that removing a line removes the variable.
        let earlier = self.earlier.iter().flat_map(|earlier| &earlier.selection.overrides.environment);
        let kept: Vec<_> = earlier.map(VariableName::as_str).chain(typed).collect();
        selection.overrides.environment.retain(|name| kept.contains(&name.as_str()));
        let (dir, stand_ins) = (project.dir.clone(), project.stand_ins());
        let earlier = Remembered { dir, selection, env_files: self.env_files(), forgotten, stand_ins };
        Self { earlier: Some(earlier), ..Self::default() }
    }

    /// These flags laid over the remembered ones of a kept sandbox.
    pub fn over(self, earlier: &Self) -> Self {
        Self { earlier: earlier.earlier.clone(), ..self }
    }

    /// For a copy of the kept sandbox, which gets only its commits.
    pub fn forget_changes(&mut self) {
        let workspace = self.earlier.as_mut().map(|it| &mut it.selection.overrides.run.workspace);
        if let Some(Workspace::Clone { with_changes, .. }) = workspace {
            *with_changes = false;
        }
    }

    /// The remembered project, where nothing of it can be read any more. The variables of flags stay unset.
    pub fn with_bundle(&self, bundle: Bundle, agent: Name, settings_files: Vec<PathBuf>) -> Result<Project> {
        let Remembered { dir, selection, env_files, .. } = self.earlier.clone().unwrap_or_default();
        let policies = self.policy.named()?.into_iter().chain(selection.policies.clone()).unique().collect();
        let mut variables = if env_files.is_empty() { host::variables() } else { BTreeMap::new() };
        selection.overrides.environment.iter().for_each(|name| drop(variables.remove(name.as_str())));
        Project::of_bundle(
            bundle,
            settings_files,
            (dir, Selection { agent: Some(agent), policies, ..selection }, variables),
        )
    }

    /// The settings files that the sandbox was last started with, whatever this shell names.
    pub fn stand_ins(&self) -> StandIns {
        self.earlier.as_ref().map(|earlier| earlier.stand_ins.clone()).unwrap_or_default()
    }

    /// The policies that the sandbox was started under, whatever this shell names.
    pub fn policies(&self) -> &[PathBuf] {
        self.earlier.as_ref().map_or(&[], |earlier| &earlier.selection.policies)
    }

    pub fn sets_variables(&self) -> bool {
        !self.env.is_empty() || !self.env_file.is_empty()
    }

    pub(super) fn env_files(&self) -> Vec<PathBuf> {
        let given: Vec<_> =
            self.env_file.iter().map(|path| std::path::absolute(path).unwrap_or(path.clone())).collect();
        let earlier = self.earlier.iter().flat_map(|earlier| &earlier.env_files).filter(|path| !given.contains(path));
        earlier.chain(&given).cloned().collect()
    }

    /// The variables whose value was given at an earlier start, and not at this one.
    pub(super) fn forgotten(&self) -> Vec<VariableName> {
        let is_given = |name: &VariableName| self.env.iter().any(|text| text.split('=').next() == Some(name.as_str()));
        self.earlier.iter().flat_map(|earlier| &earlier.forgotten).filter(|name| !is_given(name)).cloned().collect()
    }
}
