//! Says which files the settings need, and judges what the runner found.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;

use super::{Inputs, Script};
use crate::diagnostic::{Diagnostic, Diagnostics, Origin, Scope, Sourced};
use crate::settings::{
    Config, HookKind, RecipeKind, Reliance, SHELL, SecretPlace, SettingsFile, limits, parse_allow_list,
};
use crate::value::{AllowEntry, Host, Name, PathSpec, VariableName};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The path may be a glob.
    Hook(HookKind),
    Certificate,
    AllowList,
}

#[derive(Clone, Debug)]
pub struct Need {
    pub purpose: Purpose,
    pub path: Sourced<PathSpec>,
}

/// A file that the runner read for a need.
pub struct Fetched {
    pub name: PathSpec,
    /// At most one byte more than `limits::FILE_SIZE`.
    pub bytes: Vec<u8>,
    /// Whether the path lies in the project as it is written, and after links are followed.
    pub named_in_project: bool,
    pub really_in_project: bool,
}

impl Config {
    /// The values of `--env` and `--env-file` are for the sandbox, and must not decide what is read or mounted on the
    /// host. `run` is the host's variables with those values.
    pub fn keep_flags_out_of_paths(
        &self,
        run: &BTreeMap<String, String>,
        host: &BTreeMap<String, String>,
    ) -> Result<(), Diagnostic> {
        let Some(name) = self.path_variables().find(|name| run.get(name.as_str()) != host.get(name.as_str())) else {
            return Ok(());
        };
        let error = Diagnostic::error(format!("--env or --env-file sets {name}, which the settings use in a path"));
        Err(error.hint("set it in your shell instead"))
    }

    /// The first setting that a clean checkout of the project cannot supply, as a warning.
    pub fn personal_need(&self) -> Option<Diagnostic> {
        let own = |kind: RecipeKind, names: &[Sourced<Name>]| {
            let built_in = kind.built_in();
            let name = names.iter().find(|name| name.as_str() != SHELL && !built_in.contains(&name.as_str()))?;
            Some(Diagnostic::warning(format!("the {kind} `{name}` is not built in")).at(&name.origin))
        };
        let outside = self.needs().into_iter().find(|need| !need.path.is_in_project());
        outside
            .map(|need| Diagnostic::warning(format!("`{}` lies outside the project", need.path)).at(&need.path.origin))
            .or_else(|| own(RecipeKind::Agent, self.container.enabled_agents.as_deref().unwrap_or_default()))
            .or_else(|| own(RecipeKind::Stack, &self.container.stacks))
    }

    /// The variables that decide which of the host's files are read, run, mounted or hidden.
    fn path_variables(&self) -> impl Iterator<Item = VariableName> {
        let files = &self.files;
        let mounts = files
            .include
            .keys()
            .chain(self.libraries.keys())
            .chain(self.environment_files.iter().map(|it| &it.value))
            .flat_map(|path| path.variables());
        let patterns = files
            .exclude
            .iter()
            .chain(&files.protect)
            .chain(&files.hold)
            .chain(&files.unprotect)
            .flat_map(|it| it.variables());
        let sources = self.secrets.values().filter_map(|it| it.from.as_ref()).flat_map(|it| match &it.place {
            SecretPlace::Command(words) => words.iter().flat_map(|word| word.variables()).collect(),
            SecretPlace::File(path) => path.variables(),
        });
        self.needs().into_iter().flat_map(|need| need.path.variables()).chain(mounts).chain(patterns).chain(sources)
    }

    pub fn needs(&self) -> Vec<Need> {
        let hooks = HookKind::ALL.into_iter().flat_map(|kind| {
            self.hooks.of(kind).iter().map(move |hook| (Purpose::Hook(kind), hook.with(hook.script.clone())))
        });
        let certificates = self.container.ca_certificates.iter().map(|path| (Purpose::Certificate, path.clone()));
        let lists = self.network.allow_files.iter().map(|path| (Purpose::AllowList, path.clone()));
        hooks.chain(certificates).chain(lists).map(|(purpose, path)| Need { purpose, path }).collect()
    }
}

impl Need {
    /// Gives a script whose first line ends in CRLF the line ends of Unix, with a warning.
    pub fn convert_line_ends(&self, file: &mut Fetched) -> Option<Diagnostic> {
        let lines = || file.bytes.split_inclusive(|byte| *byte == b'\n');
        lines().next().filter(|line| matches!(self.purpose, Purpose::Hook(_)) && line.ends_with(b"\r\n"))?;
        let with_lf = |line: &[u8]| line.strip_suffix(b"\r\n").map_or(line.to_vec(), |it| [it, b"\n"].concat());
        file.bytes = lines().flat_map(with_lf).collect();
        let warning = Diagnostic::warning(format!("`{}` has Windows (CRLF) line endings", file.name));
        Some(warning.at(&self.path.origin).hint("save it with LF, or it will not run"))
    }

    /// `way` has the links that lead to the file or pattern `name`, and its real path. Trust covers what the project
    /// names, and what the user names in it. A certificate is of no use to an agent.
    pub fn reliance(&self, name: &Path, mut way: Vec<PathBuf>, project: &Path) -> Option<Reliance> {
        let origin = &self.path.origin;
        way.retain(|path| origin.scope == Scope::Policy || !path.starts_with(project));
        (self.purpose != Purpose::Certificate && !origin.is_project()).then(|| Reliance::on_own_file(name, way, origin))
    }

    /// Who answers for the file. The agent can write whatever lies in the project, even if the user names it.
    pub fn origin_of(&self, file: &Fetched) -> Origin {
        let origin = self.path.origin.clone();
        let writable = file.named_in_project || file.really_in_project;
        let is_the_users = matches!(origin.scope, Scope::Global | Scope::Flag);
        if writable && is_the_users { Origin { scope: Scope::Project, ..origin } } else { origin }
    }
}

/// Collects what is found for each of `Config::needs`, in that order.
#[derive(Default)]
pub struct Gathering {
    inputs: Inputs,
    allow: Vec<Sourced<AllowEntry>>,
    diagnostics: Diagnostics,
    files: usize,
    bytes: usize,
}

impl Gathering {
    /// Whether more has been read than the limits allow. `finish` then fails.
    pub fn is_full(&self) -> bool {
        self.files > limits::FILES || self.bytes > limits::TOTAL_SIZE || self.allow.len() > limits::ENTRIES
    }

    pub fn missing(&mut self, need: &Need) {
        self.files += 1;
        let path = &need.path;
        let hint = "a relative path starts at the project's folder";
        let diagnostic = match need.purpose {
            Purpose::Hook(kind) => Diagnostic::warning(format!("`hooks.{}`: no script matches `{path}`", kind.key())),
            Purpose::Certificate => Diagnostic::error(format!("the certificate file `{path}` does not exist")),
            Purpose::AllowList => Diagnostic::error(format!("the allow file `{path}` does not exist")),
        };
        let diagnostic = diagnostic.at(&path.origin);
        self.diagnostics.push(if path.origin.scope == Scope::Flag { diagnostic } else { diagnostic.hint(hint) });
    }

    pub fn unreadable(&mut self, need: &Need, name: &PathSpec, reason: &str) {
        self.files += 1;
        let error = Diagnostic::error(format!("`{name}` cannot be read: {reason}"));
        self.diagnostics.push(error.at(&need.path.origin).hint("name a plain file that you may read"));
    }

    pub fn found(&mut self, need: &Need, file: Fetched) {
        self.files += 1;
        self.bytes += file.bytes.len();
        let origin = need.origin_of(&file);
        let outside_project = !(file.named_in_project && file.really_in_project);
        let script = Script { name: file.name, bytes: file.bytes, origin, outside_project };
        let result = match need.purpose {
            _ if script.bytes.len() > limits::FILE_SIZE => {
                let problem = format!("is larger than the limit of {} MiB", limits::FILE_SIZE >> 20);
                Err(fault(&script, &problem, "check that this is the file you meant"))
            }
            Purpose::Hook(kind) => hook(script).map(|it| self.inputs.hooks.entry(kind).or_default().push(it)),
            Purpose::Certificate => certificate(script).map(|it| self.inputs.certificates.push(it)),
            Purpose::AllowList => allow_list(&script).map(|entries| self.allow.extend(entries)),
        };
        self.diagnostics.extend(result.err().unwrap_or_default());
    }

    /// Moves the entries of the allow files into `config.network.allow`, and warnings into `config.warnings`.
    pub fn finish(mut self, config: &mut Config) -> Result<Inputs, Diagnostics> {
        let is_full = self.is_full();
        config.network.allow_files.clear();
        config.network.allow.append(&mut self.allow);
        self.diagnostics.extend(config.allow_list_overflow().or_else(|| {
            let (files, size) = (limits::FILES, limits::TOTAL_SIZE >> 20);
            let message = format!("the settings name more than the limit of {files} files or {size} MiB");
            is_full.then(|| Diagnostic::error(message).hint("look for a hook's glob that matches too much"))
        }));
        config.warnings.extend(self.diagnostics.into_result()?);
        Ok(self.inputs)
    }
}

fn fault(file: &Script, problem: &str, hint: &str) -> Diagnostics {
    Diagnostic::error(format!("`{}` {problem}", file.name)).at(&file.origin).hint(hint).into()
}

fn hook(script: Script) -> Result<Script, Diagnostics> {
    let first_line = script.bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    if Encoding::for_bom(first_line).is_some() {
        Err(fault(&script, "starts with a byte-order mark, which a shell cannot run", "save it as UTF-8 without one"))
    } else if first_line.ends_with(b"\r") {
        let hint = "save it with LF line endings; `*.sh text eol=lf` in .gitattributes keeps them so";
        Err(fault(&script, "has Windows (CRLF) line endings, which a shell cannot run", hint))
    } else {
        Ok(script)
    }
}

fn certificate(file: Script) -> Result<Script, Diagnostics> {
    let decoded = SettingsFile::new(file.origin.scope, file.name.as_str(), &file.bytes);
    let text = decoded.as_ref().map_or("", SettingsFile::text).replace("\r\n", "\n");
    if text.contains("PRIVATE KEY-----") {
        Err(fault(&file, "holds a private key, which must not enter the sandbox", "name a file of certificates only"))
    } else if !text.contains("-----BEGIN CERTIFICATE-----") {
        Err(fault(&file, "is not a PEM certificate", "convert a DER file with `openssl x509 -inform der -in FILE`"))
    } else {
        Ok(Script { bytes: text.into_bytes(), ..file })
    }
}

fn allow_list(file: &Script) -> Result<Vec<Sourced<AllowEntry>>, Diagnostics> {
    let Origin { scope, profile, .. } = &file.origin;
    let parsed = SettingsFile::new(*scope, file.name.as_str(), &file.bytes).and_then(|text| parse_allow_list(&text));
    if file.outside_project && *scope == Scope::Project {
        withhold_other_files(file, &parsed)?;
    }
    let mut entries = parsed?;
    entries.iter_mut().for_each(|entry| entry.origin.profile = profile.clone());
    Ok(entries)
}

/// A project can name any file of the host, and what hole prints may end up in a public log. So a file outside the
/// project is shown only if it is plainly an allow-list: a token alone on a line would pass for a name without a dot.
fn withhold_other_files(
    file: &Script,
    parsed: &Result<Vec<Sourced<AllowEntry>>, Diagnostics>,
) -> Result<(), Diagnostics> {
    let is_bare =
        |entry: &&Sourced<AllowEntry>| matches!(&entry.host, Host::Exact(name) if name.parents().count() == 0);
    let line = match parsed {
        Ok(entries) => entries.iter().find(is_bare).map(|entry| entry.origin.line),
        Err(errors) => Some(errors.iter().find_map(|error| error.origin.as_ref()).map_or(0, |origin| origin.line)),
    };
    let Some(line) = line else { return Ok(()) };
    let hint = "its text is not shown, since the project's settings name it and it lies outside the project\n\
                each line must be an allow entry with a dot in its host; `hole plan --domains-file FILE` shows details";
    Err(fault(file, &format!("is not an allow-list (line {})", line.max(1)), hint))
}
