//! What `apply` does with a name: it makes the sandbox, starts it again, or enters it under today's settings.
//!
//! Each gives `None` if another command came in between. Nothing was done then, and the caller begins again.

use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use hole_compiler::bind::{self, Identity, Subnets, Transition};
use hole_compiler::manifest::recorded;
use hole_compiler::review::diff::Diff;
use hole_compiler::review::statement;

use super::binding::BindingParts;
use super::start::start;
use super::{Session, Wish, change, teardown};
use crate::engine::{Engine, Object};
use crate::features::files;
use crate::instance::{Instance, Lease, Life, Phase, Record, notices, registry};
use crate::project::Project;
use crate::store::Home;
use crate::{host, ui};

const LOOK_EVERY: Duration = Duration::from_millis(10);

/// `source` is a sandbox whose repository it starts from.
pub fn create(home: &Home, wish: &Wish, source: Option<&Instance>) -> Result<Option<Session>> {
    wish.project.obeys_policies()?;
    let (Wish { project, request, .. }, engine) = (wish, Engine::detect()?);
    let id = request.name.as_ref().map_or_else(host::random_hex::<4>, |name| Ok(name.to_string()))?;
    let identity = Identity::new(&id, host::text(&project.dir)?, home.as_str());
    let bare = Record::bare(identity, request.name.is_some(), &engine, project.agent.clone())?;
    let mut instance = Instance::new(home, wish.laid_over(&Record { user: engine.user()?, ..bare }));

    let sandboxes = home.lock_sandboxes()?;
    if home.edition() != wish.edition || registry::load(home, &id)?.is_some_and(|other| other.record.kept) {
        return Ok(None);
    }
    instance.record.subnets =
        registry::free_subnets(&sandboxes, &instance, Subnets::pool(project.bundle.sandbox()), &[])?;
    // A failed start removes all that has its labels, and these may hold the work of a sandbox whose record was deleted.
    let is_on_engine = |object| instance.engine.names(object, &instance.filter()).map(|names| !names.is_empty());
    let is_taken = instance.record.kept && (is_on_engine(Object::Volume)? || is_on_engine(Object::Container)?);
    let Some(lease) = (if is_taken { None } else { registry::add(&sandboxes, &instance)? }) else {
        let fix = "choose another name; `hole destroy` removes what is left of sandboxes, if that loses no work";
        return Err(ui::hint(format_args!("there is already a sandbox {id}, which cannot be entered"), fix));
    };
    drop(sandboxes);
    start(instance, lease, wish, source).map(Some)
}

/// For a kept sandbox. It waits while another command starts or halts it.
pub fn reopen(kept: &Instance, wish: &Wish) -> Result<Option<Session>> {
    wish.project.obeys_policies()?;
    let lease = loop {
        match registry::try_lease(&kept.home, kept.id())? {
            Some(lease) => break Some(lease),
            None if kept.is_running() => break None,
            None if !kept.folder().exists() => return Ok(None),
            None => thread::sleep(LOOK_EVERY),
        }
    };
    if let Some(lease) = lease.as_ref().filter(|_| kept.phase() != Phase::Halted) {
        let cause = format!("the sandbox {} runs in its cluster, and hole could not come back to it", kept.id());
        ensure!(!kept.goes_on(), ui::hint(cause, "see the warning above, and try again"));
        teardown::end(lease, kept)?;
    }
    let is_as_seen =
        |life: &Life| life.instance.record.started == kept.record.started && kept.home.edition() == wish.edition;
    match (kept.lock()?.filter(is_as_seen), lease) {
        (Some(life), Some(lease)) => resume(life, lease, wish).map(Some),
        (Some(life), None) if kept.is_running() => enter(&life, wish).map(Some),
        _ => Ok(None),
    }
}

fn resume(life: Life, lease: Lease, wish: &Wish) -> Result<Session> {
    let halted = &life.instance;
    review_change(halted, wish.project)?;
    notices::show_new(halted);
    let record = Record { started: jiff::Timestamp::now(), ..wish.laid_over(&halted.record) };
    // `hole allow --profile` goes by this. The rest is remembered only if the start succeeds.
    if record.profiles != halted.record.profiles {
        Record { profiles: record.profiles.clone(), ..halted.record.clone() }.save_in(&halted.home)?;
    }
    change::forget_pending(&life)?;
    life.enter(Phase::Starting)?;
    let instance = Instance { record, ..halted.clone() };
    drop(life);
    start(instance, lease, wish, None)
}

fn enter(life: &Life, wish: &Wish) -> Result<Session> {
    let (running, Wish { project, request, .. }) = (&life.instance, wish);
    let (was, transition) = (&running.record, review_change(running, project)?);
    if transition == Some(Transition::Restart) {
        bail!(change::needs_restart(running, "this change"));
    }
    let instance = Instance { record: wish.laid_over(was), ..running.clone() };
    let differs = transition.is_some() || request.sets_variables || was.agent != project.agent;
    // A policy may change nothing of the bundle, and yet binds the sandbox from now on.
    let has_new_flags = serde_json::to_value(&was.args)? != serde_json::to_value(&instance.record.args)?;
    let parts = BindingParts::new(&instance, &project.bundle, wish);
    if files::has_new_restrictions(running, &parts.binding())? {
        bail!(change::needs_restart(running, "what the settings of a library or a worktree now hide or guard"));
    }
    if !running.has_this_guard() {
        if differs {
            bail!(change::needs_restart(running, "since another version of hole started it, any change"));
        }
    } else if differs || has_new_flags || was.pins != request.pins || was.digest != instance.record.digest {
        let command = change::move_to(life, &instance, wish)?;
        return Ok(Session { instance, command, single_run: None });
    }
    if was.workdir != instance.record.workdir {
        Record { workdir: instance.record.workdir.clone(), ..was.clone() }.save_in(&instance.home)?;
    }
    let command = bind::command(&parts.binding())?;
    Ok(Session { instance, command, single_run: None })
}

/// Shows how the settings differ from what the sandbox last ran with, and refuses what its files cannot survive.
/// `None` if they do not differ.
fn review_change(instance: &Instance, Project { bundle: new, .. }: &Project) -> Result<Option<Transition>> {
    if instance.record.digest == new.digest() {
        return Ok(None);
    }
    let (id, old) = (instance.id(), instance.bundle()?);
    let diff = Diff::of(&recorded::statements(&instance.bundle_files()?)?, &statement::of(new.sandbox()));
    if !diff.is_empty() {
        ui::say(format_args!("hole: the settings of the sandbox {id} have changed:"));
        ui::say(ui::plan::changes(&diff).trim_end());
    }
    match bind::transition(&old, new, &instance.record.user) {
        Transition::NewSandbox(what) => Err(ui::hint(
            format_args!("the change needs a new sandbox: {id} cannot change {what}"),
            format_args!("undo the change, use another --name, or remove it with `hole stop {id} --rm`"),
        )),
        _ if diff.is_empty() && old.digest() == new.digest() => Ok(None),
        possible => Ok(Some(possible)),
    }
}
