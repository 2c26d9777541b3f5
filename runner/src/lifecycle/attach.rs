//! Runs a command in a sandbox, on the user's terminal or pipes.

use std::io::{self, IsTerminal};
use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use hole_compiler::spec::AGENT;

use crate::engine::Streams;
use crate::instance::{Instance, notices};
use crate::ui::Exit;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// The code of a command whose container has ended under it.
const KILLED: Exit = Exit(137);

pub(super) fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Runs `command` as the sandbox's user, or a shell if it is empty, and gives its exit code.
pub fn enter(instance: &Instance, command: &[String]) -> Result<Exit> {
    notices::show_new(instance);
    let (attached, detached) = mpsc::channel::<()>();
    let outcome = thread::scope(|scope| {
        scope.spawn(move || {
            let mut announcer = (has_terminal() && io::stderr().is_terminal()).then(notices::Announcer::default);
            while detached.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                match &mut announcer {
                    Some(announcer) => announcer.announce_new(instance),
                    None => notices::show_new(instance),
                }
            }
        });
        let _attached = attached;
        match has_terminal() {
            true => {
                instance.engine.exec_in_terminal(&instance.as_user(command)?, Stdio::inherit()).map(Exit::of_command)
            }
            false => own_streams(|streams| instance.run(command, streams)),
        }
    });
    let has_failed = !matches!(outcome, Ok(Exit::FINE));
    if matches!(outcome, Ok(KILLED)) {
        // The engine knows of a container's end a moment after its commands'.
        thread::sleep(LOOK_EVERY);
    }
    notices::show_new(instance);
    let is_gone =
        || Ok(instance.engine.running(&instance.with_role(AGENT)).context("the sandbox was lost")?.is_empty());
    // The engine's own failures come back as exit codes too.
    if has_failed && (instance.halt_reason().is_some() || anyhow::Result::<bool>::from(is_gone())?) {
        return Err(instance.loss());
    }
    outcome
}

/// Lends this process's output to `run`, and its input unless that is a keyboard.
pub fn own_streams<T>(run: impl FnOnce(Streams) -> T) -> T {
    let input = (!io::stdin().is_terminal()).then(|| Box::new(io::stdin()) as _);
    run(Streams { input, output: &mut io::stdout(), errors: &mut io::stderr(), deadline: None })
}
