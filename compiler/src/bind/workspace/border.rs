//! Which files may pass between the project and a private workspace. The rules are those of a mounted project.

use std::path::{Component, Path, PathBuf};

use crate::diagnostic::Diagnostic;
use crate::model::Sandbox;
use crate::settings::Workspace;
use crate::view::{Guard, Mark, Name, Policy, Rules};

/// The stricter is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Passage {
    Free,
    /// The host may run it, so the user must have seen all of it.
    Shown,
    /// The host's does not leave and is not replaced. One that the host lacks is shown.
    Hidden,
    Protected,
    /// It lies in a hidden folder, in a `.git` or in hole's home, and passes in neither direction.
    Closed,
}

pub struct Border {
    project: PathBuf,
    hole_home: PathBuf,
    /// Each with whether it lets the agent write the project at all. All of them hold.
    rules: Vec<(Rules, bool)>,
}

impl Border {
    /// The sandbox whose survey gives a policy for `add`.
    pub fn as_if_mounted(sandbox: &Sandbox) -> Sandbox {
        let mut sandbox = Sandbox { workspace: Workspace::Mounted, ..sandbox.clone() };
        let mounts = &mut sandbox.mounts;
        (mounts.includes, mounts.libraries, mounts.worktrees, mounts.direct) = Default::default();
        sandbox
    }

    pub fn new(project: &Path, hole_home: &Path) -> Self {
        Self { project: project.to_owned(), hole_home: hole_home.to_owned(), rules: Vec::new() }
    }

    pub fn add(&mut self, mut policy: Policy) -> Result<(), Diagnostic> {
        // Trust asks about what the project's settings grant, but not about a pattern that they drop.
        policy.marks.retain(|it| it.mark != Mark::Own);
        let is_writable = policy.roots.iter().any(|it| it.path == self.project && it.is_guarded);
        self.rules.push((Rules::new(&policy)?, is_writable));
        Ok(())
    }

    /// Whether a file of the host's must stay out of the workspace.
    pub fn hides(&self, path: &Path) -> bool {
        self.verdicts(path, false, &|_| false).any(|it| matches!(it, Passage::Hidden | Passage::Closed))
    }

    /// `path` counts from the project's root, and `has_head` says whether such a folder holds a `HEAD`.
    pub fn judge(&self, path: &Path, is_link: bool, has_head: &dyn Fn(&Path) -> bool) -> Passage {
        // Whatever later writes to a link's name writes where the agent chose.
        let least = if is_link { Passage::Shown } else { Passage::Free };
        let read_only = self.rules.iter().any(|(_, is_writable)| !is_writable).then_some(Passage::Protected);
        self.verdicts(path, is_link, has_head).chain(read_only).fold(least, Passage::max)
    }

    /// Every spelling of a name counts, since the work may be carried to another file system.
    fn verdicts(&self, path: &Path, is_link: bool, has_head: &dyn Fn(&Path) -> bool) -> impl Iterator<Item = Passage> {
        let name = |name| Name::new(name, &|| true);
        let is_plain = |part| matches!(part, Component::Normal(it) if !name(it).may_be_git());
        let is_closed = !path.components().all(is_plain) || self.project.join(path).starts_with(&self.hole_home);
        let by_rules = self.rules.iter().map(move |(rules, _)| {
            let (mut place, mut folder) = (rules.place(&self.project, &|_| false), PathBuf::new());
            for part in path.parent().unwrap_or(path) {
                if rules.judge(&place, &name(part), &|| false).folder == Guard::Hidden {
                    return Passage::Closed;
                }
                place = rules.enter(&place, &name(part), &|| has_head(&folder));
                folder.push(part);
            }
            let verdicts = rules.judge(&place, &name(path.file_name().unwrap_or_default()), &|| has_head(&folder));
            match if is_link { verdicts.link } else { verdicts.file } {
                Guard::Open => Passage::Free,
                Guard::Held(_) => Passage::Shown,
                Guard::Hidden => Passage::Hidden,
                Guard::Protected => Passage::Protected,
            }
        });
        by_rules.chain(is_closed.then_some(Passage::Closed))
    }
}
