//! The settings file that `hole init` writes, from what the runner found in the project and on the machine.

mod addresses;
mod project;
mod secret_files;
mod sources;
mod tokens;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use addresses::{ANY_LINE, NPM_REGISTRY};
use project::{Ecosystem, MAVEN_CENTRAL, Sign};
pub use secret_files::SecretFile;
pub use sources::{CARGO_CACHE, CARGO_PROBE, Place, Source};
pub use tokens::Tool;

use crate::diagnostic::escape;
use crate::value::{AllowEntry, VariableName};

#[derive(Default)]
pub struct Starter {
    pub secret_files: Vec<SecretFile>,
    /// The host's variables that are not empty.
    pub variables: BTreeMap<String, String>,
    ecosystems: BTreeSet<Ecosystem>,
    signs: BTreeSet<Sign>,
    /// Each host with the first place that named it.
    hosts: BTreeMap<AllowEntry, String>,
    /// The user's own places that have named one.
    answered: Vec<Place>,
    /// What leads the sandbox's tools where the user's go, each with the first place that said so.
    environment: BTreeMap<String, (String, String)>,
    configurations: tokens::Configurations,
}

impl Starter {
    /// How far down the project is searched: enough for `packages/web/package-lock.json`.
    pub const DEEPEST: usize = 3;

    /// Whether a folder of this name holds the project's own files.
    pub fn searches(folder_name: &str) -> bool {
        let others = ["node_modules", "target", "vendor", "venv", "examples", "fixtures", "testdata"];
        matches!(folder_name, ".cargo" | ".mvn") || !(folder_name.starts_with('.') || others.contains(&folder_name))
    }

    /// Whether `read_project_file` wants the file at this path.
    pub fn wants(path: &str) -> bool {
        project::read(path, "").is_some()
    }

    /// `path` is relative to the project.
    pub fn read_project_file(&mut self, path: &str, text: &str) {
        let found = project::read(path, text).unwrap_or_default();
        self.ecosystems.extend(found.ecosystems);
        self.signs.extend(found.signs);
        self.add_hosts(found.hosts, path);
    }

    /// Where the user's own tools say which hosts they use, for the tools that the project has.
    pub fn personal_sources(&self) -> Vec<Source> {
        let is_asked = |it: &&Ecosystem| match it {
            Ecosystem::Poetry => !self.signs.contains(&Sign::OwnPoetrySource),
            Ecosystem::Uv => !self.signs.contains(&Sign::OwnUvIndex),
            // Later ones refuse the variables of the first.
            Ecosystem::Yarn => !self.ecosystems.contains(&Ecosystem::Berry),
            _ => true,
        };
        self.ecosystems.iter().filter(is_asked).flat_map(|it| it.sources()).collect()
    }

    pub fn read_personal_source(&mut self, source: &Source, text: &str) {
        if source.unless.is_some_and(|name| self.environment.contains_key(name)) {
            return;
        }
        let hosts = source.hosts(text);
        self.answered.extend((!hosts.is_empty()).then_some(source.place));
        self.add_hosts(hosts, &source.to_string());
        self.add_variables(source.variables(text), &source.to_string());
    }

    /// Call it after the project's files. `text` is `None` for a file that cannot be read, or that is the project's,
    /// which must not choose where a token goes.
    pub fn read_configuration(&mut self, tool: Tool, text: Option<String>) {
        if let (Tool::Npm | Tool::Yarn, Some(text), true) = (tool, &text, self.has_node()) {
            let place = if tool == Tool::Npm { "your .npmrc" } else { "your .yarnrc.yml" };
            self.add_hosts(addresses::hosts(text, NPM_REGISTRY), place);
            self.add_variables(sources::npmrc(text), place);
        }
        self.configurations.insert(tool, text);
    }

    /// What is left out, and why.
    pub fn notes(&self) -> Vec<String> {
        let unfit = self.environment.iter().filter_map(|(name, (value, place))| {
            Some(format!("the sandbox gets no {name} from {place}: {}", why_unfit(value)?))
        });
        let tools =
            [(Ecosystem::Node, "npm"), (Ecosystem::Python, "pip"), (Ecosystem::Rust, "Cargo"), (Ecosystem::Go, "Go")];
        let is_silent = |it: &Ecosystem| !it.sources().iter().any(|source| self.answered.contains(&source.place));
        let unknown = tools.iter().filter(|(it, _)| self.ecosystems.contains(it) && is_silent(it)).map(|(_, tool)| {
            format!("no {tool} of yours says where it downloads from; if a host is missing, `hole learn` finds it after a run")
        });
        secret_files::note(&self.secret_files).into_iter().chain(unfit).chain(unknown).chain(self.tokens().1).collect()
    }

    fn add_variables(&mut self, variables: Vec<(String, String)>, place: &str) {
        let is_projects = |name: &str| {
            self.signs.contains(&Sign::OwnNpmRegistry) && name.contains("REGISTRY") && !name.starts_with("CO")
        };
        let variables =
            variables.into_iter().filter(|(name, _)| name.parse::<VariableName>().is_ok() && !is_projects(name));
        for (name, value) in variables.collect_vec() {
            self.environment.entry(name).or_insert((value, escape(place)));
        }
    }

    fn environment(&self) -> impl Iterator<Item = (&String, &(String, String))> {
        self.environment.iter().filter(|(_, (value, _))| why_unfit(value).is_none())
    }

    fn sets(&self, variable: &str) -> bool {
        self.environment().any(|(name, _)| name == variable)
    }

    fn stacks(&self) -> impl Iterator<Item = &'static str> {
        let stacks = self.ecosystems.iter().map(|ecosystem| match ecosystem {
            Ecosystem::Node | Ecosystem::Pnpm | Ecosystem::Yarn | Ecosystem::Berry => "node",
            Ecosystem::Python | Ecosystem::Uv => "python",
            Ecosystem::Poetry => "poetry",
            Ecosystem::Rust => "rust",
            Ecosystem::Go => "go",
            Ecosystem::Dotnet => "dotnet",
            Ecosystem::Maven => "maven",
            Ecosystem::Gradle if self.signs.contains(&Sign::GradleWrapper) => "java",
            Ecosystem::Gradle => "gradle",
        });
        stacks.dedup().chain(sources::FOR_STACK.iter().any(|it| self.sets(it)).then_some("mirrors"))
    }

    /// Neither tool can be asked for it without a download.
    fn maven_central(&self) -> Option<(AllowEntry, String)> {
        let maven =
            (self.ecosystems.contains(&Ecosystem::Maven) && !self.sets("MAVEN_MIRROR")).then_some("Maven's default");
        let gradle =
            (self.signs.contains(&Sign::GradleUsesCentral) && !self.sets("GRADLE_MIRROR")).then_some("mavenCentral()");
        Some((MAVEN_CENTRAL.parse().ok()?, maven.or(gradle)?.to_owned()))
    }

    fn add_hosts(&mut self, hosts: Vec<AllowEntry>, place: &str) {
        for host in hosts {
            self.hosts.entry(host).or_insert_with(|| escape(place));
        }
    }

    fn has_node(&self) -> bool {
        self.ecosystems.contains(&Ecosystem::Node)
    }

    fn tokens(&self) -> (Vec<tokens::Token>, Vec<String>) {
        tokens::propose(&self.variables, &self.configurations, self.has_node())
    }

    pub fn render(&self) -> String {
        let (secrets, _) = self.tokens();
        let mut hosts: BTreeMap<_, _> = self.maven_central().into_iter().chain(self.hosts.clone()).collect();
        for token in &secrets {
            for host in &token.hosts {
                let entry = AllowEntry { host: host.clone(), ports: Default::default() };
                hosts.entry(entry).or_insert_with(|| format!("for {}", token.variable));
            }
        }
        let exclude = secret_files::patterns(&self.secret_files).into_iter().map(|pattern| (quoted(pattern), None));
        let environment =
            self.environment().map(|(name, (value, place))| (format!("\"{name}\": {}", quoted(value)), Some(&**place)));
        let allow = hosts.iter().map(|(entry, place)| (quoted(entry), Some(place.as_str())));
        let secrets = secrets.iter().map(|tokens::Token { variable, hosts, format }| {
            let hosts = hosts.iter().map(quoted).join(", ");
            (
                format!(r#""{variable}": {{ "hosts": [{hosts}], "header": "Authorization", "format": "{format}" }}"#),
                None,
            )
        });
        let stacks = self.stacks().map(quoted).join(", ");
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
  // Variables for the sandbox, such as those that lead its tools to your mirrors.
  "environment": {{{environment}}},
  // apt packages for the image.
  "dependencies": [],
  "container": {{
    // Toolchains for the image, for example "node" or "python".
    "stacks": [{stacks}]
  }}
}}
"#,
            exclude = block(exclude, "    "),
            allow = block(allow, "    "),
            secrets = block(secrets, "  "),
            environment = block(environment.collect_vec().into_iter(), "  "),
        )
    }
}

/// The settings are committed, and the agent reads its variables.
fn why_unfit(value: &str) -> Option<&'static str> {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-._~:/,|+*!% =".contains(it);
    let is_random =
        |word: &str| word.len() >= 16 || (word.len() == 12 && word.bytes().all(|it| it.is_ascii_hexdigit()));
    let paths = value.split([' ', ',', '|']).filter_map(|it| Some(it.split_once("://")?.1.split_once('/')?.1));
    let servers = value.matches("://").count() - value.matches("file://").count();
    if !value.chars().all(is_plain)
        || paths.flat_map(|it| it.split(|it: char| !it.is_ascii_alphanumeric())).any(is_random)
    {
        Some("the address may hold a login; set it yourself, with the login in `secrets`")
    } else if value.contains("file://") || (servers > 0 && addresses::hosts(value, ANY_LINE).is_empty()) {
        Some("it is on your own machine; see `network.hostGatewayDomains`")
    } else {
        None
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
