//! Whether the project shares its image with the user's other projects, and why not.

use itertools::Itertools;

use crate::diagnostic::{Origin, Scope, Sourced};
use crate::sandbox::Sandbox;
use crate::settings::HookKind;

/// One line for the banner.
pub(super) fn sharing(sandbox: &Sandbox) -> String {
    if let Some(image) = &sandbox.config.container.image {
        return format!("image: {image}, prebuilt, so nothing is installed");
    }
    let inputs = inputs(sandbox);
    let asked_by = |wanted: fn(&Origin) -> bool| {
        inputs.iter().filter(|(_, origin)| wanted(origin)).map(|(key, _)| key).unique().join(", ")
    };
    let project = asked_by(Origin::is_project);
    let run = asked_by(|origin| origin.scope == Scope::Flag || origin.profile.is_some());
    match (project.is_empty(), run.is_empty()) {
        (false, _) => format!("image: this project's own, because of its {project}"),
        (true, false) => format!("image: shared with runs that choose the same {run}"),
        (true, true) => "image: shared with your other projects".to_owned(),
    }
}

/// Each setting that shapes the image, with where it came from.
fn inputs(sandbox: &Sandbox) -> Vec<(&'static str, &Origin)> {
    fn of<'a, T: 'a>(
        key: &'static str,
        values: impl IntoIterator<Item = &'a Sourced<T>>,
    ) -> Vec<(&'static str, &'a Origin)> {
        values.into_iter().map(|value| (key, &value.origin)).collect()
    }
    let (config, agents) = (&sandbox.config, &sandbox.recipes.agents);
    let container = &config.container;
    let versions = agents.iter().filter_map(|agent| config.agents.get(&agent.name)?.version.as_ref());
    [
        of("container.baseImage", &container.base_image),
        of("container.caCertificates", &container.ca_certificates),
        agents.iter().map(|agent| ("container.enabledAgents", &agent.recipe.origin)).collect(),
        of("agents.*.version", versions),
        of("container.stacks", &container.stacks),
        of("container.docker", container.docker.iter().filter(|docker| docker.value)),
        of("dependencies", &config.dependencies),
        sandbox.materials.hooks(HookKind::Setup).iter().map(|hook| ("hooks.setup", &hook.origin)).collect(),
    ]
    .concat()
}
