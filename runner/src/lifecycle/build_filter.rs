//! The gateway that a build with `build.allow` runs behind. It is a sandbox with no agent, and stays `Starting`, so
//! that it is swept up like any other and takes no live change.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use hole_compiler::bind::network::exchange_folder;
use hole_compiler::bind::{self, Identity, Subnets};
use hole_compiler::bundle::Bundle;
use hole_compiler::delivery::Route;
use hole_compiler::spec::on_demand;
use hole_compiler::verdict;

use super::binding::BindingParts;
use super::supervisor::Supervisor;
use super::{guard, host_files};
use crate::engine::{BuildNetwork, Engine, Lines, Object, Streams};
use crate::features::Feature;
use crate::features::network::{self, Network, record, report};
use crate::instance::{Instance, Record, registry};
use crate::project::Project;
use crate::store::{Batch, Home};
use crate::{host, ui};

const SUBNET_TRIES: usize = 8;

/// Runs `build` behind the filter, and tells what that refused. The engine must have the gateway's image.
pub(super) fn behind(
    home: &Home,
    engine: &Engine,
    project: &Project,
    build: impl FnOnce(&BuildNetwork) -> Result<()>,
) -> Result<()> {
    // Not the project's own path: what a build asks for is nothing for `hole learn` to allow a sandbox.
    let place = project.dir.join(".hole/build");
    let identity = Identity::new(&format!("build-{}", host::random_hex::<4>()?), host::text(&place)?, home.as_str());
    let bare = Record::bare(identity, false, engine, project.agent.clone())?;
    let mut instance = Instance::new(home, Record { user: engine.user()?, ..bare });
    let sandboxes = home.lock_sandboxes()?;
    instance.record.subnets =
        registry::free_subnets(&sandboxes, &instance, Subnets::pool(project.bundle.sandbox()), &[])?;
    let lease = registry::add(&sandboxes, &instance)?.context("the build's name is taken")?;
    drop(sandboxes);
    let supervisor = Supervisor::spawn(&mut instance, &lease)?;

    let built = start(&mut instance, project).context("cannot start the filter for build.allow").and_then(
        |(network, _lines)| {
            let built = build(&network);
            let verdicts =
                record::Record::new(record::folder_of(&instance)).read().inspect_err(ui::warn_of).unwrap_or_default();
            let advice = |entry: &_| format!("add \"{entry}\" to build.allow");
            report::refusals("the gateway refused the build", instance.id(), &verdict::refusals(&verdicts), advice);
            built
        },
    );
    let _ = instance.lock().and_then(|life| life.map(|life| life.end("")).transpose());
    drop(lease);
    supervisor.dismiss();
    built
}

/// The guards end when the lines are dropped.
fn start(instance: &mut Instance, project: &Project) -> Result<(BuildNetwork, Lines)> {
    let bundle = with_sources(instance, project)?;
    Batch::of(|batch| host_files::stage_bundle(&bundle, &instance.bundle_folder(), batch))?;
    let (home, engine, mut taken) = (instance.home.clone(), instance.engine.clone(), Vec::new());
    for tries in 1.. {
        let parts = BindingParts::of_project(instance, &bundle, project);
        let (binding, mut facts) = (parts.binding(), Default::default());
        Network.survey(&home, &binding, &mut facts)?;
        network::equip(&binding, &mut facts.network)?;
        let deployment = bind::build::filter(&binding, &facts.network)?;
        host_files::make_host_files(&deployment)?;
        guard::link_guard(&home, &engine, deployment.site.guard_folder().as_ref())?;
        if let Some(proxy) = facts.network.proxy.filter(|it| it.route == Route::Relay) {
            network::proxy::relay(exchange_folder(binding.folder).as_ref(), Arc::new(Mutex::new(proxy.addresses)))?;
        }
        match engine.deploy(&deployment, &[]) {
            Err(error) if tries < SUBNET_TRIES && Engine::is_fault_of_networks(&error) => {}
            lines => {
                let (lines, resolver) = (lines?, bind::build::resolver(&deployment));
                return Ok((engine.network_of(&instance.container(bind::build::BUILD_NETLOCK), resolver)?, lines));
            }
        }
        [Object::Container, Object::Network].iter().try_for_each(|it| engine.remove(*it, &instance.filter()))?;
        taken.extend([engine.subnets()?, vec![binding.subnets.sandbox, binding.subnets.egress]].concat());
        let sandboxes = home.lock_sandboxes()?;
        instance.record.subnets =
            registry::free_subnets(&sandboxes, instance, Subnets::pool(bundle.sandbox()), &taken)?;
        instance.record.save_in(&home)?;
    }
    unreachable!("the last try returns")
}

/// The filter's bundle, with the package sources that the build's base images name.
fn with_sources(instance: &Instance, project: &Project) -> Result<Bundle> {
    let (engine, sandbox, mut sources) = (&instance.engine, project.bundle.sandbox(), Vec::new());
    for image in sandbox.build_bases().into_iter().map(|image| sandbox.pinned(image)) {
        if !engine.has_image(&image)? {
            engine.pull(&image)?;
        }
        let lister = on_demand::source_lister(&image);
        let listing =
            Streams::capture(None, |streams| engine.run(&instance.site(), on_demand::PROBE, &lister, streams));
        sources.extend(bind::build::package_sources(
            &listing.with_context(|| format!("cannot list the package sources of {image}"))?,
        ));
    }
    Ok(project.bundle.for_build(sources)?)
}
