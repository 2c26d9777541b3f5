//! Merged settings as the manifest holds them: one spelling, and no origins.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::gateway::settle_layers;
use super::reader::Reader;
use super::setting::Setting;
use super::{Config, Run, SettingsFile, check, schema};
use crate::diagnostic::{Diagnostic, Diagnostics, Origin, Scope, Sourced};
use crate::tree::MANIFEST;
use crate::value::{AllowEntry, HostGatewayEntry, Ports};

const EVERYWHERE: &str = "everywhere";

/// One entry for each host, sorted, with all of its ports.
fn per_host<T, H: Ord + Clone>(
    entries: &[Sourced<T>],
    split: fn(&T) -> (&H, &Ports),
    join: fn(H, Ports) -> T,
) -> Vec<Sourced<T>> {
    let mut hosts = BTreeMap::<&H, Ports>::new();
    for (host, ports) in entries.iter().map(|entry| split(entry)) {
        hosts.entry(host).and_modify(|merged| merged.add(ports)).or_insert_with(|| ports.clone());
    }
    hosts.into_iter().map(|(host, ports)| Sourced::new(join(host.clone(), ports), Origin::default())).collect()
}

impl Config {
    /// An object without nulls: the settings' own keys, `run` if a flag without a key was given, and `everywhere`
    /// if the user has patterns of their own.
    pub fn to_json(&self) -> Json {
        let mut config = Self { kubernetes: Default::default(), ..self.clone() };
        let network = &mut config.network;
        network.allow = per_host(&network.allow, |it| (&it.host, &it.ports), |host, ports| AllowEntry { host, ports });
        network.host_gateway_domains = per_host(
            &network.host_gateway_domains,
            |entry| (&entry.name, &entry.ports),
            |name, ports| HostGatewayEntry { name, ports },
        );
        let mut json = config.to_canonical().unwrap_or(json!({}));
        if self.run != Run::default() {
            json["run"] = json!(self.run);
        }
        if let Some(patterns) = self.everywhere.to_canonical() {
            json[EVERYWHERE] = patterns;
        }
        json
    }

    /// Reads what `to_json` wrote, as strictly as a project's settings. Every value has the scope `Project`.
    pub fn from_json(json: &Json) -> Result<Self, Diagnostics> {
        let origin = Origin::new(Scope::Project, MANIFEST, 0);
        let file = SettingsFile::from_text(origin.clone(), &json.to_string());
        let mut reader = Reader::new(&file, schema::home_of);
        reader.has_lines = false;
        let root = file.parse()?;
        let (mut config, extra) = Config::read_object(&root, &["run", EVERYWHERE], &mut reader);
        if let Some(patterns) = extra.into_iter().find(|property| property.name.as_str() == EVERYWHERE) {
            config.everywhere = reader.inside(patterns, Setting::read).unwrap_or_default();
        }
        let mut errors = reader.errors;
        match json.get("run").map(Run::deserialize).transpose() {
            Ok(run) => config.run = run.unwrap_or_default(),
            Err(error) => errors.push(Diagnostic::error(format!("`run` cannot be read: {error}")).at(&origin)),
        }
        if !config.network.presets.is_empty() || !config.network.allow_files.is_empty() {
            let error = Diagnostic::error("a manifest lists its hosts, and cannot name presets or allow files");
            errors.push(error.at(&origin).hint("compile the bundle again"));
        }
        config.settle();
        settle_layers(&mut config.network.requests, &mut config.git.repositories);
        config.everywhere.settle();
        errors.extend(check::consistency(&config));
        config.warnings = errors.into_result()?;
        Ok(config)
    }
}
