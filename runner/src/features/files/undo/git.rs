//! A repository's refs, HEAD and index go back together or not at all, and it loses no object.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hole_guard::files::Kind;

use super::super::changes::{Changes, git_folder, is_git_state};
use super::super::host_git::HostGit;
use super::{Step, Undo};

/// Any git that looks at the files may write the index again, and it still says the same.
pub(super) fn is_same_index(changes: &Changes, step: &Step) -> bool {
    says_the_same(changes, step, &changes.archive.locate(&changes.record.result(step.entry)))
}

fn says_the_same(changes: &Changes, step: &Step, other: &Path) -> bool {
    let Some(folder) = step.path.parent().filter(|_| step.path.ends_with("index") && step.now.is_some()) else {
        return false;
    };
    let git = HostGit::find(&changes.archive.project).filter(|_| other.exists());
    git.and_then(|git| git.index(folder, None).ok().zip(git.index(folder, Some(other)).ok()))
        .is_some_and(|(now, other)| now == other)
}

/// The same for the run's own git: an index that says what it said before needs no undoing.
pub(super) fn is_only_refreshed(changes: &Changes, step: &Step) -> bool {
    let old = step.entry.before.bytes.map(|bytes| changes.archive.locate(&changes.record.bytes(bytes)));
    old.is_some_and(|old| says_the_same(changes, step, &old))
}

pub(super) fn keep_whole(undo: &mut Undo) {
    let archive = undo.changes.archive;
    let folders: BTreeSet<PathBuf> =
        undo.steps.iter().filter(|it| !it.is_held).filter_map(|it| git_folder(&it.path)).map(Path::to_owned).collect();
    for folder in &folders {
        let inside = |path: &Path| path.strip_prefix(folder).ok().map(Path::to_owned);
        let entry = |path: &Path| undo.changes.record.entries.get(&archive.store.key(path));
        let began = undo
            .steps
            .iter()
            .filter(|it| inside(&it.path).is_some_and(|it| is_git_state(&folder.join(it))))
            .map(|it| it.entry.before.at)
            .min();
        // A commit or a switch of someone else's need not touch any file that the run did.
        let has_moved = ["HEAD", "logs/HEAD", "packed-refs"].map(|name| folder.join(name)).iter().any(|path| {
            let now = archive.on_host(path).stat().ok().flatten();
            entry(path).map_or_else(
                || now.zip(began).is_some_and(|(now, began)| now.modified > began),
                |_| undo.spared.contains_key(path),
            )
        });
        let is_spared =
            has_moved || undo.spared.keys().any(|path| inside(path).is_some_and(|it| is_git_state(&folder.join(it))));
        let is_new = entry(folder).is_some_and(|it| it.before.stamp.kind() != Some(Kind::Folder));
        let is_object = |inside: &Path| inside.iter().any(|it| it == "objects") && !is_git_state(&folder.join(inside));
        undo.steps.retain(|step| match inside(&step.path).filter(|_| !step.is_held) {
            Some(inside) if is_object(&inside) => step.was().is_some() || (is_new && !is_spared),
            Some(_) => !is_spared,
            None => true,
        });
        if is_spared {
            undo.spared.retain(|path, _| !path.starts_with(folder));
            undo.spared.insert(folder.clone(), "its refs, HEAD or index were changed after the run");
        }
    }
}
