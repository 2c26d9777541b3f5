//! A policy, lowered: the sandbox that is its ceiling, and what it adds to every other.

use std::collections::BTreeMap;
use std::mem::take;

use super::Sandbox;
use super::recipe::{Kind, SHELL, file};
use crate::diagnostic::{Diagnostics, Origin, Sourced};
use crate::inputs::{Folder, Inputs, Purpose, Script};
use crate::settings::{Config, PolicyFile, Reliance};
use crate::value::Name;

#[derive(Clone)]
pub struct Policy {
    pub origin: Origin,
    pub contact: Option<String>,
    /// On its own file, and on those that it names.
    pub reliances: Vec<Reliance>,
    /// Where `atMost` names each section, and each `SECTION.KEY`.
    pub(crate) named: BTreeMap<String, Origin>,
    /// `atMost` with `require` merged in.
    pub(crate) ceiling: Sandbox,
    /// `require` alone, if there is one.
    pub(crate) floor: Option<Sandbox>,
    pub(crate) against: Against,
    require: Config,
    inputs: Inputs,
}

/// Where `require` sets what another setting would set aside. So that one is bound, though its section is not named.
#[derive(Clone)]
pub(crate) struct Against {
    pub direct: Option<Origin>,
    pub prebuilt_image: Option<Origin>,
    pub no_proxy: Option<Origin>,
}

impl Against {
    fn of(require: &Config) -> Self {
        fn first<'a, T: 'a>(values: impl IntoIterator<Item = &'a Sourced<T>>) -> Option<Origin> {
            values.into_iter().next().map(|it| it.origin.clone())
        }
        let Config { files, container, network, dependencies, hooks, .. } = require;
        let layers = [first(&container.base_image), first(dependencies), first(&container.stacks), first(&hooks.setup)];
        Self {
            direct: first(files.direct.iter().filter(|it| !it.value)).or(first(files.patterns().first())),
            prebuilt_image: layers.into_iter().flatten().next(),
            no_proxy: first(network.proxy.iter().filter(|it| it.0.is_some())),
        }
    }
}

impl Policy {
    /// `fetch` reads the files that some settings name, as for a project.
    pub fn lower<E: From<Diagnostics>>(
        file: PolicyFile,
        mut fetch: impl FnMut(&mut Config) -> Result<Inputs, E>,
    ) -> Result<Self, E> {
        let PolicyFile { origin, mut at_most, mut require, named, contact } = file;
        let inputs = fetch(&mut require)?;
        // Of the ceiling's files only the allow-lists are read. Its scripts are paths, whatever they hold.
        let mut lists = Config::default();
        lists.network.allow_files = take(&mut at_most.network.allow_files);
        fetch(&mut lists)?;
        at_most.network.allow.append(&mut lists.network.allow);

        let lists_agents = [&at_most, &require].iter().any(|it| it.container.enabled_agents.is_some());
        if !named.contains_key("container") {
            let agents = Kind::Agent.built_in().into_iter().filter_map(|name| name.parse().ok());
            at_most.container.enabled_agents = Some(agents.map(|name| Sourced::new(name, origin.clone())).collect());
            let rules_out_docker = require.container.runtime.as_ref().is_some_and(|it| it.has_own_kernel());
            at_most.container.docker = Some(Sourced::new(!rules_out_docker, origin.clone()));
        }
        let mut ceiling = outline(at_most, &require, &inputs)?;
        if !lists_agents {
            ceiling.recipes.agents.iter_mut().for_each(|agent| agent.allow.clear());
        }
        let floor = (!require.is_empty()).then(|| outline(Config::default(), &require, &inputs)).transpose()?;
        let (against, reliances) = (Against::of(&require), Vec::new());
        Ok(Self { origin, contact, reliances, named, ceiling, floor, against, require, inputs })
    }

    pub(crate) fn chooses_agents(&self) -> bool {
        self.require.container.enabled_agents.is_some()
    }

    /// Where it switches off that an agent's state is kept, and that its key is supplied.
    pub(crate) fn switches_off(&self, agent: &Name) -> [Option<&Origin>; 2] {
        let Some(settings) = self.ceiling.settings.0.agents.get(agent) else { return [None; 2] };
        [&settings.persist_state, &settings.supply_key]
            .map(|it| it.as_ref().filter(|it| !it.value).map(|it| &it.origin))
    }

    fn impose(&self, config: &mut Config, inputs: &mut Inputs) -> Result<(), Diagnostics> {
        add_scripts(&self.inputs, inputs);
        config.impose(&self.require)
    }
}

impl Sandbox {
    /// With what the policies require merged in, the last one last.
    pub fn lower_under<'a>(
        mut config: Config,
        mut inputs: Inputs,
        policies: impl IntoIterator<Item = &'a Policy>,
    ) -> Result<Self, Diagnostics> {
        // Beside a required pattern this is a breach, which names the policy, and not a contradiction.
        let direct = config.files.direct.take();
        for policy in policies.into_iter().filter(|policy| policy.floor.is_some()) {
            policy.impose(&mut config, &mut inputs)?;
        }
        config.files.direct = config.files.direct.or(direct);
        Self::lower(config, inputs)
    }

    /// The same for a sandbox that was lowered without them. `None` if they require nothing.
    pub fn under(&self, policies: &[Policy]) -> Result<Option<Self>, Diagnostics> {
        let requires = policies.iter().any(|policy| policy.floor.is_some());
        requires.then(|| Self::lower_under(self.settings.0.clone(), self.inputs.clone(), policies)).transpose()
    }

    /// What is known of a sandbox whose files cannot be read here. It is for comparing, and cannot run.
    pub fn outline(config: Config) -> Result<Self, Diagnostics> {
        let inputs = stand_ins(&config, &Config::default());
        Self::lower(config, inputs)
    }
}

fn outline(mut config: Config, require: &Config, required: &Inputs) -> Result<Sandbox, Diagnostics> {
    let mut inputs = stand_ins(&config, require);
    add_scripts(required, &mut inputs);
    config.impose(require)?;
    Sandbox::lower(config, inputs)
}

/// An empty file for each script of `config`, and an empty recipe for each agent or stack of the user's in either.
fn stand_ins(config: &Config, require: &Config) -> Inputs {
    let mut inputs = Inputs::default();
    for need in config.needs() {
        let outside_project = !need.path.is_in_project();
        let script = Script { name: need.path.value, bytes: Vec::new(), origin: need.path.origin, outside_project };
        match need.purpose {
            Purpose::Hook(kind) => inputs.hooks.entry(kind).or_default().push(script),
            Purpose::Certificate => inputs.certificates.push(script),
            Purpose::AllowList => {}
        }
    }
    let own = |kind: Kind, names: &[Sourced<Name>], folder: Folder| {
        let names = names.iter().filter(|name| name.as_str() != SHELL && !kind.built_in().contains(&name.as_str()));
        names.map(|name| (name.value.clone(), folder.clone())).collect::<Vec<_>>()
    };
    for container in [&config.container, &require.container] {
        let agent = Folder::from([(file::COMMAND.into(), br#"["true"]"#.into()), (file::ALLOW.into(), Vec::new())]);
        inputs.agents.extend(own(Kind::Agent, container.enabled_agents.as_deref().unwrap_or_default(), agent));
        inputs.stacks.extend(own(Kind::Stack, &container.stacks, Folder::new()));
    }
    inputs
}

fn add_scripts(required: &Inputs, inputs: &mut Inputs) {
    let add = |required: &[Script], scripts: &mut Vec<Script>| {
        scripts.retain(|script| required.iter().all(|it| it.name != script.name));
        scripts.extend_from_slice(required);
    };
    required.hooks.iter().for_each(|(kind, scripts)| add(scripts, inputs.hooks.entry(*kind).or_default()));
    add(&required.certificates, &mut inputs.certificates);
}
