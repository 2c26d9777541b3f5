//! The merge: global base, global profiles, project base, project profiles, enclosing projects, flags.

use super::gateway::settle_layers;
use super::mounts::Mounts;
use super::profile::{self, Document, Walk};
use super::setting::Setting;
use super::{Config, DEFAULT_AGENTS, Overrides, RecipeKind, Selection, SettingsFile, Surroundings, allow_list, check};
use crate::diagnostic::{Diagnostics, Origin, Scope, Sourced};
use crate::value::{Name, Text};

/// More missing parents than this are surely one mistake, and each message lists every profile.
const MOST_MISSING_PARENTS: usize = 20;

/// What the files say wherever the project lies.
pub fn resolve(
    global: Option<&SettingsFile>,
    project: Option<&SettingsFile>,
    selection: &Selection,
) -> Result<Config, Diagnostics> {
    resolve_in(None, global, project, selection)
}

pub fn resolve_in(
    machine: Option<&Surroundings>,
    global: Option<&SettingsFile>,
    project: Option<&SettingsFile>,
    selection: &Selection,
) -> Result<Config, Diagnostics> {
    let (documents, errors) = read(machine, global, project);
    resolve_documents(machine, &documents, global.is_some(), selection, errors)
}

/// A project's file alone. It is read once, however many of its profiles are resolved.
pub struct OwnSettings<'a> {
    documents: Vec<Document<'a>>,
    warnings: Diagnostics,
}

impl<'a> OwnSettings<'a> {
    pub fn read(project: Option<&'a SettingsFile>) -> Result<Self, Diagnostics> {
        let (documents, errors) = read(None, None, project);
        Ok(Self { documents, warnings: errors.into_result()? })
    }

    /// A profile that `profile` builds on and that the file does not define.
    pub fn foreign_parent(&self, profile: &Name) -> Option<Sourced<Name>> {
        Walk::over(&self.documents, [profile]).missing.first().copied().cloned()
    }

    pub fn resolve(&self, profile: Option<&Name>) -> Result<Config, Diagnostics> {
        let selection = Selection { profile: profile.cloned(), ..Selection::default() };
        resolve_documents(None, &self.documents, false, &selection, self.warnings.clone())
    }

    /// The same where the user's own settings would have to complete it.
    pub fn resolve_in_part(&self, profile: Option<&Name>) -> Config {
        let selection = Selection { profile: profile.cloned(), ..Selection::default() };
        merge(None, &self.documents, false, &selection, &mut Diagnostics::new())
    }
}

fn resolve_documents(
    machine: Option<&Surroundings>,
    documents: &[Document],
    first_is_global: bool,
    selection: &Selection,
    mut errors: Diagnostics,
) -> Result<Config, Diagnostics> {
    if let Some(name) = selection.profile.as_ref().filter(|_| !errors.has_errors()) {
        if !profile::is_defined(documents, name) {
            errors.push(profile::undefined(documents, name));
        }
        // Only the selected profile needs its parents: another may build on a teammate's personal one.
        let missing = Walk::over(documents, [name]).missing.into_iter().take(MOST_MISSING_PARENTS);
        errors.extend(missing.map(|parent| profile::undefined(documents, parent).at(&parent.origin)));
    }
    let mut config = merge(machine, documents, first_is_global, selection, &mut errors);
    // A value that could not be read is absent, which would make sound ones look inconsistent.
    if !errors.has_errors() {
        errors.extend(check::consistency(&config));
    }
    config.warnings = errors.into_result()?;
    Ok(config)
}

/// What the user's own settings and flags say, to compare a project's requests with. The project may complete it, so
/// an unknown profile or a key that lacks its companion is no error.
pub fn resolve_personal(
    machine: Option<&Surroundings>,
    global: Option<&SettingsFile>,
    selection: &Selection,
) -> Result<Config, Diagnostics> {
    let (documents, mut errors) = read(machine, global, None);
    let config = merge(machine, &documents, global.is_some(), selection, &mut errors);
    errors.into_result().map(|_| config)
}

/// The selected profile and all that it extends, parents first.
pub fn applied_profiles(
    global: Option<&SettingsFile>,
    project: Option<&SettingsFile>,
    selected: &Name,
) -> Result<Vec<Name>, Diagnostics> {
    let (documents, errors) = read(None, global, project);
    errors.into_result()?;
    Ok(Walk::over(&documents, [selected]).order.into_iter().cloned().collect())
}

/// Those of the enclosing projects come last.
fn read<'a>(
    machine: Option<&Surroundings<'a>>,
    global: Option<&'a SettingsFile>,
    project: Option<&'a SettingsFile>,
) -> (Vec<Document<'a>>, Diagnostics) {
    let mut errors = Diagnostics::new();
    let files = [(global, None), (project, global)];
    let mut documents: Vec<_> =
        files.into_iter().filter_map(|(file, above)| Some(Document::read(file?, above, &mut errors))).collect();
    errors.extend(Walk::everything(&documents).errors);
    for (_, file) in machine.map_or(&[][..], |machine| machine.enclosing) {
        let document = [Document::read(file, global, &mut errors)];
        errors.extend(Walk::everything(&document).errors);
        documents.extend(document);
    }
    (documents, errors)
}

fn merge(
    machine: Option<&Surroundings>,
    all: &[Document],
    first_is_global: bool,
    selection: &Selection,
    errors: &mut Diagnostics,
) -> Config {
    let (documents, enclosing) = all.split_at(all.len() - machine.map_or(0, |machine| machine.enclosing.len()));
    let global = &documents[..usize::from(first_is_global)];
    let chain = Walk::over(documents, &selection.profile).order;
    let chosen_by_user = Walk::over(global, &selection.profile).order;
    let (mut config, mut mounts) = (Config::default(), Mounts::default());
    for (index, document) in documents.iter().enumerate() {
        let mut layer = mounts.take_from(document.base.clone(), machine);
        for name in &chain {
            let scope = if chosen_by_user.contains(name) { document.file.origin().scope } else { Scope::Project };
            layer.absorb(mounts.take_from(document.overlay(name, scope).unwrap_or_default(), machine));
        }
        if let Some(agents) = &mut layer.container.enabled_agents {
            keep_origins(agents, config.container.enabled_agents.take().unwrap_or_default());
        }
        if index < global.len() {
            config.everywhere = layer.files.patterns();
        }
        config.absorb(layer);
    }
    if let Some(machine) = machine {
        // What an enclosing project's profile extends counts for its restrictions, and switches nothing on.
        let wider_chain = Walk::over(all, &selection.profile).order;
        for ((above, file), document) in machine.enclosing.iter().zip(enclosing) {
            let borrowed = wider_chain.iter().filter(|name| !chain.contains(name));
            let mut outer = Config::default();
            (borrowed.filter_map(|name| global.first()?.overlay(name, Scope::Project)))
                .chain([document.base.clone()])
                .chain(wider_chain.iter().filter_map(|name| document.overlay(name, Scope::Project)))
                .for_each(|layer| outer.absorb(layer));
            errors.extend(above.restrict(&mut config, outer, &machine.expansion).err());
            config.enclosing.push(file.name().to_owned());
        }
    }
    config.absorb(mounts.take_from(flags(&selection.overrides), machine));
    mounts.put_in(&mut config);
    allow_list::unfold_presets(&mut config);
    config.settle();
    settle_layers(&mut config.network.requests, &mut config.git.repositories);
    config.everywhere.settle();
    config.run = selection.overrides.run.clone();
    let added = selection.agent.clone().filter(is_optional_agent).or(config.run.added_agent.take());
    config.run.added_agent = added.filter(|_| config.container.enabled_agents.is_none());
    config
}

fn is_optional_agent(name: &Name) -> bool {
    RecipeKind::Agent.built_in().contains(&name.as_str()) && !DEFAULT_AGENTS.contains(&name.as_str())
}

/// A project's list of agents replaces the user's, but asks for nothing where it repeats it.
fn keep_origins(agents: &mut Vec<Sourced<Name>>, replaced: Vec<Sourced<Name>>) {
    let names: std::collections::BTreeSet<_> = agents.iter().map(|agent| agent.value.clone()).collect();
    agents.extend(replaced.into_iter().filter(|agent| names.contains(&agent.value)));
}

fn flags(overrides: &Overrides) -> Config {
    fn from<T: Clone>(flag: &str) -> impl Fn(&T) -> Sourced<T> {
        let origin = Origin::flag(flag);
        move |value| Sourced::new(value.clone(), origin.clone())
    }
    let Overrides {
        run: _,
        docker,
        offline,
        libraries,
        allow,
        allow_files,
        ports,
        image,
        cpu_limit,
        memory_limit,
        environment,
    } = overrides;
    let mut config = Config::default();
    config.container.docker = docker.then(|| from("--with-docker")(&true));
    config.container.image = image.as_ref().map(from("--image"));
    config.container.cpu_limit = cpu_limit.as_ref().map(from("--cpu"));
    config.container.memory_limit = memory_limit.as_ref().map(from("--memory"));
    config.network.offline = offline.then(|| from("--offline")(&true));
    config.network.allow = allow.iter().map(from("hole allow --once")).collect();
    config.network.allow_files = allow_files.iter().map(from("--domains-file")).collect();
    config.network.ports = ports.iter().map(from("--publish")).collect();
    config.libraries = libraries.iter().map(|(path, library)| (path.clone(), from("--library")(library))).collect();
    config.environment = environment.iter().map(|name| (name.clone(), from("--env")(&Text::variable(name)))).collect();
    config
}
