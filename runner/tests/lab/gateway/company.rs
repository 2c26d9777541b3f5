//! On a network whose only exit is a real Squid with a password, and whose resolver knows no name outside.

use std::fs;

use serde_json::json;

use super::PYTHON;
use crate::network::probe::{OPEN, REFUSED, UNKNOWN, expect, recorded, tcp};
use crate::support::{Authority, Background, Run, Sandbox, Site, User, World, eventually, lab_path, repository};

const PASSWORD: &str = "the-proxys-password";
/// Of `me:` and the password.
const LOGIN: &str = "bWU6dGhlLXByb3h5cy1wYXNzd29yZA";
const TOKEN: &str = "the-real-token";

/// On the loopback of the lab's internet.
fn hidden_site(world: &World, name: &str) -> Site {
    let site = world.site_with(&[name], world.address_in("127.0.77"), Authority::Public);
    world.records(name, &[""; 0]);
    site
}

/// It listens on 3128, and on 3129 inspects TLS under the private authority.
fn squid(world: &World, address: &str, sites: &[&Site]) -> Background {
    let (root, folder) = (lab_path("cache/squid"), world.dir.join("squid"));
    let (at, here) = (root.display(), folder.display());
    let settings = format!(
        "http_port {address}:3128
         http_port {address}:3129 name=inspecting ssl-bump generate-host-certificates=on tls-cert={here}/authority.pem
         sslcrtd_program {at}/usr/lib/squid/security_file_certgen
         tls_outgoing_options cafile={}
         ssl_bump bump all
         auth_param basic program {at}/usr/lib/squid/basic_ncsa_auth {here}/passwords
         acl known proxy_auth REQUIRED
         acl tunnels port 22 443
         http_access deny !known
         http_access deny CONNECT !tunnels
         http_access allow all
         hosts_file {here}/hosts
         dns_nameservers {}
         mime_table /dev/null
         error_directory {at}/usr/share/squid-langpack/en
         icon_directory {here}
         unlinkd_program {at}/usr/lib/squid/unlinkd
         cache deny all
         access_log stdio:{here}/access.log
         cache_log {here}/cache.log
         pid_filename none
         netdb_filename none
         pinger_enable off
         max_filedescriptors 1024
         cache_effective_user nobody
         visible_hostname squid
         shutdown_lifetime 0 seconds\n",
        lab_path("cache/ca/roots.pem").display(),
        World::RESOLVER,
    );
    fs::create_dir(&folder).unwrap();
    fs::write(
        folder.join("squid.conf"),
        settings.lines().map(|line| line.trim().to_owned() + "\n").collect::<String>(),
    )
    .unwrap();
    fs::write(folder.join("hosts"), sites.iter().map(|it| format!("{} {}\n", it.address, it.name)).collect::<String>())
        .unwrap();
    let prepare = format!(
        "echo me:$(openssl passwd -apr1 {PASSWORD}) >passwords; cat $0.crt $0.key >authority.pem; chown -R nobody ."
    );
    Run::new("sh").args(["-ec", &prepare]).arg(lab_path("cache/ca/private")).current_dir(&folder).run().success();
    let libraries = format!("LD_LIBRARY_PATH={at}/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let words = [&libraries, &format!("{at}/usr/sbin/squid"), "-N", "-d1", "-f", &format!("{here}/squid.conf")];
    world.command("env").args(words).spawn()
}

/// It knows only these names and addresses.
fn own_resolver(world: &World, address: &str, inside: [(&str, &str); 2]) -> Background {
    fs::create_dir(world.dir.join("zone")).unwrap();
    for (name, address) in inside {
        fs::write(world.dir.join("zone").join(name), format!("A {address}")).unwrap();
    }
    world.command(PYTHON).arg(repository().join("lab/world/dns.py")).args([address, "zone", "queries.log"]).spawn()
}

#[test]
fn behind_a_proxy_the_filter_and_the_secrets_hold_and_images_build() {
    let (mut user, world) = (User::on_spare_engine(), World::new());
    let [api, web, other] = ["api", "web", "other"].map(|name| hidden_site(&world, name));
    let (direct, server) = (world.site("direct"), world.server(&["proxy"]));
    let mut process = squid(&world, &server.address, &[&api, &web, &other]);
    server.wait_for_port(3129, &mut process);
    let passed = || fs::read_to_string(world.dir.join("squid/access.log")).unwrap();
    let url = |server: &str, port: u16| format!("http://me:{PASSWORD}@{server}:{port}");
    let inside = [(&*server.name, &*server.address), (&*direct.name, &*direct.address)];
    let mut resolver = own_resolver(&world, &server.address, inside);
    server.wait_for_port(53, &mut resolver);

    // Neither the engine's host nor a plain container has another way out.
    let outside = world.site("outside");
    let try_ways = |user: &User, patience: u32, expected: &str| {
        let Site { name, address, .. } = &outside;
        let ways = format!(
            "getent hosts {name} >/dev/null; echo $?; timeout {patience} bash -c ': </dev/tcp/{address}/80'; echo $?"
        );
        user.command("bash").args(["-c", &ways]).run().stdout_is(expected);
        user.engine().run(&["run", "--rm", "debian:trixie-slim", "bash", "-c", &ways]).stdout_is(expected);
    };
    try_ways(&user, 60, "0\n0");
    let _confinement = user.engine().confine(&server.address, &[&server.address, &direct.address]);
    try_ways(&user, 1, "2\n124");
    user.sh(&format!("! curl -s {0} && curl -fsS -x {1} {0}/control", other.name, url(&server.name, 3128))).success();

    // By the host's variables, with an image to build.
    user.set_env("HTTPS_PROXY", url(&server.name, 3128));
    user.set_env("NO_PROXY", format!("localhost,::1,.{}", direct.name));
    user.set_env("TOKEN", TOKEN);
    let build = format!(
        "mkdir -p ~/built; cd ~/built; env >variables; curl -fsS -o plain http://{0}/build; curl -fsS -o tls https://{0}/build
         curl -sS -o error http://{0}:1/",
        web.name
    );
    user.write(".hole/setup.sh", build);
    let gone = world.name("gone");
    let mut settings = json!({
        "network": {"allow": [api.name, format!("{}:22,80,443,5432", web.name), direct.name, gone]},
        "secrets": {"TOKEN": {"hosts": [api.name]}},
        "hooks": {"setup": [{"script": ".hole/setup.sh"}]},
    });
    user.settings(&settings);
    user.hole("plan shell").success().stdout_has("its address cannot be").lacks(PASSWORD);
    let sandbox = user.sandbox("");
    let image = image_in_use(&user);
    sandbox
        .sh("cat ~/built/*; env")
        .success()
        .stdout_has("GET /build")
        .stdout_has("https_proxy=")
        .lacks(PASSWORD)
        .lacks(LOGIN);
    let works = |sandbox: &Sandbox, path: &str| {
        let urls = format!("http://{0}/{path} https://{0}/{path} https://{1}/{path}", web.name, api.name);
        sandbox.sh(&format!("curl -fsS {urls}")).success().stdout_has("hole-placeholder-TOKEN").lacks(LOGIN);
        assert!(api.arrivals().iter().any(|it| it.text.contains(path) && it.text.contains(TOKEN)));
        expect(sandbox, &[tcp(&other.name, 80, UNKNOWN), tcp(&server.address, 3128, REFUSED)]);
        let borrowed = format!("--connect-to ::{}: ", web.name);
        for scheme in ["http", "https"] {
            sandbox.sh(&format!("curl -fsS {borrowed} {scheme}://{}/refused", other.name)).failure();
        }
        assert!(!other.received("/refused"));
    };
    works(&sandbox, "first");
    sandbox.sh(&format!("curl -fsS https://{0} http://{0}", direct.name)).success();
    // Squid's own page quotes the request.
    sandbox.sh(&format!("curl -sS http://{gone}/")).stdout_has("squid").lacks(LOGIN);
    sandbox.sh(&format!("curl -fsS http://{}:22/", web.name)).failure();
    // A name that did not resolve for a while gets its own address again.
    let address = || sandbox.sh(&format!("getent hosts {gone}")).stdout;
    assert!(address().starts_with("198.19."));
    fs::write(world.dir.join("zone").join(&gone), format!("A {}", direct.address)).unwrap();
    eventually("it resolves", address, |it| it.starts_with(&format!("{} ", direct.address)));
    user.set_env("HTTPS_PROXY", "");
    user.hole(&format!("allow --once {}", world.name("more"))).success();
    works(&sandbox, "second");
    assert!(
        passed().contains(&format!("CONNECT {}:443", api.name)) && !passed().contains(&direct.name),
        "{}",
        passed()
    );
    user.sh(&format!("! grep -rl -e {PASSWORD} -e {LOGIN} \"$HOLE_HOME\"")).success();
    sandbox.finish().success();

    // By the settings, for all TCP, on this machine's loopback.
    let port = world.port();
    let forward = [format!("TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr"), format!("TCP:{}:3128", server.address)];
    let mut local = user.command("socat").args(["-d", "-d"]).args(forward).spawn();
    eventually("socat listens", || local.output().stderr, |said| said.contains("listening"));
    user.set_env("COMPANY_PROXY", url("localhost", port));
    settings["network"]["proxy"] = "$COMPANY_PROXY".into();
    user.settings(&settings);
    let sandbox = user.sandbox("");
    works(&sandbox, "third");
    expect(&sandbox, &[tcp(&web.name, 22, OPEN)]);
    sandbox.sh(&format!("curl -fsS http://{}:5432/refused", web.name)).failure();
    recorded(&user, json!({"name": web.name, "port": 5432, "reason": "proxy"}));
    sandbox.finish().success();

    // Through a proxy that inspects TLS, from the build on.
    user.write("company.pem", fs::read(Authority::Private.certificate()).unwrap());
    user.set_env("COMPANY_PROXY", url(&server.address, 3129));
    user.write(
        ".hole/setup.sh",
        format!("curl -fsSv https://{}/inspected 2>~/inspected || ! cat ~/inspected", web.name),
    );
    user.hole("build --trust-project").failure().stderr_has("curl: (60)");
    settings["container"] = json!({"caCertificates": ["company.pem"]});
    user.settings(&settings);
    let sandbox = user.sandbox("");
    let inspected = image_in_use(&user);
    sandbox.sh("cat ~/inspected").success().stdout_has("private authority").stdout_has("200 OK");
    sandbox.sh(&format!("curl -fsSv https://{} 2>&1", web.name)).success().stdout_has("private authority");
    sandbox.sh(&format!("curl -fsS https://{}/fourth", api.name)).success();
    assert!(api.arrivals().iter().any(|it| it.text.contains("fourth") && it.text.contains(TOKEN)));
    sandbox.finish().success();
    user.engine().run(&["rmi", &image, &inspected]).success();
}

fn image_in_use(user: &User) -> String {
    user.engine().inspect(&user.engine().container("agent"))["Config"]["Image"].as_str().unwrap().to_owned()
}
