//! What the plan says, and refuses, about the host's files.

use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::support::{Output, User};

/// The plan, with long lines joined again.
#[track_caller]
fn plan(user: &User, words: &str) -> Output {
    let mut output = user.hole(&format!("plan shell {words}"));
    output.stderr = output.text().split_whitespace().collect::<Vec<_>>().join(" ");
    output
}

#[test]
fn broad_mounts_are_refused_unless_asked_for() {
    let mut user = User::without_engine();
    let socket = user.mkdir("../engine").join("own.sock");
    let _listener = UnixListener::bind(&socket).unwrap();
    user.set_env("DOCKER_HOST", format!("unix://{}", socket.display()));
    let hole_home = user.mkdir("../state/hole");
    user.set_env("HOLE_HOME", hole_home);
    user.sh("ln -s .. up").success();

    plan(&user, ".").success().lacks("refusing");
    let refused = [
        ("/", "the whole file system"),
        ("..", "is your home folder"),
        ("up", "is your home folder"),
        ("../..", "holds your home folder"),
        ("../state", "grant itself anything"),
        ("../state/hole", "grant itself anything"),
        ("../engine", "the engine's socket"),
        (". --library ..", "is your home folder"),
        (". --library ../engine:/engine", "the engine's socket"),
    ];
    for (words, reason) in refused {
        plan(&user, words).stderr_has("refusing to mount").stderr_has(reason).stderr_has("--allow-broad-mount");
    }
    plan(&user, "../engine --allow-broad-mount").success().lacks("refusing");
}

#[test]
fn links_in_a_repository_mount_nothing_outside_it() {
    let user = User::without_engine();
    user.write("../private/key", "canary");
    user.write("inner/data", "data");
    user.sh("ln -s ../private out; ln -s inner in; ln -s project/out ../via").success();

    for path in ["out", "out/key", "../via"] {
        user.settings(json!({"files": {"include": {path: "/data"}}}));
        plan(&user, "").stderr_has("project/out leads out of").stderr_has("settings.json");
    }
    user.settings(json!({"files": {"include": {"in": "/data"}}}));
    plan(&user, "").success().lacks("leads out");

    user.write("../private/settings.json", "{}");
    user.sh("mkdir ../library; ln -s ../private ../library/.hole").success();
    plan(&user, "--library ../library").stderr_has("cannot tell what to hide");

    user.git_init();
    user.sh("rm -r .git/hooks; ln -s ../../private .git/hooks").success();
    plan(&user, "").success().lacks("private");
}

#[test]
fn a_worktree_counts_only_if_it_points_back() {
    let user = User::without_engine();
    user.git_init();
    user.global_settings(json!({"git": {"worktreeLinks": "rw"}}));
    let set_up = "git worktree add -q ../honest; git init -q ../other; git -C ../other commit -q --allow-empty -m first
        git -C ../other worktree add -q ../others
        for name in other others; do
          cp -r .git/worktrees/honest .git/worktrees/$name; echo \"$(dirname $PWD)/$name/.git\" >.git/worktrees/$name/gitdir
        done
        mkdir sub ../forged; cp ../others/.git ../forged/";
    user.sh(set_up).success();
    let mounted = |name: &str| format!("worktree: ~/{name}");

    let shown = plan(&user, "").success().stderr_has(&mounted("honest"));
    shown.lacks(&mounted("other"));
    plan(&user, "../honest").success().stderr_has(&mounted("project"));
    plan(&user, "../forged").success().lacks("worktree: ");
    plan(&user, "sub").success().lacks("worktree: ");

    user.global_settings(json!({}));
    plan(&user, "../honest").success().stderr_has("no git in a linked worktree").stderr_has("git.worktreeLinks");
}

#[test]
fn the_plan_warns_and_says_what_is_hidden() {
    let user = User::without_engine();
    for path in [".env", ".env.example", "api/tls.pem", "node_modules/x/test.pem", "data/1", "../.ssh/id", "../.zshrc"]
    {
        user.write(path, "canary");
    }
    let include = json!({"~/.ssh": "~/.ssh", "~/.zshrc": "~/.zshrc"});
    user.global_settings(json!({"files": {"exclude": [".env", "data/**"], "include": include}}));
    let shown = plan(&user, "").success().stderr_has("hidden: .env, data").stderr_has("look like secrets: api/tls.pem");
    let shown = shown.stderr_has("read the credentials in ~/.ssh").stderr_has("change ~/.zshrc, which your host runs");
    shown.lacks(".env.example").lacks("test.pem").lacks("canary");

    user.settings(json!({"files": {"include": {"data": "~/.ssh"}}}));
    plan(&user, "").stderr_has("project/data").stderr_has("are both mounted at");
    user.settings(json!({"files": {"include": {"data": "/opt/hole/prepare.d"}}}));
    plan(&user, "").stderr_has("would cover hole's own files");
}

#[test]
fn a_plain_mount_keeps_no_pattern_unless_the_user_says_so() {
    let user = User::without_engine();
    user.write(".env", "canary");
    user.settings(json!({"files": {"direct": true}}));
    plan(&user, "").success().stderr_has("UNGUARDED").lacks("/dev/fuse");

    user.write("../library/.hole/settings.json", json!({"files": {"exclude": ["key"]}}).to_string());
    plan(&user, "--library ../library").stderr_has("`files.direct` cannot hide, protect or hold `key`");
    user.global_settings(json!({"files": {"exclude": [".env"]}}));
    plan(&user, "").failure().stderr_has("`files.direct` cannot hide, protect or hold `.env`");
    plan(&user, "--direct").success().stderr_has("can read what is otherwise hidden: .env").lacks("cannot hide");
}

#[test]
fn a_folder_that_cannot_be_searched_is_hidden_whole() {
    let user = User::without_engine();
    user.write("closed/tls.pem", "canary");
    user.settings(json!({"files": {"exclude": ["**/*.pem"]}}));
    plan(&user, "").success().stderr_has("hidden: closed/tls.pem");
    user.sh("chmod 0 closed").success();
    let shown = plan(&user, "").success();
    user.sh("chmod 755 closed").success();
    // Root can search any folder.
    shown.stderr_has(if user.uid == 0 { "hidden: closed/tls.pem" } else { "as a whole: closed" });

    // With nothing to hide, what is protected or run by the host could still lie in there.
    user.settings("{}");
    plan(&user, "").success().lacks("as a whole: closed");
    user.sh("chmod 311 closed").success();
    let shown = plan(&user, "").success();
    user.sh("chmod 755 closed").success();
    assert_eq!(shown.stderr.contains("as a whole: closed"), user.uid != 0, "{}", shown.stderr);
}

#[test]
fn the_host_runs_nothing_from_the_repository() {
    let mut user = User::without_engine();
    let mark = format!("#!/bin/sh\ntouch '{}'\n", user.dir.join("ran").display());
    user.write(".env", "tracked");
    user.write("target/file", "built");
    user.git_init();
    user.write_script("monitor", &mark);
    user.write_script("tools/git", &mark);
    user.settings(json!({"files": {"exclude": [".env"]}}));
    user.sh("git config core.fsmonitor \"$PWD/monitor\"; git ls-files; rm ../ran").success();

    user.set_env("PATH", format!("{}:tools:/usr/bin:/bin", user.path("tools").display()));
    plan(&user, "").success().stderr_has("history still holds");
    assert!(!user.dir.join("ran").exists());
}

#[test]
fn a_prestart_script_carries_in_nothing_that_the_sandbox_would_not_see() {
    let user = User::without_engine();
    user.settings(json!({"files": {"exclude": [".env"]}}));
    user.git_init();
    user.sh("git worktree add -q inner; echo canary >inner/.env; echo true >untracked").success();
    let with_script = |script: &str, flags: &str| {
        user.settings(json!({"hooks": {"prestart": [{"script": script}]}}));
        plan(&user, flags)
    };

    with_script("untracked", "").success().stderr_has("hidden: inner/.env").lacks("will ask");
    with_script("untracked", "--clone").success().stderr_has("will ask about hooks.prestart");
    with_script("inner/.env", "").code(2).stderr_has("`inner/.env` is hidden from the agent");
}
