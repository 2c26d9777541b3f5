//! Halts and removes sandboxes. Every step can be repeated, and one that fails does not stop the others.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::hooks;
use crate::engine::{Object, at_once};
use crate::features::FEATURES;
use crate::instance::{Instance, Lease, Phase, registry};
use crate::store::Home;
use crate::ui::{self, log};

const LOOK_EVERY: Duration = Duration::from_millis(5);
const CHANGES_END_WITHIN: Duration = Duration::from_secs(3);
/// For the requests that no supervisor has waited for: those to a cluster, and all if it was killed too.
const REQUESTS_END_WITHIN: Duration = Duration::from_secs(3);

/// Removes all of a halted sandbox, whatever it holds.
pub fn remove(lease: &Lease, instance: &Instance) -> Result<()> {
    instance.engine.remove(Object::Container, &instance.filter())?;
    release(instance)?;
    registry::forget(lease, instance)
}

/// Stops the sandbox and waits for that. A kept one keeps its files, and stays halted while its lease is held. Any other
/// is removed.
pub fn halt(instance: &Instance) -> Result<Option<Lease>> {
    let start = Instant::now();
    loop {
        if let Some(lease) = registry::try_lease(&instance.home, instance.id())? {
            if instance.phase() != Phase::Halted {
                end(&lease, instance)?;
            }
            return Ok(instance.folder().exists().then_some(lease));
        }
        let is_to_kill = match instance.try_lock() {
            Some(life) => life.end("`hole stop` or `hole destroy` asked for it").unwrap_or(true),
            None if !instance.folder().exists() => return Ok(None),
            // The agent can make a change hang, and with it the lock.
            None => instance.phase() == Phase::Running && start.elapsed() > CHANGES_END_WITHIN,
        };
        if is_to_kill {
            // Whoever is attached or still starting it then gives up, and its supervisor does the rest.
            instance.engine.kill(&instance.filter()).unwrap_or_else(log::debug);
        }
        thread::sleep(LOOK_EVERY);
    }
}

/// Tears down each sandbox that nobody looks after. A kept one is only halted.
pub fn sweep(home: &Home) {
    registry::ids(home).for_each(|id| sweep_one(home, &id));
}

pub(super) fn sweep_one(home: &Home, id: &str) {
    let sweep = || {
        if registry::load(home, id)
            .is_ok_and(|it| it.is_some_and(|instance| instance.phase() == Phase::Halted || instance.goes_on()))
        {
            return Ok(());
        }
        let Some(lease) = registry::try_lease(home, id)? else { return Ok(()) };
        let instance = registry::find_or_salvage(home, id)?;
        if instance.phase() == Phase::Halted {
            return Ok(());
        }
        ui::say(format_args!("hole: cleaning up after the sandbox {id}, which was left behind"));
        end(&lease, &instance)
    };
    sweep().unwrap_or_else(|error| ui::warn_of(&error.context(format!("cannot clean up after the sandbox {id}"))));
}

/// Does what a supervisor has left undone, unless another is at it.
pub(super) fn finish_abandoned(instance: &Instance) -> Result<()> {
    let lease = registry::try_lease(&instance.home, instance.id())?;
    lease.filter(|_| instance.phase() != Phase::Halted).map_or(Ok(()), |lease| end(&lease, instance))
}

/// The teardown itself. If it fails, the sandbox stays `Ending`, and the next start tries again.
pub(super) fn end(lease: &Lease, instance: &Instance) -> Result<()> {
    let was_starting = instance.phase() == Phase::Starting;
    instance.lock().and_then(|life| life.map_or(Ok(()), |life| life.enter(Phase::Ending))).unwrap_or_else(log::debug);
    if was_starting {
        thread::sleep(REQUESTS_END_WITHIN);
    }
    let instance = &instance.refreshed();
    let stays = instance.record.kept && instance.record.has_run;
    let stopped = match stays {
        true => instance.engine.kill(&instance.filter()),
        false => instance.engine.dismantle(&instance.site(), &instance.filter()),
    };
    for feature in FEATURES {
        feature.halted(instance).unwrap_or_else(|error| ui::warn_of(&error));
    }
    let released = stopped.and_then(|()| if stays { Ok(()) } else { release(instance) });
    hooks::clean_up_host(instance);
    released?;
    match stays {
        true => instance.lock()?.map_or(Ok(()), |life| life.enter(Phase::Halted)),
        false => registry::forget(lease, instance),
    }
}

/// Removes what the containers used.
fn release(instance: &Instance) -> Result<()> {
    let mut outcomes: Vec<_> = FEATURES.iter().map(|feature| feature.remove(instance)).collect();
    outcomes.extend(at_once([Object::Network, Object::Volume], |object| {
        instance.engine.remove(object, &instance.filter())
    }));
    if instance.record.kept {
        outcomes.push(instance.engine.remove_images(&instance.filter()));
    }
    outcomes.into_iter().collect()
}
