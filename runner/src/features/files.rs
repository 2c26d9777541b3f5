//! The host's files: what is in the mounted folders, and what the file view keeps of a run.

pub mod archive;
pub mod carried;
pub mod changes;
mod disk;
mod followed;
pub mod held;
mod host_git;
mod inheritance;
mod places;
pub mod summary;
pub mod tally;
pub mod undo;
mod walk;

use std::time::Duration;

use anyhow::Result;
use hole_compiler::bind::files::{self, Enclosing, Layout, Request};
use hole_compiler::bind::{Binding, HostFacts};
use hole_compiler::spec::VIEW;

pub use disk::HostDisk;
pub use host_git::HostGit;

use super::{Bound, Feature};
use crate::instance::{Instance, Watch};
use crate::project::enclosing::settings_above;
use crate::store::Home;
use crate::ui;
use archive::{Archive, Run};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const FOLLOW_EVERY: Duration = Duration::from_millis(25);

pub const WITHOUT_VIEW: &str = "the engine's machine needs /dev/fuse (`modprobe fuse`), open to you if the engine is rootless. \
                                Without it, use --clone, or --direct for a plain mount with nothing hidden, held or saved";

pub struct Files;

impl Feature for Files {
    fn survey(&self, home: &Home, binding: &Binding, facts: &mut HostFacts) -> Result<()> {
        facts.files = find_facts(home, &Request::new(binding))?;
        Ok(())
    }

    fn prepare(&self, instance: &Instance, binding: &Binding, facts: &mut HostFacts) -> Result<()> {
        let facts = &mut facts.files;
        facts.masks = inheritance::masks(instance)?;
        let run = match current(instance)?.filter(|_| instance.is_running()) {
            Some((_, run)) => run,
            None => {
                inheritance::tell_of_unheld(instance)?;
                let archive = Archive::create(&instance.home, binding.project())?;
                archive.begin(instance.id(), binding.sandbox().mounts.direct.is_some(), facts.policy())?
            }
        };
        facts.run = Some(run.id);
        Ok(())
    }

    fn bound(&self, instance: &Instance, bound: &Bound) -> Result<()> {
        followed::begin(instance, &bound.deployment.followed)
    }

    fn watch(&self, instance: &Instance, watch: &Watch) -> Result<()> {
        watch.ready();
        // Nothing here is worth halting a sandbox for, and each trouble is told once.
        let (mut run, mut pause, mut has_failed) = (current(instance).unwrap_or_default(), Duration::ZERO, false);
        while watch.wait(pause) {
            if let Some(refusal) = run.as_ref().and_then(|(archive, run)| summary::refusal(archive, run)) {
                watch.tell(&refusal);
                run = None;
            }
            match followed::settle(instance) {
                Ok(has_any) => pause = if has_any { FOLLOW_EVERY } else { LOOK_EVERY },
                Err(error) if !std::mem::replace(&mut has_failed, true) => watch.tell(&format!("{error:#}")),
                Err(_) => pause = LOOK_EVERY,
            }
        }
        Ok(())
    }

    fn lost(&self, instance: &Instance, container: &str) {
        if container == VIEW {
            instance.abort(
                "its file view has ended, so the agent has no project. What it wrote is there: see `hole changes`, and start it again",
            );
        }
    }

    fn finished(&self, instance: &Instance) -> Result<()> {
        followed::settle(instance).map(drop).unwrap_or_else(|error| ui::warn_of(&error));
        inheritance::tell_of_unheld(instance)?;
        let Some((archive, run)) = current(instance)?.filter(|(_, run)| run.could_write()) else { return Ok(()) };
        summary::refusal(&archive, &run).into_iter().for_each(ui::warn);
        summary::tell(&archive, &run)
    }

    fn halted(&self, instance: &Instance) -> Result<()> {
        Archive::all(&instance.home).for_each(|archive| archive.expire(&instance.home));
        followed::end(instance)
    }
}

pub fn find_facts(home: &Home, request: &Request) -> Result<files::Facts> {
    let git = HostGit::find(request.host.project);
    let places = places::find(home, request, git.is_some());
    let layout = Layout::choose(request, &places)?;
    let (machine, enclosing) = (host_git::machine(&git, request.host.home), enclosing(home, request, &layout)?);
    Ok(files::survey(machine, request, places, &layout, &enclosing)?)
}

fn enclosing<'a>(home: &Home, request: &'a Request, layout: &'a Layout) -> Result<Enclosing<'a>> {
    let folders = layout.inheriting(request).filter(|folder| folder.is_dir());
    folders.map(|folder| Ok((folder, settings_above(home, folder)?))).collect()
}

/// Whether the other mounts' own settings, which no digest covers, restrict more than the running view does.
pub fn has_new_restrictions(instance: &Instance, binding: &Binding) -> Result<bool> {
    let mounts = &binding.sandbox().mounts;
    let has_others = !mounts.libraries.is_empty() || mounts.worktrees.is_some();
    let Some((_, run)) = has_others.then(|| current(instance)).transpose()?.flatten().filter(|it| !it.1.is_direct)
    else {
        return Ok(false);
    };
    let request = Request::new(binding);
    let places = places::find(&instance.home, &request, HostGit::find(binding.project()).is_some());
    let layout = Layout::choose(&request, &places)?;
    let enclosing = enclosing(&instance.home, &request, &layout)?;
    Ok(files::restricts_more(&HostDisk, &request, (&places, &layout, &enclosing), &run.policy)?)
}

/// The run since the sandbox's last start.
fn current(instance: &Instance) -> Result<Option<(Archive, Run)>> {
    let Some(archive) = Archive::of_sandbox(instance)? else {
        return Ok(None);
    };
    let run = archive.runs().into_iter().rfind(|run| run.by == instance.id() && run.started >= instance.record.started);
    Ok(run.map(|run| (archive, run)))
}

/// Adds the ways on to a start that failed at the view.
pub fn explain_failure(error: anyhow::Error) -> anyhow::Error {
    let complaint = format!("{error:#}");
    if complaint.to_lowercase().contains("fuse") { ui::hint(complaint, WITHOUT_VIEW) } else { error }
}
