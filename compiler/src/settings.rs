//! Settings files in, one `Config` out.

/// Declares an object of settings.json. The fields after `and` are not keys.
macro_rules! section {
    (
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[doc = $doc:literal])* pub $field:ident: $type:ty,)* }
        $(and { $(pub $other:ident: $other_type:ty,)* })?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default)]
        pub struct $name {
            $($(#[doc = $doc])* pub $field: $type,)*
            $($(pub $other: $other_type,)*)?
        }
    };
}

mod config;
mod run;

pub use config::{
    AgentSettings, BridgeNetfilterFix, Config, Container, Files, Git, Hook, HookKind, Hooks, Library, Network, Secret,
    WorktreeLinks, is_on,
};
pub use run::{DEFAULT_AGENTS, Overrides, Run, Selection, Ssh, Workspace};
