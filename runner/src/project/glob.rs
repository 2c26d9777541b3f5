//! Finds the scripts that a hook's glob matches.

use std::io;
use std::path::{Path, PathBuf};

use hole_compiler::value::Pattern;
use walkdir::WalkDir;

/// A project's glob is resolved before the user has agreed to anything, so `/**/x` must not walk the whole disk.
const MOST_VISITED: usize = 200_000;

/// The files that match, in the order of their paths' bytes. As in a shell, a wildcard skips names that start with a
/// dot, and `**` follows no links.
pub fn matches(pattern: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(places(pattern)?.into_iter().filter(|path| path.exists() && !path.is_dir()).collect())
}

/// Also folders, and paths whose end is spelled out and need not exist.
pub(super) fn places(pattern: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = vec![PathBuf::new()];
    let mut visited = 0;
    let mut parts = pattern.iter().map(|part| part.to_string_lossy()).peekable();
    while let Some(part) = parts.next() {
        let is_deep = part == "**";
        let is_wild = part.contains(['*', '?', '[', '\\']);
        let matcher = Pattern::glob(&part).ok().filter(|_| is_wild).map(|glob| glob.compile_matcher());
        let mut next = Vec::new();
        for folder in found {
            visited += 1;
            let Some(matcher) = &matcher else {
                next.push(folder.join(&*part));
                continue;
            };
            let walk = WalkDir::new(folder).max_depth(if is_deep { usize::MAX } else { 1 });
            let visible = walk.into_iter().filter_entry(|entry| {
                entry.depth() == 0 || part.starts_with('.') || !entry.file_name().as_encoded_bytes().starts_with(b".")
            });
            for entry in visible.flatten() {
                visited += 1;
                if visited > MOST_VISITED {
                    return Err(io::Error::other(format!("the glob looks at more than {MOST_VISITED} files")));
                }
                let wanted = match is_deep {
                    true => parts.peek().is_none() || entry.depth() == 0 || entry.file_type().is_dir(),
                    false => entry.depth() == 1 && matcher.is_match(entry.file_name()),
                };
                next.extend(wanted.then(|| entry.into_path()));
            }
        }
        next.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        next.dedup();
        found = next;
    }
    Ok(found)
}
