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

/// A tmux server that runs already, or an editor, has an environment of its own, which may lead to another engine.
const LEAD_TO_THE_ENGINE: [&str; 7] =
    ["HOME", "PATH", "DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "CONTAINER_HOST", "XDG_RUNTIME_DIR"];

/// The words with which another program runs this hole, on this home and this engine.
pub(super) fn own_command(home: &Home) -> Result<Vec<String>> {
    let mut words = vec!["env".to_owned(), format!("{HOLE_HOME}={}", home.as_str())];
    words.extend(LEAD_TO_THE_ENGINE.iter().filter_map(|name| Some(format!("{name}={}", env::var(name).ok()?))));
    words.push(host::text(&env::current_exe()?)?.to_owned());
    Ok(words)
}

/// Each runs hole's `command` with its sandbox's name. `instead` says how to do without panes.
pub(super) fn open(home: &Home, command: &str, instances: &[Instance], instead: &str) -> Result<Exit> {
    if !ui::can_ask() {
        return Err(ui::hint("panes for several sandboxes need a terminal", instead));
    }
    let exec = [own_command(home)?, vec![command.to_owned()]].concat();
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
