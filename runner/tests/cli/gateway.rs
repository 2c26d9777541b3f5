//! `allow`, `explain` and `logs` with no sandbox running.

use serde_json::json;

use crate::support::User;

const RECORD: &str = include_str!("../stored/1/verdicts.jsonl");

#[test]
fn allow_edits_the_chosen_file_and_explain_follows() {
    let user = User::without_engine();
    user.hole("explain a.test").code(1).stdout_has("to allow it: hole allow a.test");
    user.hole("allow a.test").success().stderr_has("added a.test to .hole/settings.json");
    user.hole("allow A.test.:443").success().stderr_has("already");
    user.hole("explain a.test:443").success().stdout_has("from .hole/settings.json:");
    user.hole("explain a.test:22").code(1).stdout_has("only these ports are open: 80, 443");

    user.hole("allow b.test:22 --profile ssh").success();
    user.hole("explain b.test:22").code(1);
    user.hole("explain b.test:22 --profile ssh").success().stdout_has("(profile ssh)");

    user.hole("allow --global '*.test:443'").success();
    assert!(!user.read(".hole/settings.json").contains("*.test"));
    user.hole("allow --remove a.test").success().stderr_has("*.test from").stderr_has("allows it at the next start");
    user.hole("explain a.test:80").code(1);
    user.hole("allow --remove a.test").code(1).stderr_has("is not in .hole/settings.json");
}

#[test]
fn allow_changes_nothing_on_bad_input() {
    let user = User::without_engine();
    user.settings("{\"network\": {\"allow\": \"a.test\"}}");
    user.hole("allow https://b.test/x").code(2).stderr_has("write `b.test`");
    user.hole("allow b.test").code(2).stderr_has(".hole/settings.json:1");
    user.hole("allow --once b.test").code(2).stderr_has("only running sandboxes");
    assert_eq!(user.read(".hole/settings.json"), "{\"network\": {\"allow\": \"a.test\"}}");

    let global = user.global_settings(json!({}));
    user.sh(&format!("ln -sf {} .hole/settings.json", global.display())).success();
    user.hole("allow b.test").code(2).stderr_has("leads out of the project");
    assert_eq!(user.read(global), "{}");
}

#[test]
fn logs_reads_the_first_format_passes_over_damage_and_refuses_a_newer_one() {
    let user = User::without_engine();
    user.hole("logs").code(2).stderr_has("no record");
    let file = user.hole_home.join("logs/some-project/verdicts-box/current.jsonl");
    user.write(&file, RECORD);
    user.hole("logs box --json").success().stdout_is(RECORD.trim_end());
    user.hole("logs box --denied --follow").success().stdout_is(
        "2026-03-01T10:00:01Z  denied   udp  203.0.113.2:53  no entry allows it\n\
         2026-03-01T10:00:02Z  stopped  the gateway's haproxy process ended",
    );
    user.write(&file, format!("{{\"form\n{RECORD}"));
    user.hole("logs box").success().stdout_has("by site.test:80,443").stderr_has("damaged lines; 1 left out");
    user.write(&file, "{\"format\":2}\n");
    user.hole("logs box").code(2).stderr_has("has format 2");
}

#[test]
fn allow_refuses_what_can_never_work() {
    let user = User::without_engine();
    let settings = json!({"network": {"hostGatewayDomains": ["db.internal:5432"]}}).to_string();
    user.settings(&settings);
    for entry in [
        "localhost:3000",
        "app.localhost",
        "'*.localhost'",
        "127.0.0.1:3000",
        "127.0.0.0/8",
        "0.0.0.0:3000",
        "host.docker.internal:3000",
        "db.internal:6379",
        "localhost:3000 --global",
        "localhost:3000 --profile new",
    ] {
        user.hole(&format!("allow {entry}")).code(2).stderr_has("hostGatewayDomains").lacks("added");
    }
    user.hole("allow 10.222.3.4").code(2).stderr_has("subnetPool");
    user.hole("allow 224.0.0.251:5353").code(2).stderr_has("multicast");
    assert_eq!(user.read(".hole/settings.json"), settings);
    user.sh("test ! -e ../.hole/settings.json -a ! -e ../.hole/trust.json").success();

    user.hole("allow 0.0.0.0/0").success();
    user.settings(json!({"network": {"allow": ["127.0.0.1:3000"]}}));
    user.hole("plan").success().stderr_has("opens nothing");
    user.hole("allow --remove 127.0.0.1").success();
}

#[test]
fn allow_refuses_to_take_the_settings_past_a_limit() {
    let hosts = |tag: &str, count: usize| (0..count).map(|n| format!("{tag}{n}.test")).collect::<Vec<_>>();
    let list = |hosts| json!({"network": {"allow": hosts}});
    let profiles: serde_json::Map<_, _> = (0..1000).map(|n| (format!("p{n}"), json!({}))).collect();
    for (global, own, flags) in [
        (json!({}), list(hosts("a", 50_000)), ""),
        (list(hosts("a", 49_999)), list(hosts("b", 1)), ""),
        (json!({}), json!({"profiles": {"full": list(hosts("a", 50_000))}}), ""),
        (json!({}), json!({"profiles": profiles}), "--profile one-more"),
    ] {
        let user = User::without_engine();
        user.global_settings(global);
        user.settings(&own);
        user.hole(&format!("allow more.test {flags}")).code(2).stderr_has("limit");
        assert_eq!(user.read(".hole/settings.json"), own.to_string());
    }
}

#[test]
fn the_gateways_keys_are_planned_explained_and_need_trust_where_they_widen() {
    let user = User::without_engine();
    user.settings(serde_json::json!({
        "network": {
            "allow": ["api.test"],
            "deny": ["evil.test"],
            "requests": {"api.test": ["GET /v1/**"]},
            "proxy": "http://me:canary@proxy.test:3128",
            "noProxy": [".corp.test"],
        },
        "secrets": {"KEY": {"hosts": ["api.test"], "from": {"command": ["touch", user.dir.join("ran")]}}},
    }));
    user.hole("plan shell")
        .success()
        .stdout_has("api.test takes only GET /v1/**")
        .stdout_has("evil.test")
        .lacks("canary");
    let plan = user.hole("plan shell --json").success().lacks("canary").json();
    let asked: Vec<_> = plan["trust"]["asks"].as_array().unwrap().iter().map(|ask| ask["kind"].clone()).collect();
    assert_eq!(asked, ["allow", "proxy", "noProxy", "secret", "secretSource"]);
    assert!(!user.dir.join("ran").exists());
    user.hole("export shell --trust-project --out ../export")
        .code(2)
        .stderr_has("cannot export network.proxy")
        .lacks("canary");

    user.hole("explain https://api.test/v1/users?page=2")
        .success()
        .stdout_has("GET https://api.test/v1/users is allowed");
    user.hole("explain api.test/v1/users --method delete").code(1).stdout_has("takes only: GET /v1/**");
    user.hole("explain https://evil.test -u").code(1).stdout_has("network.deny");
    user.hole("explain ftp://api.test").code(2);
}
