//! Turns an engine's complaint into advice. `apply` and `doctor` both get theirs here.

use anyhow::{Result, anyhow};
use hole_compiler::bind::EngineKind;

use super::Engine;
use crate::ui;

const START_IT: &str = "start the engine (`systemctl start docker`, Docker Desktop, `colima start`, or for Podman \
                        `systemctl --user start podman.socket`), and check DOCKER_HOST and `docker context ls`";
const INSTALL_COMPOSE: &str = "install the compose plugin, version 2.26 or newer (the package docker-compose-plugin)";
const SHARE_IT: &str = "add that folder to the engine's file sharing, or keep the project under your home folder";

/// What the engine said, in lower case, and what to do about it. The first match counts.
const ADVICE: &[(&str, &str)] = &[
    ("permission denied while trying to connect", "add yourself to the group `docker` and log in again"),
    ("cannot connect to the docker daemon", START_IT),
    ("failed to connect to the docker api", START_IT),
    ("cannot connect to podman", START_IT),
    ("error during connect", START_IT),
    ("'compose' is not a docker command", INSTALL_COMPOSE),
    ("unknown command: docker compose", INSTALL_COMPOSE),
    ("unknown flag: --project-name", INSTALL_COMPOSE),
    ("looking up compose provider failed", INSTALL_COMPOSE),
    ("mounts denied", SHARE_IT),
    ("bind source path does not exist", SHARE_IT),
    ("no space left on device", "free some space on the engine's disk; `hole destroy` removes hole's images"),
];

pub(super) fn explain(complaint: String) -> anyhow::Error {
    let lower = complaint.to_lowercase();
    match ADVICE.iter().find(|(sign, _)| lower.contains(sign)) {
        Some((_, fix)) => ui::hint(complaint, fix),
        None => anyhow!(complaint),
    }
}

impl Engine {
    /// Whether a network could not be made because its subnet is in use.
    pub fn is_subnet_conflict(error: &anyhow::Error) -> bool {
        let complaint = format!("{error:#}");
        ["overlap", "is already used on the host"].iter().any(|sign| complaint.contains(sign))
    }

    /// Whether a build failed because a registry did not give it a base image.
    pub(super) fn is_failed_pull(error: &anyhow::Error) -> bool {
        let complaint = format!("{error:#}");
        ["resolve source metadata", "pull access denied", "/v2/\":", "initializing source"]
            .iter()
            .any(|sign| complaint.contains(sign))
    }

    /// The oldest version that hole is known to work with.
    pub fn oldest_version(&self) -> (u32, u32) {
        match self.kind {
            EngineKind::Docker => (26, 0),
            EngineKind::Podman => (5, 0),
        }
    }

    /// The version of the engine, which must be running.
    pub fn version(&self) -> Result<String> {
        let side = match self.kind {
            EngineKind::Docker => "{{.Server.Version}}",
            EngineKind::Podman => "{{.Client.Version}}",
        };
        self.command(["version", "--format", side]).run()
    }

    pub fn compose_version(&self) -> Result<String> {
        let version = self.compose().args(["version", "--short"]).run();
        version.map_err(|error| ui::hint(error, INSTALL_COMPOSE))
    }
}
