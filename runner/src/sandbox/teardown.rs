//! Halts and removes sandboxes. Every step can be repeated, and one that fails does not stop the others.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::instance::{OWNER_LOCK, READY, STOP, record_path};
use super::{Handle, hooks, notices, registry};
use crate::engine::Object;
use crate::part::PARTS;
use crate::store::{self, Lock};
use crate::ui;

/// There from a start until its teardown has succeeded.
pub(super) const UNHALTED: &str = "unhalted";
/// Says that the owner lock's holder is itself waiting for the supervisor to end.
const AWAITED: &str = "awaited.lock";

/// Stops the sandbox and waits for that. A kept one keeps its files; any other is removed.
pub fn halt(handle: &Handle) -> Result<()> {
    if handle.is_alive() {
        request_stop(handle, "`hole stop` or `hole destroy` asked for it");
    }
    finish(handle)
}

/// Halts the sandbox and removes all of it, whatever it holds.
pub fn remove(handle: &Handle) -> Result<()> {
    halt(handle)?;
    let _owner = own(handle)?;
    erase(handle)
}

/// Stops the agent at once and tells the user why. The supervisor does the rest.
pub(super) fn abort(handle: &Handle, reason: &str) {
    notices::post_halt(handle, reason);
    request_stop(handle, reason);
    handle.engine.kill(&handle.agent_filter()).unwrap_or_else(|error| ui::warn_of(&error));
}

fn request_stop(handle: &Handle, reason: &str) {
    // Not through `store`, which would make the folder again if the teardown has just removed it.
    let _ = std::fs::write(handle.folder().join(STOP), reason);
    let _ = store::remove(&handle.folder().join(READY));
}

pub(super) fn stop_reason(handle: &Handle) -> Option<String> {
    std::fs::read_to_string(handle.folder().join(STOP)).ok()
}

pub(super) fn is_ending(handle: &Handle) -> bool {
    stop_reason(handle).is_some()
}

pub(super) fn is_awaited(handle: &Handle) -> bool {
    Lock::is_held(&handle.folder().join(AWAITED))
}

/// Waits until nobody else is starting or running the sandbox, and does what is left of its teardown.
pub(super) fn finish(handle: &Handle) -> Result<()> {
    match own(handle)? {
        Some(_owner) => settle(&registry::find(&handle.home, handle.id()).unwrap_or_else(|_| handle.clone())),
        None => Ok(()),
    }
}

/// The owner lock, or `None` if the sandbox has gone.
fn own(handle: &Handle) -> Result<Option<Lock>> {
    let lock = Lock::acquire(&handle.folder().join(OWNER_LOCK));
    if handle.folder().exists() { lock.map(Some) } else { Ok(None) }
}

/// For the holder of the owner lock: lets the supervisor end, and does what it left undone.
pub(super) fn settle(handle: &Handle) -> Result<()> {
    if handle.is_supervised() {
        let _awaited = Lock::acquire(&handle.folder().join(AWAITED));
        if !is_ending(handle) {
            request_stop(handle, "another hole command took it over");
        }
        while handle.is_supervised() {
            thread::sleep(Duration::from_millis(20));
        }
    }
    let unfinished = if handle.instance.kept { handle.folder().join(UNHALTED) } else { handle.folder() };
    if unfinished.exists() { end(handle) } else { Ok(()) }
}

/// The teardown itself. If it fails, the sandbox's folder stays, and the next start tries again.
pub(super) fn end(handle: &Handle) -> Result<()> {
    let stays = handle.instance.kept && handle.instance.has_run;
    let mut outcomes = vec![store::remove(&handle.folder().join(READY))];
    outcomes.push(match stays {
        true => handle.engine.kill(&handle.filter()),
        false => handle.engine.remove(Object::Container, &handle.filter()),
    });
    for part in PARTS {
        part.halted(handle).unwrap_or_else(|error| ui::warn_of(&error));
    }
    if !stays && outcomes.iter().all(Result::is_ok) {
        outcomes.push(release(handle));
    }
    hooks::clean_up_host(handle);
    outcomes.into_iter().collect::<Result<()>>()?;
    if stays { store::remove(&handle.folder().join(UNHALTED)) } else { forget(handle) }
}

fn erase(handle: &Handle) -> Result<()> {
    handle.engine.remove(Object::Container, &handle.filter())?;
    release(handle)?;
    forget(handle)
}

/// Removes what the containers used.
fn release(handle: &Handle) -> Result<()> {
    let mut outcomes: Vec<_> = PARTS.iter().map(|part| part.remove(handle)).collect();
    outcomes.extend([Object::Network, Object::Volume].map(|object| handle.engine.remove(object, &handle.filter())));
    if handle.instance.kept {
        outcomes.push(handle.engine.remove_images(&handle.filter()));
    }
    outcomes.into_iter().collect()
}

/// The record goes first: a folder that is left over is swept, and a record would stay listed.
fn forget(handle: &Handle) -> Result<()> {
    let _registry = handle.home.lock(registry::REGISTRY_LOCK);
    store::remove(&record_path(&handle.home, handle.id()))?;
    // Others who wait for the sandbox may add a lock file while its folder is being emptied.
    store::remove(&handle.folder()).or_else(|_| store::remove(&handle.folder()))
}

/// The image that a kept sandbox's files are saved in when its containers are made again.
pub(super) fn snapshot_tag(handle: &Handle) -> String {
    format!("localhost/hole-kept:{}", &hole_compiler::bundle::sha256(&handle.instance.identity.name)[..16])
}
