//! The start sequence, for a new sandbox and for a kept one that was halted.

use anyhow::Result;
use hole_compiler::bind::{self, Binding, HostFacts, Launch, Stage, Subnets};
use hole_compiler::compose::{AGENT, SIDECAR};

use super::request::{Inputs, survey};
use super::supervisor::Supervisor;
use super::{Handle, Instance, Request, attach, hooks, kept, launch, notices, registry, teardown};
use crate::command::Exit;
use crate::engine::{Engine, Object};
use crate::host;
use crate::part::{self, PARTS, Started};
use crate::project::{Project, SandboxArgs};
use crate::store::{self, Home, Lock};
use crate::ui::{self, log};

/// Another hole home, or another program, may take a subnet between the look and the grab.
const SUBNET_TRIES: usize = 8;

/// A sandbox that is ready for its agent.
pub struct Session {
    pub(super) handle: Handle,
    pub(super) command: Vec<String>,
    /// Only a single run has one: a kept sandbox does not end with this process.
    pub(super) ownership: Option<Ownership>,
}

pub(super) struct Ownership {
    pub owner: Lock,
    pub supervisor: Supervisor,
}

impl Session {
    pub fn id(&self) -> &str {
        self.handle.id()
    }

    /// Runs the agent to its end, and ends a sandbox that is not kept.
    pub fn run(self) -> Result<Exit> {
        let outcome = attach::enter(&self.handle, &self.command);
        if self.ownership.is_some() {
            // What the agent left running must not change files after they were listed.
            let writers = [AGENT, SIDECAR].map(|service| self.handle.container(service));
            self.handle.engine.freeze(&self.handle.filter(), &writers).unwrap_or_else(log::debug);
        }
        for part in PARTS {
            part.finished(&self.handle).unwrap_or_else(|error| ui::warn_of(&error));
        }
        match self.ownership {
            // A person gets the prompt back at once. A script may count on everything being gone.
            Some(_) if attach::has_terminal() && self.handle.is_supervised() => {}
            Some(ownership) => ownership.end(&self.handle),
            None => {}
        }
        outcome
    }
}

impl Ownership {
    /// Has the supervisor tear the sandbox down, and does here what that could not do.
    fn end(self, handle: &Handle) {
        drop(self.owner);
        self.supervisor.dismiss();
        teardown::finish(handle).unwrap_or_else(|error| {
            ui::warn_of(&error.context("the sandbox could not be torn down; the next start tries again"));
        });
    }
}

/// Makes a new sandbox. `source` is a sandbox whose repository it starts from.
pub fn create(
    home: &Home,
    project: &Project,
    args: SandboxArgs,
    request: &Request,
    source: Option<&Handle>,
) -> Result<Session> {
    let engine = Engine::detect()?;
    let id = request.name.as_ref().map_or_else(host::random_hex::<4>, |name| Ok(name.to_string()))?;
    let instance = Instance { args, ..Instance::new(home, project, request, engine.kind, &id)? };
    let handle = Handle { home: home.clone(), engine, instance };
    let owner = registry::add(&handle)?;
    start(handle, owner, project, request, source)
}

pub(super) fn start(
    mut handle: Handle,
    owner: Lock,
    project: &Project,
    request: &Request,
    source: Option<&Handle>,
) -> Result<Session> {
    let supervisor = begin(&handle).and_then(|()| Supervisor::spawn(&handle));
    let supervisor = supervisor.inspect_err(|_| drop(teardown::end(&handle)))?;
    let mut ownership = Ownership { owner, supervisor };
    match bring_up(&mut handle, &mut ownership, project, request, source) {
        Ok(command) => {
            let ownership = (!handle.instance.kept).then_some(ownership);
            Ok(Session { handle, command, ownership })
        }
        Err(error) => {
            ownership.end(&handle);
            Err(error)
        }
    }
}

fn begin(handle: &Handle) -> Result<()> {
    notices::clear(handle)?;
    store::remove(&handle.folder().join(super::instance::STOP))?;
    store::write_derived(&handle.folder().join(teardown::UNHALTED), "", 0o600)
}

/// Gives the agent's command.
fn bring_up(
    handle: &mut Handle,
    ownership: &mut Ownership,
    project: &Project,
    request: &Request,
    source: Option<&Handle>,
) -> Result<Vec<String>> {
    let home = handle.home.clone();
    let inputs = |instance: &Instance| Inputs::new(&home, instance, &project.bundle, &project.variables, request);
    let (is_new, pool) = (!handle.instance.has_run, Subnets::pool(project.bundle.sandbox()));
    if is_new {
        registry::assign_subnets(handle, pool, &[])?;
    }
    launch::write_bundle(&project.bundle, &handle.bundle_folder())?;
    hooks::set_up_host(handle, &inputs(&handle.instance).binding())?;
    if let Some(source) = source {
        part::workspace::inherit(source, handle)?;
    }
    let facts = gather(handle, &inputs(&handle.instance).binding())?;
    let mut launch = bind::bind(&inputs(&handle.instance).binding(), &facts)?;
    ui::warnings(&launch.warnings);
    launch.banner.iter().for_each(|line| ui::say(format_args!("hole: {}", ui::printable(line))));
    launch::build_images(&home, &handle.engine, &project.bundle, &launch.images, request.rebuild)?;
    if let Some(image) = &project.bundle.sandbox().config.container.image
        && (request.rebuild || !handle.engine.has_images(&[image.as_str()])?)
    {
        handle.engine.pull(image.as_str())?;
    }
    launch::make_host_files(&launch)?;

    if is_new {
        let (mut taken, mut retries) = (Vec::new(), 1..SUBNET_TRIES);
        while let Err(error) = launch::up(handle, &launch, &[], &ownership.owner) {
            if !Engine::is_subnet_conflict(&error) || retries.next().is_none() {
                return Err(error);
            }
            [Object::Container, Object::Network]
                .iter()
                .try_for_each(|it| handle.engine.remove(*it, &handle.filter()))?;
            taken.extend([handle.instance.subnets.sandbox, handle.instance.subnets.egress]);
            taken.extend(handle.engine.subnets()?);
            registry::assign_subnets(handle, pool, &taken)?;
            launch = bind::bind(&inputs(&handle.instance).binding(), &facts)?;
            launch::make_host_files(&launch)?;
        }
        if handle.instance.kept {
            kept::remember_containers(handle, &launch)?;
        }
        launch::deliver(handle, launch::of_stage(&launch, Stage::Seal))?;
    } else {
        kept::up_behind_the_filter(handle, &mut launch, &ownership.owner)?;
        launch::deliver(handle, launch::of_stage(&launch, Stage::Seal).filter(|it| it.service == AGENT))?;
    }

    handle.instance.workdir = launch.workdir.clone();
    handle.instance.layout = launch.layout.clone();
    let inputs = inputs(&handle.instance);
    after_sealing(handle, &Started { binding: &inputs.binding(), facts: &facts, launch: &launch })?;
    handle.save()?;
    ownership.supervisor.watch(handle)?;
    hooks::prestart(handle, &launch.prestart)?;
    if handle.instance.kept {
        handle.instance.has_run = true;
        handle.save()?;
        ownership.supervisor.keep()?;
    }
    let Launch { command, .. } = launch;
    Ok(command)
}

/// The facts for `bind`, with all that the parts had to do first.
pub(super) fn gather(handle: &Handle, binding: &Binding) -> Result<HostFacts> {
    let mut facts = survey(&handle.home, binding)?;
    PARTS.iter().try_for_each(|part| part.prepare(handle, binding, &mut facts))?;
    Ok(facts)
}

pub(super) fn after_sealing(handle: &Handle, started: &Started) -> Result<()> {
    PARTS.iter().try_for_each(|part| part.sealed(handle, started))?;
    launch::deliver(handle, launch::of_stage(started.launch, Stage::Sealed))?;
    PARTS.iter().try_for_each(|part| part.started(handle, started))
}
