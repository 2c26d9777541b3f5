//! From verdicts to an edit of the allow-list.

use std::collections::BTreeMap;

use hole_compiler::learn::{self, Action, Evidence, Step};
use hole_compiler::model::Policy;
use hole_compiler::settings::edit;
use hole_compiler::value::AllowEntry;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::review::policy::read;
use crate::support::{bundle, project_file};

/// Each is `allowed|by-entry|REASON NAME|- [ADDRESS|- [PORT]]`. One with no port is a look-up.
fn evidence(runs: &[&[&str]]) -> Evidence {
    let mut evidence = Evidence::default();
    for run in runs {
        evidence.begin_run();
        for words in run.iter().map(|line| line.split(' ').collect_vec()) {
            let word = |index: usize| words.get(index).filter(|it| **it != "-");
            let is_allowed = ["allowed", "by-entry"].contains(&words[0]);
            let verdict = json!({
                "format": 1, "time": "2027-01-01T00:00:00Z", "verdict": if is_allowed { "allowed" } else { "denied" },
                "reason": word(0).filter(|_| !is_allowed), "entry": word(0).filter(|it| **it == "by-entry"),
                "protocol": if words.len() > 3 { "tcp" } else { "dns" },
                "name": word(1), "address": word(2), "port": word(3).map(|it| it.parse::<u16>().unwrap()),
            });
            evidence.note(serde_json::from_value(verdict).unwrap());
        }
    }
    evidence
}

fn shown(steps: &[Step]) -> String {
    let line = |Step { entry, action, remarks }: &Step| match action {
        Action::Replace(entries) => format!("{entry} -> [{}]", entries.iter().join(" ")),
        action => format!("{action:?} {entry}: {}", remarks.join("; ")),
    };
    steps.iter().map(line).join("\n")
}

fn needed(network: Value, policies: &[Policy], runs: &[&[&str]]) -> String {
    shown(&learn::needed(&evidence(runs), bundle(&json!({"network": network}).to_string()).sandbox(), policies))
}

#[test]
fn what_passed_with_no_filter_or_was_refused_is_added() {
    let network = json!({"allow": ["*.known.test"], "deny": ["evil.test"], "hostGatewayDomains": ["host.test:80"]});
    let unfiltered = [
        "allowed first.test 203.0.113.1",
        "allowed second.test 203.0.113.1",
        "allowed second.test 203.0.113.1 8443",
        "allowed idle.test 203.0.113.2",
        "allowed typo.test",
        "allowed - 203.0.113.3 22",
        "allowed a.known.test 203.0.113.4 443",
        "allowed db.known.test 10.0.0.5 443",
        "allowed api.anthropic.com 203.0.113.5 443",
        "allowed evil.test 203.0.113.6 443",
        "allowed - 169.254.169.254 80",
        "allowed host.test 10.222.0.2 5432",
        "allowed telemetry.nextjs.org 203.0.113.7 443",
        "allowed a\"],\"b.test 203.0.113.8 443",
        "allowed *.test 203.0.113.8 443",
        "allowed 0.0.0.0/0 203.0.113.8 443",
    ];
    let filtered = [
        "unlisted wanted.test",
        "unlisted pastebin.com",
        "unlisted second.test 203.0.113.1 22",
        "by-entry removed.test 203.0.113.9 443",
        "request ruled.test 203.0.113.9 443",
    ];
    insta::assert_snapshot!(needed(network, &[], &[&unfiltered, &filtered]));
}

#[test]
fn a_name_needs_an_entry_though_its_address_has_one() {
    let run = ["allowed db.test 10.0.0.5", "allowed db.test 10.0.0.5 5432"];
    assert_eq!(needed(json!({"allow": ["10.0.0.5:5432"]}), &[], &[&run]), "Add db.test:5432: used in 1 run");
    let listed = ["10.0.0.5:5432", "db.test:22"];
    let bundle = bundle(&json!({"network": {"allow": listed}}).to_string());
    assert_eq!(learn::unused(&evidence(&[&run]), &listed.map(|it| it.parse().unwrap()), bundle.sandbox(), &[]), []);
}

#[test]
fn nothing_is_added_that_a_policy_forbids() {
    let policies = [read(r#"{"atMost": {"network": {"allow": ["a.test"]}}, "contact": "sec"}"#).unwrap()];
    insta::assert_snapshot!(needed(json!({}), &policies, &[&["unlisted a.test", "unlisted b.test"]]), @"
    Add a.test: refused in 1 run
    Leave b.test: the policy does not permit network.allow: b.test:80,443; the policy is at policy.json:1; contact sec
    ");
}

#[test]
fn what_no_run_used_is_dropped_or_narrowed() {
    let listed =
        "idle.test used.test git.test:22,443 dns.test:5432 *.few.test *.many.test:443,8443 10.0.0.0/8:22 *.idle.test";
    let listed: Vec<AllowEntry> = listed.split(' ').map(|it| it.parse().unwrap()).collect();
    let many = (0..11).map(|n| format!("by-entry {n}.eu.many.test 203.0.113.1 443")).collect_vec();
    let used = [
        "by-entry used.test 203.0.113.1 443",
        "by-entry git.test 203.0.113.1 22",
        "by-entry dns.test",
        "by-entry a.few.test 203.0.113.1 443",
        "allowed b.few.test 203.0.113.1 80",
        "by-entry db.test 10.0.0.5 22",
        "unlisted idle.test 203.0.113.1 22",
    ];
    let evidence = evidence(&[&used, &many.iter().map(String::as_str).collect_vec()]);
    let unused = |policies| shown(&learn::unused(&evidence, &listed, bundle("{}").sandbox(), policies));
    insta::assert_snapshot!(unused(&[]), @"
    idle.test -> []
    git.test:22,443 -> [git.test:22]
    *.few.test -> [a.few.test b.few.test]
    *.many.test:443,8443 -> [*.eu.many.test:443]
    10.0.0.0/8:22 -> [10.0.0.5:22]
    *.idle.test -> []
    ");
    let wildcards_only = [read(r#"{"atMost": {"network": {"allow": ["*.test"]}}}"#).unwrap()];
    assert!(!unused(&wildcards_only).contains("few.test"));
}

#[test]
fn docker_hub_stays_where_the_image_cache_may_have_used_it() {
    for (has_docker, expected) in [(true, ""), (false, "docker.io -> []")] {
        let bundle =
            bundle(&json!({"network": {"allow": ["docker.io"]}, "container": {"docker": has_docker}}).to_string());
        let steps = learn::unused(&evidence(&[&[]]), &["docker.io".parse().unwrap()], bundle.sandbox(), &[]);
        assert_eq!(shown(&steps), expected);
    }
}

#[test]
fn the_edit_keeps_comments_and_layout() {
    let entries = |text: &str| text.split_whitespace().map(|it| it.parse::<AllowEntry>().unwrap()).collect_vec();
    let edited = |text: &str| {
        let (old, new) = (entries("*.a.test b.test"), entries("x.a.test y.a.test c.test"));
        let replaced = BTreeMap::from([(&old[0], &new[..]), (&old[1], &[][..])]);
        String::from_utf8(
            edit::change_allow(&project_file(text), None, &replaced, &entries("c.test d.test e.test"))
                .unwrap()
                .unwrap(),
        )
        .unwrap()
    };
    let lines = |list: &str| {
        let list = list.split('|').map(|line| format!("\t\t\t{line}\r\n")).join("");
        format!("{{\r\n\t\"network\": {{\r\n\t\t\"allow\": [\r\n{list}\t\t]\r\n\t}}\r\n}}")
    };
    let expected = lines(r#""x.a.test",|"y.a.test", // docs|"c.test", // keep|"d.test",|"e.test""#);
    assert_eq!(edited(&lines(r#""*.a.test", // docs|"b.test",|"c.test" // keep"#)), expected);
    let one_line = edited(r#"{"network": {"allow": ["*.a.test", "b.test"]}}"#);
    assert_eq!(
        edit::listed(&project_file(&one_line), None).unwrap(),
        entries("x.a.test y.a.test c.test d.test e.test")
    );
}
