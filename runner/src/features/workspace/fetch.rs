//! The commits that come with accepted work.

use anyhow::{Context, Result};
use hole_compiler::bind::workspace::{fetched_branches, fetched_head};
use itertools::Itertools;

use super::program::output;
use super::service::{command_line, remote_name, url};
use super::work::{Commits, Work};
use super::{Record, project};

/// Gets the agent's commits into the project and its submodules. Gives the remote's name, if both have a repository.
pub fn fetch(Work { instance, checkouts, .. }: &Work) -> Result<Option<String>> {
    let (remote, submodules, mut has_fetched) = (remote_name(instance), Record::of(instance)?.submodules, false);
    for checkout in checkouts.iter().filter(|it| it.commits != Commits::NoRepository).unique_by(|it| &it.folder) {
        let is_wanted =
            |it: &&str| it.is_empty() || (checkout.commits != Commits::Level && submodules.contains(&it.to_string()));
        let Some(folder) = checkout.folder.to_str().filter(is_wanted) else { continue };
        let repository = project(instance).below(folder);
        if !repository.is_checkout() {
            continue;
        }
        let mut fetch = repository.git_for_own_server()?;
        fetch.args(["fetch", "--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-auto-gc"]);
        fetch.args(["--no-write-fetch-head", "--upload-pack", &command_line(instance, "upload-pack", folder)?]);
        fetch.arg(url(instance)).arg(fetched_branches(&remote));
        fetch.args((checkout.commits == Commits::Adrift).then(|| fetched_head(&remote)));
        output(&mut fetch).with_context(|| format!("cannot fetch into {}", repository.folder().display()))?;
        has_fetched = true;
    }
    Ok(has_fetched.then_some(remote))
}
