//! How many files each of many sandboxes has changed.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::archive::{Archive, Run};
use super::changes::{Changes, git_folder};
use crate::instance::Instance;
use crate::store::Home;

/// The runs of one project, read once.
pub struct Tally {
    archive: Archive,
    last_runs: BTreeMap<String, Run>,
}

impl Tally {
    pub fn of(home: &Home, project: &Path) -> Result<Option<Self>> {
        Ok(Archive::find(home, project)?.map(|archive| Self {
            last_runs: archive.runs().into_iter().map(|run| (run.by.clone(), run)).collect(),
            archive,
        }))
    }

    /// Of the host's files, since the sandbox's last start. `None` if no view has noted that.
    pub fn changed_by(&self, instance: &Instance) -> Option<usize> {
        let run = self.last_runs.get(instance.id()).filter(|run| run.started >= instance.record.started)?;
        let changes = Changes::of(&self.archive, Some(run).filter(|run| run.could_write() && !run.is_direct)?).ok()?;
        Some(changes.list().iter().filter(|change| git_folder(&change.path).is_none()).count())
    }
}
