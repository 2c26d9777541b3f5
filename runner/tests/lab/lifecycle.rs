//! One run from start to end: pipes, terminal, exit codes, limits and teardown.

use std::fs::File;
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Sandbox, User, World, eventually, eventually_equals, is_podman, is_rootless};

#[test]
fn pipes_and_exit_codes_pass_through_and_nothing_is_left() {
    let user = User::new();
    let piped = user.hole_command("apply shell -- cat").stdin("abc").run().success();
    assert_eq!(piped.stdout, "abc");
    assert_eq!((user.engine().containers(), user.engine().networks()), (vec![], vec![]), "hole did not wait");

    let script = "cat; echo out; echo err >&2; test ! -t 0 && test ! -t 1 && exit 42";
    let ended = user.hole_command("start shell . -- bash -c").arg(script).run().code(42).stderr_has("err\n");
    assert_eq!(ended.stdout, "out\n");
    user.hole("apply shell -- no-such-program").code(127);
    user.hole("apply shell -d -- true").code(2);
    user.sh("find ../.hole/instances ../.hole/run -mindepth 1").success().stdout_is("");
}

#[test]
fn odd_names_and_values_arrive_unchanged() {
    let mut user = User::new();
    user.project = user.mkdir("../a:b $x #1");
    user.write(".env", "COMPOSE_FILE=/nonexistent\nHOLE_SANDBOX_NET=10.1.1\n");
    user.set_env("COMPOSE_FILE", "/nonexistent");
    user.set_env("FROM_HOST", "two\nlines 'and' $MORE");
    // These two would break the engine's own program if they were passed through its environment.
    let environment = json!({"COPY": "<$FROM_HOST>", "DOCKER_HOST": "tcp://nowhere:1", "HOME": "/tmp", "N": 3});
    user.settings(json!({ "environment": environment }));
    let script = r#"printf '%s|' "$PWD" "$COPY" "$DOCKER_HOST" "$HOME" "$N" "${FROM_HOST-unset}" "$@""#;
    let run = user.hole_command("apply shell --trust-project -- bash -c").args([script, "-", "cost $5 ${X}", "", "'"]);
    let folder = user.project.canonicalize().unwrap();
    let expected = "<two\nlines 'and' $MORE>|tcp://nowhere:1|/tmp|3|unset|cost $5 ${X}||'|";
    run.run().success().stdout_is(&format!("{}|{expected}", folder.display()));
}

#[test]
fn the_container_has_its_limits_and_no_network_capabilities_and_reaps_orphans() {
    let user = User::new();
    let limits = json!({"memoryLimit": "512m", "memorySwapLimit": "512m", "cpuLimit": 0.5, "pidsLimit": 900});
    user.settings(json!({ "container": limits }));
    let sandbox = user.sandbox("");
    let config = user.engine().inspect(&user.engine().container("agent"))["HostConfig"].take();
    let seen = ["Memory", "MemorySwap", "NanoCpus", "PidsLimit"].map(|key| config[key].as_u64());
    // The lab delegates no cgroup to its user.
    if is_rootless() {
        sandbox.output().stderr_has("memoryLimit has no effect").stderr_has("cpuLimit has no effect");
    } else {
        assert_eq!(seen, [512 << 20, 512 << 20, 500_000_000, 900].map(Some));
        sandbox.output().lacks("has no effect");
    }

    let capabilities = sandbox.sudo("awk '/^CapBnd/ {print $2}' /proc/self/status").success().stdout;
    let has = |bit: u32| u64::from_str_radix(capabilities.trim(), 16).unwrap() & (1 << bit) != 0;
    let (chown, net_admin, net_raw, sys_admin) = (0, 12, 13, 21);
    assert!(has(chown) && !has(net_admin) && !has(net_raw) && !has(sys_admin), "{capabilities}");

    sandbox.sh("for _ in $(seq 200); do (true &); done").success();
    eventually_equals(|| sandbox.sh("grep -ls '^State:.Z' /proc/[0-9]*/status").stdout, "");
}

#[test]
fn a_terminal_has_its_size_and_keys_and_is_given_back_as_it_was() {
    let user = User::new();
    let script = r#"
        until [ "$(stty size)" != "0 0" ]; do sleep 0.05; done
        echo "first $(stty size) $(tput colors) $(printf '┌─┐' | wc -m)"
        stty -icanon -echo; echo press; key=$(head -c1 | od -An -tx1); echo "key$key"
        until [ "$(stty size)" = "31 97" ]; do sleep 0.05; done; exit 7"#;
    let command = user.hole_command("apply shell -- bash -c").arg(script).env("TERM", "xterm-ghostty");
    let mut terminal = command.in_terminal();
    let (rows, columns) = terminal.state().size();
    terminal.wait_for(&format!("first {rows} {columns} 256 3"));
    terminal.wait_for("press");
    terminal.send("\x10");
    terminal.wait_for("key 10");
    terminal.resize(31, 97);
    terminal.wait().code(7);
    terminal.assert_restored();
    user.engine().assert_nothing_left();

    let mut debug = user.hole_command("apply shell -d").in_terminal();
    debug.wait_for("/containers/create");
    debug.wait_for("$ ");
    debug.send("exit $((3 + 2))\r");
    debug.wait().code(5);
    user.engine().assert_nothing_left();
}

#[test]
fn after_hup_term_or_kill_nothing_is_left_and_cleanup_ran_once() {
    let user = User::new();
    user.write("cleanup.sh", "echo ran >>../cleaned");
    user.settings(json!({"hooks": {"cleanupHost": [{"script": "cleanup.sh"}]}}));
    for (signal, count) in [Signal::SIGHUP, Signal::SIGTERM, Signal::SIGKILL].into_iter().zip(1..) {
        let sandbox = user.sandbox("");
        assert_eq!(user.engine().running().len(), 4);
        sandbox.signal(signal);
        eventually_equals(|| user.sh("ls ../.hole/run").stdout, "");
        user.engine().assert_nothing_left();
        assert_eq!(user.read("../cleaned"), "ran\n".repeat(count));
    }
}

#[test]
fn subnets_avoid_the_engines_networks_and_the_hosts_routes() {
    let user = User::new();
    // The bridge of the first has an address, and so a route; the second is known to the engine alone.
    let networks =
        [("routed", "10.231.0.0/24", "false"), ("unrouted", "10.231.3.0/24", "true")].map(|(name, net, off)| {
            let label = format!("--label=hole.home={}", user.hole_home.display());
            let option = format!("--opt=com.docker.network.bridge.inhibit_ipv4={off}");
            let name = format!("{}-{name}", user.dir.file_name().unwrap().display());
            let create = user.engine().command(&["network", "create", &label, "--subnet", net]);
            create.args((!is_podman()).then_some(option)).arg(&name).run().success();
            name
        });
    user.settings(json!({"network": {"subnetPool": "10.231.0.0/22"}}));
    user.apply("", "true").code(125).stderr_has("10.231.0.0/22 has no two free").stderr_has("network.subnetPool");
    assert_eq!(user.engine().networks().len(), networks.len());

    user.engine().run(&["network", "rm", &networks[1]]).success();
    let sandbox = Sandbox::start(user.hole_command("apply shell"));
    sandbox.sh("hostname -I").stdout_is("10.231.2.3");
    user.apply("", "true").code(125).stderr_has("has no two free");
    sandbox.sh("echo still here").stdout_is("still here");
}

#[test]
fn a_run_is_logged_and_logs_older_than_a_week_go() {
    let user = User::new();
    let age = |name: &str, days: u64| {
        let path = user.write(user.hole_home.join("logs").join(name), "");
        let then = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
        File::options().write(true).open(&path).unwrap().set_modified(then).unwrap();
        path
    };
    let (old, recent, other) = (age("run-old.log", 8), age("run-recent.log", 6), age("notes.txt", 8));
    user.apply("", "true").success();
    eventually("the old log is gone", || old.exists(), |exists| !exists);
    assert!(recent.exists() && other.exists());
    user.sh("cat ../.hole/logs/run-*-shell-*.log")
        .stdout_has("/containers/create")
        .stdout_has(" ms")
        .stdout_has("DELETE");
}

#[test]
fn the_engine_is_found_through_a_context_and_over_tcp() {
    let (mut user, world) = (User::new(), World::new());
    let (socket, port) = (user.sh("echo ${DOCKER_HOST#unix://}").stdout, world.port());
    let listen = format!("TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr");
    let _relay = user.command("socat").args(["-t600", &listen, &format!("UNIX-CONNECT:{}", socket.trim())]).spawn();
    eventually(
        "the relay listens",
        || user.sh(&format!("docker -H tcp://127.0.0.1:{port} version")),
        |it| it.succeeded(),
    );
    user.sh("docker context create near --docker host=$DOCKER_HOST").success();
    user.sh(&format!("docker context create far --docker host=tcp://127.0.0.1:{port}; docker context use far"))
        .success();
    user.set_env("DOCKER_HOST", "");

    for context in ["", "near"] {
        user.set_env("DOCKER_CONTEXT", context);
        user.hole_command("apply shell --name box -- cat").stdin("through").run().success().stdout_is("through");
        user.hole("allow --once one.example").success();
        user.hole("exec box -- sh -c 'exit 7'").code(7);
        user.hole("stop box --rm").success();
    }
    user.set_env("DOCKER_CONTEXT", "missing");
    user.apply("", "true").code(125).stderr_has("the engine does not answer");
    user.set_env("DOCKER_HOST", format!("unix://{}", socket.trim()));
    user.set_env("DOCKER_CONTEXT", "");
    user.engine().assert_nothing_left();
}
