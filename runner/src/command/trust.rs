//! `hole trust`: what each project was granted.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::admission::Records;
use crate::store::Home;
use crate::ui::Exit;
use crate::{host, ui};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the projects that you trust (the default)
    List,
    /// Show what a project was granted
    Show {
        /// The project
        #[arg(default_value = ".")]
        path: PathBuf,
    },
    /// Forget a project's grants, so that it has to ask again
    Revoke {
        /// The project
        #[arg(default_value = ".")]
        path: PathBuf,
        /// Those of every project
        #[arg(long, conflicts_with = "path")]
        all: bool,
    },
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    match args.action.unwrap_or(Action::List) {
        Action::List => list(&home, args.json),
        Action::Show { path } => show(&home, &host::real_path(&path)?, args.json),
        Action::Revoke { path, all } => revoke(&home, (!all).then(|| host::real_path(&path)).transpose()?.as_deref()),
    }
}

fn list(home: &Home, json: bool) -> Result<Exit> {
    let mut projects = Records::read(home)?.projects;
    projects.retain(|_, record| !record.grants().is_empty());
    if json {
        ui::data(ui::plan::json(&projects)?);
    } else if projects.is_empty() {
        ui::say("hole: no project is trusted");
    } else {
        for (project, record) in &projects {
            let gone = if Path::new(project).is_dir() { "" } else { ", folder gone" };
            ui::data(format_args!("{}  ({} granted{gone})\n", ui::plan::escape_line(project), record.grants().len()));
        }
    }
    Ok(Exit::FINE)
}

fn show(home: &Home, project: &Path, json: bool) -> Result<Exit> {
    let record = Records::of(home, project)?;
    let name = ui::plan::escape_line(host::text(project)?);
    match (json, record.is_empty()) {
        (true, _) => ui::data(ui::plan::json(&record)?),
        (false, true) => ui::say(format_args!("hole: nothing is granted to {name}")),
        (false, false) => ui::data(format_args!("{name}\n{}", ui::plan::trust::record(&record))),
    }
    Ok(Exit::FINE)
}

/// What the last run hid stays on record: revoking must never make a project ask for less.
fn revoke(home: &Home, project: Option<&Path>) -> Result<Exit> {
    let revoked = Records::change(home, |records| {
        let chosen =
            records.projects.iter_mut().filter(|(path, _)| project.is_none_or(|project| Path::new(path) == project));
        let granted = chosen.filter(|(_, record)| !record.grants().is_empty());
        granted.map(|(path, record)| (record.revoke(), path.clone())).collect::<Vec<_>>()
    })?;
    for (count, path) in &revoked {
        ui::say(format_args!(
            "hole: revoked {count} granted to {}; sandboxes that run keep theirs",
            ui::plan::escape_line(path)
        ));
    }
    if revoked.is_empty() {
        ui::say("hole: there was nothing to revoke");
    }
    Ok(Exit::FINE)
}
