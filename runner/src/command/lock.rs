//! `hole lock`: pins what the builds of a project and its profiles start from and install.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::bind::{self, Identity};
use hole_compiler::inputs::{LOCKFILE, Lockfile};
use hole_compiler::settings::OwnSettings;
use hole_compiler::spec::{AGENT, GATEWAY, on_demand};
use hole_compiler::value::Name;
use itertools::Itertools;

use crate::admission::{self, AdmissionArgs, Records};
use crate::bundle_folder::own;
use crate::engine::{Engine, Streams};
use crate::instance::{Instance, Record};
use crate::project::{self, Own, PolicyArgs, Project, SandboxArgs, Settings};
use crate::store::Home;
use crate::ui::{self, Exit, log};
use crate::{bundle_folder, host, lifecycle};

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".", value_hint = clap::ValueHint::DirPath)]
    path: PathBuf,
    /// Move every pin to today's, and drop those that are not used. Without it, only what is missing is added
    #[arg(long)]
    update: bool,
    /// Accept and remember whatever the project asks for now, without being asked
    #[arg(long)]
    trust_project: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args) -> Result<Exit> {
    let (home, dir) = (Home::locate()?, project::locate(&args.path)?);
    let (path, old) = (project::lock_path(&dir)?, project::read_lock(&dir)?.unwrap_or_default());
    let (engine, mut lock) = (Engine::detect_builder()?, if args.update { Lockfile::default() } else { old.clone() });
    log::open(&home.logs(), "lock", false);
    let (file, mut shared, mut has_skipped) = (Settings::of_project(&dir)?, Vec::new(), false);
    let settings = OwnSettings::read(file.as_deref())?;
    for profile in own::profiles(&dir)? {
        let own = Project::load_own(&dir, &settings, profile.as_ref())?;
        let sandbox =
            SandboxArgs { path: Some(dir.clone()), profile, policy: args.policy.clone(), ..Default::default() };
        match (own, &sandbox.profile) {
            (Own::Bundle(_), _) => shared.push(sandbox.profile.clone()),
            // It may build on a teammate's personal files.
            (Own::NeedsPersonal(why), Some(name)) if Project::load(&home, &sandbox).is_err() => {
                ui::warn(format_args!("skipped the profile {name}, so no pin is dropped: {}", own::reason(&why)));
                has_skipped = true;
                continue;
            }
            (Own::NeedsPersonal(_), _) => {}
        }
        // Also of the old lock, or an edit to it would come out as hole's own.
        let project = admission::admit(&home, &sandbox, &AdmissionArgs::trusting(args.trust_project))?;
        for image in project.bundle.sandbox().lockable_images() {
            if lock.image(&image).is_none() {
                let pin = lifecycle::find_pin(&engine, &image, old.image(&image).as_ref());
                lock.set_image(image, pin.context("the lock was not changed")?);
            }
        }
        add_versions(&home, &engine, project, &mut lock, args.update).context("the lock was not changed")?;
    }

    lock.keep_from(&old, |_| has_skipped, |_, _| has_skipped);
    keep_for_others(&dir, &settings, &shared, &old, &mut lock)?;

    let moves = moves(&old, &lock);
    project::rewrite(&path, lock.to_toml().as_bytes())?;
    Records::change_project(&home, &dir, |record| record.accept_lock(&lock))?;
    ui::data(&moves);
    let has_bundles = !bundle_folder::present(&dir).is_empty();
    ui::say(match (moves.is_empty(), has_bundles) {
        (true, _) => format!("hole: nothing in {LOCKFILE} moves"),
        (false, false) => format!("hole: wrote {LOCKFILE}"),
        (false, true) => format!("hole: wrote {LOCKFILE}; `hole compile` puts it in the bundles"),
    });
    Ok(Exit::FINE)
}

/// The user's own settings, or a policy, may replace an image or an agent that a clean checkout builds.
fn keep_for_others(
    dir: &Path,
    settings: &OwnSettings,
    profiles: &[Option<Name>],
    old: &Lockfile,
    lock: &mut Lockfile,
) -> Result<()> {
    let (fresh, mut passed_over) = (lock.clone(), BTreeSet::new());
    for profile in profiles {
        let Own::Bundle(bundle) = Project::load_own(dir, settings, profile.as_ref())? else { continue };
        let (sandbox, images) = (bundle.sandbox(), bundle.sandbox().lockable_images());
        let is_used = |kind, name: &Name| sandbox.lockable_recipes().any(|it| it.kind == kind && it.name == *name);
        lock.keep_from(old, |image| images.contains(image), is_used);
        passed_over.extend(sandbox.unpinned_by(&fresh));
    }
    if !passed_over.is_empty() {
        let cause =
            format!("your sandbox does not have {}, so no new pin is made for that", passed_over.iter().join(", "));
        let fix = "a clean checkout builds it; name the agents and the image in the project's settings";
        ui::warn_of(&ui::hint(cause, fix));
    }
    Ok(())
}

/// Builds the image with the recipes that `lock` lacks left free, and asks it what was installed.
fn add_versions(home: &Home, engine: &Engine, project: Project, lock: &mut Lockfile, fresh: bool) -> Result<()> {
    let project = Project { bundle: project.bundle.with_lock(lock.clone())?, ..project };
    let recipes = project.bundle.sandbox().lockable_recipes();
    let lacking = recipes.filter(|recipe| !recipe.is_pinned_by(lock)).collect_vec();
    let images = bind::images(&project.bundle, &engine.user()?);
    let built_from = |folder| images.iter().filter(|image| image.folder == folder).cloned().collect_vec();
    let Some(agent) = built_from(AGENT).pop().filter(|_| !lacking.is_empty()) else { return Ok(()) };
    lifecycle::build_images(home, engine, &project, &built_from(GATEWAY), false)?;
    lifecycle::build_images(home, engine, &project, &built_from(AGENT), fresh)?;

    let identity = Identity::new("lock", host::text(&project.dir)?, home.as_str());
    let site = Instance::new(home, Record::bare(identity, false, engine, project.agent.clone())?).site();
    let lister = on_demand::version_lister(&agent.tag);
    let report = Streams::capture(None, |streams| engine.run(&site, on_demand::PROBE, &lister, streams))?;
    lacking.iter().for_each(|recipe| lock.set_versions(recipe.kind, &recipe.name, &report));
    Ok(())
}

fn moves(old: &Lockfile, new: &Lockfile) -> String {
    let [old, new]: [BTreeMap<_, _>; 2] =
        [old, new].map(|it| it.entries().map(|(what, value, _)| (what, value)).collect());
    let line = |what: &String| match (old.get(what), new.get(what)) {
        (Some(old), Some(new)) => (old != new).then(|| format!("  ~ {what}  {old} -> {new}\n")),
        (None, Some(new)) => Some(format!("  + {what}  {new}\n")),
        (old, None) => Some(format!("  - {what}  {}\n", old?)),
    };
    old.keys().merge(new.keys()).dedup().filter_map(line).collect()
}
