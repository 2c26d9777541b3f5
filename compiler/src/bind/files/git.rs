//! Git's settings in the sandbox. The host's arrive as the system's, so that a repository's own still win.

mod carried;
mod formats;
mod survey;

use std::path::Path;

use itertools::Itertools;

use super::facts::{Checkout, Facts};
use super::git_settings::{GitSetting, GitSettings, GitValue};
use super::layout::{Layout, Purpose};
use super::machine::GitScope;
use crate::bind::Deployment;
use crate::delivery::FOLDER as DELIVERY_FOLDER;
use crate::diagnostic::Diagnostic;
use crate::hash::sha256;
use crate::view::{Policy, Root, Rules, View};
use carried::is_carried;
pub(super) use survey::survey;

/// These must win over the repository's and an included `~/.gitconfig`, so they go in the environment.
const FORCED: [(&str, &str); 6] = [
    // The signing key stays on the host.
    ("commit.gpgSign", "false"),
    ("tag.gpgSign", "false"),
    ("tag.forceSignAnnotated", "false"),
    ("push.gpgSign", "false"),
    // A worktree that is not mounted only looks deleted.
    ("gc.worktreePruneExpire", "never"),
    ("include.path", "/run/hole/git/forced"),
];

/// Where the scripts in the sandbox write settings of their own.
const STATE: &str = "/var/lib/hole-git";

/// The user's own files, below the home folder and in the order in which git reads them.
const GLOBAL_FILES: [&str; 2] = [".config/git/config", ".gitconfig"];

pub(super) fn bind(layout: &Layout, facts: &Facts, view: &View, deployment: &mut Deployment) -> Result<(), Diagnostic> {
    let git = &facts.git;
    let config = users_config(layout, facts, deployment);
    let is_mounted = |file: &&str| layout.shared.iter().any(|it| git.home.join(file).starts_with(&it.target));
    if GLOBAL_FILES.iter().any(is_mounted) {
        // There they would win over the system's, though the files that they name and include are missing.
        let own = GLOBAL_FILES.map(|file| entry("include.path", &format!("~/{file}"))).concat();
        deployment.deliver_to_agent("git/global", own + &config);
        deployment.default_variable("GIT_CONFIG_GLOBAL", format!("{STATE}/global"));
    }
    let filters = entry("include.path", &format!("{STATE}/filters"));
    deployment.deliver_to_agent("git/config", entry("safe.directory", "*") + &config + &filters);
    deployment.deliver_to_agent("git/system-attributes", git.system_attributes.clone());

    let is_mount = layout.shared.iter().any(|it| it.purpose == Purpose::Project);
    if is_mount {
        deployment.prestart.splice(0..0, formats::checks(&git.extensions));
    }
    let in_scope = |scope| {
        let fits = move |it: &&GitSetting| is_mount || !carried::is_about_file_system(&it.key);
        git.project.iter().filter(move |it| it.scope == scope).filter(fits)
    };
    let forced = text(in_scope(GitScope::Environment), deployment);
    deployment
        .deliver_to_agent("git/forced", forced + &filters + &entry("include.path", &format!("{STATE}/hooks.config")));
    if git.clones_project {
        let own = text(in_scope(GitScope::Repository), deployment);
        deployment.deliver_to_agent("git/clone/config", own);
        git.info
            .iter()
            .for_each(|(name, rules)| deployment.deliver_to_agent(&format!("git/clone/{name}"), rules.clone()));
    }
    set_variables(git, deployment);
    warn_of_withheld(git, deployment);

    deliver_hidden(view, facts, deployment)?;
    let writable = layout.trees().filter(|it| it.writable).map(|it| &it.target);
    deployment.deliver_to_agent("git/trees", super::path_list(writable.chain(&layout.inner_checkouts)));
    deployment.deliver_to_agent("git/absent-worktrees", super::path_list(&facts.findings.worktrees));
    if let Some(pool) = layout.pool() {
        deployment.environment.insert("HOLE_WORKTREES_DIR".to_owned(), pool.to_string_lossy().into_owned());
    }
    Ok(())
}

/// What the script before git needs, to keep hidden files out of the index: their patterns, by the sandbox's paths.
fn deliver_hidden(view: &View, facts: &Facts, deployment: &mut Deployment) -> Result<(), Diagnostic> {
    if facts.findings.any_pattern.is_none() && facts.findings.hidden.is_empty() {
        return Ok(());
    }
    let hiding =
        view.policy.roots.iter().map(|it| Root { path: it.path.clone(), hide: it.hide.clone(), ..Root::default() });
    let rules = Rules::new(&Policy { roots: hiding.collect(), marks: view.policy.marks.clone() })?;
    let roots = view.shares.iter().filter_map(|share| {
        let globs = rules.hidden_below(&rules.place(&share.host, &|_| false));
        (!globs.is_empty()).then(|| Root { path: share.target.clone(), hide: vec![globs], ..Root::default() })
    });
    let policy = Policy { roots: roots.collect(), marks: Vec::new() };
    if !policy.roots.is_empty() {
        deployment.deliver_to_agent("git/hides", serde_json::to_vec(&policy).unwrap_or_default());
    }
    if !facts.findings.tracked.is_empty() {
        deployment.deliver_to_agent("git/hides-tracked", "");
    }
    Ok(())
}

/// What holds in every repository, and then what `includeIf` gives only to some.
fn users_config(layout: &Layout, facts: &Facts, deployment: &mut Deployment) -> String {
    let git = &facts.git;
    let project = layout.shared.iter().find(|it| it.purpose == Purpose::Project);
    let is_users =
        |it: &&GitSetting| it.scope == GitScope::User && (project.is_some() || !carried::is_about_file_system(&it.key));
    let is_common = |it: &&GitSetting| git.libraries.values().all(|settings| settings.contains(it));
    // A repository that the agent makes needs an identity too.
    let is_identity = |it: &&GitSetting| carried::is_identity(&it.key);
    let everywhere = git.project.iter().filter(|it| is_identity(it) || (is_users(it) && is_common(it)));
    let mut config = text(everywhere, deployment);

    let main = match &facts.places.checkout {
        Checkout::Linked { main } => Some(main),
        _ => None,
    };
    let of_project = project.filter(|_| !git.libraries.is_empty()).map(|it| (main.unwrap_or(&it.target), &git.project));
    for (folder, settings) in git.libraries.iter().chain(of_project).sorted_by_key(|(folder, _)| *folder) {
        let own = text(settings.iter().filter(is_users), deployment);
        let file = deliver_by_content(own.into_bytes(), deployment);
        config += &entry(&format!("includeIf.gitdir:{}/.path", pattern(folder)), &file);
    }
    config
}

fn set_variables(git: &GitSettings, deployment: &mut Deployment) {
    for (name, value) in carried::VARIABLES.iter().filter_map(|name| git.variables.get_key_value(*name)) {
        deployment.default_variable(name, value);
    }
    let first = deployment.environment.get("GIT_CONFIG_COUNT").and_then(|count| count.parse::<u16>().ok());
    let first = usize::from(first.unwrap_or(0));
    for (index, (key, value)) in (first..).zip(FORCED) {
        deployment.environment.insert(format!("GIT_CONFIG_KEY_{index}"), key.to_owned());
        deployment.environment.insert(format!("GIT_CONFIG_VALUE_{index}"), value.to_owned());
    }
    deployment.environment.insert("GIT_CONFIG_COUNT".to_owned(), (first + FORCED.len()).to_string());
}

fn warn_of_withheld(git: &GitSettings, deployment: &mut Deployment) {
    let withheld = git.libraries.values().flatten().chain(&git.project).filter_map(|it| match &it.value {
        GitValue::Withheld(file) => Some((file, &it.key)),
        _ => None,
    });
    for (file, keys) in withheld.into_group_map().into_iter().sorted() {
        let (file, keys) = (file.display(), keys.iter().unique().join(", "));
        let warning = format!("git in the sandbox goes without {file} ({keys}): an agent could have named that file");
        let hint = "if you did, add it to `libraries`, or name it in your own git configuration instead";
        deployment.warnings.push(Diagnostic::warning(warning).hint(hint));
    }
}

/// The settings as a file of git's. The rules that they name are delivered.
fn text<'a>(settings: impl Iterator<Item = &'a GitSetting>, deployment: &mut Deployment) -> String {
    let entries = settings.filter_map(|GitSetting { key, value, .. }| match value {
        GitValue::Text(text) => is_carried(key, text).then(|| entry(key, text)),
        GitValue::Rules(rules) => Some(entry(key, &deliver_by_content(rules.clone(), deployment))),
        GitValue::Withheld(_) => None,
    });
    entries.collect()
}

fn deliver_by_content(bytes: Vec<u8>, deployment: &mut Deployment) -> String {
    let name = format!("files/{}", &sha256(&bytes)[..16]);
    deployment.deliver_to_agent(&format!("git/{name}"), bytes);
    format!("{DELIVERY_FOLDER}/git/{name}")
}

fn entry(key: &str, value: &str) -> String {
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let section = section.split_once('.').map_or(section.to_owned(), |(it, below)| format!("{it} {}", quoted(below)));
    format!("[{section}]\n\t{name} = {}\n", quoted(value))
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// The pattern of git's that matches this folder.
fn pattern(folder: &Path) -> String {
    let text = folder.to_string_lossy();
    ["\\", "*", "?", "["]
        .iter()
        .fold(text.into_owned(), |text, it| text.replace(it, &format!("\\{it}")))
        .replace('\n', "?")
}
