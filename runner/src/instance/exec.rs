//! Runs commands as the sandbox's user.

use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use hole_compiler::bind;
use hole_compiler::spec::{AGENT, ENTER, GUARD};
use hole_compiler::terminal::ENDED;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Instance;
use super::task::Task;
use crate::engine::{Exec, Lasting, Outcome, Streams, at_once};
use crate::host;
use crate::ui::{Exit, log};

/// The first thing that a command prints is its process group, and a NUL.
const ANNOUNCE: &str = r#"printf '%s\0' $$ >&2; exec "$0""#;
const LONGEST_ANNOUNCEMENT: usize = 1 << 16;
const MOST_LAST_WORDS: usize = 4096;
/// The agent can make a command in its container hang.
const ENDS_WITHIN: Duration = Duration::from_secs(5);

/// Set once the command runs, to its process group if that is known.
type Group = Arc<OnceLock<Option<u32>>>;

/// An engine lets a command run on when its caller has gone, so hole ends these before a signal ends hole.
static RUNNING: Mutex<Vec<(Instance, Group)>> = Mutex::new(Vec::new());

impl Instance {
    /// A shell, if `command` is empty.
    pub fn as_user(&self, command: &[impl AsRef<str>]) -> Result<Exec> {
        let user = &self.record.user;
        let mut variables = bind::entry_variables(|name| std::env::var(name).ok(), host::zone::OF_HOST.as_ref());
        let words = shlex::try_join(command.iter().map(AsRef::as_ref)).context("an argument holds a NUL")?;
        variables.insert("HOLE_COMMAND".into(), words);
        Ok(Exec {
            container: self.container(AGENT),
            user: format!("{}:{}", user.uid, user.gid),
            workdir: self.record.identity.project.clone(),
            variables,
            command: vec![ENTER.to_owned()],
        })
    }

    /// For the agent and the user's commands. hole's own run in the project.
    pub fn in_workdir(&self, command: &[String]) -> Vec<String> {
        bind::in_folder(self.record.workdir.as_deref().filter(|it| *it != self.record.identity.project), command)
    }

    /// Runs `command` with no terminal. It ends with its reader, and with this process.
    pub fn run(&self, command: &[impl AsRef<str>], streams: Streams) -> Result<Exit> {
        let exec = Exec { command: ["sh", "-c", ANNOUNCE, ENTER].map(str::to_owned).into(), ..self.as_user(command)? };
        let group = Group::default();
        end_before_a_signal_ends_hole(self, &group);
        let mut errors = Announced { group: &group, start: Vec::new(), errors: streams.errors };
        let input = streams.input.map(|input| Box::new(HeldBack(group.clone(), input)) as _);
        let outcome = self
            .engine
            .exec(&exec, Streams { input, output: streams.output, errors: &mut errors, deadline: streams.deadline });
        let _ = errors.errors.write_all(&errors.start);
        if let Ok(mut running) = RUNNING.lock() {
            running.retain(|(_, other)| !Arc::ptr_eq(other, &group));
        }
        match outcome.inspect_err(|_| self.end_group(&group)) {
            Err(error) if error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe) => {
                Ok(Exit::READER_GONE)
            }
            outcome => outcome.map(Exit::of_command),
        }
    }

    /// Runs `command` on a terminal that the guard makes, and hangs that up at the end of `input`. Gives the exit code,
    /// and whether that is the command's own.
    pub fn run_in_terminal(
        &self,
        command: &[String],
        input: Box<dyn Read + Send>,
        output: &mut dyn Write,
    ) -> Result<(Exit, bool)> {
        let (exec, mut errors) = (self.on_terminal(command)?, LastWords::default());
        let code =
            self.engine.exec(&exec, Streams { input: Some(input), output, errors: &mut errors, deadline: None })?;
        let is_own = errors.0.pop_if(|last| *last == ENDED).is_some();
        // The agent can write there too, so these are never shown as hole's words.
        output.write_all(&errors.0)?;
        Ok((Exit::of_command(code), is_own))
    }

    /// The same for a task. In a cluster that goes on without this process, and with no `command` it is joined again.
    pub fn run_task(
        &self,
        task: &Task,
        command: Option<&[String]>,
        input: Box<dyn Read + Send>,
        output: &mut dyn Write,
        caught_up: &dyn Fn(),
    ) -> Result<Outcome> {
        let words = command.unwrap_or_default();
        if let Some(cluster) = &self.engine.cluster {
            let (exec, is_new) = (&self.on_terminal(words)?, command.is_some());
            let lasting = Lasting { exec, started: task.started, deadline: task.deadline, is_new, caught_up };
            return cluster.run_lasting(&self.site(), lasting, input, output);
        }
        caught_up();
        let ended =
            self.run_in_terminal(words, input, output).inspect_err(|error| log::debug(format_args!("{error:#}")));
        Ok(Outcome {
            code: ended.ok().and_then(|(Exit(code), is_own)| is_own.then_some(code.into())),
            at: jiff::Timestamp::now(),
        })
    }

    fn on_terminal(&self, command: &[String]) -> Result<Exec> {
        let mut exec = Exec { command: [GUARD, "terminal", ENTER].map(str::to_owned).into(), ..self.as_user(command)? };
        exec.variables.entry("TERM".into()).or_insert("xterm-256color".into());
        Ok(exec)
    }

    fn end_group(&self, group: &Group) {
        let Some(Some(group)) = group.get() else { return };
        let kill =
            Exec::as_root(self.container(AGENT), &["/bin/bash", "-p", "-c", &format!("kill -s TERM -- -{group}")]);
        self.engine.output(&kill, Some(ENDS_WITHIN)).map_or_else(log::debug, drop);
    }
}

fn end_before_a_signal_ends_hole(instance: &Instance, group: &Group) {
    static LISTENING: Once = Once::new();
    LISTENING.call_once(|| {
        let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) else { return };
        thread::spawn(move || {
            let Some(signal) = signals.forever().next() else { return };
            // Held to the end, so that no command's end is taken for an ordinary one.
            let running = RUNNING.lock();
            at_once(running.iter().flat_map(|it| it.iter()), |(instance, group)| instance.end_group(group));
            Task::interrupt_own();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        });
    });
    if let Ok(mut running) = RUNNING.lock() {
        running.push((instance.clone(), group.clone()));
    }
}

#[derive(Default)]
struct LastWords(Vec<u8>);

impl Write for LastWords {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend(bytes);
        self.0.drain(..self.0.len().saturating_sub(MOST_LAST_WORDS));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A command's errors without the announcement. That nobody reads them does not end the command.
struct Announced<'a> {
    group: &'a Group,
    start: Vec<u8>,
    errors: &'a mut dyn Write,
}

impl Write for Announced<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.start.extend(bytes);
        if self.group.get().is_none() {
            match self.start.iter().position(|byte| *byte == 0) {
                Some(end) => {
                    let digits = self.start[..end].iter().rev().take_while(|it| it.is_ascii_digit()).count();
                    let number = String::from_iter(self.start.drain(end - digits..=end).take(digits).map(char::from));
                    let _ = self.group.set(number.parse().ok().filter(|group| *group > 1));
                }
                None if self.start.len() > LONGEST_ANNOUNCEMENT => drop(self.group.set(None)),
                None => return Ok(bytes.len()),
            }
        }
        let _ = self.errors.write_all(&std::mem::take(&mut self.start)).and_then(|()| self.errors.flush());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Docker can lose an end-of-file that is sent before the command runs, and the command then waits for ever.
struct HeldBack(Group, Box<dyn Read + Send>);

impl Read for HeldBack {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.wait();
        self.1.read(bytes)
    }
}
