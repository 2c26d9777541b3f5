//! `hole init`: a starter settings file, from what the project holds and the user's tools say.

mod survey;

use std::path::PathBuf;

use anyhow::Result;

use crate::project::{self, Project, SandboxArgs, StandIns};
use crate::store::Home;
use crate::ui::Exit;
use crate::{admission, ui};

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".", value_hint = clap::ValueHint::DirPath)]
    path: PathBuf,
    /// Print the settings instead of writing them
    #[arg(long)]
    print: bool,
    /// Grant what the new settings ask for, without being asked
    #[arg(long, conflicts_with = "print")]
    trust_project: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    let dir = project::locate(&args.path)?;
    let path = StandIns::of_shell().project_path(&dir);
    if !args.print && path.symlink_metadata().is_ok() {
        let fix = "`hole init --print` shows what would be written; copy from it what you need";
        return Err(ui::hint(format_args!("{} exists already", path.display()), fix));
    }
    if !args.print && path.parent() == Some(Home::locate()?.path()) {
        return Err(ui::hint("this folder's settings would be your global ones", "run `hole init` in a project"));
    }
    let starter = survey::starter(&dir)?;
    let text = starter.render();
    starter.notes().iter().for_each(ui::warn);
    if args.print {
        ui::data(text);
        return Ok(Exit::FINE);
    }
    let path = project::own_settings_path(&dir, "delete the link, or use `hole init --print`")?;
    project::rewrite(&path, text.as_bytes())?;
    ui::say(format_args!("hole: wrote {}", ui::printable(path.display())));
    // A lock file can name any host, so writing the settings is no yes to them.
    let (home, sandbox) = (Home::locate()?, SandboxArgs { path: Some(dir), ..SandboxArgs::default() });
    match Project::load(&home, &sandbox).and_then(|project| admission::offer(&home, &project, args.trust_project)) {
        Ok(false) => ui::say("hole: `hole apply` starts an agent"),
        Ok(true) => ui::say("hole: nothing is granted yet; edit the file as you like, and `hole apply` asks"),
        Err(error) => ui::warn_of(&error),
    }
    Ok(Exit::FINE)
}
