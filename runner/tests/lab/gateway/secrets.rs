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

    curl(format!("https://{}", api.name)).success().stdout_has(&format!("x-api-key: {TOKEN}"));
    curl(format!("https://{}", deep.name)).success().stdout_has(TOKEN);
    // One certificate comes from hole and one from HAProxy. Python 3.13 checks them as strictly as this.
    for name in [&api.name, &deep.name] {
        sandbox
            .sh(&format!("openssl s_client -x509_strict -verify_return_error -verify_hostname {name} {name}:443"))
            .success();
    }
    curl(format!("https://{}", other.name)).success().stdout_has("hole-placeholder-KEY");
    sandbox.sh(&format!("curl -fsSk https://{}", other.address)).success().lacks(TOKEN);
    sandbox.sh(&format!("curl -fsS https://{}", api.name)).success().stdout_has(TOKEN);
    for login in ["Authorization: Bearer subscription", "X-Api-Key: another"] {
        let sent = sandbox.sh(&format!("curl -fsS -H '{login}' https://{}", api.name)).success().lacks(TOKEN);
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
    let plain = user.sandbox("");
    let image = user.engine().inspect(&user.engine().container("agent"))["Config"]["Image"].clone();
    plain.finish().success();
    user.set_env("KEY", TOKEN);
    user.write("company.pem", std::fs::read(Authority::Private.certificate()).unwrap());
    user.settings(json!({
        "network": {"allow": [api.name]},
        "secrets": {"KEY": {"hosts": [api.name], "header": "X-Api-Key"}},
        // A prebuilt image spares a build, and does not itself trust the authority.
        "container": {"caCertificates": ["company.pem"], "image": image},
    }));
    user.apply("", &format!("curl -fsS https://{}", api.name)).success().stdout_has(TOKEN);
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
    user.apply("--name kept", &fetch).success().stdout_has("x-api-key: first").lacks(&refused);
    user.hole("stop kept").success();
    user.set_env("KEY", "second");
    user.apply("--name kept", &fetch).success().stdout_has("x-api-key: second");
}
