//! Whether the engine can show a sandbox the host's folders. One that runs in a VM may show an empty folder and no error.

use anyhow::Result;
use hole_compiler::bind::{self, Identity, Site};
use hole_compiler::spec::on_demand::{self, PROBE};
use hole_compiler::spec::{Container, GATEWAY, Image, VIEW};

use crate::engine::{Engine, Streams};
use crate::features::files::WITHOUT_VIEW;
use crate::instance::{Instance, Record};
use crate::project::Project;
use crate::store::Home;
use crate::{host, ui};

/// hole's smallest image, which does the looking, unless that is not built yet.
pub(super) struct Prober<'a> {
    engine: &'a Engine,
    site: Site,
    image: String,
}

impl<'a> Prober<'a> {
    pub fn new(engine: &'a Engine, home: &Home, project: &Project) -> Result<Option<Self>> {
        let gateway = bind::images(&project.bundle, &host::user()?).into_iter().find(|image| image.folder == GATEWAY);
        let Some(image) = gateway.map(|image| image.tag) else { return Ok(None) };
        let identity = Identity::new("doctor", host::text(&project.dir)?, home.as_str());
        let site = Instance::new(home, Record::bare(identity, false, engine, project.agent.clone())?).site();
        Ok(engine.has_image(&image)?.then_some(Self { engine, site, image }))
    }

    fn run(&self, name: &str, container: Container) -> Result<String> {
        let container = Container { image: Image::Named(self.image.clone()), ..container };
        Streams::capture(None, |streams| self.engine.run(&self.site, name, &container, streams))
    }
}

pub(super) fn check_view(prober: &Prober, project: &Project) -> Result<String> {
    if !project.bundle.spec().containers.contains_key(VIEW) {
        return Ok("not needed by these settings".to_owned());
    }
    let tried = prober.run(VIEW, on_demand::view_probe());
    tried.map_err(|error| ui::hint(error.context("the file view cannot be mounted"), WITHOUT_VIEW))?;
    Ok("the engine can mount FUSE".to_owned())
}

pub(super) fn check_folders(prober: &Prober, home: &Home, project: &Project) -> Result<String> {
    let listing = |folder| prober.run(PROBE, on_demand::probe(host::text(folder)?));
    for folder in [project.dir.as_path(), home.path()] {
        // An empty or missing folder shows nothing either way, so the nearest one with a file stands in.
        let sample = folder.ancestors().find_map(|folder| Some((folder, folder.read_dir().ok()?.flatten().next()?)));
        if let Some((folder, entry)) = sample
            && !listing(folder)?.contains(entry.file_name().to_string_lossy().trim())
        {
            let fix = "add that folder to the engine's file sharing, or keep it under your home folder";
            return Err(ui::hint(format_args!("the engine does not see the files in {}", folder.display()), fix));
        }
    }
    Ok("the engine sees the project and hole's home".to_owned())
}
