//! Builds, fetches and removes images.

use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result};
use bollard::query_parameters::{InspectImageOptions, ListImagesOptions, RemoveImageOptions, TagImageOptions};
use hole_compiler::bind::build::IS_FILTERED;
use hole_compiler::bind::{EngineKind, Image, label};
use hole_compiler::spec::Strings;

use super::diagnosis::if_present;
use super::objects::until_none;
use super::{Engine, Filter, program};
use crate::ui::{self, progress::Progress};

/// The tag of an image that was built again while a container used it.
const REPLACED: &str = "replaced-";

/// How a build gets out, if not straight.
#[derive(Default)]
pub struct BuildNetwork {
    /// The proxy's variables, which engines keep out of an image and its cache.
    pub arguments: Strings,
    pub options: Vec<String>,
    /// BuildKit cannot run a build in a container's network.
    needs_classic_builder: bool,
}

impl Engine {
    pub fn image_id(&self, reference: &str) -> Result<Option<String>> {
        let inspect =
            async |api: &bollard::Docker| if_present(api.inspect_image(reference, None::<InspectImageOptions>).await);
        Ok(self.call("look for an image", inspect)?.and_then(|image| image.id))
    }

    pub fn has_image(&self, reference: &str) -> Result<bool> {
        Ok(self.image_id(reference)?.is_some())
    }

    /// That of a running container, which looks names up at `resolver`.
    pub fn network_of(&self, container: &str, resolver: Ipv4Addr) -> Result<BuildNetwork> {
        let options = match self.kind {
            EngineKind::Docker | EngineKind::Kubernetes => {
                vec![format!("--network=container:{container}"), "--force-rm".to_owned()]
            }
            EngineKind::Podman => {
                let pid = self.inspect(container)?.state.and_then(|it| it.pid).filter(|pid| *pid > 0);
                let network = format!("--network=ns:/proc/{}/ns/net", pid.context("the build's filter has ended")?);
                vec![network, format!("--dns={resolver}"), "--cap-drop=NET_RAW".to_owned()]
            }
        };
        // The engine would add the user's proxy, which only the gateway can reach.
        let proxies =
            ["http_proxy", "https_proxy", "all_proxy"].into_iter().flat_map(|it| [it.to_owned(), it.to_uppercase()]);
        let arguments = proxies.map(|name| (name, String::new())).chain([(IS_FILTERED.to_owned(), "yes".to_owned())]);
        Ok(BuildNetwork {
            arguments: arguments.collect(),
            options,
            needs_classic_builder: self.kind == EngineKind::Docker,
        })
    }

    /// The digest under which `repository` has the `image` that was just pulled; that of all platforms, if it has one.
    pub fn registry_digest(&self, image: &str, repository: &str) -> Result<String> {
        let inspect = async |api: &bollard::Docker| api.inspect_image(image, None::<InspectImageOptions>).await;
        let known = self.call("look at an image", inspect)?.repo_digests.unwrap_or_default();
        // Engines differ in whether they spell Docker Hub out.
        let short = |name: &str| name.trim_start_matches("docker.io/").trim_start_matches("library/").to_owned();
        let own = known.iter().filter_map(|it| it.split_once('@')).filter(|(name, _)| short(name) == short(repository));
        let own: Vec<_> = own.collect();
        let is_list = |(name, digest): &&(&str, &str)| {
            let mut is_list = false;
            let manifest = self.program(["manifest", "inspect", &format!("{name}@{digest}")]);
            program::stream(manifest, |line| is_list |= line.contains("\"manifests\"")).is_ok() && is_list
        };
        let chosen = own.iter().filter(|_| own.len() > 1).find(is_list).or(own.first());
        chosen.map(|(_, digest)| digest.to_string()).with_context(|| format!("the engine knows no digest of {image}"))
    }

    /// Builds `image` from its folder of the bundle at `bundle`; if `fresh`, with no cached layer.
    pub fn build(&self, image: &Image, bundle: &Path, fresh: bool, pull: bool, network: &BuildNetwork) -> Result<()> {
        let step = format!("building the {} image", image.folder);
        let build = |options: &[&str]| {
            let label = format!("{}={}", label::IMAGE, image.folder);
            let mut build = self.program(["build", "--tag", &image.tag, "--label", &label]);
            build.args(image.arguments.iter().map(|(name, value)| format!("--build-arg={name}={value}"))).args(options);
            build.args(network.arguments.iter().map(|(name, value)| format!("--build-arg={name}={value}")));
            build.args(&network.options);
            // Podman would hand this process's own variables to the build, with the password.
            build.args(
                (self.kind == EngineKind::Podman && !network.arguments.is_empty()).then_some("--http-proxy=false"),
            );
            // Podman's own format has no SHELL instruction.
            build.args((self.kind == EngineKind::Podman).then_some("--format=docker"));
            build.arg(bundle.join(&image.folder)).env("BUILDKIT_PROGRESS", "plain");
            build.envs(network.needs_classic_builder.then_some(("DOCKER_BUILDKIT", "0")));
            let progress = Progress::start(&step);
            program::stream(build, |line| progress.show(line))
        };
        // With the containerd store an image goes with its last tag, and a kept sandbox still needs its own.
        let replaced = self.image_id(&image.tag)?.map(|id| {
            let name = image.tag.rsplit_once(':').map_or(&*image.tag, |(name, _)| name);
            format!("{name}:{REPLACED}{:.12}", id.trim_start_matches("sha256:"))
        });
        replaced.iter().try_for_each(|tag| self.tag(&image.tag, tag))?;
        let built = match build(
            &[fresh.then_some("--no-cache"), pull.then_some("--pull")].into_iter().flatten().collect::<Vec<_>>(),
        ) {
            Err(error) if pull && Self::is_failed_pull(&error) => {
                ui::warn("a base image could not be pulled, so the one that the engine has is used");
                build(&["--no-cache"])
            }
            built => built,
        };
        if replaced.is_some() {
            // The engine keeps those that a container uses.
            let tags = self.built_images()?.into_iter().filter(|tag| tag.contains(&format!(":{REPLACED}")));
            tags.for_each(|tag| drop(self.remove_image(&tag, false)));
        }
        built.context(step)
    }

    /// Saves a stopped container's files as an image, which gets the container's labels. It has no deadline.
    pub fn commit(&self, container: &str, tag: &str) -> Result<()> {
        self.with_progress("saving the sandbox's files", &["commit", container, tag])
    }

    pub fn pull(&self, reference: &str) -> Result<()> {
        self.with_progress(&format!("pulling {reference}"), &["pull", reference])
    }

    pub fn push(&self, tag: &str, reference: &str) -> Result<()> {
        program::stream(self.program(["tag", tag, reference]), |_| {})?;
        self.with_progress(&format!("pushing {reference}"), &["push", reference])
    }

    fn with_progress(&self, step: &str, words: &[&str]) -> Result<()> {
        let progress = Progress::start(step);
        program::stream(self.program(words), |line| progress.show(line)).context(step.to_owned())
    }

    pub fn tag(&self, image: &str, as_tag: &str) -> Result<()> {
        let (repo, tag) = as_tag.rsplit_once(':').map(|(repo, tag)| (repo.to_owned(), tag.to_owned())).unzip();
        self.call("tag an image", async |api| api.tag_image(image, Some(TagImageOptions { repo, tag })).await)
    }

    /// The tags of the images that hole built, and the ids of those that have none left. An image that the user built
    /// on one of them has the label too, but a name of its own; one that was saved from a container has a home's label.
    pub fn built_images(&self) -> Result<Vec<String>> {
        let built = self.images(&Filter::built())?.into_iter().filter(|image| !image.labels.contains_key(label::HOME));
        let names = built.flat_map(|image| match &image.repo_tags[..] {
            [] => vec![image.id],
            tags => tags.iter().filter(|tag| tag.starts_with("localhost/hole-")).cloned().collect(),
        });
        Ok(names.collect())
    }

    /// Removes the images that were saved from containers with these labels.
    pub fn remove_images(&self, filter: &Filter) -> Result<()> {
        if self.cluster.is_some() {
            return Ok(());
        }
        // Removing the newest takes its parents along, which fails their own removal; the next look finds them gone.
        let find = || Ok(self.images(filter)?.into_iter().map(|image| image.id).collect());
        until_none(find, |id| self.remove_image(id, true))
    }

    pub fn remove_image(&self, image: &str, force: bool) -> Result<()> {
        let options = Some(RemoveImageOptions { force, ..Default::default() });
        self.call("remove an image", async |api| if_present(api.remove_image(image, options, None).await)).map(drop)
    }

    fn images(&self, filter: &Filter) -> Result<Vec<bollard::models::ImageSummary>> {
        let options = Some(ListImagesOptions { filters: filter.query(), ..Default::default() });
        self.call("list images", async |api| api.list_images(options).await)
    }
}
