//! A private workspace as a git remote of the project. git runs hole in place of its own servers.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, bail};
use hole_compiler::bind;
use hole_compiler::bind::workspace::Remote;
use hole_compiler::bind::workspace::{HOST_BRANCHES, fetched_branches};
use hole_compiler::settings::Workspace;
use hole_compiler::spec::on_demand::{self, READER};
use hole_compiler::spec::{AGENT, Container, Image, WORKSPACE};

use super::program::shell_line;
use super::project;
use crate::engine::{Object, Streams};
use crate::host::variable::HOLE_HOME;
use crate::instance::Instance;
use crate::ui::{self, Exit};

/// No such folder exists: git only hands the path to the command that stands in for its server.
pub const FOLDER_OF_SANDBOXES: &str = "/hole/";

pub(super) fn url(instance: &Instance) -> String {
    format!("file://{FOLDER_OF_SANDBOXES}{}", instance.id())
}

pub(super) fn remote_name(instance: &Instance) -> String {
    format!("hole-{}", instance.id())
}

fn home_assignment(instance: &Instance) -> Result<String> {
    Ok(format!("{HOLE_HOME}={} ", shell_line([OsStr::new(instance.home.as_str())])?))
}

/// The shell command with which git reaches this hole and this hole home, wherever git is run. `folder` names a
/// submodule, or is empty.
pub(super) fn command_line(instance: &Instance, service: &str, folder: &str) -> Result<String> {
    let (hole, inside) = (crate::host::own_binary()?, (!folder.is_empty()).then(|| format!("--in={folder}")));
    let words = [hole.as_os_str(), service.as_ref()].into_iter().chain(inside.iter().map(OsStr::new));
    Ok(home_assignment(instance)? + &shell_line(words)?)
}

fn has_own_remote(instance: &Instance) -> bool {
    let command = project(instance).remote_setting(&remote_name(instance), "uploadpack");
    command.zip(home_assignment(instance).ok()).is_some_and(|(command, home)| command.starts_with(&home))
}

/// What the user types to get the sandbox's branches.
pub fn fetch_command(instance: &Instance) -> String {
    if has_own_remote(instance) {
        format!("git fetch {}", remote_name(instance))
    } else {
        format!(
            "git fetch --upload-pack 'hole upload-pack' {} '{}'",
            url(instance),
            fetched_branches(&remote_name(instance))
        )
    }
}

/// Whether the workspace is a clone of the project's repository.
pub(super) fn is_related(instance: &Instance, workspace: &Workspace) -> bool {
    let Workspace::Clone { url, .. } = workspace else { return false };
    let is_remote = |url: &str| Remote::parse(url).is_some_and(|remote| project(instance).has_remote(&remote));
    Path::new(&instance.record.identity.project).join(".git").exists()
        && url.as_ref().is_none_or(|url| is_remote(url.as_str()))
}

/// Adds the remote to a related project. The sandbox works without it.
pub(super) fn offer(instance: &Instance, workspace: &Workspace) {
    if is_related(instance, workspace) {
        add_remote(instance).unwrap_or_else(|error| ui::warn_of(&error));
    } else if !instance.record.has_run && *workspace != Workspace::Scratch {
        ui::say(format_args!("hole: `{}` gets the clone's commits", fetch_command(instance)));
    }
}

fn add_remote(instance: &Instance) -> Result<()> {
    let (project, name, upload_pack) =
        (project(instance), remote_name(instance), command_line(instance, "upload-pack", "")?);
    if project.remote_setting(&name, "uploadpack").as_ref() == Some(&upload_pack) {
        return Ok(());
    }
    if project.remote_setting(&name, "url").is_some() && !has_own_remote(instance) {
        bail!("the project has a remote {name} that is not this sandbox's; it stays as it is");
    }
    let settings = [
        ("url", url(instance)),
        ("uploadpack", upload_pack),
        ("receivepack", command_line(instance, "receive-pack", "")?),
        ("fetch", fetched_branches(&remote_name(instance))),
        ("push", HOST_BRANCHES.into()),
        // Tags have no namespace, so the agent's would pass for the project's.
        ("tagOpt", "--no-tags".into()),
    ];
    project.set_remote(&name, &settings)
}

pub(super) fn withdraw(instance: &Instance) {
    if has_own_remote(instance) {
        project(instance).set_remote(&remote_name(instance), &[]).unwrap_or_else(|error| ui::warn_of(&error));
    }
}

/// The container in which the sandbox's private workspace is read, or `None` if it has none. The agent's image has git.
/// Its container names it best, but an engine's prune may have taken that.
pub(super) fn reader(instance: &Instance) -> Result<Option<Container>> {
    let volumes = instance.engine.names(Object::Volume, &instance.filter())?;
    let Some(volume) = volumes.into_iter().find(|volume| is_workspace_volume(volume)) else { return Ok(None) };
    if volume != instance.record.identity.object(WORKSPACE) {
        bail!("its record cannot be read");
    }
    let bundle = instance.bundle()?;
    let image = instance.engine.image_of(&instance.site(), AGENT).or_else(|_| {
        let built = bind::images(&bundle, &instance.record.user).into_iter().find(|image| image.folder == AGENT);
        let prebuilt = bundle.sandbox().image.prebuilt.as_ref().map(ToString::to_string);
        prebuilt.or(built.map(|image| image.tag)).map(Image::Named).context("the sandbox has no image")
    })?;
    Ok(Some(on_demand::reader(image, bundle.sandbox().runtime.as_deref())))
}

/// Serves one `git fetch`, whether the sandbox runs or not.
pub fn upload(instance: &Instance, folder: &str, streams: Streams) -> Result<Exit> {
    let reader =
        reader(instance)?.with_context(|| format!("the sandbox {} has no private workspace", instance.id()))?;
    instance.engine.run(&instance.site(), READER, &on_demand::reader_of(reader, folder), streams).map(Exit::of_command)
}

/// Serves one `git push` in the agent's own container.
pub fn receive(instance: &Instance, folder: &str, streams: Streams) -> Result<Exit> {
    instance.run(&["git", "receive-pack", &format!("./{folder}")], streams)
}

/// Whether a volume with hole's labels, by its name on the engine, is a private workspace.
pub fn is_workspace_volume(name: &str) -> bool {
    name.rsplit_once('_').is_some_and(|(_, key)| key == WORKSPACE)
}
