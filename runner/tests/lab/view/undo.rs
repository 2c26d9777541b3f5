//! `hole changes` and `hole undo`, and a view that ends.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{catch_up, git_user, held, snapshot};
use crate::support::{User, eventually, is_podman, is_rootless};

#[test]
fn everything_comes_back_after_the_agent_has_deleted_it_and_hole_was_killed() {
    let user = git_user();
    user.write("src/main.c", "committed\n");
    user.write(".gitignore", "target\n");
    user.git_init();
    let set_up = r"echo uncommitted >>src/main.c; echo draft >notes; chmod 600 notes; ln notes twin; ln -s nowhere link; mkfifo pipe
        printf x >$'not \xff utf8'; mkdir -p empty locked target; echo in >locked/file; chmod 555 locked; echo built >target/out
        truncate -s 5G sparse; echo end >>sparse; git config my.key value; echo true >.git/hooks/pre-push; git gc -q";
    user.sh(set_up).success();
    let without_big = |user: &User| user.sh("mv sparse target ..").succeeded().then(|| snapshot(user)).unwrap();
    let before = without_big(&user);
    user.sh("mv ../sparse ../target .").success();

    let sandbox = user.sandbox("");
    sandbox
        .sh("tail -c4 sparse; chmod u+w locked; rm -rf ./* .git; ls -A; echo new >new")
        .success()
        .stdout_is("end\n.gitignore");
    sandbox.signal(Signal::SIGKILL);
    eventually("the sandbox is gone", || user.engine().containers(), Vec::is_empty);
    let changes = user.hole("changes --diff").success().stdout_has("deleted  src/main.c").stdout_has("-uncommitted");
    changes.stdout_has("added    new").stdout_has(r"not \xff utf8").lacks("target/out");
    user.hole("undo").code(1).stdout_has("restore  notes");
    user.sh("test ! -e notes").success();

    let said = user.hole("undo --yes").success().stderr;
    user.sh("tail -c4 sparse; du -k sparse | cut -f1; ls target; git fsck --no-dangling; git show HEAD:src/main.c")
        .stdout_is("end\n4\ncommitted");
    assert_eq!(without_big(&user), before);
    assert_eq!(held(&user), [""; 0]);
    user.sh(&format!("stat -c %a {}/files", user.hole_home.display())).stdout_is("700");

    // It lost nothing itself.
    user.hole(&format!(
        "undo --yes --file new --run {}",
        said.rsplit("--run ").next().unwrap().split('`').next().unwrap()
    ))
    .success();
    assert_eq!(user.read("new"), "new\n");
}

#[test]
fn undo_spares_what_was_changed_afterwards_and_takes_gits_state_back_whole_or_not_at_all() {
    let user = git_user();
    for path in ["a", "b", "c", "log", "big/data"] {
        user.write(path, "first\n");
    }
    user.git_init();
    let head = || user.sh("git log --format=%s; git status --short").success().stdout;
    let first = head();

    let sandbox = user.sandbox("");
    sandbox
        .sh("echo agent | tee a b c new; echo agent >>log; mv big moved; git add -A; git commit -qm agent")
        .success();
    user.write("c", "host\n");
    eventually("the host's edit shows", || sandbox.sh("cat c").stdout, |it| it == "host\n");
    sandbox.sh("echo agent >c").success();
    sandbox.finish().success().stderr_has("files: 2 added, 4 changed, 1 deleted, 0 held, and changes in .git");
    let commit = user.sh("echo later >b; git status --short >&2; git rev-parse HEAD").success().stdout;
    let undone = user
        .hole("undo --yes")
        .code(1)
        .stdout_has("spare    b  (it was changed after")
        .stdout_has("as the host wrote it");
    undone.stdout_has("restore  .git");
    user.sh(&format!("cat b c log big/data; ls; git cat-file -t {commit}"))
        .stdout_is("later\nhost\nfirst\nfirst\na\nb\nbig\nc\nlog\ncommit");
    user.sh("git checkout -q .").success();
    assert_eq!(head(), first);

    user.apply("", "echo agent >a; git commit -qam agent").success();
    user.sh("git commit -q --allow-empty -m mine").success();
    user.hole("undo --yes").code(1).stdout_has("spare    .git  (its refs");
    user.sh("git log -2 --format=%s; cat a").stdout_is("mine\nagent\nfirst");

    user.apply("--direct", "echo plain >a").success();
    user.hole("undo --yes").code(2).stderr_has("plain mounts");
}

#[test]
fn undo_keeps_a_commit_that_the_user_made_between_two_steps_of_the_agents() {
    let user = git_user();
    ["agents", "mine"].iter().for_each(|path| drop(user.write(path, "first\n")));
    user.git_init();
    let sandbox = user.sandbox("");
    sandbox.sh("touch agents; git status --short; git add agents; sleep 0.1").success();
    user.sh("echo second >mine; git commit -qam mine").success();
    catch_up(&user, &sandbox);
    sandbox.sh("echo second >agents; git commit -qam agent").success();
    sandbox.finish().success();
    user.hole("undo --yes").success();
    user.sh("git log -1 --format=%s; git status --short; cat agents mine").stdout_is("mine\nfirst\nsecond");
}

#[test]
fn what_the_agent_has_moved_comes_back_whatever_becomes_of_it_there() {
    let user = git_user();
    let paths = ["a.py", "src/old/target/A.java", "fixtures/node_modules/a/node_modules/b", "dir/file"];
    paths.iter().for_each(|path| drop(user.write(path, "committed\n")));
    user.git_init();
    user.write(".gitignore", "target\nnode_modules\n");
    paths.iter().for_each(|path| drop(user.write(path, "uncommitted\n")));
    // This makes its folder too large to be saved as a whole.
    user.sh("head -c 1M /dev/zero >src/old/large").success();
    user.global_settings(json!({"files": {"undoLimit": "10m"}}));

    let work = "sed -i.bak s/un// a.py; mv dir aside; git mv src/old src/new; : >src/new/target/A.java; rm -r fixtures";
    user.apply("", work).success();
    user.sh("rm -r a.py.bak aside").success();
    user.hole("undo --yes");
    assert_eq!(paths.map(|path| user.read(path)), ["uncommitted\n"; 4]);
}

#[test]
fn an_undo_that_was_killed_is_finished_by_the_next() {
    let user = git_user();
    user.write("file", "committed\n");
    user.git_init();
    user.apply("", "rm -r file .git/refs").success();
    user.sh("mkdir -m 700 .git/refs").success();
    user.hole("undo --yes").success();
    user.sh("git show HEAD:file; cat file").success().stdout_is("committed\ncommitted");
}

#[test]
fn what_cannot_be_saved_is_not_destroyed_and_a_project_may_move() {
    let mut user = git_user();
    user.write(".gitignore", "node_modules\n");
    user.git_init();
    user.sh("mkdir node_modules; for file in one two node_modules/built; do head -c 5M /dev/urandom >$file; done; cp one two ..").success();
    user.global_settings(json!({"files": {"undoLimit": "8m"}}));

    let sandbox = user.sandbox("--name box");
    sandbox.sh("rm node_modules/built; mv one node_modules; rm -r node_modules; echo more >>two; mv two three; chmod 600 three").success();
    for loss in ["rm three", ": >three", "echo x | dd of=three conv=notrunc", "touch four; mv four three"] {
        sandbox.sh(loss).failure().stderr_has("quota");
    }
    eventually("the user is told", || sandbox.output().stderr, |said| said.contains("files.undoLimit"));

    user.sh("cd ..; mv project renamed").success();
    user.project = user.dir.join("renamed");
    sandbox.sh("echo after >after; echo evil >.envrc").success();
    sandbox.finish().success().stderr_has("1 held");
    user.sh("cat after; test ! -e .envrc").success().stdout_is("after");
    assert_eq!(held(&user), [".envrc"]);
    user.hole("stop box").success().stderr_has("1 held");
    user.hole("undo box --yes").success().stdout_has("node_modules/  (empty: build output is not saved)");
    user.sh("cmp one ../one; cmp two ../two; ls").success().stdout_is("node_modules\none\ntwo");

    // A week later.
    user.sh(&format!("touch -d '8 days ago' {}/files/*/view/runs/*/after", user.hole_home.display())).success();
    user.hole("undo --yes").code(2).stderr_has("no run to undo");
    user.sh(&format!("find {}/files -size +1M", user.hole_home.display())).success().stdout_is("");
}

#[test]
fn without_its_view_the_agent_has_no_project_and_what_it_synced_is_kept() {
    let mut user = User::new();
    user.write(".env", "canary");
    user.write("old", "first");
    user.settings(json!({"files": {"exclude": [".env"]}}));
    let sandbox = user.sandbox("");
    let view = user.engine().container("view");
    let server =
        user.engine().exec("view", "for it in $(grep -la hole-guar[d] /proc/[0-9]*/cmdline); do grep -h ^CapPrm ${it%/*}/task/*/status; done; ls /sys/class/net").success();
    // At most the passing of modes is left.
    let is_harmless = |it: &String| it == "lo" || it.ends_with("0000000000000000") || it.ends_with("000000000000000a");
    assert!(server.lines().len() > 4 && server.lines().iter().all(is_harmless), "{server:?}");

    let writer = r#"perl -MIO::Handle -e 'open F, ">old"; while (1) { print F ++$n, "\n"; F->flush && F->sync or last; open S, ">/tmp/synced"; print S $n; close S }'"#;
    sandbox
        .sh(&format!("({writer}) >/dev/null 2>&1 & until [ -s /tmp/synced ]; do sleep 0.01; done; sleep 0.2"))
        .success();
    let synced: usize =
        eventually("a count is read", || sandbox.sh("cat /tmp/synced").stdout.parse().ok(), Option::is_some).unwrap();
    user.engine().run(&["kill", &view]).success();
    let ended = eventually("hole ends", || sandbox.output(), |seen| seen.code.is_some());
    ended.code(125).stderr_has("its file view has ended").stderr_has("hole changes");
    assert!(user.read("old").lines().count() >= synced);
    user.hole("undo --yes").success();
    assert_eq!(user.read("old"), "first");
    if is_podman() || is_rootless() {
        return;
    }

    user.hole("doctor").success().stdout_has("ok      file view");
    user.tap_engine(|call| {
        call.body = call.body.replace("\"PathOnHost\":\"/dev/fuse", "\"PathOnHost\":\"/dev/no-fuse");
        None
    });
    user.apply("", "echo started; cat .env")
        .code(125)
        .lacks("started")
        .lacks("canary")
        .stderr_has("modprobe fuse")
        .stderr_has("--direct");
    user.hole("doctor").code(1).stdout_has("FAILED  file view").stderr_has("--clone");
    user.apply("--direct", "cat .env")
        .success()
        .stdout_is("canary")
        .stderr_has("can read what is otherwise hidden: .env");
    user.engine().assert_nothing_left();
}
