//! Whether the project shares its image with the user's other projects, and why not.

use std::collections::BTreeSet;
use std::fmt::Display;

use itertools::Itertools;

use crate::diagnostic::{Origin, Scope, Sourced};
use crate::settings::Config;

/// One line for the banner. `personal` is what a project without settings would get.
pub(super) fn sharing(config: &Config, personal: &Config) -> String {
    if let Some(image) = &config.container.image {
        return format!("image: {image}, prebuilt, so nothing is installed");
    }
    let differing =
        inputs(config).into_iter().zip(inputs(personal)).filter(|(ours, usual)| ours.values != usual.values);
    let (chosen, own): (Vec<_>, Vec<_>) = differing.map(|(ours, _)| ours).partition(|input| input.chosen_for_this_run);
    let keys = |inputs: Vec<Input>| inputs.iter().map(|input| input.key).join(", ");
    match (own.is_empty(), chosen.is_empty()) {
        (false, _) => format!("image: this project's own, because of its {}", keys(own)),
        (true, false) => format!("image: shared with runs that choose the same {}", keys(chosen)),
        (true, true) => "image: shared with your other projects".to_owned(),
    }
}

/// A setting that shapes the image.
struct Input {
    key: &'static str,
    values: BTreeSet<String>,
    /// By a flag or a personal profile, and not by the project.
    chosen_for_this_run: bool,
}

impl Input {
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

fn inputs(config: &Config) -> [Input; 8] {
    let container = &config.container;
    let agents = container.enabled_agents.clone().unwrap_or_else(|| crate::recipe::default_agents(config, []));
    let versions = config
        .agents
        .iter()
        .filter_map(|(name, agent)| agent.version.as_ref().map(|version| version.with(format!("{name} {version}"))));
    [
        Input::new("container.baseImage", container.base_image.clone()),
        Input::new("container.caCertificates", container.ca_certificates.clone()),
        Input::new("container.enabledAgents", agents),
        Input::new("agents.*.version", versions),
        Input::new("container.stacks", container.stacks.clone()),
        Input::new("container.docker", container.docker.clone().filter(|docker| docker.value)),
        Input::new("dependencies", config.dependencies.clone()),
        Input::new("hooks.setup", config.hooks.setup.iter().map(|hook| hook.with(&hook.script))),
    ]
}
