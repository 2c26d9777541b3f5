//! What the agent and the user learn of a refusal while the sandbox runs.

use serde_json::json;

use crate::network::probe::{OPEN, UNKNOWN, expect, tcp};
use crate::support::{User, World, eventually, is_cluster};

#[test]
fn the_agent_finds_out_why_and_the_user_says_yes_from_another_terminal() {
    let (user, world) = (User::new(), World::new());
    let [never, once, always, api] = ["never", "once", "always", "api"].map(|name| world.site(name));
    user.settings(json!({"network": {"allow": [api.name], "requests": {&api.name: ["GET /**"]}}}));
    user.hole("approve").code(2).stderr_has("no sandbox is running");
    let (sandbox, other) = (user.sandbox(""), user.sandbox(""));
    expect(&sandbox, &[tcp(&never.name, 80, UNKNOWN)]);
    sandbox.sh(&format!("curl -fsS -d x https://{}", api.name)).failure();
    let told = eventually("the agent is told", || sandbox.sh("cat /run/hole/refused"), |it| it.stdout.contains("POST"));
    told.stdout_has(&format!("{}  no entry allows it", never.name))
        .stdout_has("network.requests")
        .stdout_has("ask the user");
    sandbox.sudo("echo mine >/run/hole/refused").failure();
    other.sh("cat /run/hole/refused").success().lacks(&never.name);

    let mut terminal = user.hole_command("approve").in_terminal();
    let mut answer = |name: &str, keys: &str| {
        terminal.wait_for(&format!("was refused {name}"));
        terminal.send(keys);
    };
    answer(&never.name, "\r");
    let open =
        |name: &str| eventually("the retry works", || sandbox.sh(&format!("curl -fsS {name}")), |it| it.succeeded());
    for (site, keys) in [(&once, "o\r"), (&always, "always\r")] {
        expect(&sandbox, &[tcp(&site.name, 80, UNKNOWN)]);
        answer(&site.name, keys);
        open(&site.name);
    }
    terminal.wait_for("the request is not in network.requests");
    eventually("always is for the project", || other.sh(&format!("curl -fsS {}", always.name)), |it| it.succeeded());
    assert_eq!(terminal.transcript().matches(&format!("was refused {}", never.name)).count(), 1);
    terminal.send("\x03");
    expect(&sandbox, &[tcp(&never.name, 80, UNKNOWN)]);
    expect(&other, &[tcp(&once.name, 80, UNKNOWN), tcp(&always.name, 80, OPEN)]);
    let settings = user.read(".hole/settings.json");
    assert!(settings.contains(&always.name) && !settings.contains(&once.name), "{settings}");

    let mut waiting = user.hole_command("approve").spawn();
    waiting.wait_for("Allow it?");
    waiting.send("no\nno\nno\nno\n");
    sandbox.sh("getent hosts github.com; for n in $(seq 600); do getent hosts $n.telemetry.nextjs.org; done; true");
    sandbox.sh("head -n1 /run/hole/refused; test $(wc -c </run/hole/refused) -lt 40000").success().stdout_has("# What");
    sandbox.finish().success().stderr_has("caution: github.com takes uploads");
    other.finish().success();
    if is_cluster() {
        user.hole("destroy . --force").success();
    }
    waiting.wait().success().stderr_has("the sandbox has ended");
}

#[test]
fn a_notice_leaves_a_full_screen_alone_and_is_printed_afterwards() {
    let user = User::new();
    let draw = r"printf '\e[?1049h\e[5;10Hthe agent'; read -rs; printf '\e[?1049l'";
    let mut terminal = user.hole_command("apply shell -- bash -c").arg(draw).in_terminal();
    terminal.wait_for("the agent");
    let before = terminal.state();
    user.engine().run(&["kill", &user.engine().container("gateway")]).success();
    eventually(
        "the title tells",
        || terminal.transcript(),
        |all| all.contains("\x1b]2;hole: the gateway container ended"),
    );
    let after = terminal.state();
    assert_eq!((after.contents(), after.cursor_position()), (before.contents(), before.cursor_position()));
    terminal.send("\r");
    terminal.wait_for("so the sandbox has no network");
    terminal.wait().success();
}
