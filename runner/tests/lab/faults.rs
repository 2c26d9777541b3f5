//! What goes wrong around a sandbox: killed processes, a stopped engine, a full disk, damaged files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::{Mount, Run, User, World, eventually, eventually_equals};

/// Waits until neither a hole nor a supervisor looks after any sandbox.
pub fn wait_until_unattended(user: &User) {
    let held = || {
        let files = walkdir::WalkDir::new(&user.hole_home).max_depth(3).into_iter().flatten();
        let locks = files.map(|entry| entry.into_path()).filter(|path| path.extension().is_some_and(|it| it == "lock"));
        locks.filter(|path| File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())).collect::<Vec<_>>()
    };
    eventually("no lock is held", held, Vec::is_empty);
}

pub fn supervisors(user: &User) -> Vec<i32> {
    let home = format!("HOLE_HOME={}\0", user.hole_home.display());
    let read = |pid: i32, file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let pids = fs::read_dir("/proc").unwrap().flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
    let is_supervisor = |pid: &i32| {
        let leads_its_session = nix::unistd::getsid(Some(Pid::from_raw(*pid))) == Ok(Pid::from_raw(*pid));
        leads_its_session && read(*pid, "cmdline").contains("\0supervise\0") && read(*pid, "environ").contains(&home)
    };
    pids.filter(is_supervisor).collect()
}

pub fn kill_supervisor(user: &User) {
    let found = supervisors(user);
    assert_eq!(found.len(), 1);
    kill(Pid::from_raw(found[0]), Signal::SIGKILL).unwrap();
}

fn with_cleanup_hook(user: &User) {
    user.write("cleanup.sh", "echo $HOLE_INSTANCE_ID >>../cleaned");
    user.settings(json!({"hooks": {"cleanupHost": [{"script": "cleanup.sh"}]}}));
}

#[test]
fn killed_at_any_step_nothing_is_left_after_the_next_start() {
    let mut user = User::new();
    with_cleanup_hook(&user);
    user.apply("", "true").success();
    // The caller, hole or its supervisor, dies as it makes its nth request. The request itself goes on.
    let left = Arc::new(AtomicI32::new(0));
    let countdown = left.clone();
    user.tap_engine(move |call| {
        let is_due = !call.line.starts_with("GET") && countdown.fetch_sub(1, Ordering::SeqCst) == 1;
        is_due.then(|| kill(Pid::from_raw(call.pid), Signal::SIGKILL)).and(None)
    });
    let mut runs = 1;
    for step in 1..40 {
        left.store(step, Ordering::SeqCst);
        user.hole("apply shell -- true");
        runs += 1;
        wait_until_unattended(&user);
        let was_spared = left.swap(0, Ordering::SeqCst) > 0;
        if !user.sh("ls ../.hole/run").stdout.is_empty() {
            user.apply("", "true").success().stderr_has("left behind");
            runs += 1;
        }
        user.engine().assert_nothing_left();
        user.sh("ls ../.hole/run ../.hole/instances | grep -v :").stdout_is("");
        let cleaned = user.read("../cleaned");
        assert_eq!((cleaned.lines().count(), BTreeSet::from_iter(cleaned.lines()).len()), (runs, runs), "step {step}");
        if was_spared {
            return assert!(step > 10, "the engine was called only {step} times");
        }
    }
    panic!("the steps never ran out");
}

#[test]
fn what_a_slow_engine_makes_for_a_hole_that_was_killed_is_removed() {
    for request in ["/networks/create", "/containers/create"] {
        let mut user = User::new();
        user.apply("", "true").success();
        let (is_done, was_passed_on) = mpsc::channel();
        user.tap_engine(move |call| {
            if call.has(request) {
                let _ = kill(Pid::from_raw(call.pid), Signal::SIGKILL);
                thread::sleep(Duration::from_secs(4));
                let _ = is_done.send(());
            }
            None
        });
        user.hole("apply shell -- true").failure();
        let is_gone = || user.sh("ls ../.hole/run").stdout.is_empty();
        eventually("the sandbox is forgotten", is_gone, |it| *it);
        assert!(was_passed_on.try_recv().is_ok(), "it was forgotten before the engine had {request}");
        user.engine().assert_nothing_left();
    }
}

#[test]
fn a_dead_supervisor_halts_the_sandbox_and_the_next_start_sweeps_up_after_both() {
    let user = User::new();
    with_cleanup_hook(&user);
    let sandbox = user.sandbox("");
    kill_supervisor(&user);
    eventually("hole ends", || sandbox.output(), |output| output.code.is_some());
    sandbox.finish().code(125).stderr_has("supervisor has died");
    user.engine().assert_nothing_left();

    let sandbox = user.sandbox("");
    sandbox.signal(Signal::SIGSTOP);
    kill_supervisor(&user);
    sandbox.signal(Signal::SIGKILL);
    wait_until_unattended(&user);
    eventually_equals(|| (user.engine().running().len(), user.engine().containers().len()), (0, 4));
    // With its record cut short too, only the labels say what was its own.
    user.sh("truncate -s 40 ../.hole/instances/*.json").success();
    user.apply("", "true").success().stderr_has("left behind");
    user.engine().assert_nothing_left();
    assert_eq!(user.read("../cleaned").lines().count(), 3);
}

#[test]
fn a_kept_sandbox_stops_with_its_supervisor_and_returns_without_what_was_removed_meanwhile() {
    let (user, world) = (User::new(), World::new());
    let site = world.site("site");
    user.settings(json!({"network": {"allow": [site.name]}}));
    user.apply("--name box", &format!("curl -sfo ~/note {}", site.name)).success();
    kill_supervisor(&user);
    eventually_equals(|| user.engine().running(), [""; 0]);
    assert_eq!(user.hole("list --json").json()[0]["state"], "stopped");
    user.hole(&format!("allow --remove {}", site.name)).success();
    user.apply("--name box", &format!("test -s ~/note && ! curl -sf {}", site.address)).success();
}

#[test]
fn an_engine_restart_ends_a_run_and_a_kept_sandbox_returns_with_its_filter() {
    let (user, world) = (User::on_spare_engine(), World::new());
    let (allowed, denied) = (world.site("allowed"), world.site("denied"));
    user.settings(json!({"network": {"allow": [allowed.name]}}));
    user.apply("--name box", "echo mine >~/note").success();
    let sandbox = user.sandbox("");

    user.engine().stop();
    eventually("hole ends", || sandbox.output(), |output| output.code.is_some());
    sandbox.finish().code(125).stderr_has("the sandbox was ");
    wait_until_unattended(&user);
    user.apply("", "true").code(125).stderr_has("start the engine");

    user.engine().start();
    assert_eq!(user.engine().running(), [""; 0]);
    user.sh(&format!("curl -sf {}", denied.address)).success();
    let script = format!("curl -sfo /dev/null {} && ! curl -sf {} && cat ~/note", allowed.name, denied.address);
    user.hole_command("apply --name box -- bash -c").arg(script).run().success().stdout_is("mine");
    user.hole("stop box --rm").success();
    user.engine().assert_nothing_left();
}

#[test]
fn a_full_disk_starts_nothing_and_loses_nothing() {
    let user = User::new();
    user.settings(json!({"network": {"allow": ["one.example.com"]}}));
    user.apply("", "true").success();
    let record = user.read("../.hole/trust.json");
    // The small disk is mounted in a mount namespace of its own, so nothing outlives the test.
    let script = r#"
        cp -a "$HOLE_HOME" "$HOLE_HOME.copy"; mount -t tmpfs -o size=512m full "$HOLE_HOME"
        cp -a "$HOLE_HOME.copy/." "$HOLE_HOME"; cat /dev/zero >"$HOLE_HOME/filler" 2>/dev/null || true
        for flags in "" --trust-project; do
          [ -z "$flags" ] || sed -i s/one/two/ .hole/settings.json
          code=0; setpriv --reuid "$ID" --regid "$ID" --clear-groups ../bin/hole apply shell $flags -- true || code=$?
          echo "exit $code" >&2
        done
        find "$HOLE_HOME/run" "$HOLE_HOME/instances" -mindepth 1; cat "$HOLE_HOME/trust.json""#;
    let run = Run::new("unshare").args(["--mount", "bash", "-ec", script]).current_dir(&user.project);
    let run = run.env("HOLE_HOME", &user.hole_home).env("HOME", &user.home).env("ID", user.uid.to_string());
    let output = run.run().success().stdout_is(&record).stderr_has("No space left");
    assert_eq!(output.stderr.matches("free some space on that disk; that file was not changed\nexit 125").count(), 2);
    user.engine().assert_nothing_left();
}

#[test]
fn a_disk_that_fills_during_a_run_is_named_and_costs_neither_the_agent_nor_half_a_change() {
    let (user, world) = (User::on_spare_engine(), World::new());
    let (site, other) = (world.site("site"), world.site("other"));
    let disk = Mount::small(&user.hole_home);
    user.own(&user.hole_home);
    user.global_settings("{}");
    user.engine().stop();
    user.engine().start();
    let settings = user.read(user.settings(json!({"network": {"allow": [site.name]}})));
    let sandbox = user.sandbox("--name box");
    sandbox.sh("echo mine >~/note").success();
    disk.fill();

    for flags in ["", "--once"] {
        user.hole(&format!("allow {flags} {}", other.name))
            .code(2)
            .stderr_has("nothing was changed")
            .stderr_has("No space");
    }
    assert_eq!(user.read(".hole/settings.json"), settings);
    sandbox.sh(&format!("curl -sf {0} && ! curl -sf {1}", site.name, other.name)).success();
    // The record has some room kept for it. When that is used up, the network closes.
    let flood = format!(
        "for n in $(seq 400); do for m in $(seq 50); do getent hosts $m.$n.{0} & done; wait; getent hosts {0} >/dev/null || break; done",
        site.name
    );
    sandbox.sh(&format!("export RES_OPTIONS='timeout:1 attempts:1'; {flood}"));
    eventually(
        "the user is told",
        || sandbox.output(),
        |seen| seen.stderr.contains("full") && seen.stderr.contains("no network"),
    );
    sandbox.sh(&format!("curl -sf -m 2 {}/late", site.address)).failure();
    assert!(!site.received("/late"));
    sandbox.finish().success();

    user.hole("stop box").success();
    disk.empty();
    user.apply("--name box", &format!("curl -sfo /dev/null {}; cat ~/note", site.name)).success().stdout_is("mine");
    user.hole("stop box --rm").success();
}

#[test]
fn damage_to_a_clones_records_and_the_loss_of_its_project_cost_none_of_its_work() {
    let mut user = User::new();
    user.git_init();
    user.apply(
        "--name box --clone",
        "git -c user.name=A -c user.email=a@b commit -q --allow-empty -m mine && echo draft >note",
    )
    .success();
    user.write("../.hole/instances/box.json", &user.read("../.hole/instances/box.json")[..50]);
    user.apply("--name box", "cat note").success().stdout_is("draft");
    user.hole("stop box").success();

    user.sh("mv ../project ../moved").success();
    user.project = user.dir.join("moved");
    user.apply("--name box", "cat note").success().stdout_is("draft").stderr_has("is gone");

    user.sh("truncate -s 50 ../.hole/instances/box.json ../.hole/kept/box/record.json").success();
    user.apply("--name box", "true").code(125).stderr_has("box.json is damaged").lacks("--force");
    user.apply("", "true").success();
    user.hole("stop box --rm").code(1).stderr_has("unfetched").stderr_has("uncommitted");
    user.sh("git fetch -q hole-box; git log -1 --format=%s hole-box/main").success().stdout_is("mine");
    user.hole("stop box --rm --force").success();
    user.engine().assert_nothing_left();
    user.sh("find ../.hole/kept ../.hole/instances -mindepth 1").success().stdout_is("");
}

#[test]
fn a_failed_build_says_why_and_leaves_nothing() {
    let user = User::new();
    user.write("setup.sh", "echo the setup went wrong; exit 9");
    user.settings(json!({"hooks": {"setup": [{"script": "setup.sh"}]}}));
    user.apply("", "true").code(125).stderr_has("building the agent image").stderr_has("the setup went wrong");
    user.engine().assert_nothing_left();
    user.sh("find ../.hole/run ../.hole/build -mindepth 1").success().stdout_is("");
}

#[test]
fn twenty_starts_at_once_get_distinct_subnets_and_one_build() {
    let user = User::new();
    // A script that no other run has, so that there is something to build.
    user.write("setup.sh", format!("echo {}", user.dir.display()));
    user.settings(json!({"hooks": {"setup": [{"script": "setup.sh"}]}}));
    let real = user.sh("command -v docker").success().stdout;
    let note_builds = format!(r#"[[ $1 != build ]] || echo "$3" >>{}/builds"#, user.dir.display());
    user.write_script("../bin/docker", &format!("#!/bin/bash\n{note_builds}\nexec {} \"$@\"\n", real.trim()));
    let sandboxes: Vec<_> = thread::scope(|scope| {
        let starts: Vec<_> = (0..20).map(|_| scope.spawn(|| user.sandbox(""))).collect();
        starts.into_iter().map(|start| start.join().unwrap()).collect()
    });
    let addresses = BTreeSet::from_iter(sandboxes.iter().map(|it| it.sh("hostname -I").success().stdout));
    assert_eq!((addresses.len(), user.engine().shared_networks().len()), (20, 1));
    let builds = user.read("../builds");
    let agent_builds: Vec<_> = builds.lines().filter(|tag| tag.contains("hole-agent")).collect();
    assert_eq!(agent_builds.len(), 1, "{builds}");
    thread::scope(|scope| sandboxes.into_iter().for_each(|it| drop(scope.spawn(|| it.finish().success()))));
    eventually_equals(|| user.sh("ls ../.hole/run").stdout, "");
    user.engine().assert_nothing_left();
    user.engine().run(&["rmi", agent_builds[0]]).success();
}
