use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use hole_compiler::value::Name;
use itertools::Itertools;

use crate::features::Feature;
use crate::features::files::Files;
use crate::features::workspace::{Unsaved, Workspace};
use crate::instance::task::{State, Task};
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
        return report("stop", instances.iter().map(|instance| (instance, stop(instance)))).map(|()| Exit::FINE);
    }
    // One that is not to go is not halted either.
    let running = instances.iter().filter(|instance| !args.force && instance.phase().is_live()).cloned().collect_vec();
    let mut unsaved = Unsaved::in_all(&running);
    let others = instances.into_iter().filter(|it| !unsaved.contains_key(it.id())).collect_vec();
    let removed = remove(&others, args.force, |found| {
        unsaved.extend(found);
        unsaved.keys().cloned().collect()
    });
    let is_refused = refuse(&unsaved);
    removed.map(|()| if is_refused { Exit::NO } else { Exit::FINE })
}

/// An agent that is cut short has not told what it did to its clone.
fn stop(instance: &Instance) -> Result<()> {
    let was_at_work = matches!(Task::last(instance), Ok(Some((_, State::Working))));
    if halt(instance)?.is_some() && was_at_work {
        Workspace.finished(&instance.refreshed()).unwrap_or_else(|error| ui::warn_of(&error));
    }
    Ok(())
}

/// Says what would be lost with these sandboxes, if anything.
pub(super) fn holds_unsaved_work(instances: &[Instance]) -> bool {
    refuse(&Unsaved::in_all(instances))
}

fn refuse(unsaved: &BTreeMap<String, Unsaved>) -> bool {
    if !unsaved.is_empty() {
        let fix = format!("not removed: {}; save the work, or add --force to lose it", unsaved.keys().join(", "));
        ui::error(&ui::hint(unsaved.values().join("\n"), fix));
    }
    !unsaved.is_empty()
}

/// Removes all of them, or none if one holds unsaved work.
pub(super) fn remove_all(instances: &[Instance], force: bool) -> Result<Exit> {
    let mut is_refused = false;
    remove(instances, force, |unsaved| {
        is_refused = refuse(&unsaved);
        instances.iter().filter(|_| is_refused).map(|it| it.id().to_owned()).collect()
    })?;
    Ok(if is_refused { Exit::NO } else { Exit::FINE })
}

/// `spare` learns of the unsaved work, and names those that stay.
///
/// An agent goes on writing while its work is examined, so the answer is final only once it has been halted. Its lease
/// keeps it so. Leases are taken in one order, so that two commands do not wait for each other.
fn remove(
    instances: &[Instance],
    force: bool,
    spare: impl FnOnce(BTreeMap<String, Unsaved>) -> BTreeSet<String>,
) -> Result<()> {
    let (kept, others): (Vec<_>, Vec<_>) = instances.iter().sorted_by_key(|it| it.id()).partition(|it| it.record.kept);
    let halted = kept.into_iter().map(|instance| (instance, halt(instance))).collect_vec();
    let present = halted.iter().filter(|(_, lease)| !force && !matches!(lease, Ok(None)));
    let spared = spare(Unsaved::in_all(&present.map(|(instance, _)| instance.refreshed()).collect_vec()));
    let goes = |instance: &Instance| !spared.contains(instance.id());
    let others = others.into_iter().filter(|it| goes(it)).map(|instance| (instance, halt(instance)));
    let all = halted.into_iter().filter(|(it, _)| goes(it)).chain(others);
    let remove = |instance, lease: Option<Lease>| lease.map_or(Ok(()), |lease| lifecycle::remove(&lease, instance));
    report("remove", all.map(|(instance, lease)| (instance, lease.and_then(|it| remove(instance, it)))))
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
