//! Allow entries in plain text: allow files, presets, and the allow.txt of an agent.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::setting::Setting;
use super::{Config, SettingsFile, limits};
use crate::diagnostic::{Diagnostic, Diagnostics, Origin, Sourced};
use crate::value::{AllowEntry, Host, Invalid, Name};

/// One entry per line. `#` starts a comment, and `.name` means the name and all names under it.
pub fn parse_allow_list(file: &SettingsFile) -> Result<Vec<Sourced<AllowEntry>>, Diagnostics> {
    let (mut entries, mut errors) = (Vec::new(), Diagnostics::new());
    for (start, line) in file.lines() {
        let content = line.split('#').next().unwrap_or_default();
        let text = content.trim();
        if text.is_empty() {
            continue;
        }
        let start = start + content.len() - content.trim_start().len();
        let origin = file.origin_at(start..start + text.len());
        if entries.len() + errors.len() >= limits::ENTRIES {
            let message = format!("the file has more entries than the limit of {}", limits::ENTRIES);
            errors.push(Diagnostic::error(message).at(&origin).hint("cover many names with one wildcard"));
            break;
        }
        match line_entries(text) {
            Ok(found) => entries.extend(found.into_iter().map(|entry| Sourced::new(entry, origin.clone()))),
            Err(invalid) => errors.push(invalid.at(&origin)),
        }
    }
    errors.into_result().map(|_| entries)
}

fn line_entries(text: &str) -> Result<Vec<AllowEntry>, Invalid> {
    let Some(rest) = text.strip_prefix('.') else {
        return Ok(vec![text.parse()?]);
    };
    let entry: AllowEntry = rest.parse()?;
    let Host::Exact(name) = entry.host.clone() else {
        return Err(Invalid::new(
            format!("`{text}` has a leading dot, which only a name can have"),
            format!("write `{entry}`"),
        ));
    };
    Ok(vec![entry.clone(), AllowEntry { host: Host::Wildcard(name), ..entry }])
}

static PRESETS: LazyLock<BTreeMap<Name, &str>> = LazyLock::new(|| {
    let files = hole_templates::folder("presets").into_iter();
    files.filter_map(|(file, text)| Some((file.strip_suffix(".txt")?.parse().ok()?, text))).collect()
});

pub fn preset_names() -> Vec<Name> {
    PRESETS.keys().cloned().collect()
}

/// Moves the hosts of `network.presets` into `network.allow`, each with the origin of the preset's name.
pub(super) fn unfold_presets(config: &mut Config) {
    let mut named = std::mem::take(&mut config.network.presets);
    named.settle();
    for (name, text) in PRESETS.iter() {
        let Some(asked) = named.iter().find(|preset| preset.0 == *name) else { continue };
        let origin = Origin { via: Some(format!("preset {name}").into()), ..asked.origin.clone() };
        let entries = parse_allow_list(&SettingsFile::from_text(Origin::default(), text)).unwrap_or_default();
        config.network.allow.extend(entries.into_iter().map(|entry| Sourced::new(entry.value, origin.clone())));
    }
}
