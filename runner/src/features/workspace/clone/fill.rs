//! Sends a repository and its submodules into a new workspace, through the script `workspace/clone`.

use std::cell::OnceCell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use hole_compiler::bind::Binding;
use hole_compiler::bind::workspace::{Border, History, Remote, sparse_checkout};

use super::super::program::output;
use super::super::repository::Repository;
use super::super::{Record, border, project, service};
use super::{lfs, uncommitted};
use crate::engine::Streams;
use crate::instance::Instance;
use crate::ui;

pub(super) struct Filling<'a> {
    pub instance: &'a Instance,
    pub binding: &'a Binding<'a>,
    pub with_changes: bool,
    /// It is a clone of the project's repository, so the project's submodules and LFS objects are its own.
    pub is_related: bool,
    pub record: Record,
    /// The tracked files that `files.exclude` has left out.
    pub hidden: Vec<String>,
    /// It takes a walk of the project, which most clones do not need.
    pub border: OnceCell<Border>,
}

/// One repository of the workspace.
pub(super) struct Part<'a> {
    /// Empty for the top.
    pub folder: &'a str,
    pub source: &'a Repository,
    pub history: History,
    /// What to start from, in `source`.
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub origin: Option<&'a Remote>,
}

/// Runs one step in the agent's container, and gives what it prints.
pub(super) fn step(
    instance: &Instance,
    folder: &str,
    words: &[&str],
    input: Option<File>,
    deadline: Duration,
) -> Result<String> {
    let command = [&["bash", "/opt/hole/clone", if folder.is_empty() { "." } else { folder }], words].concat();
    Streams::capture(Some(deadline), |streams| match input {
        Some(file) => Ok(instance.run(&command, Streams { input: Some(Box::new(file)), ..streams })?.0.into()),
        None => instance.engine.exec(&instance.as_user(&command)?, streams),
    })
}

pub(super) fn hidden_files(folder: &str, report: &str) -> impl Iterator<Item = String> {
    values(report, "hidden ").map(move |it| Path::new(folder).join(it).display().to_string())
}

fn values<'a>(report: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    report.lines().filter_map(move |line| line.strip_prefix(key))
}

impl Filling<'_> {
    pub fn fill(&mut self, part: Part) -> Result<()> {
        let (instance, folder) = (self.instance, part.folder);
        let step = |words: &[&str], input| step(instance, folder, words, input, Duration::MAX);
        let own = project(instance).below(folder);
        step(&["begin", &part.source.object_format()?], None)?;
        push(instance, &part).context("cannot send the history into the sandbox")?;
        if let Some(store) = self.is_related.then(|| own.lfs_objects()).flatten().filter(|it| has_entries(it))
            && let Some(objects) = lfs::pack(&own, &store, &self.hides_in(folder)?, &instance.folder())?
        {
            step(&["store"], Some(objects)).context("cannot send the LFS objects into the sandbox")?;
        }
        let (origin, patterns) = (part.origin.map(Remote::to_string), sparse_checkout(self.binding, folder.as_ref())?);
        let patterns = if folder.is_empty() { "" } else { &patterns };
        let mut report =
            step(&["finish", &part.branch.unwrap_or_default(), &origin.unwrap_or_default(), patterns], None)?;
        if self.with_changes
            && let Some(work) = uncommitted::pack(&own, &self.hides_in(folder)?, &instance.folder())?
        {
            report += "\n";
            report += &step(&["overlay"], Some(work)).context("cannot send your uncommitted work into the sandbox")?;
        }
        self.hidden.extend(hidden_files(folder, &report));
        if folder.is_empty() {
            self.record.start = values(&report, "start ").last().map(str::to_owned);
            let is_id = |it: &&str| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_hexdigit());
            self.record.commit = values(&report, "commit ").next().filter(is_id).map(str::to_owned);
            self.record.commit.take_if(|commit| !self.is_related || own.has_in_head(commit));
        }
        if self.is_related && own.folder().join(".gitmodules").exists() {
            self.submodules(folder, part.source, values(&report, "commit ").next().unwrap_or_default())?;
        }
        Ok(())
    }

    /// Those that the host has checked out in `folder`, each at the commit that `commit` of `source` names.
    fn submodules(&mut self, folder: &str, source: &Repository, commit: &str) -> Result<()> {
        let (parent, mut filled) = (project(self.instance).below(folder), vec!["adopt".to_owned()]);
        for name in parent.submodules()? {
            let (own, inner) = (parent.below(&name), PathBuf::from(folder).join(&name).display().to_string());
            if !own.is_checkout() || self.hides_in(&inner)?("any".as_ref()) {
                continue;
            }
            let named = if self.with_changes { own.commit("HEAD") } else { source.submodule_at(commit, &name) };
            let Some(named) = named else { continue };
            let Some(commit) = own.commit(&named) else {
                let fix = "run `git submodule update --init` in the sandbox, with its host allowed";
                ui::warn_of(&ui::hint(
                    format_args!("your submodule {inner} lacks the commit that the clone needs"),
                    fix,
                ));
                continue;
            };
            let origin = own.origin().as_deref().and_then(Remote::parse);
            let (history, commit, origin) = (History::Project, Some(commit), origin.as_ref());
            (self.fill(Part { folder: &inner, source: &own, history, commit, branch: None, origin }))
                .with_context(|| format!("cannot clone the submodule {inner}"))?;
            self.record.submodules.push(inner);
            filled.push(name);
        }
        if filled.len() > 1 {
            step(self.instance, folder, &Vec::from_iter(filled.iter().map(String::as_str)), None, Duration::MAX)?;
        }
        Ok(())
    }

    fn hides_in(&self, folder: &str) -> Result<impl Fn(&Path) -> bool> {
        let border = match self.border.get() {
            Some(border) => border,
            None => {
                let border = border::of(self.instance, &[self.binding.sandbox()], self.binding.variables)?;
                self.border.get_or_init(|| border)
            }
        };
        Ok(move |path: &Path| border.hides(&Path::new(folder).join(path)))
    }
}

fn has_entries(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|mut it| it.next().is_some())
}

fn push(instance: &Instance, Part { folder, source, history, commit, .. }: &Part) -> Result<()> {
    if commit.is_none() && !source.has_refs() {
        return Ok(());
    }
    let receiver = service::command_line(instance, "receive-pack", folder)?;
    let mut push = source.git_for_own_server()?;
    push.args(["-c", "push.negotiate=false", "push", "--quiet"])
        .args(["--no-verify", "--no-signed", "--recurse-submodules=no", "--receive-pack", &receiver])
        .arg(service::url(instance))
        .args(history.refspecs(commit.as_deref()));
    // A push that tells git of a new cut in a shallow history can lose the refs after it, so each cut gets a try.
    if (0..source.shallow_cuts()).any(|_| output(&mut push).is_ok()) {
        return Ok(());
    }
    let fix =
        "if this is a partial clone, fetch what it lacks with `git fetch --refetch --no-filter`, or use --clone URL";
    output(&mut push).map(drop).map_err(|error| ui::hint(error, fix))
}
