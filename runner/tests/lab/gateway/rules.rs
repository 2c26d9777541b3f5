//! Denied hosts, and hosts that take only some requests or repositories.

use serde_json::json;

use super::PYTHON;
use crate::network::probe::{OPEN, REFUSED, UNKNOWN, all_answer_outside, expect, recorded, tcp, udp};
use crate::review::own_pool;
use crate::support::{Authority, Run, User, World, eventually, is_cluster};

#[test]
fn no_spelling_name_address_or_upgrade_gets_round_a_rule() {
    let (user, world) = (User::new(), World::new());
    let site = world.site_with(&["api", "neighbour"], world.address(), Authority::Public);
    let (api, neighbour, address) = (&site.name, world.name("neighbour"), &site.address);
    let [other, evil, partly, ranged] = ["other", "evil", "partly", "ranged"].map(|name| world.site(name));
    let mut settings = json!({"network": {
        "allow": [format!("*.{}:22,80,443", world.domain), address],
        "deny": [evil.name, format!("{}:22,80", partly.name), ranged.address],
    }});
    user.settings(&settings);
    let sandbox = user.sandbox("--name kept");
    sandbox.sh(&format!("(curl -sSN https://{api}/drip/90000 >/tmp/drip; echo $? >/tmp/end) &>/dev/null &"));
    eventually("the download starts", || sandbox.sh("cat /tmp/drip").stdout, |lines| !lines.is_empty());
    settings["network"]["requests"] = json!({api: ["GET /v1/**", "POST /v1/search", "GET /@scope%2f*"]});
    user.settings(&settings);
    user.apply("--name kept", "true").success();
    eventually("what the new rule forbids is cut", || sandbox.sh("cat /tmp/end").stdout, |code| !code.is_empty());

    let status = |words: &str| format!("curl -sk --path-as-is -o /dev/null -w '%{{http_code}} ' {words}");
    for (flag, scheme, version) in [("--http2", "https", "2"), ("--http1.1", "https", "1.1"), ("", "http", "1.1")] {
        let each = format!("-s {flag} -o /dev/null -w '%{{http_code}} %{{http_version}} %{{num_connects}},'");
        let url = format!("{scheme}://{api}");
        sandbox
            .sh(&format!(
                "curl {each} {url}/v1/a --next {each} -d x {url}/v1/refused --next {each} -d x {url}/v1/search"
            ))
            .stdout_is(&format!("200 {version} 1,403 {version} 0,200 {version} 0,"));
    }
    sandbox
        .sh(&format!("curl -s -X DELETE https://{api}/v1/refused"))
        .stdout_has("takes only: GET /@scope%2f*, GET /v1/**");
    // The body comes after the gateway has made up its mind.
    let late = status(&format!("--http2 -T - https://{api}/v1/refused"));
    sandbox.sh(&format!("(sleep 0.3; echo x) | {late}")).success().stdout_is("403");
    sandbox.sh(&status(&format!("https://{api}/@scope%2Fname"))).stdout_is("200");
    sandbox.sh(&format!("curl -fsS -d x https://{neighbour}/anything http://{neighbour}/anything")).success();

    // A long body goes on while it is read, and is cut off before an override.
    let bodies = r#"set -e; long=$(head -c 3M /dev/zero | tr '\0' x)
        echo "{\"a\": \"$long\", \"end\": 1}" >long; echo "{\"a\": \"$long\", \"_method\": \"refused\"}" >late
        gzip -fk long; echo '{"_method": "DELETE"}' | gzip >short.gz"#;
    sandbox.sh(bodies).success();
    // For the control, since a cluster has no file of the host's.
    user.sh(r#"test -e short.gz || echo '{"_method": "DELETE"}' | gzip >short.gz"#).success();
    for flag in ["--http2", "--http1.1"] {
        let post = |body: &str| sandbox.sh(&status(&format!("{flag} -H Expect: {body} https://{api}/v1/search")));
        for body in ["--json @long", "-F a=@long", "--json @long.gz -H 'Content-Encoding: gzip'"] {
            post(body).stdout_is("200");
        }
        for body in ["--json @late", "-F a=@long -F _method=refused"] {
            assert!(["403", "000"].contains(&post(body).stdout.trim()), "{flag} {body}");
        }
    }
    assert!(site.received(r#""end": 1}"#));

    let upgrade = "--http1.1 -H 'Connection: Upgrade' -H 'Upgrade: websocket'";
    let spellings = [
        format!("https://{api}/v1/../refused"),
        format!("https://{api}/v1/%2e%2E/refused"),
        format!("'https://{api}/v1/..;/refused'"),
        format!("https://{api}/v1/..%2frefused"),
        format!("https://{api}/v1/a%2frefused"),
        format!("https://{api}/v1/%252e%252e/refused"),
        format!("http://{api}//v1/refused"),
        format!("-H 'X-HTTP-Method-Override: DELETE' https://{api}/v1/refused"),
        format!("'https://{api}/v1/refused?_method=DELETE'"),
        format!("-d '%5Fmethod=DELETE&x=/refused' https://{api}/v1/search"),
        format!("-F _method=DELETE -F x=/refused https://{api}/v1/search"),
        format!(r#"--json '{{"x": "/refused", "_method": "DELETE"}}' https://{api}/v1/search"#),
        format!("--json @short.gz -H 'Content-Encoding: gzip' https://{api}/v1/search?refused"),
        format!("-X GET -d x https://{api}/v1/refused"),
        format!(
            "--http1.1 -d x/refused -H 'Transfer-Encoding: chunked' -H 'Content-Length: 9' https://{api}/v1/search"
        ),
        format!("{upgrade} https://{api}/v1/refused"),
        format!("-H 'Host: {api}' https://{neighbour}/refused"),
        format!("-H 'Host: {}.' http://{neighbour}/refused", api.to_uppercase()),
        format!("-H 'Host: {api}:81' http://{address}/refused"),
        format!("--request-target http://{api}/refused http://{neighbour}/"),
        format!("http://{address}/refused"),
        format!("-H 'Host: {api}' https://{address}/refused"),
        format!("--resolve {0}:443:{address} https://{0}/refused", other.name),
        format!("--resolve {0}:80:{address} http://{0}/refused", other.name),
    ];
    for words in &spellings {
        let answer = sandbox.sh(&status(words));
        assert!(["403", "000"].contains(&answer.stdout.trim()) && !site.received("refused"), "{answer:?}");
    }
    user.sh(&spellings.iter().map(|words| status(&format!("-m 60 {words}")) + "\n").collect::<String>())
        .stdout_is(&"200 ".repeat(spellings.len()));
    recorded(&user, json!({"name": api, "reason": "request", "method": "POST"}));
    recorded(&user, json!({"name": api, "reason": "ambiguous"}));
    recorded(&user, json!({"address": address, "reason": "bypass"}));

    let closed = [
        tcp(&evil.name, 22, UNKNOWN),
        tcp(&partly.name, 22, REFUSED),
        udp(&partly.name, 22, REFUSED),
        tcp(&ranged.name, 80, REFUSED),
        udp(address, 443, REFUSED),
    ];
    let unfiltered = user.sandbox("-u");
    for sandbox in [&sandbox, &unfiltered] {
        expect(sandbox, &closed);
        expect(sandbox, &[tcp(&other.name, 22, OPEN)]);
        sandbox.sh(&format!("curl -fsS https://{}", partly.name)).success();
        sandbox.sh(&format!("curl -sS http://{}", partly.name)).stdout_has("network.deny");
        sandbox.sh(&format!("curl -fsS --resolve {0}:443:{1} https://{0}", evil.name, other.address)).failure();
        sandbox.sh(&status(&format!("-d x https://{api}/v1/a"))).stdout_is("403");
    }
    all_answer_outside(&user, &closed);
    recorded(&user, json!({"name": partly.name, "port": 22, "reason": "denied"}));
    unfiltered.finish().success().lacks(&format!("hole allow {}", evil.name));
    user.hole(&format!("allow {}", evil.name)).code(2).stderr_has("is denied");

    // An export for Compose has the rules too.
    if is_cluster() {
        return;
    }
    settings["network"]["subnetPool"] = own_pool(235).into();
    user.settings(&settings);
    user.hole("export shell --trust-project --out ../export").success();
    let both = format!("{}; {}", status(&format!("https://{api}/v1/a")), status(&format!("-d x https://{api}/v1/a")));
    let compose = |words: &[&str]| user.engine().command(words).current_dir(user.dir.join("export")).run();
    let answered = compose(&["compose", "run", "--rm", "-T", "agent", "sh", "-c", &both.replace("-sk", "-s")]);
    compose(&["compose", "down", "--volumes"]).success();
    answered.success().stdout_has("200 403");
}

#[test]
fn git_reaches_only_its_repositories_and_pushes_only_to_its_branches() {
    const TOKEN: &str = "the-real-token";
    let (mut user, world) = (User::new(), World::new());
    let server = world.server(&["git"]);
    let (host, served) = (&server.name, world.dir.join("served"));
    let as_host = |script: &str| Run::new("sh").args(["-ec", script]).current_dir(&world.dir).run().success();
    as_host(
        "git init -qb main seed; git -C seed -c user.name=a -c user.email=a@a.test commit -qm first --allow-empty
         git -C seed branch agent/old
         for name in app docs other; do git clone -q --bare seed served/acme/$name.git; done",
    );
    let mut process = world
        .command(PYTHON)
        .args(["-c", include_str!("git_host.py"), &server.address, server.certificate.to_str().unwrap(), TOKEN])
        .current_dir(&served)
        .spawn();
    server.wait_for_port(443, &mut process);
    let mut ssh =
        world.command("socat").args([&format!("TCP-LISTEN:22,bind={},fork,reuseaddr", server.address), "PIPE"]).spawn();
    server.wait_for_port(22, &mut ssh);
    user.set_env("TOKEN", TOKEN);
    let api = format!("api.{host}");
    user.settings(json!({
        "network": {"allow": [format!("{host}:22,443"), api, format!("{}:22", server.address)]},
        "git": {"repositories": {format!("{host}/acme/app"): {"push": ["agent/*"]}, format!("{host}/acme/docs.git"): {}}},
        "secrets": {"TOKEN": {"hosts": [host]}},
    }));
    user.hole("plan shell --scratch")
        .success()
        .stdout_has("push agent/* to acme/app")
        .stderr_has(&format!("through {api} the agent can"));

    let sandbox = user.sandbox("");
    // Before the sandbox has looked the name up.
    expect(&sandbox, &[tcp(&server.address, 22, REFUSED)]);
    let setup = format!("export GIT_TERMINAL_PROMPT=0 url=https://{host}/acme; set -e; cd /tmp");
    let git = |script: &str| sandbox.sh(&format!("{setup}; {script}"));
    git("git config --global user.name a; git config --global user.email a@a.test; git lfs install --skip-repo
         git clone -q $url/app.git; git clone -q $url/docs.git; cd app
         git commit -qm second --allow-empty; git tag v1; git push -q origin HEAD:agent/x")
    .success();
    let refs = || as_host("for name in app docs other; do git -C served/acme/$name.git show-ref; done").stdout;
    let before = refs();
    assert!(before.contains("refs/heads/agent/x"), "{before}");
    let refused = [
        ("origin HEAD:main", "HEAD -> main (hole: git.repositories lets you push only to agent/*)"),
        ("origin :agent/old", "lets nothing be deleted"),
        ("origin v1", "lets only branches be pushed"),
        ("origin HEAD:agent/y HEAD:main", "agent/y (hole: another ref of this push was refused)"),
        ("$url/docs.git HEAD:agent/x", "remote: hole: git.repositories lets this repository be fetched, but not"),
        ("$url/other.git HEAD:agent/x", "remote: hole: this repository is not in git.repositories"),
    ];
    for (words, why) in refused {
        git(&format!("git -C app push --no-verify {words}")).failure().stderr_has(why);
    }
    git("git clone $url/other.git").failure().stderr_has("git reaches only acme/app, acme/docs");
    git("curl -s $url/other.git/HEAD").stdout_has("takes only: git");
    git("cd app; git checkout -qb large; head -c 200M /dev/urandom >large; git -c core.compression=0 add large
         git commit -qm large; git config pack.compression 0; git config pack.window 0")
    .success();
    git("git -C app push origin large:main").failure().stderr_has("push only to agent/*");
    assert_eq!(refs(), before);
    git("git -C app push -q origin large:agent/large").success();

    git("cd app; git checkout -qb agent/lfs main; git lfs track '*.bin'; echo heavy >a.bin; git add .; git commit -qm lfs
         git lfs push origin agent/lfs; git push -q origin agent/lfs; git clone -qb agent/lfs $url/app.git ../again; cat ../again/a.bin")
    .success()
    .stdout_has("heavy");
    git("cd app; git remote add docs $url/docs.git; git lfs push --all docs").failure().stderr_has("but not pushed to");
    expect(&sandbox, &[tcp(host, 22, REFUSED)]);
    all_answer_outside(&user, &[tcp(host, 22, REFUSED)]);
    git(&format!("exec 3<>/dev/tcp/{host}/443; echo SSH-2.0-client >&3; cat <&3")).stdout_is("");
    recorded(&user, json!({"name": host, "port": 443, "reason": "bypass"}));
    recorded(&user, json!({"name": host, "port": 22, "reason": "bypass"}));
    recorded(&user, json!({"name": host, "reason": "git"}));

    let outside = format!(
        "git clone -q https://me:{TOKEN}@{host}/acme/other.git; cd other; git tag v1; git push -q origin v1 :agent/old"
    );
    user.sh(&outside).success();
}

#[test]
fn a_rule_guards_its_server_also_where_only_the_address_is_allowed() {
    let (user, world) = (User::new(), World::new());
    let (site, control) = (world.site("site"), world.site("control"));
    let allow = [&site, &control].map(|it| format!("{}:22,80", it.address));
    let repositories = json!({format!("{}/acme/app", site.name): {}});
    let rules = [
        json!({"network": {"allow": allow, "requests": {&site.name: ["GET /**"]}}}),
        json!({"network": {"allow": allow, "deny": [site.name], "requests": {&site.name: ["GET /**"]}}}),
        json!({"network": {"allow": allow}, "git": {"repositories": repositories}}),
    ];
    user.settings(json!({"network": {"allow": allow}}));
    user.apply("", "true").success();
    user.settings(&rules[0]);
    user.hole("apply shell -- true").code(125).stderr_has("look up a name that is not allowed");
    for settings in rules {
        user.settings(&settings);
        let sandbox = user.sandbox("");
        sandbox.sh(&format!("curl -fsS -d x {}", control.address)).success();
        sandbox.sh(&format!("curl -fsS -d x {}/refused", site.address)).failure();
        assert!(!site.received("/refused"));
        let on_ssh = if settings["git"].is_null() { OPEN } else { REFUSED };
        expect(&sandbox, &[tcp(&site.name, 80, UNKNOWN), tcp(&site.address, 22, on_ssh)]);
    }
}
