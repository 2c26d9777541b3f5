//! `hole export --target kubernetes`: the sandbox as manifests, with its images in the registry.

use std::path::Path;

use anyhow::Result;
use hole_compiler::bind::{Binding, EngineKind, Identity};
use hole_compiler::bundle::{Files, sha256};
use hole_compiler::target::kubernetes::export::{self, MANIFESTS};

use crate::engine::Engine;
use crate::features::network;
use crate::lifecycle::{self, Request};
use crate::project::Project;
use crate::store::{self, Home};
use crate::{bundle_folder, host, ui};

pub(super) fn write(
    home: &Home,
    project: &Project,
    request: &Request,
    workdir: Option<&str>,
    out: &Path,
) -> Result<()> {
    let folder = host::text(out)?;
    let identity = Identity::new(&format!("export-{}", &sha256(folder)[..6]), host::text(&project.dir)?, home.as_str());
    let variables = super::variables(project);
    store::create_folder(&home.join("build"))?;
    let (builder, scratch) = (Engine::detect_builder()?, tempfile::tempdir_in(home.join("build"))?);
    let manifests = lifecycle::preview_with(home, project, request, |binding| {
        let (folder, engine) = (host::text(scratch.path())?, EngineKind::Kubernetes);
        let binding = Binding {
            identity: &identity,
            folder,
            variables: &variables,
            own_variables: &variables,
            engine,
            ..binding
        };
        let mut facts = lifecycle::survey(home, &binding)?;
        network::equip(&binding, &mut facts.network)?;
        let deployment = export::deployment(&binding, &facts)?;
        ui::warnings(&deployment.warnings);
        lifecycle::provide_images(home, &builder, project, &deployment, false, false)?;
        lifecycle::link_guard(home, &builder, deployment.site.guard_folder().as_ref())?;
        Ok(export::manifests(&binding, &deployment, builder.push_for_cluster(&deployment)?, workdir)?)
    })?;
    let bundle = project.bundle.files().iter().map(|(path, bytes)| (format!("bundle/{path}"), bytes.clone()));
    bundle_folder::replace(out, &bundle.chain([(MANIFESTS.to_owned(), manifests.into())]).collect::<Files>())?;
    let file = ui::printable(shlex::try_quote(&format!("{folder}/{MANIFESTS}"))?);
    ui::say(format_args!("hole: exported; to start it: kubectl apply -f {file}"));
    Ok(())
}
