//! `hole compile`: writes the project's own bundles, without the user's settings.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::bundle::{Bundle, Files, SUMS};
use hole_compiler::manifest::{self, MANIFEST};
use hole_compiler::value::Name;

use crate::bundle_folder::Update;
use crate::bundle_folder::own::{self, Loader};
use crate::project::{Own, Settings, locate};
use crate::ui::Exit;
use crate::{bundle_folder, ui};

#[derive(clap::Args)]
pub struct Args {
    /// The project
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Write one bundle to this folder, instead of all to .hole/
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Compile this profile only
    #[arg(long)]
    profile: Option<Name>,
}

pub fn run(args: Args) -> Result<Exit> {
    let project = locate(&args.path)?;
    if args.out.is_none() && args.profile.is_none() {
        return all(&project).map(|()| Exit::FINE);
    }
    let (profile, settings) = (args.profile.as_ref(), Settings::of_project(&project)?);
    let bundle = match Loader::new(&project, settings.as_ref())?.load(profile)? {
        Own::Bundle(bundle) => bundle,
        Own::NeedsPersonal(why) => {
            return Err(ui::hint(
                format_args!("this cannot be compiled without your own files: {}", own::reason(&why)),
                "move them into the project",
            ));
        }
    };
    let (parent, folder) = match &args.out {
        Some(out) => bundle_folder::locate(out)?,
        None => (bundle_folder::parent_in(&project), bundle_folder::in_project(&project, profile)?),
    };
    let mut update = Update::begin(&parent)?;
    let name = match &args.out {
        Some(out) => bundle_folder::ensure_replaceable(out).map(|()| out.display().to_string())?,
        None => reserved_folder(&project, profile).map(|_| bundle_folder::committed(profile))?,
    };
    let line = stage(&mut update, &bundle, &folder, &name)?;
    update.commit()?;
    ui::data(line);
    Ok(Exit::FINE)
}

fn all(project: &Path) -> Result<()> {
    // No link is followed, not even to lock it.
    bundle_folder::in_project(project, None)?;
    let mut update = Update::begin(&bundle_folder::parent_in(project))?;
    let settings = Settings::of_project(project)?;
    let mut loader = Loader::new(project, settings.as_ref())?;
    let (mut lines, mut unwanted) = (String::new(), bundle_folder::present(project));
    for profile in own::profiles(project)? {
        let name = bundle_folder::committed(profile.as_ref());
        match loader.load(profile.as_ref())? {
            Own::Bundle(bundle) => {
                lines += &stage(&mut update, &bundle, &reserved_folder(project, profile.as_ref())?, &name)?;
                unwanted.retain(|other| *other != profile);
            }
            Own::NeedsPersonal(why) => ui::warn(format_args!("skipped {name}: {}", own::reason(&why))),
        }
    }
    for profile in &unwanted {
        let folder = reserved_folder(project, profile.as_ref())?;
        files_to_replace(&folder, &bundle_folder::committed(profile.as_ref()))?;
        update.remove(&folder)?;
    }
    update.commit()?;

    ui::data(lines);
    for profile in unwanted {
        let name = bundle_folder::committed(profile.as_ref());
        ui::say(format_args!("hole: removed {name}, which the settings no longer give"));
    }
    Ok(())
}

/// A bundle's place in the project is hole's, so an edited one is replaced; a folder that never was one is not.
fn reserved_folder(project: &Path, profile: Option<&Name>) -> Result<PathBuf> {
    let folder = bundle_folder::in_project(project, profile)?;
    if ![MANIFEST, SUMS].iter().any(|file| folder.join(file).exists()) {
        bundle_folder::ensure_replaceable(&folder)?;
    }
    Ok(folder)
}

/// Gives the line to print once the bundle is in its place.
fn stage(update: &mut Update, bundle: &Bundle, folder: &Path, name: &str) -> Result<String> {
    if files_to_replace(folder, name)? != *bundle.files() {
        update.replace(folder, bundle.files())?;
    }
    Ok(format!("{}  {}\n", bundle.digest(), ui::printable(name)))
}

/// What the folder holds, unless a newer hole wrote it: two versions would undo each other's work for ever.
fn files_to_replace(folder: &Path, name: &str) -> Result<Files> {
    let files = bundle_folder::read(folder).unwrap_or_default();
    manifest::refuse_newer(&files).map_err(|newer| {
        ui::hint(
            format_args!("a newer hole compiled {name}, so no bundle was changed: {}", newer.message),
            "run `hole update`; or, to go back to this version, delete the newer bundles and run this again",
        )
    })?;
    Ok(files)
}
