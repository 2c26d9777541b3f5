//! The detached process that has the terminal of a kept sandbox's agent, so that the agent outlives the user's.
//!
//! It runs on the host, where the agent reaches neither what it stores nor how it says that the task ended. Its stdout
//! is the claim to the task, and its stdin a socket from the hole that started it. That sends the order, is answered
//! when the keeper is on its own, and may stay as the first viewer.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::mem::take;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Once;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hole_compiler::terminal::{Input, Size};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::Outcome;
use crate::features::network::gist;
use crate::features::workspace::Glance;
use crate::host::{self, variable::HOLE_HOME};
use crate::instance::task::{self, Claim, Task};
use crate::instance::{Instance, notices, output, registry};
use crate::store::{self, Home};
use crate::terminal::{Screen, Transcript, console};
use crate::ui::{Exit, log};

const SOCKET: &str = "terminal";
/// A viewer that takes no output for this long is let go, or it would hold the agent up.
const VIEWERS_READ_WITHIN: Duration = Duration::from_secs(5);
const CATCHES_UP_WITHIN: Duration = Duration::from_secs(45);
const STORE_WITHIN: Duration = Duration::from_millis(100);
/// The pauses double from the first to the second, so that a short task has a count too.
const FIRST_GLANCE: Duration = Duration::from_secs(4);
const GLANCE_EVERY: Duration = Duration::from_secs(30);
const MOST_UNSTORED: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
struct Order {
    task: Task,
    /// `None` if it runs already.
    command: Option<Vec<String>>,
    size: Size,
    is_viewed: bool,
}

/// Gives the link to the agent's terminal, which carries something only if it `is_viewed`.
pub(super) fn spawn(
    instance: &Instance,
    claim: Claim,
    command: Option<&[String]>,
    is_viewed: bool,
) -> Result<UnixStream> {
    let (mut link, theirs) = UnixStream::pair()?;
    let mut keeper = Command::new(host::own_binary()?);
    keeper.args(["keep", instance.id()]).env(HOLE_HOME, instance.home.path()).current_dir("/");
    keeper.stdin(OwnedFd::from(theirs)).stdout(claim.file).stderr(log::share().map_or_else(Stdio::null, Stdio::from));
    keeper.spawn().context("cannot start the keeper of the agent's terminal")?;
    drop(keeper);
    let order = Order {
        task: claim.task,
        command: command.map(|it| instance.in_workdir(it)),
        size: console::size(),
        is_viewed,
    };
    // A cluster may take minutes to give what a lost pod has left.
    link.set_read_timeout(command.is_none().then_some(CATCHES_UP_WITHIN))?;
    let answered = link.write_all((serde_json::to_string(&order)? + "\n").as_bytes()).and(link.read_exact(&mut [0]));
    answered.context("the keeper of the agent's terminal has not answered; see the run log under ~/.hole/logs")?;
    Ok(link)
}

pub(super) fn connect(instance: &Instance) -> io::Result<UnixStream> {
    at_socket(instance, |path| UnixStream::connect(path))
}

/// The folder's own path may be too long for a socket.
fn at_socket<T>(instance: &Instance, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let (folder, handle) = (task::folder(instance), File::open(task::folder(instance))?);
    let short = cfg!(target_os = "linux").then(|| format!("/proc/self/fd/{}", handle.as_raw_fd()).into());
    act(&short.unwrap_or(folder).join(SOCKET))
}

enum Event {
    Output(Vec<u8>),
    Joined(UnixStream),
    Resized(Size),
    /// A viewer has gone.
    Parted,
    /// The agent runs, and its output so far has come.
    CaughtUp,
    Ended(Result<Outcome>),
}

/// The keeper's whole life.
pub fn keep(home: &Home, id: &str) -> Result<()> {
    let (starter, file) = host::detach()?;
    log::open_stderr();
    let mut line = String::new();
    BufReader::new(&starter).read_line(&mut line)?;
    let Order { task, command, size, is_viewed } = serde_json::from_str(&line)?;
    let (instance, claim) = (registry::find(home, id)?, Claim { file, task });
    let part = claim.task.output.unwrap_or_default();
    let stored = command.is_some().then(|| output::Writer::create(&task::folder(&instance), part)).transpose()?;
    store::remove(&task::folder(&instance).join(SOCKET))?;
    let listener = at_socket(&instance, |path| UnixListener::bind(path)).context("cannot open the agent's terminal")?;

    let ((events, inbox), (keyboard, inputs)) = (mpsc::sync_channel(16), mpsc::sync_channel(64));
    keyboard.send(Input::Size(size))?;
    run_agent(instance.clone(), claim.task.clone(), command, inputs, events.clone())?;
    let mut keeper = Keeper {
        screen: Screen::new(size),
        transcript: Transcript::default(),
        store: Store { instance: instance.clone(), part, stored, settled: String::new(), has_failed: false },
        viewers: Vec::new(),
        keyboard: keyboard.clone(),
    };
    let early_end = keeper.serve(&inbox, true);
    if early_end.is_none() {
        keeper.save();
        // The agent works on if its starter has gone.
        let _ = (&starter).write_all(&[0]);
    }
    if is_viewed {
        keeper.admit(starter.try_clone()?, "");
        listen_to(starter.try_clone()?, true, events.clone(), keyboard.clone());
    }
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| listen_to(it, false, events.clone(), keyboard.clone()))
    });
    claim.file.sync_all().unwrap_or_else(log::debug);
    glance_now_and_then(instance.clone(), claim.task.started);

    let is_answered = early_end.is_none();
    let end = early_end.or_else(|| keeper.serve(&inbox, false)).context("the agent's end went unheard")?;
    keeper.save();
    keeper.store.stored.iter().for_each(|stored| stored.sync().unwrap_or_else(log::debug));
    // With no end written, the next command takes the task up again.
    let Outcome { code, at } = end?;
    // Whoever waits lists next, and a viewer wants the prompt back.
    if keeper.viewers.is_empty() && !claim.task.is_overdue() {
        Glance::take(&instance);
    } else {
        Glance::outdate(&instance);
    }
    claim.end(&instance, code.map(Exit::of_command), at);
    if !is_answered {
        (&starter).write_all(&[0])?;
    }
    Ok(())
}

/// So that `hole list` has little left to read in the morning.
fn glance_now_and_then(instance: Instance, started: Timestamp) {
    Glance::outdate(&instance);
    thread::spawn(move || {
        for pause in std::iter::successors(Some(FIRST_GLANCE), |last| Some(GLANCE_EVERY.min(*last * 2))) {
            thread::sleep(pause);
            Glance::take(&instance);
            gist::refusals_since(&instance, started).map_or_else(log::debug, drop);
        }
    });
}

fn run_agent(
    instance: Instance,
    task: Task,
    command: Option<Vec<String>>,
    inputs: Receiver<Input>,
    events: SyncSender<Event>,
) -> Result<()> {
    let (typed, mut typing) = io::pipe()?;
    thread::spawn(move || inputs.iter().try_for_each(|input| typing.write_all(input.line().as_bytes())));
    thread::spawn(move || {
        let once = Once::new();
        let caught_up = || once.call_once(|| drop(events.send(Event::CaughtUp)));
        let outcome = instance.run_task(&task, command.as_deref(), Box::new(typed), &mut Outputs(&events), &caught_up);
        let tell =
            |error: &anyhow::Error| notices::post(&instance, &format!("the agent's terminal was lost: {error:#}"));
        events.send(Event::Ended(outcome.inspect_err(tell)))
    });
    Ok(())
}

struct Outputs<'a>(&'a SyncSender<Event>);

impl Write for Outputs<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(Event::Output(bytes.to_vec())).map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A viewer is shown the screen when it has told its size.
fn listen_to(viewer: UnixStream, mut has_joined: bool, events: SyncSender<Event>, keyboard: SyncSender<Input>) {
    thread::spawn(move || {
        for input in BufReader::new(&viewer).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            if let Input::Size(size) = input {
                events.send(Event::Resized(size)).ok()?;
            }
            if !std::mem::replace(&mut has_joined, true) {
                events.send(Event::Joined(viewer.try_clone().ok()?)).ok()?;
                keyboard.send(Input::Resume).ok()?;
            }
            keyboard.send(input).ok()?;
        }
        let _ = viewer.shutdown(Shutdown::Both);
        events.send(Event::Parted).ok()
    });
}

struct Keeper {
    screen: Screen,
    transcript: Transcript,
    store: Store,
    viewers: Vec<UnixStream>,
    keyboard: SyncSender<Input>,
}

impl Keeper {
    /// Gives how the agent has ended, unless it has caught up first and that is what is awaited.
    fn serve(&mut self, inbox: &Receiver<Event>, until_caught_up: bool) -> Option<Result<Outcome>> {
        let mut store_at: Option<Instant> = None;
        loop {
            if store_at.take_if(|then| *then <= Instant::now()).is_some() {
                self.save();
            }
            match inbox.recv_timeout(store_at.map_or(Duration::MAX, |then| then - Instant::now())) {
                Ok(Event::Output(output)) => {
                    self.show(&output);
                    store_at.get_or_insert(Instant::now() + STORE_WITHIN);
                }
                Ok(Event::Joined(viewer)) => self.admit(viewer, &self.screen.painting()),
                Ok(Event::Resized(size)) => self.screen.resize(size),
                // It may have been suspended together with the agent.
                Ok(Event::Parted) => drop(self.keyboard.try_send(Input::Resume)),
                Ok(Event::Ended(outcome)) => return Some(outcome),
                Ok(Event::CaughtUp) if until_caught_up => return None,
                Ok(Event::CaughtUp) | Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return None,
            }
        }
    }

    fn admit(&mut self, viewer: UnixStream, painting: &str) {
        if viewer.set_write_timeout(Some(VIEWERS_READ_WITHIN)).is_ok() && send(&viewer, painting.as_bytes()) {
            self.viewers.push(viewer);
        }
    }

    fn show(&mut self, output: &[u8]) {
        self.viewers.retain(|viewer| send(viewer, output));
        self.transcript.process(&mut self.screen, output, |screen, settled| {
            // With no viewer the keeper is the terminal. An agent that reads no answers gets no more.
            let answers = Some(screen.answers()).filter(|it| !it.is_empty()).map(|it| Input::Keys(it.into()));
            let replies = answers.into_iter().chain(screen.take_stop().then_some(Input::Resume));
            replies.filter(|_| self.viewers.is_empty()).for_each(|reply| drop(self.keyboard.try_send(reply)));
            self.store.settled += &settled;
            if self.store.settled.len() > MOST_UNSTORED {
                self.store.save("");
            }
        });
    }

    fn save(&mut self) {
        self.store.save(&self.transcript.unsettled(&self.screen));
    }
}

fn send(mut viewer: &UnixStream, bytes: &[u8]) -> bool {
    viewer.write_all(bytes).inspect_err(|_| drop(viewer.shutdown(Shutdown::Both))).is_ok()
}

struct Store {
    instance: Instance,
    part: u64,
    /// A keeper that has come back leaves the earlier one's text until it has some itself.
    stored: Option<output::Writer>,
    settled: String,
    has_failed: bool,
}

impl Store {
    /// The agent works on without it.
    fn save(&mut self, unsettled: &str) {
        let (settled, folder) = (take(&mut self.settled), task::folder(&self.instance));
        let written = match &mut self.stored {
            Some(stored) => stored.write(&settled, unsettled),
            None if settled.is_empty() && unsettled.is_empty() => Ok(()),
            None => output::Writer::create(&folder, self.part)
                .and_then(|new| self.stored.insert(new).write(&settled, unsettled)),
        };
        if let Err(error) = written
            && !std::mem::replace(&mut self.has_failed, true)
        {
            notices::post(&self.instance, &format!("some of the agent's output could not be kept: {error}"));
        }
    }
}
