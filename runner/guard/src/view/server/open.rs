//! What is kept of an open file. All handles of a node share one descriptor.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;

use super::address::{Address, Side};
use crate::files::journal::Ticket;

/// Odd if it may write.
pub type Handle = u64;

pub struct Open {
    /// None for a hidden file.
    pub file: Option<Arc<File>>,
    pub side: Side,
    pub is_writable: bool,
    pub is_apart: bool,
    /// None if it has lost its name.
    pub at: Option<Address>,
    /// Its time of change, and the count of renames, when `at` was last known to be right.
    pub checked: (i128, u64),
    pub handles: u32,
    pub writers: u32,
    pub locks: Locks,
    /// Of its last change, which is finished when it is closed.
    pub ticket: Option<Ticket>,
}

/// The same file, opened anew.
pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub struct Holder {
    pub owner: u64,
    pub handle: Handle,
    pub is_flock: bool,
    pub file: File,
}

#[derive(Default)]
pub struct Locks {
    pub holders: Vec<Holder>,
    /// For shared memory: the host's file, all locked, and the one in which the sandbox's own locks meet.
    pub stand_in: Option<(File, File)>,
}

impl Locks {
    pub fn release(&mut self, is_over: impl Fn(&Holder) -> bool) {
        self.holders.retain(|it| !is_over(it));
        self.stand_in.take_if(|_| self.holders.is_empty());
    }
}
