//! Which files in a git folder make the host's git run a program, or say where to find such files.

use std::path::{Component, Path, PathBuf};

use super::Name;

/// Where a folder is, as git sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Zone {
    /// Anywhere else. With a `HEAD`, it is a bare repository.
    #[default]
    Outside,
    /// A `.git`.
    Top,
    /// Below `modules` or `worktrees`. A name there may have several parts, so each folder may be a git folder.
    Nested,
    /// `refs` among those.
    NestedRefs,
    Hooks,
    Rebase,
    Objects,
    ObjectsInfo,
    /// All in it defines remotes.
    Remotes,
    /// Refs and their logs. A branch may have any name, and a remote has a `HEAD`.
    Refs,
}

/// A file that tells git what to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Control {
    Config,
    /// A `.git` that is a file.
    GitFile,
    CommonDir,
    /// The way back from `.git/worktrees/NAME` to its checkout.
    GitDir,
    /// What makes a folder outside of `.git` a repository.
    Head,
    /// The steps of a rebase.
    Todo,
    /// What names the merge strategy of a rebase or a cherry-pick, which with a `/` is any program.
    Strategy,
    /// A branch, or the config of a repository that was made among the branches.
    Ref,
    Other,
}

/// What a name means to git.
#[derive(Default)]
pub(super) struct Meaning {
    pub file: Option<Control>,
    pub inside: Zone,
    /// A link of this name would lead git past the guard.
    pub is_passage: bool,
}

impl Zone {
    /// `has_head` says whether the folder holds a `HEAD`. The agent can make it so and undo that, so it only ever holds
    /// more.
    pub(super) fn meaning(self, name: &Name, has_head: &dyn Fn() -> bool) -> Meaning {
        let file = |control| Meaning { file: Some(control), inside: self.otherwise(), is_passage: true };
        let folder = |inside| Meaning { file: None, inside, is_passage: true };
        let other = Meaning { inside: self.otherwise(), ..Meaning::default() };
        if name.is(".git") {
            return Meaning { file: Some(Control::GitFile), inside: Self::Top, is_passage: true };
        }
        match self {
            Self::Top if name.is("refs") || name.is("logs") => folder(Self::Refs),
            Self::Top if name.is("modules") || name.is("worktrees") => folder(Self::Nested),
            Self::Top => self.in_git_folder(name).unwrap_or(other),
            Self::NestedRefs if ["heads", "tags", "remotes"].iter().any(|it| name.is(it)) => folder(Self::Refs),
            Self::Nested | Self::NestedRefs if name.is("refs") => folder(Self::NestedRefs),
            Self::Nested | Self::NestedRefs => match self.in_git_folder(name) {
                Some(it) if it.inside == Self::Hooks || it.file.is_some() => it,
                _ if name.is("git-rebase-todo") => file(Control::Todo),
                _ if name.is("strategy") || name.is("opts") => file(Control::Strategy),
                _ if name.is("alternates") => file(Control::Other),
                // Whatever its name, it may be a submodule.
                _ => folder(Self::Nested),
            },
            Self::Refs if name.is("config") => file(Control::Ref),
            Self::Refs if name.is("commondir") => file(Control::Other),
            Self::Refs => other,
            Self::Hooks if name.exact.as_encoded_bytes().ends_with(b".sample") => Meaning { inside: self, ..other },
            Self::Hooks | Self::Remotes => Meaning { inside: self, ..file(Control::Other) },
            Self::Rebase if name.is("git-rebase-todo") => file(Control::Todo),
            Self::Rebase if name.is("strategy") || name.is("opts") => file(Control::Strategy),
            Self::Objects if name.is("info") => folder(Self::ObjectsInfo),
            // With it the host's git reads, and may copy into this one, the objects of any other repository.
            Self::ObjectsInfo if name.is("alternates") => file(Control::Other),
            _ if name.is("HEAD") => file(Control::Head),
            _ => self.in_git_folder(name).filter(|_| has_head()).unwrap_or(other),
        }
    }

    fn otherwise(self) -> Self {
        match self {
            Self::Nested | Self::NestedRefs => Self::Nested,
            Self::Refs => Self::Refs,
            _ => Self::Outside,
        }
    }

    fn in_git_folder(self, name: &Name) -> Option<Meaning> {
        const FILES: [(&str, Control); 4] = [
            ("config", Control::Config),
            ("config.worktree", Control::Config),
            ("commondir", Control::CommonDir),
            ("gitdir", Control::GitDir),
        ];
        const FOLDERS: [(&str, Zone); 6] = [
            ("sequencer", Zone::Rebase),
            ("hooks", Zone::Hooks),
            ("rebase-merge", Zone::Rebase),
            ("objects", Zone::Objects),
            ("remotes", Zone::Remotes),
            ("branches", Zone::Remotes),
        ];
        let file = FILES.iter().find(|it| name.is(it.0)).map(|it| (Some(it.1), self.otherwise()));
        let folder = || FOLDERS.iter().find(|it| name.is(it.0)).map(|it| (None, it.1));
        file.or_else(folder).map(|(file, inside)| Meaning { file, inside, is_passage: true })
    }
}

/// Whether a file among the refs would say nothing as a config, as that of a branch with this name does not.
pub fn is_no_config(bytes: &[u8]) -> bool {
    !bytes.contains(&b'[')
}

/// Whether none of the steps of a rebase is a command.
pub fn runs_nothing(todo: &str) -> bool {
    const STEPS: &str =
        "pick p reword r edit e squash s fixup f break b drop d label l reset t merge m update-ref u noop";
    let mut steps = todo.split('\n').filter_map(|line| line.split_ascii_whitespace().next());
    steps.all(|step| step.starts_with('#') || STEPS.split(' ').any(|it| it == step))
}

/// Where a one-line file of git's at `file` leads, if that is sure without asking the disk.
pub fn pointer(file: &Path, bytes: &[u8], prefix: &str) -> Option<PathBuf> {
    let text = str::from_utf8(bytes).ok()?.strip_prefix(prefix)?.strip_suffix('\n')?;
    if text.is_empty() || text.trim() != text || text.contains(char::is_control) {
        return None;
    }
    let (mut path, mut has_descended) = (file.parent()?.to_owned(), false);
    for part in Path::new(text).components() {
        match part {
            // After a name, which may become a link, it leads anywhere.
            Component::ParentDir if has_descended || !path.pop() => return None,
            Component::ParentDir | Component::CurDir => {}
            _ => {
                has_descended = true;
                path.push(part);
            }
        }
    }
    Some(path)
}

/// Whether a folder with a `HEAD` of these bytes is a repository to git.
pub fn is_head(bytes: &[u8]) -> bool {
    bytes.starts_with(b"ref:") || bytes.get(..40).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit))
}
