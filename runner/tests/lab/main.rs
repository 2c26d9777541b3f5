//! The built binary and a real engine, in the lab.

mod agents;
mod cluster;
mod confinement;
mod doctor;
mod editors;
mod engines;
mod env_file;
mod faults;
mod files;
mod gateway;
mod git;
mod hooks;
mod images;
mod kept;
mod lifecycle;
mod network;
mod ports;
mod programs;
mod races;
mod review;
mod shared_egress;
mod sidecar;
mod stacks;
mod teams;
mod test_bed;
mod trust;
mod unattended;
mod upgrade;
mod view;
mod workspace;

#[allow(dead_code, unused_imports, reason = "each test binary uses its own part")]
#[path = "../support/mod.rs"]
mod support;
