//! Which of the user's tokens go to which hosts. Only the user's own configuration says so, never a project's files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::addresses;
use crate::value::{AllowEntry, Host};

pub(super) type Variables = BTreeMap<String, String>;

const GITHUB: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
const GITHUB_SERVER: [&str; 2] = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];
const GITLAB: [&str; 1] = ["GITLAB_TOKEN"];
const NPM: [&str; 2] = ["NODE_AUTH_TOKEN", "NPM_TOKEN"];
const BEARER: &str = "Bearer {}";

/// A tool whose configuration ties tokens to hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    Npm,
    Yarn,
    Gh,
    Glab,
}

impl Tool {
    pub const ALL: [Self; 4] = [Self::Npm, Self::Yarn, Self::Gh, Self::Glab];

    /// Where its configuration may be. The first that exists counts.
    pub fn files(self, home: &Path, variables: &Variables) -> Vec<PathBuf> {
        let named = |name: &str| {
            let value = variables.iter().find(|(set, _)| set.eq_ignore_ascii_case(name))?.1;
            Some(value.strip_prefix("~/").map_or(value.into(), |below| home.join(below)))
        };
        let config = named("XDG_CONFIG_HOME").unwrap_or(home.join(".config"));
        match (self, named("GLAB_CONFIG_DIR")) {
            (Self::Npm, _) => vec![named("NPM_CONFIG_USERCONFIG").unwrap_or(home.join(".npmrc"))],
            (Self::Yarn, _) => vec![home.join(".yarnrc.yml")],
            (Self::Gh, _) => vec![named("GH_CONFIG_DIR").unwrap_or(config.join("gh")).join("hosts.yml")],
            (Self::Glab, Some(folder)) => vec![folder.join("config.yml")],
            (Self::Glab, None) => [home.join(".config"), config, home.join("Library/Application Support")]
                .map(|folder| folder.join("glab-cli/config.yml"))
                .into(),
        }
    }
}

/// The text of each tool's configuration, or `None` for a file that is there but cannot be used.
pub(super) type Configurations = BTreeMap<Tool, Option<String>>;

pub(super) struct Token {
    pub variable: String,
    pub hosts: Vec<Host>,
    pub format: &'static str,
}

/// A tool gives this variable to this server, which is `None` where it is not clear which.
struct Use {
    variable: String,
    server: Option<AllowEntry>,
    format: &'static str,
}

impl Use {
    fn new(variable: &str, server: Option<&str>, format: &'static str) -> Self {
        Self { variable: variable.to_owned(), server: server.and_then(parse_server), format }
    }

    /// The gateway adds a secret only for a name, on port 443.
    fn host(&self) -> Option<Host> {
        let server = self.server.as_ref().filter(|server| server.ports.contains(443))?;
        matches!(server.host, Host::Exact(_)).then(|| server.host.clone())
    }
}

/// The tokens to propose, and for each other one that is set, why not.
pub(super) fn propose(variables: &Variables, files: &Configurations, has_node: bool) -> (Vec<Token>, Vec<String>) {
    let text = |tool| files.get(&tool).map_or(Some(""), Option::as_deref);
    let mut registries = npm(text(Tool::Npm).unwrap_or_default());
    registries.extend(text(Tool::Yarn).and_then(yaml).map(Yarn::uses).unwrap_or_default());
    let given_away: BTreeSet<_> = registries.iter().map(|it| it.variable.clone()).collect();

    let mut uses = Vec::new();
    for (stated, names, public) in [
        (github(variables, text(Tool::Gh)), &GITHUB[..], &["api.github.com", "github.com"][..]),
        (gitlab(variables, text(Tool::Glab)), &GITLAB, &["gitlab.com"]),
    ] {
        // The public service is meant only if nothing of the user's points elsewhere.
        let free = names.iter().filter(|name| !given_away.contains(**name));
        uses.extend(stated.unwrap_or_else(|| pairs(free, public)));
    }
    uses.extend(registries.into_iter().filter(|_| has_node));
    uses.retain(|it| variables.contains_key(&it.variable));

    let mut tokens: Vec<Token> = Vec::new();
    // One header of one host can carry only one token.
    for (it, host) in uses.iter().filter_map(|it| Some((it, it.host()?))).unique_by(|(_, host)| host.clone()) {
        match tokens.iter_mut().find(|token| token.variable == it.variable) {
            Some(token) => token.hosts.extend((token.format == it.format).then_some(host)),
            None => tokens.push(Token { variable: it.variable.clone(), hosts: vec![host], format: it.format }),
        }
    }

    let known = GITHUB.iter().chain(&GITHUB_SERVER).chain(&GITLAB).chain(NPM.iter().filter(|_| has_node)).copied();
    let set = known.filter(|name| variables.contains_key(*name)).chain(uses.iter().map(|it| &*it.variable)).unique();
    let left_out = set.filter(|name| tokens.iter().all(|token| token.variable != *name)).map(|name| {
        let why = match uses.iter().find(|it| it.variable == name && it.server.is_some()) {
            Some(it @ Use { server: Some(server), .. }) if it.host().is_none() => {
                format!("it is for {server}, and the gateway adds secrets only for a name on port 443")
            }
            Some(_) => "another token goes to its host".to_owned(),
            None => "your own configuration does not say which host it is for here".to_owned(),
        };
        format!("{name} is not in `secrets`: {why}")
    });
    let left_out = left_out.collect();
    (tokens, left_out)
}

fn pairs<'a>(names: impl IntoIterator<Item = &'a &'a str>, servers: &[&str]) -> Vec<Use> {
    names.into_iter().cartesian_product(servers).map(|(name, server)| Use::new(name, Some(server), BEARER)).collect()
}

/// `HOST`, `//HOST/PATH` or a URL.
fn parse_server(text: &str) -> Option<AllowEntry> {
    let address = text.split_once("//").map_or(text, |(_, address)| address);
    addresses::hosts(&format!("https://{}", address.trim()), &[""]).into_iter().next()
}

fn yaml<T: DeserializeOwned + Default>(text: &str) -> Option<T> {
    serde_yaml::from_str::<Option<T>>(text).ok().map(Option::unwrap_or_default)
}

/// The variable of a value that is just `${NAME}`, perhaps with npm's `?` or Yarn's fallback.
fn variable_of(value: &str) -> Option<&str> {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\$\{([A-Za-z_][A-Za-z0-9_]*)(?:\?|:?-[^}]*)?\}$").expect("the pattern is valid")
    });
    Some(REFERENCE.captures(value)?.get(1)?.as_str())
}

fn npm(npmrc: &str) -> Vec<Use> {
    let lines = npmrc.split(['\n', '\r']).filter_map(|line| line.split(['#', ';']).next()?.split_once('='));
    let settings: BTreeMap<_, _> =
        lines.map(|(key, value)| [key, value].map(|part| part.trim().trim_matches(['"', '\''])).into()).collect();
    let uses = settings.iter().filter_map(|(key, value): (&&str, &&str)| {
        let (server, key) = match key.rsplit_once(':') {
            Some((server, key)) => (server.starts_with("//").then_some(server), key),
            None => (settings.get("registry").copied(), *key),
        };
        let variable = variable_of(value)?;
        match key {
            "_authToken" => Some(Use::new(variable, server, BEARER)),
            "_auth" => Some(Use::new(variable, server, "Basic {}")),
            // npm encodes it with the user's name, so the gateway would not find the placeholder.
            "_password" => Some(Use::new(variable, None, BEARER)),
            _ => None,
        }
    });
    uses.collect()
}

/// The whole of .yarnrc.yml, one of its scopes, or one of its registries.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Yarn {
    npm_registry_server: Option<String>,
    npm_auth_token: Option<String>,
    npm_scopes: BTreeMap<String, Yarn>,
    npm_registries: BTreeMap<String, Yarn>,
}

impl Yarn {
    fn uses(self) -> Vec<Use> {
        let default = self.npm_registry_server.as_deref();
        let scopes = self.npm_scopes.values().map(|scope| (scope, scope.npm_registry_server.as_deref().or(default)));
        let registries = self.npm_registries.iter().map(|(server, registry)| (registry, Some(server.as_str())));
        let all = registries.chain(scopes).chain([(&self, default)]);
        all.filter_map(|(it, server)| Some(Use::new(variable_of(it.npm_auth_token.as_ref()?)?, server, BEARER)))
            .collect()
    }
}

/// What gh does with each token, or `None` if the user has named no host.
fn github(variables: &Variables, hosts_file: Option<&str>) -> Option<Vec<Use>> {
    let named = ["GH_HOST", "GITHUB_SERVER_URL"].iter().find_map(|name| variables.get(*name));
    let hosts: Vec<String> = match (named, hosts_file.and_then(yaml::<BTreeMap<String, IgnoredAny>>)) {
        (Some(host), _) => vec![host.clone()],
        (None, Some(logins)) if logins.is_empty() => return None,
        (None, logins) => logins.unwrap_or_default().into_keys().collect(),
    };
    let hosts = hosts.iter().filter_map(|host| parse_server(host)).map(|server| server.to_string());
    let (cloud, own): (Vec<_>, Vec<_>) = hosts.partition(|host| host == "github.com" || host.ends_with(".ghe.com"));
    // A token is good for one host, so with several it is not clear which.
    let mut uses = Vec::new();
    if let [host] = &cloud[..] {
        uses.extend(pairs(&GITHUB, &[&format!("api.{host}"), host]));
    }
    if let [host] = &own[..] {
        uses.extend(pairs(&GITHUB_SERVER, &[host]));
    }
    Some(uses)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Glab {
    host: Option<String>,
    hosts: BTreeMap<String, Option<GlabLogin>>,
}

#[derive(Deserialize)]
struct GlabLogin {
    user: Option<String>,
}

/// Where glab sends the token, or `None` if the user has named no host.
fn gitlab(variables: &Variables, config: Option<&str>) -> Option<Vec<Use>> {
    let names = ["GITLAB_HOST", "GITLAB_URI", "GL_HOST", "GITLAB_URL", "CI_SERVER_URL"];
    // glab writes gitlab.com into every new file, so only a login there shows that it is used.
    let hosts = match (names.iter().find_map(|name| variables.get(*name)), config.and_then(yaml)) {
        (Some(host), _) => vec![host.clone()],
        (None, None) => return Some(Vec::new()),
        (None, Some(Glab { host: Some(host), .. })) if !matches!(&*host, "" | "gitlab.com") => vec![host],
        (None, Some(Glab { hosts, .. })) => {
            let has_user = |login: Option<GlabLogin>| login.and_then(|it| it.user).is_some_and(|it| !it.is_empty());
            let is_used = |(host, login): (String, _)| (host != "gitlab.com" || has_user(login)).then_some(host);
            hosts.into_iter().filter_map(is_used).collect()
        }
    };
    match &hosts[..] {
        [] => None,
        [host] => Some(pairs(&GITLAB, &[host])),
        _ => Some(Vec::new()),
    }
}
