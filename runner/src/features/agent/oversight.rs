//! Sees to it that no agent runs past its deadline, or with nobody to record it.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use hole_compiler::spec::AGENT;

use crate::engine::Exec;
use crate::instance::task::{OUT_OF_TIME, State, Task};
use crate::instance::{Instance, Watch};
use crate::ui::log;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// From SIGTERM to the sandbox's halt.
const GRACE: Duration = Duration::from_secs(5);
/// A busy engine is slow over it, and the agent can make it hang.
const ASKING_TAKES_AT_MOST: Duration = Duration::from_secs(15);
const KEEPER_ENDS_WITHIN: Duration = Duration::from_secs(3);

/// An error is the reason to halt the sandbox. Only that ends all that an agent may have started.
pub(super) fn watch(instance: &Instance, watch: &Watch) -> Result<()> {
    while watch.wait(LOOK_EVERY) {
        match Task::last(instance).ok().flatten().filter(|(task, _)| task.is_of_this_boot(instance)) {
            None | Some((_, State::Finished { .. })) => {}
            // Its guard sees to that, and what is known of it here may be old.
            Some((Task { output: Some(_), .. }, State::Working | State::Interrupted { at: None }))
                if instance.goes_on() => {}
            Some((task, _)) if task.is_overdue() => {
                let (begun, instance) = (Instant::now(), instance.clone());
                let asking = thread::spawn(move || ask_to_end(&instance));
                while !asking.is_finished() && begun.elapsed() < ASKING_TAKES_AT_MOST && watch.wait(LOOK_EVERY) {}
                let asked = Instant::now();
                while asked.elapsed() < GRACE && watch.wait(LOOK_EVERY) {}
                bail!(OUT_OF_TIME);
            }
            // If the engine was stopped, the supervisor learns that meanwhile, and it is the better reason.
            Some((Task { output: Some(_), .. }, State::Interrupted { .. })) if watch.wait(LOOK_EVERY) => {
                bail!("its agent's terminal was lost, so nothing was watching the agent")
            }
            Some((Task { output: None, .. }, State::Interrupted { at: None })) if instance.record.kept => {
                bail!("the hole that ran its agent was killed, so nothing was watching the agent")
            }
            Some(_) => {}
        }
    }
    Ok(())
}

fn ask_to_end(instance: &Instance) {
    let user = format!("{}:{}", instance.record.user.uid, instance.record.user.gid);
    let kill = Exec { user, ..Exec::as_root(instance.container(AGENT), &["bash", "-c", "kill -s TERM -1"]) };
    instance.engine.output(&kill, Some(ASKING_TAKES_AT_MOST)).map_or_else(log::debug, drop);
}

/// So that the output is whole and the task has its end when `hole stop` returns.
pub(super) fn await_keeper(instance: &Instance) {
    let start = Instant::now();
    while matches!(Task::last(instance), Ok(Some((Task { output: Some(_), .. }, State::Working))))
        && start.elapsed() < KEEPER_ENDS_WITHIN
    {
        thread::sleep(Duration::from_millis(5));
    }
}
