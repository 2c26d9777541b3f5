//! Sandboxes that the last release made, under today's binary. These tests use only the commands of the manual, so
//! that they hold whatever the runner is like inside.

use serde_json::{Value, json};

use crate::support::{Output, Sandbox, Site, User, World, eventually};

const WORK: &str = "echo committed >first; git add first; git commit -qm unfetched
    echo edited >README; echo untracked >draft
    echo outside >~/note; echo installed | sudo tee /opt/tool";
const SHOW_WORK: &str = "git branch --show-current; git log -1 --format=%s; git status --porcelain
    cat first README draft ~/note /opt/tool";
const WORK_SHOWN: &str = "topic\nunfetched\n M README\n?? draft\ncommitted\nedited\nuntracked\noutside\ninstalled";

const SERVE: &str = r#"setsid perl -MIO::Socket::INET -e '
    $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:3000", Listen => 5, ReuseAddr => 1) or die;
    print $client "served\n" and close $client while $client = $server->accept' </dev/null >/dev/null 2>&1 &"#;

#[track_caller]
fn state(user: &User) -> Value {
    let mut listed = user.hole("list --json").success().json();
    assert_eq!((listed.as_array().map(Vec::len), &listed[0]["id"]), (Some(1), &json!("box")), "{listed:#}");
    listed[0]["state"].take()
}

#[track_caller]
fn inside(user: &User, command: &str, script: &str) -> Output {
    user.hole_command(&format!("{command} -- bash -ec")).arg(script).run()
}

/// A sandbox that still runs as the release started it may have to be restarted first, if hole says so.
#[track_caller]
fn inside_or_after_restart(user: &User, command: &str, script: &str) -> Output {
    let output = inside(user, command, script);
    if output.code != Some(125) {
        return output;
    }
    output.stderr_has("hole stop box");
    user.hole("stop box").success();
    user.hole("apply --name box --detach").success();
    inside(user, command, script)
}

#[track_caller]
fn remove(user: &User) {
    user.hole("stop box --rm").success();
    user.hole("list --json").success().stdout_is("[]");
    user.engine().assert_nothing_left();
    let saved = format!("--filter=label=hole.home={}", user.hole_home.display());
    user.engine().run(&["images", "--quiet", &saved]).success().stdout_is("");
}

fn with_released_clone() -> User {
    let mut user = User::new().with_release();
    let identity = user.write("../gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    user.set_env("GIT_CONFIG_GLOBAL", identity);
    user.write("README", "hello\n");
    user.git_init();
    inside(&user, "apply shell --name box --clone --branch topic", WORK).success();
    user
}

#[track_caller]
fn fetch_while_removal_is_refused(user: &User) {
    user.hole("stop box --rm").code(1).stderr_has("unfetched").stderr_has("uncommitted");
    user.sh("git fetch -q hole-box; git show hole-box/topic:first").success().stdout_is("committed");
    user.hole("stop box --rm").code(1).stderr_has("uncommitted").lacks("unfetched");
}

#[track_caller]
fn save_the_rest_and_remove(user: &User) {
    inside(user, "exec box", "git add -A; git commit -qm rest").success();
    user.hole("stop box --rm").code(1).stderr_has("unfetched");
    user.sh("git fetch -q hole-box").success();
    remove(user);
    user.sh("git remote; git show hole-box/topic:README hole-box/topic:draft").success().stdout_is("edited\nuntracked");
}

#[test]
fn a_clone_that_was_stopped_before_the_upgrade_keeps_all_its_work() {
    let user = with_released_clone();
    user.hole("stop box").success();
    user.upgrade();

    assert_eq!(state(&user), "stopped");
    let changes = user.hole("changes box").success();
    changes.stdout_has("start:\n  changed  README\n  added    draft\n  added    first\n").lacks("warning");
    fetch_while_removal_is_refused(&user);
    for command in ["apply --name box", "exec box"] {
        inside(&user, command, SHOW_WORK).success().stdout_is(WORK_SHOWN);
    }
    save_the_rest_and_remove(&user);
}

#[test]
fn a_clone_that_runs_through_the_upgrade_keeps_all_its_work() {
    let user = with_released_clone();
    user.upgrade();

    // Another sandbox's start sweeps what it takes for abandoned.
    user.apply("", "true").success();
    eventually("the other sandbox is gone", || user.hole("list --json").json(), |all| all[1].is_null());
    assert_eq!(state(&user), "running");
    fetch_while_removal_is_refused(&user);
    for command in ["exec box", "apply --name box"] {
        inside_or_after_restart(&user, command, SHOW_WORK).success().stdout_is(WORK_SHOWN);
    }
    user.hole("stop box").success();
    assert_eq!(user.engine().running(), [""; 0]);
    inside(&user, "apply --name box", SHOW_WORK).success().stdout_is(WORK_SHOWN);
    save_the_rest_and_remove(&user);
}

/// The release's sandbox on a mounted project, with two allowed hosts, an exclusion and an exposed port.
struct Mounted {
    user: User,
    allowed: Site,
    withdrawn: Site,
    denied: Site,
    port: u16,
}

impl Mounted {
    fn released(world: &World) -> Self {
        let user = User::new().with_release();
        let [allowed, withdrawn, denied] = ["allowed", "withdrawn", "denied"].map(|name| world.site(name));
        let port = world.port();
        user.write(".env", "secret\n");
        user.write("plain", "plain\n");
        user.write("deps/host", "secret\n");
        user.settings(
            json!({"network": {"allow": [allowed.name, withdrawn.name]}, "files": {"exclude": [".env", "deps"]}}),
        );
        user.apply("--name box", &format!("echo outside >~/note; echo fetched | sudo tee deps/own; {SERVE}")).success();
        user.hole(&format!("expose box {port}:3000")).success();
        Self { user, allowed, withdrawn, denied, port }
    }

    fn shell(&self) -> Sandbox {
        Sandbox::start(self.user.hole_command("exec box"))
    }

    #[track_caller]
    fn assert_as_it_was_made(&self, shell: &Sandbox) {
        shell.sh("cat ~/note plain .env deps/*").stdout_is("outside\nplain\nfetched");
        assert_eq!(self.user.read(".env"), "secret\n");

        shell.sh(&fetch(&self.allowed.name, "inside")).success();
        for host in [&self.denied.name, &self.denied.address] {
            shell.sudo(&fetch(host, "inside")).failure();
            self.user.sh(&fetch(host, "outside")).success();
        }
        assert!(self.denied.received("/outside") && !self.denied.received("/inside"));

        let read = format!("timeout 10 head -n1 </dev/tcp/127.0.0.1/{}", self.port);
        eventually("the exposed port answers", || self.user.sh(&read), |answer| answer.stdout == "served\n");
    }

    /// The host is closed at once, in the running sandbox or by halting it.
    #[track_caller]
    fn withdraw_a_host(&self, shell: Sandbox) {
        let host = &self.withdrawn.name;
        shell.sh(&fetch(host, "before")).success();
        let removal = self.user.hole(&format!("allow --remove {host}"));
        if state(&self.user) == "running" {
            removal.success();
            for host in [host, &self.withdrawn.address] {
                shell.sudo(&fetch(host, "after")).failure();
            }
            shell.sh(&fetch(&self.allowed.name, "after")).success();
        } else {
            removal.stderr_has("box");
            assert_eq!(self.user.engine().running(), [""; 0]);
        }
    }

    #[track_caller]
    fn restart_and_remove(&self) {
        self.user.hole("stop box").success();
        inside(&self.user, "apply --name box", SERVE).success();
        let shell = self.shell();
        self.assert_as_it_was_made(&shell);
        shell.sh(&fetch(&self.withdrawn.name, "after")).failure();
        assert!(self.withdrawn.received("/before") && !self.withdrawn.received("/after"));
        drop(shell);
        remove(&self.user);
    }
}

fn fetch(host: &str, path: &str) -> String {
    format!("curl -fsS -m 20 http://{host}/{path}")
}

#[test]
fn a_mounted_sandbox_that_was_stopped_before_the_upgrade_returns_with_its_limits() {
    let world = World::new();
    let mounted = Mounted::released(&world);
    mounted.user.hole("stop box").success();
    mounted.user.upgrade();

    assert_eq!(state(&mounted.user), "stopped");
    inside(&mounted.user, "apply --name box", SERVE).success();
    let shell = mounted.shell();
    mounted.assert_as_it_was_made(&shell);
    mounted.withdraw_a_host(shell);
    mounted.restart_and_remove();
}

#[test]
fn a_mounted_sandbox_that_runs_through_the_upgrade_keeps_its_limits_and_can_lose_a_host() {
    let world = World::new();
    let mounted = Mounted::released(&world);
    let shell = mounted.shell();
    mounted.user.upgrade();

    assert_eq!(state(&mounted.user), "running");
    mounted.assert_as_it_was_made(&shell);
    mounted.withdraw_a_host(shell);
    mounted.restart_and_remove();
}
