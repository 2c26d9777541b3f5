//! A program that the gateway cannot do without. If it ends unasked, so does the gateway.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{WORK, stop};

const DEADLINE: Duration = Duration::from_secs(60);
const LAST_LINES: usize = 5;

pub struct Daemon {
    name: &'static str,
    pid: Pid,
    /// From when it is ready until it is asked to stop. Before, its end is an error that whoever waits for it tells.
    is_needed: Arc<AtomicBool>,
    waiter: JoinHandle<()>,
}

impl Daemon {
    /// What it prints goes to a file, unless the caller says otherwise.
    pub fn command(name: &str, program: &str) -> Result<Command> {
        let output = File::create(format!("{WORK}/{name}.out"))?;
        let mut command = Command::new(program);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        Ok(command)
    }

    /// The file that the daemon is told to write once it serves.
    pub fn ready_file(name: &str) -> String {
        format!("{WORK}/{name}.ready")
    }

    pub fn start(name: &'static str, mut command: Command) -> Result<Self> {
        let _ = fs::remove_file(Self::ready_file(name));
        let mut child = command.spawn().with_context(|| format!("cannot run {name}"))?;
        let (pid, is_needed) = (Pid::from_raw(child.id().try_into()?), Arc::new(AtomicBool::new(false)));
        fs::write(format!("{WORK}/{name}.pid"), pid.to_string())?;
        let needed = is_needed.clone();
        let waiter = thread::spawn(move || {
            let _ = child.wait();
            if needed.swap(true, Ordering::SeqCst) {
                stop::end(name);
            }
        });
        Ok(Self { name, pid, is_needed, waiter })
    }

    pub fn await_ready(&self) -> Result<()> {
        self.await_that(|| fs::metadata(Self::ready_file(self.name)).is_ok_and(|file| file.len() > 0))
    }

    /// Waits until it passes the test, and needs it from then on.
    pub fn await_that(&self, test: impl Fn() -> bool) -> Result<()> {
        let answered = eventually(|| (test() || self.waiter.is_finished()).then_some(()));
        // Of this and the waiter, the second to set the flag knows of the other.
        let was_set = self.is_needed.swap(true, Ordering::SeqCst);
        if answered.is_none() || was_set && kill(self.pid, None).is_err() {
            let printed = self.printed();
            let lines: Vec<_> = printed.lines().collect();
            bail!("{} did not start: {}", self.name, lines[lines.len().saturating_sub(LAST_LINES)..].join("\n"));
        }
        Ok(())
    }

    fn printed(&self) -> String {
        fs::read_to_string(format!("{WORK}/{}.out", self.name)).unwrap_or_default()
    }

    pub fn stop(&self) -> Result<()> {
        self.is_needed.store(false, Ordering::SeqCst);
        kill(self.pid, Signal::SIGTERM)?;
        eventually(|| self.waiter.is_finished().then_some(())).with_context(|| format!("{} does not stop", self.name))
    }
}

/// The first value that `look` gives, unless it gives none for a long time.
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match look() {
            None if start.elapsed() < DEADLINE => thread::sleep(Duration::from_millis(1)),
            found => return found,
        }
    }
}
