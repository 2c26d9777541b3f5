use anyhow::{Context, Result};
use hole_compiler::bind::label;
use itertools::Itertools;

use super::destroy::{Consent, destroy, has_held_changes};
use crate::engine::Engine;
use crate::store::{self, Home};
use crate::ui::Exit;
use crate::{host, ui};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    consent: Consent,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    let binary =
        std::env::current_exe().and_then(|path| path.canonicalize()).context("cannot find hole's own binary")?;
    match Engine::detect().and_then(|engine| engine.version().map(|_| engine)) {
        Ok(engine) if destroy(&home, &engine, None, &args.consent)? != Exit::FINE => return Ok(Exit::NO),
        Ok(_) => {}
        Err(_) if !args.consent.force && has_held_changes(&home, None)? => return Ok(Exit::NO),
        Err(error) => report_what_stays(&home, &error),
    }
    offer_to_delete(&home)?;
    std::fs::remove_file(&binary).map_err(|error| {
        ui::hint(format_args!("cannot delete {}: {error}", binary.display()), "delete it as the user who installed it")
    })?;
    ui::say(format_args!("hole: removed {}", ui::printable(binary.display())));
    Ok(Exit::FINE)
}

fn report_what_stays(home: &Home, error: &anyhow::Error) {
    let kept = kept_sandboxes(home);
    let among_them = if kept.is_empty() { kept } else { format!(", among them the sandboxes {kept}") };
    ui::warn_of(&ui::hint(
        format_args!("hole's containers, networks, volumes and images stay on the engine{among_them}: {error:#}"),
        format_args!("remove them later by their labels, {}={} and {}", label::HOME, home.as_str(), label::IMAGE),
    ));
}

fn kept_sandboxes(home: &Home) -> String {
    let folders = std::fs::read_dir(home.join("kept")).into_iter().flatten().flatten();
    folders
        .map(|folder| folder.file_name().to_string_lossy().into_owned())
        .filter(|name| !name.starts_with('.'))
        .sorted()
        .join(", ")
}

fn offer_to_delete(home: &Home) -> Result<()> {
    if !home.path().exists() {
        return Ok(());
    }
    let shown = ui::printable(home.as_str());
    // HOLE_HOME may name a folder that holds much else, and a kept sandbox is lost without its record.
    let is_precious = host::home_folder()?.canonicalize().is_ok_and(|it| it.starts_with(home.path()))
        || !kept_sandboxes(home).is_empty();
    if !is_precious
        && ui::confirm(&format!(
            "Also delete {shown}, with your settings, custom agents, logins, logs and all that `hole undo` has saved?"
        ))
    {
        store::remove(home.path())?;
        ui::say(format_args!("hole: removed {shown}"));
    } else {
        ui::say(format_args!("hole: your settings, custom agents, logins and logs stay in {shown}"));
    }
    Ok(())
}
