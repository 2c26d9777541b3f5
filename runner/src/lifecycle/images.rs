//! Sees to it that the engine has a sandbox's images.

use std::fs;
use std::path::Path;

use anyhow::Result;
use hole_compiler::bind::{Deployment, Image};
use hole_compiler::spec::{self, AGENT};
use hole_compiler::value::Expansion;
use itertools::Itertools;

use super::build_filter;
use super::host_files::stage_bundle;
use super::pins::provide_pinned;
use crate::engine::{BuildNetwork, Engine, at_once};
use crate::features::network::proxy::BuildProxy;
use crate::host;
use crate::project::Project;
use crate::store::{self, Batch, Home};

/// With `has_files`, the agent's container or its saved image exists, and needs no other.
pub fn provide_images(
    home: &Home,
    engine: &Engine,
    project: &Project,
    deployment: &Deployment,
    rebuild: bool,
    has_files: bool,
) -> Result<()> {
    let needed: Vec<_> = deployment.images.iter().filter(|it| !has_files || it.folder != AGENT).cloned().collect();
    build_images(home, engine, project, &needed, rebuild)?;
    match deployment.spec.containers.get(AGENT).map(|agent| &agent.image) {
        Some(spec::Image::Named(name)) if !has_files && (rebuild || !engine.has_image(name)?) => {
            let sandbox = project.bundle.sandbox();
            match sandbox.image.prebuilt.as_ref().and_then(|image| Some((image, sandbox.pin(image)?))) {
                Some((image, pin)) => provide_pinned(engine, image, &pin),
                None => engine.pull(name),
            }
        }
        _ => Ok(()),
    }
}

/// Builds the images that the engine lacks; with `rebuild`, all of them, and with no cached layer.
pub fn build_images(home: &Home, engine: &Engine, project: &Project, images: &[Image], rebuild: bool) -> Result<()> {
    let found = images.iter().zip(at_once(images, |image| engine.has_image(&image.tag)));
    // The agent's build may run behind a gateway.
    for (image, is_present) in found.sorted_by_key(|(image, _)| image.folder == AGENT) {
        if is_present? && !rebuild {
            continue;
        }
        let name = image.tag.replace(['/', ':'], "-");
        // Of several starts at once, one builds and the others find the image.
        let _only_builder = home.lock(&name)?;
        if rebuild || !engine.has_image(&image.tag)? {
            let folder = home.join("build").join(name);
            let written = Batch::of(|batch| stage_bundle(&project.bundle, &folder, batch));
            let built = written.and_then(|()| build(home, engine, project, image, &folder, rebuild));
            store::remove(&folder).and(built)?;
        }
    }
    Ok(())
}

fn build(home: &Home, engine: &Engine, project: &Project, image: &Image, folder: &Path, fresh: bool) -> Result<()> {
    let sandbox = project.bundle.sandbox();
    let dockerfile = fs::read_to_string(folder.join(&image.folder).join("Dockerfile"))?;
    for (base, pin) in sandbox.lockable_images().iter().filter_map(|base| Some((base, sandbox.pin(base)?))) {
        if dockerfile.contains(&pin.reference(base)) {
            provide_pinned(engine, base, &pin)?;
        }
    }
    let pull = fresh && sandbox.inputs.lock.is_none();
    let build = |network: &BuildNetwork| engine.build(image, folder, fresh, pull, network);
    if image.folder == AGENT && sandbox.image.build_allow.is_some() {
        return build_filter::behind(home, engine, project, build);
    }
    let user = engine.user()?;
    let expansion = Expansion { home: user.home.as_ref(), project: &project.dir, variables: &host::variables() };
    build(&BuildProxy::open(sandbox, &expansion, engine.kind, user.mapped_to_root)?.network)
}
