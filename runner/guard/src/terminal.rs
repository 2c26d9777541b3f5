//! Runs a command on a terminal of its own, as a shell runs a job.
//!
//! On an engine's terminal the command would lead its session, where the kernel discards Ctrl-Z and nobody learns of a
//! stop. It would also run on unseen when hole has gone.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result, bail};
use hole_compiler::terminal::{ENDED, Input, STOPPED, Size};
use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, setsid, tcsetpgrp};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, OptionalActions, Winsize};
use signal_hook::iterator::Signals;

/// More than a terminal holds. What the command left running may print without end.
const MOST_AFTER_THE_END: usize = 1 << 20;

static IS_TOLD_TO_END: AtomicBool = AtomicBool::new(false);

/// Gives the command's exit code.
pub fn run(program: &OsString, arguments: &[OsString]) -> Result<i32> {
    let Some(Input::Size(size)) = next_input() else { bail!("the terminal has no size") };
    let (master, slave) = open(size).context("cannot make a terminal")?;
    let mut signals = Signals::new([Signal::SIGTERM as i32])?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave.try_clone()?);
    let job = command.process_group(0).spawn().with_context(|| format!("cannot run {}", program.display()))?;
    let job = Pid::from_raw(job.id().try_into()?);
    // It may have ended by now, or have been stopped for touching a terminal that was not yet its own.
    let _ = tcsetpgrp(&slave, job).and_then(|()| killpg(job, Signal::SIGCONT));

    let (keyboard, (ended, running)) = (master.try_clone()?, io::pipe()?);
    thread::spawn(move || obey(keyboard, job));
    thread::spawn(move || signals.forever().for_each(|_| IS_TOLD_TO_END.store(true, Ordering::SeqCst)));
    let code = thread::scope(|scope| {
        scope.spawn(|| copy_output(&master, &ended).unwrap_or_else(|_| hang_up(job)));
        let _running = running;
        await_end(job, &slave)
    })?;
    if !IS_TOLD_TO_END.load(Ordering::SeqCst) {
        io::stderr().write_all(&[ENDED])?;
    }
    Ok(code)
}

fn open(size: Size) -> Result<(File, File)> {
    let master = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?);
    pty::unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    // It fails where the engine has made the session already.
    let _ = setsid();
    rustix::process::ioctl_tiocsctty(&slave)?;
    let mut modes = termios::tcgetattr(&slave)?;
    modes.input_modes |= InputModes::IUTF8;
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    resize(&master, size)?;
    Ok((master, slave.into()))
}

fn resize(master: &File, Size { rows, columns }: Size) -> io::Result<()> {
    Ok(termios::tcsetwinsize(master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?)
}

fn next_input() -> Option<Input> {
    serde_json::from_str(&io::stdin().lock().lines().next()?.ok()?).ok()
}

fn obey(mut master: File, job: Pid) {
    while let Some(input) = next_input() {
        let _ = match input {
            Input::Size(size) => resize(&master, size),
            Input::Keys(keys) => master.write_all(&keys),
            Input::Resume => killpg(job, Signal::SIGCONT).map_err(Into::into),
        };
    }
    hang_up(job)
}

/// The end of this process does the same for whatever else is in the foreground.
fn hang_up(job: Pid) -> ! {
    let _ = killpg(job, Signal::SIGHUP).and_then(|()| killpg(job, Signal::SIGCONT));
    process::exit(128 + Signal::SIGHUP as i32)
}

/// Gives the exit code as a shell would.
fn await_end(job: Pid, mut slave: &File) -> Result<i32> {
    loop {
        match waitpid(job, Some(WaitPidFlag::WUNTRACED)) {
            Ok(WaitStatus::Exited(_, code)) => return Ok(code),
            Ok(WaitStatus::Signaled(_, signal, _)) => return Ok(128 + signal as i32),
            // Through the terminal, so that it follows the command's last words.
            Ok(WaitStatus::Stopped(..)) => slave.write_all(format!("\x1b]{STOPPED}\x07").as_bytes())?,
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Returns when `ended` is closed and the terminal is empty.
fn copy_output(mut master: &File, ended: &PipeReader) -> io::Result<()> {
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut chunk, mut late) = (vec![0; 64 << 10], 0);
    let has_output = |master| poll(&mut [PollFd::new(&master, PollFlags::IN)], Some(&Timespec::default())) == Ok(1);
    while late < MOST_AFTER_THE_END {
        let mut both = [PollFd::new(master, PollFlags::IN), PollFd::new(ended, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut both, None))?;
        let has_ended = !both[1].revents().is_empty();
        if has_ended && !has_output(master) {
            break;
        }
        let length = master.read(&mut chunk)?;
        output.write_all(&chunk[..length])?;
        late += if has_ended { length } else { 0 };
    }
    Ok(())
}
