//! `--bundle`: a project that runs a given bundle instead of its settings.

use std::path::Path;

use anyhow::Result;

use crate::project::{Project, SandboxArgs};
use crate::store::Home;
use crate::{bundle_folder, ui};

pub fn load(home: &Home, args: &SandboxArgs, folder: &Path) -> Result<Project> {
    let (dir, selection, variables) = args.select(home)?;
    if selection.changes_sandbox() {
        let cause = "--bundle runs the bundle as it is, so no profile or flag can change the sandbox";
        return Err(ui::hint(cause, "leave them out, or put them in the settings and run `hole compile`"));
    }
    Project::of_bundle(
        bundle_folder::verified(folder)?,
        vec![std::path::absolute(folder)?],
        (dir, selection, variables),
    )
}
