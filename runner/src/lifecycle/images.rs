//! Sees to it that the engine has a sandbox's images.

use anyhow::Result;
use hole_compiler::bind::{Deployment, Image};
use hole_compiler::spec::{self, AGENT};
use hole_compiler::value::Expansion;

use super::host_files::stage_bundle;
use crate::engine::{Engine, at_once};
use crate::features::network::proxy::BuildProxy;
use crate::instance::Instance;
use crate::project::Project;
use crate::store::{self, Batch, Home};

/// With `has_files`, the agent's container or its saved image exists, and needs no other.
pub(super) fn provide(
    instance: &Instance,
    project: &Project,
    deployment: &Deployment,
    rebuild: bool,
    has_files: bool,
) -> Result<()> {
    let needed: Vec<_> = deployment.images.iter().filter(|it| !has_files || it.folder != AGENT).cloned().collect();
    build_images(&instance.home, &instance.engine, project, &needed, rebuild)?;
    match deployment.spec.containers.get(AGENT).map(|agent| &agent.image) {
        Some(spec::Image::Named(name)) if !has_files && (rebuild || !instance.engine.has_image(name)?) => {
            instance.engine.pull(name)
        }
        _ => Ok(()),
    }
}

/// Builds the images that the engine lacks; with `rebuild`, all of them, and with no cached layer.
pub fn build_images(home: &Home, engine: &Engine, project: &Project, images: &[Image], rebuild: bool) -> Result<()> {
    for (image, is_present) in images.iter().zip(at_once(images, |image| engine.has_image(&image.tag))) {
        if is_present? && !rebuild {
            continue;
        }
        let name = image.tag.replace(['/', ':'], "-");
        // Of several starts at once, one builds and the others find the image.
        let _only_builder = home.lock(&name)?;
        if rebuild || !engine.has_image(&image.tag)? {
            let (bundle, user) = (&project.bundle, engine.user()?);
            let expansion =
                Expansion { home: user.home.as_ref(), project: &project.dir, variables: &project.variables };
            let proxy = BuildProxy::open(bundle.sandbox(), &expansion, engine.kind, user.mapped_to_root)?;
            let folder = home.join("build").join(name);
            let written = Batch::of(|batch| stage_bundle(bundle, &folder, batch));
            let built = written.and_then(|()| engine.build(image, &folder, rebuild, &proxy.network));
            store::remove(&folder).and(built)?;
        }
    }
    Ok(())
}
