//! What the agent's image is made of, beside its recipes and the inputs.

use std::collections::BTreeSet;
use std::fmt::Display;

use itertools::Itertools;

use super::by_default;
use super::recipe::default_agents;
use crate::diagnostic::{Origin, Scope, Sourced};
use crate::settings::{BuildAllow, Config};
use crate::value::{ImageRef, Name, Package};

pub(crate) const DEFAULT_BASE_IMAGE: &str = "ubuntu:24.04";

#[derive(Clone, Debug)]
pub struct Image {
    /// It runs as it is, and nothing is built.
    pub prebuilt: Option<Sourced<ImageRef>>,
    pub base: Sourced<ImageRef>,
    pub packages: Vec<Sourced<Package>>,
    /// Those that the settings name, and not only an agent or Docker needs.
    pub named_stacks: Vec<Sourced<Name>>,
    pub build_allow: Option<BuildAllow>,
    pub choices: ImageChoices,
}

impl Image {
    pub(super) fn lower(config: &Config) -> Self {
        let container = &config.container;
        let default_base = || by_default(DEFAULT_BASE_IMAGE.parse().expect("the default names an image"));
        Self {
            prebuilt: container.image.clone(),
            base: container.base_image.clone().unwrap_or_else(default_base),
            packages: config.dependencies.clone(),
            named_stacks: container.stacks.clone(),
            build_allow: config.build.allow.clone(),
            choices: ImageChoices::of(config),
        }
    }
}

/// The settings that shape an image, to say why two differ. No file has to be read for them.
#[derive(Clone, Debug)]
pub struct ImageChoices([Choice; 9]);

impl ImageChoices {
    pub fn of(config: &Config) -> Self {
        Self(choices(config))
    }

    pub(crate) fn unlike<'a>(&'a self, usual: &'a Self) -> impl Iterator<Item = &'a Choice> {
        self.0.iter().zip(&usual.0).filter(|(ours, usual)| ours.values != usual.values).map(|(ours, _)| ours)
    }
}

impl Default for ImageChoices {
    fn default() -> Self {
        Self::of(&Config::default())
    }
}

/// A setting that shapes the image.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub key: &'static str,
    values: BTreeSet<String>,
    /// By a flag or a personal profile, and not by the project.
    pub chosen_for_this_run: bool,
}

impl Choice {
    fn new<T: Display>(key: &'static str, values: impl IntoIterator<Item = Sourced<T>>) -> Self {
        let (values, origins): (_, Vec<Origin>) = values.into_iter().map(|it| (it.to_string(), it.origin)).unzip();
        let is_choice = |origin: &Origin| origin.scope == Scope::Flag || origin.profile.is_some();
        Self {
            key,
            values,
            chosen_for_this_run: origins.iter().any(is_choice) && !origins.iter().any(Origin::is_project),
        }
    }
}

fn choices(config: &Config) -> [Choice; 9] {
    let container = &config.container;
    let agents = container.enabled_agents.clone().unwrap_or_else(|| default_agents(config, []));
    let versions = config
        .agents
        .iter()
        .filter_map(|(name, agent)| agent.version.as_ref().map(|version| version.with(format!("{name} {version}"))));
    [
        Choice::new("container.baseImage", container.base_image.clone()),
        Choice::new("container.caCertificates", container.ca_certificates.clone()),
        Choice::new("container.enabledAgents", agents),
        Choice::new("agents.*.version", versions),
        Choice::new("container.stacks", container.stacks.clone()),
        Choice::new("container.docker", container.docker.clone().filter(|docker| docker.value)),
        Choice::new("dependencies", config.dependencies.clone()),
        Choice::new("build.allow", config.build.allow.as_ref().map(|it| it.0.with(it.entries().join(" ")))),
        Choice::new("hooks.setup", config.hooks.setup.iter().map(|hook| hook.with(&hook.script))),
    ]
}
