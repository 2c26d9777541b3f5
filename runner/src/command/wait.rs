use anyhow::Result;
use itertools::Itertools;

use crate::engine::at_once;
use crate::instance::task::{State, Task};
use crate::instance::{Instance, notices, registry};
use crate::store::Home;
use crate::ui::Exit;
use crate::{lifecycle, ui};

#[derive(clap::Args)]
pub struct Args {
    /// Names or ids, as `hole list` shows them
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    let instances: Vec<_> = args.names.iter().unique().map(|name| registry::find(&home, name)).try_collect()?;
    instances.iter().try_for_each(|instance| last_task(instance).map(drop))?;
    // All at once, since a sandbox may be removed while another is waited for.
    let ends = at_once(&instances, Task::awaited);
    let mut first_failure = None;
    for (instance, end) in instances.iter().zip(ends) {
        let exit = tell_of_end(instance, end?.map_or(State::Interrupted { at: None }, |(_, state)| state));
        first_failure = first_failure.or(Some(exit).filter(|exit| *exit != Exit::FINE));
    }
    Ok(first_failure.unwrap_or(Exit::FINE))
}

pub(super) fn last_task(instance: &Instance) -> Result<(Task, State)> {
    let id = instance.id();
    Task::last(instance)?.ok_or_else(|| {
        ui::hint(
            format_args!("no agent was started in {id}"),
            format_args!("`hole apply --name {id} --background` starts one"),
        )
    })
}

/// Gives the code to exit with.
pub(super) fn tell_of_end(instance: &Instance, state: State) -> Exit {
    let end = match state {
        State::Finished { code, .. } => format!("finished with {code}"),
        State::TimedOut { .. } => "ran out of time".to_owned(),
        State::Interrupted { .. } | State::Working => "was interrupted".to_owned(),
    };
    ui::say(format_args!("hole: the agent in {} {end}", instance.id()));
    // A single run tells these itself.
    if instance.record.kept && instance.folder().exists() {
        notices::show_new(instance);
        lifecycle::sum_up(instance);
    }
    state.exit().unwrap_or(Exit::OWN_FAILURE)
}
