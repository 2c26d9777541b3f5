//! Asks the host's git about a repository that the agent may have written, without running anything of it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hole_compiler::bind::files::{Git, GitScope, ListedSetting, Machine};
use hole_compiler::diagnostic::Diagnostics;
use itertools::Itertools;
use process_control::{ChildExt, Control, Output};

use super::disk::HostDisk;
use crate::ui;

/// Git waits for ever for a file that is a pipe.
const DEADLINE: Duration = Duration::from_secs(30);

/// Git compares each path with each entry, so past this it is quicker to list all.
const MOST_PATHS: usize = 50;

/// With no protocol allowed, a partial clone cannot fetch either.
const INERT: [(&str, &str); 3] = [("GIT_ALLOW_PROTOCOL", ""), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_OPTIONAL_LOCKS", "0")];
const REDIRECTIONS: [&str; 5] = ["GIT_CONFIG", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

pub struct HostGit(PathBuf);

/// This machine, for the compiler to question.
pub fn machine<'a>(git: &'a Option<HostGit>, home: &'a Path) -> Machine<'a> {
    Machine { disk: &HostDisk, git: git.as_ref().map(|git| git as &dyn Git), home }
}

impl HostGit {
    /// The first git on the PATH that is not the project's own.
    pub fn find(project: &Path) -> Option<Self> {
        let candidates = which::which_all_global("git").ok()?;
        let foreign =
            |git: &PathBuf| !git.starts_with(project) && git.canonicalize().is_ok_and(|it| !it.starts_with(project));
        candidates.filter(|git| git.is_absolute()).find(foreign).map(Self)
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

    /// What git prints. A failure carries what it said.
    pub fn read(&self, folder: &Path, arguments: &[&str], input: Stdio) -> Result<Vec<u8>> {
        let output = self.run(folder, arguments, input)?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(output.stdout)
    }

    /// The entries of a git folder's index, or of another `file` of that kind. Nothing, if it is no repository.
    pub fn index(&self, folder: &Path, file: Option<&Path>) -> Result<Vec<u8>> {
        self.output(folder, &["--git-dir=.", "--work-tree=.", "ls-files", "-z", "--stage"].map(OsStr::new), file)
    }

    /// What git prints, whatever its exit code.
    pub fn output(&self, folder: &Path, arguments: &[&OsStr], index: Option<&Path>) -> Result<Vec<u8>> {
        let mut command = self.command(folder);
        command.envs(index.map(|file| ("GIT_INDEX_FILE", file))).args(arguments);
        Ok(self.finish(command, folder, Stdio::null())?.stdout)
    }

    /// What git prints. It fails for the usual reasons, such as no repository, and then that is nothing.
    fn ask(&self, folder: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String, Diagnostics> {
        let output = self.run(folder, arguments, Stdio::null()).map_err(ui::into_diagnostics)?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn run(&self, folder: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>, input: Stdio) -> Result<Output> {
        let mut command = self.command(folder);
        command.args(arguments);
        self.finish(command, folder, input)
    }

    fn finish(&self, mut command: Command, folder: &Path, input: Stdio) -> Result<Output> {
        command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn().with_context(|| format!("cannot run {}", self.0.display()))?;
        let output = child.controlled_with_output().time_limit(DEADLINE).terminate_for_timeout().wait()?;
        output.ok_or_else(|| {
            ui::hint(format_args!("git gave no answer in {}", folder.display()), "check the files in .git")
        })
    }
}

impl Git for HostGit {
    fn settings(&self, folder: &Path) -> Result<Vec<ListedSetting>, Diagnostics> {
        let listing = self.ask(folder, ["config", "--null", "--show-scope", "--show-origin", "--list"])?;
        let settings = listing.split_terminator('\0').tuples().map(|(scope, origin, entry)| {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            let scope = match scope {
                "local" | "worktree" => GitScope::Repository,
                "command" => GitScope::Environment,
                // Apple's git has a file of its own, whose scope is "unknown".
                _ => GitScope::User,
            };
            ListedSetting {
                key: key.into(),
                value: value.into(),
                scope,
                file: origin.strip_prefix("file:").map(PathBuf::from),
            }
        });
        Ok(settings.collect())
    }

    fn expand(&self, path: &str) -> Result<PathBuf, Diagnostics> {
        let words = ["config", "--null", "--file=/dev/null", "--type=path", "--default", path, "any.path"];
        Ok(self.ask(Path::new("/"), words)?.trim_end_matches('\0').into())
    }

    fn config_home(&self) -> Option<PathBuf> {
        std::env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty()).map(PathBuf::from)
    }

    /// Where git is built to look, which only a recent one can be asked.
    fn system_attributes(&self) -> Option<PathBuf> {
        let is_off =
            std::env::var("GIT_ATTR_NOSYSTEM").is_ok_and(|it| !matches!(&*it, "" | "0" | "false" | "no" | "off"));
        let prefix = self.0.ancestors().nth(2).filter(|_| !is_off)?;
        Some(if prefix == Path::new("/usr") { Path::new("/") } else { prefix }.join("etc/gitattributes"))
    }

    fn common_folder(&self, folder: &Path) -> Result<Option<PathBuf>, Diagnostics> {
        let answer = self.ask(folder, ["rev-parse", "--git-common-dir"])?;
        Ok(answer.strip_suffix('\n').and_then(|path| folder.join(path).canonicalize().ok()))
    }

    fn settings_in(&self, file: &Path, keys: &str) -> Result<Vec<(String, String)>, Diagnostics> {
        let words = ["config", "--null", "--no-includes", "--file"].map(OsStr::new);
        let rest = [file.as_os_str(), OsStr::new("--get-regexp"), OsStr::new(keys)];
        let listing = self.ask(Path::new("/"), words.into_iter().chain(rest))?;
        let pairs = listing.split_terminator('\0').filter_map(|entry| entry.split_once('\n'));
        Ok(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    fn ignored(&self, repository: &Path, folders: &[&Path]) -> Result<Vec<PathBuf>, Diagnostics> {
        let ask = || -> Result<_> {
            let mut input = tempfile::tempfile()?;
            let inside = folders.iter().filter_map(|it| it.strip_prefix(repository).ok());
            input
                .write_all(&inside.flat_map(|it| [b"./", it.as_os_str().as_bytes(), b"/\0"].concat()).collect_vec())?;
            input.rewind()?;
            self.run(repository, ["check-ignore", "-z", "--stdin", "--no-index"], input.into())
        };
        let listing = ask().map_err(ui::into_diagnostics)?.stdout;
        let paths = listing.split(|it| *it == 0).filter(|it| !it.is_empty());
        Ok(paths.map(|it| repository.join(OsStr::from_bytes(it)).components().collect()).collect())
    }

    fn tracked(&self, folder: &Path, paths: &[&Path]) -> Result<Vec<(PathBuf, bool)>, Diagnostics> {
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
}
