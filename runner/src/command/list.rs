mod entry;
mod survey;
mod table;

use anyhow::Result;

use self::entry::Entry;
use self::survey::Survey;
use crate::engine::at_once;
use crate::instance::registry;
use crate::store::Home;
use crate::ui;
use crate::ui::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    let instances = registry::all(&home);
    let survey = Survey::of(&home, &instances);
    let entries = at_once(&instances, |instance| Entry::of(instance, &survey));
    if args.json {
        ui::data(serde_json::to_string_pretty(&entries)? + "\n");
    } else if entries.is_empty() {
        ui::say("hole: there are no sandboxes");
    } else {
        ui::data(table::render(&entries)?);
    }
    Ok(Exit::FINE)
}
