//! What git runs, in place of its own servers, to reach a private workspace. Stdout is git's.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::Result;

use super::Exit;
use crate::part::workspace::service;
use crate::sandbox::{self, Handle};
use crate::store::Home;

#[derive(clap::Args)]
pub struct Args {
    /// /hole/NAME
    path: String,
}

impl Args {
    fn sandbox(&self) -> Result<Handle> {
        sandbox::find(&Home::locate()?, self.path.trim_start_matches(service::FOLDER_OF_SANDBOXES))
    }
}

pub fn upload_pack(args: Args) -> Result<Exit> {
    serve(&mut service::uploader(&args.sandbox()?)?)
}

pub fn receive_pack(args: Args) -> Result<Exit> {
    let handle = args.sandbox()?;
    super::exec::require_running(&handle)?;
    serve(service::receiver(&handle).arg("."))
}

fn serve(server: &mut Command) -> Result<Exit> {
    Err(server.stdin(Stdio::inherit()).exec().into())
}
