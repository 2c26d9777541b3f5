//! Comes back to the sandboxes that have gone on in a cluster while this machine was off.

use anyhow::Result;

use super::supervisor::Supervisor;
use super::{keeper, teardown};
use crate::engine::{Cluster, at_once};
use crate::instance::task::Task;
use crate::instance::{Instance, registry};
use crate::store::Home;
use crate::ui;

/// Each takes two processes and as many connections.
const AT_A_TIME: usize = 16;

/// Afterwards their records here are as current as the cluster lets them be.
pub fn rejoin(home: &Home) {
    if !Cluster::is_known_to(home) {
        return;
    }
    Cluster::sweep(home.path());
    // Here a container ends with its supervisor. A pod would hold its place in the cluster until the next start.
    let all =
        registry::ids(home).filter_map(|id| registry::load(home, &id).ok()?).filter(|it| it.record.cluster.is_some());
    let (mut left, others): (Vec<_>, Vec<_>) = all.partition(Instance::goes_on);
    others.iter().filter(|it| it.phase().is_live()).for_each(|instance| teardown::sweep_one(home, instance.id()));
    // Another command must not read what this one is still fetching.
    let _only_one = home.lock("rejoin");
    left.retain(|it| it.goes_on() && (!it.is_looked_after() || Task::is_unkept(it)));
    for instances in left.chunks(AT_A_TIME) {
        at_once(instances, |instance| {
            let failure =
                |error: anyhow::Error| error.context(format!("cannot come back to the sandbox {}", instance.id()));
            rejoin_one(instance).unwrap_or_else(|error| ui::warn_of(&failure(error)))
        });
    }
}

/// The task comes first: a supervisor that finds the pod gone ends the sandbox.
fn rejoin_one(instance: &Instance) -> Result<()> {
    let lease = registry::try_lease(&instance.home, instance.id())?;
    let keep = |claim| keeper::spawn(instance, claim, None, false).map(drop);
    let kept = Task::take_up(instance).and_then(|claim| claim.map_or(Ok(()), keep));
    let Some(lease) = lease else { return kept };
    let supervisor = Supervisor::spawn(&mut instance.clone(), &lease)?;
    drop(lease);
    if supervisor.watch(instance, Cluster::loose_lines()?).is_err() {
        supervisor.dismiss();
    }
    kept
}
