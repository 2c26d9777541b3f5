mod fan_out;

use anyhow::Result;
use itertools::Itertools;

use super::panes;
use crate::instance::{Instance, registry};
use crate::lifecycle;
use crate::store::Home;
use crate::ui::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// Names or ids, as `hole list` shows them. Several without a command open a tmux pane each
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// What to run instead of a shell
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    let instances: Vec<_> = args.names.iter().unique().map(|name| registry::find(&home, name)).try_collect()?;
    instances.iter().try_for_each(Instance::require_running)?;
    match instances.as_slice() {
        [instance] => lifecycle::enter(instance, &args.command),
        _ if args.command.is_empty() => {
            panes::open(&home, "exec", &instances, "give one name, or a command after `--`")
        }
        _ => fan_out::run(&instances, &args.command),
    }
}
