//! What works, and what is refused, on a host that gets a secret.

use serde_json::json;

use super::PYTHON;
use crate::network::probe::recorded;
use crate::support::{Authority, User, World, eventually};

const TOKEN: &str = "the-real-token";

#[test]
fn streams_http2_websockets_and_git_get_the_secret() {
    let (mut user, world) = (User::new(), World::new());
    let server = world.server(&["api"]);
    let api = &server.name;
    user.write("README", "cloned");
    user.git_init();
    user.sh("git clone -q --bare . ../served/repo.git && git -C ../served/repo.git update-server-info").success();
    let mut process = world
        .command(PYTHON)
        .args(["-c", include_str!("api.py"), &server.address, server.certificate.to_str().unwrap(), TOKEN])
        .current_dir(user.dir.join("served"))
        .spawn();
    server.wait_for_port(443, &mut process);
    user.set_env("TOKEN", TOKEN);
    user.settings(json!({"network": {"allow": [api]}, "secrets": {"TOKEN": {"hosts": [api], "format": "Bearer {}"}}}));
    let sandbox = user.sandbox("");

    let curl = "curl -fsSN -H \"Authorization: Bearer $TOKEN\"";
    sandbox.sh(&format!("{curl} -w '%{{http_version}}\\n' https://{api}/stream >/tmp/stream &"));
    let streamed = || sandbox.sh("cat /tmp/stream").stdout;
    eventually("the first event arrives before the last is sent", streamed, |text| text == "first\n");
    sandbox.sh(&format!("{curl} --http1.1 https://{api}/release")).success();
    eventually("the stream ends, over HTTP/2", streamed, |text| text == "first\nlast\n2\n");

    sandbox
        .sh(&format!(
            r#"coproc openssl s_client -quiet -verify_return_error -connect {api}:443
            exec 3<&${{COPROC[0]}} 4>&${{COPROC[1]}}
            printf '%s\r\n' 'GET /socket HTTP/1.1' 'Host: {api}' "Authorization: Bearer $TOKEN" 'Upgrade: websocket' \
              'Connection: Upgrade' 'Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==' 'Sec-WebSocket-Version: 13' '' >&4
            while read -r line <&3 && [ ${{#line}} -gt 1 ]; do echo "$line"; done
            echo both ways >&4
            head -n1 <&3"#
        ))
        .stdout_has("101 Switching Protocols")
        .stdout_has("BOTH WAYS");

    let clone = |login: &str| format!("cd $(mktemp -d); git clone -q https://{login}{api}/repo.git . && cat README");
    sandbox.sh(&clone("")).success().stdout_is("cloned");
    sandbox.sh(&clone("me:$TOKEN@")).success().stdout_is("cloned");
    sandbox.sh(&format!("curl -fsS -u me:$TOKEN https://{api}/repo.git/HEAD")).success();
    user.sh(&format!("export GIT_TERMINAL_PROMPT=0; {}", clone("me:hole-placeholder-TOKEN@"))).failure();
}

#[test]
fn a_secret_goes_only_to_a_verified_server_of_its_name_also_without_a_filter() {
    let (mut user, world) = (User::new(), World::new());
    let (api, other, deep) = (world.site("api"), world.site("other"), world.site("a.b.wild"));
    let impostor = world.site_with(&["impostor"], world.address(), Authority::Private);
    let elsewhere = world.site("x.elsewhere");
    user.set_env("KEY", TOKEN);
    let hosts = [api.name.clone(), impostor.name.clone(), format!("*.{}", world.name("wild"))];
    user.settings(json!({"secrets": {"KEY": {"hosts": hosts, "header": "X-Api-Key"}}}));
    let sandbox = user.sandbox("-u");
    let curl = |words: String| sandbox.sh(&format!("curl -fsS -H \"X-Api-Key: $KEY\" {words}"));

    for site in [&api, &deep] {
        curl(format!("https://{}", site.name)).success().stdout_has("x-api-key: hole-placeholder-KEY");
        assert!(site.received(&format!("x-api-key: {TOKEN}")));
    }
    // Python 3.13 checks certificates as strictly as this.
    for name in [&api.name, &deep.name] {
        sandbox
            .sh(&format!("openssl s_client -x509_strict -verify_return_error -verify_hostname {name} {name}:443"))
            .success();
    }
    curl(format!("https://{}", other.name)).success().stdout_has("hole-placeholder-KEY");
    sandbox.sh(&format!("curl -fsSk https://{}", other.address)).success().lacks(TOKEN);
    sandbox.sh(&format!("curl -fsS https://{}", api.name)).success().stdout_has("hole-placeholder-KEY");
    for login in ["Authorization: Bearer subscription", "X-Api-Key: another"] {
        let sent = sandbox.sh(&format!("curl -fsS -H '{login}' https://{}", api.name)).success().lacks("placeholder");
        sent.stdout_has(login.split_once(' ').unwrap().1);
    }

    curl(format!("https://{}/refused -H 'Host: {}'", api.name, other.name)).failure();
    curl(format!("https://{}/refused -X TRACE", api.name)).failure();
    curl(format!("https://{}/refused", impostor.name)).failure();
    // This server's certificate is good, for other names.
    curl(format!("https://{0}/refused --resolve {0}:443:{1}", deep.name, elsewhere.address)).failure();
    assert!([&api, &impostor, &elsewhere].iter().all(|site| !site.received("/refused")));
    user.sh(&format!("curl -fsSk https://{} https://{}", impostor.name, elsewhere.name)).success();
    recorded(&user, json!({"verdict": "denied", "name": api.name, "reason": "mismatch"}));
    recorded(&user, json!({"verdict": "denied", "name": impostor.name, "reason": "certificate"}));
    sandbox.finish().success().stderr_has("container.caCertificates");
}

#[test]
fn the_gateway_trusts_a_company_authority_for_hosts_that_get_a_secret() {
    let (mut user, world) = (User::new(), World::new());
    let api = world.site_with(&["api"], world.address(), Authority::Private);
    let image = user.hole("build").success().lines().remove(0);
    user.set_env("KEY", TOKEN);
    user.write("company.pem", std::fs::read(Authority::Private.certificate()).unwrap());
    user.settings(json!({
        "network": {"allow": [api.name]},
        "secrets": {"KEY": {"hosts": [api.name], "header": "X-Api-Key"}},
        // A prebuilt image spares a build, and does not itself trust the authority.
        "container": {"caCertificates": ["company.pem"], "image": image},
    }));
    user.apply("", &format!("curl -fsS https://{}", api.name)).success();
    assert!(api.received(TOKEN));
}

#[test]
fn a_kept_sandbox_gains_a_secret_in_place_and_gets_it_anew_after_a_stop() {
    let (mut user, world) = (User::new(), World::new());
    let api = world.site("api");
    user.global_settings(json!({"container": {"stacks": ["node-runtime"]}}));
    user.settings(json!({"network": {"allow": [api.name]}}));
    let fetch = format!("node -e \"fetch('https://{}').then(it => it.text()).then(console.log)\"", api.name);
    let refused = world.name("refused");
    let sandbox = user.sandbox("--name kept");
    sandbox.sh(&fetch).success().lacks("x-api-key");
    sandbox.sh(&format!("getent hosts {refused}")).failure();
    recorded(&user, json!({"name": refused}));
    sandbox.finish().success().stderr_has(&refused);

    user.settings(
        json!({"network": {"allow": [api.name]}, "secrets": {"KEY": {"hosts": [api.name], "header": "X-Api-Key"}}}),
    );
    user.set_env("KEY", "first");
    user.apply("--name kept", &fetch).success().lacks(&refused);
    assert!(api.received("x-api-key: first"));
    user.hole("stop kept").success();
    user.set_env("KEY", "second");
    user.apply("--name kept", &fetch).success();
    assert!(api.received("x-api-key: second"));
}

#[test]
fn a_secret_from_a_command_goes_only_where_it_is_declared_and_never_comes_back() {
    let (mut user, world) = (User::new(), World::new());
    let (server, site) = (world.server(&["h2"]), world.site("site"));
    let words = ["-e", include_str!("http2.js"), &server.address, server.certificate.to_str().unwrap()];
    let mut process = world.command("node").args(words).spawn();
    server.wait_for_port(443, &mut process);
    let (h2, file) = (&server.name, user.write("../token", format!("{TOKEN}\r\n")));
    let settings = |from: serde_json::Value| {
        json!({
            "network": {"allow": [h2, site.name]},
            "secrets": {"KEY": {"hosts": [h2, site.name], "header": ["X-Key", "Authorization"], "query": "key", "from": from}},
        })
    };
    // What the agent can write is no source, whichever way leads there.
    let script = user.write_script("bin/cat", "#!/bin/sh\necho planted\n");
    user.sh("ln -s \"$PWD/bin\" ../link").success();
    let linked = user.dir.join("link/cat");
    for from in [
        json!({"file": "bin/cat"}),
        json!({"command": [linked]}),
        json!({"command": ["sh", "-c", format!(". {}", script.display())]}),
    ] {
        user.settings(settings(from));
        user.apply("", "true").failure().stderr_has("the agent could change");
    }
    let path = user.sh("echo $PATH").stdout;
    user.set_env("PATH", format!("{}:{}", user.path("bin").display(), path.trim()));
    user.settings(settings(json!({"command": ["cat", file.canonicalize().unwrap()], "refresh": "1s"})));
    let sandbox = user.sandbox("");

    let curl = |words: &str| sandbox.sh(&format!("curl -sS -H \"X-Key: $KEY\" {words}")).success().lacks(TOKEN);
    let seen = r#""x-key":"hole-placeholder-KEY""#;
    for version in ["--http2", "--http1.1"] {
        curl(&format!("{version} -i https://{h2}/")).stdout_has(seen).stdout_has("x-seen: hole-placeholder-KEY");
        curl(&format!("{version} --compressed https://{h2}/gzip")).stdout_has(seen);
        curl(&format!("{version} https://{h2}/slowly")).stdout_is("<hole-placeholder-KEY>");
    }
    assert_eq!(process.output().stdout.matches(&format!(r#""x-key":"{TOKEN}""#)).count(), 6);
    curl(&format!("--compressed https://{h2}/brotli")).stdout_has("cannot be searched for secrets");
    curl(&format!("-i -H 'TE: trailers' -H 'Content-Type: application/grpc' -d call https://{h2}/grpc"))
        .stdout_has("callgrpc-status: 0")
        .stdout_has("grpc-message: hole-placeholder-KEY");
    curl(&format!("--http2-prior-knowledge http://{h2}/plain")).stdout_has(r#"":path":"/plain""#);

    let url = format!("https://{}/$KEY?key=$KEY&other=$KEY", site.name);
    curl(&format!("-u me:$KEY -H \"X-Other: $KEY\" -d $KEY \"{url}\""))
        .stdout_has("Basic bWU6aG9sZS1wbGFjZWhvbGRlci1LRVk=");
    let arrived = site.arrivals().pop().unwrap().text;
    assert!(
        arrived.contains(&format!("?key={TOKEN}&")) && arrived.contains("Basic bWU6dGhlLXJlYWwtdG9rZW4="),
        "{arrived}"
    );
    assert_eq!((arrived.matches(TOKEN).count(), arrived.matches("hole-placeholder-KEY").count()), (2, 4));
    curl(&format!("-o /dev/null -D - https://{}/bytes/3000000", site.name)).stdout_has("content-length: 3000000");

    user.write("../token", "the-next-token");
    let renewed = || {
        curl(&format!("https://{}", site.name)).lacks("the-next-token").succeeded() && site.received("the-next-token")
    };
    eventually("the new value goes out", renewed, |arrived| *arrived);
    user.sh("rm ../token").success();
    eventually("a failure is told", || sandbox.output().stderr, |said| said.contains("keeps its last value"));
}
