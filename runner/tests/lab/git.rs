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
fn nothing_that_the_agent_left_running_writes_after_the_list() {
    let user = User::new();
    let work = "touch .envrc; (while :; do date +%N >>ticks; sleep 0.005; done) &>/dev/null </dev/null &
        until [ -s ticks ]; do sleep 0.01; done";
    let mut hole = user.hole_command("apply shell -- bash -c").arg(work).spawn();
    eventually("the list is shown", || hole.output().stderr, |said| said.contains("hole: files:"));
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
        for path in .git ../project/.git/{config,hooks/new,worktrees/linked/commondir}; do echo '[evil]' >$path; done";
    user.apply("../linked", from_linked).success().stdout_is("[]").stderr_has("4 held");
    user.sh("git show --format= --name-only linked").success().stdout_is("open");
}

#[test]
fn nested_containers_have_the_same_view() {
    let user = User::new();
    user.write("api/.env", "first");
    user.write("api/open", "visible");
    user.settings(json!({"container": {"docker": true}, "files": {"exclude": ["**/.env"]}}));
    let sandbox = user.sandbox("");
    sandbox.sh(crate::sidecar::IMPORT).success();
    sandbox.sh(r#"docker run -di --privileged --name early -v "$PWD/api:/api" tiny cat"#).success();

    user.sh("echo canary >saved; mv saved api/.env").success();
    sandbox.sh("docker exec early cat /api/.env /api/open").success().stdout_is("visible");
    sandbox.sh(r#"docker run --rm -v "$PWD:/all" tiny cat /all/api/.env /all/api/open"#).success().stdout_is("visible");
    sandbox
        .sh("docker exec early bash -c 'echo evil >/api/.envrc; echo over >/api/open'; cat api/.envrc")
        .stdout_is("evil");
    sandbox.finish().success().stderr_has("1 changed, 0 deleted, 1 held");
    user.hole("undo --yes").success();
    user.sh("cat api/.env api/open; test ! -e api/.envrc").success().stdout_is("canary\nvisible");
}

#[test]
fn git_treats_the_work_tree_as_the_hosts_does() {
    let mut user = User::new();
    let (dir, library) = (user.dir.display().to_string(), user.mkdir("../work [1]"));
    let config = format!(
        "[user]\nname = Ada\nemail = ada@home.example\n[core]\nautocrlf\nexcludesFile = {dir}/ignore\n\
         [merge \"ours\"]\ndriver = true\n[http]\nextraHeader = canary\n[credential]\nhelper = !echo canary\n\
         [url \"https://canary@git.example/\"]\ninsteadOf = x:\n[includeIf \"gitdir:{dir}/work*/\"]\npath = work.config\n"
    );
    user.set_env("GIT_CONFIG_GLOBAL", user.write("../gitconfig", config));
    user.write(
        "../work.config",
        format!("[user]\nemail = ada@work.example\n[core]\nexcludesFile = {dir}/work.ignore\n"),
    );
    user.write("../ignore", "notes.local\n");
    user.write("../work.ignore", "plans\n");
    user.write("../xdg/git/attributes", "*.raw -text\n");
    user.set_env("XDG_CONFIG_HOME", user.dir.join("xdg"));
    user.set_env("GIT_COMMITTER_NAME", "Bot");
    user.set_env("GIT_CONFIG_PARAMETERS", "'init.defaultBranch=trunk'");
    user.git_init();
    user.sh("cd ../work\\ *; git init -q; touch plans notes.local").success();
    let mut settings = json!({"libraries": {library.to_str().unwrap(): {"path": "/lib [1]", "readwrite": true}}});

    let work = r#"set -e; touch junk; $git clean -fdq; ls; printf 'a\r\n' | tee a.raw >a.txt; $git add -A 2>/dev/null
        $git commit -qm work; $git ls-files --eol | cut -d' ' -f1; $git log -1 --format='%an %ae %cn'
        $git rm -q a.*; $git commit -qm undo; git config merge.ours.driver; git config init.defaultBranch
        cd /lib\ *; $git status --short; git config user.email; ! grep -r canary /run/hole/git /etc/gitconfig"#;
    let expected = "notes.local\ni/crlf\ni/lf\nAda ada@home.example Bot\ntrue\ntrunk\n?? notes.local\nada@work.example";
    user.write("notes.local", "mine");
    user.global_settings(&settings);
    user.apply("", &format!("git=/usr/bin/git; {work}")).success().stdout_is(expected);

    // The wrapper's own ignore file, and a ~/.gitconfig whose files are not mounted.
    settings["files"] = json!({"exclude": [".env"], "include": {format!("{dir}/included"): "~/.gitconfig"}});
    user.write("../included", format!("[user]\nemail = ada@home.example\n[core]\nexcludesFile = {dir}/ignore\n"));
    user.write(".env", "hidden");
    user.global_settings(&settings);
    user.apply("", &format!("git=git; git config --global a.b c || exit; {work}")).success().stdout_is(expected);
}

#[test]
fn lfs_files_become_pointers_and_a_push_brings_their_objects() {
    let user = signing_user();
    user.write(".gitattributes", "*.bin filter=lfs -text\n");
    user.git_init();
    user.sh("git init -q --bare remote.git; echo /remote.git >.git/info/exclude; git remote add origin \"file://$PWD/remote.git\"")
        .success();
    user.write_script(".git/hooks/pre-push", "#!/bin/sh\necho own hook got $(wc -l)\n");
    let controls =
        || user.sh("git config --list | grep -v ^lfs.repositoryformatversion; cat .git/hooks/*").success().stdout;
    let before = controls();

    let work = "set -e; echo content >a.bin; /usr/bin/git add a.bin; git commit -qm big; git show HEAD:a.bin
        /usr/bin/git push -q origin main; cat remote.git/lfs/objects/*/*/*";
    let output = user.apply("", work).success().stdout_has("oid sha256:").stdout_has("own hook got 1");
    output.stdout_has("content").lacks("error");
    assert_eq!(controls(), before);

    user.sh("rm -r .git/hooks").success();
    let work = "set -e; git lfs track '*.iso'; echo more >b.iso; git add -A; git commit -qm more; git show HEAD:b.iso
        sudo rm /usr/bin/git-lfs; echo new >c.bin; git add c.bin && exit 1; touch a.bin; git status --short";
    user.apply("", work).success().stdout_has("oid sha256:").lacks("a.bin").stderr_has("add git-lfs to the image");
    assert!(!user.path(".git/hooks").exists());
}

#[test]
fn a_missing_filter_stops_only_the_files_that_need_it() {
    let user = signing_user();
    user.write_script("../bin/scramble", "#!/bin/sh\ntr a-z n-za-m\n");
    user.write(".gitattributes", "*.global filter=global\n*.own filter=own\n*.here filter=here\n");
    user.write("deep/.gitattributes", "*.named filter=named\n");
    let set_up = "git init -qb main; git config --global filter.global.clean scramble
        git config filter.own.clean scramble; git config filter.own.required false; git config filter.here.clean 'tr a-z A-Z'
        for file in a.global a.own deep/a.named; do echo plain >$file; done; git add -A; git commit -qm first";
    user.sh(set_up).success();

    let sandbox = user.sandbox("");
    let unchanged = "set -e; touch a.* deep/a.*; git status --short; git diff; echo low | tee code >a.here
        git add -A; git commit -qm code; git show --format= --name-only; git show HEAD:a.here";
    sandbox.sh(unchanged).success().stdout_is("a.here\ncode\nLOW");
    for name in ["global", "own", "named"] {
        let refusal = sandbox.sh(&format!("echo secret >deep/b.{name}; /usr/bin/git add deep/b.{name}")).failure();
        refusal.stderr_has(&format!("deep/b.{name} needs the git filter '{name}'")).stderr_has("on the host");
    }
    let later = "mkdir new; echo '* filter=later' >new/.gitattributes; echo secret >new/file; git add new/file";
    sandbox.sh(later).failure().stderr_has("filter 'later'");
    sandbox
        .sh("git config --global filter.named.clean rev; git add deep/b.named; git show :deep/b.named")
        .stdout_is("terces");
    // Last, since git reads a file again at each write of the index if it was recorded in the index's own second.
    sandbox.sh("echo PLAIN >a.own; git commit -am changed").failure().stderr_has("filter 'own'");
}

#[test]
fn a_project_whose_repository_lies_outside_is_told_the_flag_that_gives_it_git() {
    let mut user = User::new();
    user.set_env("GIT_CONFIG_GLOBAL", user.write("../gitconfig", "[user]\nname = Test\nemail = test@example.com\n"));
    user.write("a folder/file", "x");
    user.git_init();
    user.sh("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib; git worktree add -q ../linked")
        .success();
    let top = user.project.clone();
    for project in ["a folder", "lib", "../linked"] {
        user.project = top.join(project);
        let told = user.apply("", "true").success().stderr;
        let flag = told.lines().find(|it| it.contains("no git")).and_then(|it| it.split('`').nth(1)).expect(&told);
        let work = "touch new; git add new; git commit -qm inside; git config core.pager planted";
        let apply = user.hole_command("apply shell").args(shlex::split(flag).unwrap());
        apply.args(["--", "bash", "-ec", work]).run().success().lacks("no git");
        user.sh("git log -1 --format=%s; git config core.pager || echo held").success().stdout_is("inside\nheld");
    }
}
