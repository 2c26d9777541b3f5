mod entry;
mod table;

use std::thread;

use anyhow::Result;
use itertools::Itertools;

use self::entry::Entry;
use super::Exit;
use crate::store::Home;
use crate::{sandbox, ui};

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    let handles = sandbox::all(&Home::locate()?);
    // Each entry waits for the engine several times.
    let entries: Vec<_> = thread::scope(|scope| {
        let looks = handles.iter().map(|handle| scope.spawn(|| Entry::of(handle))).collect_vec();
        looks.into_iter().map(|look| look.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    if args.json {
        ui::data(serde_json::to_string_pretty(&entries)? + "\n");
    } else if entries.is_empty() {
        ui::say("hole: there are no sandboxes");
    } else {
        ui::data(table::render(&entries));
    }
    Ok(Exit::FINE)
}
