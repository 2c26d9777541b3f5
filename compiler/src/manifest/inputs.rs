//! The files that a bundle was compiled from, and where it holds them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::damaged;
use crate::bundle::{Files, sha256};
use crate::diagnostic::Diagnostic;
use crate::emit::Draft;
use crate::materials::{Folder, Materials, Script};
use crate::sandbox::Sandbox;
use crate::settings::HookKind;
use crate::value::Name;

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Input {
    kind: InputKind,
    /// The path that the settings gave, or `NAME/FILE` for an agent or a stack.
    name: String,
    /// Where the bundle has it.
    file: String,
    sha256: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    outside_project: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum InputKind {
    Certificate,
    Agent,
    Stack,
    #[serde(untagged)]
    Hook(HookKind),
}

impl Input {
    /// Whether it is the same input, wherever the templates put it.
    pub(super) fn is_same(&self, other: &Input) -> bool {
        (self.kind, &self.name, &self.sha256) == (other.kind, &other.name, &other.sha256)
    }
}

/// Lists the materials. One that no other file of the bundle equals is added under `sources/`.
pub(super) fn place(sandbox: &Sandbox, draft: &mut Draft) -> Vec<Input> {
    let Materials { hooks, certificates, agents, stacks } = &sandbox.materials;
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

pub(super) fn gather(inputs: &[Input], files: &Files) -> Result<Materials, Diagnostic> {
    let mut materials = Materials::default();
    for input in inputs {
        let bytes = files.get(&input.file).filter(|bytes| sha256(bytes) == input.sha256);
        let bytes = bytes
            .ok_or_else(|| damaged(&format!("{} is not the {} that the manifest lists", input.file, input.name)))?;
        let script = || -> Result<Script, Diagnostic> {
            let name = input.name.parse().map_err(|_| damaged(&format!("`{}` is not a path", input.name)))?;
            Ok(Script { name, bytes: bytes.clone(), origin: super::origin(), outside_project: input.outside_project })
        };
        match input.kind {
            InputKind::Hook(hook) => materials.hooks.entry(hook).or_default().push(script()?),
            InputKind::Certificate => materials.certificates.push(script()?),
            InputKind::Agent => add_to_folder(&mut materials.agents, &input.name, bytes)?,
            InputKind::Stack => add_to_folder(&mut materials.stacks, &input.name, bytes)?,
        }
    }
    Ok(materials)
}

fn add_to_folder(folders: &mut BTreeMap<Name, Folder>, name: &str, bytes: &[u8]) -> Result<(), Diagnostic> {
    // The path ends up among the files of a bundle that hole writes to disk.
    let is_plain = |path: &str| {
        path.split('/')
            .all(|part| !matches!(part, "" | "." | "..") && !part.contains(|c: char| c == '\\' || c.is_control()))
    };
    let parts = name.split_once('/').filter(|(_, path)| is_plain(path));
    let parts = parts.and_then(|(folder, path)| Some((folder.parse().ok()?, path)));
    let (folder, path) = parts.ok_or_else(|| damaged(&format!("`{name}` is not a file of an agent or a stack")))?;
    folders.entry(folder).or_default().insert(path.to_owned(), bytes.to_vec());
    Ok(())
}
