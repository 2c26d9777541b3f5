//! The agent's image, and the scripts of its agents and stacks that run in the container.

mod layers;

use serde::Serialize;

use super::Draft;
use crate::model::Sandbox;
use crate::model::recipe::{Recipe, file};
use crate::settings::HookKind;
use layers::{Layer, Stage};

/// These files of a recipe cannot affect its layer, so editing them rebuilds nothing.
const NOT_FOR_THE_BUILD: [&str; 5] = [file::DEFINITION, file::COMMAND, file::ALLOW, file::START, file::PRESTART];

#[derive(Serialize)]
struct Dockerfile {
    base: String,
    certificates: bool,
    /// With `build.allow`, the instruction that ties later layers to its list.
    filter: Option<String>,
    stages: Vec<Stage>,
    as_root: Vec<Layer>,
    as_user: Vec<Layer>,
}

pub(crate) fn emit(sandbox: &Sandbox, draft: &mut Draft) {
    for script in ["merge-folder", "network.md", "prepare.d/30-agent-state.sh"] {
        draft.copy_template(&format!("agent/runtime/{script}"), &format!("agent/runtime/{script}"));
    }
    for recipe in sandbox.recipes.all() {
        for (name, bytes) in recipe.files.iter().filter(|(name, _)| NOT_FOR_THE_BUILD.contains(&name.as_str())) {
            add_file_of(recipe, format!("agent/runtime/{}/{name}", recipe.folder()), bytes, draft);
        }
    }
    match &sandbox.image.prebuilt {
        Some(_) => fit_prebuilt(draft),
        None => build(sandbox, draft),
    }
}

/// A prebuilt image gets its user when it starts.
fn fit_prebuilt(draft: &mut Draft) {
    draft.copy_template("agent/build/mirror-user", "agent/runtime/mirror-user");
    draft.copy_template("agent/runtime/prepare.d/00-user.sh", "agent/runtime/prepare.d/00-user.sh");
}

fn build(sandbox: &Sandbox, draft: &mut Draft) {
    draft.copy_templates("agent/build", "agent/build");
    for recipe in sandbox.recipes.all() {
        for (name, bytes) in build_files(recipe) {
            add_file_of(recipe, format!("agent/build/{}/{name}", recipe.folder()), bytes, draft);
        }
    }
    let certificates = &sandbox.inputs.certificates;
    for (index, certificate) in certificates.iter().enumerate() {
        draft.add(format!("agent/build/certificates/{index}.crt"), certificate.bytes.clone());
    }
    for (index, hook) in sandbox.inputs.hooks(HookKind::Setup).iter().enumerate() {
        draft.add(format!("agent/build/{}", layers::setup_hook_path(index, hook)), hook.bytes.clone());
    }
    let dockerfile = Dockerfile {
        base: sandbox.image.base.to_string(),
        certificates: !certificates.is_empty(),
        filter: layers::filter(sandbox),
        stages: sandbox.recipes.all().flat_map(layers::stages).collect(),
        as_root: layers::as_root(sandbox),
        as_user: layers::as_user(sandbox),
    };
    draft.render("agent/Dockerfile.j2", "agent/Dockerfile", dockerfile);
}

fn add_file_of(recipe: &Recipe, path: String, bytes: &[u8], draft: &mut Draft) {
    if recipe.own { draft.add(path, bytes) } else { draft.add_fixed(path, bytes) }
}

fn build_files(recipe: &Recipe) -> impl Iterator<Item = (&String, &Vec<u8>)> {
    recipe.files.iter().filter(|(name, _)| !NOT_FOR_THE_BUILD.contains(&name.as_str()))
}
