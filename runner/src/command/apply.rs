use std::path::Path;

use anyhow::Result;
use hole_compiler::bind::workspace::require_name;
use hole_compiler::bind::{EngineKind, near_names};
use hole_compiler::settings::Workspace;
use hole_compiler::value::Name;
use jiff::{SignedDuration, Span, SpanRelativeTo};

use crate::admission::{self, AdmissionArgs};
use crate::engine::Engine;
use crate::instance::{Instance, registry};
use crate::lifecycle::{self, Request, Session, Wish};
use crate::project::{Project, SandboxArgs};
use crate::store::Home;
use crate::ui::Exit;
use crate::ui::{self, log};
use crate::{host, release};

#[derive(Clone, clap::Args)]
pub struct Args {
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    admission: AdmissionArgs,
    #[command(flatten)]
    request: Request,
    /// Start the agent and return; `hole attach`, `hole wait` and `hole output` get back to it
    #[arg(long, requires = "name", conflicts_with_all = ["detach", "debug"])]
    background: bool,
    /// End the agent after this long, such as 2h or 1h30m, with the exit code 124, and halt its sandbox
    #[arg(long, value_name = "TIME", value_parser = length_of_time, conflicts_with_all = ["detach", "debug"])]
    timeout: Option<SignedDuration>,
    /// Start the kept sandbox without its agent, and return
    #[arg(long, requires = "name", conflicts_with_all = ["arguments", "debug"])]
    detach: bool,
    /// Start a new kept sandbox from this one's repository and settings
    #[arg(long, value_name = "NAME", requires = "name", conflicts_with = "with_changes")]
    from: Option<Name>,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    let session = loop {
        if let Some(session) = open(&home, args.clone())? {
            break session;
        }
    };
    if args.detach {
        ui::say(format_args!("hole: the sandbox {0} is running; `hole apply --name {0}` enters it", session.id()));
        return Ok(Exit::FINE);
    }
    if args.background {
        return session.run_in_background(args.timeout).map(|()| Exit::FINE);
    }
    session.run(&args.request, args.timeout)
}

fn length_of_time(text: &str) -> Result<SignedDuration, &'static str> {
    let length = text.parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    length.ok().filter(SignedDuration::is_positive).ok_or("write a time with its unit, such as 90s, 45m, 2h or 1h30m")
}

/// `None` if another command has changed the settings or the sandbox meanwhile.
fn open(home: &Home, mut args: Args) -> Result<Option<Session>> {
    let edition = home.edition();
    let named = args.request.name.as_ref().map(|name| registry::load(home, name.as_str())).transpose()?.flatten();
    let kept = named.filter(|instance| instance.record.kept);
    let source = args.from.map(|name| registry::find(home, name.as_str())).transpose()?;
    if let (Some(kept), Some(_)) = (&kept, &source) {
        return Err(ui::hint(format_args!("there is already a sandbox {}", kept.id()), "--from needs a new --name"));
    }
    if let Some(kept) = kept.as_ref().filter(|_| args.request.rebuild) {
        let fix = "leave out --rebuild; `hole build -r` refreshes the images for new sandboxes";
        return Err(ui::hint(format_args!("the sandbox {} keeps the image that it was made from", kept.id()), fix));
    }
    let wants_changes = args.sandbox.with_changes;
    let is_far = kept.as_ref().map_or_else(Engine::chosen, |kept| kept.record.engine) == EngineKind::Kubernetes;
    if is_far && args.timeout.is_some() && !args.background && !lifecycle::has_terminal() {
        let cause = "in a cluster, --timeout needs a terminal or --background, or it would end with this process";
        return Err(ui::hint(cause, "add --background, then use `hole output --follow` and `hole wait`"));
    }
    let mut sandbox_args = args.sandbox;
    if let Some(earlier) = kept.as_ref().or(source.as_ref()) {
        sandbox_args = sandbox_args.over(&earlier.record.args);
        args.admission.pins = args.admission.pins.or(&earlier.record.pins);
    }
    if source.is_some() {
        sandbox_args.forget_changes();
    }
    args.request.pins = args.admission.pins.absolute()?;
    args.request.sets_variables = sandbox_args.sets_variables();
    let project = match kept.as_ref().map(|kept| without_its_project(kept, &sandbox_args)).transpose()?.flatten() {
        Some(project) => project,
        None => admission::admit(home, &sandbox_args, &args.admission)?,
    };
    require_name(&project.bundle.sandbox().workspace, args.request.name.is_some())?;
    if let Some(kept) = &kept
        && kept.record.identity.project != host::text(&project.dir)?
    {
        let cause = format!("the sandbox {} belongs to the project {}", kept.id(), kept.record.identity.project);
        let fix = match std::path::Path::new(&kept.record.identity.project).exists() {
            true => "leave out the path to enter it, or choose another --name",
            false => "move the project back there to enter it, or choose another --name",
        };
        return Err(ui::hint(cause, fix));
    }

    let workdir = args.request.workdir.as_ref().map(|typed| lifecycle::locate_workdir(typed.as_ref(), &project));
    args.request.workdir = workdir.transpose()?;
    if let (Some(name), None) = (&args.request.name, &kept) {
        announce_new(home, name, &project, source.is_some())?;
    }

    // Last night's command would otherwise put the agent on last night's files, unseen.
    if let Some(kept) = kept.as_ref().filter(|it| wants_changes && it.record.has_run) {
        let cause = format!("{} exists already and keeps its files, so --with-changes brings nothing", kept.id());
        ui::warn_of(&ui::hint(cause, "to start from what you have now, choose a new --name"));
    }

    log::open(&home.logs(), project.agent.as_str(), args.request.debug);
    release::mention_newer_version(home);
    lifecycle::sweep(home);
    let wish = Wish { project: &project, request: &args.request, args: sandbox_args.remembered(&project), edition };
    let session = match &kept {
        Some(kept) => lifecycle::reopen(kept, &wish)?,
        None => lifecycle::create(home, &wish, source.as_ref())?,
    };
    Ok(session.inspect(|_| admission::record_apply(home, &project).unwrap_or_else(|error| ui::warn_of(&error))))
}

/// A private workspace outlives its project, and the work in it must stay in reach.
fn without_its_project(kept: &Instance, args: &SandboxArgs) -> Result<Option<Project>> {
    let (record, dir) = (&kept.record, Path::new(&kept.record.identity.project));
    let Some(bundle) = (!dir.exists()).then(|| kept.bundle()).transpose()? else { return Ok(None) };
    if bundle.sandbox().workspace == Workspace::Mounted {
        return Ok(None);
    }
    ui::warn(format_args!("{} is gone, so {} has the settings that it last ran with", dir.display(), kept.id()));
    args.with_bundle(bundle, record.agent.clone(), record.settings_files.clone()).map(Some)
}

/// A slip in the name of a clone would otherwise put the agent on the real project, unseen.
fn announce_new(home: &Home, name: &Name, project: &Project, has_source: bool) -> Result<()> {
    let is_mounted = project.bundle.sandbox().workspace == Workspace::Mounted;
    let place = match is_mounted {
        true => format!("that writes to {}", ui::printable(project.dir.display())),
        false => "with a workspace of its own".to_owned(),
    };
    let existing = registry::all(home);
    let near = near_names(name.as_str(), existing.iter().filter(|it| it.record.kept).map(Instance::id)).join(", ");
    if near.is_empty() || has_source {
        ui::say(format_args!("hole: {name} is a new sandbox {place}"));
        return Ok(());
    }
    ui::warn(format_args!("{name} is a new sandbox {place}; its name is close to {near}"));
    if ui::can_ask() && !ui::confirm(&format!("Make the new sandbox {name}?")) {
        return Err(ui::hint("nothing was started", "`hole list` shows the names of your sandboxes"));
    }
    Ok(())
}
