//! Commits and the index are not held, so the host's own git can still bring a held file out of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::view::{Guard, Name, Rules};

use super::changes::{Changes, git_folder};
use super::host_git::HostGit;

/// The paths that would be held, and of which the run has staged or committed a version that the host's file is not.
pub fn find(changes: &Changes) -> Result<BTreeSet<PathBuf>> {
    let Changes { archive, run, record } = changes;
    let touched = changes
        .on_host()
        .filter(|(path, _)| path.ends_with("index") || path.ends_with("HEAD") || path.iter().any(|it| it == "refs"));
    let folders: BTreeSet<_> = touched.filter_map(|(path, _)| git_folder(&path).map(Path::to_owned)).collect();
    let Some(git) = HostGit::find(&archive.project).filter(|_| !folders.is_empty()) else { return Ok(BTreeSet::new()) };
    let (rules, mut carried) = (Rules::new(&run.policy)?, BTreeSet::new());
    for (folder, top) in folders.iter().filter_map(|it| Some((it, it.parent()?))) {
        let index = git.index(folder, None)?;
        let before = match record.entries.get(&archive.store.key(&folder.join("index"))).map(|it| it.before.bytes) {
            Some(Some(bytes)) => git.index(folder, Some(&archive.locate(&record.bytes(bytes))))?,
            Some(None) => Vec::new(),
            None => index.clone(),
        };
        let head = git.output(top, &["ls-tree".as_ref(), "-rz".as_ref(), "HEAD".as_ref()], None)?;
        let known: BTreeSet<_> = entries(&before, 1).collect();
        let new: BTreeSet<_> = entries(&index, 1).chain(entries(&head, 2)).filter(|it| !known.contains(it)).collect();

        let then =
            top.strip_prefix(&archive.project).map_or(top.to_owned(), |it| run.project.iter().chain(it).collect());
        let mut places = BTreeMap::new();
        for (path, id) in new {
            let Some((parent, name)) = path.parent().zip(path.file_name()) else { continue };
            let place = places
                .entry(parent)
                .or_insert_with(|| rules.place(&then.iter().chain(parent).collect::<PathBuf>(), &|_| false));
            let is_on_host = || {
                let is_file = top.join(path).symlink_metadata().is_ok_and(|it| it.is_file());
                let words = ["hash-object".as_ref(), "--no-filters".as_ref(), "--".as_ref(), path.as_os_str()];
                is_file && git.output(top, &words, None).is_ok_and(|it| it.trim_ascii() == id)
            };
            if rules.judge(place, &Name::new(name, &|| true), &|| false).file != Guard::Open && !is_on_host() {
                carried.insert(top.join(path));
            }
        }
    }
    Ok(carried)
}

/// Each path of a listing of git's, with the object's id, which is that word of the line.
fn entries(listing: &[u8], word: usize) -> impl Iterator<Item = (&Path, &[u8])> {
    listing.split(|it| *it == 0).filter_map(move |line| {
        let (about, path) = line.split_at(line.iter().position(|it| *it == b'\t')?);
        Some((Path::new(OsStr::from_bytes(&path[1..])), about.split(|it| *it == b' ').nth(word)?))
    })
}
