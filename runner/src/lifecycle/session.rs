//! Runs the agent in a sandbox that is ready for it.

use anyhow::{Result, bail};
use hole_compiler::spec::{AGENT, SIDECAR};
use jiff::{SignedDuration, Timestamp};

use super::supervisor::Supervisor;
use super::{Request, attach, change, keeper, teardown};
use crate::engine::at_once;
use crate::features::FEATURES;
use crate::instance::task::{Claim, State, Task};
use crate::instance::{Instance, notices};
use crate::terminal::console::LEAVE_KEY;
use crate::ui::{self, Exit, log};

pub struct Session {
    pub(super) instance: Instance,
    pub(super) command: Vec<String>,
    /// A kept sandbox does not end with this process.
    pub(super) single_run: Option<SingleRun>,
}

pub(super) struct SingleRun {
    pub supervisor: Supervisor,
    pub has_sidecar: bool,
}

impl Session {
    pub fn id(&self) -> &str {
        self.instance.id()
    }

    /// Starts the agent of a kept sandbox, and returns.
    pub fn run_in_background(&self, timeout: Option<SignedDuration>) -> Result<()> {
        let Self { instance, command, .. } = self;
        self.require_this_guard("--background")?;
        let claim = Task::new(instance, command, timeout, true).begin(instance)?.map_err(|_| self.occupied())?;
        keeper::spawn(instance, claim, Some(command), false).map(drop)
    }

    /// Runs the agent until it ends or the user leaves it, and ends a sandbox that is not kept.
    pub fn run(self, request: &Request, timeout: Option<SignedDuration>) -> Result<Exit> {
        let outcome = match self.run_agent(request, timeout).transpose() {
            None => return Ok(Exit::FINE),
            Some(outcome) => outcome,
        };
        let Self { instance, single_run, .. } = self;
        if let Some(SingleRun { has_sidecar, .. }) = single_run {
            // What the agent left running must not change files after they were listed.
            at_once([AGENT].into_iter().chain(has_sidecar.then_some(SIDECAR)), |name| {
                instance.engine.freeze(&instance.container(name)).unwrap_or_else(log::debug)
            });
        }
        sum_up(&instance);
        // A person gets the prompt back at once. A script may count on everything being gone.
        if let Some(run) = single_run.filter(|_| !attach::has_terminal() || !instance.is_looked_after()) {
            dismiss(&instance, run.supervisor);
        }
        outcome
    }

    /// `None` if it works on.
    fn run_agent(&self, request: &Request, timeout: Option<SignedDuration>) -> Result<Option<Exit>> {
        let Self { instance, command, .. } = self;
        if timeout.is_some() {
            self.require_this_guard("--timeout")?;
        }
        if request.debug {
            return attach::enter(instance, command).map(Some);
        }
        let has_keeper = instance.record.kept && instance.has_this_guard() && attach::has_terminal();
        let task = Task::new(instance, command, timeout, has_keeper);
        let is_meant = |first: &Task| {
            first.has_command_of(&task) || (request.arguments.is_empty() && first.agent == instance.record.agent)
        };
        match task.clone().begin(instance) {
            Ok(Ok(claim)) if has_keeper => {
                self.exit_of(attach::view(instance, keeper::spawn(instance, claim, Some(command), true)?)?)
            }
            Ok(Ok(claim)) => self.run_here(claim).map(Some),
            Ok(Err(_)) if timeout.is_some() => Err(self.occupied()),
            Ok(Err(first)) if has_keeper && first.output.is_some() && is_meant(&first) => {
                ui::say(format_args!(
                    "hole: back with the agent that is at work in {}; {LEAVE_KEY} leaves it",
                    self.id()
                ));
                self.exit_of(attach::attach(instance)?)
            }
            Ok(Err(first)) => {
                ui::say(format_args!("hole: this runs beside the {} that is at work in {}", first.agent, self.id()));
                attach::enter(instance, command).map(Some)
            }
            Err(error) if timeout.is_some() || !instance.is_running() => Err(error),
            // On a full disk the user still gets in.
            Err(error) => {
                log::debug(format_args!("{error:#}"));
                attach::enter(instance, command).map(Some)
            }
        }
    }

    fn run_here(&self, claim: Claim) -> Result<Exit> {
        let outcome = attach::enter(&self.instance, &self.command);
        match claim.end(&self.instance, outcome.as_ref().ok().copied(), Timestamp::now()) {
            State::TimedOut { .. } => {
                notices::show_new(&self.instance);
                Ok(Exit::TIMED_OUT)
            }
            _ => outcome,
        }
    }

    fn exit_of(&self, state: State) -> Result<Option<Exit>> {
        match state {
            State::Interrupted { .. } => Err(self.instance.loss()),
            _ => Ok(state.exit()),
        }
    }

    fn require_this_guard(&self, flag: &str) -> Result<()> {
        if !self.instance.has_this_guard() {
            bail!(change::needs_restart(&self.instance, &format!("since another version of hole started it, {flag}")));
        }
        Ok(())
    }

    fn occupied(&self) -> anyhow::Error {
        let id = self.id();
        let fix = format!("`hole attach {id}` joins it, `hole wait {id}` waits for it and `hole stop {id}` ends it");
        ui::hint(format_args!("an agent is already at work in {id}, so none was started"), fix)
    }
}

/// Tells what the agent changed and was refused.
pub fn sum_up(instance: &Instance) {
    for feature in FEATURES {
        feature.finished(instance).unwrap_or_else(|error| ui::warn_of(&error));
    }
}

/// Has the supervisor tear the sandbox down, and does here what that could not do.
pub(super) fn dismiss(instance: &Instance, supervisor: Supervisor) {
    supervisor.dismiss();
    teardown::finish_abandoned(instance).unwrap_or_else(|error| {
        ui::warn_of(&error.context("the sandbox could not be torn down; the next start tries again"));
    });
}
