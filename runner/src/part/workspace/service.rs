//! A private workspace as a git remote of the project. git runs hole in place of its own servers.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use hole_compiler::bind::workspace::{Reader, Remote, VOLUME};
use hole_compiler::bind::{self, label};
use hole_compiler::compose::AGENT;
use hole_compiler::settings::Workspace;

use super::program::shell_line;
use super::project;
use crate::engine::Object;
use crate::host::variable::HOLE_HOME;
use crate::sandbox::Handle;
use crate::ui;

/// No such folder exists: git only hands the path to the command that stands in for its server.
pub const FOLDER_OF_SANDBOXES: &str = "/hole/";
pub(super) const HOST_BRANCHES: &str = "+refs/heads/*:refs/remotes/host/*";

pub(super) fn url(handle: &Handle) -> String {
    format!("file://{FOLDER_OF_SANDBOXES}{}", handle.id())
}

fn remote_name(handle: &Handle) -> String {
    format!("hole-{}", handle.id())
}

fn fetched_branches(handle: &Handle) -> String {
    format!("+refs/heads/*:refs/remotes/{}/*", remote_name(handle))
}

fn home_assignment(handle: &Handle) -> Result<String> {
    Ok(format!("{HOLE_HOME}={} ", shell_line([OsStr::new(handle.home.as_str())])?))
}

/// The shell command with which git reaches this hole and this hole home, wherever git is run.
pub(super) fn command_line(handle: &Handle, service: &str) -> Result<String> {
    let hole = std::env::current_exe().context("cannot find hole's own binary")?;
    Ok(home_assignment(handle)? + &shell_line([hole.as_os_str(), service.as_ref()])?)
}

fn has_own_remote(handle: &Handle) -> bool {
    let command = project(handle).remote_setting(&remote_name(handle), "uploadpack");
    command.zip(home_assignment(handle).ok()).is_some_and(|(command, home)| command.starts_with(&home))
}

/// What the user types to get the sandbox's branches.
pub(super) fn fetch_command(handle: &Handle) -> String {
    if has_own_remote(handle) {
        format!("git fetch {}", remote_name(handle))
    } else {
        format!("git fetch --upload-pack 'hole upload-pack' {} '{}'", url(handle), fetched_branches(handle))
    }
}

/// Adds the remote, if the workspace is a clone of the project's repository. The sandbox works without it.
pub(super) fn offer(handle: &Handle, workspace: &Workspace) {
    let Workspace::Clone { url, .. } = workspace else { return };
    let is_related = url
        .as_ref()
        .is_none_or(|url| Remote::parse(url.as_str()).is_some_and(|remote| project(handle).has_remote(&remote)));
    if is_related && Path::new(&handle.instance.identity.project).join(".git").exists() {
        add_remote(handle).unwrap_or_else(|error| ui::warn_of(&error));
    }
    if !handle.instance.has_run {
        ui::say(format_args!("hole: `{}` gets the clone's commits", fetch_command(handle)));
    }
}

fn add_remote(handle: &Handle) -> Result<()> {
    let (project, name, upload_pack) = (project(handle), remote_name(handle), command_line(handle, "upload-pack")?);
    if project.remote_setting(&name, "uploadpack").as_ref() == Some(&upload_pack) {
        return Ok(());
    }
    if project.remote_setting(&name, "url").is_some() && !has_own_remote(handle) {
        bail!("the project has a remote {name} that is not this sandbox's; it stays as it is");
    }
    let settings = [
        ("url", url(handle)),
        ("uploadpack", upload_pack),
        ("receivepack", command_line(handle, "receive-pack")?),
        ("fetch", fetched_branches(handle)),
        ("push", HOST_BRANCHES.into()),
        // Tags have no namespace, so the agent's would pass for the project's.
        ("tagOpt", "--no-tags".into()),
    ];
    project.set_remote(&name, &settings)
}

pub(super) fn withdraw(handle: &Handle) {
    if has_own_remote(handle) {
        project(handle).set_remote(&remote_name(handle), &[]).unwrap_or_else(|error| ui::warn_of(&error));
    }
}

/// The container that reads the sandbox's private workspace, or `None` if it has none.
pub(super) fn reader(handle: &Handle) -> Result<Option<Reader>> {
    let (engine, identity) = (&handle.engine, &handle.instance.identity);
    let volumes = engine.list(Object::Volume, &handle.filter())?;
    let Some(volume) = volumes.into_iter().find(|volume| super::is_workspace_volume(volume)) else { return Ok(None) };
    if volume != identity.object(VOLUME) {
        bail!("its record cannot be read");
    }
    let mut labels = identity.labels(handle.home.as_str());
    labels.insert(label::ROLE.into(), Reader::ROLE.into());
    Ok(Some(Reader { engine: engine.kind, image: image(handle)?, volume, labels }))
}

/// The agent's image has git. Its container names it best, but an engine's prune may have taken that.
fn image(handle: &Handle) -> Result<String> {
    let inspect = ["container", "inspect", "--format={{.Image}}", &handle.container(AGENT)];
    handle.engine.command(inspect).run().or_else(|_| {
        let bundle = handle.bundle()?;
        let built = bind::images(&bundle, &handle.instance.user).into_iter().find(|image| image.folder == AGENT);
        let prebuilt = bundle.sandbox().config.container.image.as_ref().map(ToString::to_string);
        prebuilt.or(built.map(|image| image.tag)).context("the sandbox has no image")
    })
}

/// Serves one `git fetch`, whether the sandbox runs or not.
pub fn uploader(handle: &Handle) -> Result<Command> {
    let reader = reader(handle)?.with_context(|| format!("the sandbox {} has no private workspace", handle.id()))?;
    Ok(handle.engine.command(reader.upload_pack()).into_command())
}

/// Serves one `git push` in the agent's own container, once the repository's path is added to it.
pub fn receiver(handle: &Handle) -> Command {
    let user = &handle.instance.user;
    (handle.engine.command(["exec", "--interactive", "--user", &format!("{}:{}", user.uid, user.gid)]))
        .args(["--workdir", &handle.instance.workdir, &handle.container(AGENT)])
        .args(["/opt/hole/enter", "git", "receive-pack"])
        .into_command()
}
