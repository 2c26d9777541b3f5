//! Gives up root, for the programs that parse what the agent sends.

use anyhow::{Context, Result};
use nix::sys::prctl;
use nix::unistd::{Gid, Uid, setgid, setgroups, setuid};

/// Not dnsmasq's `nobody`, so that neither can signal the other.
const ID: u32 = 65_533;

/// Every capability goes with it, and no process of the same user can read this one's memory.
pub fn become_nobody() -> Result<()> {
    let give_up = || {
        prctl::set_no_new_privs()?;
        setgroups(&[])?;
        setgid(Gid::from_raw(ID))?;
        setuid(Uid::from_raw(ID))?;
        prctl::set_dumpable(false)
    };
    give_up().context("cannot give up root")
}
