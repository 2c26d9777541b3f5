//! Uncommitted work on its way into a clone, and the agent's work on its way out.

use serde_json::json;

use super::{inside, listed, start, with_repository};
use crate::support::{User, eventually_equals};

/// Every name, mode, link and byte of the project, but git's own files.
fn snapshot(user: &User) -> String {
    let list = "find . -name .git -prune -o -printf '%p %m %l\\n' -type f -exec sha256sum {} \\; | LC_ALL=C sort";
    user.sh(list).success().stdout
}

#[track_caller]
fn changes(user: &User, name: &str) -> Vec<String> {
    let all = user.hole(&format!("changes {name} --json")).success().json();
    let line = |it: &serde_json::Value| format!("{} {}", it["change"].as_str().unwrap(), it["path"].as_str().unwrap());
    all["changes"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn uncommitted_work_goes_in_and_the_agents_work_comes_back_whole_or_not_at_all() {
    let user = User::new();
    user.settings(json!({"files": {"exclude": ["**/.env"]}}));
    let files = "seq 20 | tee list >LICENSE; printf 'build\\n' >.gitignore; mkdir -p old/deep sealed; touch old/deep/file gone tool sealed/file
                 echo committed >.env; printf 'a\\nb\\n' >plain.txt; echo '*.txt eol=crlf' >.gitattributes";
    user.sh(files).success();
    let user = with_repository(user);
    let uncommitted = "echo mine >>README; echo staged >staged; git add staged; git rm -q gone; echo draft >'a draft'
        echo s3cret | tee .env .env~ >old/.env; echo built >build; ln -s /etc/hostname link
        echo 'LICENSE filter=mark' >.git/info/attributes; git config filter.mark.clean 'touch ../ran; cat'; touch LICENSE";
    user.sh(uncommitted).success();

    start(&user, "a", "--clone --with-changes").success();
    assert!(!user.dir.join("ran").exists());
    let look = "git status --porcelain; readlink link; grep -rl s3cret . || echo none";
    inside(&user, "a", look)
        .success()
        .stdout_is(" M README\n D gone\n?? \"a draft\"\n?? link\n?? staged\n/etc/hostname\nnone");
    user.sh("git status -s; rm ../ran .git/info/attributes old/.env .env~").success();
    assert_eq!(changes(&user, "a"), [""; 0]);
    start(&user, "b", "--with-changes").success();
    start(&user, "idle", "--with-changes").success();

    let work = r#"sed -i s/^2$/two/ list; git commit -qam two; git gc -q --prune=now; rm 'a draft'; chmod +x tool
        git rm -qr old; echo flat >old; mkdir -p new/deep; printf '\0\1' >new/deep/binary; echo more >>README
        touch $'odd\n\e[31m' build sealed/z; printf 'c\r\n' >>plain.txt"#;
    inside(&user, "a", work).success();
    inside(&user, "b", "sed -i s/^2$/deux/ list; echo b >only-b").success();
    user.hole("stop a").success();
    let expected = [
        "changed README",
        "deleted a draft",
        "changed list",
        "added new/deep/binary",
        "added odd\n\x1b[31m",
        "added old",
        "deleted old/deep/file",
        "changed plain.txt",
        "added sealed/z",
        "changed tool",
    ];
    assert_eq!(changes(&user, "a"), expected);
    user.hole("changes a --diff").success().stdout_has("-2\n+two\n").stdout_has(" mine\n+more\n").lacks("\x1b");

    // The last of the writes fails.
    user.sh("sed -i s/^19$/nineteen/ list; chmod 555 sealed").success();
    let before = snapshot(&user);
    user.hole("accept a").failure().stderr_has("nothing was changed").stderr_has("sealed/z");
    assert_eq!(snapshot(&user), before);

    user.sh("chmod 755 sealed").success();
    let before = snapshot(&user);
    let accepted = user.hole("accept a").success().stderr;
    let look = r"grep -c '^[a-z]' list; cat README old plain.txt .env; test -x tool -a ! -e 'a draft' -a -e new/deep/binary
                 git log -1 --format=%s hole-a/main; git diff --cached --name-only";
    user.sh(look).success().stdout_is("2\nhello\nmine\nmore\nflat\na\nb\nc\ns3cret\ntwo\ngone\nstaged");
    let after = snapshot(&user);
    assert!(accepted.contains("`hole undo a`"), "{accepted}");
    user.hole(&format!("{} --yes", accepted.split('`').nth(1).unwrap().trim_start_matches("hole "))).success();
    assert_eq!(snapshot(&user), before);
    user.hole("accept a").success();
    assert_eq!(snapshot(&user), after);

    let conflict = user.hole("accept b").code(1).stdout_has("+<<<<<<< yours\n two\n+=======\n+deux\n");
    conflict.stderr_has("nothing was changed");
    assert_eq!(snapshot(&user), after);
    user.hole("stop a b idle --rm")
        .code(1)
        .stderr_has("removed a")
        .stderr_has("removed idle")
        .stderr_has("removed: b;");
    assert_eq!(listed(&user, "b")["state"], "running");

    // Each accept counts from the one before it.
    user.hole("accept b --discard --file list --yes").success();
    user.hole("accept b").success().stdout_is("  added    only-b");
    inside(&user, "b", "rm only-b; sed -i s/^10$/ten/ list; git switch -qd; git commit -qam adrift").success();
    user.hole("stop b --rm").code(1);
    user.hole("accept b").success().stdout_is("  changed  list\n  deleted  only-b");
    user.sh("grep '^[a-z]' list; git log -1 --format=%s hole-b/detached-HEAD")
        .success()
        .stdout_is("two\nten\nnineteen\nadrift");
    user.hole("stop b --rm").success();
    user.engine().assert_nothing_left();
}

#[test]
fn nothing_of_a_clone_runs_on_the_host_or_gets_there_unseen() {
    let user = User::new();
    user.settings(json!({"files": {"exclude": [".env", "keys"], "protect": ["LICENSE"], "hold": ["Makefile"]}}));
    user.sh("seq 30 >Makefile; echo free >LICENSE; mkdir keys ../outside; touch keys/.keep").success();
    let user = with_repository(user);
    user.sh("echo s3cret >.env; ln -s ../outside out; echo private >later").success();
    start(&user, "a", "--clone").success();

    let mark = user.dir.join("ran-on-the-host");
    let plant = format!(
        r#"echo agent | tee .env LICENSE later >notes; mkdir -p keys out .vscode; touch keys/new out/escaped
           ln -s notes .envrc; echo last >>Makefile; echo '* filter=mark merge=mark diff=mark' >.gitattributes
           for key in filter.mark.clean filter.mark.smudge merge.mark.driver diff.mark.textconv core.fsmonitor; do
               git config $key 'mkdir -p {0}; touch {1}; cat'; done
           mkdir -p bare/objects bare/refs; echo 'ref: refs/heads/x' >bare/HEAD; echo '[core] pager = evil' >bare/config
           git init -q inner; echo in >inner/file; git -C inner config core.pager evil
           git -C inner add file; git -C inner commit -qm inner"#,
        user.dir.display(),
        mark.display()
    );
    inside(&user, "a", &plant).success();
    user.settings(json!({"files": {"exclude": ["later"]}}));

    let before = snapshot(&user);
    user.hole("accept a --yes").code(1).stdout_has("out/escaped  (out is a file or a link").lacks("s3cret");
    user.hole("accept a --discard --file out --yes").success();
    let shown = user.hole("accept a").code(1).stderr_has("add --yes").lacks("s3cret").lacks("private");
    let shown = shown.stdout_has(" 1\n 2\n").stdout_has(" 30\n+last\n").stdout_has("a link to notes");
    let shown = shown.stdout_has("+++ notes\tmode 644\n@@ -0,0 +1 @@\n+agent").stdout_has("+[core] pager = evil");
    for left_out in [".env", "later", "LICENSE", "keys/new"] {
        assert!(shown.stderr.contains(&format!("{left_out} stays out")), "{}", shown.stderr);
    }
    assert_eq!(snapshot(&user), before);

    let mut asked = user.hole_command("accept a").in_terminal();
    asked.wait_for("[y/N]");
    inside(&user, "a", "echo unseen >>Makefile").success();
    asked.send("y\n");
    asked.wait().success();
    user.sh("cat .env later LICENSE inner/file; tail -1 Makefile; ls -A keys inner ../outside | xargs")
        .success()
        .stdout_is("s3cret\nprivate\nfree\nin\nlast\n../outside: inner: file keys: .keep");
    assert!(!mark.exists());

    user.hole("stop a --rm").code(1).stderr_has("uncommitted");
    user.hole("accept a --discard --yes").success();
    user.hole("stop a --rm").code(1).stderr_has("unpushed commits in the repository inner");
    user.hole("stop a --rm --force").success();
}

#[test]
fn a_clone_has_the_submodules_and_the_lfs_content_of_the_host() {
    let mut user = with_repository(User::new());
    user.settings(json!({"files": {"exclude": ["**/secret.*"]}}));
    let set_up = r#"git config --global protocol.file.allow always; git lfs install >/dev/null
        for name in leaf lib unused; do git init -q ../$name; (cd ../$name; git lfs track '*.bin'
            for file in code big.bin secret.txt; do echo $name-$file >$file; done; git add -A; git commit -qm $name); done
        (cd ../lib; git submodule add -q ../leaf; git commit -qm leaf)
        git submodule add -q ../lib 'vendor/a lib'; git submodule add -q ../unused; git submodule update -q --init --recursive
        git lfs track '*.bin'; for name in big lost secret; do echo $name-content >$name.bin; done; cp secret.bin copy.bin
        git add -A; git commit -qm all; git submodule deinit -q -f unused
        git switch -qc side; echo side-content >big.bin; git commit -qam side; git switch -q main
        find .git/lfs/objects -name "$(sha256sum <lost.bin | cut -c-64)" -delete
        echo edited >>'vendor/a lib/leaf/code'"#;
    user.sh(set_up).success();

    start(&user, "a", "--with-changes").success().stderr_has("vendor/a lib/leaf/secret.txt");
    let look = "cat big.bin vendor/*/{big.bin,leaf/big.bin,leaf/code}; head -qn1 lost.bin copy.bin | cut -c-7; find . -name 'secret.*'
        grep -rl secret-content . || echo none; git submodule status --recursive | cut -c1 | tr -d '\n'; echo; git status -s
        git switch -qd host/side; cat big.bin; git switch -q main";
    inside(&user, "a", look).success().stdout_is(
        "big-content\nlib-big.bin\nleaf-big.bin\nleaf-code\nedited\nversion\nversion\nnone\n-  \n m \"vendor/a lib\"\nside-content",
    );
    assert_eq!(changes(&user, "a"), [""; 0]);

    let work = "echo new-content >big.bin; cd vendor/*; echo more >>code; git commit -qm more code; touch leaf/new
                cd ../..; git commit -qam bump";
    inside(&user, "a", work).success();
    assert_eq!(changes(&user, "a"), ["changed big.bin", "changed vendor/a lib/code", "added vendor/a lib/leaf/new"]);
    user.hole("stop a --rm").code(1).stderr_has("unfetched commits in the submodule vendor/a lib");
    user.hole("accept a").success();
    user.hole("stop a --rm").success();
    user.sh("cat big.bin; cd vendor/*; cat code; git log -1 --format=%s hole-a/detached-HEAD; ls leaf/new")
        .success()
        .stdout_is("new-content\nlib-code\nmore\nmore\nleaf/new");

    // A submodule is a project like any other.
    user.project = user.path("vendor/a lib");
    user.apply("--name b --clone", "cat leaf/code big.bin; echo b >>code")
        .success()
        .stdout_is("leaf-code\nlib-big.bin");
    user.hole("accept b").code(1).stdout_has("conflict code");
    user.hole("stop b --rm --force").success();
}

#[test]
fn each_command_of_the_morning_points_to_the_work_and_counts_it_alike() {
    let user = User::new();
    user.sh("printf 'a\\nb\\n' >plain; echo tool >tool; echo end >last; echo 'plain eol=crlf' >.gitattributes")
        .success();
    let user = with_repository(user);
    user.sh("git config core.fileMode false; chmod +x tool; echo mine >>README").success();
    let work = "rm plain tool; printf end >last; echo done; sleep 1000";
    let started = user.apply("--name a --with-changes --background", work).success();
    assert_eq!(started.stderr.lines().filter(|it| !it.contains("building")).count(), 1, "{}", started.stderr);
    eventually_equals(|| user.hole("output a").stdout, "done\n");
    user.hole("changes").success().stderr_has("`hole changes NAME`: a");
    user.hole("accept").success().stderr_has("`hole accept NAME`: a");
    user.hole("changes a --diff").success().stdout_has("-end\n+end\n\\ No newline at end of file\n");
    user.hole("accept a --file last").success().stderr_has("still at work");
    user.hole("undo a --yes").success();

    user.hole("stop a").success().stderr_has("hole changes a");
    assert_eq!(listed(&user, "a")["filesChanged"], 3);
    user.hole("stop a --rm").code(1).stderr_has("uncommitted files: 2");
    start(&user, "a", "--with-changes").success().stderr_has("--with-changes brings nothing");
    // The host's copies differ from a checkout in their line ends and their mode, which is no change of the user's.
    user.hole("accept a").success().stdout_is("  changed  last\n  deleted  plain\n  deleted  tool");
    user.hole("stop a --rm").success();
    user.hole("undo a --yes").success();
    assert_eq!(user.read("plain"), "a\nb\n");

    let aside = "git switch -qc aside; touch new; git add new; git commit -qm aside; git switch -q main";
    user.apply("--name a --clone", aside).success().stderr_has("but it has commits: `git fetch hole-a`");
}

#[test]
fn work_in_an_inner_repository_is_unsaved_and_another_worktree_is_only_a_branch() {
    let user = with_repository(User::new());
    let lib = "git init -q ../lib; git -C ../lib commit -q --allow-empty -m first
        git -c protocol.file.allow=always submodule add -q ../lib; git commit -qm lib";
    user.sh(lib).success();
    start(&user, "a", "--clone").success();
    let unsaved_after = |work: &str| {
        inside(&user, "a", work).success();
        user.sh("git fetch -q --no-recurse-submodules hole-a").success();
        user.hole("stop a --rm").code(1)
    };
    unsaved_after("cd lib; touch new; git add new; git stash -q").stderr_has("stashes: 1 in lib");
    let tagged = "cd lib; git stash pop -q; git commit -qm new; git tag v2; cd ..; git commit -qam bump";
    unsaved_after(tagged).stderr_has("unfetched commits in the submodule lib").lacks("stashes");
    let own = "git init -q own; git -C own commit -q --allow-empty -m own; git add own 2>/dev/null; git commit -qm own";
    unsaved_after(own).stderr_has("unpushed commits in the repository own");

    let aside = "git reset -q --hard HEAD^; rm -rf own; git worktree add -q tree -b side; echo side >>tree/README
        git -C tree commit -qam side; echo main >>README";
    inside(&user, "a", aside).success();
    let inner = "cd tree; git init -q own; git -C own commit -q --allow-empty -m own; git add own 2>/dev/null; git commit -qm own";
    unsaved_after(inner).stderr_has("tree/own");
    inside(&user, "a", "cd tree; git reset -q --hard HEAD^; rm -rf own").success();
    user.hole("accept a").success().stdout_is("  changed  README\n  added    lib/new");
    user.hole("stop a --rm").success();
    user.sh("git show hole-a/side:README").success().stdout_is("hello\nside");
}

#[test]
fn accept_counts_from_what_was_merged_and_names_a_start_that_was_not() {
    let user = User::new();
    user.write("config", "sample\n");
    let user = with_repository(user);
    user.sh("git rm -q --cached config; echo config >.git/info/exclude; echo s3cret >config").success();
    start(&user, "a", "--with-changes").success();
    inside(&user, "a", "test ! -e config; echo one >>README; git commit -qm one README").success();
    start(&user, "b", "--from a").success();
    user.hole("changes b").success().stderr_has("which your HEAD does not have");

    user.sh("git reset -q --hard; git fetch -q hole-a; git merge -q hole-a/main").success();
    user.hole("changes b").success().lacks("does not have");
    user.hole("accept a").success().stderr_has("no file that you lack");
    inside(&user, "a", "echo hello >README").success();
    user.hole("accept a").success().stdout_is("  changed  README");
    assert_eq!(user.read("README"), "hello\n");
}
