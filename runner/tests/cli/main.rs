//! The built binary, with no engine.

mod agents;
mod files;
mod gateway;
mod lifecycle;
mod release;
mod review;
mod settings;
mod sidecar;
mod workspace;

#[allow(dead_code, unused_imports, reason = "each test binary uses its own part")]
#[path = "../support/mod.rs"]
mod support;
