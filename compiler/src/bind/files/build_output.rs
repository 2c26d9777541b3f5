//! Finds the folders whose old bytes are not worth saving: those with a usual name that git ignores and tracks nothing in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::machine::Git;
use crate::diagnostic::Diagnostics;
use crate::view::known::BULK;
use crate::view::{Mark, Root};

/// Stands for any folder below the root.
const ANYWHERE: &str = "hole-any-folder";

/// `tops` are the repositories in `root`, and `bulk` its folders with such a name. Gives the repositories in those that
/// an index names.
pub(super) fn find(
    git: &dyn Git,
    root: &mut Root,
    tops: &BTreeSet<&Path>,
    bulk: &BTreeSet<&Path>,
    marks: &mut BTreeSet<(PathBuf, Mark)>,
) -> Result<Vec<PathBuf>, Diagnostics> {
    let [at_root, anywhere] = [root.path.clone(), root.path.join(ANYWHERE)].map(|it| BULK.map(|name| it.join(name)));
    let asked: BTreeSet<&Path> =
        at_root.iter().chain(&anywhere).map(PathBuf::as_path).chain(bulk.iter().copied()).collect();
    let by_top = asked.iter().copied().into_group_map_by(|path| path.ancestors().skip(1).find(|it| tops.contains(it)));
    let (mut ignored, mut repositories) = (BTreeSet::new(), Vec::new());
    for (top, folders) in by_top.into_iter().sorted() {
        let top = top.unwrap_or(&root.path);
        ignored.extend(git.ignored(top, &folders)?);
        for (path, is_repository) in
            git.tracked(top, &folders.into_iter().filter(|it| bulk.contains(it)).collect_vec())?
        {
            path.ancestors().for_each(|folder| _ = ignored.remove(folder));
            repositories.extend(is_repository.then_some(path));
        }
    }
    let names = BULK.into_iter().zip(&anywhere).filter(|(_, path)| ignored.contains(*path));
    root.build_names = names.map(|(name, _)| name.to_owned()).collect();
    for path in at_root.iter().map(PathBuf::as_path).chain(bulk.iter().copied()) {
        let is_output = ignored.contains(path) && BULK.iter().any(|name| path.ends_with(name));
        if is_output != root.build_names.iter().any(|name| path.ends_with(name)) || (!is_output && bulk.contains(path))
        {
            marks.insert((path.to_owned(), if is_output { Mark::BuildOutput } else { Mark::Source }));
        }
    }
    Ok(repositories)
}
