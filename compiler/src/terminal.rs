//! What hole and the guard say to each other about a command's terminal, which the guard makes in the sandbox.
//!
//! The guard reads an `Input` from each line of its stdin, and writes the terminal's output to its stdout.

use serde::{Deserialize, Serialize};

/// The number of the operating system command that the guard adds to the output when the command has stopped itself.
pub const STOPPED: &str = "7770";
/// The guard writes this to stderr when the command has ended by itself, and not with the sandbox or the machine.
pub const ENDED: u8 = 0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Input {
    /// The command starts at the first.
    Size(Size),
    Keys(Vec<u8>),
    /// Lets a stopped command go on.
    Resume,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

impl Input {
    pub fn line(&self) -> String {
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }
}
