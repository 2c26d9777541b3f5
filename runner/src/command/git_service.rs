//! What git runs, in place of its own servers, to reach a private workspace. Stdout is git's.

use anyhow::Result;

use crate::features::workspace::service;
use crate::instance::{Instance, Phase, registry};
use crate::lifecycle::own_streams;
use crate::store::Home;
use crate::ui::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// /hole/NAME
    path: String,
    /// A submodule of the workspace
    #[arg(long = "in", value_name = "FOLDER", default_value = ".")]
    folder: String,
}

impl Args {
    fn sandbox(&self) -> Result<Instance> {
        registry::find_or_salvage(&Home::locate()?, self.path.trim_start_matches(service::FOLDER_OF_SANDBOXES))
    }
}

pub fn upload_pack(args: Args) -> Result<Exit> {
    own_streams(|streams| service::upload(&args.sandbox()?, &args.folder, streams))
}

pub fn receive_pack(args: Args) -> Result<Exit> {
    let instance = args.sandbox()?;
    // That is when hole itself fills a clone.
    if instance.phase() != Phase::Preparing {
        instance.require_running()?;
    }
    own_streams(|streams| service::receive(&instance, &args.folder, streams))
}
