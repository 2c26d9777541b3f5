//! The includes that ask to be in the Docker sidecar too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{Layout, Purpose, Request, text};
use crate::bind::{Binding, Deployment};
use crate::diagnostic::Diagnostic;
use crate::spec::{Mount, SIDECAR};

/// Those that the sidecar gets overlap no other mount there. One that is grafted comes with the folder that it lies in.
pub(super) fn share_includes(
    binding: &Binding,
    request: &Request,
    layout: &Layout,
    is_grafted: &dyn Fn(&Path) -> bool,
    deployment: &mut Deployment,
) -> Result<(), Diagnostic> {
    if !binding.bundle.spec().containers.contains_key(SIDECAR) {
        return Ok(());
    }
    let asking = request.sandbox.mounts.includes.values().filter(|include| include.docker);
    let mut asking: BTreeMap<_, _> = asking.map(|it| (it.path.expand(&request.host), &it.origin)).collect();
    let mut taken: BTreeSet<_> = layout.trees().map(|tree| &*tree.target).chain([request.host.project]).collect();
    for include in layout.shared.iter().filter(|it| it.purpose == Purpose::Include && !is_grafted(&it.target)) {
        let Some(origin) = asking.remove(&include.target) else { continue };
        let target = text(&include.target)?;
        // A link that the agent puts in the outer one could lead the inner onto the sidecar's own files.
        let holds_one =
            taken.range(include.target.as_path()..).next().is_some_and(|it| it.starts_with(&include.target));
        if holds_one || include.target.ancestors().any(|outer| taken.contains(outer)) {
            let message = format!("nested containers cannot mount {target}: it overlaps another mount");
            let hint = "give it a path of its own in the sandbox, such as one under /data";
            deployment.warnings.push(Diagnostic::warning(message).at(origin).hint(hint));
            continue;
        }
        taken.insert(&include.target);
        let mount = Mount { read_only: !include.writable, ..Mount::host(text(&include.host)?, target) };
        deployment.spec.container(SIDECAR).mounts.push(mount);
    }
    Ok(())
}
