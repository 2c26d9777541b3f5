//! The detached process that watches over a sandbox and tears it down, whatever becomes of hole.
//!
//! hole writes it a word per line and reads `ok` back. The end of that input, also by hole's death,
//! starts the teardown, unless the last word was `keep`.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use hole_compiler::compose::AGENT;

use super::instance::{OWNER_LOCK, READY, STOP, SUPERVISOR_LOCK};
use super::watch::Ended;
use super::{Handle, Watch, notices, registry, teardown};
use crate::host::variable::HOLE_HOME;
use crate::part::PARTS;
use crate::store::{self, Home, Lock};
use crate::ui::{self, log};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A watcher that is stuck in a call to the engine must not keep the sandbox alive.
const WATCHERS_END_WITHIN: Duration = Duration::from_secs(20);

/// hole's end of the line to the supervisor.
pub(super) struct Supervisor {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Supervisor {
    pub fn spawn(handle: &Handle) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["supervise", handle.id()]).env(HOLE_HOME, handle.home.path()).current_dir("/");
        let log = log::share().map_or_else(Stdio::null, Stdio::from);
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn();
        let mut process = spawned.context("cannot start the sandbox's supervisor")?;
        let answers = BufReader::new(process.stdout.take().context("the supervisor has no output")?);
        let mut supervisor = Self { process, answers };
        supervisor.await_ok()?;
        Ok(supervisor)
    }

    /// Returns when every watcher is in place.
    pub fn watch(&mut self, handle: &Handle) -> Result<()> {
        let watching = self.ask("watch");
        notices::halt_reason(handle).map_or(watching, |reason| Err(anyhow!("the sandbox was halted: {reason}")))
    }

    /// Has the sandbox outlive this process.
    pub fn keep(&mut self) -> Result<()> {
        self.ask("keep")
    }

    /// Waits for the teardown.
    pub fn dismiss(mut self) {
        let _ = self.process.wait();
    }

    fn ask(&mut self, word: &str) -> Result<()> {
        let _ = writeln!(self.process.stdin.as_mut().context("the supervisor has no input")?, "{word}");
        self.await_ok()
    }

    fn await_ok(&mut self) -> Result<()> {
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        if answer != "ok\n" {
            bail!("the sandbox's supervisor has ended; see the run log under ~/.hole/logs");
        }
        Ok(())
    }
}

/// The supervisor's whole life.
pub fn supervise(home: &Home, id: &str) -> Result<()> {
    // Out of the terminal's session, a hang-up or Ctrl-C does not reach it.
    nix::unistd::setsid()?;
    log::open_stderr();
    let mut handle = registry::find(home, id)?;
    let _supervising = Lock::acquire(&handle.folder().join(SUPERVISOR_LOCK))?;
    let mut watchers = Watchers::default();
    let outcome = serve(&mut handle, &mut watchers);
    let _ = store::remove(&handle.folder().join(READY));
    if let Err(error) = &outcome {
        notices::post_halt(&handle, &format!("{error:#}"));
    }
    if watchers.running.is_some() {
        handle.engine.kill(&handle.agent_filter()).unwrap_or_else(|error| ui::warn_of(&error));
        watchers.stop();
    }
    if matches!(outcome, Ok(Cause::StoppedWhileKept)) {
        return teardown::end(&handle);
    }
    if !matches!(outcome, Ok(Cause::HoleIsGone)) {
        // hole may still be attached, and needs the sandbox's folder to say what happened.
        handle.engine.kill(&handle.filter()).unwrap_or_else(|error| ui::warn_of(&error));
    }
    // A Compose that hole started holds this too, and may still be making containers.
    while Lock::is_held(&handle.folder().join(OWNER_LOCK)) && !teardown::is_awaited(&handle) {
        thread::sleep(LOOK_EVERY / 5);
    }
    teardown::end(&registry::find(home, id).unwrap_or(handle))
}

enum Cause {
    HoleIsGone,
    Stopped,
    StoppedWhileKept,
}

fn serve(handle: &mut Handle, watchers: &mut Watchers) -> Result<Cause> {
    let (sender, words) = mpsc::channel();
    thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|word| sender.send(word)));
    let answer = || drop(writeln!(io::stdout(), "ok"));
    answer();
    log::expire(&handle.home);
    let is_stopped = |handle: &Handle| handle.folder().join(STOP).exists() || !handle.folder().exists();
    loop {
        match words.recv_timeout(LOOK_EVERY).as_deref() {
            Ok("watch") => {
                *handle = registry::find(&handle.home, handle.id())?;
                watchers.start(handle);
                store::write_derived(&handle.folder().join(READY), "", 0o600)?;
                answer();
            }
            Ok(_) => break,
            Err(RecvTimeoutError::Disconnected) => return Ok(Cause::HoleIsGone),
            Err(RecvTimeoutError::Timeout) if is_stopped(handle) => {
                // Closes the line, so that a hole which is still starting the sandbox gives up.
                let _ = std::fs::File::open("/dev/null").map(nix::unistd::dup2_stdout);
                return Ok(Cause::Stopped);
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
    handle.instance.has_run = true;
    answer();
    while !is_stopped(handle) {
        thread::sleep(LOOK_EVERY);
    }
    Ok(Cause::StoppedWhileKept)
}

type Watcher = Box<dyn FnOnce(&Watch) -> Result<()> + Send>;

#[derive(Default)]
struct Watchers {
    ended: Ended,
    /// Disconnects when the last watcher has returned.
    running: Option<Receiver<()>>,
}

impl Watchers {
    fn start(&mut self, handle: &Handle) {
        let ((not_ready, all_ready), (alive, running)) = (mpsc::channel(), mpsc::channel());
        self.running = Some(running);
        let spawn = |watcher: Watcher| {
            let not_ready = Mutex::new(Some(not_ready.clone()));
            let watch = Watch { handle: handle.clone(), ended: self.ended.clone(), not_ready };
            let alive: Sender<()> = alive.clone();
            thread::spawn(move || {
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| watcher(&watch)));
                if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("one of its watchers failed"))) {
                    watch.halt(&format!("{error:#}"));
                }
                drop(alive);
            });
        };
        for part in PARTS {
            spawn(Box::new(move |watch| part.watch(&watch.handle, watch)));
        }
        if handle.instance.kept {
            spawn(Box::new(watch_the_container));
        }
        drop(not_ready);
        let _ = all_ready.recv();
    }

    fn stop(&mut self) {
        self.ended.set();
        if let Some(Err(RecvTimeoutError::Timeout)) = self.running.take().map(|it| it.recv_timeout(WATCHERS_END_WITHIN))
        {
            log::debug("a watcher did not return");
        }
    }
}

/// With nobody attached, only this notices that the engine has stopped a kept sandbox.
fn watch_the_container(watch: &Watch) -> Result<()> {
    watch.ready();
    let mut wait = watch.handle.engine.command(["wait", &watch.handle.container(AGENT)]).into_command();
    let mut waiting = wait.stdout(Stdio::null()).spawn()?;
    while watch.wait(LOOK_EVERY) {
        if waiting.try_wait()?.is_some() {
            bail!("its container or the engine was stopped");
        }
    }
    let _ = waiting.kill();
    Ok(waiting.wait().map(drop)?)
}
