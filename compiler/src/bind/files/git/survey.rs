//! Asks the host's git how it treats the project. A file outside the mounts is read only on the user's own word.

use std::path::{Component, Path, PathBuf};

use super::carried::{RULE_FILES, is_carried};
use crate::bind::files::git_settings::{GitSetting, GitSettings, GitValue};
use crate::bind::files::layout::{Layout, Purpose, Request};
use crate::bind::files::machine::{Disk, Git, GitScope, ListedSetting, MOST_LINKS, Machine};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::settings::Workspace;

const LARGEST_RULES: u64 = 4 << 20;

pub fn survey(machine: Machine, request: &Request, layout: &Layout) -> Result<GitSettings, Diagnostics> {
    let (project, Machine { disk, git, home }) = (request.host.project, machine);
    let variables = request.host.variables.clone();
    let mut settings = GitSettings { variables, home: home.to_owned(), ..GitSettings::default() };
    let Some(git) = git else { return Ok(settings) };
    let host = Host { disk, git, project, home, layout };

    let listed = git.settings(project)?;
    let hooks = listed.iter().filter(|it| it.key == "core.hookspath" && it.scope == GitScope::User);
    settings.shared_hooks = hooks.map(|it| it.value.clone()).collect();
    settings.extensions = listed.iter().map(|it| it.key.clone()).filter(|it| it.starts_with("extensions.")).collect();
    settings.project = host.carried(project, listed)?;
    for shared in layout.shared.iter().filter(|it| matches!(it.purpose, Purpose::Library | Purpose::Include)) {
        if shared.writable && disk.entry(&shared.host.join(".git")).is_some() {
            settings.libraries.insert(shared.target.clone(), host.carried(&shared.host, git.settings(&shared.host)?)?);
        }
    }
    if let Some(GitValue::Rules(rules)) = git.system_attributes().map(|file| host.rules(&file, true)).transpose()? {
        settings.system_attributes = rules;
    }

    settings.clones_project = matches!(request.sandbox.workspace, Workspace::Clone { url: None, .. });
    if settings.clones_project
        && let Some(folder) = git.common_folder(project)?
    {
        for name in ["exclude", "attributes"] {
            let file = folder.join("info").join(name);
            let Ok(real) = disk.real(&file) else { continue };
            if real == file {
                settings.info.insert(name, contents(disk, &file)?);
            } else {
                let (key, value) = (format!("info/{name}"), GitValue::Withheld(real));
                settings.project.push(GitSetting { key, value, scope: GitScope::Repository });
            }
        }
    }
    Ok(settings)
}

struct Host<'a> {
    disk: &'a dyn Disk,
    git: &'a dyn Git,
    project: &'a Path,
    home: &'a Path,
    layout: &'a Layout,
}

impl Host<'_> {
    fn carried(&self, folder: &Path, mut listed: Vec<ListedSetting>) -> Result<Vec<GitSetting>, Diagnostics> {
        listed.retain(|it| is_carried(&it.key, &it.value));
        let mut carried = Vec::new();
        for (key, name) in RULE_FILES {
            let file = self.git.config_home().unwrap_or(self.home.join(".config")).join("git").join(name);
            if self.disk.entry(&file).is_some() && !listed.iter().any(|it| it.key == key && it.scope == GitScope::User)
            {
                carried.push(GitSetting { key: key.into(), value: self.rules(&file, true)?, scope: GitScope::User });
            }
        }
        for ListedSetting { key, value, scope, file } in listed {
            // git names a repository's own files from the top of its checkout.
            let top = || folder.ancestors().find(|it| self.disk.entry(&it.join(".git")).is_some()).unwrap_or(folder);
            let file = file.map(|file| top().join(file));
            let value = match file {
                Some(file) if scope == GitScope::Repository && self.is_foreign(folder, &file)? => {
                    GitValue::Withheld(file)
                }
                _ if RULE_FILES.iter().any(|(it, _)| *it == key) => {
                    let is_users_word =
                        scope != GitScope::Repository && file.is_none_or(|it| self.in_reach(&it).is_none());
                    self.rules(&self.expand(&value)?, is_users_word)?
                }
                _ => GitValue::Text(value),
            };
            carried.push(GitSetting { key, value, scope });
        }
        Ok(carried)
    }

    /// A path as git reads it in a setting.
    fn expand(&self, path: &str) -> Result<PathBuf, Diagnostics> {
        match path.strip_prefix("~/") {
            Some(rest) => Ok(self.home.join(rest)),
            None if path.starts_with(['~', '%']) => self.git.expand(path),
            None => Ok(path.into()),
        }
    }

    /// Whether a repository's configuration includes this file from outside the mounts.
    fn is_foreign(&self, folder: &Path, file: &Path) -> Result<bool, Diagnostics> {
        let gone = |error| Diagnostic::error(format!("cannot find git's settings in {}: {error}", file.display()));
        let real = self.disk.real(file).map_err(gone)?;
        let is_inside =
            real.starts_with(self.project) || self.layout.shared.iter().any(|it| real.starts_with(&it.host));
        Ok(!is_inside && !self.git.common_folder(folder)?.is_some_and(|it| real.starts_with(it)))
    }

    /// What git in the sandbox gets for a file of ignore rules or attributes.
    fn rules(&self, file: &Path, is_users_word: bool) -> Result<GitValue, Diagnostics> {
        let at = |path: &Path| GitValue::Text(path.to_string_lossy().into_owned());
        if file.is_relative() {
            return Ok(at(file));
        }
        // It may be hidden, or an agent's link to any file. Read in the sandbox, it gives nothing away.
        if let Some(inside) = self.in_reach(file) {
            return Ok(at(&inside));
        }
        let is_mounted = self.layout.shared.iter().any(|it| {
            file.strip_prefix(&it.target)
                .is_ok_and(|rest| self.disk.is_file(&it.host.iter().chain(rest).collect::<PathBuf>()))
        });
        Ok(match is_users_word {
            true => GitValue::Rules(contents(self.disk, file)?),
            false if is_mounted || !self.disk.is_file(file) => at(file),
            false => GitValue::Withheld(file.to_owned()),
        })
    }

    /// Where the sandbox has this path, if it or a link on its way lies where an agent can write.
    fn in_reach(&self, path: &Path) -> Option<PathBuf> {
        let writable = self.layout.shared.iter().filter(|it| it.writable).map(|it| (&*it.host, &*it.target));
        let writable: Vec<_> = writable.chain([(self.project, self.project)]).collect();
        let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0..MOST_LINKS);
        loop {
            let mut parts = rest.components();
            let next = parts.next();
            // In a folder that the user named, `..` still means what they meant.
            if let Some((_, target)) = writable.iter().find(|(host, _)| *host == real)
                && next != Some(Component::ParentDir)
            {
                return Some(target.iter().chain(&rest).collect());
            }
            match next? {
                Component::ParentDir => drop(real.pop()),
                part => real.push(part),
            }
            rest = parts.as_path().to_owned();
            if let Some(target) = self.disk.link(&real) {
                links.next()?;
                real.pop();
                rest = target.iter().chain(&rest).collect();
            }
        }
    }
}

/// As for git, a file that cannot be read holds no rules.
fn contents(disk: &dyn Disk, file: &Path) -> Result<Vec<u8>, Diagnostics> {
    let real = disk.real(file).ok().filter(|real| disk.is_file(real));
    let bytes = real.and_then(|real| disk.read(&real, LARGEST_RULES + 1).ok()).unwrap_or_default();
    if bytes.len() as u64 > LARGEST_RULES {
        let cause = format!("git's rules in {} are larger than {} MiB", file.display(), LARGEST_RULES >> 20);
        return Err(Diagnostic::error(cause).hint("shorten that file: git in the sandbox must obey it too").into());
    }
    Ok(bytes)
}
