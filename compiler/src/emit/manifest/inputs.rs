//! The files that a bundle was compiled from, and where it holds them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::emit::Draft;
use crate::hash::sha256;
use crate::inputs::{Inputs, LOCKFILE, Lockfile};
use crate::model::Sandbox;
use crate::settings::HookKind;
use crate::value::Name;

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Input {
    pub kind: InputKind,
    /// The path that the settings gave, or `NAME/FILE` for an agent or a stack.
    pub name: String,
    /// Where the bundle has it.
    pub file: String,
    pub sha256: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outside_project: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum InputKind {
    Certificate,
    Agent,
    Stack,
    Lock,
    #[serde(untagged)]
    Hook(HookKind),
}

impl Input {
    /// Whether it is the same input, wherever the templates put it.
    pub(crate) fn is_same(&self, other: &Input) -> bool {
        (self.kind, &self.name, &self.sha256) == (other.kind, &other.name, &other.sha256)
    }
}

/// Lists the inputs. One that no other file of the bundle equals is added under `sources/`.
pub(super) fn place(sandbox: &Sandbox, draft: &mut Draft) -> Vec<Input> {
    let Inputs { hooks, certificates, agents, stacks, lock } = &sandbox.inputs;
    let lock = lock.as_ref().map(Lockfile::to_toml);
    let mut all: Vec<(InputKind, String, &[u8], bool)> = Vec::new();
    let scripts = hooks.iter().map(|(hook, scripts)| (InputKind::Hook(*hook), scripts));
    for (kind, scripts) in scripts.chain([(InputKind::Certificate, certificates)]) {
        all.extend(
            scripts.iter().map(|script| (kind, script.name.to_string(), &*script.bytes, script.outside_project)),
        );
    }
    for (kind, folders) in [(InputKind::Agent, agents), (InputKind::Stack, stacks)] {
        // The user's other stacks leave no trace in the bundle.
        let is_used =
            |name: &Name| kind == InputKind::Agent || sandbox.recipes.stacks.iter().any(|stack| stack.name == *name);
        for (name, folder) in folders.iter().filter(|(name, _)| is_used(name)) {
            all.extend(folder.iter().map(|(path, bytes)| (kind, format!("{name}/{path}"), &**bytes, false)));
        }
    }
    all.extend(lock.iter().map(|text| (InputKind::Lock, LOCKFILE.to_owned(), text.as_bytes(), false)));
    if all.is_empty() {
        return Vec::new();
    }

    let mut present: BTreeMap<String, String> =
        draft.files.iter().map(|(path, bytes)| (sha256(bytes), path.clone())).collect();
    let inputs = all.into_iter().map(|(kind, name, bytes, outside_project)| {
        let sha256 = sha256(bytes);
        let file = present.entry(sha256.clone()).or_insert_with(|| {
            let file = format!("sources/{}", &sha256[..32]);
            draft.add(&file, bytes);
            file
        });
        Input { kind, name, file: file.clone(), sha256, outside_project }
    });
    inputs.collect()
}
