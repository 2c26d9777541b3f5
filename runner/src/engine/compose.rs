//! Runs Compose on a bundle and the file that binds it to this machine.

use std::path::PathBuf;

use anyhow::Result;
use hole_compiler::bundle;
use hole_compiler::compose::Strings;

use super::{Call, Engine};
use crate::store::Lock;

pub struct ComposeProject<'a> {
    pub name: &'a str,
    pub bundle: PathBuf,
    pub overlay: PathBuf,
    pub variables: &'a Strings,
}

impl Engine {
    /// Creates the containers that are missing, and starts `services`, or all of them. Left to itself, Compose would
    /// replace a container whose image was built again, and with it a kept sandbox's files.
    /// Compose holds `lock` until it is done, so a teardown cannot overtake it.
    pub fn up(&self, project: &ComposeProject, services: &[&str], lock: &Lock) -> Result<()> {
        let call = self.compose_on(project).args(["up", "--detach", "--no-build", "--no-recreate", "--remove-orphans"]);
        call.args(services).stdin(lock.share()?).run().map(drop)
    }

    /// A Compose call that reads the project's two files and nothing else.
    fn compose_on(&self, project: &ComposeProject) -> Call {
        let call = (self.compose().args(["--project-name", project.name, "--progress", "quiet"]))
            .args(["--env-file", "/dev/null", "--file"])
            .arg(project.bundle.join(bundle::COMPOSE))
            .arg("--file")
            .arg(&project.overlay);
        project.variables.iter().fold(call, |call, (name, value)| call.env(name, value))
    }

    pub(super) fn compose(&self) -> Call {
        let users_own =
            std::env::vars_os().map(|(name, _)| name).filter(|it| it.as_encoded_bytes().starts_with(b"COMPOSE_"));
        self.command(["compose"]).without_env(users_own).env("PODMAN_COMPOSE_WARNING_LOGS", "false")
    }
}
