//! Which project, run and files `changes`, `accept` and `undo` are about.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;

use crate::features::files::archive::{Archive, Run};
use crate::features::workspace;
use crate::instance::{Instance, registry};
use crate::store::Home;
use crate::{host, ui};

#[derive(clap::Args)]
pub struct Target {
    /// A sandbox's name or id, or a project
    #[arg(value_name = "NAME|PATH", default_value = ".")]
    sandbox: String,
}

#[derive(clap::Args)]
pub struct Choice {
    /// Only this file, or what is in this folder (repeatable)
    #[arg(long, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub struct Subject {
    pub archive: Archive,
    /// The sandbox that was named.
    sandbox: Option<String>,
}

impl Target {
    /// The sandbox that is named, if it has a workspace of its own.
    pub fn private_workspace(&self) -> Result<Option<Instance>> {
        Ok(registry::find(&Home::locate()?, &self.sandbox).ok().filter(workspace::is_private))
    }

    /// For a folder, names the sandboxes whose work `command` passes over there. Says whether there are any.
    pub fn mention_private_workspaces(&self, command: &str) -> Result<bool> {
        let home = Home::locate()?;
        if registry::find(&home, &self.sandbox).is_ok() {
            return Ok(false);
        }
        let (folder, all) = (host::real_path(self.sandbox.as_ref())?, registry::all(&home));
        let is_here = |it: &&Instance| folder.is_dir() && folder.starts_with(workspace::project_folder(it));
        let names = all.iter().filter(is_here).filter(|it| workspace::is_private(it)).map(Instance::id).join(", ");
        if !names.is_empty() {
            ui::say(format_args!(
                "hole: for a sandbox with a workspace of its own, run `hole {command} NAME`: {names}"
            ));
        }
        Ok(!names.is_empty())
    }

    /// `None` for a project that no sandbox has mounted.
    pub fn find(&self) -> Result<Option<Subject>> {
        let (home, word) = (Home::locate()?, &self.sandbox);
        let sandbox = Some(word.clone());
        let subject = if let Ok(instance) = registry::find(&home, word) {
            Archive::of_sandbox(&instance)?.map(|archive| Subject { archive, sandbox })
        } else if let Some(archive) = Self::of_folder(&home, &host::real_path(word.as_ref())?)? {
            Some(Subject { archive, sandbox: None })
        } else if Path::new(word).is_dir() {
            None
        } else {
            let archive = Archive::all(&home).find(|it| it.runs().iter().any(|run| run.is_of(word)));
            let unknown =
                || ui::hint(format_args!("there is no sandbox or project `{word}`"), "`hole list` shows the sandboxes");
            Some(Subject { archive: archive.ok_or_else(unknown)?, sandbox })
        };
        subject.iter().for_each(|it| it.archive.expire(&home));
        Ok(subject)
    }

    /// That of the nearest project at or above it. A project that was deleted may still have one.
    fn of_folder(home: &Home, folder: &Path) -> Result<Option<Archive>> {
        let folders = folder.ancestors().take(if folder.is_dir() { usize::MAX } else { 1 });
        folders.map(|folder| Archive::find(home, folder)).flatten_ok().next().transpose()
    }
}

impl Subject {
    /// The oldest first.
    pub fn runs(&self) -> Vec<Run> {
        self.archive
            .runs()
            .into_iter()
            .filter(|run| self.archive.has_begun(run) && (run.could_write() || !run.is_agents()))
            .collect()
    }

    /// The one with this id, or else the agent's last. That of a private workspace is its last `accept`.
    pub fn run(&self, id: Option<&str>) -> Result<Option<Run>> {
        let mut runs = self.runs().into_iter();
        let Some(id) = id else {
            return Ok(runs.rfind(|run| self.sandbox.as_ref().map_or(run.is_agents(), |it| run.is_of(it))));
        };
        let unknown = || {
            ui::hint(format_args!("there is no run `{id}`"), "`hole changes` lists the runs; each is kept for a week")
        };
        runs.find(|run| run.id == id).map(Some).ok_or_else(unknown)
    }
}

impl Choice {
    /// The paths at or below which one of `known` is chosen. A file is named from here or from the project's root.
    pub fn paths(&self, archive: &Archive, known: &[PathBuf], what: &str) -> Result<Vec<PathBuf>> {
        let find = |file: &PathBuf| {
            // Its last name may be a link, which is then meant itself.
            let real = |path: PathBuf| match path.parent().zip(path.file_name()) {
                Some((folder, name)) => host::real_path(folder).map(|it| it.join(name)),
                None => host::real_path(&path),
            };
            let mut readings =
                [std::path::absolute(file)?, archive.project.join(file)].into_iter().filter_map(|it| real(it).ok());
            let unknown = || ui::hint(format_args!("{} {what}", file.display()), "`hole changes` lists the files");
            readings.find(|it| known.iter().any(|path| path.starts_with(it))).ok_or_else(unknown)
        };
        if self.file.is_empty() { Ok(vec!["/".into()]) } else { self.file.iter().map(find).collect() }
    }

    pub fn is_confirmed(&self, question: &str) -> bool {
        let is_confirmed = self.yes || ui::confirm(question);
        if !is_confirmed {
            ui::say(if ui::can_ask() {
                "hole: nothing was changed"
            } else {
                "hole: nothing was changed; with no terminal, add --yes"
            });
        }
        is_confirmed
    }
}
