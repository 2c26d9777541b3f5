//! Turns an engine's complaint into advice. `apply` and `doctor` both get theirs here.

use anyhow::{Result, anyhow};
use bollard::errors::Error;
use hole_compiler::bind::EngineKind;

use super::Engine;
use crate::ui;

const START_IT: &str = "start the engine (`systemctl start docker`, Docker Desktop, `colima start` or `podman machine \
                        start`), and check DOCKER_HOST and `docker context ls`";
const SHARE_IT: &str = "add that folder to the engine's file sharing, or keep the project under your home folder";
pub(super) const INSTALL_RUNTIME: &str = "`container.runtime` must be one of the runtimes in `docker info`; for gVisor, install it, \
                               run `sudo runsc install` and restart Docker";

pub(super) const CONNECT: &str = "change a container's networks";

/// What the engine said, in lower case, and what to do about it. The first match counts.
const ADVICE: &[(&str, &str)] = &[
    (".sock: permission denied", "add yourself to the group `docker` and log in again"),
    ("does not answer", START_IT),
    ("is too new", "upgrade the engine; `hole doctor` names the oldest that hole works with"),
    ("unknown or invalid runtime name", INSTALL_RUNTIME),
    ("in root network namespace", "update runsc: releases before August 2024 fail so on Linux 6.9 and later"),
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

pub(super) fn of_request(what: &str, error: Error) -> anyhow::Error {
    explain(match error {
        Error::DockerResponseServerError { message, .. } => format!("cannot {what}: {}", message.trim()),
        Error::IOError { err } => format!("the engine does not answer: {err}"),
        Error::HyperResponseError { .. } | Error::RequestTimeoutError => format!("the engine does not answer: {error}"),
        other => format!("cannot {what}: {other}"),
    })
}

/// `None` if the engine has no such thing.
pub(super) fn if_present<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        answer => answer.map(Some),
    }
}

impl Engine {
    /// Whether a start may yet succeed on new networks of its own: a subnet was in use, or the engine would not connect
    /// a container that runs, which Docker does but does not promise.
    pub fn is_fault_of_networks(error: &anyhow::Error) -> bool {
        let complaint = format!("{error:#}");
        ["overlap", "is already used on the host", CONNECT].iter().any(|sign| complaint.contains(sign))
    }

    /// Whether a build failed because a registry did not give it a base image.
    pub(super) fn is_failed_pull(error: &anyhow::Error) -> bool {
        let complaint = format!("{error:#}");
        ["resolve source metadata", "pull access denied", "/v2/\":", "initializing source"]
            .iter()
            .any(|sign| complaint.contains(sign))
    }

    /// The oldest version that hole is known to work with. An older Docker leaks look-ups past a network's resolver.
    pub fn oldest_version(&self) -> (u32, u32) {
        match self.runner() {
            EngineKind::Docker => (26, 0),
            EngineKind::Podman => (5, 0),
            // The first whose `exec` can end a command's input over a WebSocket, with none of its features off.
            EngineKind::Kubernetes => (1, 31),
        }
    }

    /// That of the engine's kernel, in Go's spelling: `amd64`, `arm64`.
    pub fn architecture(&self) -> Result<String> {
        if let Some(cluster) = &self.cluster {
            return cluster.architecture();
        }
        Ok(self.call("ask for the engine's version", async |api| api.version().await)?.arch.unwrap_or_default())
    }

    /// The version of the engine, which must be running.
    pub fn version(&self) -> Result<String> {
        if let Some(cluster) = &self.cluster {
            return cluster.version();
        }
        Ok(self.call("ask for the engine's version", async |api| api.version().await)?.version.unwrap_or_default())
    }
}
