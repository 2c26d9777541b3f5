//! The Dockerfile's instructions for agents, stacks, dependencies and setup hooks, and their order.

use itertools::Itertools;
use serde::Serialize;

use super::build_files;
use crate::hash::sha256;
use crate::inputs::{Script, Versions};
use crate::model::Sandbox;
use crate::model::recipe::{Agent, Kind, Recipe, file};
use crate::settings::{DEFAULT_AGENTS, HookKind};
use crate::value::{ImageRef, Version};

/// Where the files of `agent/build` go in the image.
const IN_IMAGE: &str = "/usr/local/share/hole";

#[derive(Serialize)]
pub(super) struct Layer {
    title: String,
    instructions: Vec<String>,
}

/// An image of its own, in which a script makes what a recipe copies.
#[derive(Serialize)]
pub(super) struct Stage {
    name: String,
    image: String,
    instructions: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Root,
    User,
}

#[derive(Clone, Copy)]
struct Install<'a> {
    recipe: &'a Recipe,
    version: Option<&'a Version>,
    locked: Option<&'a Versions>,
}

pub(super) fn stages(recipe: &Recipe) -> Vec<Stage> {
    let install = Install { recipe, version: None, locked: None };
    let stage = |(index, (image, script)): (usize, (&ImageRef, &str))| Stage {
        name: stage_name(recipe, index),
        image: image.to_string(),
        instructions: vec![
            install.copy_folder(),
            format!("RUN {} && {}", install.make_runnable(), install.run(script)),
        ],
    };
    scripted_copies(recipe).enumerate().map(stage).collect()
}

/// The image and script of each stage. Copies that name the same ones share it.
fn scripted_copies(recipe: &Recipe) -> impl Iterator<Item = (&ImageRef, &str)> {
    recipe.definition.copy.iter().filter_map(|copied| Some((&copied.image, copied.after.as_deref()?))).unique()
}

fn stage_name(recipe: &Recipe, index: usize) -> String {
    format!("{}-{}-{index}", recipe.kind, recipe.name)
}

/// `dependencies` come after what is built in, which is slow to install and does not need them, and before the
/// user's own recipes, which may.
pub(super) fn as_root(sandbox: &Sandbox) -> Vec<Layer> {
    let (own, built_in): (Vec<_>, Vec<_>) = installs(sandbox).into_iter().partition(|install| install.recipe.own);
    let packages = sandbox.image.packages.iter().map(|package| package.as_str()).sorted().dedup();
    let dependencies = Layer { title: "dependencies".to_owned(), instructions: Vec::from_iter(apt_install(packages)) };
    let filter = Layer { title: "build.allow".to_owned(), instructions: Vec::from_iter(filter(sandbox)) };
    let layers =
        built_in.iter().map(Install::as_root).chain([filter, dependencies]).chain(own.iter().map(Install::as_root));
    layers.filter(|layer| !layer.instructions.is_empty()).collect()
}

/// What was installed behind one list must not come from the cache for another. hole's own recipes come before it.
pub(super) fn filter(sandbox: &Sandbox) -> Option<String> {
    let allowed = sandbox.image.build_allow.as_ref()?.entries().join(" ");
    let denied = sandbox.egress.denied.iter().map(ToString::to_string).sorted().join(" ");
    Some(format!("ARG HOLE_BUILD_ALLOW={:.16}", sha256(format!("{allowed}\n{denied}"))))
}

pub(super) fn as_user(sandbox: &Sandbox) -> Vec<Layer> {
    let (installs, hooks) = (installs(sandbox), sandbox.inputs.hooks(HookKind::Setup));
    let mut layers: Vec<_> = installs.iter().map(Install::as_user).collect();
    layers.extend(hooks.iter().enumerate().map(|(index, hook)| setup_hook(&setup_hook_path(index, hook))));

    let states = installs.iter().flat_map(|install| &install.recipe.definition.state);
    let states = states.map(|folder| folder.relative()).join(" ");
    let may_have_written = !hooks.is_empty() || installs.iter().any(|install| install.recipe.has(file::INSTALL_USER));
    if may_have_written && !states.is_empty() {
        let instructions =
            vec![format!("COPY build/keep-state {IN_IMAGE}/"), format!("RUN sh {IN_IMAGE}/keep-state {states}")];
        layers.push(Layer { title: "What the scripts left in the agents' state folders".to_owned(), instructions });
    }
    layers.retain(|layer| !layer.instructions.is_empty());
    layers
}

/// Built-in agents, the default ones first and each after the stacks that it requires; then the other stacks;
/// then the user's own agents. So adding a stack or an agent reinstalls none of the default ones.
fn installs(sandbox: &Sandbox) -> Vec<Install<'_>> {
    let agents = sandbox.recipes.agents.iter();
    let agents = agents.sorted_by_key(|agent| (!DEFAULT_AGENTS.contains(&agent.name.as_str()), &agent.name));
    let (own, built_in): (Vec<&Agent>, Vec<&Agent>) = agents.partition(|agent| agent.recipe.own);
    let stacks = || sandbox.recipes.stacks.iter().map(|recipe| Install { recipe, version: None, locked: None });
    let mut ordered = Vec::new();
    for agent in built_in {
        ordered.extend(stacks().filter(|stack| agent.recipe.definition.requires.contains(&stack.recipe.name)));
        ordered.push(Install::of(agent));
    }
    ordered.extend(stacks().chain(own.into_iter().map(Install::of)));
    let ordered = ordered.into_iter().unique_by(|install| install.recipe.folder());
    ordered.map(|install| Install { locked: sandbox.locked_versions(install.recipe), ..install }).collect()
}

impl<'a> Install<'a> {
    fn of(agent: &'a Agent) -> Self {
        Self { recipe: &agent.recipe, version: agent.version.as_ref(), locked: None }
    }

    fn as_root(&self) -> Layer {
        let definition = &self.recipe.definition;
        let mut instructions = Vec::new();
        for copied in &definition.copy {
            let wanted = copied.after.as_deref().map(|script| (&copied.image, script));
            let stage = scripted_copies(self.recipe).position(|stage| Some(stage) == wanted);
            let source = stage.map_or_else(|| copied.image.to_string(), |index| stage_name(self.recipe, index));
            instructions.push(format!("COPY --from={source} {} {}", copied.from, copied.to));
        }
        instructions.extend(apt_install(definition.packages.iter().map(|package| package.as_str())));
        instructions.extend(self.environment(Phase::Root));
        if build_files(self.recipe).next().is_some() {
            let script = self.recipe.has(file::INSTALL_ROOT).then(|| self.run(file::INSTALL_ROOT));
            let commands = [self.make_runnable()].into_iter().chain(script).join(" \\\n && ");
            instructions.extend([self.copy_folder(), format!("RUN {commands}")]);
        }
        Layer { title: self.recipe.to_string(), instructions }
    }

    fn as_user(&self) -> Layer {
        let script = self.recipe.has(file::INSTALL_USER).then(|| format!("RUN {}", self.run(file::INSTALL_USER)));
        let instructions = self.environment(Phase::User).into_iter().chain(script).collect();
        Layer { title: self.recipe.to_string(), instructions }
    }

    /// Sets the variables and the entries of PATH that belong to this phase. A stack's installer may need them; an
    /// agent's wait, so that a change to one reinstalls nothing.
    fn environment(&self, phase: Phase) -> Option<String> {
        let wanted = |value: &str| (in_home(value) || self.recipe.kind == Kind::Agent) == (phase == Phase::User);
        let definition = &self.recipe.definition;
        let variables = definition.variables.iter().filter(|(_, value)| wanted(value));
        let mut pairs: Vec<_> = variables.map(|(name, value)| format!("{name}=\"{}\"", quoted(value))).collect();
        let [front, back] = [&definition.path, &definition.fallback_path]
            .map(|entries| entries.iter().filter(|entry| wanted(entry)).map(|entry| quoted(entry)).collect_vec());
        if !(front.is_empty() && back.is_empty()) {
            pairs.push(format!("PATH=\"{}\"", [front, vec!["$PATH".to_owned()], back].concat().join(":")));
        }
        (!pairs.is_empty()).then(|| format!("ENV {}", pairs.join(" \\\n    ")))
    }

    fn copy_folder(&self) -> String {
        format!("COPY build/{0}/ {IN_IMAGE}/{0}/", self.recipe.folder())
    }

    /// A bundle records no file modes.
    fn make_runnable(&self) -> String {
        format!("chmod -R 755 {IN_IMAGE}/{}", self.recipe.folder())
    }

    fn run(&self, script: &str) -> String {
        let version = self.version.filter(|version| version.as_str() != "latest");
        let version = version.map(|version| format!("HOLE_AGENT_VERSION={version} ")).unwrap_or_default();
        let locked =
            self.locked.into_iter().flatten().map(|(command, version)| format!("{command}={version}")).join(" ");
        let locked = if locked.is_empty() { locked } else { format!("HOLE_LOCKED='{locked}' ") };
        format!("{version}{locked}run-script {IN_IMAGE}/{}/{script}", self.recipe.folder())
    }
}

fn in_home(value: &str) -> bool {
    value.starts_with("~/")
}

/// The text between the double quotes of an `ENV` value.
fn quoted(value: &str) -> String {
    let escaped = value.replace('\\', r"\\").replace('"', r#"\""#).replace('$', r"\$");
    if in_home(value) { escaped.replacen('~', "$HOME", 1) } else { escaped }
}

fn apt_install<'a>(mut packages: impl Iterator<Item = &'a str>) -> Option<String> {
    let packages = packages.join("' '");
    (!packages.is_empty()).then(|| format!("RUN apt-install '{packages}'"))
}

/// The hook's path below `agent/build`.
pub(super) fn setup_hook_path(index: usize, hook: &Script) -> String {
    let name = hook.name.file_name().replace(|c: char| !c.is_ascii_alphanumeric() && !".-_".contains(c), "_");
    format!("setup/{index:02}-{name}")
}

fn setup_hook(path: &str) -> Layer {
    let copy = format!("COPY build/{path} {IN_IMAGE}/{path}");
    let run = format!("RUN sudo chmod 755 {IN_IMAGE}/{path} && run-script {IN_IMAGE}/{path} \"$HOME\"");
    Layer { title: "hooks.setup".to_owned(), instructions: vec![copy, run] }
}
