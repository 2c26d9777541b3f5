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
