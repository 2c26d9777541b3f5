//! Git in the sandbox, against real repositories, and the tests of files that need Docker.

use serde_json::json;

use crate::support::{User, eventually};

/// A user whose git signs everything, with a key that is not in the sandbox.
fn signing_user() -> User {
    let mut user = User::new();
    let config = "[user]\nname = \"Ada \\\"A\\\" L\"\nemail = ada@example.com\n[commit]\ngpgSign = true\n";
    let config = user.write("../gitconfig", config);
    user.set_env("GIT_CONFIG_GLOBAL", config);
    user.set_env("GIT_CONFIG_PARAMETERS", "'commit.gpgSign=false' 'protocol.file.allow=always'");
    user
}

#[test]
fn hidden_tracked_files_are_never_staged() {
    let user = signing_user();
    for path in [".env.example", "secrets/a b", "secrets/deep/key", "code"] {
        user.write(path, "committed\n");
    }
    user.sh("ln -s deep/key secrets/link").success();
    user.git_init();
    user.write(".env.local", "canary");
    user.write(".env.example", "edited on the host\n");
    user.global_settings(json!({"files": {"exclude": [".env.*", "secrets"]}}));
    let first = user.sh("git rev-parse HEAD").success().stdout;

    let sandbox = user.sandbox("");
    // The control: git on its own takes them for changed.
    sandbox
        .sh("/usr/bin/git --no-optional-locks status --short")
        .stdout_has(" M .env.example")
        .stdout_has(" D secrets/");
    sandbox.sh("git status --short; git diff; ls -A secrets").success().stdout_is("");
    let work = "set -e
        git switch -qc side; echo side >side; echo junk >secrets/junk; git add -A; git commit -qm side
        git switch -q main; echo one >>code; git commit -qam one
        echo two >>code; echo loose >loose; git stash -qu; git stash pop -q; rm loose; git reset -q --hard
        git switch -q side; git rebase -q main; git switch -q main; git merge -q --no-ff -m merge side
        cd secrets; git -C .. add .; git status --short";
    sandbox.sh(work).success().stdout_is("");
    sandbox.finish().success().stderr_has("history still holds hidden files").stderr_has(".env.example, secrets");

    user.sh(&format!("git diff --name-status {} HEAD", first.trim())).stdout_is("M\tcode\nA\tside");
    user.sh("git status --short").stdout_is(" M .env.example\n?? .env.local");
    user.sh("git ls-files -t | cut -c1 | sort -u").stdout_is("H");
    assert_eq!(user.read(".env.example"), "edited on the host\n");
}

#[test]
fn hooks_and_config_cannot_be_changed_or_swapped() {
    let user = signing_user();
    user.write("scripts/check", "#!/bin/sh\n");
    user.write("tools/hooks/pre-push", "#!/bin/sh\n");
    user.write("tools/shared.gitconfig", "");
    user.git_init();
    let set_up = "git init -q ../module; git -C ../module commit -q --allow-empty -m first
        git submodule -q add ../module libs/module; git commit -qm module
        git init -q vendor/nested; git init -q --bare remote.git; echo '/vendor\n/remote.git' >.git/info/exclude
        ln -s ../../scripts/check .git/hooks/pre-commit; git remote add origin \"$PWD/remote.git\"
        git config include.path ../tools/shared.gitconfig; git config -f tools/shared.gitconfig core.hooksPath tools/hooks
        git commit -qam hooks; git config commit.gpgSign true";
    user.sh(set_up).success();
    let config_before = (user.read(".git/config"), user.read("../gitconfig"));

    let sandbox = user.sandbox("");
    let locked = [
        ".git/config",
        ".git/hooks/post-merge",
        ".git/modules/libs/module/config",
        ".git/modules/libs/module/hooks/post-merge",
        "libs/module/.git",
        "remote.git/hooks/update",
        "scripts/check",
        "tools/hooks/pre-commit",
        "tools/shared.gitconfig",
        "vendor/nested/.git/config",
    ];
    for path in locked {
        sandbox.sudo(&format!("echo >>{path}")).failure().stderr_has("Read-only");
    }
    for folder in [".git", ".git/hooks", ".git/modules/libs", "libs", "tools", "vendor", "vendor/nested"] {
        sandbox.sudo(&format!("mv {folder} {folder}.old")).failure().stderr_has("busy");
    }
    let work = "set -e; echo new >tools/new; git add -A; git commit -qm work; git push -q origin HEAD
        sudo env -u SUDO_UID git status --short; git log -1 --format='%an <%ae>'";
    sandbox.sh(work).success().stdout_is("Ada \"A\" L <ada@example.com>");
    sandbox.finish().success().lacks("your host may run");
    assert_eq!((user.read(".git/config"), user.read("../gitconfig")), config_before);
    user.sh("git -C remote.git log -1 --format=%s main").stdout_is("work");

    user.settings(json!({"files": {"unprotect": [".git/config"]}}));
    let lifted = user.apply("", "git remote add other /other && ! touch .git/hooks/new").success();
    lifted.stderr_has("changed  .git/config");
}

#[test]
fn files_that_the_host_runs_are_listed_at_exit() {
    let user = signing_user();
    for path in [".envrc", ".mcp.json", "tasks/tasks.json"] {
        user.write(path, "first");
    }
    user.git_init();
    let work = "set -e; echo second >.envrc; touch .mcp.json; mv tasks .vscode; echo plain >code
        mkdir -p .hole sub/.claude; touch .hole/setup.sh sub/.claude/settings.local.json $'.hole/\\e[2J'
        git init -q fresh; git init -q target/deep; git -C target/deep commit -q --allow-empty -m first
        git add -f target/deep 2>/dev/null; echo . >.git/commondir
        mkdir .hole/bundle; touch .hole/bundle/{1..50}
        mkdir .devcontainer; touch .devcontainer/devcontainer.json; chmod 311 .devcontainer";
    let said = user.apply("", work).success().stderr_has("changed  .envrc").stderr_has("changed  .hole/bundle\n");
    let new = [
        ".devcontainer",
        ".git/commondir",
        ".hole/setup.sh",
        ".vscode/tasks.json",
        "fresh/.git/config",
        "sub/.claude/settings.local.json",
        "target/deep/.git/config",
    ];
    let said = new.iter().fold(said, |said, path| said.stderr_has(&format!("new      {path}")));
    said.lacks(".mcp.json").lacks("  code").lacks(".sample").lacks("\x1b[2J");
}

#[test]
fn nothing_that_the_agent_left_running_writes_after_the_list() {
    let user = User::new();
    let work = "touch .envrc; (while :; do date +%N >>ticks; sleep 0.005; done) &>/dev/null </dev/null &
        until [ -s ticks ]; do sleep 0.01; done";
    let mut hole = user.hole_command("apply shell -- bash -c").arg(work).spawn();
    eventually("the list is shown", || hole.output().stderr, |said| said.contains("new      .envrc"));
    let at_the_list = user.read("ticks");
    hole.wait().success();
    assert_eq!(user.read("ticks"), at_the_list);
}

#[test]
fn worktrees_are_linked_pooled_and_never_pruned() {
    let user = signing_user();
    user.write(".hole/settings.json", json!({"files": {"exclude": [".env"]}}).to_string());
    user.git_init();
    user.sh("git worktree add -q ../linked; echo canary >../linked/.env; echo linked >../linked/open").success();

    let unmounted = "set -e; test ! -e ../linked/open; git worktree prune; git gc -q; echo \"[$HOLE_WORKTREES_DIR]\"";
    user.apply("", unmounted).success().stdout_is("[]");
    user.sh("git -C ../linked status --short").success().stdout_has("?? open");

    user.global_settings(json!({"git": {"worktreeLinks": "ro", "worktreePool": true}}));
    let sandbox = user.sandbox("");
    sandbox.sh("cat ../linked/.env ../linked/open").success().stdout_is("linked");
    sandbox.sudo("touch ../linked/new").failure().stderr_has("Read-only");
    let pooled = "set -e; git worktree add -q \"$HOLE_WORKTREES_DIR/feature\"; cd ../project-worktrees/feature
        echo work >work; git add -A; git commit -qm pooled";
    sandbox.sh(pooled).success();
    sandbox.finish().success();
    user.sh("cd ../project-worktrees/feature; git status --short; git log -1 --format=%s")
        .success()
        .stdout_is("pooled");

    user.global_settings(json!({"git": {"worktreeLinks": "rw", "worktreePool": true}}));
    let from_linked = "set -e; git add -A; git commit -qm linked; echo \"[$HOLE_WORKTREES_DIR]\"
        for path in .git ../project/.git/{config,hooks/new,worktrees/linked/commondir}; do test ! -w $path; done";
    user.apply("../linked", from_linked).success().stdout_is("[]");
    user.sh("git show --format= --name-only linked").success().stdout_is("open");
}

#[test]
fn a_replaced_file_is_hidden_again_in_nested_containers() {
    let user = User::new();
    user.write("api/.env", "first");
    user.write("api/open", "visible");
    user.settings(json!({"container": {"docker": true}, "files": {"exclude": ["**/.env"]}}));
    let sandbox = user.sandbox("");
    sandbox.sh(crate::sidecar::IMPORT).success();
    sandbox.sh(r#"docker run -di --name early -v "$PWD/api:/api" tiny cat"#).success();

    user.sh("echo canary >saved; mv saved api/.env").success();
    eventually("it is hidden", || sandbox.output(), |seen| seen.stderr.contains("now hidden: api/.env"));
    sandbox.sh("docker exec early cat /api/.env /api/open").success().stdout_is("visible");
    sandbox.sh(r#"docker run --rm -v "$PWD:/all" tiny cat /all/api/.env /all/api/open"#).success().stdout_is("visible");
    assert_eq!(user.read("api/.env"), "canary\n");
}
