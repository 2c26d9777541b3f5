//! The only code that talks to Docker, Podman or a cluster. Sandboxes run through the engine's API; builds, registries
//! and a terminal where there is no guard go through the program of Docker or Podman.

mod cluster;
mod connection;
mod deploy;
mod diagnosis;
#[cfg(any(not(target_os = "linux"), feature = "build-guard"))]
mod extract;
mod images;
mod objects;
mod pending;
mod process;
mod program;
mod relays;
mod set_up;

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use anyhow::Result;
use hole_compiler::bind::EngineKind;

pub use cluster::{Cluster, Lasting, Outcome};
pub use images::BuildNetwork;
pub use objects::{Filter, Listed, Object};
pub use pending::{REQUEST, await_answer};
pub use process::{Exec, Streams};

use crate::host::variable::HOLE_RUNTIME;
use crate::ui;

const KUBERNETES: &str = "kubernetes";

/// The line to each container's guard. It closes when its container ends, and outside of a cluster the reverse holds too.
pub type Lines = Vec<(String, UnixStream)>;

#[derive(Clone, Debug)]
pub struct Engine {
    /// Docker or Podman, which builds the images. It runs the sandboxes too, unless there is a cluster.
    pub kind: EngineKind,
    pub cluster: Option<Cluster>,
    endpoint: Arc<OnceLock<connection::Endpoint>>,
    witness: Weak<UnixStream>,
}

impl Engine {
    /// The engine that `HOLE_RUNTIME` names, or else the first one installed. Nothing is run.
    pub fn detect() -> Result<Self> {
        match std::env::var(HOLE_RUNTIME).as_deref() {
            Ok(KUBERNETES) => Ok(Self::of(EngineKind::Kubernetes, Some(Cluster::current()?))),
            _ => Self::detect_builder(),
        }
    }

    /// Its kind, whether or not it can be used.
    pub fn chosen() -> EngineKind {
        match std::env::var(HOLE_RUNTIME).as_deref() {
            Ok(KUBERNETES) => EngineKind::Kubernetes,
            _ => Self::detect_builder().map_or(EngineKind::Docker, |engine| engine.kind),
        }
    }

    /// The same, for work on images alone.
    pub fn detect_builder() -> Result<Self> {
        let installed = |name: &str| {
            let program = which::which(name).ok()?;
            let is_podman = name == "podman" || is_podman_shim(&program);
            Some(Self::of(if is_podman { EngineKind::Podman } else { EngineKind::Docker }, None))
        };
        match std::env::var(HOLE_RUNTIME).unwrap_or_default().as_str() {
            "" | KUBERNETES => (installed("docker").or_else(|| installed("podman")))
                .ok_or_else(|| ui::hint("neither docker nor podman is on the PATH", "install one of them")),
            name @ ("docker" | "podman") => {
                installed(name).ok_or_else(|| ui::hint(format_args!("{name} is not on the PATH"), "install it"))
            }
            other => {
                Err(ui::hint(format_args!("{HOLE_RUNTIME} is {other:?}"), "set it to docker, podman or kubernetes"))
            }
        }
    }

    /// The engine that a sandbox was started on.
    pub fn of(kind: EngineKind, cluster: Option<Cluster>) -> Self {
        static BUILDER: LazyLock<EngineKind> =
            LazyLock::new(|| Engine::detect_builder().map_or(EngineKind::Docker, |engine| engine.kind));
        let kind = if kind == EngineKind::Kubernetes { *BUILDER } else { kind };
        Self { kind, cluster, endpoint: Arc::default(), witness: Weak::new() }
    }

    /// The kind that runs its sandboxes.
    pub fn runner(&self) -> EngineKind {
        if self.cluster.is_some() { EngineKind::Kubernetes } else { self.kind }
    }

    /// Fails for a cluster that does not answer, whose sandboxes go on meanwhile.
    pub fn require_reach(&self) -> Result<()> {
        self.cluster.iter().try_for_each(Cluster::require_reach)
    }

    /// That of a sandbox whose record is lost.
    pub fn of_folder(folder: &Path) -> Result<Self> {
        Cluster::of_folder(folder)?
            .map_or_else(Self::detect_builder, |it| Ok(Self::of(EngineKind::Kubernetes, Some(it))))
    }

    pub fn builder(&self) -> Self {
        Self { cluster: None, ..self.clone() }
    }

    pub fn name(&self) -> &'static str {
        name_of(self.runner())
    }
}

fn name_of(kind: EngineKind) -> &'static str {
    match kind {
        EngineKind::Docker => "Docker",
        EngineKind::Podman => "Podman",
        EngineKind::Kubernetes => "Kubernetes",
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
