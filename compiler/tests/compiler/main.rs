//! The compiler, text in and text out.

mod agents;
mod bind;
mod build;
mod cluster;
mod files;
mod gateway;
mod layers;
mod learn;
mod logins;
mod review;
mod settings;
mod sidecar;
mod support;
mod targets;
mod workspace;
