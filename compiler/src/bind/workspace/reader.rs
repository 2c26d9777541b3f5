//! The throwaway container in which git reads a private workspace for the host.
//!
//! git obeys the repository's configuration, which the agent wrote. So it never runs on the host, and
//! where it does run it has no network, no host folder and no way to change the workspace.

use crate::bind::EngineKind;
use crate::compose::{Strings, words};

const MOUNT_POINT: &str = "/hole-workspace";
/// A filter that the agent configured may never end.
const SECONDS_TO_EXAMINE: &str = "240";

pub struct Reader {
    pub engine: EngineKind,
    pub image: String,
    pub volume: String,
    /// The sandbox's, so that a reader that was left behind goes with it.
    pub labels: Strings,
}

impl Reader {
    pub const ROLE: &str = "reader";

    /// The engine's arguments that serve a `git fetch` on stdin and stdout.
    pub fn upload_pack(&self) -> Vec<String> {
        self.run(&["--interactive", "--read-only", "--entrypoint=git"], &["upload-pack", MOUNT_POINT])
    }

    /// The engine's arguments that list the unsaved work of a workspace that the agent sees at `path`.
    pub fn unsaved(&self, path: &str) -> Vec<String> {
        let script = hole_templates::file("workspace/unsaved").unwrap_or("exit 1");
        self.run(&["--entrypoint=timeout"], &["--signal=KILL", SECONDS_TO_EXAMINE, "sh", "-c", script, "unsaved", path])
    }

    fn run(&self, options: &[&str], command: &[&str]) -> Vec<String> {
        let mut arguments = words(["run", "--rm", "--pull=never", "--network=none", "--log-driver=none"]);
        // Root with this one capability reads the files whichever user the engine maps them to.
        arguments.extend(words(["--user=0:0", "--cap-drop=ALL", "--cap-add=DAC_OVERRIDE"]));
        arguments.push("--security-opt=no-new-privileges".into());
        if self.engine == EngineKind::Podman {
            arguments.push("--security-opt=label=disable".into());
        }
        let safe = ["GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=safe.directory", "GIT_CONFIG_VALUE_0=*"];
        arguments.extend(safe.map(|variable| format!("--env={variable}")));
        arguments.extend(self.labels.iter().map(|(name, value)| format!("--label={name}={value}")));
        arguments.push(format!("--volume={}:{MOUNT_POINT}:ro", self.volume));
        arguments.push(format!("--workdir={MOUNT_POINT}"));
        let rest = options.iter().copied().chain([self.image.as_str()]).chain(command.iter().copied());
        arguments.extend(rest.map(str::to_owned));
        arguments
    }
}
