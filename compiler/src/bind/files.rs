//! Everything of the host's files that the sandbox sees, and what it may do with it.

mod build_output;
mod facts;
mod followed;
mod git;
mod git_settings;
mod known;
mod layout;
mod machine;
mod nested;
mod remarks;
mod repository;
mod roots;
mod search;
mod survey;
mod view;

use std::path::{Path, PathBuf};

pub use facts::{Checkout, Facts, Findings, Places, Source};
pub use followed::followed_folder;
pub use git_settings::{GitSetting, GitSettings, GitValue};
pub use known::engine_sockets;
pub use layout::{Layout, Purpose, Request};
pub use machine::{Disk, Entry, Git, GitScope, Kind, LARGEST_FILE, ListedSetting, Machine, Match, Resolved, Walked};
pub use remarks::listed;
pub use repository::checkout;
pub use roots::Enclosing;
pub use survey::{likely_secrets, restricts_more, run_by_host, survey};
pub use view::{mask, store_folder, stores_folder};

use super::{Binding, Deployment};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::review::trust;
use crate::settings::HookKind;
use crate::spec::{AGENT, Mount};

pub(crate) fn bind(binding: &Binding, facts: &Facts, deployment: &mut Deployment) -> Result<(), Diagnostics> {
    let request = Request::new(binding);
    let mut layout = Layout::choose(&request, &facts.places)?;
    view::lock_single_files(binding, &mut layout, facts)?;
    keep_hidden_from_hooks(binding, &facts.findings)?;
    deployment.warnings.extend(layout.diagnostics.iter().cloned());
    deployment.folders.extend(layout.pool().map(Path::to_owned));
    let view = view::choose(binding, &layout, facts)?;
    remarks::add(&request, &layout, &facts.findings, deployment);

    let is_grafted = |target: &Path| view.shares.iter().any(|it| it.target == target && view.is_grafted(it));
    for shared in &layout.shared {
        let mount = Mount { read_only: !shared.writable, ..Mount::host(text(&shared.host)?, text(&shared.target)?) };
        match shared.purpose == Purpose::Include || is_grafted(&shared.target) {
            true => deployment.spec.container(AGENT).mounts.push(mount),
            false => deployment.workspace_mounts.push(mount),
        }
    }
    nested::share_includes(binding, &request, &layout, &is_grafted, deployment)?;

    deployment.deliver_to_agent("mounts/trees", path_list(layout.trees().map(|tree| &tree.target)));
    deployment.deliver_to_agent("mounts/witnesses", path_list(&facts.findings.witnesses));
    git::bind(&layout, facts, &view, deployment)?;
    // Only hole's supervisor can follow a file.
    if view.run.is_some() && !view.shares.is_empty() {
        deployment.followed = followed::choose(binding, &layout, facts);
    }
    view::begin(binding, facts, view, deployment)?;
    Ok(())
}

/// After the other areas.
pub(super) fn finish(binding: &Binding, deployment: &mut Deployment) -> Result<(), Diagnostic> {
    followed::serve(binding, deployment)?;
    view::finish(deployment);
    Ok(())
}

/// A `prestart` script is copied into the sandbox. Trust asks about one that the project's patterns hide, but cannot
/// know what a link, a library or a worktree hides.
fn keep_hidden_from_hooks(binding: &Binding, findings: &Findings) -> Result<(), Diagnostic> {
    let (sandbox, expansion) = (binding.sandbox(), binding.expansion());
    let asked_about = trust::Hidden::new(sandbox, &expansion);
    for script in sandbox.inputs.hooks.get(&HookKind::Prestart).into_iter().flatten() {
        let path = script.name.expand(&expansion);
        let is_hidden = path.ancestors().any(|it| findings.hidden.contains_key(it));
        if is_hidden && !script.outside_project && !asked_about.has(&path) {
            let error = Diagnostic::error(format!("the prestart script `{}` is hidden from the agent", script.name));
            return Err(error.at(&script.origin).hint("name a script that the agent may read"));
        }
    }
    Ok(())
}

fn text(path: &Path) -> Result<&str, Diagnostic> {
    path.to_str().ok_or_else(|| {
        Diagnostic::error(format!("cannot mount {}: its name is not UTF-8", path.display())).hint("rename it")
    })
}

/// Paths, each ended by a NUL.
fn path_list<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.as_os_str().as_encoded_bytes().iter().copied().chain([0])).collect()
}
