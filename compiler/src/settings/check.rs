//! What can be wrong with merged settings though each value is sound.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::patterns::refuse_direct;
use super::{Config, WorktreeLinks, is_on, limits};
use crate::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::value::{SwapLimit, VariableName};

pub(super) fn consistency(config: &Config) -> Diagnostics {
    let personal = config.kubernetes.refuse_projects();
    [swap(config), direct(config), runtime(config), idle_pool(config), config.allow_list_overflow(), personal]
        .into_iter()
        .flatten()
        .collect()
}

fn swap(config: &Config) -> Option<Diagnostic> {
    let swap = config.container.memory_swap_limit.as_ref()?;
    let error = match (&config.container.memory_limit, swap.value) {
        (None, SwapLimit::Size(_)) => {
            Diagnostic::error("`memorySwapLimit` needs a `memoryLimit`").hint("set `container.memoryLimit` too")
        }
        (Some(memory), SwapLimit::Size(total)) if total < memory.value => Diagnostic::error(format!(
            "`memorySwapLimit` is less than the memory limit of {memory} ({})",
            memory.origin
        ))
        .hint(format!("it counts memory and swap together: write `{memory}` for no swap, or more")),
        _ => return None,
    };
    Some(error.at(&swap.origin))
}

fn direct(config: &Config) -> Option<Diagnostic> {
    let direct = config.files.direct.as_ref().filter(|it| it.value && !config.run.direct)?;
    config.files.patterns().first().map(|pattern| refuse_direct(&direct.origin, pattern))
}

fn runtime(Config { container, network, .. }: &Config) -> Option<Diagnostic> {
    let runtime = container.runtime.as_ref().filter(|it| it.has_own_kernel())?;
    let under = format!("the runtime `{runtime}` ({})", runtime.origin);
    if let Some(docker) = container.docker.as_ref().filter(|_| is_on(&container.docker)) {
        let error = Diagnostic::error(format!("the Docker sidecar would run the agent's code outside {under}"));
        return Some(error.at(&docker.origin).hint("turn `container.docker` off"));
    }
    let error = Diagnostic::error(format!("hole cannot publish a port under {under}"));
    Some(error.at(&network.ports.first()?.origin).hint("forward it over SSH instead: see `hole ssh-config`"))
}

fn idle_pool(config: &Config) -> Option<Diagnostic> {
    let pool = config.git.worktree_pool.as_ref().filter(|pool| pool.value)?;
    let links = config.git.worktree_links.as_ref().map(|links| links.value).unwrap_or_default();
    (links == WorktreeLinks::Off).then(|| {
        Diagnostic::warning("`git.worktreePool` does nothing while `git.worktreeLinks` is off")
            .at(&pool.origin)
            .hint(r#"set `"worktreeLinks": "ro"`"#)
    })
}

impl Config {
    pub(crate) fn allow_list_overflow(&self) -> Option<Diagnostic> {
        let first_too_many = self.network.allow.get(limits::ENTRIES)?;
        let message = format!("the allow-list has more entries than the limit of {}", limits::ENTRIES);
        Some(Diagnostic::error(message).at(&first_too_many.origin).hint("cover many names with one wildcard"))
    }

    /// A warning for each variable that a text or a mount reads and the host has not set.
    pub fn unset_variables(&self, variables: &BTreeMap<String, String>) -> Diagnostics {
        let args = self.agents.values().flat_map(|agent| &agent.args);
        let texts = self.environment.values().chain(args).map(|text| (text.variables(), &text.origin));
        let includes = self.files.include.iter().map(|(host, target)| (host, &target.path, &target.origin));
        let libraries = self.libraries.iter().map(|(host, library)| (host, &library.path, &library.origin));
        let mounts = includes.chain(libraries).map(|(a, b, origin)| ([a.variables(), b.variables()].concat(), origin));
        let warning = |(name, origin): (VariableName, &Origin)| {
            Diagnostic::warning(format!("`${name}` is not set, and stays as written"))
                .at(origin)
                .hint("set it before you run hole, or write `${$}` for a `$` that starts no variable")
        };
        texts
            .chain(mounts)
            .flat_map(|(names, origin)| names.into_iter().map(move |name| (name, origin)))
            .filter(|(name, _)| !variables.contains_key(name.as_str()))
            .unique_by(|(name, _)| name.clone())
            .map(warning)
            .collect()
    }
}
