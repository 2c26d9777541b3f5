//! What depends on how the engine was installed.

use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use bollard::models::SystemInfo;
use hole_compiler::bind::{EngineKind, User};

use super::Engine;
use super::connection::Endpoint;
use super::diagnosis::INSTALL_RUNTIME;
use crate::{host, ui};

impl Engine {
    /// The host's user, as this engine's containers know them.
    pub fn user(&self) -> Result<User> {
        let user = host::user()?;
        Ok(if self.is_rootless_docker()? { user.under_rootless_docker() } else { user })
    }

    fn is_rootless_docker(&self) -> Result<bool> {
        // A socket of root's, or none, spares the request.
        let is_settled = |endpoint: &Endpoint| match endpoint {
            Endpoint::Socket(path) => path.metadata().map_or(true, |socket| socket.uid() == 0),
            _ => false,
        };
        if self.runner() != EngineKind::Docker || is_settled(self.endpoint()) {
            return Ok(false);
        }
        Ok(self.info()?.security_options.unwrap_or_default().iter().any(|option| option == "name=rootless"))
    }

    pub fn is_snap(&self) -> Result<bool> {
        Ok(self.info()?.docker_root_dir.is_some_and(|folder| folder.starts_with("/var/snap/")))
    }

    pub fn require_runtime(&self, name: &str) -> Result<()> {
        let is_known = self.info()?.runtimes.is_some_and(|all| all.contains_key(name));
        if is_known { Ok(()) } else { Err(ui::hint(format_args!("the engine has no runtime {name}"), INSTALL_RUNTIME)) }
    }

    fn info(&self) -> Result<SystemInfo> {
        self.call("ask how the engine is set up", async |api| api.info().await)
    }
}
