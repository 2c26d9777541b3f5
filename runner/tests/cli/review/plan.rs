use serde_json::json;

use crate::support::{User, repository};

#[test]
fn the_plan_traces_each_grant_and_changes_nothing() {
    let user = User::without_engine();
    user.global_settings(r#"{"network": {"allow": ["mine.test:22"]}, "container": {"enabledAgents": []}}"#);
    user.settings(
        r#"{
  "container": {"enabledAgents": [], "cpuLimit": 2},
  "files": {"exclude": [".env"]},
  "environment": {"MODE": "test", "TOKEN": "$CANARY"},
  "hooks": {"setupHost": [{"script": "start.sh"}]},
  "profiles": {
    "docs": {"network": {"allow": ["*.docs.test"]}}
  }
}"#,
    );
    user.write(".env", "");
    user.write("start.sh", "touch ran\n");
    let listing = || user.sh("find .. -printf '%p %T@\\n' | sort").success().stdout;
    let before = listing();
    let plan = |flags: &str| {
        user.hole_command(&format!("plan shell:docs {flags}")).env("CANARY", "tweety").run().lacks("tweety")
    };

    let (text, data) = (plan("--publish 8080").success().stdout, plan("--publish 8080 --json").success().json());
    assert_eq!(listing(), before);
    let (reviewed, _) = text.split_once("\nThis machine adds").unwrap();
    insta::assert_snapshot!(reviewed.replace(user.project.to_str().unwrap(), "PROJECT"), @"
    shell, profile docs, in PROJECT

    Sees
      workspace       the project (read-write, but for git's hooks and config)
      hidden          .env                          .hole/settings.json:3
      host variable   $CANARY                       .hole/settings.json:4
      variable        MODE = test, TOKEN = $CANARY  .hole/settings.json:4

    Reaches
      host            mine.test:22                  ~/.hole/settings.json:1
                      *.docs.test:80,443            .hole/settings.json:7 (profile docs)
      published       8080                          --publish

    Runs
      ON HOST before  start.sh                      .hole/settings.json:5
      limit           processors 2                  .hole/settings.json:2

    Privileged containers
      agent                     the usual capabilities but NET_RAW and MKNOD, setuid              at the start
      gateway                   NET_ADMIN, DAC_OVERRIDE, NET_BIND_SERVICE, SETUID, SETGID, KILL,  at the start
                                an unfiltered network
      netlock                   NET_ADMIN, DAC_OVERRIDE                                           at the start
      view                      SYS_ADMIN, SYS_CHROOT, CHOWN, SETGID, SETUID, DAC_OVERRIDE,       at the start
                                FOWNER, no apparmor profile, the device /dev/fuse
      port-8080-8080-tcp-outer  an unfiltered network                                             when needed
      port-*-outer              an unfiltered network                                             when needed
    ");
    for statement in data["clauses"].as_array().unwrap() {
        assert!(text.contains(statement["words"].as_str().unwrap()), "{statement}");
    }
    assert!(text.contains("hidden: .env") && text.contains("wider     + host       mine.test:22"), "{text}");
    let personal: Vec<_> = data["personal"].as_array().unwrap().iter().map(|it| &it["after"]["words"]).collect();
    assert_eq!(personal, ["mine.test:22", "8080"]);

    let own = user.hole("compile --profile docs --out ../own").success().stdout;
    assert_eq!(data["projectDigest"], own[..64]);
    assert_ne!(data["digest"], data["projectDigest"]);
    plan("--exit-code").code(1);
    plan("--show nftables.conf").success().stdout_has("table inet hole");
    plan("--show host/setupHost/001-start.sh").success().stdout_is("touch ran");
    plan("--show Dockerfile").code(2).stderr_has("agent/Dockerfile").stderr_has("gateway/Dockerfile");
}

#[test]
fn a_project_cannot_steer_the_terminal() {
    let user = User::without_engine();
    let trick = "a\u{1b}[2K\u{9b}\u{202e}b";
    user.write("start.sh", format!("echo {trick}\n"));
    user.settings(json!({"environment": {"A": trick}, "files": {"include": {"~/\u{202e}a": "/a"}}, "hooks": {"prestart": [{"script": "start.sh"}]}}));
    for words in ["plan", "plan --json", "plan --show 001-start.sh", "apply shell"] {
        let mut terminal = user.hole_command(words).env("NO_COLOR", "1").in_terminal();
        if words.starts_with("apply") {
            terminal.wait_for("[y/N]");
            terminal.send("\r");
        }
        terminal.wait().stdout_has("202e").lacks("\u{1b}").lacks("\u{9b}").lacks("\u{202e}");
    }
}

#[test]
fn the_last_apply_of_format_1_is_still_read() {
    let user = User::without_engine();
    user.settings(r#"{"container": {"enabledAgents": []}, "network": {"allow": ["a.test:22,443"]}}"#);
    let path = user
        .hole_home
        .join("applied")
        .join(hole_compiler::bind::project_name(user.project.to_str().unwrap()))
        .join("base.json");
    let fixture = std::fs::read_to_string(repository().join("runner/tests/stored/1/applied.json")).unwrap();
    user.write(&path, &fixture);
    let plan = user.hole("plan --diff --exit-code").code(1).stdout_has("-# An earlier file").stdout;
    let (_, changes) = plan.split_once("Changes since the last apply\n").unwrap();
    insta::assert_snapshot!(changes.split_once("\n\n").unwrap().0, @"
    wider     - hidden  .env       was .hole/settings.json:7
    wider     + host    a.test:22  .hole/settings.json:1
                        newly reachable: a.test:22
    narrower  - host    a.test:80  was ~/.hole/settings.json:3 (profile docs)
    ");

    user.write(&path, &fixture[..40]);
    user.hole("plan").success().stderr_has("is damaged");
    user.write(&path, fixture.replace("\"format\": 1", "\"format\": 2"));
    user.hole("plan").success().stderr_has("has format 2");
}
