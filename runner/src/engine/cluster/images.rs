//! Gets a sandbox's images, with the guard in them, from the engine that has built them to where nodes pull them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::bind::{Deployment, Image, Site};
use hole_compiler::bundle::sha256;
use hole_compiler::spec::{self, AGENT, Start, Strings};
use hole_compiler::target::kubernetes::dockerfile;
use itertools::Itertools;

use crate::engine::{Engine, at_once};
use crate::store::{self, Home};

/// For each image that has been pushed, a file with its reference.
fn pushes(site: &Site) -> PathBuf {
    Path::new(&site.hole_home).join("cluster/pushed")
}

/// A registry may have dropped them.
pub(super) fn forget_pushes(site: &Site) -> Result<()> {
    store::remove(&pushes(site))
}

impl Engine {
    /// By the container's name. Each is named by its digest, so whoever else can push there changes nothing that runs.
    pub fn push_for_cluster(&self, deployment: &Deployment) -> Result<Strings> {
        let containers = deployment.spec.containers.iter().filter(|(_, container)| container.start != Start::OnDemand);
        let push = |(name, container): (&String, &spec::Container)| {
            Ok((name.clone(), self.push_one(deployment, name, container)?))
        };
        at_once(containers, push).into_iter().collect()
    }

    fn push_one(
        &self,
        Deployment { site, cluster, .. }: &Deployment,
        name: &str,
        container: &spec::Container,
    ) -> Result<String> {
        let repository = format!("{}/hole-{name}", cluster.registry.as_ref().context("there is no registry")?.value);
        let base = site.image(&container.image);
        let home = container.environment.get("HOLE_USER_HOME").filter(|_| name == AGENT).cloned().unwrap_or_default();
        let guard: Vec<_> = fs::read_dir(site.guard_folder())?.map_ok(|it| it.path()).try_collect()?;
        let stamp = |file: &PathBuf| file.metadata().map(|it| (it.len(), it.mtime(), it.mtime_nsec()));
        let stamps: Vec<_> = guard.iter().sorted().map(stamp).try_collect()?;
        let key = &sha256(format!("{:?}", (&repository, self.image_id(&base)?, &home, stamps)))[..16];

        let note = pushes(site).join(key);
        let _only_pusher = Home::locate()?.lock(&format!("push-{name}"))?;
        if let Ok(reference) = fs::read_to_string(&note) {
            return Ok(reference);
        }
        let arguments = [("BASE".to_owned(), base), ("HOME_FOLDER".to_owned(), home)].into();
        let image = Image { folder: format!("{name}-pod"), tag: format!("localhost/hole-{name}-pod:{key}"), arguments };
        let context = Path::new(&site.hole_home).join("build").join(&image.folder);
        store::remove(&context)
            .and_then(|()| store::write_derived(&context.join("Dockerfile"), dockerfile(), 0o644))?;
        fs::create_dir(context.join("guard"))?;
        for file in &guard {
            let copy = context.join("guard").join(file.file_name().unwrap_or_default());
            fs::hard_link(file, &copy).or_else(|_| fs::copy(file, &copy).map(drop))?;
        }
        let built = self.build(&image, context.parent().unwrap_or(&context), false, false, &Default::default());
        store::remove(&context).and(built)?;

        let tag = format!("{repository}:{key}");
        // A registry can fail when two push the same layer at once.
        self.push(&image.tag, &tag).or_else(|_| self.push(&image.tag, &tag))?;
        let reference = format!("{repository}@{}", self.registry_digest(&tag, &repository)?);
        store::write(&note, &reference).map(|()| reference)
    }
}
