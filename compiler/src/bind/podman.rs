//! All that differs when the engine is rootless Podman.

use super::{Binding, Launch};
use crate::compose::{self, words};
use crate::diagnostic::{Diagnostic, Diagnostics};

pub(super) fn bind(binding: &Binding, launch: &mut Launch) -> Result<(), Diagnostics> {
    refuse_unwritable_mounts(launch)?;
    share_user_namespaces(binding, launch);
    for service in launch.compose.services.values_mut() {
        // Relabelling for SELinux would change the user's own files, and is slow on a large tree.
        service.security_opt.push("label=disable".into());
    }
    launch.networks.push(sandbox_network(binding));
    Ok(())
}

/// Podman's API joins a mount's fields with commas and splits them again as CSV.
fn refuse_unwritable_mounts(launch: &Launch) -> Result<(), Diagnostics> {
    let mounts = launch.compose.services.values().flat_map(|service| &service.volumes);
    match mounts.flat_map(|mount| [&mount.source, &mount.target]).find(|path| path.contains([',', '"', '\n'])) {
        Some(path) => Err(Diagnostic::error(format!("Podman cannot mount or hide {path:?}"))
            .hint("rename it so that it has no comma, double quote or line break, or use Docker")
            .into()),
        None => Ok(()),
    }
}

/// `keep-id` makes the user's files theirs inside. A network namespace can only be joined from
/// the user namespace that owns it, so its owner gets `keep-id` and the others join that too.
fn share_user_namespaces(binding: &Binding, launch: &mut Launch) {
    let services = binding.bundle.compose().services.iter().chain(&launch.compose.services);
    let joins: Vec<_> =
        services.filter_map(|(name, service)| Some((name.clone(), service.namespace_owner()?.to_owned()))).collect();
    for (joiner, owner) in joins {
        launch.compose.service(&joiner).userns_mode = format!("container:{}", binding.identity.container(&owner));
        let owner = launch.compose.service(&owner);
        owner.userns_mode = "keep-id".into();
        owner.user = "0".into();
    }
}

/// Podman ignores the options that keep Docker's bridge from routing, and Compose cannot ask for its
/// own. Compose takes over a network that already has the name and labels it would have given.
fn sandbox_network(binding: &Binding) -> Vec<String> {
    let net = binding.subnets.sandbox;
    let mut labels = binding.identity.labels(binding.hole_home);
    labels.insert("com.docker.compose.project".into(), binding.identity.name.clone());
    labels.insert("com.docker.compose.network".into(), compose::SANDBOX_NETWORK.into());
    let mut arguments = words(["--ignore", "--internal", "--disable-dns"]);
    arguments.push(format!("--subnet={net}"));
    // The bridge takes this address, which leaves .1 to hole's gateway.
    arguments.push(format!("--gateway={}.254", super::subnets::prefix(net)));
    arguments.extend(labels.iter().map(|(name, value)| format!("--label={name}={value}")));
    arguments.push(binding.identity.object(compose::SANDBOX_NETWORK));
    arguments
}
