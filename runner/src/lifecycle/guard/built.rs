//! The guard where hole's own binary cannot run in a container: hole carries its sources, and the engine builds them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::bind::Image;
use hole_compiler::bundle::sha256;
use include_dir::{Dir, include_dir};

use crate::engine::Engine;
use crate::store::{self, Batch, Home};
use crate::ui;

const IMAGE: &str = "guard";

static FOLDERS: [(&str, Dir); 3] = [
    ("source/compiler/src", include_dir!("$CARGO_MANIFEST_DIR/../compiler/src")),
    ("source/runner/guard", include_dir!("$CARGO_MANIFEST_DIR/guard")),
    ("source/templates", include_dir!("$CARGO_MANIFEST_DIR/../templates")),
];
const FILES: [(&str, &[u8]); 4] = [
    ("Dockerfile", include_bytes!("Dockerfile")),
    ("source/Cargo.lock", include_bytes!("../../../../Cargo.lock")),
    ("source/Cargo.toml", include_bytes!("../../../../Cargo.toml")),
    ("source/compiler/Cargo.toml", include_bytes!("../../../../compiler/Cargo.toml")),
];

/// One host can have engines of several architectures.
pub(super) fn stamp(engine: &Engine) -> Result<String> {
    let architecture = engine.architecture().context("this hole needs the engine to build its guard")?;
    Ok(format!("{}-{architecture}", digest()))
}

pub(super) fn fill(folder: &Path, home: &Home, engine: &Engine) -> Result<()> {
    let arguments = [("RUST_VERSION".to_owned(), env!("CARGO_PKG_RUST_VERSION").to_owned())].into();
    let image = Image { folder: IMAGE.to_owned(), tag: format!("localhost/hole-{IMAGE}:{}", digest()), arguments };
    if !engine.has_image(&image.tag)? {
        ui::say(
            "hole: compiling the guard, hole's program inside the containers; this takes minutes, once per version",
        );
        let build = home.join("build");
        let context = build.join(IMAGE);
        let stage = |batch: &mut Batch| {
            sources().iter().try_for_each(|(path, bytes)| batch.add_derived(&context.join(path), bytes, 0o644))
        };
        let written = store::remove(&context).and_then(|()| Batch::of(stage));
        let built = written.and_then(|()| engine.build(&image, &build, false, false, &Default::default()));
        store::remove(&context).and(built)?;
    }
    engine.extract(home, &image.tag, "/guard", &folder.join("guard"))
}

/// A guard that the engine built runs there.
pub(super) fn obstacle(_: &Home, _: &Engine) -> Option<(String, &'static str)> {
    None
}

fn digest() -> String {
    let sums: String =
        sources().iter().map(|(path, bytes)| format!("{} {}\n", sha256(bytes), path.display())).collect();
    sha256(sums)[..16].to_owned()
}

/// By their path in the build's context.
fn sources() -> Vec<(PathBuf, &'static [u8])> {
    let mut files = Vec::from(FILES.map(|(path, bytes)| (PathBuf::from(path), bytes)));
    let mut folders: Vec<_> = FOLDERS.iter().map(|(root, folder)| (Path::new(root), folder)).collect();
    while let Some((root, folder)) = folders.pop() {
        files.extend(folder.files().map(|file| (root.join(file.path()), file.contents())));
        folders.extend(folder.dirs().map(|inner| (root, inner)));
    }
    files
}
