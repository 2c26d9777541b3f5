//! What the user asked to run, and what binding it to this machine gives.

use anyhow::Result;
use hole_compiler::bind::{self, Binding, EngineKind, HostFacts, Identity, Launch, Subnets};
use hole_compiler::bundle::Bundle;
use hole_compiler::compose::Strings;
use hole_compiler::value::Name;

use super::instance::folders;
use super::{Handle, Instance};
use crate::engine::Engine;
use crate::gate::Pins;
use crate::host;
use crate::part::PARTS;
use crate::project::{Project, SandboxArgs};
use crate::store::Home;

/// The flags of one run. None of them is in the bundle.
#[derive(Clone, Default, clap::Args)]
pub struct Request {
    /// Open a shell instead of the agent, and show what hole does
    #[arg(short, long, conflicts_with = "arguments")]
    pub debug: bool,
    /// At exit, write the names that the sandbox looked up to a file under ~/.hole/logs
    #[arg(short = 'n', long)]
    pub dump_network_access: bool,
    /// Build the images again, with today's packages
    #[arg(short, long)]
    pub rebuild: bool,
    /// Mount the project even if it holds your home folder, ~/.hole or the engine's socket
    #[arg(long)]
    pub allow_broad_mount: bool,
    /// Keep the sandbox under this name after the agent exits, or enter the one that has it
    #[arg(long, value_name = "NAME")]
    pub name: Option<Name>,
    /// Arguments for the agent, passed as they are
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<String>,
    #[arg(skip)]
    pub pins: Pins,
    /// Whether flags give values of variables, which no digest shows.
    #[arg(skip)]
    pub sets_variables: bool,
}

impl Instance {
    pub(super) fn new(home: &Home, project: &Project, request: &Request, engine: EngineKind, id: &str) -> Result<Self> {
        Ok(Self {
            identity: Identity::new(id, host::text(&project.dir)?, home.as_str()),
            kept: request.name.is_some(),
            engine,
            user: host::user()?,
            subnets: Subnets::first(Default::default()),
            agent: project.agent.clone(),
            profile: project.profile.clone(),
            digest: project.bundle.digest().to_owned(),
            settings_files: project.settings_files.clone(),
            args: SandboxArgs::default(),
            pins: request.pins.clone(),
            allow_broad_mount: request.allow_broad_mount,
            dump_network: request.dump_network_access,
            started: jiff::Timestamp::now(),
            has_run: false,
            workdir: String::new(),
            layout: String::new(),
        })
    }
}

/// Owns what a `Binding` borrows.
pub(super) struct Inputs<'a> {
    home: &'a Home,
    instance: Instance,
    folder: String,
    bundle: &'a Bundle,
    variables: &'a Strings,
    request: &'a Request,
}

impl<'a> Inputs<'a> {
    pub fn new(
        home: &'a Home,
        instance: &Instance,
        bundle: &'a Bundle,
        variables: &'a Strings,
        request: &'a Request,
    ) -> Self {
        let folder = folders(home, instance.kept).join(&instance.identity.id).to_string_lossy().into_owned();
        Self { home, instance: instance.clone(), folder, bundle, variables, request }
    }

    pub fn binding(&self) -> Binding<'_> {
        Binding {
            bundle: self.bundle,
            identity: &self.instance.identity,
            user: &self.instance.user,
            hole_home: self.home.as_str(),
            folder: &self.folder,
            variables: self.variables,
            subnets: self.instance.subnets,
            engine: self.instance.engine,
            kept: self.instance.kept,
            agent: &self.instance.agent,
            arguments: &self.request.arguments,
            debug: self.request.debug,
            allow_broad_mount: self.instance.allow_broad_mount,
        }
    }
}

pub fn survey(home: &Home, binding: &Binding) -> Result<HostFacts> {
    let mut facts = HostFacts::default();
    PARTS.iter().try_for_each(|part| part.survey(home, binding, &mut facts))?;
    Ok(facts)
}

/// What a start would do today. It changes nothing and needs no engine.
pub fn preview(home: &Home, project: &Project, request: &Request) -> Result<Launch> {
    preview_with(home, project, request, |binding| bind::bind(&binding, &survey(home, &binding)?).map_err(Into::into))
}

/// Calls `then` with the binding of a sandbox that exists. It has none of the host's variables.
pub fn with_binding<T>(handle: &Handle, bundle: &Bundle, then: impl FnOnce(&Binding) -> Result<T>) -> Result<T> {
    let (variables, request) = Default::default();
    then(&Inputs::new(&handle.home, &handle.instance, bundle, &variables, &request).binding())
}

/// Like `preview`, for a caller that changes the binding first: its folder, its subnets or its identity.
pub fn preview_with<T>(
    home: &Home,
    project: &Project,
    request: &Request,
    then: impl FnOnce(Binding) -> Result<T>,
) -> Result<T> {
    let engine = Engine::detect().map_or(EngineKind::Docker, |engine| engine.kind);
    let mut instance = Instance::new(home, project, request, engine, "preview")?;
    instance.subnets = Subnets::first(Subnets::pool(project.bundle.sandbox()));
    then(Inputs::new(home, &instance, &project.bundle, &project.variables, request).binding())
}
