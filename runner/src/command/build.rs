use anyhow::Result;
use hole_compiler::bind;
use hole_compiler::spec::AGENT;
use hole_compiler::value::ImageRef;

use crate::admission::{self, AdmissionArgs};
use crate::engine::Engine;
use crate::lifecycle;
use crate::project::SandboxArgs;
use crate::store::Home;
use crate::ui::Exit;
use crate::ui::{self, log};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    admission: AdmissionArgs,
    /// Build the images again, with today's packages
    #[arg(short, long)]
    rebuild: bool,
    /// Push the agent's image to a registry, for `container.image` or --image
    #[arg(long, value_name = "REF")]
    push: Option<ImageRef>,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    let project = admission::admit(&home, &args.sandbox, &args.admission)?;
    let engine = Engine::detect_builder()?;
    let images = bind::images(&project.bundle, &engine.user()?);
    let Some(agent) = images.iter().find(|image| image.folder == AGENT) else {
        return Err(ui::hint(
            "container.image names a prebuilt image, so the agent has none to build",
            "set container.image in a profile of its own, and build without that profile",
        ));
    };

    log::open(&home.logs(), "build", false);
    lifecycle::build_images(&home, &engine, &project, &images, args.rebuild)?;
    if let Some(reference) = &args.push {
        engine.push(&agent.tag, reference.as_str())?;
    }
    ui::data(format_args!("{}\n", args.push.as_ref().map_or(agent.tag.as_str(), ImageRef::as_str)));
    Ok(Exit::FINE)
}
