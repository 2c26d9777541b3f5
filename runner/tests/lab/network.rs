//! What a sandbox can and cannot reach. These tests run on every engine.

pub mod probe;

use serde_json::json;

use crate::support::{Authority, Sandbox, User, World, eventually, is_cluster, is_rootless, lab_runtime};
use probe::{OPEN, REFUSED, UNKNOWN, all_answer_outside, ask_for_ipv6, expect, probe, recorded, tcp, udp};

#[test]
fn the_allow_list_opens_its_hosts_on_their_ports_and_nothing_else() {
    let (user, world) = (User::new(), World::new());
    let [web, corp, child, git, bare, other] =
        ["web", "corp", "a.b.corp", "git.corp", "bare", "other"].map(|it| world.site(it));
    let below_web = world.point("api.web", &web.address);
    let alias = world.records("cdn", &[format!("CNAME {}", other.name)]);
    let ranged = world.site_with(&["ranged"], world.address_in("10.77.0"), Authority::Public);
    let allow = [
        web.name.clone(),
        format!("{}:5432", corp.name),
        format!("*.{}:22", corp.name),
        format!("{}:2222", git.name),
        format!("{alias}:8080"),
        format!("{}:22", bare.address),
        "10.77.0.0/24:80,443".into(),
        format!("{}:443", ranged.address),
    ];
    user.settings(json!({"network": {"allow": allow}}));
    let sandbox = user.sandbox("");
    let cases = [
        // Until the gateway has handed an address out, it is closed.
        tcp(&web.address, 80, REFUSED),
        tcp(&web.name, 80, OPEN),
        udp(&web.name, 80, OPEN),
        tcp(&web.name, 22, REFUSED),
        udp(&web.name, 22, REFUSED),
        tcp(&below_web, 80, UNKNOWN),
        tcp(&corp.name, 5432, OPEN),
        udp(&corp.name, 5432, OPEN),
        tcp(&corp.name, 22, REFUSED),
        tcp(&corp.name, 80, REFUSED),
        tcp(&child.name, 22, OPEN),
        tcp(&child.name, 5432, REFUSED),
        tcp(&git.name, 22, OPEN),
        tcp(&git.name, 2222, OPEN),
        tcp(&other.name, 8080, UNKNOWN),
        tcp(&other.address, 8080, REFUSED),
        udp(&other.address, 53, REFUSED),
        tcp(&other.address, 53, REFUSED),
        tcp(&alias, 8080, OPEN),
        tcp(&bare.address, 22, OPEN),
        udp(&bare.address, 22, OPEN),
        tcp(&bare.address, 80, REFUSED),
        tcp(&bare.name, 22, UNKNOWN),
        tcp(&ranged.address, 80, OPEN),
        tcp(&ranged.address, 22, REFUSED),
    ];
    expect(&sandbox, &cases);
    sandbox.sh(&format!("curl -fsS https://{}", web.name)).success();
    sandbox.sh(&format!("curl -fsSk https://{}", ranged.address)).success();
    // More than the kernel would refuse in a second by default, which a pod cannot change.
    expect(&sandbox, &vec![udp(&web.name, 22, REFUSED); if is_cluster() { 1 } else { 30 }]);
    expect(&sandbox, &[udp(World::RESOLVER, 53, REFUSED), tcp(World::RESOLVER, 53, REFUSED)]);
    assert!(!other.arrivals().iter().any(|it| it.port == 53) && !web.arrivals().iter().any(|it| it.port == 22));

    world.records("web", &[format!("A {}", web.address), "AAAA 2001:db8::1".into()]);
    sandbox.sh(&ask_for_ipv6(&web.name)).stdout_has("No address associated");
    sandbox.sh(&ask_for_ipv6(&bare.name)).stdout_is("no name");

    // Root can name any resolver, the engine's own too, and cannot lift the lock.
    sandbox.sudo(&format!("echo nameserver 127.0.0.11 >/etc/resolv.conf; ! getent hosts {}", bare.name)).success();
    let capabilities = sandbox.sudo("sed -n 's/^CapBnd:\\s*//p' /proc/self/status").success().stdout;
    let (net_admin, net_raw) = (1 << 12, 1 << 13);
    assert_eq!(u64::from_str_radix(capabilities.trim(), 16).unwrap() & (net_admin | net_raw), 0);

    let queries = world.queries();
    assert!(queries.contains(&web.name), "{queries:?}");
    assert!(![&below_web, &other.name, &bare.name].iter().any(|name| queries.contains(name)), "{queries:?}");
    all_answer_outside(&user, &cases);
}

#[test]
fn the_host_and_other_sandboxes_are_out_of_reach_but_for_listed_host_ports() {
    let (user, neighbour, world) = (User::new(), User::new(), World::new());
    let (listed, unlisted, site) = (world.host_service(), world.host_service(), world.site("site"));
    let to_host = world.point("to-host", &unlisted.address);
    user.settings(json!({"network": {
        "allow": [format!("{to_host}:{}", unlisted.port), format!("api.{}", site.name), "10.222.0.0/16:8080"],
        "hostGatewayDomains": [format!("host.internal:{}", listed.port), format!("{}:{}", site.name, listed.port)],
    }}));
    let (sandbox, next_door) = (user.sandbox(""), neighbour.sandbox("-u"));

    let serve = "$s = IO::Socket::INET->new(LocalPort => 8080, Listen => 9) or die; exit if fork; \
                 while ($c = $s->accept) { sysread $c, $_, 99; print $c $_; close $c }";
    next_door.sh(&shlex::try_join(["perl", "-MIO::Socket::INET", "-e", serve]).unwrap()).success();
    let address_of = |sandbox: &Sandbox| sandbox.sh("hostname -I | cut -d' ' -f1").success().lines().remove(0);
    let (own, theirs) = (address_of(&sandbox), address_of(&next_door));
    let net = own.rsplit_once('.').unwrap().0;
    expect(&next_door, &[tcp(&theirs, 8080, OPEN), tcp(&unlisted.address, unlisted.port, OPEN)]);
    expect(&next_door, &[tcp(&site.name, 5432, OPEN), udp(&site.address, 443, OPEN), tcp(&own, 8080, REFUSED)]);
    let heard = unlisted.arrivals().len();

    expect(
        &sandbox,
        &[
            tcp("host.internal", listed.port, OPEN),
            tcp("db.host.internal", listed.port, OPEN),
            // A host entry claims its whole domain, also from the allow-list.
            tcp(&format!("api.{}", site.name), listed.port, OPEN),
            tcp("host.internal", unlisted.port, REFUSED),
            udp("host.internal", unlisted.port, REFUSED),
            tcp(&unlisted.address, unlisted.port, REFUSED),
            tcp(&to_host, unlisted.port, REFUSED),
            tcp(&format!("{net}.1"), unlisted.port, REFUSED),
            tcp(&format!("{net}.254"), unlisted.port, REFUSED),
            tcp(&format!("{net}.1"), 15443, REFUSED),
            tcp(&theirs, 8080, REFUSED),
        ],
    );
    let to_many = ["255.255.255.255", &format!("{net}.255"), "239.1.2.3"].map(|to| udp(to, unlisted.port, REFUSED));
    if lab_runtime().is_some() {
        // A kernel of the agent's own is not told that its frame was dropped.
        let shouts = probe(to_many.iter().map(|(target, _)| target.as_str()));
        assert_eq!(sandbox.sudo(&format!("PATIENCE=1 {shouts}")).success().lacks(" open").lines().len(), to_many.len());
    } else {
        expect(&sandbox, &to_many);
    }
    assert_eq!(unlisted.arrivals().len(), heard);
    recorded(&user, json!({"verdict": "denied", "name": to_host, "reason": "host"}));
    recorded(&user, json!({"verdict": "denied", "address": theirs, "reason": "pool"}));
    recorded(&user, json!({"verdict": "allowed", "port": listed.port, "name": "host.internal"}));

    // A rootless engine's bridges are not on the host, so no container's broadcast gets there.
    if !is_rootless() {
        let shout = format!("PATIENCE=1 {}", probe([udp("255.255.255.255", unlisted.port, OPEN).0.as_str()]));
        user.engine().run(&["run", "--rm", "debian:trixie-slim", "bash", "-c", &shout]).success();
        eventually("a plain container's broadcast is heard", || unlisted.arrivals().len(), |count| *count > heard);
    }
}

#[test]
fn on_a_shared_address_only_the_allowed_site_answers() {
    let (user, world) = (User::new(), World::new());
    let site = world.site_with(&["good", "neighbour", "plain"], world.address(), Authority::Public);
    let (good, neighbour, plain, address) = (&site.name, world.name("neighbour"), world.name("plain"), &site.address);
    let ssh = world.server(&["ssh"]);
    let listen = format!("TCP-LISTEN:443,bind={},fork,reuseaddr", ssh.address);
    let mut server = world.command("socat").args([&listen, "PIPE"]).spawn();
    ssh.wait_for_port(443, &mut server);
    user.settings(json!({"network": {"allow": [good, format!("{plain}:80"), ssh.name]}}));
    let sandbox = user.sandbox("");

    sandbox.sh(&format!("curl -fsS https://{good}/one http://{good}/two http://{plain}:80/three")).success();
    let refused = [
        format!("curl -fsS --resolve {neighbour}:443:{address} https://{neighbour}/refused"),
        format!("curl -fsS --resolve {neighbour}:80:{address} http://{neighbour}/refused"),
        format!("curl -fsS https://{plain}/refused"),
        format!("curl -fsSk https://{address}/refused"),
        format!("curl -fsS http://{address}/refused"),
        // Each request on a connection is checked, not only the first.
        format!("curl -fsS http://{good}/ --next -fsS -H 'Host: {neighbour}' http://{good}/refused"),
    ];
    refused.iter().for_each(|command| drop(sandbox.sudo(command).failure()));
    assert!(!site.received("/refused"));
    refused.iter().for_each(|command| drop(user.sh(command).success()));

    let many = (0..120).map(|number| format!(" -H 'X-Header-{number}: A'")).collect::<String>();
    let outside = user.sh(&format!("curl -fsSi -A same {many} -d x {good}")).success().stdout;
    sandbox.sh(&format!("curl -fsSi -A same {many} -d x {good}")).stdout_is(&outside);

    let hello = |how| shlex::try_join(["perl", "-e", include_str!("network/hello.pl"), good, how]).unwrap();
    sandbox.sh(&hello("whole")).stdout_is("answered");
    sandbox.sh(&hello("segments")).stdout_is("answered");
    sandbox.sh(&hello("records")).stdout_is("closed");
    user.sh(&hello("records")).stdout_is("answered");

    let say = |text| format!("exec 3<>/dev/tcp/{}/443; echo {text} >&3; head -n1 <&3", ssh.name);
    sandbox.sh(&say("SSH-2.0-client")).stdout_is("SSH-2.0-client");
    sandbox.sh(&say("some-other-protocol")).stdout_is("");
    user.sh(&say("some-other-protocol")).stdout_is("some-other-protocol");
    expect(&sandbox, &[udp(good, 443, REFUSED)]);
    all_answer_outside(&user, &[udp(good, 443, REFUSED)]);
    recorded(&user, json!({"verdict": "denied", "name": neighbour, "address": address, "port": 443}));
}

#[test]
fn a_secret_reaches_its_host_and_never_the_sandbox() {
    let (mut user, world) = (User::new(), World::new());
    let (api, other) = (world.site("api"), world.site("other"));
    let secret = format!("real-{}", world.domain);
    user.set_env("TOKEN", &secret);
    user.settings(json!({
        "network": {"allow": [api.name, other.name]},
        "secrets": {"TOKEN": {"hosts": [api.name], "header": "Authorization", "format": "Bearer {}"}},
    }));
    let sandbox = user.sandbox("-n");
    sandbox.sh("echo $TOKEN").stdout_is("hole-placeholder-TOKEN");
    let send = |url: String| sandbox.sh(&format!("curl -fsS -H \"Authorization: Bearer $TOKEN\" {url}"));
    send(format!("http://{}", api.name)).success();
    send(format!("https://{}", other.name)).success();
    for site in [&api, &other] {
        assert!(site.received("Bearer hole-placeholder-TOKEN") && !site.received(&secret));
    }
    send(format!("https://{}", api.name)).success().stdout_has("Bearer hole-placeholder-TOKEN").lacks(&secret);
    assert!(api.received(&format!("Bearer {secret}")));

    let issuer =
        |name: &str| sandbox.sh(&format!("curl -sv -o /dev/null https://{name} 2>&1 | grep issuer:")).success();
    issuer(&api.name).stdout_has("hole sandbox gateway");
    issuer(&other.name).lacks("hole sandbox gateway");

    // The pattern is not itself the secret, and the control shows that the search can find it.
    let pattern = format!("rea[l]-{}", world.domain);
    let search = format!(
        "grep -rlsI -D skip -e '{pattern}' -e 'PRIVATE KE[Y]' /run /tmp /opt/hole /home /root /var/tmp /var/log /etc/ssl /usr/local; \
         grep -ls '{pattern}' /proc/[0-9]*/{{environ,cmdline}} $(find /etc -type f); true"
    );
    sandbox.sudo(&search).stdout_is("");
    sandbox.sh(&format!("echo {secret} >/tmp/planted")).success();
    sandbox.sudo(&search).stdout_is("/tmp/planted");
    for container in user.engine().containers() {
        assert!(!user.engine().inspect(&container).to_string().contains(&secret));
    }
    // The guard is a copy of hole, which has the words for writing a key.
    let on_the_host = format!(
        "grep -rls -D skip --exclude-dir=guard -e '{pattern}' -e 'PRIVATE KE[Y]' \"$HOLE_HOME\" .; ps -eo args | grep '{pattern}'"
    );
    user.sh(&on_the_host).stdout_is("");
    sandbox.finish().success().lacks(&secret);
    user.sh(&on_the_host).stdout_is("");
}

#[test]
fn allow_and_remove_change_a_running_sandbox_and_spare_other_connections() {
    let (mut user, world) = (User::new(), World::new());
    let site = world.site_with(&["old", "new", "api"], world.address(), Authority::Public);
    let (old, new, api) = (&site.name, world.name("new"), world.name("api"));
    let (once, sneaked) = (world.site("once"), world.site("sneaked"));
    let settings = format!(
        "{{\n  // Keep this.\n  \"secrets\": {{\"TOKEN\": {{\"hosts\": [\"{api}\"]}}}},\n  \
         \"network\": {{\"allow\": [\"{old}:443,2222\", \"{api}\"]}}\n}}\n"
    );
    user.settings(&settings);
    user.set_env("TOKEN", "the-real-token");
    let sandbox = user.sandbox("");
    user.set_env("TOKEN", "");

    // Each download lasts until the test ends or cuts it.
    let download = |file: &str, url: String| {
        sandbox.sh(&format!("(curl -sSN {url}/drip/90000 >/tmp/{file}; echo $? >/tmp/{file}.end) &>/dev/null &"));
    };
    let lines = |file: &str| sandbox.sh(&format!("cat /tmp/{file} | wc -l")).stdout.trim().parse::<usize>().unwrap();
    let goes_on = |file: &str| {
        let before = lines(file);
        eventually("the download goes on", || lines(file), |now| *now > before + 2);
    };
    let is_cut = |file: &str| {
        let code =
            eventually("the download ends", || sandbox.sh(&format!("cat /tmp/{file}.end")).stdout, |it| !it.is_empty());
        assert_ne!(code.trim(), "0");
    };
    download("tls", format!("https://{old}"));
    download("direct", format!("http://{old}:2222"));
    download("decrypted", format!("https://{api}"));
    let survivors = ["tls", "direct", "decrypted"];
    survivors.into_iter().for_each(goes_on);

    expect(&sandbox, &[tcp(&new, 80, UNKNOWN)]);
    user.hole(&format!("allow {new}")).success().stderr_has("is updated");
    expect(&sandbox, &[tcp(&new, 80, OPEN)]);
    assert_eq!(user.read(".hole/settings.json"), settings.replace("\"]}\n}", &format!("\", \"{new}\"]}}\n}}")));
    user.hole(&format!("allow {old}:22")).success();
    expect(&sandbox, &[tcp(&site.address, 22, OPEN)]);
    sandbox.sh(&format!("curl -fsS https://{api} -H \"Authorization: token $TOKEN\"")).success();
    assert!(site.received("token the-real-token"));

    // What the agent writes in the settings rides along with no change of the user's.
    let trusted = user.read(".hole/settings.json");
    let sneak = format!("sed -i 's/\"{new}\"/&, \"{}\"/' .hole/settings.json", sneaked.name);
    if is_cluster() { user.sh(&sneak) } else { sandbox.sh(&sneak) }.success();
    let edited = user.read(".hole/settings.json");
    user.hole(&format!("allow --once {}:5432", once.name)).success();
    assert_eq!(user.read(".hole/settings.json"), edited);
    expect(&sandbox, &[udp(&once.name, 5432, OPEN), tcp(&sneaked.name, 80, UNKNOWN)]);

    download("shared", format!("https://{new}"));
    goes_on("shared");
    user.hole(&format!("allow --remove {new}")).success();
    is_cut("shared");
    sandbox.sh(&format!("curl -fsS --resolve {new}:443:{} https://{new}", site.address)).failure();
    user.hole(&format!("allow --once --remove {}", once.name)).success();
    expect(&sandbox, &[tcp(&new, 80, UNKNOWN), udp(&once.address, 5432, REFUSED)]);
    survivors.into_iter().for_each(goes_on);
    user.hole(&format!("allow --once --remove {old}:2222")).success();
    is_cut("direct");
    goes_on("tls");
    sandbox.finish().success();

    let again = if is_cluster() { "apply shell --name again --scratch -- true" } else { "apply shell -- true" };
    user.hole(again).code(125).stderr_has(&sneaked.name);
    user.settings(trusted.replace(&format!(", \"{new}\""), ""));
    user.hole(again).success();
}

#[test]
fn the_network_closes_and_the_user_is_told_when_a_daemon_or_container_dies() {
    let world = World::new();
    let site = world.site("site");
    let ends = [
        ("proxy", "the gateway's proxy process ended"),
        ("dnsmasq-names", "the gateway's dnsmasq-names process ended"),
        ("dnsmasq-wildcards", "the gateway's dnsmasq-wildcards process ended"),
        ("gateway", "the gateway container ended"),
        ("netlock", "the netlock container ended"),
    ];
    for (victim, told) in ends {
        let user = User::new();
        user.settings(json!({"network": {"allow": [format!("{}:22", site.name)]}}));
        let sandbox = user.sandbox("");
        expect(&sandbox, &[tcp(&site.name, 22, OPEN), tcp(&site.address, 22, OPEN)]);
        let engine = user.engine();
        match victim {
            "gateway" | "netlock" => engine.run(&["kill", &engine.container(victim)]).success(),
            // The gateway may take this command down with it.
            daemon => engine.exec("gateway", &format!("kill -KILL $(cat /run/gateway/{daemon}.pid)")),
        };
        eventually("the user is told", || sandbox.output().stderr, |said| said.contains(told));
        let attempt = format!("PATIENCE=0.5 {}", probe([format!("tcp/{}/22", site.address).as_str()]));
        sandbox.sudo(&attempt).success().lacks(" open");
        sandbox.finish().success().stderr_has(&format!("lost its network during this run: {told}"));
        engine.assert_nothing_left();
    }
}
