//! Where the login of an agent with a declared flow lies.
//!
//! ```text
//! ~/.hole/logins/AGENT/         as the agent writes it; mounted only with `exposeLogin`
//! ~/.hole/placeholders/AGENT/   the same with placeholders; mounted otherwise
//! ~/.hole/tokens/AGENT/         what those stand for; mounted in the gateway
//! ```

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::matcher::login::{Fields, Flow};
use crate::model::recipe::Agent;

/// What the runner brings in line before a start and after a halt.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeptLogin {
    pub flow: Flow,
    pub real: PathBuf,
    pub masked: PathBuf,
    pub tokens: PathBuf,
    /// By their name in `real` and `masked`.
    pub files: BTreeMap<String, Fields>,
    #[serde(skip)]
    pub copies: Vec<ProjectCopy>,
    pub is_exposed: bool,
}

/// The files of a folder in the project's state whose names start with `name`. An agent keeps a key there, or has put
/// a file in the place of the link to its login.
#[derive(Clone)]
pub struct ProjectCopy {
    /// What is mounted. The sandbox can change all that is `below` it.
    pub root: PathBuf,
    pub below: PathBuf,
    pub name: String,
    pub fields: Fields,
}

impl KeptLogin {
    pub fn of(hole_home: &Path, agent: &Agent) -> Option<Self> {
        let definition = &agent.recipe.definition;
        let [real, masked, tokens] =
            ["logins", "placeholders", "tokens"].map(|it| hole_home.join(it).join(agent.name.as_str()));
        let files = (definition.login.iter())
            .map(|file| (file.file_name().to_owned(), definition.tokens.get(file).cloned().unwrap_or_default()));
        let (flow, is_exposed) = (definition.oauth.clone()?, agent.exposed_login.is_some());
        Some(Self { flow, real, masked, tokens, files: files.collect(), copies: Vec::new(), is_exposed })
    }
}
