//! The container's first process. The container ends with it, and nothing inside can signal it.
//!
//! The first delivery comes over its stdin, and hole's supervisor then holds that line open. So a sandbox that nobody
//! watches over any more ends by itself. In an export stdin is empty, and the container stays.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io, process, thread};

use anyhow::{Result, bail};
use hole_compiler::delivery::Action;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::Signals;

use crate::gateway::{self, Gateway};
use crate::view::Keeper;
use crate::{delivery, links};

pub fn hold() -> Result<()> {
    // Root in the container could otherwise trace this process, and keep it from ending.
    nix::sys::prctl::set_dumpable(false)?;
    let is_held = delivery::answer(io::stdin().lock(), io::stdout(), gateway::forward)?;
    // Only now, since it would take the delivery's own command away.
    thread::spawn(collect_orphans);
    thread::spawn(links::keep);
    stay(is_held)
}

pub fn gateway() -> Result<()> {
    let gateway = Arc::new(Gateway::default());
    gateway::listen(gateway.clone())?;
    stay(delivery::answer(io::stdin().lock(), io::stdout(), |filter| gateway.apply(filter))?)
}

/// An export has its delivery in `file`.
pub fn view(file: Option<&Path>) -> Result<()> {
    let line = file.map_or_else(|| io::stdin().lines().next().unwrap_or(Ok(String::new())), fs::read_to_string)?;
    let Action::View(view) = delivery::parse(&line)?.action else { bail!("the delivery is not for the file view") };
    let keeper = Keeper::start(&view);
    if file.is_none() {
        delivery::reply(&keeper, io::stdout())?;
        thread::spawn(|| process::exit(stay(true).is_err().into()));
    }
    keeper?.keep()
}

fn stay(is_held: bool) -> Result<()> {
    io::copy(&mut io::stdin(), &mut io::sink())?;
    if is_held {
        return Ok(());
    }
    loop {
        thread::park();
    }
}

fn collect_orphans() -> io::Result<()> {
    let mut ends = Signals::new([SIGCHLD])?;
    loop {
        while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok_and(|status| status != WaitStatus::StillAlive) {}
        ends.wait().for_each(drop);
    }
}
