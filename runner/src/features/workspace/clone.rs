//! Fills a private workspace. The host reads the source and pushes its history in, so the sandbox gets
//! no mount, no credential and no allowed host for it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use hole_compiler::bind::Binding;
use hole_compiler::bind::workspace::{History, Remote};
use hole_compiler::settings::{Ssh, Workspace};
use itertools::Itertools;

use super::program::{output, shell_line};
use super::repository::Repository;
use super::{Record, login, project, service};
use crate::instance::Instance;
use crate::store::{self, Stored};
use crate::ui::{self, progress::Progress};

/// Bare repositories in the sandbox's folder, until their history is in the volume.
const INHERITED: &str = "inherited.git";
const DOWNLOADED: &str = "downloaded.git";
/// The agent can make it hang.
const EXCLUDES_WITHIN: Duration = Duration::from_secs(60);
const FILES_NAMED_IN_A_WARNING: usize = 5;

/// A clone holds the whole repository, which is more than a project further down may show.
pub(super) fn project_to_clone(project: &Path) -> Result<Repository> {
    let repository = Repository::of_project(project);
    let cause = format!("cannot clone {}", project.display());
    match repository.root() {
        Ok(root) if root == project => Ok(repository),
        Ok(root) => Err(ui::hint(
            format_args!("{cause}: it is only a part of the repository {}", root.display()),
            "start from the top of the repository, or leave out --clone",
        )),
        Err(error) => Err(ui::hint(error.context(cause), "start from a git checkout, or use --clone URL or --scratch")),
    }
}

/// Takes a copy of `source`'s repository for `new`. A sandbox on the mounted project has none of its own.
pub fn inherit(source: &Instance, new: &Instance) -> Result<()> {
    let Some(record) = Record::load(&Record::path(&source.folder()))? else { return Ok(()) };
    let url = |instance: &Instance| -> Result<_> {
        Ok(match &instance.bundle()?.sandbox().workspace {
            Workspace::Clone { url, .. } => Some(url.clone()),
            Workspace::Mounted | Workspace::Scratch => None,
        })
    };
    if url(source)? != url(new)? {
        let cause =
            format!("--from takes the repository of the sandbox {}, and another flag names another", source.id());
        return Err(ui::hint(cause, "leave out --clone and --scratch"));
    }
    let _progress = Progress::start(&format!("copying the repository of the sandbox {}", source.id()));
    let mut clone = project(new).at(&new.folder()).git_for_clone()?;
    clone.args(["clone", "--quiet", "--mirror", "--template="]);
    clone.args(["--upload-pack", &service::command_line(source, "upload-pack")?, &service::url(source)]);
    output(clone.arg(new.folder().join(INHERITED)))
        .with_context(|| format!("cannot copy the repository of the sandbox {}", source.id()))?;
    record.save(&Record::path(&new.folder()))
}

/// Fetches `--clone URL` before anything starts, so that a wrong address starts nothing.
pub(super) fn download(
    instance: &Instance,
    binding: &Binding,
    origin: Option<&Remote>,
    key: Option<&Path>,
) -> Result<()> {
    let run = binding.sandbox();
    let Workspace::Clone { url: Some(url), .. } = &run.workspace else { return Ok(()) };
    if instance.folder().join(INHERITED).exists() {
        return Ok(());
    }
    let (url, login) = match (&run.ssh, origin) {
        (Some(Ssh::DeployKey), Some(origin)) => (origin.over_ssh().to_string(), None),
        _ => (url.to_string(), url.login()),
    };
    let clone = |log_in: &dyn Fn(&mut Command)| {
        let mut clone = project(instance).at(&instance.folder()).git_for_clone()?;
        if let Some(key) = key {
            let ssh = std::env::var("GIT_SSH_COMMAND").unwrap_or_else(|_| "ssh".into());
            let with_key = shell_line(["-o".as_ref(), "IdentitiesOnly=yes".as_ref(), "-i".as_ref(), key.as_os_str()])?;
            clone.env("GIT_SSH_COMMAND", format!("{ssh} {with_key}"));
        }
        log_in(&mut clone);
        clone.args(["clone", "--quiet", "--bare", "--template=", "--", &url]).arg(instance.folder().join(DOWNLOADED));
        output(&mut clone).map(drop)
    };
    // No spinner: git and ssh may ask for a password or about a new host.
    ui::say(format_args!("hole: cloning {}", ui::printable(&url)));
    let cloned = login.map_or_else(|| clone(&|_| {}), |login| login::try_with(login, &url, clone));
    let fix = "hole clones on this machine, with your credentials: check that `git ls-remote` can read that address";
    cloned.map_err(|error| ui::hint(error.context(format!("cannot clone {url}")), fix))
}

/// Puts the history and a checkout in a new workspace; in an older one it only follows `files.exclude`.
pub(super) fn fill(instance: &Instance, workspace: &Workspace, origin: Option<&Remote>) -> Result<()> {
    if instance.record.has_run {
        // The agent may have left its repository in any state, and the user must still get in to mend it.
        let excluded = step(instance, &["exclude"], EXCLUDES_WITHIN).context("cannot apply files.exclude to the clone");
        excluded.map_or_else(|error| ui::warn_of(&error), |files| warn_of_left_out(&files));
        return Ok(());
    }
    let (inherited, downloaded) = (instance.folder().join(INHERITED), instance.folder().join(DOWNLOADED));
    let Some(history) = History::of(workspace, inherited.exists()) else { return Ok(()) };
    let source = match history {
        History::Inherited => project(instance).at(&inherited),
        History::Downloaded => project(instance).at(&downloaded),
        History::Project => {
            ui::say("hole: the clone starts from your last commit; what is not committed stays out");
            project(instance)
        }
    };
    let branch = match workspace {
        Workspace::Clone { branch: Some(branch), .. } => Some(branch.to_string()),
        _ => source.branch(),
    };

    let progress = Progress::start("filling the clone");
    step(instance, &["begin", &source.object_format()?], Duration::MAX)?;
    push(instance, &source, history).context("cannot send the history into the sandbox")?;
    let origin = origin.map(Remote::to_string).unwrap_or_default();
    let left_out = step(instance, &["finish", &branch.unwrap_or_default(), &origin], Duration::MAX)?;
    drop(progress);
    warn_of_left_out(&left_out);
    store::remove(&inherited).and(store::remove(&downloaded))
}

fn step(instance: &Instance, arguments: &[&str], deadline: Duration) -> Result<String> {
    instance.engine.output(&instance.as_user(&[&["sh", "/opt/hole/clone"], arguments].concat())?, Some(deadline))
}

fn push(instance: &Instance, source: &Repository, history: History) -> Result<()> {
    if source.is_empty() {
        return Ok(());
    }
    let receiver = service::command_line(instance, "receive-pack")?;
    let mut push = source.git_for_push()?;
    push.args(["-c", "push.negotiate=false", "push", "--quiet"])
        .args(["--no-verify", "--no-signed", "--recurse-submodules=no", "--receive-pack", &receiver])
        .arg(service::url(instance))
        .args(history.refspecs(source.has_commits()));
    // A push that tells git of a new cut in a shallow history can lose the refs after it, so each cut gets a try.
    if (0..source.shallow_cuts()).any(|_| output(&mut push).is_ok()) {
        return Ok(());
    }
    let fix =
        "if this is a partial clone, fetch what it lacks with `git fetch --refetch --no-filter`, or use --clone URL";
    output(&mut push).map(drop).map_err(|error| ui::hint(error, fix))
}

fn warn_of_left_out(files: &str) {
    let count = files.lines().count();
    if count > 0 {
        let more = if count > FILES_NAMED_IN_A_WARNING { format!(", … ({count} files)") } else { String::new() };
        let names = files.lines().take(FILES_NAMED_IN_A_WARNING).join(", ");
        ui::warn(format_args!("the clone's history still holds what files.exclude leaves out: {names}{more}"));
    }
}
