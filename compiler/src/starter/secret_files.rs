//! Which of the files that look like secrets to hide.

use itertools::Itertools;

/// A file that looks like a secret.
pub struct SecretFile {
    pub pattern: &'static str,
    /// From the project's root.
    pub path: String,
    /// The last commit has these very bytes.
    pub is_committed: bool,
}

/// A committed one is most often a fixture, without which tests fail. Hiding it would gain nothing, since the history
/// has it. No pattern can leave a file out, so its fellows are named one by one.
pub(super) fn patterns(files: &[SecretFile]) -> Vec<String> {
    let spared = files.iter().filter(|it| it.is_committed).map(|it| it.pattern).unique().collect_vec();
    let hidden = files.iter().filter(|it| !it.is_committed);
    hidden.map(|it| if spared.contains(&it.pattern) { literal(&it.path) } else { it.pattern.into() }).unique().collect()
}

fn literal(path: &str) -> String {
    let is_plain = |it: char| it.is_alphanumeric() || "/._-".contains(it);
    path.chars()
        .map(|it| {
            if is_plain(it) {
                it
            } else if it.is_ascii() {
                '?'
            } else {
                '*'
            }
        })
        .collect()
}

pub(super) fn note(files: &[SecretFile]) -> Option<String> {
    const NAMED: usize = 5;
    let committed = files.iter().filter(|it| it.is_committed).map(|it| &it.path).unique().collect_vec();
    let more = if committed.len() > NAMED { format!(" and {} more", committed.len() - NAMED) } else { String::new() };
    let names = committed.iter().take(NAMED).join(", ");
    (!committed.is_empty()).then(|| {
        format!("not hidden, since they are committed, so tests may need them and the history shows them anyway: {names}{more}")
    })
}
