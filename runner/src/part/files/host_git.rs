//! Asks the host's git about a repository that the agent may have written, without running anything of it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::ui;

/// Git waits for ever for a file that is a pipe.
const DEADLINE: Duration = Duration::from_secs(30);

/// Git compares each path with each entry, so past this it is quicker to list all.
const MOST_PATHS: usize = 50;

/// With no protocol allowed, a partial clone cannot fetch either.
const INERT: [(&str, &str); 3] = [("GIT_ALLOW_PROTOCOL", ""), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_OPTIONAL_LOCKS", "0")];
const REDIRECTIONS: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

pub struct HostGit(PathBuf);

pub struct Setting {
    pub key: String,
    pub value: String,
    /// Not the repository's.
    pub is_the_users: bool,
}

impl HostGit {
    /// The first git on the PATH that is not the project's own.
    pub fn find(project: &Path) -> Option<Self> {
        let candidates = which::which_all_global("git").ok()?;
        let foreign =
            |git: &PathBuf| !git.starts_with(project) && git.canonicalize().is_ok_and(|it| !it.starts_with(project));
        candidates.filter(|git| git.is_absolute()).find(foreign).map(Self)
    }

    /// The settings in force in `folder` whose keys match, in the order in which git reads them.
    pub fn settings(&self, folder: &Path, keys: &str) -> Result<Vec<Setting>> {
        let listing = self.ask(folder, ["config", "--null", "--show-scope", "--get-regexp", keys])?;
        let settings = listing.split_terminator('\0').tuples().filter_map(|(scope, entry)| {
            let (key, value) = entry.split_once('\n')?;
            Some(Setting { key: key.into(), value: value.into(), is_the_users: matches!(scope, "system" | "global") })
        });
        Ok(settings.collect())
    }

    /// The same for one file, without those that it includes.
    pub fn settings_in(&self, file: &Path, keys: &str) -> Result<Vec<(String, String)>> {
        let words = ["config", "--null", "--no-includes", "--file"].map(OsStr::new);
        let rest = [file.as_os_str(), OsStr::new("--get-regexp"), OsStr::new(keys)];
        let listing = self.ask(Path::new("/"), words.into_iter().chain(rest))?;
        let pairs = listing.split_terminator('\0').filter_map(|entry| entry.split_once('\n'));
        Ok(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    /// The entries of `folder`'s index at or below `paths`, and whether each is a repository.
    pub fn tracked(&self, folder: &Path, paths: &[&Path]) -> Result<Vec<(PathBuf, bool)>> {
        let inside: BTreeSet<_> = paths.iter().filter_map(|path| path.strip_prefix(folder).ok()).collect();
        if inside.is_empty() {
            return Ok(Vec::new());
        }
        let named = inside.iter().filter(|_| inside.len() <= MOST_PATHS).map(|path| path.as_os_str());
        let words = ["--literal-pathspecs", "ls-files", "-z", "--stage", "--"].map(OsStr::new);
        let listing = self.ask(folder, words.into_iter().chain(named))?;
        Ok((listing.split_terminator('\0').filter_map(|entry| entry.split_once('\t')))
            .filter(|(_, path)| Path::new(path).ancestors().any(|it| inside.contains(it)))
            .map(|(about, path)| (folder.join(path), about.starts_with("160000")))
            .collect())
    }

    /// Git in `folder`, with no hook, no file monitor and no transport.
    pub fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.0);
        command.args(["--no-pager", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", "-C"]).arg(folder);
        command.current_dir("/").envs(INERT);
        for name in REDIRECTIONS {
            command.env_remove(name);
        }
        command
    }

    /// What git prints. It fails for the usual reasons, such as no repository, and then that is nothing.
    fn ask(&self, folder: &Path, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
        let mut command = self.command(folder);
        command.args(arguments);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().with_context(|| format!("cannot run {}", self.0.display()))?;
        let (mut stdout, (sender, answer)) = (child.stdout.take().context("git has no output")?, mpsc::channel());
        thread::spawn(move || {
            let mut bytes = Vec::new();
            sender.send(stdout.read_to_end(&mut bytes).map(|_| bytes))
        });
        let answer = answer.recv_timeout(DEADLINE);
        if answer.is_err() {
            child.kill()?;
        }
        child.wait()?;
        let silent =
            |_| ui::hint(format_args!("git gave no answer in {}", folder.display()), "check the files in .git");
        Ok(String::from_utf8_lossy(&answer.map_err(silent)??).into_owned())
    }
}
