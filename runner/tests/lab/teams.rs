//! What a team adds to a sandbox: a policy, learning from the record, a lock and a filtered build.

use serde_json::json;

use crate::support::{Authority, User, World};

#[test]
fn a_policy_binds_live_changes_and_a_kept_sandbox() {
    let (user, world) = (User::new(), World::new());
    let (within, beyond, ports) = (world.site("within"), world.site("beyond"), [world.port(), world.port()]);
    let policy = |allow: &[&str], ports: &[u16]| {
        let network = json!({"allow": allow, "ports": ports.iter().map(u16::to_string).collect::<Vec<_>>()});
        let policy =
            json!({"atMost": {"network": network}, "require": {"files": {"exclude": [".env"]}}, "contact": "sec"});
        user.write("../policy.json", policy.to_string());
    };
    let inside = |script: &str| user.hole_command("exec box -- bash -c").arg(script).run();
    let start = |flags: &str| user.hole(&format!("apply shell --name box --detach {flags}"));
    user.write(".env", "the-secret");
    policy(&[&within.name], &ports[..1]);
    start("--policy ../policy.json -u").code(125);
    user.engine().assert_nothing_left();
    start("--policy ../policy.json").success();
    inside(&format!("cat .env; curl {0}; curl {1}", beyond.name, within.name)).failure().lacks("the-secret");

    // None of these names the policy: the sandbox remembers it.
    let mut approve = user.hole_command("approve box").in_terminal();
    approve.wait_for("contact sec");
    approve.wait_for("Allow it?");
    approve.send("o\r");
    approve.wait_for("is updated");
    for flag in ["--once", ""] {
        user.hole(&format!("allow {} {flag}", beyond.name)).code(2).stderr_has("the policy does not permit");
    }
    assert!(!user.path(".hole/settings.json").exists());
    inside(&format!("curl -f {} && ! curl {}", within.name, beyond.name)).success();
    user.hole(&format!("expose box {}", ports[1])).code(2).stderr_has("does not permit network.ports");
    user.hole(&format!("expose box {}", ports[0])).success();
    user.hole(&format!("allow {}", within.name)).success();

    policy(&[], &[]);
    start("").code(125).stderr_has(&within.name);
    user.hole("stop box").success();
    start("").code(125).stderr_has(&within.name);
    user.hole(&format!("allow --remove {}", within.name)).success();
    start("").success().stderr_has("does not permit network.ports").lacks("is at 127.0.0.1");
    assert!(beyond.arrivals().is_empty());
}

#[test]
fn a_job_passes_the_filter_with_what_one_open_run_has_taught() {
    let (user, world) = (User::new(), World::new());
    let shared = world.site_with(&["first", "second"], world.address(), Authority::Public);
    let (second, by_address, idle) = (world.name("second"), world.site("bare"), world.site("idle"));
    let (apt, typo) = ("sudo apt-get update -qq --error-on=any", world.name("typo"));
    // Both names are resolved before either is reached, so the record has both connections under one of them.
    let job = format!(
        "set -e; {apt}; getent hosts {0} {second}; curl -f {2}; ! curl {typo}
         for name in {0} {second}; do curl -f --resolve $name:443:{1} https://$name; done",
        shared.name, shared.address, by_address.address
    );
    user.settings(format!("{{\n  // Ours.\n  \"network\": {{ \"allow\": [\"{}\"] }}\n}}\n", idle.name));
    user.hole("learn").code(2).stderr_has("no record");
    user.apply("-u", &job).success();
    let before = user.read(".hole/settings.json");
    user.hole("learn").success().stdout_has("1 recorded run").stdout_has(&format!("{}:443", shared.name)).lacks(&typo);
    user.sh("hole learn --write >/dev/full").failure();
    let mut terminal = user.hole_command("learn --write").in_terminal();
    terminal.wait_for("Make this edit");
    terminal.send("n\r");
    terminal.wait_for("nothing was changed");
    assert_eq!(user.read(".hole/settings.json"), before);

    user.hole("learn --write").success().stdout_has(&format!("{}:80", by_address.address));
    user.hole("apply shell -- true").code(125).stderr_has(&second);
    user.apply("", &job).success();
    user.hole("learn --prune --write").success().stdout_has("2 recorded runs").stdout_has("drop ");
    user.hole("learn --prune").success().stdout_has("nothing to drop");
    assert!(user.read(".hole/settings.json").contains("// Ours."));
    user.hole_command("apply shell -- bash -c").arg(format!("{job}; ! curl {}", idle.name)).run().success();
}
