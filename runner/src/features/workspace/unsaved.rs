//! Work that exists only in a sandbox's private workspace.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, ensure};
use hole_compiler::bind::workspace::lfs_path;
use hole_compiler::spec::on_demand::{self, READER};
use itertools::Itertools;

use super::work::{self, Work};
use super::{Record, project, service};
use crate::engine::{Streams, at_once};
use crate::instance::Instance;

const FILES_NAMED: usize = 5;

pub struct Unsaved {
    sandbox: String,
    findings: Vec<String>,
}

impl Unsaved {
    /// By the ids of the sandboxes that hold some.
    pub fn in_all(instances: &[Instance]) -> BTreeMap<String, Self> {
        at_once(instances, Self::in_sandbox).into_iter().flatten().map(|it| (it.sandbox.clone(), it)).collect()
    }

    /// `None` if removing the sandbox loses no work. A workspace that cannot be examined may hold anything.
    fn in_sandbox(instance: &Instance) -> Option<Self> {
        let findings = examine(instance).unwrap_or_else(|error| vec![format!("it cannot be examined: {error:#}")]);
        (!findings.is_empty()).then(|| Self { sandbox: instance.id().to_owned(), findings })
    }
}

impl fmt::Display for Unsaved {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the sandbox {} holds work that would be lost:", self.sandbox)?;
        self.findings.iter().try_for_each(|finding| write!(formatter, "\n  {finding}"))
    }
}

fn examine(instance: &Instance) -> Result<Vec<String>> {
    if !instance.record.kept || !instance.record.has_run {
        return Ok(Vec::new());
    }
    let Some(reader) = service::reader(instance)? else { return Ok(Vec::new()) };
    let examiner = on_demand::examiner(reader, &instance.record.identity.project);
    let report = Streams::capture(None, |streams| instance.engine.run(&instance.site(), READER, &examiner, streams))?;
    let mut lines = report.strip_suffix("end").context("the examination was cut short")?.lines().collect_vec();
    let mut take =
        |kind: &str| lines.extract_if(.., |it| it.starts_with(kind)).map(|it| &it[kind.len()..]).collect_vec();
    let summaries = [personally_ignored(&take("personal ")), lfs_objects(instance, &take("lfs "))];
    let others = lines.into_iter().filter_map(|line| describe(instance, line).transpose());
    others.chain(summaries.into_iter().flatten().map(Ok)).process_results(|all| all.unique().collect())
}

/// The project does not call these disposable, and `git status` does not show them.
fn personally_ignored(files: &[&str]) -> Option<String> {
    let more = if files.len() > FILES_NAMED { format!(", … ({} files)", files.len()) } else { String::new() };
    let names = files.iter().take(FILES_NAMED).join(", ");
    (!files.is_empty()).then(|| format!("files that only your own ignore rules keep out of commits: {names}{more}"))
}

fn lfs_objects(instance: &Instance, ids: &[&str]) -> Option<String> {
    if ids.is_empty() {
        return None;
    }
    let project = project(instance);
    let here = std::env::current_dir().ok().and_then(|here| project.at(&here).lfs_objects());
    let stores = project.lfs_objects().into_iter().chain(here).collect_vec();
    let is_kept = |id: &str| {
        lfs_path(id)
            .is_some_and(|path| stores.iter().any(|it| it.join(&path).is_file()) || work::is_taken(instance, id))
    };
    let (count, exec) = (ids.iter().filter(|id| !is_kept(id)).count(), format!("hole exec {} --", instance.id()));
    // `git lfs clean` files what it reads under its hash, so the sandbox chooses no path on the host.
    let copy =
        format!("for it in $({exec} find .git/lfs/objects -type f); do {exec} cat \"$it\" | git lfs clean; done");
    (count > 0).then(|| {
        format!("Git LFS objects, which a fetch does not bring: {count}; while it runs, copy them with `{copy}`")
    })
}

/// One line of the report in words, or `None` for work that the host has.
fn describe(instance: &Instance, line: &str) -> Result<Option<String>> {
    Ok(Some(match line.split_once(' ') {
        Some(("commits", rest)) => {
            let (commit, name) = commit_and_name(rest)?;
            let project = project(instance);
            if project.keeps(commit) || std::env::current_dir().is_ok_and(|here| project.at(&here).keeps(commit)) {
                return Ok(None);
            }
            match name.strip_prefix("refs/heads/") {
                Some(branch) => format!("unfetched commits on {branch}: run `{}`", service::fetch_command(instance)),
                None => format!("unfetched commits at {name}: put them on a branch and fetch it"),
            }
        }
        Some(("changes", count)) => return uncommitted(instance, count),
        Some(("elsewhere", count)) => format!("uncommitted files: {count}, in another worktree"),
        Some(("stashes", count)) => format!("stashes: {count}"),
        Some(("worktree", path)) => format!("a worktree outside the workspace: {path}"),
        Some(("submodule", rest)) => {
            let (commit, path) = commit_and_name(rest)?;
            if !Record::of(instance)?.submodules.iter().any(|it| it == path) {
                format!("unpushed commits in the repository {path}")
            } else if project(instance).below(path).keeps(commit) {
                return Ok(None);
            } else {
                format!("unfetched commits in the submodule {path}: run `hole accept {}`", instance.id())
            }
        }
        _ => anyhow::bail!("its report is garbled"),
    }))
}

fn commit_and_name(words: &str) -> Result<(&str, &str)> {
    let (commit, name) = words.split_once(' ').context("its report is garbled")?;
    // It becomes an argument of the host's git.
    ensure!(commit.len() >= 40 && commit.bytes().all(|it| it.is_ascii_hexdigit()), "its report is garbled");
    Ok((commit, name))
}

/// What the user has accepted, or gave the clone at its start, is not lost with it.
fn uncommitted(instance: &Instance, count: &str) -> Result<Option<String>> {
    let (id, count): (_, usize) = (instance.id(), count.parse().context("its report is garbled")?);
    let work = match Work::list(instance) {
        Ok(work) if work.pending() == 0 => work,
        work => {
            let count = work.map_or(count, |work| work.pending().min(count));
            return Ok(Some(format!("uncommitted files: {count}; see `hole changes {id}` and `hole accept {id}`")));
        }
    };
    let submodules = Record::of(instance)?.submodules;
    let inner = work.checkouts.iter().filter(|it| it.commits.are_agents());
    let inner = inner.map(|it| it.folder.display().to_string()).filter(|it| !it.is_empty() && !submodules.contains(it));
    Ok(Some(inner.format(", ").to_string())
        .filter(|it| !it.is_empty())
        .map(|it| format!("unpushed commits in the repository {it}")))
}
