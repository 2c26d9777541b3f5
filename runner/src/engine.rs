//! The only code that talks to Docker or Podman. Sandboxes run through the Engine API; builds, registries and a
//! terminal where there is no guard go through the engine's own program.

mod connection;
mod deploy;
mod diagnosis;
#[cfg(any(not(target_os = "linux"), feature = "build-guard"))]
mod extract;
mod images;
mod objects;
mod process;
mod program;
mod set_up;

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use hole_compiler::bind::EngineKind;

pub use deploy::Lines;
pub use images::BuildNetwork;
pub use objects::{Filter, Listed, Object};
pub use process::{Exec, Streams};

use crate::host::variable::HOLE_RUNTIME;
use crate::ui;

#[derive(Clone, Debug)]
pub struct Engine {
    pub kind: EngineKind,
    endpoint: Arc<OnceLock<connection::Endpoint>>,
}

impl Engine {
    /// The engine that `HOLE_RUNTIME` names, or else the first one installed. Nothing is run.
    pub fn detect() -> Result<Self> {
        let installed = |name: &str| {
            let is_podman = name == "podman" || is_podman_shim(&which::which(name).ok()?);
            which::which(name).ok().map(|_| Self::of(if is_podman { EngineKind::Podman } else { EngineKind::Docker }))
        };
        match std::env::var(HOLE_RUNTIME).unwrap_or_default().as_str() {
            "" => (installed("docker").or_else(|| installed("podman")))
                .ok_or_else(|| ui::hint("neither docker nor podman is on the PATH", "install one of them")),
            name @ ("docker" | "podman") => {
                installed(name).ok_or_else(|| ui::hint(format_args!("{name} is not on the PATH"), "install it"))
            }
            other => Err(ui::hint(format_args!("{HOLE_RUNTIME} is {other:?}"), "set it to docker or podman")),
        }
    }

    /// The engine that a sandbox was started on.
    pub fn of(kind: EngineKind) -> Self {
        Self { kind, endpoint: Arc::default() }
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

/// Does `act` for all at the same time.
pub fn at_once<T: Send, R: Send>(all: impl IntoIterator<Item = T>, act: impl Fn(T) -> R + Sync) -> Vec<R> {
    let act = &act;
    std::thread::scope(|scope| {
        let threads: Vec<_> = all.into_iter().map(|one| scope.spawn(move || act(one))).collect();
        threads.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}
