//! The egress network that the single runs of one hole home share. Docker makes and removes networks one at a time,
//! and slowly, so this one is made at its first use and stays until `hole destroy`.
//!
//! Nothing depends on it: a start that cannot have it makes an egress network of its own.

use anyhow::Result;
use hole_compiler::bind::{Site, Subnets, label};
use hole_compiler::spec::Net;
use ipnet::Ipv4Net;

use crate::engine::Filter;
use crate::host;
use crate::instance::Instance;
use crate::ui::log;

fn is_wanted(Instance { record, .. }: &Instance, pool: Ipv4Net) -> bool {
    !record.subnets.is_egress_shared && Subnets::may_share(pool, record.engine, record.kept, host::filters_bridges())
}

fn find(instance: &Instance) -> Result<Vec<Ipv4Net>> {
    instance.engine.subnets_of(&Filter::home(&instance.home).and(label::ROLE, Net::Egress.key()))
}

/// Puts the sandbox on the one of its pool. `false` if there is none, or it is not to have one.
pub(super) fn join(instance: &mut Instance, pool: Ipv4Net) -> bool {
    let found = is_wanted(instance, pool).then(|| find(instance).inspect_err(|it| log::debug(it)).ok()).flatten();
    let egress = found.into_iter().flatten().filter(|subnet| pool.contains(subnet)).min();
    egress.map(|egress| instance.record.subnets = instance.record.subnets.sharing(egress)).is_some()
}

/// Like `join`, and if there is none, it is made on the sandbox's own egress subnet.
pub(super) fn provide(instance: &mut Instance, pool: Ipv4Net) -> Result<bool> {
    if !is_wanted(instance, pool) {
        return Ok(false);
    }
    let _only_maker = instance.home.lock("egress")?;
    if join(instance, pool) {
        return Ok(true);
    }
    instance.engine.remove_egress_of_deleted_homes().unwrap_or_else(log::debug);
    let subnets = instance.record.subnets.sharing(instance.record.subnets.egress);
    let made = instance.engine.create_network(&Site { subnets, ..instance.site() }, Net::Egress);
    Ok(made.map(|()| instance.record.subnets = subnets).inspect_err(|it| log::debug(it)).is_ok())
}

/// `docker network prune` takes it at any moment at which no container runs on it.
pub(super) fn has_gone(instance: &Instance) -> bool {
    let subnets = instance.record.subnets;
    subnets.is_egress_shared && find(instance).is_ok_and(|found| !found.contains(&subnets.egress))
}
