//! Published ports, seen from the engine's host, which is where the tests run.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use serde_json::json;

use crate::support::{User, World, eventually};

/// Servers on the sandbox's loopback alone. Each answers with its port and then what it was sent.
const SERVERS: &str = r#"
use IO::Socket::INET;
for $port (3000, 3001) {
  $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$port", Listen => 5, ReuseAddr => 1) or die;
  next if fork;
  undef $/;
  print $client "$port " . <$client> and close $client while $client = $server->accept;
}
$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:3000", Proto => "udp") or die;
exit if fork;
$server->send("3000 $text") while $server->recv($text, 65000);
"#;
const SERVE: &str = "setsid perl servers.pl </dev/null >/dev/null 2>&1";

fn over_tcp(address: &str, text: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    stream.write_all(text.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).map(|_| answer)
}

fn over_udp(address: &str, text: &str) -> io::Result<String> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    socket.set_read_timeout(Some(Duration::from_secs(2)))?;
    socket.connect(address)?;
    socket.send(text.as_bytes())?;
    let mut answer = vec![0; 65_000];
    let length = socket.recv(&mut answer)?;
    Ok(String::from_utf8_lossy(&answer[..length]).into_owned())
}

#[track_caller]
fn answers(send: fn(&str, &str) -> io::Result<String>, address: &str, port: u16, text: &str) {
    let is_echo = || send(address, text).map(|answer| answer == format!("{port} {text}"));
    eventually(&format!("{address} answers"), is_echo, |seen| matches!(seen, Ok(true))).unwrap();
}

fn local(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

#[test]
fn a_server_on_the_sandboxs_loopback_answers_on_the_hosts_loopback_only() {
    let (user, world) = (User::new(), World::new());
    let (free, taken) = (world.port(), world.port());
    let _holder = TcpListener::bind(local(taken)).unwrap();
    user.write("servers.pl", SERVERS);
    user.settings(json!({"network": {"ports": [format!("{free}:3000"), format!("{free}:3000/udp")]}}));
    let sandbox = user.sandbox(&format!("--publish {taken}:3001"));
    sandbox.sh(SERVE).success();

    answers(over_tcp, &local(free), 3000, &"stream ".repeat(300_000));
    answers(over_udp, &local(free), 3000, &"datagram ".repeat(100));
    let elsewhere = format!("{}:{free}", world.host_address());
    for send in [over_tcp, over_udp] {
        assert_eq!(send(&elsewhere, "hello").unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
    }

    let said = sandbox.output().stderr_has(&format!("port {taken} cannot be had")).stderr;
    let moved = said.lines().find_map(|line| line.strip_prefix("hole: port 3001/tcp is at ")).unwrap();
    assert_ne!(moved, local(taken));
    answers(over_tcp, moved, 3001, "hello");

    sandbox.finish().success();
    user.engine().assert_nothing_left();
    assert!(over_tcp(&local(free), "hello").is_err());
}

#[test]
fn ports_change_while_a_kept_sandbox_runs_and_come_back_with_it() {
    let (user, world) = (User::new(), World::new());
    let (configured, exposed) = (world.port(), world.port());
    user.write("servers.pl", SERVERS);
    user.settings(json!({"network": {"ports": [format!("{configured}:3000")]}}));
    user.apply("--name web", SERVE).success();

    let expose = format!("expose web {exposed}:3001");
    for _ in 0..2 {
        user.hole(&expose).success().stdout_is(&local(exposed));
    }
    answers(over_tcp, &local(exposed), 3001, "hello");
    user.hole("list").success().stdout_has(&format!("{exposed}->3001/tcp"));
    user.hole(&format!("expose web --remove {configured}:3000")).failure().stderr_has("network.ports");

    user.hole("stop web").success();
    assert!(over_tcp(&local(exposed), "hello").is_err());
    user.hole(&expose).failure().stderr_has("is not running");
    user.apply("--name web", SERVE).success();
    answers(over_tcp, &local(configured), 3000, "hello");
    answers(over_tcp, &local(exposed), 3001, "hello");

    user.settings("{}");
    user.apply("--name web", "true").success();
    assert!(over_tcp(&local(configured), "hello").is_err());
    answers(over_tcp, &local(exposed), 3001, "hello");
    user.hole(&format!("{expose} --remove")).success();
    assert!(over_tcp(&local(exposed), "hello").is_err());

    user.hole("stop web --rm").success();
    user.engine().assert_nothing_left();
}

#[test]
fn a_service_on_the_hosts_loopback_is_reached_on_its_listed_ports_and_no_others() {
    let (user, world) = (User::new(), World::new());
    let [listed, unlisted, open] = ["127.0.0.1", "127.0.0.1", "0.0.0.0"].map(|it| world.host_service_on(it));
    let list =
        |ports: String| user.settings(json!({"network": {"hostGatewayDomains": [format!("host.internal:{ports}")]}}));
    let inside = |script: &str| user.hole_command("exec a -- bash -ec").arg(script).run();
    let get = |port: u16, path: &str| format!("curl -fsS -m 60 host.internal:{port}/{path}");
    list(format!("{},{}", listed.port, open.port));
    user.apply("--name a -u", &get(listed.port, "first")).success().stdout_has("GET /first");

    inside(&format!("{} | wc -c", get(listed.port, "bytes/20000000"))).success().stdout_is("20000000");
    inside(&get(open.port, "open")).success();
    assert!(open.arrivals().iter().all(|it| !it.from.starts_with("127.")), "it took the agent for a local client");
    inside(&get(unlisted.port, "inside")).failure();
    inside("curl -fsS -m 60 $(ip=$(getent hosts host.internal); echo ${ip%% *}):15445").failure();
    user.sh(&format!("curl -fsS 127.0.0.1:{}/outside", unlisted.port)).success();
    assert!(unlisted.received("/outside") && !unlisted.received("/inside"));
    user.hole("stop a --rm").success();

    user.apply("--name a", &format!("({} -N; echo cut) >/tmp/drip 2>&1 &", get(listed.port, "drip/9000"))).success();
    eventually("the download starts", || inside("cat /tmp/drip").stdout, |it| it.contains("2\n"));
    list(unlisted.port.to_string());
    user.apply("--name a", &get(unlisted.port, "now")).success();
    inside(&get(listed.port, "no-longer")).failure();
    eventually("the download is cut", || inside("cat /tmp/drip").stdout, |it| it.contains("reset"));
    user.hole("stop a --rm").success();
}
