//! Carries out a `Launch`: its files, its images, its containers and its deliveries.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, anyhow};
use hole_compiler::bind::{Delivery, Image, Launch, Stage};
use hole_compiler::bundle::Bundle;
use itertools::Itertools;
use walkdir::WalkDir;

use super::Handle;
use crate::engine::{ComposeProject, Engine};
use crate::store::{self, Home, Lock};

/// Makes `folder` hold the bundle and nothing else. Folders stay, since containers may have them mounted.
pub(super) fn write_bundle(bundle: &Bundle, folder: &Path) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    for (path, bytes) in bundle.files() {
        if !fs::read(folder.join(path)).is_ok_and(|present| present == *bytes) {
            store::write_derived(&folder.join(path), bytes, if bytes.starts_with(b"#!") { 0o755 } else { 0o644 })?;
        }
    }
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        if entry.file_type().is_dir() {
            // Other users in the containers read it; on the host its parent keeps it private.
            fs::set_permissions(entry.path(), fs::Permissions::from_mode(0o755))?;
        } else if !bundle.files().contains_key(entry.path().strip_prefix(folder)?.to_string_lossy().as_ref()) {
            store::remove(entry.path())?;
        }
    }
    Ok(())
}

/// Builds the images that the engine lacks; with `rebuild`, all of them, and with no cached layer.
pub fn build_images(home: &Home, engine: &Engine, bundle: &Bundle, images: &[Image], rebuild: bool) -> Result<()> {
    if !rebuild && engine.has_images(&images.iter().map(|image| image.tag.as_str()).collect_vec())? {
        return Ok(());
    }
    engine.version()?;
    store::create_folder(&home.join("build"))?;
    for image in images {
        let name = image.tag.replace(['/', ':'], "-");
        // Of several starts at once, one builds and the others find the image.
        let _only_builder = home.lock(&name)?;
        if rebuild || !engine.has_images(&[&image.tag])? {
            let folder = home.join("build").join(name);
            let built = write_bundle(bundle, &folder).and_then(|()| engine.build(image, &folder, rebuild));
            store::remove(&folder).and(built)?;
        }
    }
    Ok(())
}

pub fn make_host_files(launch: &Launch) -> Result<()> {
    launch.folders.iter().try_for_each(|folder| store::create_folder(folder))?;
    let mut missing = launch.files.iter().filter(|(path, _)| path.symlink_metadata().is_err());
    missing.try_for_each(|(path, bytes)| store::write_derived(path, bytes, 0o644))
}

pub(super) fn overlay_path(handle: &Handle) -> PathBuf {
    handle.folder().join("launch.yaml")
}

/// Starts the containers of `services`, or all. They idle until they get their deliveries.
pub(super) fn up(handle: &Handle, launch: &Launch, services: &[&str], owner: &Lock) -> Result<()> {
    store::write_derived(&overlay_path(handle), launch.compose.to_literal_yaml()?, 0o600)?;
    for arguments in &launch.networks {
        handle.engine.command(["network", "create"]).args(arguments).run()?;
    }
    let project = ComposeProject {
        name: &handle.instance.identity.name,
        bundle: handle.bundle_folder(),
        overlay: overlay_path(handle),
        variables: &launch.variables,
    };
    handle.engine.up(&project, services, owner)
}

pub(super) fn of_stage(launch: &Launch, stage: Stage) -> impl Iterator<Item = &Delivery> {
    launch.deliveries.iter().filter(move |delivery| delivery.stage == stage)
}

/// Makes the deliveries at the same time, and waits for all of them.
pub(super) fn deliver<'a>(handle: &Handle, deliveries: impl IntoIterator<Item = &'a Delivery>) -> Result<()> {
    let one = |delivery: &Delivery| {
        let delivered = handle.engine.deliver(&handle.container(&delivery.service), delivery);
        delivered.with_context(|| format!("the sandbox's {} container did not get ready", delivery.service))
    };
    thread::scope(|scope| {
        let threads = deliveries.into_iter().map(|delivery| scope.spawn(move || one(delivery))).collect_vec();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a delivery failed in hole"))?)
    })
}
