//! Paths in a project that are not what they seem.
//!
//! The agent can write the project, so it can turn any path there into a link to the user's keys or to a hidden
//! file. hole reads scripts and mounts folders on the host, where that link works.

use std::path::{Path, PathBuf};

use globset::{GlobSet, GlobSetBuilder};
use itertools::Itertools;

use crate::diagnostic::{Diagnostic, Diagnostics, Origin, Sourced};
use crate::model::Sandbox;
use crate::review::statement::{Kind, Statement, Terms};
use crate::value::{Expansion, Pattern};

/// A path that the settings name, and where it leads on this machine.
#[derive(Clone, Debug)]
pub struct Located {
    pub named: PathBuf,
    pub real: PathBuf,
    pub origin: Origin,
}

pub struct Paths<'a> {
    pub expansion: Expansion<'a>,
    /// Scripts, allow files and certificates.
    pub reads: &'a [Located],
    /// Those of [`mount_sources`] that exist.
    pub mounts: &'a [Located],
}

/// The host paths that the settings mount.
pub fn mount_sources<'a>(sandbox: &'a Sandbox, expansion: &Expansion) -> Vec<(PathBuf, &'a Origin)> {
    let includes = sandbox.mounts.includes.iter().map(|(source, target)| (source.expand(expansion), &target.origin));
    let libraries =
        sandbox.mounts.libraries.iter().map(|(source, library)| (source.expand(expansion), &library.origin));
    includes.chain(libraries).collect()
}

pub(super) fn grants(sandbox: &Sandbox, paths: &Paths) -> Vec<Statement> {
    let project = paths.expansion.project;
    let hidden = Hidden::new(sandbox, &paths.expansion);
    let in_project = |path: &&Located| path.named.starts_with(project);
    // Even a link that stays in the project counts: more is hidden there than the project's own patterns say.
    let reads = paths.reads.iter().filter(in_project).filter(|it| it.real != it.named || hidden.has(&it.real));
    let mounts = paths.mounts.iter().filter(in_project).filter(|it| it.real != it.named);
    let grant = |path: &Located| Statement::new(Kind::Link, describe(path, &hidden), Terms::None).at(&path.origin);
    reads.chain(mounts).map(grant).collect()
}

/// The files whose content is in the bundle, other than the settings file of this name.
pub fn published<'a>(sandbox: &'a Sandbox, settings: &str, expansion: &Expansion) -> Vec<(PathBuf, &'a Origin)> {
    let files = sandbox.inputs.hooks.values().flatten().chain(&sandbox.inputs.certificates);
    let files = files.map(|file| (file.name.expand(expansion), &file.origin));
    let lists = sandbox.egress.listed.iter().map(|entry| &entry.origin).unique_by(|origin| &origin.file);
    let lists = lists.filter(|origin| *origin.file != *settings);
    files.chain(lists.map(|origin| (expansion.project.join(&*origin.file), origin))).collect()
}

/// An error for each file whose content must not be copied to `folder`, where the agent or the public may read it.
pub fn unpublishable(sandbox: &Sandbox, paths: &Paths, folder: &Path) -> Diagnostics {
    let hidden = Hidden::new(sandbox, &paths.expansion);
    let leaks = |real: &Path| !real.starts_with(hidden.project) || (hidden.has(real) && !hidden.has(folder));
    let error = |path: &Located| {
        Diagnostic::error(format!("a bundle would give away the content of {}", describe(path, &hidden)))
            .at(&path.origin)
            .hint("name an ordinary file of the project that `files.exclude` does not hide")
    };
    paths.reads.iter().filter(|path| leaks(&path.real)).map(error).collect()
}

fn describe(path: &Located, hidden: &Hidden) -> String {
    let [named, real] = [&path.named, &path.real].map(|path| match path.strip_prefix(hidden.project) {
        Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
        Ok(inside) => inside.display().to_string(),
        Err(_) => path.display().to_string(),
    });
    let link = if named == real { named } else { format!("{named}, a link to {real}") };
    if hidden.has(&path.real) { format!("{link}, which is hidden from the agent") } else { link }
}

/// What the project's own `files.exclude` matches.
pub(crate) struct Hidden<'a> {
    project: &'a Path,
    /// `None` if the patterns cannot be matched; then everything counts as hidden.
    patterns: Option<GlobSet>,
}

impl<'a> Hidden<'a> {
    pub fn new(sandbox: &Sandbox, expansion: &Expansion<'a>) -> Self {
        Self::of(&sandbox.mounts.project.exclude, expansion)
    }

    pub fn of<'p>(excluded: impl IntoIterator<Item = &'p Sourced<Pattern>>, expansion: &Expansion<'a>) -> Self {
        let mut patterns = GlobSetBuilder::new();
        for glob in excluded.into_iter().flat_map(|pattern| pattern.globs(expansion)) {
            patterns.add(glob);
        }
        Hidden { project: expansion.project, patterns: patterns.build().ok() }
    }

    pub fn has(&self, path: &Path) -> bool {
        let Ok(inside) = path.strip_prefix(self.project) else { return false };
        let mut parts = inside.ancestors().filter(|part| !part.as_os_str().is_empty());
        parts.any(|part| self.patterns.as_ref().is_none_or(|patterns| patterns.is_match(part)))
    }
}
