//! The detached process that watches over a sandbox and tears it down, whatever becomes of hole.
//!
//! Its stdout is the sandbox's lease, and its stdin a socket to the hole that started it. That hands over a copy of each
//! request to the engine, and the lines to the guards, for which it is answered when every watcher is in place. When it
//! closes the socket, also by its death, the sandbox ends, unless it is kept and running.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{panic, thread};

use anyhow::{Context, Result, anyhow, ensure};
use hole_compiler::spec::{AGENT, GATEWAY};

use super::{change, teardown};
use crate::engine::{self, Lines};
use crate::features::FEATURES;
use crate::host::{self, handover, variable::HOLE_HOME};
use crate::instance::{Ended, Instance, Lease, Phase, Watch, registry};
use crate::store::Home;
use crate::ui::{self, log};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Containers that are killed together do not end together.
const OTHERS_END_WITHIN: Duration = Duration::from_millis(200);
/// A watcher that is stuck in a call to the engine must not keep the sandbox alive.
const WATCHERS_END_WITHIN: Duration = Duration::from_secs(20);

/// hole's end of the socket.
pub(super) struct Supervisor {
    process: Child,
    socket: Arc<UnixStream>,
}

impl Supervisor {
    pub fn spawn(instance: &mut Instance, lease: &Lease) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = Command::new(host::own_binary()?);
        command.args(["supervise", instance.id()]).env(HOLE_HOME, instance.home.path()).current_dir("/");
        command.stdin(OwnedFd::from(theirs)).stdout(lease.0.file().try_clone()?);
        let process = command.stderr(log::share().map_or_else(Stdio::null, Stdio::from)).spawn();
        let (process, socket) = (process.context("cannot start the sandbox's supervisor")?, Arc::new(socket));
        instance.engine.report_to(&socket);
        Ok(Self { process, socket })
    }

    /// Returns when every watcher is in place.
    pub fn watch(&self, instance: &Instance, lines: Lines) -> Result<()> {
        let sent = handover::send(&self.socket, lines.iter().map(|(name, line)| (name.as_str(), line)));
        let is_answered = sent.inspect_err(|it| log::debug(it)).is_ok() && (&*self.socket).read_exact(&mut [0]).is_ok();
        ensure!(instance.phase().is_live(), instance.loss());
        ensure!(is_answered, "the sandbox's supervisor has ended; see the run log under ~/.hole/logs");
        Ok(())
    }

    /// Waits for the teardown.
    pub fn dismiss(self) {
        let Self { mut process, socket } = self;
        drop(socket);
        let _ = process.wait();
    }
}

enum Event {
    Deployed(Lines),
    HoleLeft,
    ContainerEnded(String),
}

/// The supervisor's whole life.
pub fn supervise(home: &Home, id: &str) -> Result<()> {
    let (hole, lease) = host::detach()?;
    let lease = Lease(lease.into());
    log::open_stderr();
    let instance = registry::find(home, id)?;
    log::expire(&home.logs());

    let ((sender, events), copy) = (mpsc::channel(), hole.try_clone()?);
    let listener = thread::spawn({
        let sender = sender.clone();
        move || listen(&copy, &sender)
    });
    if let Ok(Event::Deployed(lines)) = events.recv() {
        let watched = instance.engine.hold(&instance.site(), lines).and_then(|lines| {
            report_ends(&lines, &sender)?;
            watch_over(&instance.refreshed(), &hole, &lines, &events);
            Ok(())
        });
        watched.unwrap_or_else(|error| instance.abort(&format!("{error:#}")));
    }
    // An attached hole needs the sandbox's folder to say what happened.
    let _ = hole.shutdown(std::net::Shutdown::Write);
    let _ = listener.join();
    teardown::end(&lease, &instance)
}

/// Returns when hole has left and the engine has done all that it was asked for.
fn listen(hole: &UnixStream, events: &Sender<Event>) {
    let mut requests = Vec::new();
    while let Some(sockets) = handover::receive(hole).inspect_err(|it| log::debug(it)).ok().flatten() {
        match sockets.iter().any(|(name, _)| name == engine::REQUEST) {
            true => requests.extend(sockets),
            false => drop(events.send(Event::Deployed(sockets))),
        }
    }
    let _ = events.send(Event::HoleLeft);
    requests.iter().for_each(|(_, request)| engine::await_answer(request).unwrap_or_else(log::debug));
}

fn report_ends(lines: &Lines, events: &Sender<Event>) -> io::Result<()> {
    for (name, line) in lines {
        let (name, mut line, events) = (name.clone(), line.try_clone()?, events.clone());
        line.set_nonblocking(false)?;
        thread::spawn(move || {
            let _ = io::copy(&mut line, &mut io::sink());
            drop(events.send(Event::ContainerEnded(name)));
        });
    }
    Ok(())
}

/// Returns when the sandbox has to end, and nothing of the agent's runs any more.
fn watch_over(instance: &Instance, hole: &UnixStream, lines: &Lines, events: &Receiver<Event>) {
    let (ended, (alive, watchers)) = (Ended::default(), mpsc::channel());
    start_watchers(instance, &ended, alive);
    let _ = (&*hole).write_all(&[0]);

    let is_abandoned = await_end(instance, events);
    // A single run whose agent has exited is frozen already, and its teardown comes next.
    if !is_abandoned {
        instance.engine.kill(&instance.filter()).unwrap_or_else(|error| ui::warn_of(&error));
    }
    // The teardown is quicker if it finds the gateway running.
    lines
        .iter()
        .filter(|(name, _)| !is_abandoned || name != GATEWAY)
        .for_each(|(_, line)| drop(line.shutdown(std::net::Shutdown::Both)));
    ended.set();
    if watchers.recv_timeout(WATCHERS_END_WITHIN) == Err(RecvTimeoutError::Timeout) {
        log::debug("a watcher did not return");
    }
}

/// `true` if it ends because hole has left.
fn await_end(instance: &Instance, events: &Receiver<Event>) -> bool {
    let mut lost = Vec::new();
    while instance.phase().is_live() {
        match events.recv_timeout(if lost.is_empty() { LOOK_EVERY } else { OTHERS_END_WITHIN }) {
            Ok(Event::Deployed(_)) => {}
            Ok(Event::HoleLeft) if instance.record.kept && instance.phase() == Phase::Running => {}
            Ok(Event::HoleLeft) => return true,
            Ok(Event::ContainerEnded(name)) if name != AGENT => lost.push(name),
            Ok(Event::ContainerEnded(_)) if instance.record.kept => {
                instance.abort("its container or the engine was stopped")
            }
            Ok(Event::ContainerEnded(_)) => return false,
            Err(_) if !instance.phase().is_live() => {}
            Err(_) => {
                for name in lost.drain(..) {
                    instance.engine.await_release(&instance.container(&name)).unwrap_or_else(log::debug);
                    FEATURES.iter().for_each(|feature| feature.lost(instance, &name));
                }
                if let Some(life) = (change::has_pending(instance) && instance.engine.require_reach().is_ok())
                    .then(|| instance.try_lock())
                    .flatten()
                {
                    change::fail_closed(&life, || change::finish_pending(&life)).unwrap_or_else(|it| ui::warn_of(&it));
                }
            }
        }
    }
    false
}

/// Returns when each is ready. `alive` disconnects when the last has returned.
fn start_watchers(instance: &Instance, ended: &Ended, alive: Sender<()>) {
    let (not_ready, all_ready) = mpsc::channel();
    for feature in FEATURES {
        let (watch, instance, alive) =
            (Watch::new(instance, ended, not_ready.clone()), instance.clone(), alive.clone());
        thread::spawn(move || {
            let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| feature.watch(&instance, &watch)));
            if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("one of its watchers failed")))
                && watch.wait(Duration::ZERO)
            {
                instance.abort(&format!("{error:#}"));
            }
            drop(alive);
        });
    }
    drop(not_ready);
    let _ = all_ready.recv();
}
