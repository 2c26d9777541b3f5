//! Work that goes on while the user's machine is off.

use std::time::Duration;
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use super::{listed, user};
use crate::support::{User, World, eventually, eventually_equals};
use crate::unattended::processes;

/// As in a power cut.
fn switch_off(user: &User) {
    let all = || [processes(user, "supervise"), processes(user, "keep")].concat();
    let doomed = all();
    assert!(!doomed.is_empty());
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        doomed.iter().for_each(|pid| kill(*pid, signal).unwrap());
    }
    eventually("hole's processes are gone", all, Vec::is_empty);
}

#[test]
fn a_clone_is_worked_on_overnight_reviewed_stopped_and_resumed() {
    let (user, world) = (user(), World::new());
    let (cluster, site) = (user.cluster(), world.site("site"));
    user.write("file", "committed\n");
    user.git_init();
    user.write("file", "uncommitted\n");
    let task = format!(
        "cat file; until [ -e /tmp/night ]; do sleep 0.1; done; curl -s {}; echo kept >~/note
         git -c user.name=a -c user.email=a@a.test commit -qam work; echo more >new; echo done; exit 3",
        site.name
    );
    user.apply("--name a --clone --with-changes --background", &task).success();
    eventually_equals(|| user.hole("output a").stdout, "uncommitted\n");
    assert_eq!(
        (&listed(&user, "a")["task"]["state"], &listed(&user, "a")["health"]),
        (&json!("working"), &json!("ok"))
    );

    switch_off(&user);
    cluster.exec("a", "agent", "touch /tmp/night; until [ -L /var/lib/hole-task/*/end ]; do sleep 0.1; done").success();
    let morning = listed(&user, "a");
    assert_eq!((&morning["state"], &morning["task"]["exitCode"]), (&json!("running"), &json!(3)), "{morning}");
    assert_eq!((&morning["refused"], &morning["filesChanged"]), (&json!([site.name]), &json!(1)));
    user.hole("wait a").code(3);
    user.hole("output a").stdout_is("uncommitted\ndone");
    user.hole("logs a --denied").stdout_has(&site.name);

    user.hole(&format!("allow {}", site.name)).success();
    user.hole(&format!("exec a -- curl -fsS https://{}", site.name)).success();
    let port = world.port();
    user.hole(
        "exec a -- sh -c 'cd /tmp; echo served >page; setsid python3 -m http.server -b 127.0.0.1 8000 >log 2>&1 &'",
    )
    .success();
    user.hole(&format!("expose a {port}:8000")).success();
    let page = || user.sh(&format!("curl -s 127.0.0.1:{port}/page")).stdout;
    eventually_equals(page, "served\n");
    user.hole("expose a 53/udp").failure().stderr_has("only TCP");

    user.hole("stop a --rm").code(1).stderr_has("unfetched commits on main").stderr_has("uncommitted files: 1");
    user.hole("stop a").success();
    assert!(cluster.pod("a").is_null() && page().is_empty());
    user.hole("output a").stdout_is("uncommitted\ndone");
    user.sh("git fetch -q hole-a; git log -1 --format=%s hole-a/main").stdout_is("work");
    user.hole("apply --name a -- cat new").success().stdout_is("more");
    user.hole("exec a -- sh -c 'cat ~/note'").stdout_is("kept");
    assert_eq!(user.hole("logs a --denied").lines().len(), 1);
    user.hole("accept a --yes").success();
    assert_eq!(user.read("new"), "more\n");
    user.hole("stop a --rm").success();
    assert_eq!(cluster.objects(), [json!(null); 0]);
}

#[test]
fn a_deadline_and_an_eviction_are_found_out_with_all_that_was_written() {
    let user = user();
    let cluster = user.cluster();
    let stubborn = "trap 'echo asked' TERM; sudo kill -STOP 1; sudo setsid sleep 1000 & while :; do sleep 0.1; done";
    user.apply("--name late --background --timeout 3s", stubborn).success();
    let patient =
        "echo work >file; until [ -e /tmp/night ]; do sleep 0.1; done; echo unseen; touch /tmp/over; sleep 1000";
    switch_off(&user);
    let agent = || cluster.pod("late")["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].clone();
    eventually_equals(agent, 124);
    user.hole("wait late").code(124);
    user.hole("output late").stdout_has("asked");
    eventually_equals(|| listed(&user, "late")["state"].take(), "stopped");

    user.apply("--name evicted --background", patient).success();
    switch_off(&user);
    let night = "touch /tmp/night; getent hosts refused.test; until [ -e /tmp/over ]; do sleep 0.1; done";
    cluster.exec("evicted", "agent", night).success();
    cluster.admin("delete pods --selector hole.instance=evicted").run().success();
    user.hole("wait evicted").code(125).stderr_has("was interrupted");
    user.hole("output evicted").stdout_is("unseen");
    user.hole("logs evicted").stdout_has("refused.test");
    user.hole("apply --name evicted -- cat file").success().stdout_is("work");
}

#[test]
fn a_terminal_is_joined_again_and_a_broken_connection_loses_nothing() {
    let user = user();
    let script = r#"stty -icanon -echo; printf '\e[?1049h\e[3;7Hdrawn once'
        until [ "$key" = q ]; do read -rn1 -t0.1 key && printf '\e[7;1Hkey %s of %s' "$key" "$(stty size)"; done; exit 6"#;
    user.apply("--name box --background", script).success();
    switch_off(&user);
    let mut terminal = user.hole_command("attach box").in_terminal();
    terminal.wait_for("drawn once");
    terminal.resize(30, 90);
    let mut shows = |key: &str| {
        let press = || (terminal.send(key), terminal.screen()).1;
        eventually("the key arrives", press, |screen| screen.contains(&format!("key {key} of 30 90")));
    };
    shows("x");
    let followers = "for it in /proc/[0-9]*; do ! grep -qa 'pod.tas[k]' $it/cmdline || kill -KILL ${it#/proc/}; done";
    user.cluster().exec("box", "agent", followers).success();
    shows("y");
    terminal.send("q");
    terminal.wait().code(6);
    user.hole_command("exec box -- tty").in_terminal().wait().success().stdout_has("/dev/pts/");
    user.hole_command("exec box -- wc -c").stdin(vec![7; 5_000_000]).run().stdout_is("5000000");
}

#[test]
fn killed_at_any_step_a_start_leaves_nothing_after_the_next_command() {
    let user = user();
    let cluster = user.cluster();
    user.git_init();
    user.hole("apply shell --name box --clone --detach").success();
    user.hole("stop box --rm").success();
    // A request is logged as it is made. Looks change nothing, and their number varies.
    let steps = || {
        let logs = fs::read_dir(user.hole_home.join("logs")).unwrap().flatten();
        let text: String = logs.filter_map(|log| fs::read_to_string(log.path()).ok()).collect();
        text.matches("asking the cluster to ").count() - text.matches("asking the cluster to l").count()
    };
    for step in 1..100 {
        let before = steps();
        let mut hole = user.hole_command("apply shell --name box --clone --detach").spawn();
        while steps() < before + step && hole.output().code.is_none() {
            thread::sleep(Duration::from_millis(1));
        }
        if hole.output().code.is_some() {
            hole.wait().success();
            return assert!(step > 5, "the cluster was asked only {step} times");
        }
        hole.signal(Signal::SIGSTOP);
        switch_off(&user);
        hole.signal(Signal::SIGKILL);
        hole.wait();
        // It may have got through meanwhile.
        if !listed(&user, "box").is_null() {
            user.hole("exec box -- git status").success();
            user.hole("stop box --rm").success();
        }
        eventually("the cluster has nothing of it", || cluster.objects(), Vec::is_empty);
    }
    panic!("the steps never ran out");
}

#[test]
fn the_reader_of_a_killed_hole_is_swept_by_the_next_command() {
    let user = user();
    let cluster = user.cluster();
    let has = |role: &str| {
        cluster.objects().iter().any(|it| it["kind"] == "Pod" && it["metadata"]["labels"]["hole.role"] == role)
    };
    user.apply("--name box", "echo work >file").success();
    let mut hole = user.hole_command("changes box").spawn();
    eventually("the reader is made", || has("reader"), |it| *it);
    hole.signal(Signal::SIGKILL);
    hole.wait();
    user.hole("list").success();
    assert!(!has("reader") && has("sandbox"));
}

#[test]
fn a_cluster_out_of_reach_costs_neither_the_agent_nor_its_output_nor_a_change() {
    let (user, world) = (user(), World::new());
    let (cluster, site) = (user.cluster(), world.site("site"));
    user.settings(json!({"network": {"allow": [site.name]}}));
    user.apply("--name box --background", "echo early; until [ -e /tmp/go ]; do sleep 0.1; done; echo late").success();
    eventually_equals(|| user.hole("output box").stdout, "early\n");
    let (fetch, config) = (format!("exec box -- curl -fsS {}", site.name), user.read("../kubeconfig"));
    user.hole(&fetch).success();

    switch_off(&user);
    user.sh("sed -i '/client-key-data/d; s/client-certificate-data.*/token: expired/' ../kubeconfig").success();
    user.hole("output box").stdout_is("early");
    assert_eq!(listed(&user, "box")["health"], "engine down");
    user.hole(&format!("allow --remove {}", site.name)).failure().stderr_has("goes on with its old list");

    user.write("../kubeconfig", config);
    eventually("the change is in force", || user.hole(&fetch), |it| it.code == Some(6));
    user.hole("exec box -- touch /tmp/go").success();
    user.hole("wait box").success();
    user.hole("output box").stdout_is("early\nlate");

    user.hole("exec box -- touch work").success();
    cluster.admin("delete persistentvolumeclaims --all --wait=false").run().success();
    user.hole("stop box --rm").code(1).stderr_has("has been deleted");
    user.apply("--name box --background", "setsid sleep 1000 & kill -KILL $PPID").success();
    user.hole("wait box").code(125);
    eventually("what has escaped its terminal is ended", || cluster.pod("box"), |pod| pod.is_null());
}
