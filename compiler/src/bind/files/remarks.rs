//! What the user is told about the host's files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::facts::Findings;
use super::layout::{Layout, Purpose, Request};
use crate::bind::Deployment;
use crate::diagnostic::Diagnostic;

const LISTED: usize = 8;

/// A few paths, those in the project from its root, and the number of the others.
pub fn listed<'a>(project: &Path, paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let paths: Vec<_> = paths.into_iter().collect();
    let shown = paths.iter().take(LISTED).map(|path| path.strip_prefix(project).unwrap_or(path).display()).join(", ");
    match paths.len().saturating_sub(LISTED) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub(super) fn add(request: &Request, layout: &Layout, findings: &Findings, deployment: &mut Deployment) {
    let project = request.host.project;
    for file in &request.sandbox.mounts.enclosing {
        deployment.notes.push(format!("enclosing project: {file} (its restrictions apply, and nothing else of it)"));
    }
    let shown = |paths: Vec<&PathBuf>, is_writable: bool| {
        let shares = layout.shared.iter().filter(|it| it.writable || !is_writable);
        let targets: BTreeSet<_> = shares.flat_map(|it| paths.iter().filter_map(|path| it.show(path))).collect();
        Some(listed(project, &targets)).filter(|it| !it.is_empty())
    };
    let (hidden, protected) =
        (shown(findings.hidden.keys().collect(), false), shown(findings.protected.iter().collect(), true));
    let is_direct = request.sandbox.mounts.direct.is_some();
    for (paths, label, otherwise) in [(hidden, "hidden", "read"), (protected, "read-only", "change")] {
        match paths {
            Some(paths) if is_direct => {
                let warning = Diagnostic::warning(format!(
                    "in a plain mount the agent can {otherwise} what is otherwise {label}: {paths}"
                ));
                deployment.warnings.push(warning.hint("leave out --direct to keep it so"));
            }
            paths => deployment.notes.extend(paths.map(|paths| format!("{label}: {paths}"))),
        }
    }
    if !is_direct && layout.trees().any(|it| it.writable) {
        deployment
            .notes
            .push("held until `hole accept`: git's hooks and config, and what else your host runs unasked".into());
    }
    for shared in &layout.shared {
        let label = match shared.purpose {
            Purpose::Checkout => "worktree",
            Purpose::Pool => "worktree pool",
            Purpose::Project if !shared.writable => "project",
            _ => continue,
        };
        let access = if shared.writable { "writable" } else { "read-only" };
        deployment.notes.push(format!("{label}: {} ({access})", shared.host.display()));
    }

    for (key, pattern) in &findings.unmatched {
        let warning = Diagnostic::warning(format!("`{}` in {key} matches nothing", pattern.value));
        deployment.warnings.push(warning.at(&pattern.origin));
    }
    let is_hidden = |path: &Path| path.ancestors().any(|it| findings.hidden.contains_key(it));
    let secrets = findings.likely_secrets.iter().filter(|path| !is_hidden(path)).cloned().collect();
    let mut warn = |paths, message: &str, hint: &str| {
        let paths = listed(project, paths);
        if !paths.is_empty() {
            deployment.warnings.push(Diagnostic::warning(format!("{message}: {paths}")).hint(hint));
        }
    };
    warn(&secrets, "the agent can read files that look like secrets", "add them to `files.exclude`");
    warn(
        &findings.tracked,
        "git's history still holds hidden files, and the agent can read it",
        "a secret that was ever committed needs replacing",
    );
    warn(
        &findings.outward_links,
        "excluded links lead out of their folder, so hole hides nothing for them",
        "the agent sees what they lead to only if that is mounted too",
    );
    warn(
        &findings.unreadable,
        "folders that hole cannot search are hidden as a whole",
        "make them readable to you, or exclude them",
    );
}
