//! What a machine's engine and folders cannot do for an agent that has a kernel of its own.

use super::{Binding, Deployment, EngineKind};
use crate::delivery::Action;
use crate::diagnostic::Diagnostic;
use crate::settings::Workspace;
use crate::spec::VIEW;

/// After the files are bound.
pub(super) fn check(binding: &Binding, deployment: &Deployment) -> Result<(), Diagnostic> {
    let Some(runtime) = &binding.sandbox().runtime else { return Ok(()) };
    let refuse = |message: String, fix: &str| Err(Diagnostic::error(message).at(&runtime.origin).hint(fix));
    if binding.engine == EngineKind::Podman {
        return refuse(format!("hole cannot choose the runtime `{runtime}` on Podman"), "use Docker");
    }
    // The view is mounted into a running container, and such a kernel does not see that.
    let view = deployment.deliveries.get(VIEW).filter(|_| runtime.has_own_kernel());
    let Some(Action::View(view)) = view.map(|it| &it.action) else { return Ok(()) };
    match view.shares.first().filter(|_| binding.sandbox().workspace != Workspace::Mounted) {
        Some(share) => refuse(
            format!("under the runtime `{runtime}`, hole cannot hide files in {}", share.host.display()),
            "leave that folder out of `libraries` and `files.include`; only the copy that `--clone` makes is filtered",
        ),
        None => refuse(
            format!("under the runtime `{runtime}`, hole cannot guard a mounted project"),
            "give the agent a copy, with `--clone --name NAME`",
        ),
    }
}
