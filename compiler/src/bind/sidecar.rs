//! Gives the Docker sidecar the workspace, the user's variables and the image cache.

mod mirror;

use itertools::Itertools;

use super::launch::environment_file;
use super::{Binding, Delivery, Launch, Parcel, Stage, User, label, network};
use crate::bundle::sha256;
use crate::compose::{AGENT, Mount, SIDECAR, Volume, words};
use crate::diagnostic::{Diagnostic, Diagnostics, Scope};
use crate::emit::sidecar::{CACHE, SIDECAR_NETLOCK, is_enabled, uses_cache};
use crate::materials::Script;

/// The daemon's user and group when the host's are root's, which would own the kernel's files in /proc.
const STAND_IN_FOR_ROOT: u32 = 1000;

#[derive(Clone, Default)]
pub struct Facts {
    /// The runner looks after the image cache, and has made its volumes. Not so in an export.
    pub has_cache: bool,
}

pub(crate) fn bind(binding: &Binding, facts: &Facts, launch: &mut Launch) -> Result<(), Diagnostics> {
    if !is_enabled(binding.sandbox()) {
        return Ok(());
    }
    mirror::mirror_workspace(binding, launch);
    if facts.has_cache {
        let name = Cache::of(binding.hole_home).socket_volume();
        launch.compose.volumes.insert(CACHE.into(), Volume { name, external: true, ..Volume::default() });
        launch.compose.service(SIDECAR).volumes.push(Mount::volume(CACHE, "/var/lib/hole/cache").read_only());
    }
    if binding.user.uid == 0 {
        launch.warnings.push(
            Diagnostic::warning("nested containers cannot write root's files, since the Docker sidecar is rootless")
                .hint("run hole as an ordinary user who owns the project"),
        );
    }
    launch.default_variable("DOCKER_HOST", format!("tcp://{SIDECAR}:2375"));
    let daemon = daemon(binding, launch);
    launch.deliveries.extend([network::lock(SIDECAR_NETLOCK), daemon]);
    Ok(())
}

/// What opens or cuts the way to the cache when the allow-list of a running sandbox changes.
pub(super) fn follow_allow_list(binding: &Binding) -> Option<Delivery> {
    is_enabled(binding.sandbox()).then(|| Delivery::new(SIDECAR, Stage::Seal, ["sh", "/etc/hole/hub.sh"]))
}

fn daemon(binding: &Binding, launch: &Launch) -> Delivery {
    let User { uid, gid, .. } = *binding.user;
    let [uid, gid] = [uid, gid].map(|id| if id == 0 { STAND_IN_FOR_ROOT } else { id }.to_string());
    // The gateway's authority, if it has one, signs for the hosts that it adds secrets for.
    let to_agent = launch.deliveries.iter().filter(|delivery| delivery.service == AGENT);
    let authority = to_agent.filter_map(|delivery| delivery.files.get("authority.crt")).map(|it| it.bytes.as_slice());
    let certificates = binding.sandbox().materials.certificates.iter().map(|file| file.bytes.as_slice());
    Delivery::new(SIDECAR, Stage::Sealed, ["bash", "/etc/hole/start.sh", &uid, &gid])
        .with("environment", Parcel::private(environment_file(&launch.user_environment)))
        .with("certificates.pem", Parcel::public(concatenate(certificates.chain(authority))))
}

fn concatenate<'a>(files: impl Iterator<Item = &'a [u8]>) -> String {
    files.map(String::from_utf8_lossy).join("\n")
}

/// The pull-through cache of one hole home. It joins no sandbox's network: sidecars reach it by a
/// socket in a volume.
pub struct Cache {
    pub container: String,
    hole_home: String,
}

impl Cache {
    pub const ROLE: &str = "registry";

    pub fn of(hole_home: &str) -> Self {
        Self { container: format!("hole-registry-{}", &sha256(hole_home)[..6]), hole_home: hole_home.to_owned() }
    }

    pub fn is_used_by(binding: &Binding) -> bool {
        uses_cache(binding.sandbox())
    }

    fn socket_volume(&self) -> String {
        format!("{}-socket", self.container)
    }

    fn data_volume(&self) -> String {
        format!("{}-data", self.container)
    }

    pub fn volumes(&self) -> [String; 2] {
        [self.socket_volume(), self.data_volume()]
    }

    /// Its labels, as options of the engine.
    pub fn labels(&self) -> [String; 2] {
        [format!("--label={}={}", label::HOME, self.hole_home), format!("--label={}={}", label::ROLE, Self::ROLE)]
    }

    /// The arguments of the engine's `run`, or `None` if this launch has no cache.
    pub fn run_arguments(&self, binding: &Binding, launch: &Launch) -> Option<Vec<String>> {
        let image = launch.images.iter().find(|image| image.folder == CACHE)?;
        // Every project pulls through this cache, so no project decides whom it believes.
        let is_personal = |file: &&Script| file.origin.scope == Scope::Global;
        let certificates = binding.sandbox().materials.certificates.iter().filter(is_personal);
        let mut arguments = words(["--detach", "--init", "--pull=never", "--stop-signal=SIGKILL", "--cap-drop=ALL"]);
        // Its start script gives its folders to an unprivileged user, and becomes that user.
        arguments.extend(words(["--cap-add=CHOWN", "--cap-add=SETUID", "--cap-add=SETGID"]));
        arguments.extend(words(["--security-opt=no-new-privileges", "--security-opt=label=disable"]));
        arguments.extend(self.labels());
        arguments.extend([
            format!("--name={}", self.container),
            format!("--volume={}:/run/cache", self.socket_volume()),
            format!("--volume={}:/var/lib/docker-registry", self.data_volume()),
            format!("--env=HOLE_CERTIFICATES={}", concatenate(certificates.map(|file| file.bytes.as_slice()))),
            image.tag.clone(),
        ]);
        Some(arguments)
    }
}
