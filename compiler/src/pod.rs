//! What hole and the guard say to each other in a pod. A cluster's `exec` takes no user and no variables, its words go
//! to the audit log, and whoever started a command may go away. Each value here is one line of JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Has a folder for the agent's last task, named by `Task::key`. Only root reads it.
pub const TASKS: &str = "/var/lib/hole-task";
/// The gateway's record.
pub const RECORD: &str = "/var/log/hole";
/// The variable with the address of the pod's node.
pub const NODE: &str = "HOLE_NODE";
/// A follower with nothing to tell sends `Frame::Current` this often.
pub const HEARTBEAT_SECONDS: u64 = 3;

/// It may hold a prompt, so it cannot be printed.
#[derive(Serialize, Deserialize)]
pub struct Command {
    /// `UID:GID`
    pub user: String,
    pub workdir: String,
    pub variables: BTreeMap<String, String>,
    pub words: Vec<String>,
}

/// A command on a terminal, which the container's first process holds.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub key: u64,
    pub command: Command,
    /// The terminal's first line of input.
    pub size: String,
    /// After this many the container ends, unless the task has.
    pub milliseconds: Option<u64>,
}

/// How far a folder has been followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub inode: u64,
    /// The next file often gets the inode of the one that it has pushed out. 0 if unknown.
    #[serde(default)]
    pub born: u64,
    pub offset: u64,
}

impl Position {
    pub fn is_in_file_of(self, other: Self) -> bool {
        self.inode == other.inode && [0, other.born].contains(&self.born)
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Frame {
    Bytes {
        #[serde(with = "crate::spelling")]
        bytes: Vec<u8>,
        after: Position,
    },
    /// All that has been written is told.
    Current,
    /// Nothing follows. The time is relative, since the two clocks differ.
    End {
        /// `None` unless the task has ended by itself.
        code: Option<i64>,
        milliseconds_ago: u64,
    },
}

pub fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default() + "\n"
}
