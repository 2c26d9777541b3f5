use anyhow::Result;
use itertools::Itertools;

use super::panes;
use super::wait::{last_task, tell_of_end};
use crate::instance::registry;
use crate::instance::task::State;
use crate::store::Home;
use crate::terminal::console::LEAVE_KEY;
use crate::ui::Exit;
use crate::{lifecycle, ui};

#[derive(clap::Args)]
#[command(after_help = format!("{LEAVE_KEY} leaves the agent at work, as does closing the terminal."))]
pub struct Args {
    /// Names, as `hole list` shows them. Several open a tmux pane each
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    let instances: Vec<_> = args.names.iter().unique().map(|name| registry::find(&home, name)).try_collect()?;
    let tasks: Vec<_> = instances.iter().map(last_task).try_collect()?;
    if !lifecycle::has_terminal() {
        return Err(ui::hint("attaching needs a terminal", "`hole output NAME --follow` prints what the agent writes"));
    }
    let (mut working, mut exit) = (Vec::new(), Exit::FINE);
    for (instance, (task, state)) in instances.into_iter().zip(tasks) {
        let id = instance.id();
        match (state, task.output) {
            (State::Working, Some(_)) => working.push(instance),
            (State::Working, None) => {
                let cause = format!("the agent in {id} belongs to the `hole apply` that started it");
                return Err(ui::hint(cause, format_args!("`hole exec {id}` opens a shell beside it")));
            }
            (ended, output) => {
                exit = tell_of_end(&instance, ended);
                output.inspect(|_| ui::say(format_args!("hole: `hole output {id}` prints what it wrote")));
            }
        }
    }
    match working.as_slice() {
        [] => Ok(exit),
        [instance] => {
            ui::say(format_args!("hole: {LEAVE_KEY} leaves the agent at work"));
            lifecycle::attach(instance)
                .map(|it| if it == State::Working { Exit::FINE } else { tell_of_end(instance, it) })
        }
        _ => panes::open(&home, "attach", &working, "give one name"),
    }
}
