//! What a team adds to a sandbox: a policy, learning from the record, a lock and a filtered build.

use serde_json::json;

use crate::support::{Authority, User, World, is_podman};

#[test]
fn a_policy_that_is_named_on_entering_binds_the_sandbox_from_then_on() {
    let user = User::new();
    user.write("../policy.json", json!({"atMost": {"network": {"allow": ["within.test"]}}}).to_string());
    user.hole("apply shell --name box --detach").success();
    user.hole("apply shell --name box --detach --policy ../policy.json").success();
    user.hole("allow --once beyond.test").code(2).stderr_has("the policy does not permit");
    user.hole("allow --once within.test").success();
}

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

#[test]
fn a_lock_holds_the_base_image_and_the_versions_until_it_is_updated() {
    let (user, world) = (User::new(), World::new());
    let registry = world.registry(&["registry"]);
    let base = format!("{}/base:1", registry.name);
    let engine =
        |words: &str| user.sh(&words.replace("ENGINE", if is_podman() { "podman" } else { "docker" })).success();
    engine(&format!("ENGINE tag ubuntu:24.04 {base} && ENGINE push {base}"));
    user.engine().stock("node:24-bookworm-slim");
    let stack = user.hole_home.join("stacks/mine");
    user.write(stack.join("recipe.json"), r#"{"requires": ["node-runtime"]}"#);
    user.write(stack.join("install-root.sh"), "cd /tmp; command -v semver || npm-install semver@7 semver\n");
    user.settings(json!({"container": {"baseImage": base, "stacks": ["mine"]}}));
    user.hole("lock").code(2).stderr_has("not trusted");
    user.hole("lock --trust-project")
        .success()
        .stdout_has(&format!("+ {base}  sha256:"))
        .stdout_has("+ semver of the stack mine");
    let lock = user.read(".hole/lock.toml");
    let today = lock.split("semver = \"").nth(1).unwrap().split('"').next().unwrap();
    user.hole("plan").success().lacks("does not pin").lacks("will ask");

    // The tag moves, and the lock is that of a month ago.
    user.write("../moved/Dockerfile", "FROM ubuntu:24.04\nENV MOVED=yes\n");
    engine(&format!("ENGINE build -qt {base} ../moved && ENGINE push {base}"));
    user.write(".hole/lock.toml", lock.replace(today, "7.0.0"));
    user.hole("apply shell -- true").code(125).stderr_has("semver of the stack mine = 7.0.0");
    user.hole("lock").code(2).stderr_has("not trusted");
    user.apply("", "echo ${MOVED:-same}; semver --help | head -1").success().stdout_is("same\nSemVer 7.0.0");
    user.hole("lock").success().stderr_has("nothing in .hole/lock.toml moves");

    user.write(".hole/lock.toml", lock.replace(today, "6.0.0"));
    user.apply("", "true").code(125).stderr_has("pins semver@6.0.0, and the recipe asks for 7");
    user.write(".hole/lock.toml", lock.replace(today, "7.0.404"));
    user.apply("", "true").code(125).stderr_has("pins semver@7.0.404, which is gone");
    for image in [base.as_str(), "node:24-bookworm-slim"] {
        let pin = lock.split(&format!("{image}\" = \"sha256:")).nth(1).unwrap();
        user.write(".hole/lock.toml", lock.replace(&pin[..64], &"0".repeat(64)));
        user.apply("", "true").code(125).stderr_has(&format!("pins {image} at sha256:0000"));
    }
    // An image that the engine has, and even has locked, does not pass for another.
    let id = |image: &str| lock.split(&format!("{image}\" = \"")).nth(1).unwrap().split('"').next().unwrap();
    user.write(".hole/lock.toml", lock.replace(id("debian:trixie-slim"), id("node:24-bookworm-slim")));
    user.apply("", "true").code(125).stderr_has("does not have it under that name");
    user.sh("rm .hole/lock.toml").success();
    user.hole("apply shell -- true").code(125).stderr_has("no longer");

    // What only teammates build stays pinned.
    user.write(".hole/lock.toml", format!("{lock}\n[agents.codex]\ncodex = \"1.0.0\"\n"));
    user.settings(json!({"container": {"baseImage": base}, "profiles": {"theirs": {"extends": "personal"}}}));
    let update = user.hole("lock --update --trust-project").success().stderr_has("skipped the profile theirs");
    update.stdout_has(&format!("~ {base}  sha256:")).lacks("- semver").lacks("~ debian");
    user.settings(json!({"container": {"baseImage": base}}));
    let update = user.hole("lock --update").success().stderr_has("the agent codex");
    update.stdout_has("- semver").lacks("- codex");
    user.hole("plan").success().lacks("will ask");
    engine(&format!("ENGINE rmi {base}"));
}

#[test]
fn a_filtered_build_reaches_its_list_and_its_package_sources_only() {
    let (user, world) = (User::new(), World::new());
    let (allowed, other) = (world.site("allowed"), world.site("other"));
    // A frame for a made-up neighbour, which the engine's usual capabilities let root write.
    let frame = r#"sudo perl -e 'socket(S, 17, 3, 0) or exit 1; my ($index) = `cat /sys/class/net/eth0/ifindex`;
        send(S, pack("H12 H12 n x46", "020000000001", "020000000002", 0x88b5), 0, pack("S n i x12", 17, 0, $index)) or exit 1'"#;
    let tries =
        [allowed.name.clone(), other.name.clone(), other.address.clone()].map(|host| format!("curl -fsm 60 {host}"));
    let tries = tries
        .iter()
        .map(String::as_str)
        .chain([frame])
        .map(|it| format!("if {it} >/dev/null; then echo yes; else echo no; fi"));
    user.write("try.sh", format!("exec >~/reached\n{}\n", tries.collect::<Vec<_>>().join("\n")));
    user.write("stamp.sh", "date +%N >~/stamp");
    let settings = |build: serde_json::Value| {
        let hooks = json!({"setup": [{"script": "stamp.sh"}, {"script": "try.sh"}]});
        user.settings(
            json!({"build": build, "dependencies": ["ed"], "hooks": hooks, "network": {"allow": [other.name]}}),
        );
    };
    settings(json!({}));
    user.apply("", "xargs <~/reached").success().stdout_has(if is_podman() {
        "yes yes yes"
    } else {
        "yes yes yes yes"
    });
    let arrivals = other.arrivals().len();

    let policy = user.write("../policy.json", json!({"require": {"build": {"allow": [allowed.name]}}}).to_string());
    let flags = format!("--policy {}", policy.display());
    settings(json!({"allow": [allowed.name, other.name]}));
    let first =
        user.apply(&flags, "command -v ed && xargs <~/reached && cat ~/stamp").success().stdout_has("yes no no no");
    let first =
        first.stderr_has("the gateway refused the build").stderr_has(&format!("add \"{}\" to build.allow", other.name));
    assert_eq!(other.arrivals().len(), arrivals);
    user.hole("learn").success().stdout_has("nothing to add");

    user.write("try.sh", format!("curl -f {}", other.name));
    user.hole(&format!("build --trust-project {flags}")).code(2).stderr_has("the gateway refused the build");
    user.write("try.sh", "true");
    user.apply(&flags, "cat ~/stamp").success().stdout_is(first.lines().last().unwrap());
    user.hole("list").success().lacks("build-");
    user.engine().assert_nothing_left();
}
