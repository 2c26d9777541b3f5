use std::path::PathBuf;

use anyhow::Result;
use hole_compiler::bind::files::listed;
use hole_compiler::bind::label;
use itertools::Itertools;

use super::stop;
use crate::engine::{Engine, Filter, Object};
use crate::features::files::archive::Archive;
use crate::features::files::held;
use crate::features::workspace::is_workspace_volume;
use crate::instance::{Instance, registry};
use crate::store::Home;
use crate::ui::Exit;
use crate::{host, ui};

#[derive(clap::Args)]
pub struct Args {
    /// Remove only this project's sandboxes and volumes
    path: Option<PathBuf>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub(super) struct Consent {
    /// Remove sandboxes even if they hold unfetched commits or uncommitted work, or changes are held
    #[arg(long)]
    pub(super) force: bool,
    /// Do not ask before removing kept sandboxes
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    // A project whose folder has been deleted may still have sandboxes.
    let project = args.path.as_deref().map(host::real_path).transpose()?;
    let engine = Engine::detect()?;
    engine.version()?;
    destroy(&Home::locate()?, &engine, project.as_deref().map(host::text).transpose()?, &args.consent)
}

/// Removes what this hole home has on the engine, for one project or for all.
pub(super) fn destroy(home: &Home, engine: &Engine, project: Option<&str>, consent: &Consent) -> Result<Exit> {
    let filter = project.iter().fold(Filter::home(home), |filter, project| filter.and(label::PROJECT, project));
    // Which project it belongs to cannot be told.
    registry::refuse_newer(home)?;
    let in_scope = || {
        let all = registry::all_with_salvaged(home).into_iter();
        all.filter(|it| project.is_none_or(|project| it.record.identity.project == project)).collect_vec()
    };
    let instances = in_scope();

    let guarded = !consent.force;
    if (guarded
        && (has_held_changes(home, project)?
            || stop::holds_unsaved_work(&instances)
            || has_unknown_workspace(engine, &filter, &instances)?))
        || !is_confirmed(&instances, consent)
        || stop::remove_all(&instances, consent.force)? != Exit::FINE
    {
        return Ok(Exit::NO);
    }
    // What is left goes by its labels, so no sandbox may have been made meanwhile, or be made now.
    let _sandboxes = home.path().exists().then(|| home.lock_sandboxes()).transpose()?;
    if let Some(new) = in_scope().first() {
        ui::error(&ui::hint(
            format_args!("the sandbox {} was started meanwhile", new.id()),
            "run this again to remove it",
        ));
        return Ok(Exit::NO);
    }
    if guarded && has_unknown_workspace(engine, &filter, &[])? {
        return Ok(Exit::NO);
    }

    let mut found = instances.len();
    for object in [Object::Container, Object::Network, Object::Volume] {
        found += engine.list(object, &filter)?.len();
        engine.remove(object, &filter)?;
    }
    engine.remove_images(&filter)?;
    match project {
        Some(project) if found == 0 => ui::say(format_args!("hole: {} has nothing to remove", ui::printable(project))),
        Some(project) => ui::say(format_args!("hole: nothing of {} is left on the engine", ui::printable(project))),
        None => remove_shared_images(&engine.builder())?,
    }
    Ok(Exit::FINE)
}

/// They would stay, but whoever destroys a project's sandboxes will not look there again.
pub(super) fn has_held_changes(home: &Home, project: Option<&str>) -> Result<bool> {
    let mut has_any = false;
    for archive in Archive::all(home).filter(|it| project.is_none_or(|project| it.project == *project)) {
        let paths = held::paths(&archive)?;
        if !paths.is_empty() {
            let cause = format!("{} has held changes: {}", archive.project.display(), listed(&archive.project, &paths));
            ui::error(&ui::hint(
                cause,
                "nothing was removed; run `hole accept` for it, with --discard to drop them, or add --force",
            ));
            has_any = true;
        }
    }
    Ok(has_any)
}

/// A private workspace whose sandbox has no record cannot be examined, and may hold anything.
fn has_unknown_workspace(engine: &Engine, filter: &Filter, instances: &[Instance]) -> Result<bool> {
    let is_known = |volume: &str| instances.iter().any(|it| volume.starts_with(&it.record.identity.object("")));
    let volumes = engine.names(Object::Volume, filter)?;
    let unknown = volumes.iter().filter(|volume| is_workspace_volume(volume) && !is_known(volume)).join(", ");
    if !unknown.is_empty() {
        let cause = format!("hole has no record of the workspace in the volume {unknown}, which may hold unsaved work");
        ui::error(&ui::hint(cause, "copy out what you need, then add --force"));
    }
    Ok(!unknown.is_empty())
}

fn is_confirmed(instances: &[Instance], consent: &Consent) -> bool {
    let kept = instances.iter().filter(|instance| instance.record.kept).map(Instance::id).join(", ");
    let confirmed = kept.is_empty()
        || consent.yes
        || !ui::can_ask()
        || ui::confirm(&format!("Remove these kept sandboxes with their files: {kept}?"));
    if !confirmed {
        ui::say("hole: nothing was removed");
    }
    confirmed
}

/// Built images are named for their inputs and shared between hole homes, so one that is in use stays.
fn remove_shared_images(engine: &Engine) -> Result<()> {
    let mut removed = 0;
    for image in engine.built_images()? {
        match engine.remove_image(&image, false) {
            Ok(()) => removed += 1,
            Err(error) => ui::warn_of(&error.context(format!("the image {image} stays"))),
        }
    }
    ui::say(format_args!("hole: no sandbox, network or volume is left; images removed: {removed}"));
    Ok(())
}
