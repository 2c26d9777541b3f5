//! What a start in a cluster needs.

use anyhow::Result;

use super::{Report, line};
use crate::engine::{Cluster, Engine};
use crate::lifecycle::{self, Request};
use crate::project::Project;
use crate::store::Home;

pub(super) fn check(
    report: &mut Report,
    home: &Home,
    engine: &Engine,
    cluster: &Cluster,
    project: Option<&Project>,
) -> Result<()> {
    let mut check = |subject, found: Result<String>| report.check(subject, found.map(|found| ((), found)));
    check("rights", cluster.check_rights());
    let builder = engine.builder();
    let can_build =
        check("builder", builder.version().map(|version| format!("{} {version}", builder.name()))).is_some();
    let Some(project) = project else {
        ["admission", "storage", "registry"]
            .iter()
            .for_each(|subject| line("skipped", subject, "needs sound settings"));
        return Ok(());
    };
    let deployment = lifecycle::preview(home, project, &Request::default())?;
    check("admission", cluster.check_admission(&deployment));
    check("storage", cluster.check_storage(&deployment));
    match can_build.then(|| cluster.check_registry(&builder, &deployment).transpose()).flatten() {
        Some(found) => drop(check("registry", found)),
        None => line("skipped", "registry", "needs an image: run `hole build`, then check again"),
    }
    Ok(())
}
