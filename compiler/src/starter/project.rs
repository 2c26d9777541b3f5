//! What a project's own files say about its tools, and about the hosts that they download from.

use itertools::Itertools;
use regex::Regex;

use super::addresses::{ANY_LINE, Marks, NPM_REGISTRY, hosts};
use crate::value::AllowEntry;

/// A language, or one of its tools that has needs of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ecosystem {
    Node,
    Pnpm,
    Yarn,
    /// Yarn 2 and later.
    Berry,
    Python,
    Uv,
    Poetry,
    Rust,
    Go,
    Dotnet,
    Maven,
    Gradle,
}

/// Whatever else of a project changes what it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sign {
    /// It names its npm registry itself, and a variable would win over that.
    OwnNpmRegistry,
    /// Its sources replace Poetry's default one.
    OwnPoetrySource,
    /// It, or its lock file, names the index that uv asks.
    OwnUvIndex,
    GradleWrapper,
    GradleUsesCentral,
}

pub(super) const MAVEN_CENTRAL: &str = "repo.maven.apache.org";
const GRADLE_PLUGINS: [&str; 3] = ["plugins.gradle.org", "plugins-artifacts.gradle.org", MAVEN_CENTRAL];
/// Where Gradle's own server sends the wrapper.
const GRADLE_RELEASES: [&str; 2] = ["github.com", "release-assets.githubusercontent.com"];

const PYTHON_INDEXES: &str = r"(?ms)^\s*\[\[(?:tool\.(?:uv\.index|poetry\.source|pdm\.source)|index|source)\]\].*?^\s*url\s*=[^\n]*|^\s*(?:extra-)?index-url\s*=\s*(?:\[.*?\]|[^\n]*)|\bgit\s*=[^\n]*|@\s*(?:git\+)?\w+://[^\n]*";
const MAVEN_REPOSITORIES: &str = r"(?s)<repositories>.*?</repositories>|<pluginRepositories>.*?</pluginRepositories>";
/// Up to three levels of braces.
const GRADLE_REPOSITORIES: &str = r"\brepositories\s*\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*\}";
const GRADLE_PUBLISHING: &str =
    r"\bpublishing\s*\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*\})*\}";

#[derive(Default)]
pub(super) struct Findings {
    pub ecosystems: Vec<Ecosystem>,
    pub signs: Vec<Sign>,
    pub hosts: Vec<AllowEntry>,
}

/// `None` for a file that says nothing, whatever its text.
pub(super) fn read(path: &str, text: &str) -> Option<Findings> {
    use Ecosystem::{Berry, Dotnet, Go, Gradle, Maven, Node, Pnpm, Poetry, Python, Rust, Uv, Yarn};
    let found = |ecosystems: &[Ecosystem], marks: Marks| Findings::new(ecosystems, hosts(text, marks));
    let within = |ecosystems: &[Ecosystem], parts| Findings::new(ecosystems, hosts(&only(text, parts), ANY_LINE));
    let has = |pattern| !only(text, pattern).is_empty();
    let name = path.rsplit('/').next().unwrap_or(path);
    Some(match name {
        "package.json" if has(r#""packageManager"\s*:\s*"yarn@[2-9]"#) => found(&[Node, Berry], &[]),
        "package.json" if has(r#""packageManager"\s*:\s*"yarn@"#) => found(&[Node, Yarn], &[]),
        "package.json" if has(r#""packageManager"\s*:\s*"pnpm@"#) => found(&[Node, Pnpm], &[]),
        "package.json" => found(&[Node], &[]),
        "package-lock.json" | "npm-shrinkwrap.json" => {
            // npm takes such a commit as an archive.
            within(&[Node], r#""resolved"\s*:\s*"[^"]*""#)
                .and(has(r#""resolved"\s*:\s*"git[^"]*[/@]github\.com/"#), &["codeload.github.com"])
        }
        "yarn.lock" if text.contains("__metadata:") => found(&[Node, Berry], &["resolution:"]),
        "yarn.lock" => found(&[Node, Yarn], &["resolved "]),
        "pnpm-lock.yaml" => found(&[Node, Pnpm], &["tarball:", "repo:"]),
        "pnpm-workspace.yaml" => found(&[Node, Pnpm], &["registry:"]).with(Sign::OwnNpmRegistry, has("(?m)^registry:")),
        "bun.lock" => found(&[Node], &[".tgz"]),
        ".npmrc" => found(&[Node], NPM_REGISTRY).with(Sign::OwnNpmRegistry, has(r"(?m)^\s*registry\s*=")),
        ".yarnrc" => found(&[Node, Yarn], &["registry"]).with(Sign::OwnNpmRegistry, has(r#"(?m)^"?registry"#)),
        ".yarnrc.yml" => found(&[Node, Berry], NPM_REGISTRY).with(Sign::OwnNpmRegistry, has("(?m)^npmRegistryServer")),

        "pyproject.toml" if has(r#"(?m)^\s*(?:\[+tool\.poetry\b|build-backend\s*=\s*["']poetry)"#) => {
            let sources = text.matches("[[tool.poetry.source]]").count();
            let lesser = only(text, r#"priority\s*=\s*["'](?:supplemental|explicit)"#).lines().count();
            // That name stands for the default, and takes no address.
            let keeps_default = has(r#"(?i)\bname\s*=\s*["']pypi["']"#);
            within(&[Python, Poetry], PYTHON_INDEXES).with(Sign::OwnPoetrySource, sources > lesser && !keeps_default)
        }
        "poetry.toml" => found(&[Python, Poetry], &[]),
        "pyproject.toml" | "uv.toml" if name == "uv.toml" || has(r#"(?m)^\s*\[+tool\.uv\b|["']uv_build["']"#) => {
            let replaces_default = has(r"(?m)^\s*(?:default\s*=\s*true|index-url\s*=)");
            within(&[Python, Uv], PYTHON_INDEXES).with(Sign::OwnUvIndex, replaces_default)
        }
        "pyproject.toml" | "Pipfile" => within(&[Python], PYTHON_INDEXES),
        "setup.py" => found(&[Python], &[]),
        "poetry.lock" => found(&[Python, Poetry], &["url ="]),
        "uv.lock" | "pdm.lock" | "pylock.toml" => found(&[Python], &["url =", "registry =", "git ="])
            .with(Sign::OwnUvIndex, name == "uv.lock" && text.contains("registry =")),
        "Pipfile.lock" => within(&[Python], r#""(?:url|git|file)"\s*:\s*"[^"]*""#),
        _ if name.ends_with(".txt") && (name.contains("requirements") || path.contains("requirements/")) => {
            Findings::new(&[Python], hosts(&without(text, r"(?m)\s#.*$"), ANY_LINE))
        }

        "Cargo.toml" => found(&[Rust], &["git =", "git="]),
        // A `registry+` source is a name, which Cargo need not contact.
        "Cargo.lock" => found(&[Rust], &["\"sparse+", "\"git+"]),
        "config.toml" | "config" if path.ends_with(&format!(".cargo/{name}")) => found(&[], &["index", "registry"]),
        "rust-toolchain" | "rust-toolchain.toml" => found(&[Rust], &[]).and(true, &["static.rust-lang.org"]),
        "go.mod" => found(&[Go], &[]),
        "nuget.config" | "NuGet.Config" | "NuGet.config" => found(&[Dotnet], &["<add "]),
        "packages.lock.json" => found(&[Dotnet], &[]),

        "pom.xml" => Findings::new(&[Maven], hosts(&only(&without_xml_comments(text), MAVEN_REPOSITORIES), ANY_LINE)),
        "maven-wrapper.properties" => Findings::new(&[Maven], hosts(&text.replace('\\', ""), &["Url="])),
        _ if name.ends_with(".gradle") || name.ends_with(".gradle.kts") => gradle(text),
        "gradle-wrapper.properties" => Findings::new(&[Gradle], hosts(&text.replace('\\', ""), &["distributionUrl"]))
            .and(text.contains("//services.gradle.org/"), &GRADLE_RELEASES)
            .with(Sign::GradleWrapper, true),

        "Gemfile.lock" => found(&[], &["remote:"]),
        "pubspec.lock" => found(&[], &["url:"]),
        "pixi.lock" => found(&[], &["conda:", "pypi:"]),
        _ => return None,
    })
}

fn gradle(text: &str) -> Findings {
    let text = without(&without(text, r"(?m)(?:^|\s)//.*$"), GRADLE_PUBLISHING);
    let has = |pattern| !only(&text, pattern).is_empty();
    // Gradle's own plugins have no version.
    let has_plugins = has(r"gradlePluginPortal\s*[({]|\bplugins\s*\{[^}]*(?:\bversion\b|\balias\s*\(|kotlin-dsl)");
    Findings::new(&[Ecosystem::Gradle], hosts(&only(&text, GRADLE_REPOSITORIES), ANY_LINE))
        .and(has(r"\bgoogle\s*[({]"), &["dl.google.com"])
        .and(has_plugins, &GRADLE_PLUGINS)
        .with(Sign::GradleUsesCentral, has(r"\bmavenCentral\s*[({]"))
}

impl Findings {
    fn new(ecosystems: &[Ecosystem], hosts: Vec<AllowEntry>) -> Self {
        Self { ecosystems: ecosystems.into(), signs: Vec::new(), hosts }
    }

    fn with(mut self, sign: Sign, holds: bool) -> Self {
        self.signs.extend(holds.then_some(sign));
        self
    }

    fn and(mut self, holds: bool, hosts: &[&str]) -> Self {
        self.hosts.extend(hosts.iter().filter(|_| holds).filter_map(|it| it.parse().ok()));
        self
    }
}

pub(super) fn regex(pattern: &'static str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The matches, each on a line of its own.
fn only(text: &str, pattern: &'static str) -> String {
    if text.is_empty() { String::new() } else { regex(pattern).find_iter(text).map(|it| it.as_str()).join("\n") }
}

fn without(text: &str, pattern: &'static str) -> String {
    if text.is_empty() { String::new() } else { regex(pattern).replace_all(text, " ").into_owned() }
}

pub(super) fn without_xml_comments(text: &str) -> String {
    without(text, r"(?s)<!--.*?-->")
}
