//! A tmux pane for each sandbox.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;

use crate::host::{self, variable::HOLE_HOME};
use crate::instance::Instance;
use crate::store::Home;
use crate::ui;
use crate::ui::Exit;

/// A tmux server that runs already has an environment of its own, which may lead to another engine.
const LEAD_TO_THE_ENGINE: [&str; 7] =
    ["HOME", "PATH", "DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "CONTAINER_HOST", "XDG_RUNTIME_DIR"];

/// Each runs hole's `command` with its sandbox's name. `instead` says how to do without panes.
pub(super) fn open(home: &Home, command: &str, instances: &[Instance], instead: &str) -> Result<Exit> {
    if !ui::can_ask() {
        return Err(ui::hint("panes for several sandboxes need a terminal", instead));
    }
    let mut exec = vec!["env".to_owned(), format!("{HOLE_HOME}={}", home.as_str())];
    exec.extend(LEAD_TO_THE_ENGINE.iter().filter_map(|name| Some(format!("{name}={}", env::var(name).ok()?))));
    exec.extend([host::text(&env::current_exe()?)?.to_owned(), command.to_owned()]);
    // tmux takes a word that ends in a semicolon for the end of a command.
    let exec: Vec<_> =
        exec.iter().map(|word| word.strip_suffix(';').map_or(word.clone(), |it| format!("{it}\\;"))).collect();

    let mut tmux = Command::new("tmux");
    let mut opener = if env::var_os("TMUX").is_some() { "new-window" } else { "new-session" };
    for instance in instances {
        tmux.arg(opener).args(&exec).args([instance.id(), ";"]);
        tmux.args(["set-option", "-p", "@sandbox", instance.id(), ";", "select-layout", "tiled", ";"]);
        opener = "split-window";
    }
    tmux.args(["set-option", "-w", "pane-border-status", "top", ";"]);
    tmux.args(["set-option", "-w", "pane-border-format", " #{@sandbox} "]);
    Err(ui::hint(format_args!("cannot run tmux: {}", tmux.exec()), format_args!("install tmux, or {instead}")))
}
