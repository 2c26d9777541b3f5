use anyhow::Result;

use crate::lifecycle::keeper;
use crate::store::Home;
use crate::ui::Exit;

#[derive(clap::Args)]
pub struct Args {
    id: String,
}

pub fn run(args: Args) -> Result<Exit> {
    keeper::keep(&Home::locate()?, &args.id).map(|()| Exit::FINE)
}
