//! The settings file that `hole init` writes, from what the runner found in the project and on the machine.

mod sources;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

pub use sources::{Ecosystem, Source};

use crate::diagnostic::escape;
use crate::value::{AllowEntry, Host};

/// Tokens that are known by their name: variable, hosts, header, format.
const TOKENS: [(&str, &[&str], &str, &str); 3] = [
    ("GH_TOKEN", &["api.github.com", "github.com"], "Authorization", "Bearer {}"),
    ("GITHUB_TOKEN", &["api.github.com", "github.com"], "Authorization", "Bearer {}"),
    ("GITLAB_TOKEN", &["gitlab.com"], "Authorization", "Bearer {}"),
];

/// Tokens for the registry that the user's own npm is set to.
const NPM_TOKENS: [&str; 2] = ["NODE_AUTH_TOKEN", "NPM_TOKEN"];

#[derive(Default)]
pub struct Starter {
    /// Patterns of likely secret files that match today.
    pub secret_files: Vec<String>,
    /// The names of the host's variables.
    pub variables: BTreeSet<String>,
    ecosystems: BTreeSet<Ecosystem>,
    /// Each host with the first place that named it.
    hosts: BTreeMap<AllowEntry, String>,
    /// Never from the project, which must not choose where a token goes.
    npm_registry: Option<Host>,
}

impl Starter {
    /// Whether `read_project_file` wants a file of this name.
    pub fn wants(file_name: &str) -> bool {
        sources::project_file(file_name).is_some()
    }

    /// `path` is relative to the project.
    pub fn read_project_file(&mut self, path: &str, text: &str) {
        if let Some((ecosystem, marks)) = sources::project_file(path.rsplit('/').next().unwrap_or(path)) {
            self.ecosystems.extend(ecosystem);
            self.add_hosts(sources::hosts(text, marks), path);
        }
    }

    /// Where the user's own tools say which hosts they use, for the languages that the project has.
    pub fn personal_sources(&self) -> Vec<(Ecosystem, &'static Source)> {
        self.ecosystems.iter().flat_map(|it| it.sources().iter().map(|source| (*it, source))).collect()
    }

    pub fn read_personal_source(&mut self, ecosystem: Ecosystem, source: &Source, text: &str) {
        let hosts = source.hosts(text);
        if ecosystem == Ecosystem::Node && self.npm_registry.is_none() {
            self.npm_registry = hosts.first().map(|it| it.host.clone()).filter(|host| matches!(host, Host::Exact(_)));
        }
        self.add_hosts(hosts, &source.to_string());
    }

    fn add_hosts(&mut self, hosts: Vec<AllowEntry>, place: &str) {
        for host in hosts {
            self.hosts.entry(host).or_insert_with(|| escape(place));
        }
    }

    /// Each token that is set, with its hosts, header and format.
    fn secrets(&self) -> Vec<(&str, Vec<String>, &str, &str)> {
        let known = TOKENS.map(|(name, hosts, header, format)| {
            (name, hosts.iter().map(|it| it.to_string()).collect(), header, format)
        });
        let npm = NPM_TOKENS.iter().cartesian_product(&self.npm_registry);
        let npm = npm.map(|(name, host)| (*name, vec![host.to_string()], "Authorization", "Bearer {}"));
        // One header of one host can carry only one token.
        let set = known.into_iter().chain(npm).filter(|(name, ..)| self.variables.contains(*name));
        set.unique_by(|(_, hosts, ..)| hosts.clone()).collect()
    }

    pub fn render(&self) -> String {
        let secrets = self.secrets();
        let mut hosts = self.hosts.clone();
        for (name, secret_hosts, ..) in &secrets {
            for entry in secret_hosts.iter().filter_map(|host| host.parse().ok()) {
                hosts.entry(entry).or_insert_with(|| format!("for {name}"));
            }
        }
        let exclude = self.secret_files.iter().map(|pattern| (quoted(pattern), None));
        let allow = hosts.iter().map(|(entry, place)| (quoted(entry), Some(place.as_str())));
        let secrets = secrets.iter().map(|(name, hosts, header, format)| {
            let hosts = hosts.iter().map(quoted).join(", ");
            (format!(r#""{name}": {{ "hosts": [{hosts}], "header": "{header}", "format": "{format}" }}"#), None)
        });
        let stacks = self.ecosystems.iter().filter_map(|ecosystem| ecosystem.stack()).map(quoted).join(", ");
        format!(
            r#"// hole's settings for this project. `hole plan` shows what they permit.
{{
  "files": {{
    // Hidden from the agent, for example ".env" or "**/*.pem".
    "exclude": [{exclude}]
  }},
  "network": {{
    // The agent's own hosts are always allowed, and everything not listed is denied.
    // Write "example.com", "*.example.com" or "db.example.com:5432", or run `hole allow HOST`.
    "allow": [{allow}],
    // Named lists, for example "github" or "docker-hub".
    "presets": []
  }},
  // The gateway adds these host variables to requests. The agent can use them, but never sees them.
  "secrets": {{{secrets}}},
  // apt packages for the image.
  "dependencies": [],
  "container": {{
    // Toolchains for the image, for example {stacks}.
    "stacks": []
  }}
}}
"#,
            exclude = block(exclude, "    "),
            allow = block(allow, "    "),
            secrets = block(secrets, "  "),
            stacks = if stacks.is_empty() { r#""node" or "python""# } else { &stacks },
        )
    }
}

fn quoted(text: impl ToString) -> String {
    serde_json::Value::from(text.to_string()).to_string()
}

/// The inside of a list or an object whose brackets stand at `indent`: one entry a line, each perhaps with a comment.
fn block<'a>(entries: impl ExactSizeIterator<Item = (String, Option<&'a str>)>, indent: &str) -> String {
    let count = entries.len();
    let lines = entries.enumerate().map(|(index, (entry, comment))| {
        let comma = if index + 1 < count { "," } else { "" };
        let comment = comment.map(|comment| format!(" // {comment}")).unwrap_or_default();
        format!("\n{indent}  {entry}{comma}{comment}")
    });
    lines.chain((count > 0).then(|| format!("\n{indent}"))).collect()
}
