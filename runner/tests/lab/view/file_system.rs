//! What programs expect of a file system, on both sides of the view.

use serde_json::json;

use super::snapshot;
use crate::support::{Sandbox, User, eventually};

/// `HOLE_TEST_SEED` and `HOLE_TEST_ROUNDS` choose others.
#[test]
fn random_operations_do_what_they_do_in_a_plain_folder_and_undo_gives_back_the_start() {
    let number = |name, otherwise| std::env::var(name).map_or(otherwise, |it| it.parse::<u32>().unwrap());
    let (user, first) = (User::new(), number("HOLE_TEST_SEED", 1));
    user.write("../random.pl", include_str!("random.pl"));
    user.global_settings(json!({"files": {"include": {"../random.pl": "/random.pl"}}}));
    user.mkdir("work");
    for seed in first..first + number("HOLE_TEST_ROUNDS", 3) {
        // The host makes the start, which is also the check that the script does the same with any two folders.
        user.sh(&format!("rm -rf ../plain; cp -a work ../plain; perl ../random.pl {} 300 work ../plain", seed + 1000))
            .success();
        let before = snapshot(&user);
        let inside =
            user.apply("", &format!("cp -a work /tmp/plain; perl /random.pl {seed} 600 work /tmp/plain")).success();
        user.sh("perl ../random.pl 0 0 work").success().stdout_is(&inside.stdout);
        assert_ne!(snapshot(&user), before);
        user.hole("undo --yes").success();
        assert_eq!(snapshot(&user), before, "seed {seed}");
    }
}

#[track_caller]
fn await_output(sandbox: &Sandbox, script: &str, text: &str) {
    eventually(&format!("`{script}` prints {text:?}"), || sandbox.sh(script), |it| it.stdout.contains(text));
}

#[test]
fn watchers_locks_databases_sockets_and_owners_work() {
    let user = User::new();
    user.write("src/old", "first");
    let container = json!({"enabledAgents": [], "stacks": ["node-runtime"]});
    user.global_settings(json!({"dependencies": ["inotify-tools", "sqlite3"], "container": container}));
    let sandbox = user.sandbox("");

    let node = "require('fs').watch('src', (event, name) => console.log(event, name)); console.log('ready')";
    sandbox.sh(&format!(
        "cat src/old; ls src; inotifywait -mr src >/tmp/events 2>&1 & node -e \"{node}\" >/tmp/node 2>&1 &"
    ));
    await_output(&sandbox, "cat /tmp/events /tmp/node | grep -c -e established -e ready", "2");
    user.sh("cd src; printf again | dd of=old conv=notrunc; echo new >new; mkdir sub").success();
    for event in ["MODIFY old", "CLOSE_WRITE,CLOSE old", "CREATE new", "CREATE,ISDIR sub"] {
        await_output(&sandbox, "cat /tmp/events", event);
    }
    await_output(&sandbox, "cat /tmp/node", "change old\n");
    sandbox.sh("cat src/old; ls src").stdout_is("againnew\nold\nsub");
    user.sh("cd src; echo saved >../saved; mv ../saved old; rm new").success();
    await_output(&sandbox, "cat /tmp/events", "DELETE new");
    await_output(&sandbox, "cat src/old; ls src", "saved\nold\nsub\n");
    // More events than the kernel keeps.
    user.sh("cd src; seq 20000 | xargs touch; echo last >old").success();
    await_output(&sandbox, "cat src/old; ls src | wc -l", "last\n20002");

    let posix = |wait: &str| {
        format!(
            r#"perl -MFcntl -e 'open F, "+<src/old"; fcntl F, F_SETLK, $l = pack "ssqql", F_WRLCK, 0, 0, 0, 0 or die "taken"; {wait}'"#
        )
    };
    let hold = r#"open H, ">held"; sleep 1 while -e "held""#;
    for (lock, holder) in
        [("flock -n src/old true".to_owned(), format!("flock src/old perl -e '{hold}'")), (posix(""), posix(hold))]
    {
        sandbox.sh(&format!("({holder}) >/dev/null 2>&1 & until [ -e held ]; do sleep 0.01; done")).success();
        sandbox.sh(&lock).failure();
        user.sh(&lock).failure();
        user.sh("rm held").success();
        eventually("the lock ends with its process", || user.sh(&lock), |it| it.succeeded());
        let mut on_host = user.command("sh").args(["-c", &holder]).spawn();
        await_output(&sandbox, "ls", "held");
        sandbox.sh(&lock).failure();
        sandbox.sh("rm held; flock src/old true").success();
        on_host.wait().success();
        sandbox.sh(&lock).success();
    }

    // Two writers inside and one outside. Each counts what was acknowledged.
    let insert = "for n in $(seq 60); do sqlite3 -cmd '.timeout 2000' DB 'insert into t values (randomblob(3000))' 2>/dev/null && echo; done | wc -l";
    let outside = "import sqlite3, sys, time\ndone = 0\nfor _ in range(60):\n try:\n  db = sqlite3.connect(sys.argv[1], 2)\n  \
                   db.execute('insert into t values (randomblob(3000))'); db.commit(); done += 1\n except sqlite3.OperationalError: pass\n \
                   db.close(); time.sleep(0.005)\nprint(done)";
    for mode in ["wal", "delete"] {
        sandbox.sh(&format!("sqlite3 {mode}.db 'pragma journal_mode = {mode}; create table t (x)'")).success();
        let mut on_host = user.command("python3").args(["-c", outside, &format!("{mode}.db")]).spawn();
        let insert = insert.replace("DB", &format!("{mode}.db"));
        let counts =
            [sandbox.sh(&format!("{insert} & {insert}; wait")).lines(), on_host.wait().success().lines()].concat();
        let counts: Vec<u32> = counts.iter().map(|it| it.parse().unwrap()).collect();
        assert!(counts.iter().all(|it| *it > 0), "{counts:?}");
        let check = format!("sqlite3 {mode}.db 'pragma integrity_check; select count(*) from t'");
        sandbox.sh(&check).stdout_is(&format!("ok\n{}", counts.iter().sum::<u32>()));
    }

    let socket = r#"perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(Local => "socket", Listen => 1); print { IO::Socket::UNIX->new(Peer => "socket") } "spoken"; print readline $s->accept'"#;
    sandbox.sh(socket).stdout_is("spoken");
    let large = "truncate -s 5G large; echo end >>large; ln large twin; tail -c4 twin; du -k large | cut -f1; stat -c '%s %h' large";
    sandbox.sh(large).stdout_is("end\n4\n5368709124 2");
    let owners = "mkdir data; chown 999:999 data; chmod 700 data; setpriv --reuid 999 --regid 999 --clear-groups cp /bin/true data
        chmod 4755 data/true; stat -c '%u %a' data data/true";
    sandbox.sudo(owners).stdout_is("999 700\n999 4755");
    sandbox.sh("ls data").failure();
    user.sh("stat -c '%u %a' data/true").stdout_is(&format!("{} 755", user.uid));
}
