//! A private workspace's branch and how many files differ from its start, as its sandbox last told them.
//!
//! Asking takes a command in the sandbox. A stopped one cannot answer, and `list` cannot wait for fifty.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Record;
use crate::instance::Instance;
use crate::store::{self, Stored};

/// The agent can make a command in its container hang.
const ANSWERS_WITHIN: Duration = Duration::from_secs(5);
const LONGEST_BRANCH: usize = 255;
/// It works on a copy of the index, so that it takes no lock from the agent.
const SCRIPT: &str = r#"
    echo "on $(git symbolic-ref --short HEAD)"
    set -eo pipefail
    own=$(git rev-parse --git-path index) copy=$(mktemp -d)
    trap 'rm -rf "$copy"' EXIT
    [[ ! -e $own ]] || cp -p "$own" "$copy/index"
    export GIT_INDEX_FILE=$copy/index HOLE_GIT_PLAIN=1
    git read-tree --reset -i "$1"
    git update-index -q --refresh || true
    count=$({ git diff-files --name-only && git ls-files --others --exclude-standard; } | wc -l)
    echo "$count""#;

#[derive(Default, Serialize, Deserialize)]
pub struct Glance {
    pub branch: Option<String>,
    pub changed: Option<usize>,
}

impl Stored for Glance {
    const WHAT: &'static str = "last look at the workspace";
    const REPAIR: &'static str = "delete that file";
}

fn path(instance: &Instance, is_outdated: bool) -> PathBuf {
    instance.folder().join(if is_outdated { "glance-outdated.json" } else { "glance.json" })
}

impl Glance {
    /// Unless it `must_be_new`, the last one serves until it is outdated.
    pub fn of(instance: &Instance, must_be_new: bool) -> Self {
        let stored = |is_outdated| Self::load(&path(instance, is_outdated)).ok().flatten();
        let current = stored(false).filter(|_| !must_be_new);
        current.or_else(|| Self::take(instance)).or_else(|| stored(false)).or_else(|| stored(true)).unwrap_or_default()
    }

    /// Asks the sandbox, if it runs and has a workspace of its own.
    pub fn take(instance: &Instance) -> Option<Self> {
        let record = Record::load(&Record::path(&instance.folder())).ok()?.filter(|_| instance.is_running())?;
        let script = format!("({SCRIPT}) 2>/dev/null; true");
        let command =
            instance.as_user(&["bash", "-c", &script, "-", record.start.as_deref().unwrap_or("HEAD")]).ok()?;
        let answer = instance.engine.output(&command, Some(ANSWERS_WITHIN)).ok()?;
        let mut lines = answer.lines();
        let branch = lines.next()?.strip_prefix("on ").filter(|name| !name.is_empty());
        let branch = branch.map(|name| name.chars().take(LONGEST_BRANCH).collect());
        let glance = Self { branch, changed: lines.next().and_then(|count| count.parse().ok()) };
        glance.keep(instance);
        Some(glance)
    }

    /// Takes up what a whole reading has counted, which a stopped sandbox also gives.
    pub(super) fn note_count(instance: &Instance, count: usize) {
        let current = Self::load(&path(instance, false)).ok().flatten();
        if let Some(last) = current.or_else(|| (!instance.is_running()).then(Self::default)) {
            Self { changed: Some(count), ..last }.keep(instance);
        }
    }

    fn keep(&self, instance: &Instance) -> Option<()> {
        store::write_if_in_use(&path(instance, false), self.to_bytes().ok()?).ok()
    }

    /// After a command that may have changed the workspace.
    pub fn outdate(instance: &Instance) {
        let _ = fs::rename(path(instance, false), path(instance, true));
    }
}
