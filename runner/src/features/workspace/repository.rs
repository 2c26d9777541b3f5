//! A git repository on the host.

mod files;

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hole_compiler::bind::workspace::Remote;

use super::program::output;
use crate::features::files::HostGit;

pub(super) struct Repository {
    project: PathBuf,
    dir: PathBuf,
}

impl Repository {
    pub fn of_project(project: &Path) -> Self {
        Self { project: project.to_owned(), dir: project.to_owned() }
    }

    /// The repository in another folder, run by the same git.
    pub fn at(&self, dir: &Path) -> Self {
        Self { project: self.project.clone(), dir: dir.to_owned() }
    }

    /// That of a submodule.
    pub fn below(&self, folder: &str) -> Self {
        self.at(&self.dir.join(folder).components().collect::<PathBuf>())
    }

    pub fn folder(&self) -> &Path {
        &self.dir
    }

    /// A git that runs no hook and reaches no other repository.
    pub fn git(&self) -> Result<Command> {
        Ok(HostGit::find(&self.project).context("`git` is not installed, or not on PATH")?.command(&self.dir))
    }

    /// The same, for a push to or a fetch from a program of hole's choice. The repository's configuration could turn any other protocol,
    /// or a fetch of missing objects, into a command.
    pub fn git_for_own_server(&self) -> Result<Command> {
        let mut git = self.git()?;
        git.env("GIT_ALLOW_PROTOCOL", "file");
        Ok(git)
    }

    /// The same, for a clone. It must not run in a repository that an agent may have written.
    pub fn git_for_clone(&self) -> Result<Command> {
        let mut git = self.git()?;
        git.env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh").env_remove("GIT_NO_LAZY_FETCH");
        Ok(git)
    }

    fn run(&self, arguments: &[&str]) -> Result<String> {
        output(self.git()?.args(arguments))
    }

    fn ask(&self, arguments: &[&str]) -> Option<String> {
        self.run(arguments).ok().filter(|answer| !answer.is_empty())
    }

    /// The top of the checkout that this folder lies in.
    pub fn root(&self) -> Result<PathBuf> {
        self.run(&["rev-parse", "--show-toplevel"]).map(PathBuf::from)
    }

    /// Whether this folder is that top, with no link on the way.
    pub fn is_checkout(&self) -> bool {
        self.dir.join(".git").exists() && self.root().is_ok_and(|root| root == self.dir)
    }

    /// The address of `origin`, as written in the configuration.
    pub fn origin(&self) -> Option<String> {
        self.ask(&["config", "--get", "remote.origin.url"])
    }

    pub fn has_remote(&self, wanted: &Remote) -> bool {
        let urls = self.ask(&["config", "--get-regexp", r"^remote\..*\.url$"]);
        urls.iter()
            .flat_map(|urls| urls.lines())
            .filter_map(|line| Remote::parse(line.split_once(' ')?.1))
            .any(|remote| remote.is_same_repository(wanted))
    }

    pub fn branch(&self) -> Option<String> {
        let head = self.ask(&["symbolic-ref", "--quiet", "HEAD"])?;
        head.strip_prefix("refs/heads/").map(str::to_owned)
    }

    /// The id of the commit that `name` leads to, if the repository has it.
    pub fn commit(&self, name: &str) -> Option<String> {
        self.ask(&["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])
    }

    /// The id that `commit` records for a submodule.
    pub fn submodule_at(&self, commit: &str, path: &str) -> Option<String> {
        let entry = self.ask(&["--literal-pathspecs", "ls-tree", "--end-of-options", commit, path])?;
        Some(entry.strip_prefix("160000 commit ")?.split('\t').next()?.to_owned())
    }

    pub fn has_refs(&self) -> bool {
        self.ask(&["for-each-ref", "--count=1", "refs/heads", "refs/tags"]).is_some()
    }

    pub fn object_format(&self) -> Result<String> {
        self.run(&["rev-parse", "--show-object-format"])
    }

    /// At how many commits, at most, the history is cut off.
    pub fn shallow_cuts(&self) -> usize {
        let is_shallow = self.ask(&["rev-parse", "--is-shallow-repository"]).is_some_and(|answer| answer == "true");
        let roots = || self.ask(&["rev-list", "--all", "--max-parents=0", "--count"])?.parse().ok();
        is_shallow.then(roots).flatten().unwrap_or(0)
    }

    /// Whether some ref keeps this commit. Merely having the object is not enough: git prunes it.
    pub fn keeps(&self, commit: &str) -> bool {
        self.ask(&["for-each-ref", "--count=1", "--contains", commit]).is_some()
    }

    pub fn has_in_head(&self, commit: &str) -> bool {
        self.run(&["merge-base", "--is-ancestor", commit, "HEAD"]).is_ok()
    }

    /// The folder in which git-lfs keeps the contents of files.
    pub fn lfs_objects(&self) -> Option<PathBuf> {
        let storage = self.ask(&["config", "--get", "lfs.storage"]).unwrap_or("lfs".into());
        Some(self.dir.join(self.ask(&["rev-parse", "--git-common-dir"])?).join(storage).join("objects"))
    }

    pub fn remote_setting(&self, remote: &str, key: &str) -> Option<String> {
        self.ask(&["config", "--local", "--get", &format!("remote.{remote}.{key}")])
    }

    /// Replaces the remote's settings. With none it is gone, but unlike `git remote remove` this
    /// leaves its branches, which may be the only copy of a sandbox's work.
    pub fn set_remote(&self, remote: &str, settings: &[(&str, String)]) -> Result<()> {
        let common = self.run(&["rev-parse", "--git-common-dir"])?;
        let config = self.dir.join(common).join("config");
        let exists = self.remote_setting(remote, "url").is_some();
        edit_in_place(&config, |copy| {
            let edit = |arguments: &[&str]| output(self.git()?.args(["config", "--file"]).arg(copy).args(arguments));
            if exists {
                edit(&["--remove-section", &format!("remote.{remote}")])?;
            }
            for (key, value) in settings {
                edit(&["--add", &format!("remote.{remote}.{key}"), value])?;
            }
            Ok(())
        })
        .with_context(|| format!("cannot change the remote `{remote}` in {}", config.display()))
    }
}

/// git replaces its configuration by renaming, which would lift the read-only mount that guards
/// the file in a sandbox running on this project. So git edits a copy that no sandbox can reach, under git's own lock.
fn edit_in_place(config: &Path, edit: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let _lock = lock(&config.with_extension("lock"))?;
    let (before, scratch) = (fs::read(config)?, tempfile::tempdir()?);
    let copy = scratch.path().join("config");
    fs::write(&copy, &before)?;
    edit(&copy)?;
    let after = fs::read(&copy)?;
    let overwrite = |bytes: &[u8]| {
        let mut file = OpenOptions::new().write(true).open(config)?;
        file.write_all(bytes)?;
        file.set_len(bytes.len() as u64)
    };
    // The old text fits in the blocks that the file has, even on a full disk.
    Ok(overwrite(&after).or_else(|error| overwrite(&before).and(Err(error)))?)
}

fn lock(path: &Path) -> Result<tempfile::TempPath> {
    for _ in 0..500 {
        match OpenOptions::new().write(true).create_new(true).open(path) {
            Ok(_) => return Ok(tempfile::TempPath::try_from_path(path)?),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                sleep(Duration::from_millis(20));
            }
            Err(error) => return Err(error.into()),
        }
    }
    bail!("{} exists; delete it if no git command is running", path.display())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_sandbox_that_swaps_the_lock_file_gets_no_text_into_the_configuration() {
        let git_dir = tempfile::tempdir().unwrap();
        let [config, lock, planted] = ["config", "config.lock", "planted"].map(|name| git_dir.path().join(name));
        fs::write(&config, "before").unwrap();
        fs::write(&planted, "planted").unwrap();
        let edit = |copy: &Path| {
            assert!(!copy.starts_with(git_dir.path()));
            fs::write(copy, fs::read_to_string(copy)? + " and after")?;
            fs::remove_file(&lock)?;
            Ok(symlink(&planted, &lock)?)
        };
        edit_in_place(&config, edit).unwrap();
        assert_eq!(fs::read_to_string(&config).unwrap(), "before and after");
        assert!(!lock.exists());
    }
}
