//! A policy file: the most that a sandbox may have, and the settings that it always has.

use std::collections::BTreeMap;
use std::mem::take;

use jsonc_parser::ast::{ObjectProp, Value};

use super::enclosing::tighten_limits;
use super::gateway::settle_layers;
use super::reader::Reader;
use super::setting::{Setting, object_schema};
use super::{Config, SettingsFile, allow_list, check, is_on, schema};
use crate::diagnostic::{Diagnostic, Diagnostics, Origin};

const AT_MOST: &str = "atMost";
const REQUIRE: &str = "require";
const CONTACT: &str = "contact";

#[derive(Clone, Debug, Default)]
pub struct PolicyFile {
    pub origin: Origin,
    pub at_most: Config,
    pub require: Config,
    /// Where `atMost` names each section, and each `SECTION.KEY`.
    pub named: BTreeMap<String, Origin>,
    pub contact: Option<String>,
}

impl PolicyFile {
    pub fn read(file: &SettingsFile) -> Result<Self, Diagnostics> {
        let root = file.parse()?;
        // A file that was cut short must not lift the policy.
        if root.range.end == 0 {
            let error = Diagnostic::error("the policy is empty").at(file.origin());
            return Err(error.hint(r#"write `{ "atMost": { … }, "require": { … }, "contact": "…" }`"#).into());
        }
        let mut reader = Reader::new(file, |key| schema::home_of(key).map(|_| "atMost` or `require"));
        let fields = reader.fields(&root, &[AT_MOST, REQUIRE, CONTACT, "$schema"]);
        let contact = fields.get(CONTACT).and_then(|contact| {
            reader.inside(contact, |node, reader| match node {
                Value::StringLit(text) => Some(text.value.to_string()),
                _ => reader.mismatch(node, "text", r#"write `"security@example.com"`"#),
            })
        });
        let (mut errors, mut reader) = (reader.errors, Reader::new(file, schema::home_of));
        let mut settings = |key| fields.get(key).and_then(|it| reader.inside(it, Config::read)).unwrap_or_default();
        let (mut at_most, mut require) = (settings(AT_MOST), settings(REQUIRE));
        errors.extend(take(&mut reader.errors));
        for config in [&mut at_most, &mut require] {
            allow_list::unfold_presets(config);
        }
        if !errors.has_errors() {
            errors.extend(at_most.clone().impose(&require).err().unwrap_or_default());
        }
        errors.into_result()?;

        let mut named = BTreeMap::new();
        for section in fields.get(AT_MOST).into_iter().flat_map(|it| keys(it)) {
            let name = section.name.as_str();
            named.insert(name.to_owned(), reader.origin(&section.name));
            named.extend(keys(section).map(|key| (format!("{name}.{}", key.name.as_str()), reader.origin(&key.name))));
        }
        Ok(Self { origin: file.origin().clone(), at_most, require, named, contact })
    }

    pub fn schema() -> serde_json::Value {
        let text = || serde_json::json!({"type": "string"});
        let mut root = object_schema([
            (AT_MOST, "No sandbox may have more than this, in the sections that it names.", Config::schema()),
            (REQUIRE, "Merged into the settings of every sandbox.", Config::schema()),
            (CONTACT, "Whom to ask for a change.", text()),
            ("$schema", "Where an editor finds this schema.", text()),
        ]);
        for (key, value) in [("$schema", "http://json-schema.org/draft-07/schema#"), ("title", "hole policy")] {
            root[key] = value.into();
        }
        root
    }
}

fn keys<'a, 't>(property: &'a ObjectProp<'t>) -> impl Iterator<Item = &'a ObjectProp<'t>> {
    property.value.as_object().into_iter().flat_map(|object| &object.properties)
}

impl Config {
    pub(crate) fn is_empty(&self) -> bool {
        self.to_canonical().is_none()
    }

    /// Merges `require` in as the last layer. It loosens no limit and no `offline`, and a second time changes nothing.
    pub(crate) fn impose(&mut self, require: &Self) -> Result<(), Diagnostics> {
        let mut require = require.clone();
        let limits = require.container.clone();
        let container = &mut require.container;
        (container.memory_limit, container.memory_swap_limit) = (None, None);
        (container.cpu_limit, container.pids_limit, container.sudo) = (None, None, None);
        tighten_limits(&mut self.container, limits, |origin| origin);
        if container.enabled_agents.is_some() {
            (self.container.enabled_agents, self.run.added_agent) = (None, None);
        }
        require.network.offline.take_if(|_| is_on(&self.network.offline));
        for (name, agent) in &mut require.agents {
            if self.agents.get(name).is_some_and(|own| own.args.ends_with(&agent.args)) {
                agent.args.clear();
            }
        }
        self.everywhere.add(require.files.patterns());
        self.absorb(require);
        self.settle();
        self.everywhere.settle();
        settle_layers(&mut self.network.requests, &mut self.git.repositories);
        check::consistency(self).into_result().map(drop)
    }
}
