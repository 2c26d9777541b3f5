//! `hole export`: the sandbox as a folder for plain `docker compose`, or for `kubectl`.

mod cluster;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::bind::network::PROXY_VARIABLES;
use hole_compiler::bind::{self, Binding, EngineKind, Identity, Subnets};
use hole_compiler::bundle::sha256;
use hole_compiler::diagnostic::Diagnostics;
use hole_compiler::spec::Strings;
use hole_compiler::target::export::{self, Export};
use hole_compiler::target::kubernetes;

use crate::admission::{self, AdmissionArgs};
use crate::engine::Engine;
use crate::features::{agent, network};
use crate::lifecycle::{self, Request};
use crate::project::{Project, SandboxArgs};
use crate::store::{self, Home};
use crate::ui::Exit;
use crate::{bundle_folder, host, ui};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    admission: AdmissionArgs,
    /// What is to run it
    #[arg(long = "target", value_name = "TARGET", value_enum, default_value_t = Target::Compose)]
    runs_on: Target,
    /// The folder to write, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Mount the project even if it holds your home folder, ~/.hole or the engine's socket
    #[arg(long)]
    allow_broad_mount: bool,
    /// Start the agent in this folder of the project
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    workdir: Option<PathBuf>,
    /// Arguments for the agent, passed as they are
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Target {
    Compose,
    Kubernetes,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    let out = destination(&args.out)?;
    let check = if args.runs_on == Target::Compose { export::check } else { kubernetes::export::check };
    let project = admission::admit_if(&home, &args.sandbox, &args.admission, |it| Ok(check(it.bundle.sandbox())?))?;
    let lowered = project.bundle.sandbox();
    let workdir = args.workdir.map(|typed| lifecycle::locate_workdir(&typed, &project)).transpose()?;
    let request =
        Request { arguments: args.arguments, allow_broad_mount: args.allow_broad_mount, ..Request::default() };
    if args.runs_on == Target::Kubernetes {
        return cluster::write(&home, &project, &request, workdir.as_deref(), &out).map(|()| Exit::FINE);
    }
    // What `apply` would refuse is no better in an export.
    let preview = lifecycle::preview_with(&home, &project, &request, |binding| {
        let binding = Binding { engine: EngineKind::Docker, ..binding };
        Ok(bind::bind(&binding, &lifecycle::survey(&home, &binding)?)?)
    });
    Diagnostics::from(preview?.warnings).into_result()?;

    // With no engine at hand, Compose builds the images and may find the subnets taken.
    let docker = Engine::of(EngineKind::Docker, None);
    let engine = docker.subnets().ok().map(|subnets| (subnets, &docker));
    let mut taken = host::routes();
    taken.extend(engine.iter().flat_map(|(subnets, _)| subnets));

    let folder = host::text(&out)?;
    let identity = Identity::new(&format!("export-{}", &sha256(folder)[..6]), host::text(&project.dir)?, home.as_str());
    let subnets = Subnets::allocate(Subnets::pool(lowered), &taken, &identity.name)?;
    let variables = variables(&project);
    let Export { files, deployment } = lifecycle::preview_with(&home, &project, &request, |binding| {
        let binding = Binding {
            identity: &identity,
            folder,
            subnets,
            variables: &variables,
            own_variables: &variables,
            engine: EngineKind::Docker,
            ..binding
        };
        let mut facts = lifecycle::survey(&home, &binding)?;
        facts.network.has_loopback_relay = false;
        network::equip(&binding, &mut facts.network)?;
        Ok(export::export(&binding, &facts, workdir.as_deref())?)
    })?;
    ui::warnings(&deployment.warnings);
    match &engine {
        Some((_, engine)) => lifecycle::build_images(&home, engine, &project, &deployment.images, false)?,
        None => ui::warn("Docker does not answer, so Compose will build the images at the first start"),
    }

    bundle_folder::replace(&out, &files)?;
    let finish = || -> Result<()> {
        fs::set_permissions(&out, Permissions::from_mode(0o700))?;
        lifecycle::copy_guard(&home, &docker, deployment.site.guard_folder().as_ref())?;
        agent::prepare_logins(&deployment)?;
        lifecycle::make_host_files(&deployment)
    };
    finish().inspect_err(|_| drop(store::remove(&out)))?;
    let folder = ui::printable(shlex::try_quote(folder)?);
    ui::say(format_args!("hole: exported; to start it: cd {folder} && docker compose run --rm agent"));
    Ok(Exit::FINE)
}

/// The host's, and it says which it leaves out.
fn variables(project: &Project) -> Strings {
    let variables = export::variables(project.bundle.sandbox(), &project.variables);
    let left_out = || project.variables.keys().filter(|name| !variables.contains_key(*name));
    if left_out().any(|name| !PROXY_VARIABLES.contains(&name.as_str())) {
        ui::warn("an export holds no API key of yours; the agent has its stored login only");
    }
    if left_out().any(|name| PROXY_VARIABLES.contains(&name.as_str()))
        && project.bundle.sandbox().egress.proxy.is_none()
    {
        ui::warn("an export does not use your HTTPS_PROXY; name the proxy in network.proxy");
    }
    variables
}

/// The real path of a folder that holds nothing yet.
fn destination(out: &Path) -> Result<PathBuf> {
    if out.symlink_metadata().is_ok() && !fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_none()) {
        let fix = "name a new folder; to replace an export, run `docker compose down --volumes` there and delete it";
        return Err(ui::hint(format_args!("{} is not an empty folder", out.display()), fix));
    }
    let real = Some(host::real_path(out)?).filter(|real| !real.iter().any(|part| part == ".."));
    real.with_context(|| format!("cannot tell where {} is", out.display()))
}
