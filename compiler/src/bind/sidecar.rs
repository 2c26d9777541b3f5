//! Gives the Docker sidecar the workspace, the user's variables and the image cache.

mod mirror;

use itertools::Itertools;

use super::environment::environment_file;
use super::{Binding, Deployment, User};
use crate::delivery::{Delivery, Parcel};
use crate::diagnostic::{Diagnostic, Scope};
use crate::hash::sha256;
use crate::inputs::Script;
use crate::spec::on_demand::{CACHE, CACHE_DATA};
use crate::spec::{AGENT, Lifetime, Net, SIDECAR, SIDECAR_ADDRESS};

/// The daemon's user and group when the host's are root's, which would own the kernel's files in /proc.
const STAND_IN_FOR_ROOT: u32 = 1000;

pub(super) fn bind(binding: &Binding, deployment: &mut Deployment) {
    if !deployment.spec.containers.contains_key(SIDECAR) {
        return;
    }
    mirror::mirror_workspace(binding, deployment);
    if deployment.spec.containers.contains_key(CACHE) {
        share_cache(binding, deployment);
    }
    if binding.user.uid == 0 {
        deployment.warnings.push(
            Diagnostic::warning("nested containers cannot write root's files, since the Docker sidecar is rootless")
                .hint(match binding.user.mapped_to_root {
                    true => "under rootless Docker your files are root's: use Podman, or a Docker that is not rootless",
                    false => "run hole as an ordinary user who owns the project",
                }),
        );
    }
    deployment.default_variable("DOCKER_HOST", format!("tcp://{SIDECAR}:2375"));
    let daemon = daemon(binding, deployment);
    deployment.deliveries.insert(SIDECAR.to_owned(), daemon);
}

/// What opens or cuts the way to the cache when the allow-list of a running sandbox changes.
pub(super) fn follow_allow_list(deployment: &Deployment) -> Delivery {
    let has_cache = deployment.spec.containers.contains_key(CACHE);
    Delivery::run(["sh", "/etc/hole/hub.sh", if has_cache { "open" } else { "" }])
}

fn daemon(binding: &Binding, deployment: &Deployment) -> Delivery {
    let User { uid, gid, .. } = *binding.user;
    let [uid, gid] = [uid, gid].map(|id| if id == 0 { STAND_IN_FOR_ROOT } else { id }.to_string());
    // The gateway's authority, if it has one, signs for the hosts that it adds secrets for.
    let authority = deployment.deliveries.get(AGENT).and_then(|it| it.files.get("authority.crt")).map(|it| &*it.bytes);
    let has_cache = deployment.spec.containers.contains_key(CACHE);
    let mirror = has_cache.then(|| format!("{}:2374", Net::address(binding.subnets.sandbox, SIDECAR_ADDRESS)));
    let certificates = binding.sandbox().inputs.certificates.iter().map(|file| file.bytes.as_slice());
    Delivery::run(["bash", "/etc/hole/start.sh", &uid, &gid, &mirror.unwrap_or_default()])
        .with("environment", Parcel::private(environment_file(&deployment.user_environment)))
        .with("certificates.pem", Parcel::public(concatenate(certificates.chain(authority))))
}

fn concatenate<'a>(files: impl Iterator<Item = &'a [u8]>) -> String {
    files.map(String::from_utf8_lossy).join("\n")
}

/// All sandboxes of a hole home have the same cache.
fn share_cache(binding: &Binding, deployment: &mut Deployment) {
    let name = format!("hole-registry-{}", &sha256(binding.hole_home)[..6]);
    for (key, suffix) in [(CACHE, "socket"), (CACHE_DATA, "data")] {
        deployment.spec.volumes.insert(key.to_owned(), Lifetime::Home(format!("{name}-{suffix}")));
    }
    // Every project pulls through it, so no project decides whom it believes.
    let is_personal = |file: &&Script| matches!(file.origin.scope, Scope::Global | Scope::Policy);
    let certificates = binding.sandbox().inputs.certificates.iter().filter(is_personal);
    let cache = deployment.spec.container(CACHE);
    cache.environment.insert("HOLE_CERTIFICATES".into(), concatenate(certificates.map(|file| file.bytes.as_slice())));
    cache.lifetime = Lifetime::Home(name);
}
