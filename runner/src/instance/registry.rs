//! The sandboxes of one hole home: adding one, finding them, and forgetting one.

use std::fs;
use std::path::Path;

use anyhow::Result;
use hole_compiler::bind::{Identity, Subnets, label};
use hole_compiler::value::Name;
use ipnet::Ipv4Net;
use itertools::Itertools;

use super::{Instance, Lease, Record, folders, notices, record};
use crate::engine::{Engine, Filter, Object};
use crate::store::{self, Home, HomeLock, Stored};
use crate::{host, ui};

/// Every sandbox, oldest first. One whose record cannot be read is warned about and left out.
pub fn all(home: &Home) -> Vec<Instance> {
    let warn = |error| ui::warn_of(&error);
    ids(home).filter_map(|id| load(home, &id).map_err(warn).ok()?).sorted_by_key(|it| it.record.started).collect()
}

/// The same, and those that `find_or_salvage` can stand in for.
pub fn all_with_salvaged(home: &Home) -> Vec<Instance> {
    ids(home).filter_map(|id| find_or_salvage(home, &id).inspect_err(ui::warn_of).ok()).collect()
}

/// Of all that have a record or a folder.
pub fn ids(home: &Home) -> impl Iterator<Item = String> + use<> {
    let records = names_in(&home.join("instances")).filter_map(|file| Some(file.strip_suffix(".json")?.to_owned()));
    let with_folder = [true, false].map(|kept| names_in(&folders(home, kept))).into_iter().flatten();
    records.chain(with_folder).filter(|id| id.parse::<Name>().is_ok()).sorted().dedup()
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}

/// Fails if a later hole made one of the sandboxes.
pub fn refuse_newer(home: &Home) -> Result<()> {
    ids(home).try_for_each(|id| Record::refuse_newer(&record::path(home, &id)))
}

/// The sandbox with this name or id.
pub fn find(home: &Home, name: &str) -> Result<Instance> {
    load(home, name)?
        .ok_or_else(|| ui::hint(format_args!("there is no sandbox {name}"), "`hole list` shows the sandboxes"))
}

pub fn load(home: &Home, id: &str) -> Result<Option<Instance>> {
    let record = if id.parse::<Name>().is_ok() { Record::read(home, id)? } else { None };
    Ok(record.map(|record| Instance::new(home, record)))
}

/// Like `find`. If the record is damaged or lost, what the engine's labels tell is enough to halt the sandbox, to get
/// its work out and to remove it.
pub fn find_or_salvage(home: &Home, id: &str) -> Result<Instance> {
    let error = match find(home, id) {
        Err(error) if ids(home).contains(id) && !Record::is_newer(&record::path(home, id)) => error,
        found => return found,
    };
    ui::log::debug(error);
    let engine = Engine::of_folder(&folders(home, true).join(id))?;
    let networks = engine.list(Object::Network, &Filter::home(home).and(label::INSTANCE, id))?;
    let volumes = engine.list(Object::Volume, &Filter::home(home).and(label::INSTANCE, id))?;
    let project = volumes.iter().chain(&networks).find_map(|it| it.labels.get(label::PROJECT));
    let identity = Identity::new(id, project.map_or("/", String::as_str), home.as_str());
    let record = Record::bare(identity, !folders(home, false).join(id).exists(), &engine, id.parse()?)?;
    Ok(Instance::new(home, Record { has_run: true, revision: 0, ..record }))
}

/// Records a new sandbox, which is then starting. `None` if its name is taken.
pub fn add(_: &HomeLock, instance: &Instance) -> Result<Option<Lease>> {
    if ids(&instance.home).contains(instance.id()) {
        return Ok(None);
    }
    // It gets its name only with its lease held, or it would be taken for abandoned.
    let unnamed = folders(&instance.home, instance.record.kept).join(".new");
    let add = || {
        store::remove(&unnamed).and_then(|()| store::create_folder(&unnamed))?;
        let lease = Lease::first(&unnamed)?;
        fs::rename(&unnamed, instance.folder())?;
        notices::reserve(instance)?;
        instance.record.save_in(&instance.home).map(|()| Some(lease))
    };
    add().inspect_err(|_| drop(store::remove(&unnamed).and(store::remove(&instance.folder()))))
}

/// The lease of the sandbox with this id, unless somebody looks after it or it has gone.
pub fn try_lease(home: &Home, id: &str) -> Result<Option<Lease>> {
    if let Some(folder) = [true, false].map(|kept| folders(home, kept).join(id)).iter().find(|it| it.is_dir()) {
        return Lease::try_in(folder);
    }
    let _home = home.lock_sandboxes()?;
    let kept = match Record::read(home, id) {
        Ok(None) => return Ok(None),
        stored => stored.ok().flatten().is_none_or(|record| record.kept),
    };
    store::create_folder(&folders(home, kept).join(id))?;
    Lease::try_in(&folders(home, kept).join(id))
}

/// The folder is moved away first, so that nobody who waits for the sandbox makes a file in it.
pub fn forget(_: &Lease, instance: &Instance) -> Result<()> {
    let _home = instance.home.lock_sandboxes()?;
    let gone = folders(&instance.home, instance.record.kept).join(".gone");
    let folder = if store::remove(&gone).is_ok() && fs::rename(instance.folder(), &gone).is_ok() {
        gone
    } else {
        instance.folder()
    };
    store::remove(&record::path(&instance.home, instance.id())).and(store::remove(&folder))
}

/// Two subnets that no other sandbox, no route of the host and nothing in `taken` overlaps.
pub fn free_subnets(_: &HomeLock, instance: &Instance, pool: Ipv4Net, taken: &[Ipv4Net]) -> Result<Subnets> {
    // A pod's networks are inside of it.
    if instance.record.cluster.is_some() {
        return Ok(Subnets::first(pool));
    }
    let others = ids(&instance.home).filter(|id| id != instance.id()).filter_map(|id| {
        let other = Record::read(&instance.home, &id).ok()?.filter(|other| other.cluster.is_none())?;
        Some([other.subnets.sandbox, other.subnets.egress])
    });
    let taken: Vec<_> = others.flatten().chain(host::routes()).chain(taken.iter().copied()).collect();
    Ok(Subnets::allocate(pool, &taken, &instance.record.identity.name)?)
}
