//! A file's base settings and profiles, and the order in which profiles apply.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jsonc_parser::ast::{ObjectProp, Value};

use super::reader::{Reader, closest};
use super::schema;
use super::setting::Setting;
use super::{Config, SettingsFile, legacy, limits};
use crate::diagnostic::{Diagnostic, Diagnostics, Scope, Sourced};
use crate::value::Name;

/// One settings file, read.
pub(super) struct Document<'a> {
    pub file: &'a SettingsFile,
    pub base: Config,
    profiles: BTreeMap<Name, Profile<'a>>,
}

struct Profile<'a> {
    extends: Vec<Sourced<Name>>,
    /// Read again when it is applied, since only then is it known who switched it on.
    node: Value<'a>,
}

impl<'a> Document<'a> {
    /// Reads as much as it can, and adds what is wrong to `errors`. `global` matters only to 1.x settings.
    pub fn read(file: &'a SettingsFile, global: Option<&SettingsFile>, errors: &mut Diagnostics) -> Self {
        let mut document = Self { file, base: Config::default(), profiles: BTreeMap::new() };
        let root = match file.parse() {
            Ok(root) => root,
            Err(error) => {
                errors.push(error);
                return document;
            }
        };
        let mut reader = Reader::new(file, schema::home_of);
        let (base, extra) = Config::read_object(&root, &["profiles", "$schema"], &mut reader);
        document.base = base;
        if let Some(profiles) = extra.into_iter().find(|property| property.name.as_str() == "profiles") {
            document.profiles = read_profiles(profiles, &mut reader).unwrap_or_default();
        }
        let found = legacy::explain(file, &root, global, reader.errors);
        let place = |error: &Diagnostic| Some(error.origin.as_ref()?.excerpt.as_ref()?.span.start);
        errors.extend(found.into_iter().sorted_by_key(place));
        document
    }

    pub fn overlay(&self, name: &Name, scope: Scope) -> Option<Config> {
        let mut reader = Reader::new(self.file, super::schema::home_of);
        reader.scope = scope;
        Some(read_profile(Some(name), &self.profiles.get(name)?.node, &mut reader).0)
    }

    fn parents(&self, name: &Name) -> &[Sourced<Name>] {
        self.profiles.get(name).map_or(&[], |profile| &profile.extends)
    }
}

fn read_profiles<'a>(profiles: &ObjectProp<'a>, reader: &mut Reader) -> Option<BTreeMap<Name, Profile<'a>>> {
    reader.inside(profiles, |node, reader| {
        let count = reader.object(node)?.properties.len();
        reader.within_limit(node, count, limits::PROFILES)
    })?;
    let named = reader.properties(profiles.value.as_object()?, |profile, reader| {
        reader.parse::<Name>(&profile.name, profile.name.as_str()).or_else(|| {
            read_profile(None, &profile.value, reader);
            None
        })
    });
    let read = named.into_iter().map(|(name, profile)| {
        let (_, extends) = read_profile(Some(&name), &profile.value, reader);
        (name, Profile { extends, node: profile.value.clone() })
    });
    Some(read.collect())
}

fn read_profile(name: Option<&Name>, node: &Value, reader: &mut Reader) -> (Config, Vec<Sourced<Name>>) {
    let Value::Object(object) = node else {
        reader.fail::<()>(node, "a profile must be an object", "it takes the keys of the top level, and `extends`");
        return Default::default();
    };
    reader.profile = name.cloned();
    let (config, extra) = Config::read_object(object, &["extends"], reader);
    let extends = extra.first().and_then(|extends| {
        reader.inside(extends, |node, reader| match node {
            Value::StringLit(_) => Setting::read(node, reader).map(|parent| vec![parent]),
            _ => Setting::read(node, reader),
        })
    });
    reader.profile = None;
    (config, extends.unwrap_or_default())
}

/// A depth-first walk of `extends` over some files. Each profile is visited once, however many paths lead to it.
pub(super) struct Walk<'a> {
    documents: &'a [Document<'a>],
    /// The length of the longest chain from each visited profile.
    depths: BTreeMap<&'a Name, usize>,
    path: Vec<&'a Name>,
    too_deep: bool,
    /// The visited profiles, parents first.
    pub order: Vec<&'a Name>,
    /// Parents that no file defines.
    pub missing: Vec<&'a Sourced<Name>>,
    pub errors: Diagnostics,
}

impl<'a> Walk<'a> {
    pub fn over(documents: &'a [Document<'a>], starts: impl IntoIterator<Item = &'a Name>) -> Self {
        let mut walk = Self {
            documents,
            depths: BTreeMap::new(),
            path: Vec::new(),
            too_deep: false,
            order: Vec::new(),
            missing: Vec::new(),
            errors: Diagnostics::new(),
        };
        for start in starts {
            walk.visit(start);
        }
        walk
    }

    pub fn everything(documents: &'a [Document<'a>]) -> Self {
        Self::over(documents, documents.iter().flat_map(|document| document.profiles.keys()))
    }

    fn visit(&mut self, name: &'a Name) -> usize {
        if let Some(depth) = self.depths.get(name) {
            return *depth;
        }
        self.path.push(name);
        let parents = self.documents.iter().flat_map(|document| document.parents(name));
        let depth = 1 + parents.map(|parent| self.follow(parent)).max().unwrap_or(0);
        self.path.pop();
        self.depths.insert(name, depth);
        self.order.push(name);
        depth
    }

    fn follow(&mut self, parent: &'a Sourced<Name>) -> usize {
        if !is_defined(self.documents, parent) {
            self.missing.push(parent);
            return 0;
        }
        if let Some(start) = self.path.iter().position(|name| **name == parent.value) {
            let message = format!("profiles extend each other: {} -> {parent}", self.path[start..].iter().join(" -> "));
            let hint = "remove one `extends`, or move what they share to a third profile";
            self.errors.push(Diagnostic::error(message).at(&parent.origin).hint(hint));
            return 0;
        }
        let depth = if self.path.len() < limits::PROFILE_DEPTH { self.visit(parent) } else { 1 };
        if self.path.len() + depth > limits::PROFILE_DEPTH && !std::mem::replace(&mut self.too_deep, true) {
            let message = format!("this chain of `extends` is longer than the limit of {}", limits::PROFILE_DEPTH);
            self.errors.push(Diagnostic::error(message).at(&parent.origin).hint("list several parents in one profile"));
        }
        depth
    }
}

pub(super) fn is_defined(documents: &[Document], name: &Name) -> bool {
    documents.iter().any(|document| document.profiles.contains_key(name))
}

pub(super) fn undefined(documents: &[Document], name: &Name) -> Diagnostic {
    let defined: BTreeSet<_> = documents.iter().flat_map(|document| document.profiles.keys()).collect();
    let suggestion = closest(name.as_str(), defined).map(|near| format!("did you mean `{near}`?"));
    let lists = documents.iter().map(|document| match document.profiles.is_empty() {
        true => format!("{} defines no profiles", document.file.name()),
        false => format!("{} defines {}", document.file.name(), document.profiles.keys().join(", ")),
    });
    let hint = match documents.is_empty() {
        true => "there is no settings file; `hole init` writes one".to_owned(),
        false => suggestion.into_iter().chain(lists).join("\n"),
    };
    Diagnostic::error(format!("no settings file defines the profile `{name}`")).hint(hint)
}

fn read_alone(file: &SettingsFile) -> Result<[Document<'_>; 1], Diagnostics> {
    let mut errors = Diagnostics::new();
    let documents = [Document::read(file, None, &mut errors)];
    errors.extend(Walk::everything(&documents).errors);
    errors.into_result().map(|_| documents)
}

/// The profiles that a file defines, sorted.
pub fn profile_names(file: &SettingsFile) -> Result<Vec<Name>, Diagnostics> {
    let [document] = read_alone(file)?;
    Ok(document.profiles.into_keys().collect())
}
