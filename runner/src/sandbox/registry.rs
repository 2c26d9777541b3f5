//! The sandboxes of one hole home: adding one, finding them, and sweeping up the abandoned.

use std::fs;
use std::path::Path;

use anyhow::Result;
use hole_compiler::bind::{Identity, Subnets};
use itertools::Itertools;

use super::instance::{OWNER_LOCK, SUPERVISOR_LOCK, folders, record_path};
use super::{Handle, Instance, teardown};
use crate::engine::Engine;
use crate::store::{self, Home, Lock, Stored};
use crate::{host, ui};

/// Held while a sandbox is added or claimed, so that a new one is never taken for abandoned.
pub(super) const REGISTRY_LOCK: &str = "instances";

/// Every sandbox, oldest first. One whose record cannot be read is warned about and left out.
pub fn all(home: &Home) -> Vec<Handle> {
    let ids = recorded_ids(home);
    let warn = |error| ui::warn_of(&error);
    ids.filter_map(|id| load(home, &id).map_err(warn).ok()?).sorted_by_key(|handle| handle.instance.started).collect()
}

/// The ids of the sandboxes that have a record or a folder, but no record that can be read.
pub fn unreadable(home: &Home) -> Vec<String> {
    let ids = recorded_ids(home).chain([true, false].into_iter().flat_map(|kept| names_in(&folders(home, kept))));
    ids.unique().filter(|id| !matches!(Instance::load(&record_path(home, id)), Ok(Some(_)))).collect()
}

/// Fails if a later hole made one of the sandboxes.
pub fn refuse_newer(home: &Home) -> Result<()> {
    recorded_ids(home).try_for_each(|id| Instance::refuse_newer(&record_path(home, &id)))
}

fn recorded_ids(home: &Home) -> impl Iterator<Item = String> + use<> {
    names_in(&home.join("instances")).into_iter().filter_map(|file| Some(file.strip_suffix(".json")?.to_owned()))
}

/// The sandbox with this name or id.
pub fn find(home: &Home, name: &str) -> Result<Handle> {
    load(home, name)?
        .ok_or_else(|| ui::hint(format_args!("there is no sandbox {name}"), "`hole list` shows the sandboxes"))
}

/// The kept sandbox with this name, if there is one.
pub fn kept(home: &Home, name: &str) -> Result<Option<Handle>> {
    Ok(load(home, name)?.filter(|handle| handle.instance.kept))
}

fn load(home: &Home, id: &str) -> Result<Option<Handle>> {
    if id.parse::<hole_compiler::value::Name>().is_err() {
        return Ok(None);
    }
    let Some(instance) = Instance::load(&record_path(home, id))? else { return Ok(None) };
    Ok(Some(Handle { home: home.clone(), engine: Engine::of(instance.engine)?, instance }))
}

/// Stands in for a sandbox whose record is damaged or lost. It serves only to halt or remove it by its labels.
pub fn salvage(home: &Home, id: &str) -> Result<Handle> {
    let name: hole_compiler::value::Name = id.parse()?;
    Instance::refuse_newer(&record_path(home, id))?;
    let engine = Engine::detect()?;
    let instance = Instance {
        identity: Identity::new(id, "/", home.as_str()),
        kept: folders(home, true).join(id).exists(),
        engine: engine.kind,
        user: host::user()?,
        subnets: Subnets::first(Default::default()),
        agent: name,
        profile: None,
        digest: String::new(),
        settings_files: Vec::new(),
        args: Default::default(),
        pins: Default::default(),
        allow_broad_mount: false,
        dump_network: false,
        started: jiff::Timestamp::now(),
        has_run: true,
        workdir: String::new(),
        layout: String::new(),
    };
    Ok(Handle { home: home.clone(), engine, instance })
}

/// Records a new sandbox and gives its owner lock.
pub(super) fn add(handle: &Handle) -> Result<Lock> {
    let _registry = handle.home.lock(REGISTRY_LOCK)?;
    if [true, false].into_iter().any(|kept| folders(&handle.home, kept).join(handle.id()).exists()) {
        let fix = format!("choose another name, or remove it with `hole stop {} --rm --force`", handle.id());
        return Err(ui::hint(format_args!("there is already a sandbox {}", handle.id()), fix));
    }
    store::create_folder(&handle.folder())?;
    let owner = Lock::acquire(&handle.folder().join(OWNER_LOCK));
    owner.and_then(|owner| handle.save().map(|()| owner)).inspect_err(|_| drop(store::remove(&handle.folder())))
}

/// Tears down each sandbox that neither a hole nor a supervisor looks after. A kept one is only halted.
pub fn sweep(home: &Home) {
    for kept in [false, true] {
        for id in names_in(&folders(home, kept)) {
            if let Err(error) = sweep_one(home, &id, &folders(home, kept).join(&id), kept) {
                ui::warn_of(&error.context(format!("cannot clean up after the sandbox {id}")));
            }
        }
    }
}

fn sweep_one(home: &Home, id: &str, folder: &Path, kept: bool) -> Result<()> {
    let is_abandoned = || {
        (!kept || folder.join(teardown::UNHALTED).exists())
            && ![OWNER_LOCK, SUPERVISOR_LOCK].iter().any(|lock| Lock::is_held(&folder.join(lock)))
            && folder.is_dir()
    };
    if !is_abandoned() {
        return Ok(());
    }
    let registry = home.lock(REGISTRY_LOCK)?;
    if !is_abandoned() {
        return Ok(());
    }
    let _owner = Lock::acquire(&folder.join(OWNER_LOCK))?;
    drop(registry);
    let handle = match load(home, id) {
        Ok(Some(handle)) => handle,
        _ => salvage(home, id)?,
    };
    ui::say(format_args!("hole: cleaning up after the sandbox {id}, which was left behind"));
    teardown::end(&handle)
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| !name.starts_with('.')).collect()
}

/// Gives the sandbox two subnets that no other sandbox, no route of the host and nothing in `taken` overlaps.
pub(super) fn assign_subnets(handle: &mut Handle, pool: ipnet::Ipv4Net, taken: &[ipnet::Ipv4Net]) -> Result<()> {
    let _registry = handle.home.lock(REGISTRY_LOCK)?;
    let others = recorded_ids(&handle.home).filter(|id| id != handle.id()).filter_map(|id| {
        let other = Instance::load(&record_path(&handle.home, &id)).ok()??;
        Some([other.subnets.sandbox, other.subnets.egress])
    });
    let taken: Vec<_> = others.flatten().chain(host::routes::routes()).chain(taken.iter().copied()).collect();
    handle.instance.subnets = Subnets::allocate(pool, &taken, &handle.instance.identity.name)?;
    handle.save()
}
