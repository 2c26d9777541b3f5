//! Finds what a repository's settings and links make the host's git run, and the checkouts that belong together.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Checkout, Disk, Kind, LARGEST_FILE, Machine, Resolved};
use crate::diagnostic::Diagnostics;

const REDIRECTING_KEYS: &str = r"^(core\.(hookspath|worktree)|include\.path|includeif\..*\.path)$";

/// Where a one-line file of git's points.
fn pointer(disk: &dyn Disk, file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = String::from_utf8(disk.read(file, LARGEST_FILE).ok()?).ok()?;
    let path = file.parent()?.join(text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n']));
    // Its last name stays, since a link there would point anywhere.
    let real = || Some(disk.real(path.parent()?).ok()?.join(path.file_name()?));
    real().or(Some(path.clone()))
}

/// The checkout that `admin`, a folder in `.git/worktrees`, is for. The agent can write either pointer,
/// but not one in a folder that it was never given, so only a pair that agrees counts.
fn linked_checkout(disk: &dyn Disk, admin: &Path) -> Option<PathBuf> {
    let dot_git = pointer(disk, &admin.join("gitdir"), "").filter(|it| it.ends_with(".git"))?;
    (disk.is_real(admin) && pointer(disk, &dot_git, "gitdir: ")? == admin)
        .then(|| dot_git.parent().map(Path::to_owned))?
}

pub fn checkout(disk: &dyn Disk, project: &Path) -> Checkout {
    let dot_git = project.join(".git");
    if disk.is_real(&dot_git) && disk.is_folder(&dot_git) {
        let linked: BTreeSet<_> =
            disk.children(&dot_git.join("worktrees")).iter().filter_map(|it| linked_checkout(disk, it)).collect();
        return Checkout::Main { linked: linked.into_iter().collect() };
    }
    let main = || {
        let admin = pointer(disk, &dot_git, "gitdir: ")
            .filter(|admin| linked_checkout(disk, admin).as_deref() == Some(project))?;
        let common = admin.parent().filter(|it| it.ends_with("worktrees"))?.parent()?;
        Some(if common.ends_with(".git") { common.parent()? } else { common }.to_owned())
    };
    let apart = || {
        let repository = disk.real(&pointer(disk, &dot_git, "gitdir: ")?).ok()?;
        (disk.is_file(&repository.join("HEAD")) && disk.is_folder(&repository.join("objects"))).then_some(repository)
    };
    let top = || project.ancestors().find(|it| disk.entry(&it.join(".git")).is_some()).filter(|it| *it != project);
    (main().map(|main| Checkout::Linked { main }))
        .or_else(|| apart().map(|repository| Checkout::Apart { repository }))
        .or_else(|| top().map(|top| Checkout::Inside { top: top.to_owned() }))
        .unwrap_or_default()
}

/// The repositories in the folders that the agent can write. Nothing outside these folders is read.
pub(super) struct Repositories<'a> {
    machine: Machine<'a>,
    writable: &'a [&'a Path],
    /// The user's own `core.hooksPath`, which may be relative to each repository.
    shared_hooks: &'a [String],
    seen: BTreeSet<PathBuf>,
    /// What git obeys, in places where the view would not expect it. Some do not exist yet.
    pub run_by_host: BTreeSet<PathBuf>,
    pub worktrees: BTreeSet<PathBuf>,
}

impl<'a> Repositories<'a> {
    pub fn new(machine: Machine<'a>, writable: &'a [&'a Path], shared_hooks: &'a [String]) -> Self {
        let [seen, run_by_host, worktrees] = Default::default();
        Self { machine, writable, shared_hooks, seen, run_by_host, worktrees }
    }

    /// Takes a `.git`, or the `HEAD` of what may be a bare repository.
    pub fn add(&mut self, marker: &Path) -> Result<(), Diagnostics> {
        let disk = self.machine.disk;
        let Some(folder) = marker.parent() else { return Ok(()) };
        if marker.ends_with("HEAD") {
            let is_bare = ["objects", "refs"].iter().all(|name| disk.is_folder(&folder.join(name)));
            return if is_bare { self.git_folder(folder, folder) } else { Ok(()) };
        }
        if !marker.ends_with(".git") {
            return Ok(());
        }
        let git_folder = match self.inside(marker) {
            Some((real, Kind::Folder)) => Some(real),
            Some((real, Kind::File)) => {
                self.follow(marker);
                pointer(disk, &real, "gitdir: ").and_then(|path| self.inside(&path)).map(|(real, _)| real)
            }
            None => None,
        };
        git_folder.map_or(Ok(()), |git_folder| self.git_folder(&git_folder, folder))
    }

    /// For a path that the view holds by its name, but which may be a link.
    fn follow(&mut self, path: &Path) {
        if self.machine.disk.link(path).is_some() {
            self.hold(path);
        }
    }

    fn hold(&mut self, path: &Path) {
        self.run_by_host.extend(self.machine.disk.way_of(path, self.writable));
    }

    fn inside(&self, path: &Path) -> Option<(PathBuf, Kind)> {
        match self.machine.disk.resolve(path, self.writable) {
            Resolved::Inside(real, kind) => Some((real, kind)),
            _ => None,
        }
    }

    /// `top` is where git runs this repository's hooks.
    fn git_folder(&mut self, folder: &Path, top: &Path) -> Result<(), Diagnostics> {
        let disk = self.machine.disk;
        let common = pointer(disk, &folder.join("commondir"), "").and_then(|path| disk.real(&path).ok());
        let common = common.filter(|it| self.writable.iter().any(|root| it.starts_with(root)));
        let mut hooks = self.shared_hooks.to_vec();
        let (mut tops, mut read) = (vec![top.to_owned()], BTreeSet::new());
        let mut configs = vec![common.as_deref().unwrap_or(folder).join("config"), folder.join("config.worktree")];
        while let Some(config) = configs.pop() {
            self.follow(&config);
            let Some((real, _)) = self.inside(&config).filter(|(real, _)| read.insert(real.clone())) else { continue };
            for (key, value) in self.redirections(&real)? {
                match key.as_str() {
                    "core.hookspath" => hooks.push(value),
                    "core.worktree" => tops.extend(disk.real(&folder.join(value))),
                    _ => {
                        let included = self.path(config.parent().unwrap_or(folder), &value);
                        self.hold(&included);
                        configs.push(included);
                    }
                }
            }
        }
        for (top, path) in itertools::iproduct!(&tops, &hooks) {
            let hooks = self.path(top, path);
            self.hold(&hooks);
            self.hooks(&hooks);
        }

        if !self.seen.insert(folder.to_owned()) {
            return Ok(());
        }
        self.follow(&folder.join("hooks"));
        self.hooks(&folder.join("hooks"));
        for admin in self.folders_in(&folder.join("worktrees")) {
            let checkout = pointer(disk, &admin.join("gitdir"), "").and_then(|it| it.parent().map(Path::to_owned));
            self.git_folder(&admin, checkout.as_deref().unwrap_or(&admin))?;
            self.worktrees.extend(checkout);
        }
        // A submodule's name may have several parts.
        let mut modules = self.folders_in(&folder.join("modules"));
        while let Some(module) = modules.pop() {
            if disk.is_file(&module.join("HEAD")) {
                self.git_folder(&module, &module)?;
            } else {
                modules.extend(self.folders_in(&module));
            }
        }
        Ok(())
    }

    /// The folders in `folder` that no link leads to.
    fn folders_in(&self, folder: &Path) -> Vec<PathBuf> {
        let disk = self.machine.disk;
        let entries = if disk.link(folder).is_some() { Vec::new() } else { disk.children(folder) };
        entries.into_iter().filter(|path| disk.link(path).is_none() && disk.is_folder(path)).collect()
    }

    /// A hook is often a link to a script in the working tree.
    fn hooks(&mut self, folder: &Path) {
        if let Some((real, Kind::Folder)) = self.inside(folder) {
            self.machine.disk.children(&real).iter().for_each(|hook| self.follow(hook));
        }
    }

    fn path(&self, base: &Path, value: &str) -> PathBuf {
        value.strip_prefix("~/").map_or_else(|| base.join(value), |rest| self.machine.home.join(rest))
    }

    fn redirections(&self, config: &Path) -> Result<Vec<(String, String)>, Diagnostics> {
        let Ok(bytes) = self.machine.disk.read(config, LARGEST_FILE) else { return Ok(Vec::new()) };
        // Most have none, which spares running git.
        let text = String::from_utf8_lossy(&bytes).to_lowercase();
        let may_have = text.contains("path") || text.contains("worktree") || bytes.len() as u64 == LARGEST_FILE;
        self.machine.git.filter(|_| may_have).map_or(Ok(Vec::new()), |git| git.settings_in(config, REDIRECTING_KEYS))
    }
}
