//! The command that starts, and what this machine adds to the agents: their state and their variables.

mod image;
pub mod state;

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Binding, Deployment, Hook};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::model::ImageChoices;
use crate::model::recipe::{Agent, Kind, Recipe, file};

#[derive(Clone, Default)]
pub struct Facts {
    /// Those of `state::shared_files` that exist.
    pub shared: BTreeSet<PathBuf>,
    /// Those of the user's own settings, with no project, profile or flag.
    pub personal: ImageChoices,
}

pub(crate) fn bind(binding: &Binding, facts: &Facts, deployment: &mut Deployment) -> Result<(), Diagnostics> {
    let sandbox = binding.sandbox();
    deployment.command = match sandbox.recipes.startable(binding.agent.as_str())? {
        _ if binding.debug => vec!["bash".to_owned()],
        Some(agent) => agent_command(binding, agent),
        None => shell_command(binding),
    };

    // A prebuilt image that hole did not make lacks them.
    for (name, value) in sandbox.recipes.agents.iter().flat_map(|agent| &agent.recipe.definition.variables) {
        deployment.default_variable(name.as_str(), in_home(binding, value));
    }
    let prestart = sandbox.recipes.all().filter(|recipe| recipe.has(file::PRESTART));
    let prestart = prestart.map(|recipe| Hook { name: recipe.to_string(), command: script(recipe, file::PRESTART) });
    deployment.prestart.splice(0..0, prestart);

    deployment.warnings.extend(misspelled_agents(binding));
    state::bind(binding, facts, deployment);
    deployment.notes.push(image::sharing(&sandbox.image, &facts.personal));
    Ok(())
}

fn agent_command(binding: &Binding, agent: &Agent) -> Vec<String> {
    let start = if agent.recipe.has(file::START) { script(&agent.recipe, file::START) } else { Vec::new() };
    [start, agent.command.clone(), arguments(binding)].concat()
}

fn shell_command(binding: &Binding) -> Vec<String> {
    match binding.arguments {
        [] => [vec!["bash".to_owned()], arguments(binding)].concat(),
        command => command.to_vec(),
    }
}

/// Those of the settings, expanded, and then those after `--`, as they were typed.
fn arguments(binding: &Binding) -> Vec<String> {
    let configured = binding.sandbox().arguments(binding.agent).iter();
    configured.map(|word| word.expand(&binding.expansion())).chain(binding.arguments.iter().cloned()).collect()
}

/// Settings for an agent that is not enabled here are normal. Only a near miss of a built-in name is a slip.
fn misspelled_agents(binding: &Binding) -> Vec<Diagnostic> {
    let sandbox = binding.sandbox();
    let not_enabled = sandbox.agent_options.keys().filter(|name| sandbox.recipes.agent(name.as_str()).is_none());
    let slips = not_enabled.filter_map(|name| {
        let is_near = |known: &&str| (1..=2).contains(&strsim::damerau_levenshtein(known, name.as_str()));
        let meant = Kind::Agent.built_in().into_iter().find(is_near)?;
        let message = format!("there is no agent `{name}`, so agents.{name} does nothing");
        Some(Diagnostic::warning(message).hint(format!("write `{meant}`")))
    });
    slips.collect()
}

fn script(recipe: &Recipe, file: &str) -> Vec<String> {
    vec!["bash".to_owned(), format!("/opt/hole/{}/{file}", recipe.folder())]
}

/// Resolves a recipe's leading `~/`.
fn in_home(binding: &Binding, value: &str) -> String {
    value.strip_prefix("~/").map_or(value.to_owned(), |rest| format!("{}/{rest}", binding.user.home))
}
