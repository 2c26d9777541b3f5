//! Logins that stay outside of the sandbox. The gateway keeps a provider's tokens, and the agent holds placeholders.

mod file;
mod flow;
mod form;
mod swap;
mod tokens;

pub use file::{Fields, LoginFile, Reconciled};
pub use flow::{Call, Endpoint, Flow, Mint};
pub use form::Form;
pub use tokens::{Placeholder, SLOTS, TokenKind, Tokens};

/// Where the gateway has a folder of tokens for each agent whose login it keeps.
pub const FOLDER: &str = "/run/tokens";
