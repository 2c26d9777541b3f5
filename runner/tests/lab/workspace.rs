//! Private clones, SSH keys, and the commands that act on kept sandboxes.

mod clones;
mod commands;
mod gvisor;
mod ssh;
mod work;

use serde_json::Value;

use crate::support::{Output, User};

/// A project with one commit, and a user whom git knows.
fn with_repository(mut user: User) -> User {
    let identity = user.write("../gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    user.set_env("GIT_CONFIG_GLOBAL", identity);
    user.write("README", "hello\n");
    user.git_init();
    user
}

#[track_caller]
fn start(user: &User, name: &str, flags: &str) -> Output {
    user.hole(&format!("apply shell --trust-project --detach --name {name} {flags}"))
}

#[track_caller]
fn inside(user: &User, name: &str, script: &str) -> Output {
    user.hole_command(&format!("exec {name} -- bash -ec")).arg(script).run()
}

/// The sandbox as `list --json` shows it, or null.
#[track_caller]
fn listed(user: &User, name: &str) -> Value {
    let all = user.hole("list --json").success().json();
    all.as_array().unwrap().iter().find(|entry| entry["id"] == name).cloned().unwrap_or_default()
}
