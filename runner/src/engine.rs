//! The only code that runs `docker` or `podman`.

mod call;
mod compose;
mod deliver;
mod diagnosis;
mod images;
mod objects;

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::bind::EngineKind;

pub use call::Call;
pub use compose::ComposeProject;
pub use objects::{Filter, Object};

use crate::host::variable::HOLE_RUNTIME;
use crate::ui;

#[derive(Clone, Debug)]
pub struct Engine {
    pub kind: EngineKind,
    program: PathBuf,
}

impl Engine {
    /// The engine that `HOLE_RUNTIME` names, or else the first one installed. Nothing is run.
    pub fn detect() -> Result<Self> {
        match std::env::var(HOLE_RUNTIME).unwrap_or_default().as_str() {
            "" => Self::named("docker").or_else(|_| Self::named("podman")).map_err(|_| {
                ui::hint("neither docker nor podman is on the PATH", "install one of them, with its compose plugin")
            }),
            name @ ("docker" | "podman") => Self::named(name),
            other => Err(ui::hint(format_args!("{HOLE_RUNTIME} is {other:?}"), "set it to docker or podman")),
        }
    }

    /// The engine that a sandbox was started on.
    pub fn of(kind: EngineKind) -> Result<Self> {
        Self::named(match kind {
            EngineKind::Docker => "docker",
            EngineKind::Podman => "podman",
        })
    }

    fn named(name: &str) -> Result<Self> {
        let program = which::which(name)
            .map_err(|_| ui::hint(format_args!("{name} is not on the PATH"), "install it, with its compose plugin"))?;
        let is_podman = name == "podman" || is_podman_shim(&program);
        Ok(Self { kind: if is_podman { EngineKind::Podman } else { EngineKind::Docker }, program })
    }

    pub fn command(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Call {
        Call::new(&self.program).args(arguments)
    }

    /// Engines hold back Ctrl-P to see whether Ctrl-Q follows. Docker cannot do without such keys.
    pub fn detach_keys(&self) -> &'static str {
        match self.kind {
            EngineKind::Docker => "--detach-keys=ctrl-^,ctrl-^,ctrl-^",
            EngineKind::Podman => "--detach-keys=",
        }
    }

    pub fn name(&self) -> &'static str {
        match self.kind {
            EngineKind::Docker => "Docker",
            EngineKind::Podman => "Podman",
        }
    }
}

/// Distributions ship a `docker` that is a link to Podman, or a short script that runs it.
fn is_podman_shim(program: &Path) -> bool {
    let mut start = String::new();
    let is_text = std::fs::File::open(program).and_then(|file| file.take(512).read_to_string(&mut start)).is_ok();
    (is_text && start.starts_with("#!") && start.contains("/podman "))
        || program.canonicalize().is_ok_and(|real| real.ends_with("podman"))
}
