//! What stands between a project's settings and running them: policies, the pins of `--expect` and `--locked`, and trust.

mod applied;
mod foreign;
mod pins;
mod records;
mod related;

use std::path::Path;

use anyhow::Result;
use hole_compiler::manifest::pin;
use hole_compiler::review::trust::{self, Paths, Request, Review};
use hole_compiler::value::{AllowEntry, Expansion};

pub use applied::{last_apply, record_apply};
pub use pins::Pins;
pub use records::Records;

use crate::project::{self, Project, SandboxArgs};
use crate::store::Home;
use crate::{host, ui};

#[derive(Clone, Default, clap::Args)]
pub struct AdmissionArgs {
    /// Accept and remember whatever the project asks for now, without being asked
    #[arg(long)]
    trust_project: bool,
    #[command(flatten)]
    pub pins: Pins,
}

impl AdmissionArgs {
    pub fn trusting(trust_project: bool) -> Self {
        Self { trust_project, pins: Pins::default() }
    }
}

/// Loads the project, and gives it back only if it may run.
pub fn admit(home: &Home, args: &SandboxArgs, admission: &AdmissionArgs) -> Result<Project> {
    admit_if(home, args, admission, |_| Ok(()))
}

/// Like `admit`. Nobody is asked about a project that `is_fit` refuses.
pub fn admit_if(
    home: &Home,
    args: &SandboxArgs,
    admission: &AdmissionArgs,
    is_fit: impl FnOnce(&Project) -> Result<()>,
) -> Result<Project> {
    let project = match &admission.pins.bundle {
        Some(folder) => foreign::load(home, args, folder)?,
        None => Project::load(home, args)?,
    };
    ui::warnings(&project.bundle.sandbox().warnings);
    project.obeys_policies()?;
    is_fit(&project)?;
    if let Some(digest) = &admission.pins.expect {
        pin::expect(&project.bundle, digest)?;
    }
    if admission.pins.locked {
        pins::locked(&project)?;
    }

    let records = Records::read(home)?;
    let (request, record) = (request(home, &project, &records)?, records.into_record(&project.dir)?);
    let review = record.review(&request);
    if !review.is_empty() {
        let asker = admission.pins.bundle.clone().unwrap_or_else(|| project.stand_ins().project_path(&project.dir));
        ask(&review, &asker, admission.trust_project)?;
    }
    let mut accepted = record.clone();
    accepted.accept(&request);
    if accepted != record {
        Records::change_project(home, &project.dir, |record| record.accept(&request))?;
    }
    Ok(project)
}

/// Asks now what `admit` would ask later, and records a yes. Says whether anything is left to ask.
pub fn offer(home: &Home, project: &Project, is_accepted: bool) -> Result<bool> {
    project.obeys_policies()?;
    let records = Records::read(home)?;
    let (request, record) = (request(home, project, &records)?, records.into_record(&project.dir)?);
    let review = record.review(&request);
    if review.is_empty() {
        return Ok(false);
    }
    let asker = project.stand_ins().project_path(&project.dir);
    ui::say(ui::plan::trust::request(&review, &asker.to_string_lossy()));
    if !is_accepted && !ui::confirm("  Grant them?") {
        return Ok(true);
    }
    Records::change_project(home, &project.dir, |record| record.accept(&request)).map(|()| false)
}

/// What `admit` would ask about. It changes nothing.
pub fn review(home: &Home, project: &Project) -> Result<Review> {
    let records = Records::read(home)?;
    let request = request(home, project, &records)?;
    Ok(records.into_record(&project.dir)?.review(&request))
}

/// Records the user's yes to one allow entry of a project, and to nothing else that its settings ask for.
pub fn trust_allowed_host(home: &Home, project: &Path, entry: &AllowEntry) -> Result<()> {
    Records::change_project(home, project, |record| record.accept_entry(entry))
}

/// Takes back the yes to an entry's ports, so that an agent cannot put it back unasked.
pub fn distrust_allowed_host(home: &Home, project: &Path, entry: &AllowEntry, all_ports: bool) -> Result<()> {
    Records::change_project(home, project, |record| record.forget_entry(entry, all_ports))
}

fn request(home: &Home, project: &Project, records: &Records) -> Result<Request> {
    let user_home = host::home_folder()?;
    let expansion = Expansion { home: &user_home, project: &project.dir, variables: &project.variables };
    let sandbox = project.bundle.sandbox();
    let mounts = project::located(trust::mount_sources(sandbox, &expansion));
    let paths = Paths { expansion, reads: &project.reads, mounts: &mounts };
    let profile = project.profile.as_ref().map(ToString::to_string);
    let mut request = Request::new(sandbox, &project.personal(home)?, profile, &paths);
    related::expect(home, project, records, &expansion, &mut request)?;
    Ok(request)
}

fn ask(review: &Review, asker: &Path, is_accepted: bool) -> Result<()> {
    if is_accepted {
        ui::say(format_args!("hole: --trust-project accepts what the project asks for; `hole trust show` lists it"));
        return Ok(());
    }
    ui::say(ui::plan::trust::request(review, &asker.to_string_lossy()));
    if !ui::can_ask() {
        let fix = "run this once in a terminal, or pass --trust-project to accept all of the above";
        return Err(ui::hint("the project is not trusted for this, and there is no terminal to ask in", fix));
    }
    if !ui::confirm("  Grant them?") {
        return Err(ui::hint(
            "the project is not trusted, so nothing was started",
            "take those settings out, or answer yes",
        ));
    }
    Ok(())
}
