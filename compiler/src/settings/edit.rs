//! Changes to `network.allow` in a file's text that keep its comments and layout.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jsonc_parser::cst::{CstArray, CstInputValue, CstRootNode, CstStringLit};

use super::file::SYNTAX;
use super::{SettingsFile, applied_profiles, limits, profile_names};
use crate::diagnostic::Diagnostics;
use crate::value::{AllowEntry, Name};

/// The file's new bytes, in its own encoding, or `None` if it already lists that host with those ports.
///
/// Missing objects are created, the profile too. For a file that does not exist yet, pass an empty one.
pub fn add_allow(
    file: &SettingsFile,
    profile: Option<&Name>,
    entry: &AllowEntry,
) -> Result<Option<Vec<u8>>, Diagnostics> {
    let root = tree(file)?;
    let list = allow_list(&root, profile);
    let mut listed = entries(&list).filter(|(_, listed)| listed.host == entry.host);
    if listed.try_fold(entry.ports.clone(), |lacking, (_, listed)| lacking.without(&listed.ports)).is_none() {
        return Ok(None);
    }
    list.append(CstInputValue::String(entry.to_string()));
    let bytes = file.encode(&root.to_string());
    // One entry, or its profile, can take the file past a limit.
    let edited = SettingsFile::new(file.origin().scope, file.name(), &bytes)?;
    profile_names(&edited).map(|_| Some(bytes))
}

/// Takes the entry's ports from every entry for the same host, or with `all_ports` the whole host. An entry with no
/// port left is removed. `None` if nothing matched.
pub fn remove_allow(
    file: &SettingsFile,
    profile: Option<&Name>,
    entry: &AllowEntry,
    all_ports: bool,
) -> Result<Option<Vec<u8>>, Diagnostics> {
    let root = tree(file)?;
    let mut changed = false;
    for (node, listed) in entries(&allow_list(&root, profile)).filter(|(_, listed)| listed.host == entry.host) {
        match listed.ports.without(&entry.ports).filter(|_| !all_ports) {
            Some(ports) if ports == listed.ports => continue,
            Some(ports) => node.set_raw_value(format!("\"{}\"", AllowEntry { ports, ..listed })),
            None => node.remove(),
        }
        changed = true;
    }
    Ok(changed.then(|| file.encode(&root.to_string())))
}

/// The entries that the file itself has in the base or in a profile.
pub fn listed(file: &SettingsFile, profile: Option<&Name>) -> Result<Vec<AllowEntry>, Diagnostics> {
    Ok(entries(&allow_list(&tree(file)?, profile)).map(|(_, entry)| entry).collect())
}

/// Puts other entries, or none, in the place of those that are `replaced`, and appends the `added`. No entry is
/// written that the list has already. `None` if nothing changes.
pub fn change_allow(
    file: &SettingsFile,
    profile: Option<&Name>,
    replaced: &BTreeMap<&AllowEntry, &[AllowEntry]>,
    added: &[AllowEntry],
) -> Result<Option<Vec<u8>>, Diagnostics> {
    let root = tree(file)?;
    let list = allow_list(&root, profile);
    let (gone, kept): (Vec<_>, Vec<_>) = entries(&list).partition(|(_, entry)| replaced.contains_key(entry));
    let mut present: BTreeSet<_> = kept.iter().map(|(_, entry)| entry).collect();
    let end = if file.text().contains("\r\n") { "\r\n" } else { "\n" };
    if !added.is_empty() {
        list.ensure_multiline();
    }
    let has_lines = added.is_empty().then(|| list.to_string()).is_none_or(|text| text.contains('\n'));
    // Several entries go into one node, since the tree takes time in step with the list for each node that it gains.
    let fill = |node: CstStringLit, entries: Vec<&AllowEntry>| {
        let indent = node.indent_text().filter(|_| has_lines);
        let between = indent.map_or(", ".to_owned(), |indent| format!(",{end}{indent}"));
        node.set_raw_value(entries.iter().map(|entry| format!("\"{entry}\"")).join(&between));
    };
    let mut is_changed = !gone.is_empty();
    for (node, entry) in gone.into_iter().rev() {
        match replaced[&entry].iter().filter(|it| present.insert(it)).collect_vec() {
            entries if entries.is_empty() => node.remove(),
            entries => fill(node, entries),
        }
    }
    let added = added.iter().filter(|it| present.insert(it)).collect_vec();
    if !added.is_empty() {
        list.append(CstInputValue::String(String::new()))
            .as_string_lit()
            .into_iter()
            .for_each(|node| fill(node, added.clone()));
        is_changed = true;
    }
    let bytes = file.encode(&root.to_string());
    profile_names(&SettingsFile::new(file.origin().scope, file.name(), &bytes)?).map(|_| is_changed.then_some(bytes))
}

/// The profiles that get an entry added to `edited`, or to the base, and that may have no room for one on top of the
/// `listed` that are there. Compiling every profile to find out would take long.
pub fn profiles_near_the_limit(
    global: Option<&SettingsFile>,
    project: Option<&SettingsFile>,
    edited: Option<&Name>,
    listed: usize,
) -> Vec<Name> {
    let files = || global.into_iter().chain(project);
    let strings: usize = files().map(|file| file.text().matches('"').count() / 2).sum();
    if listed + strings < limits::ENTRIES / 2 && !files().any(|file| file.text().contains("allowFiles")) {
        return Vec::new();
    }
    let gets_it = |name: &Name| {
        edited.is_none_or(|edited| applied_profiles(global, project, name).is_ok_and(|chain| chain.contains(edited)))
    };
    files().flat_map(|file| profile_names(file).unwrap_or_default()).unique().filter(gets_it).collect()
}

/// Only a sound file is edited: in another, a key of the wrong type would be overwritten.
fn tree(file: &SettingsFile) -> Result<CstRootNode, Diagnostics> {
    profile_names(file)?;
    CstRootNode::parse(file.text(), &SYNTAX).map_err(|error| file.syntax_error(&error).into())
}

fn allow_list(root: &CstRootNode, profile: Option<&Name>) -> CstArray {
    let mut settings = root.object_value_or_set();
    if let Some(name) = profile {
        settings = settings.object_value_or_set("profiles").object_value_or_set(name.as_str());
    }
    settings.object_value_or_set("network").array_value_or_set("allow")
}

fn entries(list: &CstArray) -> impl Iterator<Item = (CstStringLit, AllowEntry)> + use<> {
    list.elements().into_iter().filter_map(|element| {
        let node = element.as_string_lit()?;
        let entry = node.decoded_value().ok()?.parse().ok()?;
        Some((node, entry))
    })
}
