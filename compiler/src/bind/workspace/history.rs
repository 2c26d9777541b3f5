//! Which refs travel between the host and a private workspace, and under what names.

use crate::settings::Workspace;

/// What `git push` on the host sends. The agent's own branches are out of its reach.
pub const HOST_BRANCHES: &str = "+refs/heads/*:refs/remotes/host/*";

/// What `git fetch` on the host takes. The agent chooses the names, so they stay below the sandbox's remote.
pub fn fetched_branches(remote: &str) -> String {
    format!("+refs/heads/*:refs/remotes/{remote}/*")
}

/// The same for commits that are on no branch.
pub fn fetched_head(remote: &str) -> String {
    format!("+HEAD:refs/remotes/{remote}/detached-HEAD")
}

/// Where a new workspace's history comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum History {
    /// From another sandbox.
    Inherited,
    Downloaded,
    Project,
}

impl History {
    pub fn of(workspace: &Workspace, is_inherited: bool) -> Option<Self> {
        match workspace {
            _ if is_inherited => Some(Self::Inherited),
            Workspace::Clone { url: Some(_), .. } => Some(Self::Downloaded),
            Workspace::Clone { url: None, .. } => Some(Self::Project),
            Workspace::Mounted | Workspace::Scratch => None,
        }
    }

    /// A stash, notes and a project's other remotes stay out.
    pub fn refspecs(self, start: Option<&str>) -> impl Iterator<Item = String> {
        let branches: &[&str] = match self {
            Self::Inherited => &["refs/heads/*:refs/heads/*", "refs/remotes/*:refs/remotes/*"],
            Self::Downloaded => &["refs/heads/*:refs/remotes/origin/*"],
            Self::Project => &[HOST_BRANCHES, "refs/remotes/origin/*:refs/remotes/origin/*"],
        };
        let refs = ["refs/tags/*:refs/tags/*"].iter().chain(branches).map(|it| it.to_string());
        refs.chain(start.map(|commit| format!("{commit}:refs/hole/start")))
    }
}
