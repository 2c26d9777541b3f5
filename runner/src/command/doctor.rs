//! `hole doctor`: checks what a start needs, and says how to fix what is wrong.

mod cluster;
mod sharing;

use std::path::Path;

use anyhow::Result;
use hole_compiler::bind::{EngineKind, Subnets};
use hole_compiler::target::kubernetes::access;
use hole_compiler::value::SubnetPool;
use itertools::Itertools;

use crate::engine::{Engine, at_once};
use crate::project::{Project, SandboxArgs};
use crate::store::Home;
use crate::ui::Exit;
use crate::{host, lifecycle, ui};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sandbox: SandboxArgs,
    /// Only print the Role that hole needs in a cluster's namespace
    #[arg(long)]
    role: bool,
}

#[derive(Default)]
struct Report {
    failed: bool,
}

impl Report {
    /// Prints one line, and for a failure its cause and fix.
    fn check<T>(&mut self, subject: &str, result: Result<(T, String)>) -> Option<T> {
        match result {
            Ok((value, found)) => {
                line("ok", subject, &found);
                Some(value)
            }
            Err(error) => {
                line("FAILED", subject, "");
                ui::error(&error);
                self.failed = true;
                None
            }
        }
    }
}

fn line(verdict: &str, subject: &str, found: &str) {
    ui::data(format_args!("{}\n", format!("{verdict:<8}{subject:<14}{}", ui::printable(found)).trim_end()));
}

pub fn run(mut args: Args) -> Result<Exit> {
    if args.role {
        ui::data(access::role());
        return Ok(Exit::FINE);
    }
    // No check depends on what the workspace holds.
    args.sandbox.scratch |= Engine::chosen() == EngineKind::Kubernetes && args.sandbox.clone.is_none();
    let home = Home::locate()?;
    let mut report = Report::default();
    let project = report.check("settings", settings(&home, &args.sandbox));
    report.check("hole's home", writable(&home));
    let Some(engine) = report.check("engine", engine()) else {
        ["subnet pool", "file sharing", "file view"]
            .iter()
            .for_each(|subject| line("skipped", subject, "needs the engine"));
        return Ok(Exit::NO);
    };
    if let Some(cluster) = &engine.cluster {
        cluster::check(&mut report, &home, &engine, cluster, project.as_ref())?;
        return Ok(if report.failed { Exit::NO } else { Exit::FINE });
    }
    if engine.kind == EngineKind::Docker && engine.is_snap()? {
        report.check("snap", within_reach_of_snap(home.path(), host::home_folder()?.as_ref()));
    }
    if let Some(runtime) = project.as_ref().and_then(|project| project.bundle.sandbox().runtime.as_deref()) {
        report.check("runtime", engine.require_runtime(runtime.as_str()).map(|()| ((), runtime.to_string())));
    }
    report.check("subnet pool", pool(&engine, project.as_ref()));
    let prober = project.as_ref().map(|project| sharing::Prober::new(&engine, &home, project)).transpose()?;
    if let (Some(project), Some(Some(prober))) = (&project, &prober) {
        let found = at_once([false, true], |is_view| match is_view {
            false => sharing::check_folders(prober, &home, project),
            true => sharing::check_view(prober, project),
        });
        for (subject, found) in ["file sharing", "file view"].into_iter().zip(found) {
            report.check(subject, found.map(|found| ((), found)));
        }
    } else {
        let why = if project.is_some() {
            "needs an image: run `hole build`, then check again"
        } else {
            "needs sound settings"
        };
        ["file sharing", "file view"].iter().for_each(|subject| line("skipped", subject, why));
    }
    Ok(if report.failed { Exit::NO } else { Exit::FINE })
}

fn settings(home: &Home, args: &SandboxArgs) -> Result<(Project, String)> {
    let project = Project::load(home, args)?;
    ui::warnings(&project.bundle.sandbox().warnings);
    project.obeys_policies()?;
    ui::warnings(&lifecycle::preview(home, &project, &lifecycle::Request::default())?.warnings);
    let enclosing = project.bundle.sandbox().mounts.enclosing.iter().map(|file| format!("{file} (enclosing project)"));
    let files = project.settings_files.iter().map(|path| path.display().to_string()).chain(enclosing);
    let files = files.chain(project.verdict.files.iter().map(|file| format!("{file} (policy)"))).join(", ");
    Ok((project, if files.is_empty() { "none yet; `hole init` writes a starter file".to_owned() } else { files }))
}

fn writable(home: &Home) -> Result<((), String)> {
    let folder = home.path().ancestors().find(|folder| folder.exists()).unwrap_or(home.path());
    let fix = "make it yours and writable, or set HOLE_HOME to a folder that is";
    tempfile::tempfile_in(folder)
        .map_err(|error| ui::hint(format_args!("cannot write in {}: {error}", folder.display()), fix))?;
    Ok(((), home.as_str().to_owned()))
}

fn engine() -> Result<(Engine, String)> {
    let engine = Engine::detect()?;
    let ((), found) = recent(engine.name(), &engine.version()?, engine.oldest_version())?;
    Ok((engine, found))
}

/// A version that is not numbers, as of a development build, passes.
fn recent(program: &str, version: &str, oldest: (u32, u32)) -> Result<((), String)> {
    let version = version.trim().trim_start_matches('v');
    let numbers = version.split(|c: char| !c.is_ascii_digit()).map_while(|number| number.parse().ok()).next_tuple();
    if numbers.is_some_and(|numbers: (u32, u32)| numbers < oldest) {
        let fix = format!("upgrade {program} to {}.{} or newer", oldest.0, oldest.1);
        return Err(ui::hint(format_args!("{program} {version} is older than any that hole is tested on"), fix));
    }
    Ok(((), format!("{program} {version}")))
}

/// A snap sees the home folder, but for the hidden names at its top.
fn within_reach_of_snap(hole_home: &Path, home: &Path) -> Result<((), String)> {
    if hole_home.strip_prefix(home).is_ok_and(|below| below.as_os_str().as_encoded_bytes().starts_with(b".")) {
        let fix = "set HOLE_HOME to a folder such as ~/hole, or install Docker from its own packages";
        return Err(ui::hint(format_args!("Docker from snap cannot read {}", hole_home.display()), fix));
    }
    Ok(((), "hole's home is not a hidden folder".to_owned()))
}

fn pool(engine: &Engine, project: Option<&Project>) -> Result<((), String)> {
    let pool = project.map_or(SubnetPool::default().get(), |project| Subnets::pool(project.bundle.sandbox()));
    Subnets::allocate(pool, &[engine.subnets()?, host::routes()].concat(), "")?;
    Ok(((), format!("{pool} has room")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snap_misses_only_the_hidden_folders_at_the_top_of_the_home() {
        let is_reached = |folder: &str| within_reach_of_snap(folder.as_ref(), "/home/ada".as_ref()).is_ok();
        assert!(!is_reached("/home/ada/.hole") && !is_reached("/home/ada/.local/hole"));
        assert!(is_reached("/home/ada/hole") && is_reached("/home/ada/work/.hole"));
    }
}
