//! Joins the user's terminal or pipes to a command in a sandbox.

use std::io::{self, IsTerminal};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use hole_compiler::spec::AGENT;

use super::keeper;
use crate::engine::Streams;
use crate::features::workspace::Glance;
use crate::instance::task::{State, Task};
use crate::instance::{Instance, notices};
use crate::terminal::console::{self, Parting};
use crate::ui::{self, Exit};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// The code of a command whose container has ended under it.
const KILLED: Exit = Exit(137);

pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Runs `command` as the sandbox's user, or a shell if it is empty, and gives its exit code. It ends with this process.
pub fn enter(instance: &Instance, command: &[String]) -> Result<Exit> {
    let command = &instance.in_workdir(command);
    let outcome = with_notices(instance, || match has_terminal() {
        true if instance.has_this_guard() => in_terminal(instance, command),
        true => instance.engine.exec_in_terminal(&instance.as_user(command)?, Stdio::inherit()).map(Exit::of_command),
        false => own_streams(|streams| instance.run(command, streams)),
    });
    Glance::outdate(instance);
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

fn in_terminal(instance: &Instance, command: &[String]) -> Result<Exit> {
    let (link, theirs) = UnixStream::pair()?;
    let input = Box::new(theirs.try_clone()?);
    thread::scope(|scope| {
        let running = scope.spawn(|| {
            let outcome = instance.run_in_terminal(command, input, &mut &theirs);
            let _ = theirs.shutdown(Shutdown::Both);
            outcome
        });
        let lent = console::lend(&link, false);
        let _ = link.shutdown(Shutdown::Both);
        let outcome = running.join().map_err(|_| anyhow!("the command's terminal failed"))?;
        lent.and(outcome).map(|(exit, _)| exit)
    })
}

/// Joins the terminal of the agent that is at work, until that ends or the user leaves. Gives the task's state then.
pub fn attach(instance: &Instance) -> Result<State> {
    // The keeper of a task that has only just begun is not listening yet.
    for _ in 0..50 {
        match keeper::connect(instance) {
            Ok(link) => return view(instance, link),
            Err(_) if state(instance)? == State::Working => thread::sleep(LOOK_EVERY),
            Err(_) => return state(instance),
        }
    }
    let fix = format!("`hole output {} --follow` shows what it writes", instance.id());
    Err(ui::hint(format_args!("the terminal of the agent in {} does not answer", instance.id()), fix))
}

pub(super) fn view(instance: &Instance, link: UnixStream) -> Result<State> {
    let parting = with_notices(instance, || console::lend(&link, true))?;
    notices::show_new(instance);
    let (id, state) = (instance.id(), state(instance)?);
    if state == State::Working {
        let cause = if parting == Parting::Closed { "this terminal fell behind; " } else { "" };
        ui::say(format_args!("hole: {cause}the agent in {id} works on; `hole attach {id}` goes back"));
    }
    Ok(state)
}

fn state(instance: &Instance) -> Result<State> {
    Ok(Task::last(instance)?.ok_or_else(|| instance.loss())?.1)
}

/// Passes on what the supervisor has to tell while `act` has the terminal or the pipes.
fn with_notices<T>(instance: &Instance, act: impl FnOnce() -> T) -> T {
    notices::show_new(instance);
    let (attached, detached) = mpsc::channel::<()>();
    thread::scope(|scope| {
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
        act()
    })
}

/// Lends this process's output to `run`, and its input unless that is a keyboard.
pub fn own_streams<T>(run: impl FnOnce(Streams) -> T) -> T {
    let input = (!io::stdin().is_terminal()).then(|| Box::new(io::stdin()) as _);
    run(Streams { input, output: &mut io::stdout(), errors: &mut io::stderr(), deadline: None })
}
