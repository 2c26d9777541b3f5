//! The engine's side of a lock: what an image's tag stands for today, and getting what it stood for then.

use anyhow::{Result, anyhow};
use hole_compiler::inputs::{Digest, LOCKFILE, Pin, repository};
use hole_compiler::value::ImageRef;

use crate::engine::Engine;
use crate::ui;

/// `old` is the pin that it would replace.
pub fn find_pin(engine: &Engine, image: &ImageRef, old: Option<&Pin>) -> Result<Pin> {
    let digest =
        |text: String| Digest::try_from(text).map_err(|cause| anyhow!("the engine's answer is garbled: {cause}"));
    let Err(failure) = engine.pull(image.as_str()) else {
        return digest(engine.registry_digest(image.as_str(), repository(image))?).map(Pin::Registry);
    };
    // An outage must not turn a pin that every machine can get into one that only this one has.
    let id = engine.image_id(image.as_str())?.filter(|_| !matches!(old, Some(Pin::Registry(_)))).ok_or(failure)?;
    ui::warn(format_args!(
        "{image} cannot be pulled, so its id is pinned: only an engine that has that image can build"
    ));
    let pin = Pin::Local(digest(format!("sha256:{}", id.trim_start_matches("sha256:")))?);
    provide_pinned(engine, image, &pin).map(|()| pin)
}

pub(super) fn provide_pinned(engine: &Engine, image: &ImageRef, pin: &Pin) -> Result<()> {
    let reference = pin.reference(image);
    if engine.has_image(&reference)? {
        return Ok(());
    }
    let is_its_id = |id: &Digest, found: &String| id.to_string().ends_with(found.trim_start_matches("sha256:"));
    let (digest, provided) = match pin {
        Pin::Registry(digest) => (digest, engine.pull(&reference)),
        // Never by the id alone, which could be that of any image here.
        Pin::Local(id) => match engine.image_id(image.as_str())?.filter(|found| is_its_id(id, found)) {
            Some(found) => (id, engine.tag(&found, &reference)),
            None => (id, Err(anyhow!("the engine does not have it under that name"))),
        },
    };
    provided.map_err(|cause| {
        let cause = format!("{LOCKFILE} pins {image} at {digest}, which is gone or out of reach: {cause:#}");
        ui::hint(cause, "`hole lock --update` moves the lock to today's")
    })
}
