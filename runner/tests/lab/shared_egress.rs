//! The egress network that a hole home's single runs share on Docker.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use serde_json::json;

use crate::network::probe::{OPEN, REFUSED, all_answer_outside, expect, probe, tcp};
use crate::support::{User, World, eventually};

const ECHO: &str = r#"use IO::Socket::INET;
$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:3000", Listen => 5) or die;
exit if fork;
print $client scalar <$client> and close $client while $client = $server->accept;"#;

#[test]
fn a_sandbox_reaches_neither_the_gateway_nor_the_ports_of_another() {
    let (user, world) = (User::new(), World::new());
    let (site, port, engine) = (world.site("site"), world.port(), user.engine());
    user.write("echo.pl", ECHO);
    let curious = user.sandbox("--unrestricted-network");
    let own_gateway = engine.container("gateway");
    let other = user.sandbox(&format!("--publish {port}:3000"));
    other.sh("setsid perl echo.pl </dev/null >/dev/null 2>&1").success();

    let [network] = engine.shared_networks().try_into().unwrap();
    assert_eq!(engine.networks().len(), 2, "each has only its sandbox network");
    let address = |end: &str| {
        let name = engine.containers().into_iter().find(|it| it.ends_with(end) && *it != own_gateway).unwrap();
        engine.inspect(&name)["NetworkSettings"]["Networks"][&network]["IPAddress"].as_str().unwrap().to_owned()
    };
    let (gateway, relay) = (address("-gateway"), address("-outer"));
    let from = |network: &str, patience: u8, host: &str, port: u16| {
        let script = format!("PATIENCE={patience} {}", probe([tcp(host, port, OPEN).0.as_str()]));
        engine.run(&["run", "--rm", "--network", network, "--entrypoint=sh", "ubuntu:24.04", "-c", &script]).success()
    };
    eventually("the relay answers the engine", || from("host", 5, &relay, 10000).stdout, |seen| seen.contains(" open"));
    all_answer_outside(&user, &[tcp("127.0.0.1", port, OPEN)]);
    let cases = [tcp(&relay, 10000, REFUSED), tcp(&gateway, 53, REFUSED), tcp(&world.host_address(), port, REFUSED)];
    expect(&curious, &[&cases[..], &[tcp(&site.address, 22, OPEN)]].concat());

    // From behind the gateway's own rules, the engine's are left.
    let behind = format!("container:{own_gateway}");
    from(&behind, 60, &site.address, 22).stdout_has(" open");
    from(&behind, 1, &relay, 10000).stdout_has(" silent");

    drop((curious, other));
    engine.assert_nothing_left();
    assert_eq!(engine.shared_networks(), [network]);
}

#[test]
fn it_goes_with_its_home_and_no_start_depends_on_it() {
    let (mut user, deleted, lasting, world) = (User::new(), User::new(), User::new(), World::new());
    let site = world.site("site");
    for other in [&deleted, &lasting] {
        other.apply("", "true").success();
        assert_eq!(other.engine().shared_networks().len(), 1);
    }
    std::fs::remove_dir_all(&deleted.hole_home).unwrap();
    user.settings(json!({"network": {"allow": [site.name]}}));
    let works = format!("curl -sf {} && getent hosts $(hostname) | grep -F $(hostname -I)", site.name);
    user.apply("", &works).success();
    assert_eq!([&deleted, &lasting].map(|it| it.engine().shared_networks().len()), [0, 1]);

    let [network] = user.engine().shared_networks().try_into().unwrap();
    let prune = Mutex::new(Some(user.engine().command(&["network", "rm", &network])));
    // In the first start the engine will not connect a running container; during the second the network is pruned.
    let (has_refused, gateways) = (AtomicBool::new(false), AtomicU8::new(0));
    user.tap_engine(move |call| {
        if call.has("/networks/none/disconnect") && !has_refused.swap(true, Ordering::SeqCst) {
            return Some((403, r#"{"message": "not any more"}"#.into()));
        }
        let is_due = call.has(&network) && gateways.fetch_add(1, Ordering::SeqCst) == 1;
        prune.lock().unwrap().take_if(|_| is_due).map(|prune| prune.run().success()).and(None)
    });
    for _ in 0..2 {
        let sandbox = user.sandbox("");
        sandbox.sh(&works).success();
        assert_eq!(user.engine().networks().len(), 2, "it has an egress network of its own");
    }
    user.engine().assert_nothing_left();
    assert_eq!(user.engine().shared_networks(), [""; 0]);
}
