use std::thread;

use serde_json::json;

use super::{inside, listed, start, with_repository};
use crate::support::{User, World, eventually};

#[test]
fn three_clones_work_at_once_apart_and_their_branches_arrive() {
    let (user, world) = (with_repository(User::new()), World::new());
    let site = world.site("site");
    let names = ["one", "two", "three"];
    // Unfiltered, so that nothing but their isolation stands between them.
    thread::scope(|scope| {
        for name in names {
            let user = &user;
            scope.spawn(move || start(user, name, &format!("-u --clone --branch work/{name}")).success());
        }
    });

    let work = "echo $HOLE_INSTANCE_ID >mine; git add mine; git commit -qm \"by $HOLE_INSTANCE_ID\"; cat mine";
    let all = user.hole_command("exec one two three -- bash -ec").arg(work).run().success();
    all.stdout_has("one   | one").stdout_has("two   | two").stdout_has("three | three");
    let failing = r#"echo oops >&2; [ "$HOLE_INSTANCE_ID" != two ] || exit 7"#;
    let some = user.hole_command("exec one two three -- bash -c").arg(failing).run().code(7);
    some.stderr_has("three | oops").stderr_has("exit code 7 in two");

    let serve = "setsid perl -MIO::Socket::INET -e '$server = IO::Socket::INET->new(LocalPort => 8000, Listen => 5);
                 close $_ while $_ = $server->accept' >/dev/null 2>&1 &";
    user.hole_command("exec one two three -- bash -c").arg(serve).run().success();
    let connect = |address: &str| format!("sudo timeout 2 bash -c '</dev/tcp/{address}'");
    let addresses = names.map(|name| {
        let address = inside(&user, name, "hostname -i").success().stdout.trim().to_owned() + "/8000";
        eventually("its server answers itself", || inside(&user, name, &connect(&address)), |it| it.succeeded());
        address
    });
    thread::scope(|scope| {
        for (name, own) in names.iter().zip(&addresses) {
            let others = addresses.iter().filter(|address| *address != own);
            let tries: String = others.map(|it| format!("({} && echo reached {it}) & ", connect(it))).collect();
            let script = format!("sudo bash -c '</dev/tcp/{}/80'; {tries} wait", site.name);
            let user = &user;
            scope.spawn(move || inside(user, name, &script).success().stdout_is(""));
        }
    });

    let mut panes = user.hole_command("exec one two").env("TMUX_TMPDIR", &user.dir).in_terminal();
    let tmux = |words: &str| user.command("tmux").env("TMUX_TMPDIR", &user.dir).args(words.split(' ')).run();
    eventually("both panes are open", || tmux("list-panes -a").lines(), |panes| panes.len() == 2);
    for (pane, name) in [("%0", "one"), ("%1", "two")] {
        eventually(
            "it prompts",
            || tmux(&format!("capture-pane -p -t {pane}")).stdout,
            |it| it.contains("$ ") || it.contains("$\n"),
        );
        tmux(&format!("send-keys -t {pane} sed Space s/^/pane-of-/ Space mine Enter")).success();
        panes.wait_for(&format!("pane-of-{name}"));
    }
    ["%0", "%1"].iter().for_each(|pane| drop(tmux(&format!("send-keys -t {pane} exit Enter"))));
    panes.wait().success();

    user.hole("stop three").success();
    user.sh("git fetch --all").success();
    for name in names {
        user.sh(&format!("git show hole-{name}/work/{name}:mine")).success().stdout_is(name);
    }
    user.sh("git status --porcelain; git branch --show-current").success().stdout_is("main");

    user.hole("stop one two three --rm").success();
    user.engine().assert_nothing_left();
    user.sh("git remote; git log -1 --format=%s hole-two/work/two").success().stdout_is("by two");
}

#[test]
fn a_clone_holds_only_what_was_committed_and_the_host_runs_nothing_of_it() {
    let mut user = User::new();
    user.project = user.mkdir("../a b $x #1");
    let library = user.mkdir("../library");
    user.settings(json!({
        "files": {"exclude": ["secrets", "**/*.pem"]},
        "libraries": {library.to_str().unwrap(): {"path": "/library", "readwrite": true}},
    }));
    for file in ["secrets/token", "deep/er/key.pem", "deep/kept"] {
        user.write(file, "x");
    }
    let user = with_repository(user);
    user.sh("git remote add origin https://me:t0ken@git.example/team/app.git; git tag v1; git branch other
             echo stashed-words >README; git stash -q; echo edited >README; echo s3cret >.env")
        .success();
    user.write_script(".git/hooks/pre-push", "#!/bin/sh\ntouch ../hook-ran\n");
    let config_file = || user.sh("stat -c %i .git/config").success().stdout;
    let before = config_file();

    start(&user, "a", "--clone").success().stderr_has("--with-changes").stderr_has("deep/er/key.pem, secrets/token");
    assert!(!user.dir.join("hook-ran").exists());
    assert_eq!(config_file(), before, "a read-only mount of the file would have been lifted");

    inside(
        &user,
        "a",
        "git status --porcelain; find . -name .git -prune -o -type f -print | LC_ALL=C sort; cat README",
    )
    .success()
    .stdout_is("./.hole/settings.json\n./README\n./deep/kept\nhello");
    inside(
        &user,
        "a",
        "git branch --show-current; git tag; git rev-parse -q --verify host/other; git remote get-url origin",
    )
    .success()
    .stdout_has("main\nv1\n")
    .stdout_has("https://git.example/team/app.git");
    inside(&user, "a", "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'; cat .git/config")
        .success()
        .stdout_has("hello")
        .lacks("stashed-words")
        .lacks("t0ken");
    inside(&user, "a", "sudo touch /library/file").failure().stderr_has("Read-only");
    let mounts = user.engine().inspect(&user.engine().container("agent"))["Mounts"].take();
    // With an agent enabled, its login would be the one exception.
    let writable = mounts.as_array().unwrap().iter().filter(|mount| mount["Type"] == "bind" && mount["RW"] == true);
    assert_eq!(writable.count(), 0, "{mounts:#}");

    // Whatever the clone's configuration names would make this file, if it ran on the host.
    let mark = user.dir.join("ran-on-the-host");
    let plant = format!(
        r#"echo work >work; git add -A; git commit -qm work; git tag planted
           printf '#!/bin/sh\nmkdir -p {0} && touch {1}\n' >/tmp/mark; chmod +x /tmp/mark
           for hook in post-checkout post-merge reference-transaction; do cp /tmp/mark .git/hooks/$hook; done
           echo '* filter=mark' >.git/info/attributes
           git config filter.mark.clean 'mkdir -p {0}; touch {1}; cat'; git config core.fsmonitor 'touch {1}; false'
           touch work; git status -s; test -e {1}; touch work"#,
        user.dir.display(),
        mark.display()
    );
    inside(&user, "a", &format!("sudo chmod 777 {}; {plant}", user.dir.display())).success();
    user.sh("git fetch hole-a; git diff --name-status main hole-a/main; git tag").success().stdout_is("A\twork\nv1");

    user.sh("git commit -qam later; git push --no-verify -q hole-a").success();
    inside(&user, "a", "git log -1 --format=%s host/main").success().stdout_is("later");

    user.hole("stop a --rm").success();
    assert!(!mark.exists());
}

#[test]
fn a_stopped_clone_returns_with_its_files_and_its_filter() {
    let (user, world) = (User::new(), World::new());
    let (allowed, denied) = (world.site("allowed"), world.site("denied"));
    user.settings(json!({"network": {"allow": [allowed.name]}}));
    let user = with_repository(user);
    user.apply("--name a --clone --branch topic", "echo draft >draft; sudo touch /opt/installed").success();

    let running = eventually("the branch is known", || listed(&user, "a"), |it| !it["branch"].is_null());
    for (key, value) in [("state", "running"), ("health", "ok"), ("branch", "topic"), ("egress", "filtered")] {
        assert_eq!(running[key], value, "{running:#}");
    }
    user.hole("stop a").success().stderr_has("stopped a");
    assert_eq!(user.engine().running(), [""; 0]);
    assert_eq!(listed(&user, "a")["state"], "stopped");
    user.hole("exec a -- true").code(125).stderr_has("hole apply --name a --detach");
    user.sh("git push hole-a").failure().stderr_has("not running");

    // Another sandbox's start sweeps, and a start that fails tears down; neither takes the clone.
    user.apply("", "true").success();
    user.hole("apply --name a --detach --scratch").failure();
    user.settings(json!({"network": {"allow": [allowed.name]}, "files": {"exclude": ["README"]}}));
    user.hole_command("apply --name a --detach").current_dir("/").run().success();

    inside(&user, "a", "test -e /opt/installed; test ! -e README; git branch --show-current; cat draft")
        .success()
        .stdout_is("topic\ndraft");
    inside(&user, "a", &format!("curl -fsS https://{}/back", allowed.name)).success();
    inside(&user, "a", &format!("sudo curl -fsS -m 10 http://{}/inside", denied.name)).failure();
    inside(&user, "a", &format!("sudo curl -fsS -m 10 http://{}/inside", denied.address)).failure();
    user.sh(&format!("curl -fsS http://{}/outside", denied.name)).success();
    assert!(denied.received("/outside") && !denied.received("/inside"));
}

#[test]
fn unsaved_work_of_every_kind_keeps_a_sandbox() {
    let user = with_repository(User::new());
    start(&user, "a", "--clone").success();
    let everything = "git commit -q --allow-empty -m work
        git checkout -q --detach; git commit -q --allow-empty -m tagged; git tag only-here
        git commit -q --allow-empty -m detached
        echo stashed >README; git stash -q
        git worktree add -q /tmp/outside -b outside main
        git worktree add -q .git/inner -b inner main; touch .git/inner/{1,2,3}
        git config status.showUntrackedFiles no; touch new";
    inside(&user, "a", everything).success();

    let refusal = user.hole("stop a --rm").code(1);
    for finding in [
        "unfetched commits on main: run `git fetch hole-a`",
        "unfetched commits at refs/tags/only-here",
        "unfetched commits at HEAD",
        "stashes: 1",
        "a worktree outside the workspace: /tmp/outside",
        "uncommitted files: 3",
        "uncommitted files: 1",
        "--force",
    ] {
        assert!(refusal.stderr.contains(finding), "no {finding:?} in {}", refusal.stderr);
    }
    user.hole("destroy .").code(1).stderr_has("the sandbox a holds work");

    let save = "git stash clear; rm new; git worktree remove /tmp/outside; git worktree remove -f .git/inner
                git switch -qc rescued";
    inside(&user, "a", save).success();
    user.hole("stop a").success();
    // FETCH_HEAD is no safe place.
    user.sh("git fetch -q --refmap= hole-a rescued").success();
    user.hole("stop a --rm").code(1).stderr_has("unfetched commits on rescued").lacks("uncommitted");

    // The engine's prune takes stopped containers and leaves volumes.
    for service in ["agent", "netlock", "gateway"] {
        user.engine().run(&["rm", "--force", &user.engine().container(service)]).success();
    }
    user.sh("git fetch -q hole-a").success();
    start(&user, "a", "").success().stderr_has("no longer has the container of a").lacks("workspace of a");
    user.hole("stop a --rm").success();
    user.engine().assert_nothing_left();
}

#[test]
fn a_scratch_workspace_starts_empty_and_another_sandbox_starts_from_it() {
    let mut user = with_repository(User::new());
    user.set_env("GREETING", "inherited");
    start(&user, "a", "--scratch --env GREETING").success();
    inside(&user, "a", "ls -A; echo idea >notes").success().stdout_is("");
    user.hole("stop a --rm").code(1).stderr_has("uncommitted files: 1");
    inside(&user, "a", "git init -qb trunk; git add notes; git commit -qm idea; git branch second; touch draft")
        .success();
    user.hole("stop a").success();

    user.hole("apply --name b --from a --detach").success();
    inside(&user, "b", "ls; git branch --format='%(HEAD)%(refname:short)'; echo $GREETING")
        .success()
        .stdout_is("notes\n second\n*trunk\ninherited");
    user.hole("stop a --rm --force").success();

    let fetch = "git fetch --upload-pack 'hole upload-pack' file:///hole/b '+refs/heads/*:refs/remotes/hole-b/*'";
    user.hole("stop b --rm").code(1).stderr_has(fetch);
    user.sh(&format!(
        "git init -q ../elsewhere; cd ../elsewhere; {fetch}; git show hole-b/trunk:notes; hole stop b --rm"
    ))
    .success()
    .stdout_is("idea");
    user.engine().assert_nothing_left();
}

#[test]
fn a_clone_of_a_shallow_checkout_is_copied_onto_a_new_branch() {
    let mut user = with_repository(User::new());
    let cut_twice = r#"git branch side; git commit -q --allow-empty -m second
        git clone -q --depth 1 --no-single-branch "file://$PWD" ../shallow"#;
    user.sh(cut_twice).success();
    user.project = user.dir.join("shallow");
    user.apply("--name a --clone", "git rev-parse --verify origin/side && git commit -q --allow-empty -m third")
        .success();
    user.hole("apply --name b --from a --branch hotfix -- git log --format=%s hotfix")
        .success()
        .stdout_is("third\nsecond");
    user.sh("git fetch -q hole-b; git log -1 --format=%s hole-b/hotfix").success().stdout_is("third");
    user.hole("stop a b --rm").success();
}

#[test]
fn filling_a_clone_runs_no_command_of_the_projects_git_config() {
    let user = with_repository(User::new());
    let plant =
        "git config url.ssh://git.example/.pushInsteadOf file://; git config core.sshCommand 'touch ../ran; false'";
    user.sh(&format!("{plant}; git push file:///other HEAD:other || rm ../ran")).success();
    user.apply("--name a --clone", "true").code(125).stderr_has("not allowed");
    assert!(!user.dir.join("ran").exists());
}

#[test]
fn a_clone_follows_the_hosts_rules_and_keeps_what_a_fetch_leaves_behind() {
    let user = with_repository(User::new());
    let set_up = r#"git lfs install >/dev/null; git lfs track '*.bin'; echo old >old.bin; echo line >a.raw; git add -A; git commit -qm lfs
        echo notes.local >../ignore; git config --global core.excludesFile "$PWD/../ignore"
        echo scratch >.git/info/exclude; echo '*.raw -text' >.git/info/attributes
        git config core.autocrlf true; git config core.ignoreCase true; git config http.extraHeader canary"#;
    user.sh(set_up).success();
    start(&user, "a", "--clone").success();
    let look = "touch notes.local scratch; git status --short; git ls-files --eol README a.raw | awk '{print $2}'
        head -c7 old.bin; echo; git config core.ignoreCase || grep -r canary .git/config /run/hole/git || echo none";
    inside(&user, "a", look).success().stdout_is("w/crlf\nw/lf\nold\n\nnone");
    inside(&user, "a", "echo new >new.bin; git add -A; git commit -qm new; touch README new.bin old.bin").success();

    user.sh("git fetch -q hole-a").success();
    let refusal = user.hole("stop a --rm").code(1).stderr_has("commits: notes.local, scratch").lacks("uncommitted");
    let refusal = refusal.stderr_has("Git LFS objects, which a fetch does not bring: 1").stderr;
    user.sh(refusal.split('`').find(|it| it.starts_with("for ")).unwrap()).success();
    inside(&user, "a", "rm notes.local scratch").success();
    user.hole("stop a --rm").success();
    user.sh("git merge -q hole-a/main; cat new.bin").success().stdout_is("new");
}

#[test]
fn a_token_in_the_address_logs_in_and_is_kept_nowhere() {
    const TOKEN: &str = "canary-0123456789";
    let (user, world) = (with_repository(User::new()), World::new());
    user.sh("git clone -q --bare . ../served/app; git -C ../served/app update-server-info").success();
    let server = world.server(&["git"]);
    let serve = r#"import base64, http.server, os, sys
class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        login = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
        if login in sys.argv[3:]:
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic realm=git")
        self.end_headers()
os.chdir(sys.argv[2])
http.server.HTTPServer((sys.argv[1], 80), Handler).serve_forever()"#;
    let python = world.command("/usr/bin/python3").args(["-c", serve, &server.address]).arg(user.dir.join("served"));
    let mut process = python.args([format!("{TOKEN}:"), format!("me:{TOKEN}/"), "ada:stored".into()]).spawn();
    server.wait_for_port(80, &mut process);
    user.write("../stored", format!("http://other:wrong@{0}\nhttp://ada:stored@{0}\n", server.name));
    user.sh(r#"git config --global credential.helper "store --file $PWD/../stored""#).success();
    user.write_script("../bin/git", "#!/bin/sh\necho \"$@\" >>\"${0%/*}/../arguments\"\nexec /usr/bin/git \"$@\"\n");

    let clone = |name, login: &str| start(&user, name, &format!("--clone http://{login}@{}/app", server.name));
    clone("wrong", &format!("{TOKEN}x")).code(125).stderr_has("Authentication failed").lacks(TOKEN);
    for (name, login) in [("a", TOKEN.to_owned()), ("b", format!("me:{TOKEN}%2F")), ("c", "ada".to_owned())] {
        clone(name, &login).success().lacks(TOKEN);
        inside(&user, name, "cat README .git/config").success().stdout_has("hello").stdout_has("/app").lacks(TOKEN);
    }
    user.hole("list").success().stdout_has("clone of http://").lacks(TOKEN);
    user.sh(&format!("grep -q clone ../arguments; grep -rlD skip {TOKEN} .. --exclude=hole || true"))
        .success()
        .stdout_is("");
}
