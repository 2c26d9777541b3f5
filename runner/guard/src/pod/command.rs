//! Runs a command with the user, folder and variables that a cluster's `exec` cannot give it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process;

use anyhow::{Context, Result, anyhow};
use hole_compiler::pod::Command;

pub fn run() -> Result<()> {
    // A byte at a time, since the rest is the command's.
    let (mut input, mut line, mut byte) = (File::from(io::stdin().as_fd().try_clone_to_owned()?), Vec::new(), [0]);
    while input.read_exact(&mut byte).map(|()| byte != *b"\n")? {
        line.extend(byte);
    }
    let command: Command = serde_json::from_slice(&line).map_err(|_| anyhow!("the command is garbled"))?;
    Err(process_of(&command)?.exec()).with_context(|| format!("cannot run a command in {}", command.workdir))
}

pub fn process_of(Command { user, workdir, variables, words }: &Command) -> Result<process::Command> {
    let (program, arguments) = words.split_first().context("there is no command")?;
    let (uid, gid) = user.split_once(':').context("there is no user")?;
    let mut process = process::Command::new(program);
    process.args(arguments).envs(variables).current_dir(workdir).uid(uid.parse()?).gid(gid.parse()?);
    Ok(process)
}
