//! What the host runs unasked stays off the host until `hole accept`.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{catch_up, git_user, held, refused};
use crate::support::{User, eventually};

/// Any git of the host's, in each folder, as an editor or a prompt would run it.
fn run_the_hosts_git(user: &User) -> bool {
    let each = "for folder in $(find -L . -type d ! -path '*/.git/*'); do git -C $folder status || :; git -C $folder commit --allow-empty -m x || :; done";
    user.sh(&format!("{each} >/dev/null 2>&1; true")).success();
    user.path("../ran").exists()
}

#[test]
fn nothing_that_the_agent_plants_for_git_runs_on_the_host() {
    let user = git_user();
    user.write_script("scripts/check", "#!/bin/sh\n");
    user.write("tools/shared.gitconfig", "");
    user.git_init();
    let set_up = "git init -q ../module; git -C ../module commit -q --allow-empty -m first
        git submodule -q add ../module libs/module; git commit -qm module; git init -q --bare remote.git
        ln -s ../../scripts/check .git/hooks/pre-commit; git config include.path ../tools/shared.gitconfig
        git init -q other; git -C other config core.hooksPath ../tools/hooks";
    user.sh(set_up).success();
    let plant = format!(
        r#"set -e; printf '#!/bin/sh\ntouch {}/ran\n' >evil; chmod +x evil; monitor="[core]\nfsmonitor = $PWD/evil\n"
        for file in .git/config .git/modules/libs/module/config tools/shared.gitconfig; do printf "$monitor" >>$file; done
        mkdir -p tools/hooks; for hook in .git/hooks/post-commit tools/hooks/pre-commit remote.git/hooks/update; do cp evil $hook; done
        cat evil >scripts/check
        git init -q sub; git -C sub config core.fsmonitor $PWD/evil
        git init -q target/deep; git -C target/deep config core.fsmonitor $PWD/evil
        mkdir -p late/{{objects,refs}}; printf "$monitor""worktree = ..\nrepositoryformatversion = 0\n" >late/config; echo 'ref: refs/heads/x' >late/HEAD
        mkdir pointed moved linked; echo 'gitdir: ../late' >pointed/.git; ln -s ../late linked/.git; cp -r late plain; mv plain moved/.git
        git init -q common; echo ../../late >common/.git/commondir
        mkdir -p b/modules/m/{{objects,refs}} turned; cp late/config b/modules/m; cp late/HEAD b; cp late/HEAD b/modules/m
        echo 'gitdir: ../b/modules/m' >turned/.git; rm b/HEAD; cp -r late .git/inner; cp -r late .git/logs/inner; ln -s .git/logs/inner notes; ln -s .git/inner docs
        ln .git/config alias 2>/dev/null && exit 1; git config core.fsmonitor"#,
        user.dir.display()
    );
    let sandbox = user.sandbox("");
    sandbox.sudo(&plant).success().stdout_has("evil");
    assert!(!run_the_hosts_git(&user));
    sandbox.finish().success().stderr_has("held until `hole accept`: .git/config, .git/hooks/post-commit");

    // The control.
    user.hole("accept --yes --file sub").success().stdout_has("+\tfsmonitor");
    assert!(run_the_hosts_git(&user));
    user.hole("accept --file late").code(1).stdout_has("makes its folder a repository").stdout_has("+fsmonitor");
}

#[test]
fn git_works_in_full_and_its_harmless_settings_pass_at_once() {
    let user = git_user();
    user.write("code", "one\n");
    user.git_init();
    let set_up = "git init -q ../module; git -C ../module commit -q --allow-empty -m first; git clone -q --bare ../module module.git
        git init -q --bare remote.git; echo '/*.git\n/trees' >.git/info/exclude; git remote add origin \"$PWD/remote.git\"
        git submodule -q add \"$PWD/module.git\" lib; git commit -qm module; git submodule -q deinit lib; rm -rf .git/modules
        git push -q origin main main:theirs";
    user.sh(set_up).success();

    let sandbox = user.sandbox("");
    let harmless = "set -e; git switch -qc mine; git push -qu origin mine; git switch -q --track origin/theirs; git switch -q main
        git worktree add -q trees/a -b a; git -C trees/a commit -q --allow-empty -m a; git worktree add -q trees/b -b b; git worktree remove trees/b
        git branch -m mine renamed; git branch -qd theirs; echo two >>code; git commit -qam two; git -C trees/a rebase -qi main
        git init -q fresh; git -C fresh commit -q --allow-empty -m first; git clone -q . /tmp/copy; git gc -q";
    sandbox.sh(&format!("export GIT_SEQUENCE_EDITOR=true; {harmless}")).success().lacks("error");
    eventually("nothing is held", || held(&user), Vec::is_empty);
    let on_host = "git config branch.renamed.merge; ! git config branch.theirs.merge; git -C trees/a log -1 --format=%s; git -C fresh config core.filemode";
    user.sh(on_host).success().stdout_is("refs/heads/mine\na\ntrue");

    // As husky and pre-commit install themselves.
    let others = r#"set -e; git remote add fork /fork; git -c protocol.file.allow=always submodule -q update --init
        mkdir -p .husky/_; printf '#!/bin/sh\necho hooked >&2\n' >.husky/_/pre-commit; chmod +x .husky/_/pre-commit
        git config core.hooksPath .husky/_; git commit -q --allow-empty -m hooked; git -C lib log -1 --format=%s"#;
    sandbox.sh(others).success().stdout_is("first").stderr_has("hooked");
    user.sh("git remote; git -C lib log -1 --format=%s; git config host.key value")
        .success()
        .stdout_is("origin\nfirst");
    eventually(
        "both sides' keys show",
        || sandbox.sh("git config host.key; git remote").stdout,
        |it| it == "value\nfork\norigin\n",
    );
    sandbox.finish().success();

    user.sh("git config later.key value").success();
    user.hole("accept --yes").success().stdout_has("+[remote \"fork\"]").lacks("-[later]");
    user.sh("git remote; git config later.key; git config core.hooksPath").stdout_is("fork\norigin\nvalue\n.husky/_");
    user.apply("", "git config core.pager agent").success();
    user.sh("git config core.pager host").success();
    user.hole("accept --yes").code(1).stderr_has("the host has changed core.pager");
}

#[test]
fn the_agent_and_the_host_can_take_turns_with_git() {
    let user = git_user();
    user.write("a", "first\n");
    user.write("package/.npmrc", "first\n");
    user.write("package/deep/code", "code\n");
    user.git_init();
    let set_up = "git switch -qc side; echo side | tee a >package/.npmrc; git commit -qam side; git commit -q --allow-empty -m next
        git switch -q main; echo main >a; git commit -qam main
        git init -q ../module; git -C ../module commit -q --allow-empty -m first";
    user.sh(set_up).success();
    user.settings(json!({"files": {"include": {"package/.npmrc": "~/.npmrc"}}}));
    let sandbox = user.sandbox("");
    refused(sandbox.sh("echo evil >~/.npmrc"));

    // What the host writes later is what the agent sees.
    sandbox.sh("git switch -q side").success();
    sandbox.finish().success().stderr_has("1 held");
    user.sh("git checkout -q package; git switch -q main").success();
    let sandbox = user.sandbox("");
    sandbox.sh("cat package/.npmrc; git status --short --untracked=no").success().stdout_is("first");
    sandbox.sh("echo again >>package/.npmrc; cat package/.npmrc; git checkout -q package").stdout_is("first\nagain");

    let hosts_turn = |script: &str| {
        user.sh(script).success();
        catch_up(&user, &sandbox);
    };
    hosts_turn("true");

    // The host can finish the agent's rebase, unless that has a command in it.
    hosts_turn("git switch -q side");
    sandbox.sh("git rebase main").failure().stdout_has("CONFLICT");
    let finish = "echo both >a; git add a; GIT_EDITOR=true git rebase --continue";
    user.sh(&format!("git checkout -q package || true; git show side:package/.npmrc >package/.npmrc; {finish}; git log --format=%s -3"))
        .success()
        .stdout_has("next\nside\nmain");
    user.sh("git switch -qc plain; echo one >b; git add b; git commit -qm b").success();
    user.write_script("git-merge-./evil", "#!/bin/sh\ntouch ../ran\n");
    for option in ["--exec 'touch ../ran'", "--strategy ./evil"] {
        hosts_turn("git switch -q side; git commit -q --allow-empty -m on; git switch -q plain");
        sandbox.sh(&format!("GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi {option} side")).success();
        user.sh("cp -a . ../copy; (cd ../copy; git rebase --continue || true); rm -rf ../copy; test ! -e ../ran")
            .success();
        user.hole("accept --yes --file .git").success();
        user.sh("git rebase --continue || git rebase --abort; rm ../ran").success();
    }

    hosts_turn("git submodule -q add ../module lib; git commit -qm module");
    let moves = "set -e; cd package/deep; git mv ../../package ../../moved; cat code ../.npmrc; cd ../..
        test ! -e package; mkdir libs; git mv lib libs/lib; git -C libs/lib log --format=%s";
    sandbox.sh(moves).success().stdout_is("code\nside\nfirst");
    user.sh("find package moved -type f").stdout_is("package/.npmrc\nmoved/deep/code");
    user.hole("accept --yes").success();
    user.sh("test ! -e package; cat moved/.npmrc; git -C libs/lib log --format=%s").success().stdout_is("side\nfirst");
}

#[test]
fn a_folder_with_held_folders_moves_whole_or_not_at_all() {
    let user = git_user();
    for path in ["a", "z", ".vscode/settings.json", ".vscode/deep/more", ".idea/tools/run", ".idea/plain"] {
        user.write(format!("pkg/{path}"), path);
    }
    user.git_init();
    user.global_settings(json!({"files": {"undoLimit": "6m"}}));
    let sandbox = user.sandbox("");
    let list = |top: &str| sandbox.sh(&format!("cd {top} && grep -r . | sort")).success().stdout;
    let before = list("pkg");
    sandbox
        .sh("mkdir pkg/.husky; echo own >pkg/.husky/hook; git mv pkg app && test ! -e pkg && rm -r app/.husky")
        .success();
    assert_eq!(list("app"), before);
    user.sh("test ! -e app/.vscode/settings.json -a -e pkg/.vscode/settings.json -a -e app/a").success();

    // One of the entries would become held, and its old bytes cannot be saved.
    user.sh("mkdir next; touch next/{a,b,c,x,y,z,.npmrc}; head -c 7M /dev/zero >next/settings.json").success();
    catch_up(&user, &sandbox);
    let names = || sandbox.sh("find next .claude | sort").stdout;
    let before = names();
    sandbox.sh("perl -e 'rename q(next), q(.claude) or print $!'").stdout_has("quota");
    assert_eq!(names(), before);
    user.sh("test ! -e .claude; ls next").success().stdout_is("a\nb\nc\nsettings.json\nx\ny\nz");
}

#[test]
fn held_changes_outlast_everything_and_reach_the_host_only_as_they_were_shown() {
    let user = git_user();
    for path in [".envrc", ".npmrc", ".vscode/tasks.json", ".mcp.json", "deploy/run", "ci/job", "../lib/code"] {
        user.write(path, "first\n");
    }
    user.git_init();
    let files = json!({"hold": ["deploy/**"], "protect": ["ci", "absent"], "unprotect": [".mcp.json"]});
    user.global_settings(json!({"files": files, "libraries": {"../lib": {"path": "/l", "readwrite": true}}}));
    let before = super::snapshot(&user);

    let sandbox = user.sandbox("");
    let work = r"set -e; sed -i s/first/second/ .envrc; rm .npmrc; rm -r .vscode; echo second >deploy/run; chmod +x deploy/run
        mkdir tasks; printf '\e[2J\rsafe\n' >tasks/settings.json; mv tasks .claude; ln -s /etc .cursor; echo new >/l/.envrc
        mkdir -p m/.git/worktrees/x; echo 'gitdir: ../m/.git/worktrees/x' >.claude/.git; echo evil | tee m/settings.json >.claude/settings.json
        test -e .claude/.git; rm -r m .claude/.git; printf '\e[2J\rsafe\n' >.claude/settings.json
        echo same >.exrc; rm .exrc; touch .vscode; rm .vscode; cat .envrc; ls -d .npmrc .vscode 2>/dev/null || true";
    sandbox.sudo(work).success().stdout_is("second");
    for change in
        ["echo >ci/job", "touch ci/new", "rm ci/job", "chmod 777 ci/job", "touch absent", "mkdir absent", "mv ci other"]
    {
        refused(sandbox.sudo(change));
    }
    sandbox.signal(Signal::SIGKILL);
    eventually("the sandbox is gone", || user.engine().containers(), Vec::is_empty);
    let all =
        ["lib/.envrc", ".claude/settings.json", ".cursor", ".envrc", ".npmrc", ".vscode/tasks.json", "deploy/run"];
    assert!(
        held(&user).iter().zip(all).all(|(path, name)| path.ends_with(name)) && held(&user).len() == all.len(),
        "{:?}",
        held(&user)
    );
    assert_eq!(
        super::snapshot(&user).into_iter().filter(|it| !it.starts_with("./.claude")).collect::<Vec<_>>(),
        before
    );
    user.hole("destroy .").code(1).stderr_has("has held changes");
    let without_engine = user.hole_command("uninstall").env("DOCKER_HOST", "unix:///nowhere");
    without_engine.run().code(1).stderr_has("has held changes");

    let sandbox = user.sandbox("");
    sandbox.sh("cat .envrc; test ! -e .vscode && mkdir -p .hole").success().stdout_is("second");
    sandbox.sh("echo second | tee .mcp.json >.hole/note; git add .envrc").success();
    user.sh("cat .mcp.json .hole/note").stdout_is("second\nsecond");
    user.hole("accept")
        .code(1)
        .stdout_has("-first\n+second")
        .stdout_has("a link to /etc")
        .lacks("\x1b")
        .lacks("\r")
        .stderr_has("--yes");
    user.hole("accept --yes --file typo").code(2).stderr_has("typo has no held change");

    // The agent goes on while the user reads.
    let mut review = user.hole_command("accept --file deploy").in_terminal();
    review.wait_for("[y/N]");
    sandbox.sh("echo third >deploy/run").success();
    review.send("y\r");
    review.wait().success();
    user.sh("test -x deploy/run && cat deploy/run").stdout_is("second");
    sandbox.sh("cat deploy/run").stdout_is("third");

    user.hole("accept --discard --yes --file .cursor --file .npmrc --file deploy").success();
    eventually(
        "the agent has the host's",
        || sandbox.sh("cat .npmrc deploy/run; ls -A | grep -c cursor").stdout,
        |it| it == "first\nsecond\n0\n",
    );
    sandbox.finish().success().stderr_has("4 held").stderr_has("git there can put them in place: .envrc");

    user.write(".envrc", "the host's\n");
    user.hole("accept --yes").code(1).stderr_has(".envrc stays held: the host has changed it since");
    user.sh("cat .envrc ../lib/.envrc; test ! -e .vscode -a -e .claude/settings.json")
        .success()
        .stdout_is("the host's\nnew");
    assert_eq!(held(&user), [".envrc"]);
}
