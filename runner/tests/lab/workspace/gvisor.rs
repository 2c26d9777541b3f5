//! What is particular to `container.runtime`. With LAB_RUNTIME, the network and secret tests run under it too.

use serde_json::json;

use super::{inside, start, with_repository};
use crate::support::{User, World, eventually};

const IS_GVISOR: &str = "dmesg | grep -q 'Starting gVisor'";

#[test]
fn a_clone_lives_its_life_under_gvisor_and_the_rest_is_refused() {
    let (user, world) = (with_repository(User::new()), World::new());
    let (site, later) = (world.site("site"), world.site("later"));
    let settings = |container| user.global_settings(json!({"container": container, "network": {"allow": [site.name]}}));
    user.sh("ssh-keygen -qt ed25519 -N '' -C lent -f ../key").success();
    settings(json!({"runtime": "absent"}));
    start(&user, "box", "--clone").code(125).stderr_has("absent").stderr_has("runsc install");
    user.hole("doctor --clone").code(1).stdout_has("FAILED  runtime").stderr_has("runsc install");
    settings(json!({"runtime": "runsc"}));
    user.hole("doctor --clone").success().stdout_has("ok      runtime");
    user.apply("", "echo ran").code(125).stderr_has("--clone").stdout_is("");
    user.hole("plan shell").failure().stderr_has("--clone");
    user.engine().assert_nothing_left();

    start(&user, "box", "--clone --ssh-key ../key").success();
    let work = format!("{IS_GVISOR}; curl -fsS https://{}; echo kept | tee ~/file >work; git add work", site.name);
    inside(&user, "box", &format!("{work}; git commit -qm work; ssh-add -l")).success().stdout_has("lent");
    inside(&user, "box", &format!("curl -fsS {}", later.address)).failure();
    user.hole(&format!("allow --once {}", later.name)).success();
    inside(&user, "box", &format!("curl -fsS {}", later.name)).success();
    let mut terminal = user.hole_command("exec box -- bash -c 'read -rp \"$(tty)?\"; echo \"<$REPLY>\"'").in_terminal();
    terminal.wait_for("/dev/pts/");
    terminal.send("typed\r");
    terminal.wait_for("<typed>");
    terminal.wait().success();
    user.sh("hole ssh-config box >../config; ssh -F ../config hole-box cat work").success().stdout_is("kept");
    user.hole("expose box 8000").failure().stderr_has("over SSH");

    // The check for unsaved work runs the filters that the agent has configured.
    let plant_filter = |name: &str| {
        let filter = format!("[filter \"{name}\"]\nclean = {IS_GVISOR} && cat || echo outside\n");
        let plant =
            format!("cat >>.git/config; echo '* filter={name}' >.git/info/attributes; touch -d yesterday README");
        user.hole_command("exec box -- sh -ec").arg(plant).stdin(filter).run().success();
    };
    plant_filter("first");
    user.hole("stop box").success();
    user.hole("stop box --rm").failure().stderr_has("would be lost").lacks("examined").lacks("uncommitted");
    user.sh("git fetch -q hole-box; git show hole-box/main:work").success().stdout_is("kept");

    let again = format!("{IS_GVISOR} && curl -fsSo /dev/null {} && cat ~/file", site.name);
    user.apply("--name box", &again).success().stdout_is("kept");
    user.apply("--name box", &again).success().stdout_is("kept");
    user.hole("stop box").success();
    // The control: new containers, with the same files and the host's kernel.
    settings(json!({}));
    user.apply("--name box", &format!("! {IS_GVISOR} && cat ~/file")).success().stdout_is("kept");
    plant_filter("first");
    user.hole("stop box --rm").failure().stderr_has("uncommitted").lacks("examined");
}

#[test]
fn no_frame_of_the_agents_own_kernel_reaches_the_host() {
    let world = World::new();
    let [fenced, control] = [json!({"runtime": "runsc"}), json!({})].map(|container| {
        let (user, service) = (User::new(), world.host_service());
        user.global_settings(json!({"container": container}));
        start(&user, "box", "--scratch").success();
        let engine = user.engine();
        let network = engine.networks().into_iter().find(|name| name.ends_with("_sandbox")).unwrap();
        let bridge = format!("br-{}", &engine.inspect(&network)["Id"].as_str().unwrap()[..12]);
        let mac = user.sh(&format!("ip -json link show {bridge}")).success().json()[0]["address"].take();
        let (port, joined) = (service.port.to_string(), format!("--network=container:{}", engine.container("netlock")));
        let frames = ["perl", "-e", include_str!("frames.pl"), &port, &service.address, mac.as_str().unwrap()];
        let as_root = ["exec", "--user=0", &engine.container("agent")];
        engine.run(&[&as_root[..], &frames].concat()).failure().stderr_has("no raw socket");
        // This has what gVisor itself has: a raw socket on the sandbox's interface.
        engine.run(&[&["run", "--rm", &joined, "debian:trixie-slim"][..], &frames].concat()).success();
        service
    });
    eventually("without the runtime's rules both frames arrive", || control.arrivals().len(), |count| *count == 2);
    assert!(fenced.arrivals().is_empty());
}
