//! The file view, and the scripts for mounts and git. The mounts themselves depend on the machine, so `bind` makes them.

use super::Draft;
use crate::model::Sandbox;
use crate::settings::Workspace;
use crate::spec::{Container, VIEW};

pub(crate) fn emit(Sandbox { mounts, workspace, .. }: &Sandbox, draft: &mut Draft) {
    draft.copy_template("mounts/prepare.sh", "agent/runtime/prepare.d/10-mounts.sh");
    draft.copy_template("git/prepare.sh", "agent/runtime/prepare.d/15-git.sh");
    draft.copy_template("git/git", "agent/runtime/git");
    draft.copy_template("git/filter", "agent/runtime/git-filter");
    draft.copy_template("git/hook", "agent/runtime/git-hook");
    let has_mounts = *workspace == Workspace::Mounted || !mounts.libraries.is_empty() || !mounts.includes.is_empty();
    if has_mounts && mounts.direct.is_none() {
        draft.add_container(VIEW, Container::view());
    }
}
