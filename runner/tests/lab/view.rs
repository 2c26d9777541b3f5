//! The file view: its promises, and that it is a real file system.

mod file_system;
mod followed;
mod held;
mod hidden;
mod undo;

use crate::support::{Output, Sandbox, User, eventually};

/// All of the project, as the host has it. Git's objects only ever become more.
const SNAPSHOT: &str = r#"find . -path '*/.git/objects' -prune -o ! -type f -printf '%p %y %m %l\n' -o \
    -printf '%p %m %n %T@ ' -exec sh -c 'cksum <"$0"' {} \; 2>/dev/null | sort"#;

fn snapshot(user: &User) -> Vec<String> {
    user.sh(SNAPSHOT).success().lines()
}

/// A user whose git has a name, and may use repositories on this disk.
fn git_user() -> User {
    let mut user = User::new();
    user.set_env("GIT_CONFIG_GLOBAL", user.write("../gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n"));
    user.set_env("GIT_CONFIG_PARAMETERS", "'protocol.file.allow=always'");
    user
}

/// Returns when the view has heard of all that the host has done, which it does a moment later and in order.
#[track_caller]
fn catch_up(user: &User, sandbox: &Sandbox) {
    // The kernel keeps each answer until it is told otherwise.
    let shows = || sandbox.sh("test -e .turn").succeeded();
    assert!(!shows());
    for (step, is_there) in [("mkdir .turn", true), ("rmdir .turn", false)] {
        user.sh(step).success();
        eventually("the view has caught up", shows, |it| *it == is_there);
    }
}

#[track_caller]
fn held(user: &User) -> Vec<String> {
    let changes = user.hole("changes --json").success().json();
    changes["held"].as_array().unwrap().iter().map(|it| it["path"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn refused(output: Output) {
    output.failure().stderr_has("Read-only file system");
}
