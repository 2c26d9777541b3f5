//! Settings files in, one `Config` out.

#[macro_use]
mod setting;

mod allow_list;
mod build;
mod canonical;
mod check;
mod config;
pub mod edit;
mod enclosing;
mod env_file;
mod file;
mod flag_variables;
mod gateway;
mod kubernetes;
mod leaf;
pub mod legacy;
pub mod limits;
mod mounts;
mod patterns;
mod policy;
mod profile;
mod reader;
mod recipe_kind;
mod reliance;
mod resolve;
mod run;
mod schema;
mod selection;
mod surroundings;

pub use allow_list::{parse_allow_list, preset_names};
pub use build::BuildAllow;
pub(crate) use build::by_host;
pub use config::{
    AgentSettings, BridgeNetfilterFix, Build, Config, Container, Files, Git, Hook, HookKind, Hooks, Include, Library,
    Network, Preset, Secret, WorktreeLinks, is_on,
};
pub use enclosing::{Above, is_inherited};
pub use env_file::{EnvFile, parse_env_file};
pub use file::{SETTINGS, SettingsFile, decode};
pub use flag_variables::{HOLE_PROJECT_SETTINGS_FILE, HOLE_SETTINGS_FILE, file_variables, set_variables};
pub use gateway::{Proxy, SecretPlace, SecretSource};
pub use kubernetes::Kubernetes;
pub use patterns::Patterns;
pub(crate) use patterns::refuse_direct;
pub use policy::PolicyFile;
pub use profile::profile_names;
pub use recipe_kind::{RecipeKind, SHELL};
pub use reliance::Reliance;
pub use resolve::{OwnSettings, applied_profiles, resolve, resolve_in, resolve_personal};
pub use run::{DEFAULT_AGENTS, Run, Ssh, Workspace};
pub use schema::schema;
pub use selection::{Overrides, Selection};
pub use surroundings::{Surroundings, personal_scope};
