//! Runs the engine's own program.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use hole_compiler::bind::EngineKind;
use itertools::Itertools;
use nix::sys::termios;

use super::{Engine, Exec, diagnosis, name_of};
use crate::ui::{self, log};

const LINES_OF_A_FAILURE: usize = 25;

impl Engine {
    pub(super) fn program(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(name_of(self.kind).to_lowercase());
        command.args(arguments).stdin(Stdio::null()).env("DOCKER_CLI_HINTS", "false");
        command
    }

    /// Runs a command of a container on the user's terminal. It gives the exit code as a shell would.
    pub fn exec_in_terminal(
        &self,
        Exec { container, user, workdir, variables, command }: &Exec,
        output: Stdio,
    ) -> Result<i32> {
        let fix = "for an SSH key, use one with no passphrase, or --deploy-key";
        ensure!(self.cluster.is_none(), ui::hint("a cluster gives this command no terminal", fix));
        // Engines hold back Ctrl-P to see whether Ctrl-Q follows. Docker cannot do without such keys.
        let keys = if self.kind == EngineKind::Docker { "ctrl-^,ctrl-^,ctrl-^" } else { "" };
        let mut exec = self.program(["exec", "--interactive", "--tty", "--user", user, "--workdir", workdir]);
        exec.arg(format!("--detach-keys={keys}")).stdin(Stdio::inherit()).stdout(output);
        // Values stay out of the host's process list. The names are hole's own choice, never a user's.
        exec.args(variables.keys().map(|name| format!("--env={name}"))).envs(variables).arg(container).args(command);
        let before = termios::tcgetattr(io::stdin())?;
        let status = exec.status().with_context(|| format!("cannot run {}", exec.get_program().display()));
        // The engine's program does this itself, unless it was killed.
        let _ = termios::tcsetattr(io::stdin(), termios::SetArg::TCSANOW, &before);
        status.map(|status| status.code().unwrap_or(128 + status.signal().unwrap_or_default()))
    }
}

/// Runs it for as long as it takes, showing each line that it prints.
pub(super) fn stream(mut command: Command, mut show: impl FnMut(&str)) -> Result<()> {
    let words = [command.get_program()].into_iter().chain(command.get_args()).map(OsStr::to_string_lossy).collect_vec();
    let name = words.iter().take(2).join(" ");
    log::debug(words.join(" "));
    let (reader, writer) = io::pipe()?;
    let mut child =
        command.stdout(writer.try_clone()?).stderr(writer).spawn().with_context(|| format!("cannot run `{name}`"))?;
    drop(command);
    let mut lines = Vec::new();
    for line in BufReader::new(reader).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        log::debug(&line);
        show(&line);
        lines.push(line);
    }
    if child.wait()?.success() {
        return Ok(());
    }
    let last = lines[lines.len().saturating_sub(LINES_OF_A_FAILURE)..].join("\n  ");
    Err(diagnosis::explain(format!("`{name}` failed:\n  {last}")))
}
