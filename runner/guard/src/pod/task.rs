//! The first process of the agent's container holds the agent's terminal, since whoever started it may go away. Nothing
//! in the container can stop or trace this process, so the deadline holds against root.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{self, ChildStdin, Stdio};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use hole_compiler::delivery::Reply;
use hole_compiler::pod::{Command, TASKS, Task};
use hole_compiler::terminal::ENDED;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::Signals;

use super::command::process_of;
use super::follow::END;
use crate::delivery;
use crate::mutex::locked;

pub const FILES: [&str; 2] = ["previous", "current"];
/// Of each of the two.
const MOST_BYTES: u64 = 16 << 20;
/// In a folder that only root enters.
const SOCKET: &str = "/run/hole/task/socket";
/// The first line of a connection that brings input, where another has a `Task`.
const INPUT: &str = "input\n";
/// From SIGTERM to the container's end.
const GRACE: Duration = Duration::from_secs(5);
const CUT_SHORT: i32 = 124;
const FOLLOWERS_READ_WITHIN: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Holder {
    state: Mutex<State>,
    changed: Condvar,
    /// Apart, since a task that reads nothing blocks whoever types.
    keyboard: Mutex<Option<ChildStdin>>,
}

#[derive(Default)]
struct State {
    /// That of the task at work, until its end is written down.
    key: Option<u64>,
    pid: i32,
    code: Option<i32>,
}

pub fn hold() -> Result<()> {
    let folder = Path::new(SOCKET).parent().context("the socket has no folder")?;
    std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700).create(folder)?;
    let (listener, holder, mut ends) =
        (UnixListener::bind(SOCKET)?, Arc::new(Holder::default()), Signals::new([SIGCHLD])?);
    let reaper = holder.clone();
    thread::spawn(move || ends.forever().for_each(|_| reaper.reap()));
    for stream in listener.incoming().flatten() {
        let holder = holder.clone();
        thread::spawn(move || holder.serve(&stream));
    }
    Ok(())
}

pub fn start() -> Result<()> {
    let (mut stream, mut line) =
        (UnixStream::connect(SOCKET).context("the first process does not answer")?, String::new());
    io::stdin().read_line(&mut line)?;
    stream.write_all(line.as_bytes())?;
    let reply = BufReader::new(stream).lines().next().context("the first process does not answer")??;
    serde_json::from_str::<Reply>(&reply)?.map_err(|cause| anyhow!(cause))
}

/// This process ends with its input, which is to say with its caller.
pub fn pass_input() {
    if let Ok(mut stream) = UnixStream::connect(SOCKET) {
        let _ = stream.write_all(INPUT.as_bytes()).and_then(|()| io::copy(&mut io::stdin(), &mut stream));
    }
    super::follow::end_with_input()
}

impl Holder {
    /// Orphans too.
    fn reap(&self) {
        let mut state = locked(&self.state);
        while let Some(status) = waitpid(None, Some(WaitPidFlag::WNOHANG)).ok().filter(|it| it.pid().is_some()) {
            match status {
                WaitStatus::Exited(pid, code) if pid.as_raw() == state.pid => state.code = Some(code),
                WaitStatus::Signaled(pid, signal, _) if pid.as_raw() == state.pid => {
                    state.code = Some(128 + signal as i32)
                }
                _ => {}
            }
        }
        self.changed.notify_all();
    }

    fn serve(self: Arc<Self>, stream: &UnixStream) -> Result<()> {
        let (mut lines, mut line) = (BufReader::new(stream), String::new());
        lines.read_line(&mut line)?;
        if line != INPUT {
            let task = serde_json::from_str(&line).map_err(|_| anyhow!("the task is garbled"));
            return delivery::reply(&task.and_then(|task| self.begin(task)), stream);
        }
        // Half a line, from a connection that broke, would hang the terminal up.
        while {
            line.clear();
            lines.read_line(&mut line)? > 0
        } && line.ends_with('\n')
        {
            locked(&self.keyboard).iter_mut().for_each(|keyboard| drop(keyboard.write_all(line.as_bytes())));
        }
        Ok(())
    }

    fn begin(self: Arc<Self>, Task { key, command, size, milliseconds }: Task) -> Result<()> {
        let mut state = locked(&self.state);
        ensure!(state.key.is_none(), "an agent is at work there already");
        let earlier = fs::read_dir(TASKS)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir());
        earlier.into_iter().try_for_each(fs::remove_dir_all)?;
        let folder = Path::new(TASKS).join(key.to_string());
        fs::create_dir(&folder)?;
        let spool = Spool { file: File::create(folder.join(FILES[1]))?, folder: folder.clone(), length: 0 };
        let mut process = process_of(&command)?;
        let mut child = process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        *state = State { key: Some(key), pid: child.id().try_into()?, code: None };
        drop(state);
        child.stdin.iter_mut().for_each(|keyboard| drop(keyboard.write_all(size.as_bytes())));
        *locked(&self.keyboard) = child.stdin.take();

        let (output, errors) = child.stdout.zip(child.stderr).context("the terminal has no streams")?;
        let (keeper, timer, overdue) = (self.clone(), self, folder.clone());
        thread::spawn(move || keeper.keep(spool, output, errors, &folder));
        if let Some(time) = milliseconds.map(Duration::from_millis) {
            thread::spawn(move || timer.enforce(key, time, &command, &overdue));
        }
        Ok(())
    }

    /// Stores the output, and then the end. On a full volume the agent works on.
    fn keep(&self, mut spool: Spool, mut output: impl Read, errors: impl Read, folder: &Path) {
        let _ = io::copy(&mut output, &mut spool);
        let mut last_words = Vec::new();
        let _ = errors.take(4096).read_to_end(&mut last_words);
        let is_own = last_words.pop_if(|last| *last == ENDED).is_some();
        let _ = spool.write_all(&last_words);
        let waited = self.changed.wait_while(locked(&self.state), |state| state.code.is_none());
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        write_end(folder, state.code.filter(|_| is_own));
        if !is_own {
            // Nothing would record what the agent goes on doing, or end it in time.
            thread::sleep(FOLLOWERS_READ_WITHIN);
            process::exit(CUT_SHORT);
        }
        state.key = None;
        self.changed.notify_all();
    }

    fn enforce(&self, key: u64, time: Duration, command: &Command, folder: &Path) {
        let ends_within = |time| {
            let waited = self.changed.wait_timeout_while(locked(&self.state), time, |state| state.key == Some(key));
            waited.is_ok_and(|(_, wait)| !wait.timed_out())
        };
        if ends_within(time) {
            return;
        }
        // Whatever the agent does to the next steps, the container ends.
        thread::spawn(|| {
            thread::sleep(GRACE + 2 * FOLLOWERS_READ_WITHIN);
            process::exit(CUT_SHORT)
        });
        let words = ["/bin/bash", "-c", "kill -s TERM -1"].map(str::to_owned).into();
        let kill = Command { user: command.user.clone(), workdir: "/".into(), variables: Default::default(), words };
        let _ = process_of(&kill).map(|mut kill| kill.spawn());
        ends_within(GRACE);
        write_end(folder, None);
        thread::sleep(FOLLOWERS_READ_WITHIN);
        process::exit(CUT_SHORT)
    }
}

/// As a link, which takes no room on a full volume and appears whole. The first end stands.
fn write_end(folder: &Path, code: Option<i32>) {
    let _ = std::os::unix::fs::symlink(code.map_or("none".to_owned(), |code| code.to_string()), folder.join(END));
}

struct Spool {
    folder: PathBuf,
    file: File,
    length: u64,
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let [previous, current] = FILES.map(|name| self.folder.join(name));
        if self.length > MOST_BYTES
            && let Ok(file) = fs::rename(&current, previous).and_then(|()| File::create(current))
        {
            (self.file, self.length) = (file, 0);
        }
        self.length += bytes.len() as u64;
        let _ = self.file.write_all(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
