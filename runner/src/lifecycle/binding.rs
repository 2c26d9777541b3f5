//! What the user asked to run, and what binding it to this machine gives.

use anyhow::Result;
use hole_compiler::bind::{self, Binding, Deployment, HostFacts, Identity, Subnets};
use hole_compiler::bundle::Bundle;
use hole_compiler::settings::Reliance;
use hole_compiler::spec::Strings;
use hole_compiler::value::Name;
use itertools::chain;

use crate::admission::Pins;
use crate::engine::Engine;
use crate::features::FEATURES;
use crate::host;
use crate::instance::{Instance, Record};
use crate::project::{Project, SandboxArgs};
use crate::store::{Edition, Home};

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
    /// Start the agent in this folder of the project
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub workdir: Option<String>,
    /// Arguments for the agent, passed as they are
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<String>,
    #[arg(skip)]
    pub pins: Pins,
    /// Whether flags give values of variables, which no digest shows.
    #[arg(skip)]
    pub sets_variables: bool,
}

/// What the user asks for, admitted.
pub struct Wish<'a> {
    pub project: &'a Project,
    pub request: &'a Request,
    /// The flags to remember.
    pub args: SandboxArgs,
    /// Taken before the settings were read.
    pub edition: Edition,
}

impl Wish<'_> {
    pub(super) fn laid_over(&self, earlier: &Record) -> Record {
        let Self { project, request, .. } = self;
        Record {
            agent: project.agent.clone(),
            profile: project.profile.clone(),
            profiles: project.profiles.clone(),
            digest: project.bundle.digest().to_owned(),
            revision: hole_compiler::REVISION,
            settings_files: project.settings_files.clone(),
            args: self.args.clone(),
            pins: request.pins.clone(),
            allow_broad_mount: earlier.allow_broad_mount || request.allow_broad_mount,
            workdir: request.workdir.clone().or(earlier.workdir.clone()),
            dump_network: request.dump_network_access,
            ..earlier.clone()
        }
    }
}

/// Owns what a `Binding` borrows.
pub(super) struct BindingParts<'a> {
    instance: Instance,
    folder: String,
    bundle: &'a Bundle,
    variables: &'a Strings,
    own_variables: Strings,
    reliances: Vec<Reliance>,
    request: Request,
}

impl<'a> BindingParts<'a> {
    pub fn new(instance: &Instance, bundle: &'a Bundle, wish: &'a Wish) -> Self {
        Self { request: wish.request.clone(), ..Self::of_project(instance, bundle, wish.project) }
    }

    pub fn of_project(instance: &Instance, bundle: &'a Bundle, project: &'a Project) -> Self {
        let of_policies = project.policies.iter().flat_map(|policy| &policy.reliances);
        Self {
            variables: &project.variables,
            own_variables: host::variables(),
            reliances: chain!(&project.selection.reliances, &project.reliances, of_policies).cloned().collect(),
            ..Self::without_variables(instance, bundle)
        }
    }

    pub fn without_variables(instance: &Instance, bundle: &'a Bundle) -> Self {
        static NONE: Strings = Strings::new();
        Self {
            instance: instance.clone(),
            folder: instance.site().folder,
            bundle,
            variables: &NONE,
            own_variables: Strings::new(),
            reliances: Vec::new(),
            request: Request::default(),
        }
    }

    pub fn binding(&self) -> Binding<'_> {
        let record = &self.instance.record;
        Binding {
            bundle: self.bundle,
            identity: &record.identity,
            user: &record.user,
            hole_home: self.instance.home.as_str(),
            folder: &self.folder,
            variables: self.variables,
            own_variables: &self.own_variables,
            reliances: &self.reliances,
            subnets: record.subnets,
            engine: record.engine,
            kept: record.kept,
            has_run: record.has_run,
            agent: &record.agent,
            arguments: &self.request.arguments,
            debug: self.request.debug,
            allow_broad_mount: record.allow_broad_mount || self.request.allow_broad_mount,
        }
    }
}

pub fn survey(home: &Home, binding: &Binding) -> Result<HostFacts> {
    let mut facts = HostFacts { zone: host::zone::OF_HOST.clone(), ..HostFacts::default() };
    FEATURES.iter().try_for_each(|feature| feature.survey(home, binding, &mut facts))?;
    Ok(facts)
}

/// The facts for `bind`, with all that the features had to do first.
pub(super) fn gather(instance: &Instance, binding: &Binding) -> Result<HostFacts> {
    let mut facts = survey(&instance.home, binding)?;
    FEATURES.iter().try_for_each(|feature| feature.prepare(instance, binding, &mut facts))?;
    Ok(facts)
}

/// What a start would do today. It changes nothing and needs no engine.
pub fn preview(home: &Home, project: &Project, request: &Request) -> Result<Deployment> {
    preview_with(home, project, request, |binding| bind::bind(&binding, &survey(home, &binding)?).map_err(Into::into))
}

/// Like `preview`, for a caller that changes the binding first: its folder, its subnets or its identity.
pub fn preview_with<T>(
    home: &Home,
    project: &Project,
    request: &Request,
    then: impl FnOnce(Binding) -> Result<T>,
) -> Result<T> {
    let engine = Engine::chosen();
    let identity = Identity::new("preview", host::text(&project.dir)?, home.as_str());
    let bare = Record::bare(identity, request.name.is_some(), &Engine::of(engine, None), project.agent.clone())?;
    let mut record = Record { engine, ..bare };
    record.subnets = Subnets::first(Subnets::pool(project.bundle.sandbox()));
    let parts = BindingParts::of_project(&Instance::new(home, record), &project.bundle, project);
    then(BindingParts { request: request.clone(), ..parts }.binding())
}
