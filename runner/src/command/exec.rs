mod fan_out;
mod panes;

use anyhow::Result;
use itertools::Itertools;

use super::Exit;
use crate::sandbox::{self, Handle};
use crate::store::Home;
use crate::ui;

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
    let handles: Vec<_> = args.names.iter().unique().map(|name| sandbox::find(&home, name)).try_collect()?;
    handles.iter().try_for_each(require_running)?;
    match handles.as_slice() {
        [handle] => sandbox::enter(handle, &args.command),
        _ if args.command.is_empty() => panes::open(&home, &handles),
        _ => fan_out::run(&handles, &args.command),
    }
}

pub(super) fn require_running(handle: &Handle) -> Result<()> {
    if handle.is_running() {
        return Ok(());
    }
    let id = handle.id();
    let fix = match handle.instance.kept {
        true => format!("start it with `hole apply --name {id} --detach`"),
        false => "`hole list` shows the sandboxes that are".to_owned(),
    };
    Err(ui::hint(format_args!("the sandbox {id} is not running"), fix))
}
