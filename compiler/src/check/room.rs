//! A report's size follows one bundle: once it is full, the details of further bundles are only counted.

use crate::review::diff::{Change, FileChange};

const BYTES: usize = 4 << 20;
/// About what a change takes in memory, besides its words.
const CHANGE_BYTES: usize = 512;

pub struct Room {
    for_changes: usize,
    for_files: usize,
}

impl Default for Room {
    fn default() -> Self {
        Self { for_changes: BYTES, for_files: BYTES }
    }
}

impl Room {
    /// Keeps all of the changes while there is any room, and else none. Gives how many it dropped.
    pub fn fit<T>(&mut self, changes: &mut Vec<T>, change: fn(&T) -> &Change) -> usize {
        if self.for_changes == 0 {
            return std::mem::take(changes).len();
        }
        changes.shrink_to_fit();
        let statements = changes.iter().map(change).flat_map(|change| change.before.iter().chain(&change.after));
        self.for_changes = self.for_changes.saturating_sub(statements.map(|it| CHANGE_BYTES + it.words.len()).sum());
        0
    }

    pub fn fit_files(&mut self, files: impl FnOnce() -> Vec<FileChange>) -> Option<Vec<FileChange>> {
        let files = (self.for_files > 0).then(files)?;
        self.for_files = self.for_files.saturating_sub(files.iter().map(|file| file.text.len()).sum());
        Some(files)
    }
}
