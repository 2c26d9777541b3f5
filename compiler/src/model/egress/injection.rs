//! The secrets that the gateway can add to requests.

use crate::diagnostic::Origin;
use crate::matcher::Placing;
use crate::model::recipe::Recipes;
use crate::settings::{Config, Secret};
use crate::value::{Headers, Host, Name, VariableName};

#[derive(Clone, Debug)]
pub struct Injection {
    pub variable: VariableName,
    pub secret: Secret,
    /// The agent whose API key this is; `None` for an entry of `secrets`.
    pub agent: Option<Name>,
    pub origin: Origin,
}

impl Injection {
    /// Agents may send one variable to different hosts, so each has an injection of its own.
    pub fn id(&self) -> String {
        match &self.agent {
            Some(agent) => format!("{agent}.{}", self.variable),
            None => self.variable.to_string(),
        }
    }

    pub fn placing(&self) -> Placing {
        let Secret { hosts, header, format, query, from: _ } = self.secret.clone();
        Placing { variable: self.variable.clone(), hosts, header, query, format }
    }

    /// Each place that it goes to, as `HEADER: FORMAT` or `?PARAMETER`.
    pub fn places(&self) -> Vec<String> {
        let placing = self.placing();
        let headers = placing.header.names().iter().map(|name| format!("{name}: {}", placing.format_of(name)));
        headers.chain(placing.query.iter().map(|name| format!("?{name}"))).collect()
    }
}

/// What the user says about a variable, in `secrets` or in `environment`, replaces an agent's default.
pub(super) fn lower(config: &Config, recipes: &Recipes) -> Vec<Injection> {
    let own = config.secrets.iter().map(|(variable, secret)| Injection {
        variable: variable.clone(),
        secret: secret.value.clone(),
        agent: None,
        origin: secret.origin.clone(),
    });
    let is_free = |name: &VariableName| !config.secrets.contains_key(name) && !config.environment.contains_key(name);
    let keys = recipes.agents.iter().flat_map(|agent| {
        agent.keys.iter().filter(|key| is_free(&key.variable)).map(|key| Injection {
            variable: key.variable.clone(),
            secret: Secret {
                hosts: key.hosts.iter().cloned().map(Host::Exact).collect(),
                header: Headers::or_default(key.header.as_ref().map(|it| it.names().to_vec()), key.query.as_ref()),
                query: key.query.clone(),
                from: None,
                format: key.format.clone(),
            },
            agent: Some(agent.name.clone()),
            origin: Origin::built_in(&format!("agent {}", agent.name)),
        })
    });
    own.chain(keys).collect()
}
