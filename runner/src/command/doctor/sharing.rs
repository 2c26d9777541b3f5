//! Whether the engine sees the host's folders. One that runs in a VM may show an empty folder and no error.

use std::path::Path;

use anyhow::Result;
use hole_compiler::bind;

use crate::engine::Engine;
use crate::project::Project;
use crate::store::Home;
use crate::{host, ui};

/// `None` if hole's smallest image, which does the looking, is not built yet.
pub(super) fn check(engine: &Engine, home: &Home, project: &Project) -> Result<Option<String>> {
    let gateway = bind::images(&project.bundle, &host::user()?).into_iter().find(|image| image.folder == "gateway");
    let Some(image) = gateway.map(|image| image.tag) else { return Ok(None) };
    if !engine.has_images(&[&image])? {
        return Ok(None);
    }
    for folder in [project.dir.as_path(), home.path()] {
        // An empty or missing folder shows nothing either way, so the nearest one with a file stands in.
        let sample = folder.ancestors().find_map(|folder| Some((folder, folder.read_dir().ok()?.flatten().next()?)));
        if let Some((folder, entry)) = sample
            && !listing(engine, &image, folder)?.contains(entry.file_name().to_string_lossy().trim())
        {
            let fix = "add that folder to the engine's file sharing, or keep it under your home folder";
            return Err(ui::hint(format_args!("the engine does not see the files in {}", folder.display()), fix));
        }
    }
    Ok(Some("the engine sees the project and hole's home".to_owned()))
}

fn listing(engine: &Engine, image: &str, folder: &Path) -> Result<String> {
    let source = format!("source={}", host::text(folder)?);
    // The option is a line of CSV.
    let source = if source.contains([',', '"']) { format!("\"{}\"", source.replace('"', "\"\"")) } else { source };
    engine
        .command(["run", "--rm", "--network=none", "--security-opt=label=disable", "--entrypoint=ls", "--mount"])
        .args([&format!("type=bind,{source},target=/shared,readonly"), image, "-A", "/shared"])
        .run()
}
