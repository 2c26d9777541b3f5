//! These users have no engine. An export needs none and passes the same gate, so it shows what gets through.

use serde_json::json;

use crate::support::{Output, User, repository};

fn admit(user: &User, flags: &str) -> Output {
    user.sh("rm -rf ../export").success();
    user.hole(&format!("export shell --out ../export {flags}"))
}

fn fixture(user: &User) -> String {
    let text = std::fs::read_to_string(repository().join("runner/tests/stored/1/trust.json")).unwrap();
    text.replace("/home/you/project", user.project.to_str().unwrap())
}

#[test]
fn a_trust_record_of_format_1_is_still_honoured_shown_and_revoked() {
    let user = User::without_engine();
    user.write("../.hole/trust.json", fixture(&user));
    user.write("end.sh", "true\n");
    user.settings(json!({
        "files": {"include": {"~/.npmrc": "~/.npmrc"}, "exclude": [".env"]},
        "network": {"allow": ["a.test"]},
        "secrets": {"TOKEN": {"hosts": ["a.test"], "header": "X-Key"}},
        "dependencies": ["make"],
        "hooks": {"cleanupHost": [{"script": "end.sh"}]},
    }));
    let pending = || user.hole("plan --json").success().json()["trust"].take();
    assert_eq!(pending(), json!({"isFirst": false, "asks": [], "dropped": []}));
    user.hole("trust").success().stdout_is(&format!("{}  (5 granted)", user.project.display()));
    user.hole("trust show")
        .success()
        .stdout_has("a.test:80,443")
        .stdout_has("end.sh  sha256")
        .stdout_has("hidden: .env");
    assert_eq!(user.hole("trust show --json").success().json()["grants"][3]["subject"], "make");

    user.hole("trust revoke ../bin").success().stderr_has("nothing to revoke");
    user.hole("trust revoke").success().stderr_has("revoked 5");
    user.hole("trust list").success().stdout_is("");
    assert_eq!(pending()["asks"].as_array().unwrap().len(), 5);
    user.settings("{}");
    assert_eq!(pending()["dropped"][0]["subject"], ".env", "revoking does not forget what was hidden");
}

#[test]
fn a_damaged_or_newer_trust_record_stops_everything_and_stays() {
    let user = User::without_engine();
    user.settings(json!({"network": {"allow": ["b.test"]}}));
    let whole = fixture(&user);
    for (text, message) in
        [(whole[..100].to_owned(), "is damaged"), (whole.replace("\"format\": 1", "\"format\": 2"), "has format 2")]
    {
        user.write("../.hole/trust.json", &text);
        user.hole("apply shell --trust-project").code(125).stderr_has(message);
        user.hole("trust revoke --all").code(2).stderr_has(message);
        assert_eq!(user.read("../.hole/trust.json"), text);
    }

    let foreign = json!({"projects": {user.project.to_str().unwrap(): {"digest": "0"}}}).to_string();
    user.write("../.hole/trust.json", &foreign);
    admit(&user, "").code(2).stderr_has("b.test");
    admit(&user, "--trust-project").success();
    assert_eq!(user.read("../.hole/trust.json.old"), foreign);
}

#[test]
fn projects_that_are_trusted_at_the_same_moment_are_all_recorded() {
    let user = User::without_engine();
    let start = |n| {
        user.write(format!("p{n}/.hole/settings.json"), r#"{"dependencies": ["make"]}"#);
        user.hole_command(&format!("export shell p{n} --trust-project --out ../export{n}")).spawn()
    };
    for mut process in (0..8).map(start).collect::<Vec<_>>() {
        process.wait().success();
    }
    assert_eq!(user.hole("trust list").success().lines().len(), 8);
}

#[test]
fn expect_and_locked_admit_what_was_reviewed_or_nothing() {
    let user = User::without_engine();
    user.settings(json!({"network": {"allow": ["*.a.test"]}, "profiles": {"docs": {"dependencies": ["make"]}}}));
    let digest = user.hole("plan shell --json").success().json()["digest"].as_str().unwrap().to_owned();
    admit(&user, &format!("--expect {digest}")).code(2).stderr_has("not trusted");
    admit(&user, &format!("--expect {digest} --profile docs --trust-project")).code(2).stderr_has("not the expected");
    user.hole("trust").stdout_is("");
    admit(&user, &format!("--expect {digest} --trust-project")).success();
    user.hole(&format!("apply shell -u --expect {digest}")).code(125).stderr_has("not the expected");
    user.hole(&format!("apply shell --expect {}", &digest[..12])).code(2).stderr_has("64 hexadecimal digits");

    user.hole("apply shell --locked").code(125).stderr_has(".hole/bundle, which is missing");
    user.hole("compile").success();
    admit(&user, "--locked --profile docs --trust-project").success();
    user.global_settings(
        json!({"files": {"exclude": ["x"]}, "network": {"allow": ["*.b.a.test"]}, "profiles": {"mine": {}}}),
    );
    admit(&user, "--locked --profile mine --memory 1g").success();
    assert_eq!(user.hole("plan shell --scratch --json").success().json()["personal"][0]["effect"], "narrower");
    user.hole("apply shell --locked -u").code(125).stderr_has("every host and port");
    user.global_settings(json!({"network": {"allow": ["b.test"]}}));
    user.hole("apply shell --locked").code(125).stderr_has("b.test:80,443").stderr_has("widen .hole/bundle");
    user.global_settings("{}");
    user.settings("{}");
    user.hole("apply shell --locked").code(125).stderr_has("is not what the settings compile to");
}

#[test]
fn a_bundle_from_elsewhere_needs_trust_and_cannot_be_edited() {
    let user = User::without_engine();
    user.settings(json!({"network": {"allow": ["a.test"]}}));
    user.hole("compile --out ../bundle").success();
    user.sh("rm -r .hole").success();
    user.global_settings(json!({"files": {"exclude": [".env"]}}));
    admit(&user, "--bundle ../bundle").code(2).stderr_has("a.test:80,443").stderr_has("hidden: .env is lifted");
    admit(&user, "--bundle ../bundle --trust-project").success();
    admit(&user, "--bundle ../bundle -u").code(2).stderr_has("runs the bundle as it is");

    let with_new_sums = |edit: &str| {
        user.sh(&format!("cd ../bundle; {edit}; sha256sum $(cut -c67- SHA256SUMS) >../sums; mv ../sums SHA256SUMS; sha256sum -c SHA256SUMS")).success()
    };
    with_new_sums("sed -i 's/NET_RAW/SYS_BOOT/' compose.yaml");
    user.hole("apply shell --bundle ../bundle --trust-project")
        .code(125)
        .stderr_has("was edited")
        .stderr_has("-    - SYS_BOOT");
    // Claiming an older hole only gets today's files.
    with_new_sums("sed -i 's/^templateRevision.*/templateRevision = 0/' manifest.toml");
    admit(&user, "--bundle ../bundle").success().stderr_has("an older hole").stderr_has("-    - SYS_BOOT");
    user.sh("grep -q NET_RAW ../export/bundle/compose.yaml && ! grep -rq --exclude-dir=guard SYS_BOOT ../export")
        .success();
}

#[test]
fn a_trusted_path_that_becomes_a_link_is_asked_about_again() {
    let user = User::without_engine();
    user.write(".env", "secret");
    user.write("../keys/id", "secret");
    let settings = json!({"files": {"exclude": [".env"], "include": {"data": "/data"}}, "hooks": {"prestart": [{"script": "start.sh"}]}});
    user.settings(settings);
    let restore = || user.sh("rm -rf data start.sh; mkdir data; echo true >start.sh").success();
    restore();
    admit(&user, "--trust-project").success();
    user.sh("echo id >start.sh").success();
    admit(&user, "").success();
    for (swap, told) in [
        ("ln -sf .env start.sh", "start.sh, a link to .env, which is hidden"),
        ("ln -sf ../keys/id start.sh", "/keys/id"),
        ("rmdir data; ln -s ../keys data", "data, a link to "),
    ] {
        restore();
        user.sh(swap).success();
        user.hole("apply shell").code(125).stderr_has(told).stderr_has("no terminal");
    }
}

#[test]
fn export_refuses_what_needs_hole_and_keeps_out_of_the_agents_reach() {
    let mut user = User::without_engine();
    user.write("start.sh", "true\n");
    for (settings, flags, told) in [
        (json!({"secrets": {"TOKEN": {"hosts": ["a.test"], "header": "X-Key"}}}), "", "secrets"),
        (json!({"environment": {"A": "$TOKEN"}}), "", "$TOKEN"),
        (json!({"hooks": {"cleanupHost": [{"script": "start.sh"}]}}), "", "hooks.cleanupHost"),
        (json!({}), "--scratch", "--scratch"),
    ] {
        user.settings(settings);
        admit(&user, flags).code(2).stderr_has("cannot export").stderr_has(told).lacks("Trust");
        user.sh("test ! -e ../export").success();
    }
    user.set_env("ANTHROPIC_API_KEY", "tweety");
    user.hole("export claude --out ../export").success().stderr_has("holds no API key");
    user.sh("! grep -rq tweety ../export").success();
    user.hole("export --out ../export").code(2).stderr_has("is not an empty folder");
    user.hole("export --out build/export").code(2).stderr_has("the agent could replace");
}
