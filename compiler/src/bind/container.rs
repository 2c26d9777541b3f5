//! What the agent's commands start with: their variables, their folder, their shared memory and the workspace.

use super::environment::environment_file;
use super::{Binding, Deployment, hooks};
use crate::delivery::{Action, Delivery};
use crate::diagnostic::Diagnostic;
use crate::hash::sha256;
use crate::settings::HookKind;
use crate::spec::{AGENT, Start, Strings, words};

const SYSTEM_PATH: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Before the other areas, which add to this.
pub(super) fn begin(binding: &Binding, from_files: &Strings, deployment: &mut Deployment) -> Result<(), Diagnostic> {
    keep_from_root(binding, deployment)?;
    let expansion = binding.expansion();
    let asked = binding.sandbox().environment.iter();
    deployment.user_environment = from_files.clone();
    deployment.user_environment.extend(asked.map(|(name, text)| (name.to_string(), text.expand(&expansion))));
    deployment.environment = deployment.user_environment.clone();
    let user = binding.user;
    for (name, value) in [("HOME", &user.home), ("USER", &user.name), ("LOGNAME", &user.name)] {
        deployment.default_variable(name, value);
    }
    deployment.environment.extend(binding.identity.variables());
    deployment.prestart = hooks::hooks(binding, HookKind::Prestart);
    Ok(())
}

/// Root readies the container again after the agent has run in it. The image's variables lead into the agent's home.
fn keep_from_root(binding: &Binding, deployment: &mut Deployment) -> Result<(), Diagnostic> {
    let Some(origin) = &binding.sandbox().no_root else { return Ok(()) };
    if binding.user.uid == 0 {
        let fix = match binding.user.mapped_to_root {
            true => "rootless Docker makes you root in every container: use Podman, or a Docker that runs as root",
            false => "run hole as another user",
        };
        return Err(Diagnostic::error("`container.sudo` is off, but you are root in the sandbox").at(origin).hint(fix));
    }
    let variables = binding.user.variables().into_iter().map(|(name, value)| format!("{name}={value}"));
    let clean = words(["/usr/bin/env", "-i", SYSTEM_PATH, "HOME=/root", "HOLE_NO_ROOT=1"]).into_iter().chain(variables);
    if let Some(Delivery { action: Action::Run(prepare), .. }) = deployment.deliveries.get_mut(AGENT) {
        prepare.splice(0..0, clean);
    }
    Ok(())
}

/// `command`, or else a shell, in a folder that the agent may have removed.
pub fn in_folder(folder: Option<&str>, command: &[String]) -> Vec<String> {
    let Some(folder) = folder else { return command.to_vec() };
    let script = r#"cd -- "$0" 2>/dev/null || { echo "hole: the sandbox has no folder $0; give another --workdir" >&2; exit 125; }
        exec -- "${@:-bash}""#;
    [&words(["bash", "-c", script, folder]), command].concat()
}

/// After the other areas.
pub(super) fn finish(binding: &Binding, deployment: &mut Deployment) {
    deployment.deliver_to_agent("environment", environment_file(&deployment.environment));
    let agent = deployment.spec.container(AGENT);
    deployment.layout = sha256(format!("{:?}", agent.mounts));
    // The agent had root there, so even the start of that container may run its code.
    if binding.has_run {
        agent.start = Start::BehindFilter;
    }
    agent.workdir = binding.identity.project.clone();
    agent.environment.extend(binding.user.variables());
    agent.mounts.splice(0..0, deployment.workspace_mounts.iter().cloned());
    agent.tmpfs.insert("/dev/shm".to_owned(), shared_memory(binding));
}

/// An engine gives 64 MB, and Linux half of the machine's memory. What is written there counts against the limit,
/// and no killing of processes frees it, so an eighth is kept back: the writer is told that it is full.
fn shared_memory(binding: &Binding) -> String {
    let size = match &binding.sandbox().limits.memory {
        Some(limit) => format!(",size={}", limit.bytes() / 8 * 7),
        // gVisor reads no percentage.
        None if binding.sandbox().own_kernel().is_some() => String::new(),
        None => ",size=50%".to_owned(),
    };
    format!("exec,mode=1777{size}")
}
