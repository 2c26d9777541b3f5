//! What a folder takes from the settings of a project that it lies in: their restrictions, and nothing else.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::setting::Setting;
use super::{BuildAllow, Config, Container, Patterns, is_on};
use crate::diagnostic::{Diagnostic, Origin, Sourced};
use crate::value::{Expansion, MemorySize, Pattern, SwapLimit};

const VIA: &str = "enclosing project";

pub fn is_inherited(origin: &Origin) -> bool {
    origin.via.as_deref() == Some(VIA)
}

fn inherited<T>(setting: Sourced<T>) -> Sourced<T> {
    Sourced::new(setting.value, by_enclosing(setting.origin))
}

fn by_enclosing(origin: Origin) -> Origin {
    Origin { via: Some(VIA.into()), ..origin }
}

fn all_inherited<K: Ord, V>(layer: BTreeMap<K, Sourced<V>>) -> BTreeMap<K, Sourced<V>> {
    layer.into_iter().map(|(key, value)| (key, inherited(value))).collect()
}

/// A project above a folder.
#[derive(Clone, Debug)]
pub struct Above {
    pub root: PathBuf,
    /// A linked worktree of that project, in which the folder lies.
    pub worktree: Option<PathBuf>,
}

impl Above {
    /// One of its patterns, from the folder `expansion.project`. `Pattern::everything` if it matches the folder.
    pub fn pattern(&self, pattern: &Sourced<Pattern>, expansion: &Expansion) -> Result<Vec<Pattern>, Diagnostic> {
        let mut patterns = Vec::new();
        for root in [&self.root].into_iter().chain(&self.worktree) {
            let Ok(inside) = expansion.project.strip_prefix(root) else { continue };
            match pattern.below(&Expansion { project: root, ..*expansion }, inside) {
                Ok(Some(below)) => patterns.extend(below),
                // A project hides its folder of worktrees from its own sandbox, not from theirs.
                Ok(None) if self.worktree.is_some() && *root == self.root => {}
                Ok(None) => patterns.push(Pattern::everything()),
                Err(invalid) => return Err(invalid.at(&pattern.origin)),
            }
        }
        Ok(patterns)
    }

    /// Its patterns, from the folder `expansion.project`. A folder that they hide is an error.
    pub fn patterns(&self, patterns: &Patterns, expansion: &Expansion) -> Result<Patterns, Diagnostic> {
        let mut below = Patterns::default();
        for (list, given, hides) in [
            (&mut below.exclude, &patterns.exclude, true),
            (&mut below.protect, &patterns.protect, false),
            (&mut below.hold, &patterns.hold, false),
        ] {
            for pattern in given {
                let found = self.pattern(pattern, expansion)?;
                if hides && found.contains(&Pattern::everything()) {
                    let (folder, root) = (expansion.project.display(), self.root.display());
                    let error = Diagnostic::error(format!("refusing to mount {folder}: the project {root} hides it"));
                    return Err(error.at(&pattern.origin).hint("choose another folder, or narrow that pattern"));
                }
                list.extend(found.into_iter().map(|it| inherited(pattern.with(it))));
            }
        }
        Ok(below)
    }

    /// Tightens `config` by what the project's own settings, `outer`, forbid.
    pub(super) fn restrict(&self, config: &mut Config, outer: Config, expansion: &Expansion) -> Result<(), Diagnostic> {
        let Patterns { exclude, protect, hold } = self.patterns(&outer.files.patterns(), expansion)?;
        config.files.exclude.extend(exclude);
        config.files.protect.extend(protect);
        config.files.hold.extend(hold);
        if is_on(&outer.network.offline) && !is_on(&config.network.offline) {
            config.network.offline = outer.network.offline.map(inherited);
        }
        config.build.allow.absorb(outer.build.allow.map(|it| BuildAllow(inherited(it.0))));
        config.network.deny.extend(outer.network.deny.into_iter().map(inherited));
        config.network.requests.0.extend(outer.network.requests.0.into_iter().map(all_inherited));
        config.git.repositories.0.extend(outer.git.repositories.0.into_iter().map(all_inherited));
        for (name, agent) in outer.agents {
            let off = |switch: Option<Sourced<bool>>| switch.filter(|it| !it.value).map(inherited);
            if let Some(off) = off(agent.supply_key) {
                config.agents.entry(name.clone()).or_default().supply_key = Some(off);
            }
            if let Some(off) = off(agent.expose_login) {
                config.agents.entry(name.clone()).or_default().expose_login = Some(off);
            }
            if let Some(off) = off(agent.persist_state) {
                config.agents.entry(name).or_default().persist_state = Some(off);
            }
        }

        if let Some(runtime) = outer.container.runtime.clone().filter(|it| it.has_own_kernel()) {
            config.container.runtime = Some(inherited(runtime));
        }
        tighten_limits(&mut config.container, outer.container, by_enclosing);
        Ok(())
    }
}

/// Lowers each limit, and `sudo`, to that of `outer`, whose origins go through `mark`.
pub(super) fn tighten_limits(own: &mut Container, outer: Container, mark: fn(Origin) -> Origin) {
    if let Some(off) = outer.sudo.filter(|sudo| !sudo.value && own.sudo.as_ref().is_none_or(|own| own.value)) {
        own.sudo = Some(Sourced::new(false, mark(off.origin)));
    }
    // With no limit on swap, the engines allow as much of it as of memory.
    let twice = |memory: &Sourced<MemorySize>| {
        Some(memory.with(memory.bytes().saturating_mul(2).to_string().parse::<SwapLimit>().ok()?))
    };
    let cap = outer.memory_swap_limit.or_else(|| twice(outer.memory_limit.as_ref()?));
    tighten(&mut own.memory_limit, outer.memory_limit, mark);
    tighten(&mut own.cpu_limit, outer.cpu_limit, mark);
    tighten(&mut own.pids_limit, outer.pids_limit, mark);
    if let (Some(memory), Some(cap)) = (&own.memory_limit, cap) {
        let cap = cap.with(cap.value.max(SwapLimit::Size(memory.value)));
        if own.memory_swap_limit.clone().or_else(|| twice(memory)).is_none_or(|now| cap.value < now.value) {
            own.memory_swap_limit = Some(Sourced::new(cap.value, mark(cap.origin)));
        }
    }
}

fn tighten<T: Ord>(own: &mut Option<Sourced<T>>, outer: Option<Sourced<T>>, mark: fn(Origin) -> Origin) {
    if let Some(outer) = outer.filter(|outer| own.as_ref().is_none_or(|own| outer.value < own.value)) {
        *own = Some(Sourced::new(outer.value, mark(outer.origin)));
    }
}
