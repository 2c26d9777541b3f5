//! What the `cli` and `lab` tests share. docs/lab.md shows how the parts fit.

mod cluster;
mod engine;
mod lab;
mod mount;
mod process;
mod sandbox;
mod service;
mod tap;
mod terminal;
mod user;
mod wait;
mod world;

pub use cluster::Cluster;
pub use engine::Engine;
pub use lab::{Lease, is_cluster, is_podman, is_rootless, path as lab_path, repository, runtime as lab_runtime};
pub use mount::Mount;
pub use process::{Background, Output, Run};
pub use sandbox::Sandbox;
pub use service::Service;
pub use tap::{Answer, Call};
pub use terminal::Terminal;
pub use user::User;
pub use wait::{eventually, eventually_equals};
pub use world::{Arrival, Authority, Server, Site, World};
