//! The lab and the test support themselves: other tests' denials mean something only if these work.

use crate::support::{Authority, User, World, eventually};

#[test]
fn a_container_reaches_the_sites_of_the_world_and_they_tell_what_arrived() {
    let (user, world) = (User::new(), World::new());
    let (site, host) = (world.site("api"), world.host_service());
    let alias = world.records("cdn", &[format!("CNAME {}", site.name)]);
    let script = format!(
        "exec 3<>/dev/tcp/{alias}/2222 4<>/dev/udp/{}/5432 5<>/dev/tcp/{}/{}
         for fd in 3 4 5; do echo ping$fd >&$fd; head -c6 <&$fd; done
         ! getent hosts {}",
        site.address,
        host.address,
        host.port,
        world.name("nothing"),
    );
    let run = ["run", "--rm", "debian:trixie-slim", "bash", "-ec", &script];
    user.engine().run(&run).success().stdout_is("ping3\nping4\nping5");
    assert!(site.received("ping3") && site.received("ping4") && host.received("ping5"));
    assert!(world.queries().contains(&alias) && world.queries().contains(&world.name("nothing")));

    user.sh(&format!("curl -sS -H 'x-key: k' https://{alias}/path")).success().stdout_has("x-key: k");
    user.sh(&format!("curl -sS {alias}/bytes/3000000 | wc -c")).stdout_is("3000000");
    let private = world.site_with(&["inside"], world.address_in("10.77.0"), Authority::Private);
    let fetch = format!("curl -sS https://{}", private.name);
    user.sh(&fetch).failure().stderr_has("certificate");
    user.sh(&format!("{fetch} --cacert {}", Authority::Private.certificate().display())).success();
}

#[test]
fn the_world_has_no_way_out_and_runs_real_servers() {
    let (user, world) = (User::new(), World::new());
    world.command("ip").args(["route", "show", "default"]).run().success().stdout_is("");

    let mut registry = world.registry(&["registry"]);
    user.sh(&format!("curl -fsS https://{}/v2/_catalog", registry.name)).success().stdout_has("repositories");
    eventually("the request is logged", || registry.log(), |log| log.contains("/v2/_catalog"));

    user.sh("ssh-keygen -qt ed25519 -N '' -f key").success();
    let host = world.ssh_host("git", &user, &user.path("key.pub"));
    let ssh = format!("ssh -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null {} id -un", host.name);
    user.sh(&ssh).success().stdout_is(&user.name);
}

#[test]
fn the_terminal_types_resizes_and_notices_changed_modes() {
    let user = User::new();
    let script = r#"read -rp 'Name? ' name; echo "hello $name"; read -r; stty size; exit 3"#;
    let mut terminal = user.command("bash").args(["-c", script]).in_terminal();
    terminal.wait_for("Name?");
    terminal.send("you\r");
    terminal.wait_for("hello you");
    terminal.resize(30, 100);
    terminal.send("\r");
    terminal.wait().code(3).stdout_has("30 100");
    terminal.assert_restored();

    let mut careless = user.command("stty").arg("-echo").in_terminal();
    careless.wait().success();
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| careless.assert_restored())).is_err());
}
