//! `hole plan`: what `apply` would run. It needs no engine and changes nothing.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::{panic, thread};

use anyhow::{Result, bail};
use hole_compiler::diagnostic::Diagnostic;
use hole_compiler::plan::{Machine, Plan, Target};
use itertools::Itertools;

use crate::bundle_folder::own;
use crate::lifecycle::{self, Request};
use crate::project::{Own, Project, SandboxArgs};
use crate::store::Home;
use crate::ui::Exit;
use crate::{admission, host, ui};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sandbox: SandboxArgs,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
    /// Also show how the bundle's files changed since the last apply
    #[arg(long)]
    diff: bool,
    /// Print one file of the bundle instead, such as compose.yaml
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "diff", "exit_code"])]
    show: Option<String>,
    /// Exit with 1 if the bundle is not the one of the last apply
    #[arg(long)]
    exit_code: bool,
    /// Plan as for `apply --allow-broad-mount`
    #[arg(long)]
    allow_broad_mount: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    let project = Project::load(&home, &args.sandbox)?;
    ui::warnings(&project.bundle.sandbox().warnings);
    if let Some(path) = &args.show {
        return show(&project, path);
    }

    let target = Target {
        project: project.dir.to_string_lossy().into_owned(),
        agent: project.agent.to_string(),
        profile: project.profile.as_ref().map(ToString::to_string),
    };
    // Looking at the disk and asking git takes about as long as the rest.
    let request = Request { allow_broad_mount: args.allow_broad_mount, ..Request::default() };
    let (own, machine) = thread::scope(|scope| {
        let own = scope.spawn(|| own::of_run(&project));
        let machine = machine(&home, &project, &request);
        (own.join().unwrap_or_else(|panic| panic::resume_unwind(panic)), machine)
    });
    let own = match own {
        Ok((_, Own::Bundle(bundle))) => Some(bundle),
        // The settings are valid as a whole, so what fails without the user's own needs them.
        Ok((_, Own::NeedsPersonal(_))) | Err(_) => None,
    };
    let last = admission::last_apply(&home, &project).inspect_err(ui::warn_of).unwrap_or_default();
    let review = admission::review(&home, &project)?;
    let plan = Plan::new(target, &project.bundle, own.as_deref(), last, review, machine, project.verdict.clone());

    if args.json {
        ui::data(ui::plan::json(&plan)?);
    } else {
        ui::data(ui::plan::plan(&plan));
        if let Some(last) = plan.last_apply.as_ref().filter(|last| args.diff && !last.files.is_empty()) {
            ui::data(format_args!("\n{}", ui::plan::files(&last.files)));
        }
    }
    if !plan.policy.breaches.is_empty() {
        bail!("`hole apply` would refuse this plan, since it goes beyond a policy");
    }
    if !plan.machine.errors.is_empty() {
        bail!("`hole apply` would refuse this plan: {}", plan.machine.errors.join("; "));
    }
    Ok(if args.exit_code && plan.has_changes() { Exit::NO } else { Exit::FINE })
}

fn machine(home: &Home, project: &Project, request: &Request) -> Machine {
    let (notes, remarks) = match lifecycle::preview(home, project, request) {
        Ok(deployment) => (deployment.notes, deployment.warnings.into()),
        Err(error) => (Vec::new(), ui::into_diagnostics(error)),
    };
    let (errors, warnings) = remarks.iter().partition::<Vec<_>, _>(|remark| remark.is_error());
    let [errors, warnings] = [errors, warnings].map(|remarks| remarks.into_iter().map(line).collect());
    Machine { notes: notes.iter().map(|note| from_home(note)).collect(), warnings, errors }
}

fn line(diagnostic: &Diagnostic) -> String {
    let origin = diagnostic.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
    let hint = diagnostic.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    from_home(&format!("{}{origin}{hint}", diagnostic.message))
}

/// Writes paths in the home folder with a `~`.
fn from_home(text: &str) -> String {
    host::home_folder().map_or_else(|_| text.to_owned(), |home| text.replace(&format!(" {}/", home.display()), " ~/"))
}

fn show(project: &Project, path: &str) -> Result<Exit> {
    let files: BTreeMap<_, _> = project.bundle.tree().map(|(path, bytes)| (path.as_str(), bytes)).collect();
    let by_name = files.iter().filter(|(known, _)| known.ends_with(&format!("/{path}"))).exactly_one().ok();
    let bytes = files.get(path).or(by_name.map(|(_, bytes)| bytes)).ok_or_else(|| {
        ui::hint(
            format_args!("the bundle has no single file {path}"),
            format_args!("it has:\n  {}", files.keys().join("\n  ")),
        )
    })?;
    // A pipe gets the exact bytes. A terminal must not obey what a project's script holds.
    if std::io::stdout().is_terminal() {
        String::from_utf8_lossy(bytes)
            .split_terminator('\n')
            .for_each(|line| ui::data(ui::plan::escape_line(line) + "\n"));
    } else {
        ui::note_output(std::io::stdout().write_all(bytes));
    }
    Ok(Exit::FINE)
}
