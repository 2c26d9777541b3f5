use anyhow::{Context, Result};
use hole_compiler::value::Name;
use itertools::Itertools;

use crate::features::Feature;
use crate::features::files::Files;
use crate::features::workspace::Unsaved;
use crate::instance::{Instance, Lease, registry};
use crate::store::Home;
use crate::ui::Exit;
use crate::{lifecycle, ui};

#[derive(clap::Args)]
pub struct Args {
    /// Names or ids, as `hole list` shows them
    #[arg(required = true, value_name = "NAME")]
    names: Vec<Name>,
    /// Remove the sandbox with its files
    #[arg(long)]
    rm: bool,
    /// Remove it even if it holds unfetched commits or uncommitted work
    #[arg(long, requires = "rm")]
    force: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    let find = |name: &Name| registry::find_or_salvage(&home, name.as_str());
    let instances: Vec<_> = args.names.iter().unique().map(find).try_collect()?;
    if !args.rm {
        let stop = |instance| halt(instance).map(drop);
        return report("stop", instances.iter().map(|instance| (instance, stop(instance)))).map(|()| Exit::FINE);
    }
    // One that is not to go is not halted either.
    let running = instances.iter().filter(|instance| instance.phase().is_live()).cloned().collect_vec();
    if !args.force && holds_unsaved_work(&running) {
        return Ok(Exit::NO);
    }
    remove(&instances, args.force)
}

/// Says what would be lost with these sandboxes, if anything.
pub(super) fn holds_unsaved_work(instances: &[Instance]) -> bool {
    let unsaved = instances.iter().filter_map(Unsaved::in_sandbox).join("\n");
    if !unsaved.is_empty() {
        ui::error(&ui::hint(&unsaved, "nothing was removed; save the work, or add --force to lose it"));
    }
    !unsaved.is_empty()
}

/// An agent goes on writing while its work is examined, so the answer is final only once it has been halted. Its lease
/// keeps it so. Leases are taken in one order, so that two commands do not wait for each other.
pub(super) fn remove(instances: &[Instance], force: bool) -> Result<Exit> {
    let (kept, others): (Vec<_>, Vec<_>) = instances.iter().sorted_by_key(|it| it.id()).partition(|it| it.record.kept);
    let halted = kept.into_iter().map(|instance| (instance, halt(instance))).collect_vec();
    let present = halted.iter().filter(|(_, lease)| !matches!(lease, Ok(None)));
    if !force && holds_unsaved_work(&present.map(|(instance, _)| instance.refreshed()).collect_vec()) {
        return Ok(Exit::NO);
    }
    let all = halted.into_iter().chain(others.into_iter().map(|instance| (instance, halt(instance))));
    let remove = |instance, lease: Option<Lease>| lease.map_or(Ok(()), |lease| lifecycle::remove(&lease, instance));
    report("remove", all.map(|(instance, lease)| (instance, lease.and_then(|it| remove(instance, it)))))?;
    Ok(Exit::FINE)
}

/// Nobody may have been attached to see what it has changed.
fn halt(instance: &Instance) -> Result<Option<Lease>> {
    let lease = lifecycle::halt(instance)?;
    if lease.is_some() && instance.refreshed().record.has_run {
        Files.finished(instance).unwrap_or_else(|error| ui::warn_of(&error));
    }
    Ok(lease)
}

/// One sandbox that fails does not spare the others.
fn report<'a>(verb: &str, outcomes: impl Iterator<Item = (&'a Instance, Result<()>)>) -> Result<()> {
    let mut failures = Vec::new();
    for (instance, outcome) in outcomes {
        match outcome.with_context(|| format!("cannot {verb} the sandbox {}", instance.id())) {
            Ok(()) if instance.folder().exists() => ui::say(format_args!("hole: stopped {}", instance.id())),
            Ok(()) => ui::say(format_args!("hole: removed {}", instance.id())),
            Err(error) => failures.push(error),
        }
    }
    let last = failures.pop();
    failures.iter().for_each(ui::error);
    last.map_or(Ok(()), Err)
}
