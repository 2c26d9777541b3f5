//! `hole allow`: changes the allow-list, in the settings and in the running sandboxes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::diagnostic::Scope;
use hole_compiler::model::egress::{Change, Mode};
use hole_compiler::review::policy;
use hole_compiler::settings::{Selection, SettingsFile, edit};
use hole_compiler::value::{AllowEntry, Name};
use itertools::Itertools;

use crate::engine::at_once;
use crate::instance::{Instance, Life, registry};
use crate::lifecycle::change::Planned;
use crate::project::{self, PolicyArgs, SETTINGS, Settings};
use crate::store::{Batch, Home};
use crate::ui::Exit;
use crate::{admission, host, lifecycle, ui};

#[derive(clap::Args)]
pub struct Args {
    /// An entry of network.allow, such as example.com, '*.example.com' or 10.0.0.5:22
    #[arg(value_name = "HOST[:PORTS]")]
    entry: String,
    /// The project's folder
    #[arg(default_value = ".", value_hint = clap::ValueHint::DirPath, conflicts_with = "global")]
    path: PathBuf,
    /// Take the entry away and cut its connections. Without ports, all of them
    #[arg(long)]
    remove: bool,
    /// Change only the running sandboxes, and no file
    #[arg(long)]
    once: bool,
    /// Change your own settings, and the running sandboxes of all projects
    #[arg(long)]
    global: bool,
    /// Change this profile, and the sandboxes that run with it
    #[arg(long, value_name = "NAME")]
    profile: Option<Name>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// The one sandbox to change.
    #[arg(skip)]
    only: Option<String>,
}

impl Args {
    /// Once is for that sandbox alone.
    pub(super) fn approved(instance: &Instance, entry: &AllowEntry, once: bool, policy: PolicyArgs) -> Self {
        let (path, only) = (instance.record.identity.project.clone().into(), once.then(|| instance.id().to_owned()));
        Self { entry: entry.to_string(), path, remove: false, once, global: false, profile: None, policy, only }
    }
}

pub fn run(args: Args) -> Result<Exit> {
    let entry: AllowEntry = args.entry.parse()?;
    let change = match args.remove {
        true => Change::Remove { entry, all_ports: !args.entry.contains(':') },
        false => Change::Add(entry),
    };
    let (home, dir) = (Home::locate()?, project::locate(&args.path)?);
    if !args.once && !args.remove {
        try_on_the_settings(&home, &dir, &args, &change)?;
    }
    lifecycle::sweep(&home);

    // No sandbox is added, started or changed from here until this change is written down for all of them.
    let sandboxes = home.lock_sandboxes()?;
    let (affected, others) = lock_sandboxes(&home, &dir, &args)?;
    if args.once && affected.is_empty() {
        let fix = "`hole list` shows the sandboxes; without --once, the settings are changed for the next start";
        return Err(ui::hint("--once changes only running sandboxes, and none matches", fix));
    }
    // A sandbox may have been started under a policy that this shell does not name.
    if let (Change::Add(entry), false) = (&change, args.global) {
        let breaches: Vec<_> =
            affected.iter().map(|it| it.instance.breaches_by(entry, &args.policy)).flatten_ok().try_collect()?;
        policy::refuse(&breaches.into_iter().unique_by(|it| (it.message(), it.remarks())).collect_vec())?;
    }
    let edit = (!args.once).then(|| Edit::of_settings(&home, &dir, &args, &change)).transpose()?;
    let plan = |life: Life| {
        let id = life.instance.id().to_owned();
        Planned::new(life, &change, &args.policy).with_context(|| format!("the sandbox {id} was not changed"))
    };
    let (planned, mut failures): (Vec<_>, Vec<_>) = at_once(affected, plan).into_iter().partition_result();
    let mut batch = Batch::default();
    let mut stage = || {
        planned.iter().try_for_each(|it| it.stage(&change, &mut batch))?;
        edit.iter().try_for_each(|edit| edit.stage(&home, &dir, &args, &change, &mut batch))
    };
    stage().context("nothing was changed")?;
    batch.commit().and_then(|()| sandboxes.begin_edition())?;
    drop((sandboxes, others));

    let outcomes = at_once(&planned, Planned::put_in_force);
    edit.iter().for_each(|edit| edit.report(&home, &dir, &args, &change));
    for (planned, outcome) in planned.iter().zip(outcomes) {
        match outcome {
            Ok(()) => report(planned, &change),
            Err(error) => failures.push(error),
        }
    }
    failures.iter().for_each(ui::error);
    let is_changed = edit.is_some_and(|edit| edit.bytes.is_some()) || planned.iter().any(|it| it.is_changed);
    Ok(match failures.is_empty() {
        false => Exit::BAD_INPUT,
        true if args.remove && !is_changed => Exit::NO,
        true => Exit::FINE,
    })
}

/// Locks the sandboxes of the projects that the change is for. It gives first those that run or are starting with the
/// profile, and then the others.
fn lock_sandboxes(home: &Home, dir: &Path, args: &Args) -> Result<(Vec<Life>, Vec<Life>)> {
    let mut instances = registry::all_with_salvaged(home);
    instances.retain(|instance| args.global || Path::new(&instance.record.identity.project) == dir);
    instances.retain(|instance| args.only.as_ref().is_none_or(|id| id == instance.id()));
    let locked: Vec<_> = instances.iter().map(Instance::lock).flatten_ok().try_collect()?;
    Ok(locked.into_iter().partition(|Life { instance, .. }| {
        let has_profile = args.profile.as_ref().is_none_or(|profile| instance.record.may_have_profile(profile));
        has_profile && instance.phase().is_live() && (instance.is_looked_after() || instance.goes_on())
    }))
}

/// Refuses an entry that goes beyond a policy, can never work, or takes the allow-list of a profile past its limit.
fn try_on_the_settings(home: &Home, dir: &Path, args: &Args, change: &Change) -> Result<()> {
    let (profile, named, policies) = (args.profile.as_ref(), args.policy.named()?, args.policy.read(&[], dir)?);
    let bundle = |profile: Option<&Name>| {
        let selection = Selection { profile: profile.cloned(), policies: named.clone(), ..Selection::default() };
        project::Project::load_selected(home, dir, selection, host::variables()).map(|it| it.bundle)
    };
    // The profile may be new, and settings that do not compile today are no reason to refuse.
    let chosen = bundle(profile).or_else(|_| bundle(None));
    let chosen = chosen.or_else(|_| hole_compiler::compile_under(Default::default(), Default::default(), &policies))?;
    change.applied_to(&chosen)?;
    policy::refuse(&policy::of_entries(&policies, chosen.sandbox(), [change.entry()]))?;
    let (global, own) = Settings::both(home, dir)?;
    let listed = chosen.sandbox().egress.listed.len();
    for fuller in edit::profiles_near_the_limit(global.as_deref(), own.as_deref(), profile, listed) {
        if let Ok(bundle) = bundle(Some(&fuller)) {
            change.applied_to(&bundle).with_context(|| format!("the profile {fuller} has no room for it"))?;
        }
    }
    Ok(())
}

struct Edit {
    path: PathBuf,
    /// `None` if the file stays as it is.
    bytes: Option<Vec<u8>>,
}

impl Edit {
    fn of_settings(home: &Home, dir: &Path, args: &Args, change: &Change) -> Result<Self> {
        let (path, present) = match args.global {
            true => (Settings::global_path(home), Settings::global(home)?),
            false => (
                project::own_settings_path(dir, "edit that file yourself, or use --global or --once")?,
                Settings::of_project(dir)?,
            ),
        };
        let file = present.map_or_else(|| SettingsFile::new(Scope::Project, SETTINGS, b""), |it| Ok(it.file))?;
        let bytes = match change {
            Change::Add(entry) => edit::add_allow(&file, args.profile.as_ref(), entry)?,
            Change::Remove { entry, all_ports } => edit::remove_allow(&file, args.profile.as_ref(), entry, *all_ports)?,
        };
        Ok(Self { path, bytes })
    }

    /// The user's trust changes at once, so this comes after all else that needs room.
    fn stage(&self, home: &Home, dir: &Path, args: &Args, change: &Change, batch: &mut Batch) -> Result<()> {
        self.bytes.iter().try_for_each(|bytes| project::stage_rewrite(&self.path, bytes, batch))?;
        match change {
            _ if args.global => Ok(()),
            Change::Add(entry) => admission::trust_allowed_host(home, dir, entry),
            Change::Remove { entry, all_ports } => admission::distrust_allowed_host(home, dir, entry, *all_ports),
        }
    }

    fn report(&self, home: &Home, dir: &Path, args: &Args, change: &Change) {
        let (entry, profile) = (change.entry(), args.profile.as_ref());
        let place = ui::printable(self.path.strip_prefix(dir).unwrap_or(&self.path).display());
        let place = profile.map_or(place.clone(), |profile| format!("the profile {profile} of {place}"));
        ui::say(match (args.remove, self.bytes.is_some()) {
            (false, true) => format!("added {entry} to {place}"),
            (false, false) => format!("{entry} is in {place} already"),
            (true, true) => format!("removed {entry} from {place}"),
            (true, false) => format!("{entry} is not in {place}"),
        });
        if args.remove {
            warn_of_other_entries(home, dir, profile, change);
        }
    }
}

fn warn_of_other_entries(home: &Home, dir: &Path, profile: Option<&Name>, change: &Change) {
    let selection = Selection { profile: profile.cloned(), ..Selection::default() };
    let Ok(project) = project::Project::load_selected(home, dir, selection, host::variables()) else { return };
    for rule in change.undone_by(&project.bundle.sandbox().egress) {
        for source in &rule.sources {
            ui::warn(format_args!("{} from {} allows it at the next start", rule.entry.host, source.origin));
        }
    }
}

fn report(Planned { life, result, is_changed, .. }: &Planned, change: &Change) {
    let id = life.instance.id();
    let Some(egress) = result.as_ref().map(|bundle| &bundle.sandbox().egress) else {
        return ui::say(format_args!("the sandbox {id} is starting, and is updated before its agent runs"));
    };
    ui::say(format_args!("the sandbox {id} {}", if *is_changed { "is updated" } else { "needs no change" }));
    let warn = |warning: &str| ui::warn(format_args!("in the sandbox {id}, {warning}"));
    match egress.mode {
        Mode::Offline => warn("it is offline, so the allow-list has no effect"),
        Mode::Unrestricted => warn("its network is unrestricted, so the allow-list has no effect"),
        Mode::Filtered => change.undone_by(egress).iter().for_each(|it| warn(&format!("{} still allows it", it.entry))),
    }
}
