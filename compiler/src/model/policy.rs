//! A policy, lowered: the sandbox that is its ceiling, and what it adds to every other.

use std::collections::BTreeMap;
use std::mem::take;

use super::Sandbox;
use super::recipe::{Kind, SHELL, file};
use crate::diagnostic::{Diagnostics, Origin, Sourced};
use crate::inputs::{Folder, Inputs, Purpose, Script};
use crate::settings::{Config, PolicyFile};
use crate::value::Name;

#[derive(Clone)]
pub struct Policy {
    pub origin: Origin,
    pub contact: Option<String>,
    /// Where `atMost` names each section, and each `SECTION.KEY`.
    pub(crate) named: BTreeMap<String, Origin>,
    /// `atMost` with `require` merged in.
    pub(crate) ceiling: Sandbox,
    /// `require` alone, if there is one.
    pub(crate) floor: Option<Sandbox>,
    /// Where `require` sets what a plain mount would set aside.
    pub(crate) against_direct: Option<Origin>,
    require: Config,
    inputs: Inputs,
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
            at_most.container.docker = Some(Sourced::new(true, origin.clone()));
        }
        let mut ceiling = outline(at_most, &require, &inputs)?;
        if !lists_agents {
            ceiling.recipes.agents.iter_mut().for_each(|agent| agent.allow.clear());
        }
        let floor = (!require.is_empty()).then(|| outline(Config::default(), &require, &inputs)).transpose()?;
        let pattern = require.files.patterns().first().map(|pattern| pattern.origin.clone());
        let against_direct =
            require.files.direct.as_ref().filter(|it| !it.value).map(|it| it.origin.clone()).or(pattern);
        Ok(Self { origin, contact, named, ceiling, floor, against_direct, require, inputs })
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
        for policy in policies.into_iter().filter(|policy| policy.floor.is_some()) {
            policy.impose(&mut config, &mut inputs)?;
        }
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
