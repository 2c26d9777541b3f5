//! A workspace in a volume instead of the project's folder, and the sandbox's SSH key.

mod border;
mod history;
mod lfs;
mod remote;
mod ssh;

use std::path::Path;

use itertools::Itertools;

pub use border::{Border, Passage};
pub use history::{HOST_BRANCHES, History, fetched_branches, fetched_head};
pub use lfs::{LARGEST_POINTER, lfs_object, lfs_path};
pub use remote::Remote;

use super::{Binding, Deployment};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::settings::Workspace;
use crate::spec::{Mount, WORKSPACE};
use crate::view::{Policy, Root, Rules};

/// It holds a private key, so it can be neither printed nor serialized.
#[derive(Clone, Default)]
pub struct Facts {
    /// Where the repository is fetched from and pushed to.
    pub origin: Option<Remote>,
    /// The user's `known_hosts` lines for that server.
    pub known_hosts: String,
    /// Missing when only a plan is made.
    pub private_key: Option<Vec<u8>>,
}

pub(crate) fn bind(binding: &Binding, facts: &Facts, deployment: &mut Deployment) -> Result<(), Diagnostics> {
    let sandbox = binding.sandbox();
    if sandbox.workspace != Workspace::Mounted {
        mount_volume(binding, deployment)?;
    }
    if let Some(key) = &sandbox.ssh {
        ssh::bind(binding, key, facts, deployment);
    }
    Ok(())
}

/// A sandbox without a name ends with its agent, and would take the only copy of the work along.
pub fn require_name(workspace: &Workspace, kept: bool) -> Result<(), Diagnostic> {
    let flag = match workspace {
        Workspace::Clone { .. } if !kept => "--clone",
        Workspace::Scratch if !kept => "--scratch",
        _ => return Ok(()),
    };
    Err(Diagnostic::error(format!("{flag} needs --name: the work would be lost when the agent exits"))
        .hint("add `--name NAME`; `hole stop NAME --rm` removes the sandbox later"))
}

fn mount_volume(binding: &Binding, deployment: &mut Deployment) -> Result<(), Diagnostic> {
    let project = &binding.identity.project;
    if Path::new(&binding.user.home).starts_with(project) {
        return Err(Diagnostic::error(format!("a workspace at {project} would cover the sandbox's home folder"))
            .hint("the workspace appears at the project's path: start from another folder, even an empty one"));
    }
    // The image may have files at this path; they are not the agent's work.
    deployment.workspace_mounts.insert(0, Mount::empty_volume(WORKSPACE, project));
    deployment.deliver_to_agent("sparse-checkout", sparse_checkout(binding, Path::new(""))?);
    Ok(())
}

/// Everything in a folder of the project but the tracked files that `files.exclude` names, in git's pattern format.
pub fn sparse_checkout(binding: &Binding, folder: &Path) -> Result<String, Diagnostic> {
    let expansion = binding.expansion();
    let globs = binding.sandbox().mounts.project.exclude.iter().flat_map(|pattern| pattern.globs(&expansion));
    let mut globs = globs.map(|it| it.glob().to_owned()).collect_vec();
    if folder.file_name().is_some() {
        let root = Root { path: binding.project().to_owned(), hide: vec![globs], ..Root::default() };
        let rules = Rules::new(&Policy { roots: vec![root], marks: Vec::new() })?;
        globs = rules.hidden_below(&rules.place(&binding.project().join(folder), &|_| false));
    }
    let excluded = globs.iter().map(|glob| format!("!/{}\n", glob.replace(['\n', '\r'], "?"))).sorted().dedup();
    Ok(std::iter::once("/*\n".to_owned()).chain(excluded).collect())
}
