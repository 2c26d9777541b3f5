//! Takes the files that a bundle was compiled from out of it again.

use std::collections::BTreeMap;

use super::damaged;
use crate::bundle::{Files, sha256};
use crate::diagnostic::{Diagnostic, Scope};
use crate::emit::manifest::{Input, InputKind};
use crate::inputs::{Folder, Inputs, Lockfile, Script};
use crate::settings::SettingsFile;
use crate::value::Name;

pub(super) fn gather(listed: &[Input], files: &Files) -> Result<Inputs, Diagnostic> {
    let mut inputs = Inputs::default();
    for input in listed {
        let bytes = files.get(&input.file).filter(|bytes| sha256(bytes) == input.sha256);
        let bytes = bytes
            .ok_or_else(|| damaged(&format!("{} is not the {} that the manifest lists", input.file, input.name)))?;
        let script = || -> Result<Script, Diagnostic> {
            let name = input.name.parse().map_err(|_| damaged(&format!("`{}` is not a path", input.name)))?;
            Ok(Script { name, bytes: bytes.clone(), origin: super::origin(), outside_project: input.outside_project })
        };
        match input.kind {
            InputKind::Hook(hook) => inputs.hooks.entry(hook).or_default().push(script()?),
            InputKind::Lock => {
                let lock = SettingsFile::new(Scope::Project, super::MANIFEST, bytes).and_then(|it| Lockfile::read(&it));
                inputs.lock =
                    Some(lock.map_err(|_| damaged(&format!("{} is not a lock", input.file)))?.without_lines());
            }
            InputKind::Certificate => inputs.certificates.push(script()?),
            InputKind::Agent => add_to_folder(&mut inputs.agents, &input.name, bytes)?,
            InputKind::Stack => add_to_folder(&mut inputs.stacks, &input.name, bytes)?,
        }
    }
    Ok(inputs)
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
