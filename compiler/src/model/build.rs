//! What a sandbox's builds start from and install, and the filter that the agent's runs behind.

use std::borrow::Cow;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::Sandbox;
use super::recipe::{Recipe, file};
use crate::diagnostic::{Diagnostic, Diagnostics, Origin, Sourced};
use crate::inputs::{Inputs, Lockfile, Pin, Versions};
use crate::settings::{Config, Workspace};
use crate::value::{AllowEntry, ImageRef, Version};

/// What hole's own containers are built on.
const OWN_BASE: &str = "debian:trixie-slim";
/// They say which version they installed, and take one from the lock.
const INSTALLERS: [&str; 2] = ["npm-install ", "pip-install "];

fn is_install(line: &str) -> bool {
    INSTALLERS.iter().any(|it| line.starts_with(it))
}

/// Also after `||`, `then` or an assignment.
fn calls_installer(line: &str) -> bool {
    let mut commands = line.split('#').next().unwrap_or(line).split(['|', '&', ';', '(', ')', '{']);
    commands.any(|command| {
        let mut words = command
            .split_whitespace()
            .skip_while(|it| it.contains('=') || ["!", "do", "else", "env", "if", "then"].contains(it));
        words.next().is_some_and(|word| is_install(&format!("{word} ")))
    })
}

impl Recipe {
    fn install_script(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.files.get(file::INSTALL_ROOT).map_or(&[], Vec::as_slice))
    }

    /// It may have gained a program since it was locked. Only those count that it always installs, under a plain name.
    pub fn is_pinned_by(&self, lock: &Lockfile) -> bool {
        let command = |line: &str| shlex::split(line)?.get(2)?.parse::<Version>().ok();
        lock.versions(self.kind, &self.name).is_some_and(|versions| {
            self.install_script()
                .lines()
                .filter(|it| is_install(it))
                .filter_map(command)
                .all(|it| versions.contains_key(&it))
        })
    }
}

impl Sandbox {
    /// The images in which the agent's build runs commands.
    pub fn build_bases(&self) -> BTreeSet<&ImageRef> {
        let copies = self.recipes.all().flat_map(|recipe| &recipe.definition.copy);
        copies.filter(|it| it.after.is_some()).map(|it| &it.image).chain([&self.image.base.value]).collect()
    }

    /// Every image that it takes by a tag, which may move.
    pub fn lockable_images(&self) -> BTreeSet<ImageRef> {
        let copies = self.recipes.all().flat_map(|recipe| &recipe.definition.copy).map(|it| it.image.clone());
        let agents = match &self.image.prebuilt {
            Some(image) => vec![image.value.clone()],
            None => copies.chain([self.image.base.value.clone()]).collect(),
        };
        agents.into_iter().chain(OWN_BASE.parse()).filter(|image| !image.as_str().contains('@')).collect()
    }

    /// The agents and stacks whose versions are for a lock to decide.
    pub fn lockable_recipes(&self) -> impl Iterator<Item = &Recipe> {
        let has_version = |recipe: &Recipe| {
            let agent = self.recipes.agents.iter().find(|agent| std::ptr::eq(&agent.recipe, recipe));
            agent.and_then(|agent| agent.version.as_ref()).is_some_and(|version| version.as_str() != "latest")
        };
        let installs = |recipe: &Recipe| recipe.install_script().lines().any(calls_installer);
        self.recipes
            .all()
            .filter(move |recipe| self.image.prebuilt.is_none() && installs(recipe) && !has_version(recipe))
    }

    pub fn pin(&self, image: &ImageRef) -> Option<Pin> {
        self.inputs.lock.as_ref()?.image(image)
    }

    /// As the engine is asked for it.
    pub fn pinned(&self, image: &ImageRef) -> String {
        self.pin(image).map_or_else(|| image.to_string(), |pin| pin.reference(image))
    }

    pub(crate) fn locked_versions(&self, recipe: &Recipe) -> Option<&Versions> {
        let versions = self.inputs.lock.as_ref()?.versions(recipe.kind, &recipe.name)?;
        self.lockable_recipes().any(|it| std::ptr::eq(it, recipe)).then_some(versions)
    }

    /// What it could pin and `lock` does not, in words.
    pub fn unpinned_by(&self, lock: &Lockfile) -> Vec<String> {
        let images = self.lockable_images().into_iter().filter(|it| lock.image(it).is_none()).map(|it| it.to_string());
        let recipes = self.lockable_recipes().filter(|it| !it.is_pinned_by(lock));
        images.chain(recipes.map(|recipe| format!("the {recipe}"))).collect()
    }

    pub(super) fn gaps_in_the_lock(&self) -> Option<Diagnostic> {
        let lock = self.inputs.lock.as_ref()?;
        let gaps = self.unpinned_by(lock).iter().join(", ");
        let warning = Diagnostic::warning(format!("the lock does not pin {gaps}")).at(lock.origin());
        (!gaps.is_empty()).then(|| warning.hint("`hole lock` adds what your sandbox lacks, and moves nothing else"))
    }

    pub(crate) fn with_lock(&self, lock: Lockfile) -> Result<Self, Diagnostics> {
        Self::lower(self.settings.0.clone(), Inputs { lock: Some(lock), ..self.inputs.clone() })
    }

    /// The sandbox whose gateway filters this one's build. It reaches `build.allow` and the `sources`.
    pub(crate) fn for_build(&self, sources: Vec<AllowEntry>) -> Result<Self, Diagnostics> {
        let (own, mut config) = (&self.settings.0.network, Config::default());
        let listed = self.image.build_allow.iter().flat_map(|it| it.entries().map(|entry| it.0.with(entry)));
        let sources = sources.into_iter().map(|entry| Sourced::new(entry, Origin::built_in("the base image")));
        let network = &mut config.network;
        (network.allow, network.deny) = (listed.chain(sources).collect(), own.deny.clone());
        (network.proxy, network.no_proxy) = (own.proxy.clone(), own.no_proxy.clone());
        (network.subnet_pool, network.mtu) = (own.subnet_pool.clone(), own.mtu.clone());
        network.allow_private_wildcards = own.allow_private_wildcards.clone();
        (config.container.enabled_agents, config.run.workspace) = (Some(Vec::new()), Workspace::Scratch);
        Self::lower(config, Inputs { lock: self.inputs.lock.clone(), ..Inputs::default() })
    }
}
