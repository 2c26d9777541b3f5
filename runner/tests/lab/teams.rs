//! What a team adds to a sandbox: a policy, learning from the record, a lock and a filtered build.

use serde_json::json;

use crate::support::{User, World};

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
