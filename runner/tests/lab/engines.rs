//! What differs between engines and hosts. docs/lab.md says which engine shows what.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, thread};

use serde_json::json;

use crate::faults::kill_supervisor;
use crate::network::probe::{OPEN, REFUSED, all_answer_outside, expect, probe, tcp, udp};
use crate::support::{Run, User, World, eventually, is_podman, is_rootless};

/// Echoes on TCP and UDP port 3000, and first prints what it heard.
const ECHO: &str = r#"
use IO::Socket::INET;
$| = 1;
$tcp = IO::Socket::INET->new(LocalPort => 3000, Listen => 5, ReuseAddr => 1) or die;
$udp = IO::Socket::INET->new(LocalPort => 3000, Proto => "udp") or die;
print "ready\n";
if (fork) { print "heard udp\n" and $udp->send($text) while $udp->recv($text, 999) }
while ($client = $tcp->accept) { print "heard tcp\n"; sysread $client, $text, 999; print $client $text; close $client }
"#;

/// Somebody else's container, such as a database, that publishes a TCP and a UDP port on the host.
struct Published {
    owner: User,
    container: String,
    port: u16,
}

impl Published {
    fn start(world: &World) -> Self {
        let (owner, port) = (User::new(), world.port());
        // With this label it is removed when its owner is dropped.
        let label = format!("--label=hole.home={}", owner.hole_home.display());
        let [tcp, udp] = ["tcp", "udp"].map(|protocol| format!("--publish={port}:3000/{protocol}"));
        let run = ["run", "--detach", &label, &tcp, &udp, "debian:trixie-slim", "perl", "-e", ECHO];
        let container = owner.engine().run(&run).success().lines().remove(0);
        let published = Self { owner, container, port };
        published.wait_for("ready");
        published
    }

    #[track_caller]
    fn wait_for(&self, line: &str) -> Vec<String> {
        let log = || self.owner.engine().run(&["logs", &self.container]).success().lines();
        eventually(&format!("it prints {line}"), log, |lines| lines.iter().any(|it| it == line))
    }
}

/// Lifts Docker's own separation of its networks for one published port, as newer versions do for all.
struct Unseparated(u16);

impl Unseparated {
    fn new(port: u16) -> Self {
        let lifted = Self(port);
        lifted.rule("--insert").run().success();
        lifted
    }

    fn rule(&self, verb: &str) -> Run {
        let rule = format!("--wait {verb} DOCKER-USER -m conntrack --ctorigdstport {} -j ACCEPT", self.0);
        Run::new("/usr/sbin/iptables").args(rule.split(' '))
    }
}

impl Drop for Unseparated {
    fn drop(&mut self) {
        self.rule("--delete").run();
    }
}

fn with_host_port(port: u16) -> User {
    let user = User::new();
    user.settings(json!({"network": {"hostGatewayDomains": [format!("host.internal:{port}")]}}));
    user
}

#[test]
fn a_listed_host_port_is_reached_when_a_container_publishes_it() {
    let world = World::new();
    let listed = Published::start(&world);
    let user = with_host_port(listed.port);
    all_answer_outside(&user, &[tcp(&world.host_address(), listed.port, OPEN)]);

    let sandbox = user.sandbox("");
    let connect = probe([tcp("host.internal", listed.port, OPEN).0.as_str()]);
    sandbox.sh(&format!("PATIENCE=10 {connect}")).success().stdout_has(" open");
    // Only the arrival: whether the answer comes from the address that was asked is up to the engine's proxy.
    sandbox.sh(&format!("echo hello >/dev/udp/host.internal/{}", listed.port)).success();
    listed.wait_for("heard udp");
}

#[test]
fn an_unlisted_port_that_a_container_publishes_gets_no_packet() {
    let world = World::new();
    let (listed, unlisted) = (world.host_service(), Published::start(&world));
    let lifted = (!is_rootless()).then(|| Unseparated::new(unlisted.port));
    let user = with_host_port(listed.port);
    let sandbox = user.sandbox("");
    expect(&sandbox, &[tcp("host.internal", listed.port, OPEN)]);

    // The engine's rules take a packet for any address of the host.
    let addresses = user.sh("hostname -I").success().stdout;
    let hosts = addresses.split_whitespace().filter(|address| !address.contains(':')).chain(["host.internal"]);
    let targets: Vec<_> = hosts.flat_map(|host| [tcp, udp].map(|case| case(host, unlisted.port, REFUSED).0)).collect();
    let tries: String = targets.iter().map(|target| format!("PATIENCE=3 {} &\n", probe([target.as_str()]))).collect();
    let tried = sandbox.sudo(&format!("{tries} wait")).success().lacks(" open");
    assert_eq!(tried.lines().len(), targets.len(), "{tried:?}");

    all_answer_outside(&user, &[udp, tcp].map(|case| case(&world.host_address(), unlisted.port, OPEN)));
    assert_eq!(unlisted.wait_for("heard tcp"), ["ready", "heard udp", "heard tcp"], "more than the control: {tried:?}");

    let filters_bridges = fs::read("/proc/sys/net/bridge/bridge-nf-call-iptables").is_ok_and(|it| it == b"1\n");
    if lifted.is_some() && filters_bridges {
        user.engine().exec("netlock", "nft flush chain inet lock one_hop; nft flush ruleset netdev").success();
        sandbox.sh(&format!("echo hello >/dev/udp/{}/{}", world.host_address(), unlisted.port)).success();
        eventually("without hole's rule it arrives", || unlisted.wait_for("ready"), |lines| lines.len() > 3);
    }
}

/// Podman has no service here, so hole starts one. That ends when it has been idle, here for a second.
#[test]
fn an_idle_sandbox_lasts_as_long_as_its_supervisor() {
    let mut user = User::new();
    if is_podman() {
        let podman = user.sh("command -v podman").success().lines().remove(0);
        user.write_script("../bin/podman", &format!("#!/bin/bash\nexec {podman} \"${{@/#--time=60/--time=1}}\"\n"));
        user.set_env("DOCKER_HOST", "");
        user.set_env("XDG_RUNTIME_DIR", user.dir.join("never-made"));
    }
    user.apply("--name box", "true").success();
    thread::sleep(Duration::from_secs(3));
    assert_eq!(user.hole_home.join("hole-podman.sock").exists(), is_podman());
    assert_eq!(user.engine().running().len(), 4);
    user.hole("exec box -- true").success();

    kill_supervisor(&user);
    eventually("its containers end", || user.engine().running(), Vec::is_empty);
    user.hole("stop box --rm").success();
    user.engine().assert_nothing_left();
}

#[test]
fn the_agent_writes_the_project_and_the_files_belong_to_the_user() {
    let user = User::new();
    user.write("old", "by the user\n");
    user.sh("chmod 600 old").success();
    user.apply("", "set -e; cat old; echo by the agent >>old; mkdir folder; echo new >folder/new").success();

    assert_eq!(user.read("old"), "by the user\nby the agent\n");
    for path in [".", "old", "folder", "folder/new"] {
        let metadata = user.path(path).metadata().unwrap();
        assert_eq!((metadata.uid(), metadata.gid()), (user.uid, user.gid), "{path}");
    }
}

const COMMIT: &str = "set -e; echo work >work; git add work; git commit -qm work";

fn with_repository(init: &str) -> User {
    let mut user = User::new().with_current_git();
    let identity = user.write("../gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    user.set_env("GIT_CONFIG_GLOBAL", identity);
    user.sh(&format!("git init -qb main {init}; echo hello >README; git add -A; git commit -qm first")).success();
    user
}

/// The containerd store forgets an image whose tag has moved, even while a container uses it.
#[test]
fn a_kept_sandbox_works_on_after_its_images_are_rebuilt() {
    let (user, world) = (with_repository(""), World::new());
    user.apply("--name box --clone", &format!("{COMMIT}; echo mine >~/note")).success();
    let built = || {
        let engine = user.engine();
        ["agent", "gateway"].map(|service| {
            let tag = engine.inspect(&engine.container(service))["Config"]["Image"].take();
            engine.inspect(tag.as_str().unwrap())["Id"].take()
        })
    };
    let before = built();
    user.hole("build shell -r").success();
    assert!(before.iter().zip(built()).all(|(before, after)| *before != after), "an image was not rebuilt");

    let port = world.port();
    let serve = shlex::try_join(["setsid", "-f", "perl", "-e", ECHO]).unwrap() + " </dev/null >/tmp/heard 2>&1";
    user.hole_command("exec box -- bash -c").arg(serve).run().success();
    user.hole(&format!("expose box {port}:3000")).success();
    let reach = probe([tcp("127.0.0.1", port, OPEN).0.as_str()]);
    eventually("the exposed port answers", || user.sh(&reach), |seen| seen.stdout.ends_with(" open\n"));
    user.sh("git fetch -q hole-box; git show hole-box/main:work").success().stdout_is("work");

    user.hole("stop box").success();
    let container = || user.engine().inspect(&user.engine().container("agent"))["Id"].take();
    let first = container();
    user.settings(json!({"container": {"memoryLimit": "700m"}}));
    user.apply("--name box", "cat ~/note work").success().stdout_is("mine\nwork");
    assert_ne!(container(), first);
    user.hole("stop box --rm").success();
    user.engine().assert_nothing_left();
}

#[test]
fn a_reftable_repository_is_cloned_and_gets_the_commits_back() {
    let user = with_repository("--ref-format=reftable");
    user.apply("--name box --clone", &format!("{COMMIT}; git log --format=%s")).success().stdout_is("work\nfirst");
    user.hole("stop box --rm").code(1).stderr_has("unfetched");
    user.sh("git fetch -q hole-box; git show hole-box/main:work").success().stdout_is("work");
    user.hole("stop box --rm").success();
}

/// The lab's image has a git that is older than both formats.
#[test]
fn a_repository_that_the_sandboxes_git_cannot_read_is_named_with_a_fix_that_works() {
    let user = with_repository("--ref-format=reftable");
    let follow_the_hint = |cause: &str| {
        let told = user.apply("", "git status").failure().stderr_has(cause).stderr;
        let fix = told.lines().find_map(|line| line.split_once("run on the host: ")).unwrap().1;
        user.sh(fix).success();
    };
    follow_the_hint("it uses reftable, which needs git 2.45");
    user.sh("git worktree add -q --relative-paths ../linked").success();
    follow_the_hint("it uses relative worktrees, which needs git 2.48");

    user.apply("", COMMIT).success().lacks("cannot read");
    user.sh("git status --porcelain; git log --format=%s").success().stdout_is("work\nfirst");
}
