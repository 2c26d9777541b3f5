//! Builds and fetches images.

use std::path::Path;

use anyhow::{Context, Result};
use hole_compiler::bind::{EngineKind, Image, label};

use super::Engine;
use crate::ui::{self, progress::Progress};

impl Engine {
    pub fn has_images(&self, references: &[&str]) -> Result<bool> {
        Ok(self.command(["image", "inspect", "--format", "{{.Id}}"]).args(references).output()?.status.success())
    }

    /// Builds `image` from its folder of the bundle at `bundle`; if `fresh`, with no cached layer or base image.
    pub fn build(&self, image: &Image, bundle: &Path, fresh: bool) -> Result<()> {
        let step = format!("building the {} image", image.folder);
        let build = |options: &[&str]| {
            let progress = Progress::start(&step);
            self.command(["build", "--tag", &image.tag, "--label", &format!("{}={}", label::IMAGE, image.folder)])
                .args(image.arguments.iter().map(|(name, value)| format!("--build-arg={name}={value}")))
                .args(options)
                // Podman's own format has no SHELL instruction.
                .args((self.kind == EngineKind::Podman).then_some("--format=docker"))
                .arg(bundle.join(&image.folder))
                .env("BUILDKIT_PROGRESS", "plain")
                .stream(|line| progress.show(line))
        };
        let built = match build(if fresh { &["--no-cache", "--pull"] } else { &[] }) {
            Err(error) if fresh && Self::is_failed_pull(&error) => {
                ui::warn("a base image could not be pulled, so the one that the engine has is used");
                build(&["--no-cache"])
            }
            built => built,
        };
        built.context(step)
    }

    /// Saves a stopped container's files as an image, which gets the container's labels.
    pub fn commit(&self, container: &str, tag: &str) -> Result<()> {
        let progress = Progress::start("saving the sandbox's files");
        self.command(["commit", container, tag]).stream(|line| progress.show(line))
    }

    pub fn pull(&self, reference: &str) -> Result<()> {
        let step = format!("pulling {reference}");
        let progress = Progress::start(&step);
        self.command(["pull", reference]).stream(|line| progress.show(line)).context(step)
    }
}
