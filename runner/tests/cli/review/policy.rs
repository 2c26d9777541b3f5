//! Policies, and the output for CI. An export needs no engine and passes the same gate as a start.

use serde_json::json;

use crate::support::{Output, User, repository};

const POLICY: &str = r#"{
  "contact": "security@corp.test",
  "atMost": {
    "network": {
      "allow": ["*.a.test"],
      "allowFiles": ["hosts.txt"]
    }
  },
  "require": { "files": { "exclude": [".env"] }, "network": { "allow": ["logs.test"] } }
}"#;
const WIDE: &str = r#"{
  "container": { "enabledAgents": [] },
  "network": { "allow": [
    "*.b.a.test",
    "0.0.0.0/0"
  ] }
}"#;

fn bound() -> User {
    let mut user = User::without_engine();
    user.write("../team/hosts.txt", "listed.test\n");
    user.write("hosts.txt", "0.0.0.0/0\n");
    let policy = user.write("../team/policy.json", POLICY);
    user.set_env("HOLE_POLICY", policy);
    user.settings(json!({"container": {"enabledAgents": []}}));
    user
}

fn admit(user: &User, flags: &str) -> Output {
    user.sh("rm -rf ../export").success();
    user.hole(&format!("export shell --out ../export {flags}"))
}

#[test]
fn each_command_names_the_setting_the_policy_and_the_contact() {
    let user = bound();
    user.settings(WIDE);
    user.hole("compile").success();
    let commands =
        [("plan", 2), ("check", 1), ("apply --trust-project", 125), ("build --trust-project", 2), ("doctor", 1)];
    for (command, code) in commands.into_iter().chain([("export --out ../export --trust-project", 2)]) {
        let Output { stdout, stderr, .. } = &user.hole(command).code(code);
        for part in [".hole/settings.json:5", "team/policy.json:5; contact security@corp.test", "203.0.113.1:443"] {
            assert!(stdout.contains(part) || stderr.contains(part), "{command} lacks {part}: {stdout}{stderr}");
        }
    }
    user.hole("trust show").lacks("0.0.0.0");
    admit(&user, "--bundle .hole/bundle --trust-project").code(2).stderr_has("does not permit network.allow");
    assert_eq!(user.hole("plan --json").json()["policy"]["breaches"][0]["after"]["subject"], "0.0.0.0/0");
    user.hole_command("check").env_remove("HOLE_POLICY").run().success();
    user.hole_command("check --policy ../team/policy.json").env_remove("HOLE_POLICY").run().code(1);

    // A profile that cannot be compiled in CI is no way round.
    let profile = json!({"extends": "mine", "network": {"allowFiles": ["hosts.txt"]}});
    user.settings(json!({"container": {"enabledAgents": []}, "profiles": {"new": profile}}));
    user.hole("compile").success();
    user.hole("check").code(1).stdout_has("in the profile new").stdout_has("hosts.txt:1");
}

#[test]
fn what_is_required_needs_no_trust_and_no_flag_or_edit_passes() {
    let user = bound();
    user.hole("compile").success();
    user.hole("check").success().stdout_has("are within");
    for pin in ["", "--locked", "--bundle .hole/bundle"] {
        admit(&user, pin).success();
        assert!(
            [".env", "logs.test"].iter().all(|it| user.read("../export/bundle/manifest.toml").contains(it)),
            "{pin}"
        );
    }
    user.write(".env", "KEY=hidden\n");
    for flag in ["-u", "--direct", "--publish 80", "--domains-file hosts.txt", "--env-file .env"] {
        admit(&user, &format!("{flag} --trust-project")).code(2).stderr_has("the policy does not permit");
    }
    admit(&user, "--env HOLE_POLICY= -u").code(2).stderr_has("the policy does not permit");
    let before = user.read(".hole/settings.json");
    for flag in ["", "--global", "--profile new"] {
        user.hole(&format!("allow evil.test {flag}")).code(2).stderr_has("contact security@corp.test");
    }
    assert_eq!(user.read(".hole/settings.json"), before);
    user.hole("allow listed.test").success();

    let require = r#"{"container": {"enabledAgents": ["claude"]}, "network": {"proxy": "http://198.51.100.9:1"}}"#;
    user.write("../more.json", format!(r#"{{"atMost": {{"environmentFiles": ["a.env"]}}, "require": {require}}}"#));
    user.sh("echo A=1 | tee a.env >b.env").success();
    let plan = |words: &str| {
        user.hole_command(&format!("plan {words}")).env("HOLE_POLICY", "../more.json").env("NO_PROXY", "x.test").run()
    };
    plan("--env-file a.env").success().stdout_has("through the proxy").lacks("x.test");
    plan("--env-file b.env").code(2).stdout_has("has environmentFiles");
    plan("codex").code(2).stderr_has("the policy is at");

    // The agent can write a policy that lies in the project.
    user.write("own.json", r#"{"require": {"files": {"include": {"~/team": "/team"}}}}"#);
    admit(&user, "--policy own.json").code(2).stderr_has("not trusted");
}

#[test]
fn a_policy_that_cannot_be_read_stops_all_that_permits() {
    let user = bound();
    user.hole("allow listed.test").success();
    for harm in ["rm hosts.txt", "truncate -s 40 policy.json", ": >policy.json", "rm policy.json", "mkdir policy.json"]
    {
        user.sh(&format!("cd ../team; {harm}")).success();
        for (command, code) in
            [("plan", 2), ("check", 2), ("apply", 125), ("allow x.a.test", 2), ("export --out ../e", 2)]
        {
            user.hole(command).code(code).stderr_has("policy.json cannot be used");
        }
    }
    user.hole("allow --remove listed.test").success();
}

#[test]
fn the_example_is_within_its_policy() {
    let user = User::without_engine();
    user.copy_in("examples/team", "team");
    user.hole("plan team --policy team/policy.json").success().stdout_has("**/.env");
    user.hole("plan team --policy team/policy.json --with-docker").code(2);
}

#[test]
fn findings_are_at_the_settings_own_lines_from_the_root_of_the_repository() {
    let user = bound();
    let settings = "my app,1/.hole/settings.json";
    user.write(settings, r#"{"container": {"enabledAgents": []}, "files": {"exclude": ["100%\u001b{0}"]}}"#);
    user.hole("compile 'my app,1'").success();
    user.git_init();
    user.write(settings, WIDE);

    let check = |format: &str| user.hole(&format!("check 'my app,1' --base main --format {format}"));
    let annotations = check("github").code(1).stdout.replace(user.dir.to_str().unwrap(), "");
    insta::assert_snapshot!(annotations);
    let sarif = check("sarif").code(1).json();
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    assert_eq!((results.len(), &results[0]["ruleId"]), (annotations.lines().count(), &json!("policy")));
    let place = json!({"artifactLocation": {"uri": "my%20app%2C1/.hole/settings.json"}, "region": {"startLine": 5}});
    assert_eq!(results[0]["locations"][0]["physicalLocation"], place);

    let script = user.write("../check.sh", std::fs::read(repository().join(".github/actions/check/check.sh")).unwrap());
    let inputs = [("PROJECT", "my app,1"), ("POLICY", ""), ("BASE", "main"), ("FAIL_ON_WIDENING", "true")];
    let runner = [("RUNNER_TEMP", ".."), ("GITHUB_OUTPUT", "../output"), ("GITHUB_STEP_SUMMARY", "../summary")];
    let action = || user.command("bash").arg(&script).envs(inputs).envs(runner).run();
    action().code(1).stdout_has("line=4,title=The sandbox is wider::").lacks("::warning");
    assert!(
        user.read("../summary").contains("The policy refuses") && user.read("../output").contains("sarif=../hole.")
    );

    user.write(settings, "{\"container\": {\n\"enabledAgents\": [\"codex\"]}}");
    check("github").code(1).stdout_has("line=2,title=The sandbox goes beyond the policy::");

    user.write(settings, "{\n\"netwrk\": {}}");
    action().code(2).stdout_has("line=2,title=The sandbox cannot be checked::unknown key `netwrk`");
    assert_eq!(check("sarif").code(2).json()["runs"][0]["results"][0]["ruleId"], "settings");
}
