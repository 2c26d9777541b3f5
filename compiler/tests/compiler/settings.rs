mod editing;
mod env_file;
mod inputs;
mod limits;
mod manual;
mod merging;
mod properties;
mod reading;
mod starter;
mod switching;
mod values;

use hole_compiler::bundle::Bundle;
use hole_compiler::diagnostic::Diagnostics;
use hole_compiler::inputs::{Fetched, Gathering, Purpose};
use hole_compiler::settings::{Config, Selection};

use crate::support::resolve;

pub const EVERY_KEY: &str = include_str!("settings/every-key.json");
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";

fn errors(project: &str) -> Diagnostics {
    resolve("", project, &Selection::default()).expect_err("the settings were accepted")
}

fn texts<T: ToString>(values: impl IntoIterator<Item = T>) -> Vec<String> {
    values.into_iter().map(|value| value.to_string()).collect()
}

/// Compiles as if every file that the settings name were in the project.
pub fn compile_with_files(mut config: Config) -> Result<Bundle, Diagnostics> {
    let mut gathering = Gathering::default();
    for need in config.needs() {
        let text = match need.purpose {
            Purpose::Hook(_) => "#!/bin/sh\n",
            Purpose::Certificate => CERTIFICATE,
            Purpose::AllowList => ".listed.example\n",
        };
        let name = need.path.value.clone();
        gathering.found(&need, Fetched { name, bytes: text.into(), named_in_project: true, really_in_project: true });
    }
    let inputs = gathering.finish(&mut config)?;
    hole_compiler::compile(config, inputs)
}
