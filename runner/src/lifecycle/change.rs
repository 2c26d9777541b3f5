//! Changes a sandbox that has not ended. A change that fails half way leaves a filter that nobody reviewed, so the
//! sandbox is halted then.
//!
//! A change of the allow-list is written down before anything else, and crossed out when it is in force. So it is taken
//! up by a start that is under way, and by the supervisor if `hole allow` dies.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hole_compiler::bind::{self, HostFacts, Transition};
use hole_compiler::bundle::Bundle;
use hole_compiler::delivery::Delivery;
use hole_compiler::model::egress::Change;
use hole_compiler::review::policy::refuse;
use hole_compiler::spec::Start;
use serde::{Deserialize, Serialize};

use super::Wish;
use super::binding::{BindingParts, gather};
use super::host_files::stage_bundle;
use crate::engine::at_once;
use crate::features::network::Network;
use crate::features::{Bound, FEATURES, Feature};
use crate::instance::{Instance, Life, Phase, Record};
use crate::project::PolicyArgs;
use crate::store::{self, Batch, Stored};
use crate::ui;

#[derive(Default, Serialize, Deserialize)]
struct Pending {
    changes: Vec<Change>,
}

impl Stored for Pending {
    const WHAT: &'static str = "list of pending changes";
    const REPAIR: &'static str = "stop the sandbox with `hole stop`, and start it again";
}

fn pending_path(instance: &Instance) -> PathBuf {
    instance.folder().join("pending.json")
}

pub(super) fn has_pending(instance: &Instance) -> bool {
    pending_path(instance).exists()
}

pub(super) fn forget_pending(life: &Life) -> Result<()> {
    store::remove(&pending_path(&life.instance))
}

fn with_pending(instance: &Instance, bundle: &Bundle) -> Result<Option<Bundle>> {
    let Some(Pending { changes }) = Pending::load(&pending_path(instance))? else { return Ok(None) };
    Ok(Some(changes.iter().try_fold(bundle.clone(), |bundle, change| change.applied_to(&bundle))?))
}

/// For a start: the bundle with what was allowed or removed meanwhile, written to the sandbox's folder.
pub(super) fn take_pending(life: &Life, bundle: &Bundle) -> Result<Option<Bundle>> {
    let Some(changed) = with_pending(&life.instance, bundle)? else { return Ok(None) };
    Batch::of(|batch| stage_bundle(&changed, &life.instance.bundle_folder(), batch))?;
    forget_pending(life).map(|()| Some(changed))
}

/// For the supervisor: does what a `hole allow` left undone.
pub(super) fn finish_pending(life: &Life) -> Result<()> {
    let Some(bundle) = with_pending(&life.instance, &life.instance.bundle()?)? else { return Ok(()) };
    let deliveries = gateway_deliveries(&life.instance, &bundle)?;
    Batch::of(|batch| stage_files(&life.instance, &bundle, batch))?;
    deliver(&life.instance, &deliveries).and_then(|()| forget_pending(life))
}

/// What one change of the allow-list means for one sandbox, which stays locked.
pub struct Planned {
    pub life: Life,
    /// `None` for a sandbox that is starting, and takes the change up itself.
    pub result: Option<Bundle>,
    pub is_changed: bool,
    deliveries: BTreeMap<String, Delivery>,
}

impl Planned {
    /// A sandbox from which an entry cannot be taken is halted.
    pub fn new(life: Life, change: &Change, policy: &PolicyArgs) -> Result<Self> {
        if let Change::Add(entry) = change {
            refuse(&life.instance.breaches_by(entry, policy)?)?;
        }
        if life.instance.phase() == Phase::Starting {
            return Ok(Self { life, result: None, is_changed: true, deliveries: BTreeMap::new() });
        }
        let (instance, is_removal) = (&life.instance, matches!(change, Change::Remove { .. }));
        let plan = || {
            let old = instance.bundle()?;
            let new = change.applied_to(&with_pending(instance, &old)?.unwrap_or_else(|| old.clone()))?;
            let is_changed = new.digest() != old.digest();
            if instance.record.revision != hole_compiler::REVISION {
                ensure!(!is_changed, needs_restart(instance, "since another version of hole started it, any change"));
                return Ok((new, false, BTreeMap::new()));
            }
            let stays = is_removal || bind::transition(&old, &new, &instance.record.user) == Transition::InPlace;
            ensure!(
                stays,
                needs_restart(instance, &format!("as {} also decides which containers it has, this", change.entry()))
            );
            let deliveries = gateway_deliveries(instance, &new)?;
            Ok((new, is_changed, deliveries))
        };
        match plan() {
            Ok((new, is_changed, deliveries)) => Ok(Self { life, result: Some(new), is_changed, deliveries }),
            Err(error) if is_removal => {
                life.abort(&format!("{} could not be taken from its allow-list while it ran", change.entry()));
                Err(error.context("it is halted instead"))
            }
            Err(error) => Err(error),
        }
    }

    fn has_work(&self) -> bool {
        self.result.is_none() || !self.deliveries.is_empty()
    }

    pub fn stage(&self, change: &Change, batch: &mut Batch) -> Result<()> {
        let instance = &self.life.instance;
        if self.has_work() {
            let mut pending = Pending::load(&pending_path(instance))?.unwrap_or_default();
            pending.changes.push(change.clone());
            batch.add_derived(&pending_path(instance), &pending.to_bytes()?, 0o600)?;
            self.result.iter().try_for_each(|bundle| stage_files(instance, bundle, batch))?;
        }
        Ok(())
    }

    /// Once the batch is committed.
    pub fn put_in_force(&self) -> Result<()> {
        if self.deliveries.is_empty() {
            return Ok(());
        }
        let (instance, id) = (&self.life.instance, self.life.instance.id());
        let waits = format!("the sandbox {id} goes on with its old list, and gets the change when its cluster answers");
        instance.engine.require_reach().context(waits)?;
        let delivered = fail_closed(&self.life, || deliver(instance, &self.deliveries));
        delivered.with_context(|| format!("the sandbox {id} was halted"))?;
        forget_pending(&self.life)
    }
}

/// The gateway keeps the secrets that it has; this process may have other values, or none.
fn gateway_deliveries(instance: &Instance, bundle: &Bundle) -> Result<BTreeMap<String, Delivery>> {
    let (parts, mut facts) = (BindingParts::without_variables(instance, bundle), HostFacts::default());
    Network.survey(&instance.home, &parts.binding(), &mut facts)?;
    Ok(bind::bind_gateway(&parts.binding(), &facts.network)?)
}

fn stage_files(instance: &Instance, bundle: &Bundle, batch: &mut Batch) -> Result<()> {
    stage_bundle(bundle, &instance.bundle_folder(), batch)?;
    Record { digest: bundle.digest().to_owned(), ..instance.record.clone() }.stage_in(&instance.home, batch)
}

/// Moves a running sandbox to all of today's settings and variables, and gives the agent's command. `next` has the
/// record that it gets.
pub(super) fn move_to(life: &Life, next: &Instance, wish: &Wish) -> Result<Vec<String>> {
    next.engine.require_reach()?;
    let parts = BindingParts::new(next, &wish.project.bundle, wish);
    let binding = parts.binding();
    let facts = gather(next, &binding)?;
    let deployment = bind::bind(&binding, &facts)?;
    ensure!(deployment.layout == next.record.layout, needs_restart(next, "mounting other folders"));
    let (mut files, mut record) = (Batch::default(), Batch::default());
    stage_bundle(binding.bundle, &next.bundle_folder(), &mut files)?;
    next.record.stage_in(&next.home, &mut record)?;
    // If this process dies, the next entry finds that no settings are known to be in force.
    Record { digest: String::new(), ..life.instance.record.clone() }.save_in(&next.home)?;
    fail_closed(life, || {
        let bound = Bound { binding: &binding, facts: &facts, deployment: &deployment };
        files.commit().and_then(|()| forget_pending(life))?;
        FEATURES.iter().try_for_each(|feature| feature.bound(next, &bound))?;
        for start in [Start::AtOnce, Start::BehindFilter] {
            deliver(
                next,
                deployment.spec.starting(start).filter_map(|(name, _)| deployment.deliveries.get_key_value(name)),
            )?;
        }
        FEATURES.iter().try_for_each(|feature| feature.started(next, &bound))?;
        record.commit()
    })?;
    Ok(deployment.command)
}

fn deliver<'a>(instance: &Instance, deliveries: impl IntoIterator<Item = (&'a String, &'a Delivery)>) -> Result<()> {
    let one = |(name, delivery): (&String, &Delivery)| {
        let delivered = instance.engine.deliver(instance.container(name), delivery);
        delivered.with_context(|| format!("the sandbox's {name} container did not take the change"))
    };
    at_once(deliveries, one).into_iter().collect()
}

pub(super) fn fail_closed(life: &Life, change: impl FnOnce() -> Result<()>) -> Result<()> {
    change().inspect_err(|_| life.abort("a change to its settings could not be applied"))
}

pub(super) fn needs_restart(instance: &Instance, what: &str) -> anyhow::Error {
    ui::hint(
        format_args!("the sandbox {} is running, and {what} needs a restart", instance.id()),
        instance.how_to_restart(),
    )
}
