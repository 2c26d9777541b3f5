//! The compiler, text in and text out.

mod agents;
mod bind;
mod files;
mod gateway;
mod review;
mod settings;
mod sidecar;
mod support;
mod workspace;
