//! The last start of a sandbox's agent, and how that ended.
//!
//! Whoever runs the agent keeps the task's file locked, and adds the end in room that the file has from the start. So a
//! full disk does not lose the end, and a task with neither a lock nor an end was cut short.

use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use hole_compiler::bundle::sha256;
use hole_compiler::value::Name;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{Instance, Phase, output};
use crate::store::{self, Stored};
use crate::ui::{Exit, log};

/// The file's two halves: the task, and its end.
const HALF: usize = 1024;
pub const OUT_OF_TIME: &str = "its agent ran out of time";

/// The file of the task that this process runs with no keeper.
static OWN: Mutex<Option<File>> = Mutex::new(None);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub agent: Name,
    /// A digest, since the words may hold a secret.
    command: String,
    /// When the sandbox had last been started.
    boot: Timestamp,
    pub started: Timestamp,
    pub deadline: Option<Timestamp>,
    /// Where its output begins, if a keeper has its terminal. Otherwise the hole that started it has its output.
    pub output: Option<u64>,
}

impl Stored for Task {
    const WHAT: &'static str = "record of the agent's task";
    const REPAIR: &'static str = "delete that file";
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Working,
    Finished {
        code: u8,
        at: Timestamp,
    },
    TimedOut {
        at: Timestamp,
    },
    /// The time is unknown if it went down with the machine.
    Interrupted {
        at: Option<Timestamp>,
    },
}

/// The right to say how a task ends. A child that is given the file has it too.
pub struct Claim {
    pub file: File,
    pub task: Task,
}

pub fn folder(instance: &Instance) -> PathBuf {
    instance.folder().join("task")
}

fn path(instance: &Instance) -> PathBuf {
    folder(instance).join("record")
}

impl Task {
    pub fn new(instance: &Instance, command: &[String], timeout: Option<SignedDuration>, has_keeper: bool) -> Self {
        let started = Timestamp::now();
        Self {
            agent: instance.record.agent.clone(),
            command: sha256(command.join("\0")),
            boot: instance.record.started,
            started,
            deadline: timeout.map(|timeout| started.checked_add(timeout).unwrap_or(Timestamp::MAX)),
            output: has_keeper.then(|| output::next_part(&folder(instance))),
        }
    }

    /// Makes it the sandbox's task, unless it has one at work, which is then given instead.
    pub fn begin(self, instance: &Instance) -> Result<Result<Claim, Self>> {
        let _life = instance.lock()?.filter(|_| instance.phase() == Phase::Running).ok_or_else(|| instance.loss())?;
        if let Ok(Some((other, State::Working))) = Self::last(instance) {
            return Ok(Err(other));
        }
        store::create_folder(&folder(instance))?;
        let mut bytes = self.to_bytes()?;
        bytes.resize(2 * HALF, b' ');
        let write = || {
            let mut new = NamedTempFile::new_in(folder(instance))?;
            new.write_all(&bytes)?;
            new.as_file().lock()?;
            Ok(new.persist(path(instance))?)
        };
        let file = write().map_err(|error| store::unwritable(&path(instance), error))?;
        if let (None, Ok(mut own)) = (self.output, OWN.lock()) {
            *own = file.try_clone().ok();
        }
        Ok(Ok(Claim { file, task: self }))
    }

    /// For a hole that has ended its commands, and is about to die of a signal.
    pub(super) fn interrupt_own() {
        let own = OWN.lock().ok().and_then(|mut own| own.take());
        own.inspect(|file| write_end(file, State::Interrupted { at: Some(Timestamp::now()) }));
    }

    /// `None` if no agent was started.
    pub fn last(instance: &Instance) -> Result<Option<(Self, State)>> {
        let Some((file, task)) = open(instance)? else { return Ok(None) };
        let state = match file.try_lock_shared() {
            Err(TryLockError::WouldBlock) if task.is_of_this_boot(instance) => State::Working,
            _ => end_in(&file),
        };
        Ok(Some((task, state)))
    }

    /// Whether it has a terminal that no keeper holds, and no end.
    pub fn is_unkept(instance: &Instance) -> bool {
        let last = Self::last(instance).ok().flatten().filter(|(task, _)| task.is_of_this_boot(instance));
        matches!(last, Some((Task { output: Some(_), .. }, State::Interrupted { at: None })))
    }

    /// Claims such a task again.
    pub fn take_up(instance: &Instance) -> Result<Option<Claim>> {
        let _life = instance.lock()?;
        let Some((_, task)) = open(instance)?.filter(|_| Self::is_unkept(instance)) else { return Ok(None) };
        let file = File::options().read(true).write(true).open(path(instance))?;
        file.lock()?;
        Ok(Some(Claim { file, task }))
    }

    /// Like `last`, when that has ended.
    pub fn awaited(instance: &Instance) -> Result<Option<(Self, State)>> {
        let Some((file, task)) = open(instance)? else { return Ok(None) };
        if task.is_of_this_boot(instance) {
            file.lock_shared().with_context(|| format!("cannot lock {}", path(instance).display()))?;
        }
        Ok(Some((task, end_in(&file))))
    }

    pub fn is_of_this_boot(&self, instance: &Instance) -> bool {
        self.boot >= instance.record.started
    }

    pub fn has_command_of(&self, other: &Self) -> bool {
        self.command == other.command
    }

    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Timestamp::now())
    }
}

fn open(instance: &Instance) -> Result<Option<(File, Task)>> {
    let path = path(instance);
    let file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let task = Task::from_bytes(&half(&file, 0), &path)?;
    Ok(Some((file, task)))
}

fn half(file: &File, number: usize) -> Vec<u8> {
    let mut bytes = vec![b' '; HALF];
    let _ = file.read_at(&mut bytes, (number * HALF) as u64);
    bytes
}

fn write_end(file: &File, state: State) {
    file.write_all_at(&serde_json::to_vec(&state).unwrap_or_default(), HALF as u64).unwrap_or_else(log::debug);
}

fn end_in(file: &File) -> State {
    serde_json::from_slice(&half(file, 1)).unwrap_or(State::Interrupted { at: None })
}

impl Claim {
    /// `exit` is `None` unless the agent has ended by itself. Past its deadline, nothing that it started runs on.
    pub fn end(self, instance: &Instance, exit: Option<Exit>, at: Timestamp) -> State {
        let state = match exit {
            _ if self.task.deadline.is_some_and(|deadline| deadline <= at) => State::TimedOut { at },
            Some(Exit(code)) => State::Finished { code, at },
            None => State::Interrupted { at: Some(at) },
        };
        if matches!(state, State::TimedOut { .. }) && self.task.is_of_this_boot(&instance.refreshed()) {
            instance.abort(OUT_OF_TIME);
        }
        drop(OWN.lock().map(|mut own| own.take()));
        write_end(&self.file, state);
        if self.task.output.is_some() {
            self.file.sync_all().unwrap_or_else(log::debug);
        }
        state
    }
}

impl State {
    pub fn exit(self) -> Option<Exit> {
        match self {
            Self::Finished { code, .. } => Some(Exit(code)),
            Self::TimedOut { .. } => Some(Exit::TIMED_OUT),
            Self::Working | Self::Interrupted { .. } => None,
        }
    }

    pub fn ended(self) -> Option<Timestamp> {
        match self {
            Self::Finished { at, .. } | Self::TimedOut { at } => Some(at),
            Self::Interrupted { at } => at,
            Self::Working => None,
        }
    }
}
