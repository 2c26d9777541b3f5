//! Fills a private workspace. The host reads the source and pushes its history in, so the sandbox gets
//! no mount, no credential and no allowed host for it.

mod fill;
mod lfs;
mod uncommitted;

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use hole_compiler::bind::Binding;
use hole_compiler::bind::workspace::{History, Remote, sparse_checkout};
use hole_compiler::settings::{Ssh, Workspace};
use itertools::Itertools;

use self::fill::{Filling, Part, hidden_files, step};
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
pub(super) fn project_to_clone(binding: &Binding) -> Result<Repository> {
    let (project, repository) = (binding.project(), Repository::of_project(binding.project()));
    let cause = format!("cannot clone {}", project.display());
    let fix = "start from a git checkout, or use --clone URL or --scratch";
    let root = repository.root().map_err(|error| ui::hint(error.context(cause.clone()), fix))?;
    if root != project {
        let (top, inside) = (shell_line([root.as_os_str()])?, project.strip_prefix(&root).unwrap_or(project));
        return Err(ui::hint(
            format_args!("{cause}: it is only a part of the repository {}", root.display()),
            format_args!(
                "clone all of it, and start the agent here: `hole apply {top} --clone --workdir {} --name NAME`",
                shell_line([inside.as_os_str()])?
            ),
        ));
    }
    if let Workspace::Clone { branch: Some(branch), with_changes: true, .. } = &binding.sandbox().workspace
        && let Some(tip) =
            ["heads", "remotes/origin"].iter().find_map(|it| repository.commit(&format!("refs/{it}/{branch}")))
        && Some(tip) != repository.commit("HEAD")
    {
        let cause = format!("your uncommitted work is not based on the branch {branch}");
        return Err(ui::hint(cause, "switch to that branch first, name a new one, or leave out --with-changes"));
    }
    Ok(repository)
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
    clone.args(["--upload-pack", &service::command_line(source, "upload-pack", "")?, &service::url(source)]);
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
pub(super) fn fill(instance: &Instance, binding: &Binding, origin: Option<&Remote>) -> Result<()> {
    if instance.record.has_run {
        // The agent may have left its repository in any state, and the user must still get in to mend it.
        let excluded = follow_exclusions(instance, binding).context("cannot apply files.exclude to the clone");
        excluded.map_or_else(|error| ui::warn_of(&error), |files| warn_of_left_out(&files));
        return Ok(());
    }
    let (inherited, downloaded) = (instance.folder().join(INHERITED), instance.folder().join(DOWNLOADED));
    let workspace = &binding.sandbox().workspace;
    let Some(history) = History::of(workspace, inherited.exists()) else { return Ok(()) };
    let source = match history {
        History::Inherited => project(instance).at(&inherited),
        History::Downloaded => project(instance).at(&downloaded),
        History::Project => project(instance),
    };
    let branch = match workspace {
        Workspace::Clone { branch: Some(branch), .. } => Some(branch.to_string()),
        _ => source.branch(),
    };
    let with_changes = matches!(workspace, Workspace::Clone { with_changes: true, .. });
    let (is_related, record) = (service::is_related(instance, workspace), Record::of(instance)?);
    let (hidden, border) = Default::default();
    let mut filling = Filling { instance, binding, with_changes, is_related, record, hidden, border };

    let progress = Progress::in_terminal("filling the clone");
    let leaves_work = thread::scope(|scope| {
        let is_asked = history == History::Project && !with_changes;
        let look = scope.spawn(move || is_asked && project(instance).uncommitted().is_ok_and(|it| !it.is_empty()));
        let commit = source.commit("HEAD");
        filling.fill(Part { folder: "", source: &source, history, commit, branch, origin })?;
        anyhow::Ok(look.join().unwrap_or_default())
    })?;
    drop(progress);
    if leaves_work {
        ui::say("hole: your uncommitted work stays out of the clone; --with-changes brings it to a new one");
    }
    warn_of_left_out(&filling.hidden);
    filling.record.save(&Record::path(&instance.folder()))?;
    store::remove(&inherited).and(store::remove(&downloaded))
}

fn follow_exclusions(instance: &Instance, binding: &Binding) -> Result<Vec<String>> {
    let mut hidden = Vec::from_iter(hidden_files("", &step(instance, "", &["exclude", ""], None, EXCLUDES_WITHIN)?));
    for folder in Record::of(instance)?.submodules {
        let words = ["exclude", &sparse_checkout(binding, folder.as_ref())?];
        hidden.extend(hidden_files(&folder, &step(instance, &folder, &words, None, EXCLUDES_WITHIN)?));
    }
    Ok(hidden)
}

fn warn_of_left_out(files: &[String]) {
    let count = files.len();
    if count > 0 {
        let more = if count > FILES_NAMED_IN_A_WARNING { format!(", … ({count} files)") } else { String::new() };
        let names = files.iter().take(FILES_NAMED_IN_A_WARNING).join(", ");
        ui::warn(format_args!("the clone's history still holds what files.exclude leaves out: {names}{more}"));
    }
}
