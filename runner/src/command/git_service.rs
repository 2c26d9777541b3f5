use anyhow::{Result, bail};

use super::Exit;

#[derive(clap::Args)]
pub struct Args {}

pub fn upload_pack(_args: Args) -> Result<Exit> {
    bail!("this command is not written yet")
}

pub fn receive_pack(args: Args) -> Result<Exit> {
    upload_pack(args)
}
