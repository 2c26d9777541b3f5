use std::net::Ipv4Addr;

use hole_compiler::review::diff::{Diff, Effect};
use hole_compiler::settings::HookKind;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{script, with_hook};
use crate::support::{bundle, config};

fn diff(old: &Value, new: &Value) -> Diff {
    Diff::between(&bundle(&old.to_string()), &bundle(&new.to_string()))
}

fn lines(diff: &Diff) -> String {
    let sign = |before: bool, after: bool| ["+", "-", "~"][usize::from(before) * (1 + usize::from(after))];
    let line = |it: &hole_compiler::review::diff::Change| {
        format!("{:?} {}{}", it.effect, sign(it.before.is_some(), it.after.is_some()), it.statement().words)
    };
    diff.changes.iter().map(line).join("; ")
}

fn allow(entries: &[impl AsRef<str>]) -> Value {
    json!({"container": {"enabledAgents": []}, "network": {"allow": entries.iter().map(AsRef::as_ref).collect_vec()}})
}

#[test]
fn hosts_are_compared_by_what_they_permit() {
    let cases: [(&[&str], &[&str], &str); 11] = [
        (&["a.test"], &["A.test.:443", "a.test:80"], ""),
        (&["*.a.test"], &["*.a.test", "b.a.test"], "Wider +b.a.test:80,443"),
        (&["*.a.test"], &["*.a.test", "*.b.a.test:443"], "Neutral +*.b.a.test:443"),
        (&["*.a.test"], &["*.a.test", "a.test"], "Wider +a.test:80,443"),
        (&["*.a.test"], &["*.a.test", "ba.test:80"], "Wider +ba.test:80"),
        (&["*.a.test"], &["*.a.test", "*.b.a.test:22,443"], "Wider +*.b.a.test:22"),
        (&["b.a.test"], &["*.a.test"], "Wider +*.a.test:80,443; Narrower -b.a.test:80,443"),
        (&["a.test"], &["a.test:22,443"], "Wider +a.test:22; Narrower -a.test:80"),
        (&["10.0.0.0/24:22"], &["10.0.0.5:22"], "Narrower -10.0.0.0/24:22; Neutral +10.0.0.5:22"),
        (&["10.0.0.0/25:22"], &["10.0.0.0/24:22"], "Wider +10.0.0.0/24:22; Neutral -10.0.0.0/25:22"),
        (
            &["10.0.0.0/25:22", "10.0.0.128/25:22"],
            &["10.0.0.0/24:22"],
            "Neutral -10.0.0.0/25:22; Neutral +10.0.0.0/24:22; Neutral -10.0.0.128/25:22",
        ),
    ];
    for (old, new, expected) in cases {
        let sorted = |text: &str| text.split("; ").sorted().join("; ");
        assert_eq!(sorted(&lines(&diff(&allow(old), &allow(new)))), sorted(expected), "{old:?} to {new:?}");
    }
}

#[test]
fn each_widening_is_a_narrowing_the_other_way() {
    let library = |readwrite| json!({"libraries": {"~/lib": {"path": "/lib/x", "readwrite": readwrite}}});
    let secret = |hosts| json!({"secrets": {"TOKEN": {"hosts": hosts, "header": "X-Key"}}});
    let links = |mode| json!({"git": {"worktreeLinks": mode}});
    let none = json!({});
    let cases = [
        (json!({"files": {"exclude": [".env"]}}), none.clone()),
        (json!({"files": {"exclude": ["**/.env"]}}), json!({"files": {"exclude": [".env"]}})),
        (json!({"files": {"exclude": ["keys"]}}), json!({"files": {"exclude": ["keys/*.pem"]}})),
        (json!({"files": {"exclude": ["docs"]}}), json!({"files": {"protect": ["docs"]}})),
        (json!({"files": {"protect": ["docs"]}}), none.clone()),
        (none.clone(), json!({"files": {"direct": true}})),
        (json!({"files": {"hold": ["a"]}}), none.clone()),
        (json!({"files": {"protect": ["a"]}}), json!({"files": {"hold": ["a"]}})),
        (none.clone(), json!({"files": {"unprotect": [".git/hooks"]}})),
        (none.clone(), json!({"files": {"include": {"~/.ssh": "~/.ssh"}}})),
        (library(false), library(true)),
        (none.clone(), links("ro")),
        (links("ro"), links("rw")),
        (links("ro"), json!({"git": {"worktreeLinks": "ro", "worktreePool": true}})),
        (json!({"network": {"offline": true}}), none.clone()),
        (none.clone(), json!({"network": {"allowPrivateWildcards": true}})),
        (none.clone(), json!({"network": {"hostGatewayDomains": ["host.internal:22"]}})),
        (none.clone(), json!({"network": {"ports": ["8080"]}})),
        (secret(json!(["a.test"])), secret(json!(["a.test", "b.test"]))),
        (json!({"environment": {"A": "x"}}), json!({"environment": {"A": "$KEY"}})),
        (none.clone(), json!({"agents": {"claude": {"args": ["$KEY"]}}})),
        (json!({"agents": {"claude": {"supplyKey": false}}}), none.clone()),
        (none.clone(), json!({"agents": {"claude": {"exposeLogin": true}}})),
        (json!({"agents": {"claude": {"persistState": false}}}), none.clone()),
        (json!({"container": {"enabledAgents": ["claude"]}}), none.clone()),
        (none.clone(), json!({"dependencies": ["make"]})),
        (none.clone(), json!({"container": {"baseImage": "images.test/base:1"}})),
        (none.clone(), json!({"container": {"image": "images.test/agent:1"}})),
        (none.clone(), json!({"container": {"docker": true}})),
        (none.clone(), json!({"container": {"stacks": ["go"]}})),
        (none.clone(), json!({"container": {"persistHome": true}})),
        (none.clone(), json!({"environmentFiles": [".env"]})),
        (json!({"container": {"sudo": false}}), none.clone()),
        (json!({"container": {"runtime": "runsc"}}), none.clone()),
        (json!({"container": {"runtime": "runsc"}}), json!({"container": {"runtime": "runc"}})),
        (json!({"container": {"memoryLimit": "512m"}}), json!({"container": {"memoryLimit": "1g"}})),
        (
            json!({"container": {"memoryLimit": "1g"}}),
            json!({"container": {"memoryLimit": "1g", "memorySwapLimit": "-1"}}),
        ),
        (json!({"container": {"cpuLimit": 0.5}}), json!({"container": {"cpuLimit": 2}})),
        (json!({"container": {"pidsLimit": 100}}), none.clone()),
        (
            json!({"container": {"docker": true}, "network": {"allow": ["*.docker.io:80"]}}),
            json!({"container": {"docker": true}, "network": {"allow": ["*.docker.io"]}}),
        ),
    ];
    for (narrow, wide) in cases {
        let (there, back) = (diff(&narrow, &wide), diff(&wide, &narrow));
        assert!(there.widens(), "{narrow} to {wide}: {}", lines(&there));
        assert!(!back.widens(), "{wide} to {narrow}: {}", lines(&back));
        assert!(back.changes.iter().any(|it| it.effect == Effect::Narrower), "{wide} to {narrow}: {}", lines(&back));
    }
}

#[test]
fn new_terms_for_one_subject_are_one_change() {
    let library = |path, readwrite| json!({"libraries": {"~/lib": {"path": path, "readwrite": readwrite}}});
    assert_eq!(lines(&diff(&library("/a", false), &library("/a", true))), "Wider ~~/lib -> /a (read-write)");
    assert_eq!(lines(&diff(&library("/a", true), &library("/a", false))), "Narrower ~~/lib -> /a (read-only)");
    assert_eq!(lines(&diff(&library("/a", true), &library("/b", true))), "Neutral ~~/lib -> /b (read-write)");
    let variable = |value| json!({"environment": {"MODE": value}});
    assert_eq!(lines(&diff(&variable("a"), &variable("b"))), "Neutral ~MODE = b");
}

#[test]
fn an_edited_script_widens_unless_it_runs_inside() {
    for (kind, expected) in HookKind::ALL.into_iter().zip(["Wider", "Wider", "Neutral", "Wider"]) {
        let [old, new] = ["true\n", "id\n"]
            .map(|text| hole_compiler::compile(config("{}"), with_hook(kind, script("a.sh", text))).unwrap());
        assert_eq!(lines(&Diff::between(&old, &new)), format!("{expected} ~a.sh"), "{kind:?}");
    }
}

#[test]
fn a_host_that_was_shadowed_is_new_when_it_opens() {
    let open = json!({"network": {"allow": ["api.a.test"]}});
    let shadowed = json!({"network": {"allow": ["api.a.test"], "hostGatewayDomains": ["a.test:8080"]}});
    assert_eq!(lines(&diff(&shadowed, &open)), "Wider +api.a.test:80,443; Narrower -a.test:8080");
}

fn remarks(old: Value, new: Value) -> String {
    diff(&old, &new).wider().flat_map(|change| change.remarks()).join("; ")
}

#[test]
fn a_wider_change_says_why_and_gives_an_example() {
    let network = |network| json!({"container": {"enabledAgents": []}, "network": network});
    let push =
        |branch| json!({"network": {"allow": ["a.test"]}, "git": {"repositories": {"a.test/r": {"push": [branch]}}}});
    let library = |path: &str| json!({"libraries": {path: "/lib/x"}});
    let said = [
        remarks(allow(&["*.corp.test"]), allow(&["*.corp.test", "db.corp.test"])),
        remarks(allow(&["10.0.0.0/25:22"]), allow(&["10.0.0.0/24:22"])),
        remarks(network(json!({"allow": ["*.a.test"], "deny": ["*.b.a.test"]})), allow(&["*.a.test"])),
        remarks(network(json!({"deny": ["a.test"]})), network(json!({}))),
        remarks(network(json!({"allow": ["*.a.test"], "hostGatewayDomains": ["b.a.test:22"]})), allow(&["*.a.test"])),
        remarks(allow(&["10.0.0.0/8"]), network(json!({"allow": ["10.0.0.0/8"], "subnetPool": "172.20.0.0/16"}))),
        remarks(network(json!({"allow": ["a.test"], "requests": {"a.test": ["GET /**"]}})), allow(&["a.test"])),
        remarks(push("agent/*"), push("*")),
        remarks(json!({}), json!({"network": {"hostGatewayDomains": ["host.test:5432"], "ports": ["80:8080"]}})),
        remarks(json!({}), json!({"environment": {"ANTHROPIC_BASE_URL": "https://a.test", "APP_BASE_URL": "x"}})),
        remarks(json!({}), json!({"agents": {"codex": {"args": ["-c", "openai_base_url=https://a.test"]}}})),
        remarks(library("vendor/lib"), json!({})),
        remarks(library("~/src"), json!({})),
        remarks(json!({"files": {"include": {"~/empty": "keys"}}}), json!({})),
    ];
    insta::assert_snapshot!(said.join("\n"));
    assert_eq!(lines(&diff(&library("../lib"), &json!({}))), "Narrower -../lib -> /lib/x (read-only)");
}

#[test]
fn an_entry_for_hosts_that_anyone_can_own_is_marked() {
    let is_marked = |entry: &&str| remarks(allow(&["a.test"]), allow(&[entry])).contains("anyone can own");
    let open =
        "*.com *.co.uk *.github.io *.herokuapp.com *.s3.amazonaws.com *.amazonaws.com *.ck 0.0.0.0/0 52.0.0.0/8:22";
    let own = "*.example.com *.acme.github.io github.io *.corp *.test 10.0.0.0/8 203.0.113.0/24";
    assert_eq!(open.split(' ').chain(own.split(' ')).filter(is_marked).join(" "), open);
}

#[test]
fn one_new_entry_is_found_among_ten_thousand() {
    let entries = |count| (0..count).map(|n| format!("host{n}.test:{}", 1000 + n % 10)).collect_vec();
    assert_eq!(lines(&diff(&allow(&entries(10_000)), &allow(&entries(10_001)))), "Wider +host10000.test:1000");
}

const PORTS: [u16; 3] = [22, 80, 443];

fn names() -> Vec<String> {
    let below = |parents: &[String]| {
        parents.iter().cartesian_product(["a", "b"]).map(|(it, label)| format!("{label}.{it}")).collect_vec()
    };
    let mut levels = vec![vec!["a.test".to_owned(), "aa.test".to_owned()]];
    (0..3).for_each(|depth| levels.push(below(&levels[depth])));
    levels.concat()
}

fn entry() -> impl Strategy<Value = (String, Vec<u16>)> {
    // The deepest names are in no entry, so that they tell a wildcard from the names under it.
    let name = prop::sample::select(names()[..6].to_vec());
    let range = (0..8u32, 29..=32u32)
        .prop_map(|(n, bits)| format!("{}/{bits}", Ipv4Addr::from(0x0a00_0000 | (n >> (32 - bits) << (32 - bits)))));
    let host = prop_oneof![name.clone(), name.prop_map(|it| format!("*.{it}")), range];
    (host, prop::sample::subsequence(PORTS.to_vec(), 1..=3))
}

/// The meaning of an allow-list, as plainly as it can be written.
fn permits(list: &[(String, Vec<u16>)], host: &str, port: u16) -> bool {
    list.iter().filter(|(_, ports)| ports.contains(&port)).any(|(entry, _)| {
        match (entry.parse::<ipnet::Ipv4Net>(), entry.strip_prefix('*')) {
            (Ok(range), _) => host.parse().is_ok_and(|address: Ipv4Addr| range.contains(&address)),
            (_, Some(suffix)) => host.ends_with(suffix),
            _ => host == entry,
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn wider_means_exactly_that_a_host_and_port_is_newly_allowed(
        old in prop::collection::vec(entry(), 0..14),
        kept in 0..14usize,
        added in prop::collection::vec(entry(), 0..3),
    ) {
        let new = old.iter().take(kept).cloned().chain(added).collect_vec();
        let settings = |list: &[(String, Vec<u16>)]| {
            let mut settings = allow(&list.iter().map(|(host, ports)| format!("{host}:{}", ports.iter().join(","))).collect_vec());
            settings["network"]["allowPrivateWildcards"] = json!(true);
            settings
        };
        let diff = diff(&settings(&old), &settings(&new));
        let hosts = names().into_iter().chain((0..8).map(|n| format!("10.0.0.{n}")));
        let probes = hosts.cartesian_product(PORTS).collect_vec();
        let gains = |from, to| probes.iter().find(|(host, port)| permits(to, host, *port) && !permits(from, host, *port));
        prop_assert_eq!(diff.widens(), gains(&old, &new).is_some(), "{:?}: {}", gains(&old, &new), lines(&diff));
        let narrows = diff.changes.iter().any(|change| change.effect == Effect::Narrower);
        prop_assert_eq!(narrows, gains(&new, &old).is_some(), "{}", lines(&diff));
    }
}
