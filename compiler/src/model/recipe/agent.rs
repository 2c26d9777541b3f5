//! An enabled agent: its recipe, with the user's settings for it applied.

use super::{Key, Recipe, file};
use crate::diagnostic::{Diagnostic, Diagnostics, Origin, Sourced};
use crate::matcher::login::Flow;
use crate::settings::{AgentSettings, Config, parse_allow_list};
use crate::value::{AllowEntry, Name, Version};

#[derive(Clone, Debug)]
pub struct Agent {
    pub name: Name,
    pub command: Vec<String>,
    pub allow: Vec<Sourced<AllowEntry>>,
    /// The keys that the gateway supplies when this agent is started. Empty with `supplyKey` off.
    pub keys: Vec<Key>,
    pub persist_state: bool,
    /// The setting that puts the real login in the sandbox, if the recipe could keep it outside.
    pub exposed_login: Option<Origin>,
    pub version: Option<Version>,
    pub recipe: Recipe,
}

impl Agent {
    pub(super) fn new(recipe: Recipe, config: &Config) -> Result<Self, Diagnostics> {
        let no_settings = AgentSettings::default();
        let settings = config.agents.get(&recipe.name).unwrap_or(&no_settings);
        let unless_off = |switch: &Option<Sourced<bool>>| switch.as_ref().is_none_or(|switch| switch.value);

        let mut problems = Diagnostics::new();
        let command = command(&recipe).map_err(|found| problems.extend(found)).unwrap_or_default();
        let allow = allow(&recipe).map_err(|found| problems.extend(found)).unwrap_or_default();
        problems.into_result()?;
        Ok(Self {
            name: recipe.name.clone(),
            command,
            allow,
            keys: if unless_off(&settings.supply_key) { recipe.definition.keys.clone() } else { Vec::new() },
            persist_state: unless_off(&settings.persist_state),
            exposed_login: (settings.expose_login.as_ref())
                .filter(|switch| switch.value && recipe.definition.oauth.is_some())
                .map(|switch| switch.origin.clone()),
            version: settings.version.as_ref().map(|version| version.value.clone()),
            recipe,
        })
    }

    /// How the gateway keeps its login outside, if it does.
    pub fn kept_flow(&self) -> Option<&Flow> {
        self.recipe.definition.oauth.as_ref().filter(|_| self.exposed_login.is_none())
    }
}

fn command(recipe: &Recipe) -> Result<Vec<String>, Diagnostics> {
    let words: Vec<String> = recipe.json(file::COMMAND)?.unwrap_or_default();
    if words.first().is_some_and(|program| !program.is_empty()) && !words.iter().any(|word| word.contains('\0')) {
        return Ok(words);
    }
    Err(Diagnostic::error(format!("the {recipe} has no command"))
        .at(&recipe.place(file::COMMAND, 0))
        .hint(format!(r#"write the program and its arguments there, such as ["{}", "--yolo"]"#, recipe.name))
        .into())
}

fn allow(recipe: &Recipe) -> Result<Vec<Sourced<AllowEntry>>, Diagnostics> {
    let Some(bytes) = recipe.files.get(file::ALLOW) else {
        return Err(Diagnostic::error(format!("the {recipe} has no {}", file::ALLOW))
            .at(&recipe.place(file::ALLOW, 0))
            .hint("list the hosts that it needs there, one per line; the file may be empty")
            .into());
    };
    let place = recipe.place(file::ALLOW, 0);
    let entries = parse_allow_list(&recipe.text(file::ALLOW, bytes)?)?;
    // The lines of a built-in file mean nothing to the user.
    Ok(if recipe.own { entries } else { entries.into_iter().map(|it| Sourced::new(it.value, place.clone())).collect() })
}
