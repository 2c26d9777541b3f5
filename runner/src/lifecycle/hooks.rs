//! Runs the user's hooks from the sandbox's copy of the bundle.

use std::io;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use hole_compiler::bind::{self, Binding, Hook};
use hole_compiler::diagnostic::Diagnostics;
use hole_compiler::settings::HookKind;
use hole_compiler::spec::Strings;
use serde::{Deserialize, Serialize};

use crate::engine::Streams;
use crate::instance::{Instance, registry};
use crate::project;
use crate::store::{self, Stored};
use crate::ui::{self, Exit};

/// The `cleanupHost` hooks that are still to run. They are stored before any `setupHost` hook runs.
#[derive(Serialize, Deserialize)]
struct Cleanup {
    variables: Strings,
    project: String,
    hooks: Vec<Hook>,
}

impl Stored for Cleanup {
    const WHAT: &'static str = "list of cleanupHost hooks";
    const REPAIR: &'static str = "run the project's cleanupHost scripts by hand";
}

const CLEANUP: &str = "cleanup.json";

pub(super) fn set_up_host(instance: &Instance, binding: &Binding) -> Result<()> {
    bind::check_host_hooks(binding, &project::real).map_err(Diagnostics::from)?;
    let cleanup = Cleanup {
        variables: binding.identity.variables(),
        project: binding.identity.project.clone(),
        hooks: bind::hooks(binding, HookKind::CleanupHost),
    };
    if !cleanup.hooks.is_empty() {
        cleanup.save(&instance.folder().join(CLEANUP))?;
    }
    // What is piped to hole is the agent's.
    let stdin = || if ui::can_ask() { Stdio::inherit() } else { Stdio::null() };
    bind::hooks(binding, HookKind::SetupHost).iter().try_for_each(|hook| {
        run_on_host(hook, &cleanup.project, &cleanup.variables, stdin()).with_context(|| failure("setupHost", hook))
    })
}

pub(super) fn prestart(instance: &Instance, hooks: &[Hook]) -> Result<()> {
    hooks.iter().try_for_each(|hook| {
        let streams = Streams { input: None, output: &mut io::stderr(), errors: &mut io::stderr(), deadline: None };
        let Exit(code) = instance.run(&hook.command, streams).with_context(|| failure("prestart", hook))?;
        ensure!(code == 0, "{}: exit status: {code}", failure("prestart", hook));
        Ok(())
    })
}

/// Runs at most once for each start, whoever does the teardown. A failure is told and stops nothing.
pub(super) fn clean_up_host(instance: &Instance) {
    let path = instance.folder().join(CLEANUP);
    let claimed = Cleanup::load(&path).and_then(|cleanup| store::remove(&path).map(|()| cleanup));
    let Ok(Some(mut cleanup)) = claimed.inspect_err(ui::warn_of) else { return };
    let is_last =
        !registry::all(&instance.home).iter().any(|other| other.id() != instance.id() && other.is_looked_after());
    cleanup.variables.insert("HOLE_IS_LAST_INSTANCE".to_owned(), is_last.to_string());
    for hook in &cleanup.hooks {
        if let Err(error) = run_on_host(hook, &cleanup.project, &cleanup.variables, Stdio::null()) {
            ui::warn_of(&error.context(failure("cleanupHost", hook)));
        }
    }
}

fn run_on_host(hook: &Hook, project: &str, variables: &Strings, stdin: Stdio) -> Result<()> {
    let (program, arguments) = hook.command.split_first().context("it has no command")?;
    let folder = if std::path::Path::new(project).is_dir() { project } else { "/" };
    ui::log::debug(format_args!("running the hook {}", hook.name));
    let mut command = Command::new(program);
    command.args(arguments).envs(variables).current_dir(folder).stdin(stdin).stdout(io::stderr());
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{status}");
    Ok(())
}

fn failure(kind: &str, hook: &Hook) -> String {
    format!("the {kind} hook {} failed", hook.name)
}
