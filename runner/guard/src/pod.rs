//! The guard in a pod, where the containers share one network namespace and nobody holds a line to them.
//!
//! ```text
//! guard pod gateway SANDBOX EGRESS   the gateway's first process: fences the pod, and moves out of it
//! guard pod stay | idle              the first process of the agent's container; of a reader's
//! guard pod seal                     takes all network from a reader's pod
//! guard pod fenced COMMAND...        runs the command once the fence has been seen to hold
//! guard pod run                      runs the `Command` in the first line of stdin
//! guard pod start                    hands the `Task` in stdin to the first process
//! guard pod task KEY POSITION [once] tells that task's output as frames, and passes it stdin
//! guard pod record POSITION [once]   the same for the gateway's record
//! ```

mod command;
mod fence;
mod follow;
mod forwarding;
mod proof;
mod task;

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command};
use std::thread;

use anyhow::{Context, Result, bail};
use hole_compiler::delivery::{EXCHANGE, FOLDER};
use hole_compiler::pod::{RECORD, TASKS};
use hole_compiler::verdict;
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use crate::{first_process, gateway};

pub fn main(words: &[OsString]) -> Result<()> {
    let texts: Vec<_> = words.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    match texts[..] {
        ["gateway", sandbox, egress] => {
            fence::around_sandbox(sandbox.parse()?, egress.parse()?).context("the fence cannot be put up")?;
            begin(&[(FOLDER, 0o755), (gateway::WORK, 0o755), (EXCHANGE, 0o755), (RECORD, 0o700)])?;
            first_process::gateway()
        }
        ["stay"] => begin(&[]).and_then(|()| task::hold()),
        ["idle"] => begin(&[]).map(|()| {
            loop {
                thread::park()
            }
        }),
        ["seal"] => fence::seal().context("the fence cannot be put up"),
        ["fenced", program, ..] => {
            proof::await_fence().context("the fence does not hold")?;
            Err(Command::new(program).args(&words[2..]).exec()).with_context(|| format!("cannot run {program}"))
        }
        ["run"] => command::run(),
        ["start"] => task::start(),
        ["task", key, position, ref once @ ..] => {
            thread::spawn(task::pass_input);
            let folder = Path::new(TASKS).join(key);
            follow::tell(&folder, task::FILES, serde_json::from_str(position)?, !once.is_empty())
        }
        ["record", position, ref once @ ..] => {
            thread::spawn(follow::end_with_input);
            follow::tell(RECORD.as_ref(), verdict::FILES, serde_json::from_str(position)?, !once.is_empty())
        }
        _ => bail!("only hole runs this program"),
    }
}

/// Anyone can write a pod's new volume, and a kubelet waits seconds for a first process that ignores SIGTERM.
fn begin(folders: &[(&str, u32)]) -> Result<()> {
    nix::sys::prctl::set_dumpable(false)?;
    for (folder, mode) in folders.iter().filter(|(folder, _)| Path::new(folder).exists()) {
        fs::set_permissions(folder, Permissions::from_mode(*mode)).with_context(|| format!("cannot close {folder}"))?;
    }
    let mut signals = Signals::new([SIGTERM])?;
    thread::spawn(move || signals.forever().next().map(|_| process::exit(0)));
    Ok(())
}
