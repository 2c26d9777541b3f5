//! The start sequence, for a new sandbox and for a kept one that was halted.

use anyhow::Result;
use hole_compiler::bind::{self, Deployment, HostFacts, Subnets};
use hole_compiler::bundle::Bundle;
use hole_compiler::spec::AGENT;

use super::binding::{BindingParts, gather};
use super::session::{Session, SingleRun, dismiss};
use super::supervisor::Supervisor;
use super::{Wish, change, guard, hooks, host_files, images, resume, shared_egress, teardown};
use crate::engine::{Engine, Lines, Object};
use crate::features::{self, Bound, FEATURES};
use crate::instance::{Instance, Lease, Life, Phase, notices, registry};
use crate::store::Batch;
use crate::ui;

/// Another hole home, or another program, may take a subnet between the look and the grab.
const SUBNET_TRIES: usize = 8;

/// Takes a sandbox from `Starting` to `Running`, or tears it down.
pub(super) fn start(mut instance: Instance, lease: Lease, wish: &Wish, source: Option<&Instance>) -> Result<Session> {
    let supervisor =
        Supervisor::spawn(&mut instance, &lease).inspect_err(|_| drop(teardown::end(&lease, &instance)))?;
    match bring_up(&mut instance, &supervisor, wish, source) {
        Ok(command) => {
            let run = SingleRun { supervisor, has_sidecar: wish.project.bundle.sandbox().docker.is_some() };
            Ok(Session { single_run: (!instance.record.kept).then_some(run), instance, command })
        }
        Err(error) => {
            // Whatever failed under a `hole stop` did so because of it.
            let error = if instance.halt_reason().is_some() { instance.loss() } else { error };
            let _ = lock(&instance).and_then(|life| life.end(""));
            drop(lease);
            dismiss(&instance, supervisor);
            Err(error)
        }
    }
}

fn lock(instance: &Instance) -> Result<Life> {
    instance.lock()?.filter(|life| life.instance.phase().is_live()).ok_or_else(|| instance.loss())
}

/// Gives the agent's command.
fn bring_up(
    instance: &mut Instance,
    supervisor: &Supervisor,
    wish: &Wish,
    source: Option<&Instance>,
) -> Result<Vec<String>> {
    let mut bundle = wish.project.bundle.clone();
    notices::reserve(instance)?;
    Batch::of(|batch| host_files::stage_bundle(&bundle, &instance.bundle_folder(), batch))?;
    hooks::set_up_host(instance, &BindingParts::new(instance, &bundle, wish).binding())?;
    if let Some(source) = source {
        features::workspace::inherit(source, instance)?;
    }
    let facts = gather(instance, &BindingParts::new(instance, &bundle, wish).binding())?;
    let (deployment, lines) = deploy(instance, &mut bundle, &facts, wish)?;

    supervisor.watch(instance, lines)?;
    let parts = BindingParts::new(instance, &bundle, wish);
    let bound = Bound { binding: &parts.binding(), facts: &facts, deployment: &deployment };
    FEATURES.iter().try_for_each(|feature| feature.started(instance, &bound))?;
    hooks::prestart(instance, &deployment.prestart)?;

    let mut life = lock(instance)?;
    if instance.record.kept && !instance.record.has_run {
        life.instance.record.has_run = true;
        life.instance.record.save_in(&instance.home)?;
    }
    life.enter(Phase::Running)?;
    *instance = life.instance;
    Ok(deployment.command)
}

/// Binds the bundle and starts its containers, with the filter in force. That is done again if `hole allow` has changed
/// the allow-list meanwhile, or if the sandbox gets other subnets.
fn deploy(instance: &mut Instance, bundle: &mut Bundle, facts: &HostFacts, wish: &Wish) -> Result<(Deployment, Lines)> {
    let (mut is_first, mut taken) = (true, Vec::new());
    let pool = Subnets::pool(bundle.sandbox());
    shared_egress::join(instance, pool);
    loop {
        let parts = BindingParts::new(instance, bundle, wish);
        let mut deployment = bind::bind(&parts.binding(), facts)?;
        if is_first {
            ui::warnings(&deployment.warnings);
        }
        let remains = resume::Remains::of(instance)?;
        if is_first {
            remains.warn_of_loss(instance)?;
        }
        images::provide_images(
            &instance.home,
            &instance.engine.builder(),
            wish.project,
            &deployment,
            wish.request.rebuild && is_first,
            remains.has_files(),
        )?;
        is_first = false;
        // Only now, since a start that `bind` refuses makes nothing; and not after a try that has failed.
        if taken.is_empty() && shared_egress::provide(instance, pool)? {
            continue;
        }
        host_files::make_host_files(&deployment)?;
        guard::link_guard(&instance.home, &instance.engine, deployment.site.guard_folder().as_ref())?;
        let bound = Bound { binding: &parts.binding(), facts, deployment: &deployment };
        FEATURES.iter().try_for_each(|feature| feature.bound(instance, &bound))?;
        let present = if instance.record.kept { remains.reuse(instance, &mut deployment)? } else { Vec::new() };

        let life = lock(instance)?;
        if let Some(changed) = change::take_pending(&life, bundle)? {
            instance.record.digest = changed.digest().to_owned();
            *bundle = changed;
            continue;
        }
        // A container that is used again holds the only copy of its files.
        let is_movable = taken.len() < SUBNET_TRIES && !present.contains(&instance.container(AGENT));
        match instance.engine.deploy(&deployment, &present) {
            Err(error) if is_movable && (Engine::is_fault_of_networks(&error) || shared_egress::has_gone(instance)) => {
                drop(life);
                taken.push(instance.record.subnets);
                move_to_free_subnets(instance, bundle, &taken)?;
            }
            lines => {
                let lines = lines.map_err(|error| guard::explain_failure(error, &instance.home, &instance.engine));
                let lines = lines.map_err(features::files::explain_failure)?;
                instance.record.layout = deployment.layout.clone();
                instance.record.save_in(&instance.home)?;
                return life.enter(Phase::Preparing).map(|()| (deployment, lines));
            }
        }
    }
}

fn move_to_free_subnets(instance: &mut Instance, bundle: &Bundle, tried: &[Subnets]) -> Result<()> {
    [Object::Container, Object::Network].iter().try_for_each(|it| instance.engine.remove(*it, &instance.filter()))?;
    let mut taken = instance.engine.subnets()?;
    taken.extend(tried.iter().flat_map(|it| [it.sandbox, it.egress]));
    let sandboxes = instance.home.lock_sandboxes()?;
    instance.record.subnets = registry::free_subnets(&sandboxes, instance, Subnets::pool(bundle.sandbox()), &taken)?;
    instance.record.save_in(&instance.home)
}
