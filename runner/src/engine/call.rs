//! One run of the engine's program: logged, and with a deadline unless it is meant to last.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::diagnosis;
use crate::ui::log;

/// Far above what any call takes on a busy machine: it only keeps a stuck engine from hanging hole.
const DEADLINE: Duration = Duration::from_secs(300);
const LINES_OF_A_FAILED_STREAM: usize = 25;

pub struct Call {
    command: Command,
    input: Option<Vec<u8>>,
    deadline: Duration,
}

impl Call {
    pub(super) fn new(program: &Path) -> Self {
        let mut command = Command::new(program);
        command.stdin(Stdio::null()).env("DOCKER_CLI_HINTS", "false");
        Self { command, input: None, deadline: DEADLINE }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Sets a variable of the engine's program. The name must be hole's own choice, never a user's.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(super) fn without_env(mut self, names: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        for name in names {
            self.command.env_remove(name);
        }
        self
    }

    /// Bytes for its stdin. They are never logged.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.command.stdin(Stdio::piped());
        self.input = Some(bytes.into());
        self
    }

    pub(super) fn stdin(mut self, stdin: Stdio) -> Self {
        self.command.stdin(stdin);
        self
    }

    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Its stdout, trimmed. A failure is an error that holds its stderr.
    pub fn run(self) -> Result<String> {
        let name = self.name();
        let output = self.output()?;
        if !output.status.success() {
            let said = if output.stderr.is_empty() { &output.stdout } else { &output.stderr };
            let said = String::from_utf8_lossy(said);
            return Err(diagnosis::explain(format!("`{name}` failed ({}): {}", output.status, said.trim())));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// All that it printed, however it ended.
    pub fn output(mut self) -> Result<Output> {
        let (name, line, start) = (self.name(), self.line(), Instant::now());
        // In a group of its own, Ctrl-C cannot cut it off half way through making something.
        self.command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.command.spawn().with_context(|| format!("cannot run `{name}`"))?;
        let group = Pid::from_raw(child.id().try_into()?);
        if let (Some(mut stdin), Some(bytes)) = (child.stdin.take(), self.input) {
            thread::spawn(move || stdin.write_all(&bytes));
        }
        let (sender, ended) = mpsc::channel();
        thread::spawn(move || sender.send(child.wait_with_output()));
        let Ok(output) = ended.recv_timeout(self.deadline) else {
            let _ = killpg(group, Signal::SIGKILL);
            log::debug(format_args!("{line}: no answer"));
            bail!("`{name}` gave no answer in {} s; the engine may need a restart", self.deadline.as_secs());
        };
        let output = output?;
        log::debug(format_args!("{line}: {} in {} ms", output.status, start.elapsed().as_millis()));
        Ok(output)
    }

    /// Runs it for as long as it takes, showing each line that it prints.
    pub fn stream(self, mut show: impl FnMut(&str)) -> Result<()> {
        let name = self.name();
        let (reader, writer) = std::io::pipe()?;
        let mut child = self.into_command().stdout(writer.try_clone()?).stderr(writer).spawn()?;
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
        let last = lines[lines.len().saturating_sub(LINES_OF_A_FAILED_STREAM)..].join("\n  ");
        Err(diagnosis::explain(format!("`{name}` failed:\n  {last}")))
    }

    /// For a call that lasts, whose pipes the caller wires. Its stdin is empty unless the caller sets it.
    pub fn into_command(self) -> Command {
        log::debug(self.line());
        self.command
    }

    fn name(&self) -> String {
        let program = Path::new(self.command.get_program()).file_name();
        program.into_iter().chain(self.command.get_args().next()).map(OsStr::to_string_lossy).join(" ")
    }

    fn line(&self) -> String {
        format!("{} {}", self.name(), self.command.get_args().skip(1).map(OsStr::to_string_lossy).join(" "))
    }
}
