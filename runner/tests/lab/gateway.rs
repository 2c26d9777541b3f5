//! The gateway's finer points: its record, its secrets, its limits, and the real parsers on its files.

mod company;
mod random;
mod refusals;
mod rules;
mod secrets;

use serde_json::{Value, json};

use crate::network::probe::{OPEN, REFUSED, UNKNOWN, all_answer_outside, ask_for_ipv6, expect, recorded, tcp};
use crate::support::{Authority, User, World, eventually, is_cluster, is_podman, repository};

const PYTHON: &str = "/usr/bin/python3";

#[test]
fn every_verdict_is_recorded_and_the_exit_says_what_to_allow() {
    let (user, world) = (User::new(), World::new());
    let (site, bare) = (world.site("site"), world.site("bare"));
    let (mirror, cdn) = (world.server(&["mirror"]), world.point("cdn", &site.address));
    let answer = world.dir.join("redirect");
    std::fs::write(&answer, format!("HTTP/1.1 302 Found\r\nlocation: https://{cdn}/file\r\ncontent-length: 0\r\n\r\n"))
        .unwrap();
    let listen = format!("TCP-LISTEN:80,bind={},fork,reuseaddr", mirror.address);
    let mut server = world.command("socat").args([&listen, "SYSTEM:cat redirect; cat >/dev/null"]).spawn();
    mirror.wait_for_port(80, &mut server);
    user.settings(json!({"network": {"allow": [site.name, mirror.name]}}));
    let digest = user.hole("plan shell --json").success().json()["digest"].clone();

    let sandbox = user.sandbox("-n");
    let mut following = user.hole_command("logs --follow --denied").spawn();
    let download = format!("curl -fsSL {}", mirror.name);
    sandbox.sh(&download).failure().stderr_has("Could not resolve");
    user.sh(&download).success();
    sandbox.sh(&format!("curl -fsS https://{}; ! getent hosts play.googleapis.com", site.name)).success();
    expect(&sandbox, &[tcp(&site.name, 22, REFUSED), tcp(&bare.address, 5432, REFUSED)]);

    let entry = format!("{}:80,443", site.name);
    recorded(&user, json!({"verdict": "allowed", "protocol": "dns", "name": site.name, "entry": entry}));
    let connection =
        recorded(&user, json!({"verdict": "allowed", "address": site.address, "port": 443, "entry": entry}));
    assert_eq!(connection["bundle"], digest);
    connection["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    recorded(&user, json!({"verdict": "denied", "protocol": "dns", "name": cdn}));
    recorded(&user, json!({"verdict": "denied", "protocol": "dns", "name": "play.googleapis.com"}));
    recorded(&user, json!({"verdict": "denied", "protocol": "tcp", "name": site.name, "port": 22}));
    recorded(&user, json!({"verdict": "denied", "protocol": "tcp", "address": bare.address, "port": 5432}));
    following.wait_for(&format!("{}:5432", bare.address));

    sandbox
        .finish()
        .success()
        .stderr_has(&format!("hole allow {cdn}\n"))
        .stderr_has(&format!("hole allow {}:22\n", site.name))
        .stderr_has(&format!("hole allow {}:5432\n", bare.address))
        .lacks("play.googleapis.com");
    following.wait().success().stdout_has(&cdn).lacks("  allowed  ");
    user.hole("logs").success().stdout_has(&format!("allowed  tcp  {}:443", site.name));
    user.sh("cat \"$HOLE_HOME\"/logs/*/network-access-shell-*.log")
        .stdout_has(&format!("ALLOWED {}\n", site.name))
        .stdout_has(&format!("DENIED {cdn}\n"));
}

#[test]
fn private_addresses_offline_mtu_and_moving_names() {
    let (user, world) = (User::new(), World::new());
    let inside = world.site_with(&["a.corp", "git.corp"], world.address_in("10.77.0"), Authority::Public);
    let overlay = world.site_with(&["b.corp"], world.address_in("100.64.77"), Authority::Public);
    let (git, host) = (world.name("git.corp"), world.host_service());
    let moving = ["one", "two", "three"].map(|name| world.site(name));
    let mut settings = json!({"network": {
        "allow": [format!("*.{}:22,443", world.name("corp")), format!("{git}:2222")],
        "hostGatewayDomains": [format!("host.internal:{}", host.port)],
        "mtu": 1280,
    }});
    if is_cluster() {
        settings["network"]["hostGatewayDomains"] = json!([]);
    }
    user.settings(&settings);
    let sandbox = user.sandbox("");
    let closed = [tcp(&inside.name, 22, REFUSED), tcp(&overlay.name, 22, REFUSED), tcp(&git, 22, REFUSED)];
    expect(&sandbox, &closed);
    expect(&sandbox, &[tcp(&git, 2222, OPEN)]);
    all_answer_outside(&user, &closed);
    recorded(&user, json!({"verdict": "denied", "name": overlay.name, "reason": "private"}));

    // A name that has a new address at each look-up: each first connection works, and the first stays open.
    let name = world.point("moving.corp", &moving[0].address);
    sandbox.sh(&format!("curl -sSN {name}:22/drip/90000 >/tmp/drip 2>&1 &"));
    let dripped = || sandbox.sh("cat /tmp/drip | wc -l").stdout.trim().parse::<usize>().unwrap();
    eventually("the download starts", dripped, |lines| *lines > 0);
    for site in &moving[1..] {
        world.point("moving.corp", &site.address);
        expect(&sandbox, &[tcp(&name, 22, OPEN)]);
        assert!(site.received("/probe"));
    }
    let before = dripped();
    eventually("the download goes on", dripped, |lines| *lines > before + 2);

    // An answer too long for UDP comes over TCP, and opens its addresses as well.
    // The lab's Podman has an aardvark-dns that serves no TCP.
    if !is_podman() {
        let last = world.site("last");
        let mut records: Vec<_> = (1..50).map(|number| format!("A 192.0.2.{number}")).collect();
        records.push(format!("A {}", last.address));
        sandbox.sh(&format!("getent ahostsv4 {}", world.records("many.corp", &records))).stdout_has(&last.address);
        expect(&sandbox, &[tcp(&last.address, 22, OPEN)]);
    }

    // With its headers, a segment of this size fits the MTU.
    let segment = "$s = IO::Socket::INET->new(shift) or die; print $s->getsockopt(6, 2)";
    let size =
        sandbox.sh(&shlex::try_join(["perl", "-MIO::Socket::INET", "-e", segment, &format!("{name}:22")]).unwrap());
    assert!((1200..=1240).contains(&size.success().stdout.parse::<u32>().unwrap()));
    for url in [format!("http://{name}:22"), format!("https://{name}")] {
        sandbox.sh(&format!("curl -fsSk {url}/bytes/5000000 | wc -c")).stdout_is("5000000");
    }
    sandbox.finish().success();

    settings["network"]["allowPrivateWildcards"] = true.into();
    user.settings(&settings);
    expect(&user.sandbox(""), &closed.map(|(target, _)| (target, OPEN)));
    let offline = [tcp(&git, 2222, UNKNOWN), tcp(&inside.address, 22, REFUSED), tcp("host.internal", host.port, OPEN)];
    expect(&user.sandbox("--offline"), &offline[..offline.len() - usize::from(is_cluster())]);
}

#[test]
fn the_hosts_ipv4_address_is_used_and_a_change_that_fails_halts_the_sandbox() {
    let (user, world) = (User::new(), World::new());
    let host = world.host_service();
    user.settings(json!({"network": {"hostGatewayDomains": [format!("host.internal:{}", host.port)]}}));
    let sandbox = user.sandbox("");
    let list_for_host = |rest: &str| {
        let script = format!("hosts=$({rest}); printf '2001:db8::1 host-gateway.hole\\n%s\\n' \"$hosts\" >/etc/hosts");
        user.engine().exec("gateway", &script).success();
    };
    list_for_host("cat /etc/hosts");
    user.hole(&format!("allow --once {}", world.name("one"))).success();
    expect(&sandbox, &[tcp("host.internal", host.port, OPEN)]);
    sandbox.sh(&ask_for_ipv6("host.internal")).stdout_has("No address associated");

    list_for_host("true");
    user.hole(&format!("allow --once {}", world.name("two"))).code(2).stderr_has("no IPv4 address for this machine");
    sandbox.finish().failure().stderr_has("could not be applied");
    user.engine().assert_nothing_left();
}

#[test]
fn a_change_to_a_profile_reaches_only_the_sandboxes_that_run_with_it() {
    let (user, world) = (User::new(), World::new());
    let site = world.site("site");
    user.settings(json!({"profiles": {"parent": {}, "child": {"extends": ["parent"]}}}));
    let (plain, child) = (user.sandbox(""), user.sandbox("--profile child"));
    // What counts is what it extended at its start.
    user.settings(json!({"profiles": {"parent": {}, "child": {}}}));
    user.hole(&format!("allow {} --profile parent", site.name)).success();
    expect(&child, &[tcp(&site.name, 80, OPEN)]);
    expect(&plain, &[tcp(&site.name, 80, UNKNOWN)]);
    user.hole(&format!("allow {}:22 --global", site.name)).success();
    expect(&child, &[tcp(&site.name, 80, OPEN), tcp(&site.name, 22, OPEN)]);
    expect(&plain, &[tcp(&site.name, 80, REFUSED), tcp(&site.name, 22, OPEN)]);
}

#[test]
fn one_gateway_carries_5000_connections_and_20000_lookups_and_its_record_stays_bounded() {
    let (user, world) = (User::new(), World::new());
    let server = world.server(&["*.load"]);
    let mut echo =
        world.command(PYTHON).args(["-c", include_str!("gateway/echo.py"), &server.address, "22", "443"]).spawn();
    server.wait_for_port(443, &mut echo);
    user.settings(json!({"network": {"allow": [format!("{}:22,443", server.name)]}}));
    let sandbox = user.sandbox("");
    let load = shlex::try_join(["perl", "-e", include_str!("gateway/load.pl"), &world.name("load")]).unwrap();
    sandbox.sh(&format!("ulimit -n 6000; {load}")).success().stdout_is("0 look-ups failed\n5000 connections are open");

    let sizes = || user.sh("stat -c %s \"$HOLE_HOME\"/logs/*/verdicts-*/*").success().lines();
    let sizes = eventually("the record is rotated", sizes, |sizes| sizes.len() == 2);
    assert!(sizes.iter().all(|size| size.parse::<u32>().unwrap() <= 4 << 20), "{sizes:?}");
    recorded(&user, json!({"verdict": "allowed", "protocol": "dns", "name": world.name("n5000.load")}));

    let status = user.engine().exec("gateway", "cat /proc/$(cat /run/gateway/proxy.pid)/status").success();
    status.stdout_has("Uid:\t65533\t65533\t65533").stdout_has("CapPrm:\t0000000000000000").stdout_has("NoNewPrivs:\t1");
    // Each of these is refused: by the firewall, or by the resolver. None may go uncounted.
    let flood = shlex::try_join(["perl", "-e", include_str!("gateway/flood.pl"), &server.address]).unwrap();
    sandbox.sh(&flood).success();
    let counted = || {
        let lines = user.hole("logs --denied --json").success().lines();
        lines
            .iter()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["count"].as_u64().unwrap_or(1))
            .sum::<u64>()
    };
    eventually("every denial is counted", counted, |count| *count >= 60_000);
}

#[test]
fn the_real_parsers_accept_every_golden() {
    let user = User::new();
    let sandbox = user.sandbox("");
    let image = user.engine().inspect(&user.engine().container("gateway"))["Image"].as_str().unwrap().to_owned();
    sandbox.finish().success();
    user.copy_in("golden", "golden");
    user.copy_in("templates/files/gateway", "golden/fixed");
    let check = r#"
        for folder in $(find /golden -type d -name gateway); do
          cd "$folder"
          nft -c -f nftables.conf
          nft -c -f /golden/fixed/netlock.nft
          for file in dnsmasq*.conf; do dnsmasq --test -C "$file"; done
          echo "$folder"
        done"#;
    let mount = format!("{}:/golden:ro", user.path("golden").display());
    let run = ["run", "--rm", "--network=none", "--cap-add=NET_ADMIN", "-v", &mount, &image, "bash", "-ec", check];
    let checked = user.engine().run(&run).success().lines();
    let examples =
        std::fs::read_dir(repository().join("golden")).unwrap().filter(|it| it.as_ref().unwrap().path().is_dir());
    assert!(checked.len() >= examples.count().max(1), "{checked:?}");
}
