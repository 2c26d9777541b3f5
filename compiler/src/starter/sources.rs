//! Where the user's own tools say which hosts they download from, and how the sandbox's are told the same. The
//! registries are not built in: teams use mirrors, and each tool knows its own default.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use toml_edit::{DocumentMut, Item};

use super::addresses::{ANY_LINE, Marks, NPM_REGISTRY, hosts};
use super::project::{Ecosystem, regex, without_xml_comments};
use crate::value::AllowEntry;

/// Something of the user's own that names hosts.
#[derive(Clone, Copy)]
pub struct Source {
    pub place: Place,
    marks: Marks,
    /// The variables that make the sandbox's tool do as this text says.
    variables: fn(&str) -> Variables,
    /// It does not count once this variable is set.
    pub(super) unless: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    /// A program and its arguments.
    Command(&'static [&'static str]),
    /// A glob below the home folder. Each text starts with a line that is the file's path.
    Files(&'static str),
    Variable(&'static str),
}

type Variables = Vec<(String, String)>;

/// Prints pip's own index and file host, and those that it is set to. It finds pip in a Python that has it only for
/// `venv`, too.
const PIP: &str = r#"
import glob, os, sys
sys.path += glob.glob(os.path.dirname(os.__file__) + "/ensurepip/_bundled/pip*.whl") + glob.glob("/usr/share/python-wheels/pip*.whl")
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options, own = create_command("install").parse_args([])[0], f"{PyPI.simple_url} https://{PyPI.file_storage_domain}"
is_own = options.index_url.rstrip("/") == PyPI.simple_url
print("own:", own)
print("used:", own if is_own else options.index_url, *options.extra_index_urls)
print("PIP_INDEX_URL", "" if is_own else options.index_url)
print("PIP_EXTRA_INDEX_URL", *options.extra_index_urls)
print("PIP_TRUSTED_HOST", *options.trusted_hosts)
"#;
const ASK_PIP: Place = Place::Command(&["python3", "-c", PIP]);

/// Cargo keeps each index's host in a folder's name, and where it downloads from inside.
pub const CARGO_CACHE: Place = Place::Files(".cargo/registry/index/*/config.json");
/// A Cargo that has never downloaded anything fills that cache when it resolves this.
pub const CARGO_PROBE: &str = "[package]\nname = 'probe'\nversion = '0.0.0'\nedition = '2021'\n[lib]\npath = 'none.rs'\n\
                               [dependencies]\ncfg-if = '1'\n[workspace]\n";

/// The variables that only the stack `mirrors` obeys.
pub(super) const FOR_STACK: [&str; 4] = ["CARGO_MIRROR", "MAVEN_MIRROR", "GRADLE_MIRROR", "NPM_SCOPES"];

impl Ecosystem {
    /// The one that says most comes first.
    pub(super) fn sources(self) -> Vec<Source> {
        use Place::{Command, Files, Variable};
        let source = |place, marks, variables| Source { place, marks, variables, unless: None };
        let plain = |place, marks| source(place, marks, |_| Vec::new());
        let npm = Command(&["npm", "config", "get", "registry"]);
        match self {
            Self::Node => vec![
                plain(npm, ANY_LINE),
                // What differs from npm's defaults, also by a file of the whole machine.
                source(Command(&["npm", "config", "list"]), NPM_REGISTRY, npmrc),
                source(Variable("NPM_CONFIG_REGISTRY"), ANY_LINE, |it| set("NPM_CONFIG_REGISTRY", it)),
                source(Variable("npm_config_registry"), ANY_LINE, |it| set("NPM_CONFIG_REGISTRY", it)),
            ],
            // Each has a default of its own, which may not be allowed.
            Self::Pnpm => vec![source(npm, ANY_LINE, |it| set("PNPM_CONFIG_REGISTRY", it))],
            Self::Yarn => vec![source(npm, ANY_LINE, |it| set("YARN_REGISTRY", it))],
            Self::Berry => vec![
                source(Files(".yarnrc.yml"), &[], |it| {
                    berry(&captured(it, r#"(?m)^npmRegistryServer:\s*["']?([^\s"']+)"#))
                }),
                source(npm, ANY_LINE, berry),
            ],
            Self::Python => vec![
                source(ASK_PIP, &["used:"], |it| lines_with(it, "PIP_")),
                source(Variable("PIP_INDEX_URL"), ANY_LINE, |it| set("PIP_INDEX_URL", it)),
                source(Variable("PIP_EXTRA_INDEX_URL"), ANY_LINE, |it| set("PIP_EXTRA_INDEX_URL", it)),
                source(Variable("UV_DEFAULT_INDEX"), ANY_LINE, |it| set("UV_DEFAULT_INDEX", it)),
                source(Variable("UV_INDEX_URL"), ANY_LINE, |it| set("UV_DEFAULT_INDEX", it)),
                source(Variable("UV_INDEX"), ANY_LINE, |it| set("UV_INDEX", it)),
                source(Files(".config/pip/pip.conf"), &["index-url", "index_url"], pip_conf),
                source(Files(".pip/pip.conf"), &["index-url", "index_url"], pip_conf),
                source(Files(".config/uv/uv.toml"), &["url =", "url="], uv_toml),
            ],
            // These take no notice of pip's settings.
            Self::Uv => vec![Source { unless: Some("UV_DEFAULT_INDEX"), ..plain(ASK_PIP, &["own:"]) }],
            Self::Poetry => vec![plain(ASK_PIP, &["own:"])],
            Self::Rust => vec![
                source(Files(".cargo/config.toml"), &["index", "registry"], cargo_config),
                source(Files(".cargo/config"), &["index", "registry"], cargo_config),
                plain(CARGO_CACHE, &["\"dl\""]),
            ],
            Self::Go => vec![
                source(Command(&["go", "env", "GOPROXY"]), ANY_LINE, |it| set("GOPROXY", it)),
                source(Command(&["go", "env", "GOSUMDB"]), BARE, |it| set("GOSUMDB", it)),
                source(Command(&["go", "env", "GONOSUMDB"]), &[], |it| set("GONOSUMDB", it)),
                source(Command(&["go", "env", "GONOPROXY"]), &[], |it| set("GONOPROXY", it)),
                source(Variable("GOPROXY"), ANY_LINE, |it| set("GOPROXY", it)),
                source(Variable("GOSUMDB"), BARE, |it| set("GOSUMDB", it)),
            ],
            Self::Dotnet => vec![plain(Files(".nuget/NuGet/NuGet.Config"), &["<add "])],
            Self::Maven => vec![source(Files(".m2/settings.xml"), &["<url>"], maven_settings)],
            Self::Gradle => [".gradle/init.gradle*", ".gradle/init.d/*"]
                .map(|glob| source(Files(glob), GRADLE_ADDRESS, gradle_init))
                .into(),
        }
    }
}

/// The text starts with a host's name.
const BARE: Marks = &["\0"];
const GRADLE_ADDRESS: Marks = &["url", "Url", "URL", "uri(", "maven("];

impl Source {
    /// npm would look for a newer npm, and Cargo try again and again without a network.
    pub const COMMAND_VARIABLES: [(&str, &str); 2] =
        [("NPM_CONFIG_UPDATE_NOTIFIER", "false"), ("CARGO_NET_RETRY", "0")];

    pub(super) fn hosts(&self, text: &str) -> Vec<AllowEntry> {
        if self.marks == BARE {
            let name = text.split(['+', ' ', '\n']).next().filter(|it| it.contains('.') && !text.contains("://"));
            return hosts(&name.map_or(text.to_owned(), |name| format!("https://{name}")), ANY_LINE);
        }
        let folder = || text.lines().next()?.strip_suffix("/config.json")?.rsplit_once("/registry/index/");
        let index = folder().and_then(|(_, folder)| folder.rsplit_once('-')?.0.parse().ok());
        let named = hosts(&without_xml_comments(text), self.marks);
        // The folder's name lacks the port.
        let has_port = |index: &AllowEntry| named.iter().any(|it| it.host == index.host);
        index.filter(|it| !has_port(it)).into_iter().chain(named).collect()
    }

    pub(super) fn variables(&self, text: &str) -> Variables {
        let text =
            if matches!(self.place, Place::Files(_)) { text.split_once('\n').unwrap_or_default().1 } else { text };
        (self.variables)(text)
    }
}

impl Place {
    /// Where a glob of `Files` starts, and its rest.
    pub fn below(glob: &'static str, home: &Path, variables: &BTreeMap<String, String>) -> (PathBuf, &'static str) {
        let moved = [(".cargo/", "CARGO_HOME"), (".gradle/", "GRADLE_USER_HOME"), (".config/", "XDG_CONFIG_HOME")];
        let moved =
            moved.iter().find_map(|(folder, name)| Some((variables.get(*name)?.into(), glob.strip_prefix(folder)?)));
        moved.unwrap_or((home.to_owned(), glob))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.place {
            ASK_PIP => write!(f, "your pip"),
            CARGO_CACHE => write!(f, "your Cargo"),
            Place::Command(words) => write!(f, "your {}", words.first().unwrap_or(&"tool")),
            Place::Files(glob) => write!(f, "~/{glob}"),
            Place::Variable(name) => write!(f, "${name}"),
        }
    }
}

fn set(name: &str, value: &str) -> Variables {
    Vec::from_iter(Some(value.trim()).filter(|it| !it.is_empty()).map(|it| (name.to_owned(), it.to_owned())))
}

fn captured(text: &str, pattern: &'static str) -> String {
    regex(pattern).captures(text).and_then(|it| it.get(1)).map(|it| it.as_str().to_owned()).unwrap_or_default()
}

fn lines_with(text: &str, start: &str) -> Variables {
    let pairs = text.lines().filter(|it| it.starts_with(start)).filter_map(|it| it.split_once(' '));
    pairs.flat_map(|(name, value)| set(name, value)).collect()
}

fn berry(registry: &str) -> Variables {
    let registry = registry.trim().trim_end_matches('/');
    ["YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY"].iter().flat_map(|name| set(name, registry)).collect()
}

pub(super) fn npmrc(text: &str) -> Variables {
    let scopes = regex(r#"(?m)^\s*@([\w.-]+):registry\s*=\s*["']?([^\s"']+)"#);
    let scopes = scopes.captures_iter(text).map(|it| format!("{}={}", &it[1], &it[2])).join(" ");
    let registry = captured(text, r#"(?m)^\s*registry\s*=\s*["']?([^\s"']+)"#);
    [set("NPM_CONFIG_REGISTRY", &registry), set("NPM_SCOPES", &scopes)].concat()
}

fn pip_conf(text: &str) -> Variables {
    set("PIP_INDEX_URL", &captured(text, r"(?m)^index[-_]url\s*[=:]\s*(\S+)"))
}

fn uv_toml(text: &str) -> Variables {
    let file: DocumentMut = text.parse().unwrap_or_default();
    let indexes = file.get("index").and_then(Item::as_array_of_tables).into_iter().flatten();
    let (defaults, others): (Vec<_>, Vec<_>) =
        indexes.partition(|it| it.get("default").and_then(Item::as_bool) == Some(true));
    let default = file.get("index-url").or(defaults.first().and_then(|it| it.get("url")));
    let others = others.iter().filter_map(|it| it.get("url")?.as_str()).join(" ");
    [set("UV_DEFAULT_INDEX", default.and_then(Item::as_str).unwrap_or_default()), set("UV_INDEX", &others)].concat()
}

fn cargo_config(text: &str) -> Variables {
    let file: DocumentMut = text.parse().unwrap_or_default();
    let value = |table: &str, name: &str, key: &str| file.get(table)?.get(name)?.get(key)?.as_str();
    let chain = std::iter::successors(Some("crates-io"), |name| value("source", name, "replace-with"));
    let mirror = chain
        .skip(1)
        .take(8)
        .last()
        .and_then(|it| value("source", it, "registry").or(value("registries", it, "index")));
    let registries = file.get("registries").and_then(Item::as_table_like).into_iter().flat_map(|it| it.iter());
    let registries = registries.flat_map(|(name, _)| {
        let variable = format!("CARGO_REGISTRIES_{}_INDEX", name.to_uppercase().replace('-', "_"));
        set(&variable, value("registries", name, "index").unwrap_or_default())
    });
    registries.chain(set("CARGO_MIRROR", mirror.unwrap_or_default())).collect()
}

fn maven_settings(text: &str) -> Variables {
    let text = without_xml_comments(text);
    let mirrors = regex(r"(?s)<mirror>.*?</mirror>");
    let mirrors = mirrors.find_iter(&text).map(|it| it.as_str());
    let mut mirrors = mirrors.map(|it| (captured(it, r"<mirrorOf>\s*([^<\s]+)"), captured(it, r"<url>\s*([^<\s]+)")));
    let is_of_central = |of: &str| {
        !of.split(',').contains(&"!central") && of.split(',').any(|it| matches!(it, "*" | "external:*" | "central"))
    };
    let (of, url) = mirrors.find(|(of, _)| is_of_central(of)).unwrap_or_default();
    [set("MAVEN_MIRROR", &url), set("MAVEN_MIRROR_OF", &of)].concat()
}

/// An init script is a program. Its first repository is taken for the mirror.
fn gradle_init(text: &str) -> Variables {
    set(
        "GRADLE_MIRROR",
        &captured(text, r#"(?m)^[^/\n]*(?:[uU]rl|URL|uri|maven)\b[\s=(]*(?:uri\()?["'](https?://[^"']+)"#),
    )
}
