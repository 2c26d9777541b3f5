//! `hole schema`: the JSON Schema of the settings, for editors.

use anyhow::Result;
use hole_compiler::settings::{self, PolicyFile};

use crate::ui;
use crate::ui::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// That of a policy file instead
    #[arg(long)]
    policy: bool,
}

pub fn run(Args { policy }: Args) -> Result<Exit> {
    ui::data(format_args!("{:#}\n", if policy { PolicyFile::schema() } else { settings::schema() }));
    Ok(Exit::FINE)
}
