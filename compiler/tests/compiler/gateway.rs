//! The allow-list, the files that enforce it, and what is said about it.

mod fields;
pub mod reference;
mod rules;
mod secrets;

use hole_compiler::bundle::Bundle;
use hole_compiler::model::egress::Change;
use hole_compiler::review::explain::explain;
use hole_compiler::value::AllowEntry;
use hole_compiler::verdict::{self, StartUp, Unreadable, Verdict};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{bundle, in_tree};

fn with_network(network: Value) -> Bundle {
    bundle(&json!({"network": network, "container": {"enabledAgents": []}}).to_string())
}

pub fn file<'a>(bundle: &'a Bundle, name: &str) -> &'a str {
    str::from_utf8(in_tree(bundle, &format!("gateway/{name}")).unwrap()).unwrap()
}

fn explained(bundle: &Bundle, question: &str) -> (bool, String) {
    let AllowEntry { host, ports } = question.parse().unwrap();
    let explanation = explain(&bundle.sandbox().egress, &host, question.contains(':').then_some(&ports));
    (explanation.allowed, explanation.to_string())
}

#[test]
fn respelling_a_list_changes_nothing_and_a_new_host_rebuilds_no_image() {
    let tidy = with_network(json!({"allow": ["a.test:22,443", "*.b.test"]}));
    let untidy = with_network(json!({"allow": ["*.B.test.:443, 80", "a.test:443", "A.test:22"]}));
    assert_eq!(tidy.digest(), untidy.digest());
    let wider = with_network(json!({"allow": ["c.test"]}));
    assert_eq!(file(&tidy, "Dockerfile"), file(&wider, "Dockerfile"));
    assert_eq!(tidy.files()["compose.yaml"], wider.files()["compose.yaml"]);

    let (minimal, more) = (bundle("{}"), bundle(r#"{"network": {"allow": ["a.test"]}}"#));
    assert!(more.files().iter().filter(|(path, bytes)| minimal.files()[*path] != **bytes).count() <= 6);
    let lines: usize = minimal.files().values().map(|bytes| bytes.split(|byte| *byte == b'\n').count() - 1).sum();
    assert!(minimal.files().len() <= 15 && lines <= 500, "{lines} lines");
}

#[test]
fn no_line_is_too_long_for_dnsmasq_and_no_resolver_is_named() {
    let long = ["x".repeat(60).as_str(); 4].join(".");
    let many_ports = (10_000..10_300).join(",");
    let mut allow: Vec<_> = (0..200).map(|number| format!("host-{number}.example.test:{}", number % 10 + 1)).collect();
    allow.extend([
        format!("{long}:{many_ports}"),
        format!("*.{long}:{many_ports}"),
        format!("a.{long}:1,{many_ports}"),
    ]);
    let bundle = with_network(json!({"allow": allow}));
    for name in ["dnsmasq-names.conf", "dnsmasq-wildcards.conf"] {
        for line in file(&bundle, name).lines() {
            assert!(line.len() <= 1000, "{name}: {line}");
            assert!(!line.starts_with("server"), "{name}: {line}");
        }
    }
}

#[test]
fn the_firewall_refuses_special_addresses_before_it_looks_at_any_name() {
    let bundle = with_network(json!({"allow": ["a.test", "*.b.test", "192.0.2.0/24"]}));
    let rules = file(&bundle, "nftables.conf");
    assert!(rules.contains("elements = { 0.0.0.0/8, 127.0.0.0/8, 169.254.0.0/16, 224.0.0.0/3 }"));
    assert!(rules.contains("elements = { 10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12, 192.168.0.0/16 }"));
    let judged = |rules: &str| {
        let chain = rules.split("chain judge {").nth(1).unwrap().split("\n  }").next().unwrap();
        let rule = |line: &str| {
            Some(format!("{} {}", line.split("daddr @").nth(1)?.split(' ').next()?, line.rsplit(' ').next()?))
        };
        chain.lines().filter_map(rule).join(", ")
    };
    assert_eq!(
        judged(rules),
        "host_alias to_host, pool deny, stand_ins to_stand_in, addresses_80_443 by_address, host deny, special deny, names_80_443 by_name, \
         private deny, wildcards_80_443 by_name"
    );
    let private = with_network(json!({"allow": ["*.b.test"], "allowPrivateWildcards": true}));
    assert_eq!(
        judged(file(&private, "nftables.conf")),
        "host_alias to_host, pool deny, stand_ins to_stand_in, host deny, special deny, wildcards_80_443 by_name"
    );
}

#[test]
fn offline_leaves_only_the_host_and_not_even_the_agents() {
    let online = bundle(r#"{"network": {"allow": ["a.test"], "hostGatewayDomains": ["host.internal:5432"]}}"#);
    let offline =
        bundle(r#"{"network": {"allow": ["a.test"], "hostGatewayDomains": ["host.internal:5432"], "offline": true}}"#);
    for host in ["a.test", "api.anthropic.com"] {
        assert!(explained(&online, host).0 && !explained(&offline, host).0);
        assert!(
            file(&online, "dnsmasq-names.conf").contains(host) && !file(&offline, "dnsmasq-names.conf").contains(host)
        );
    }
    assert!(explained(&offline, "db.host.internal:5432").0 && !explained(&offline, "host.internal:22").0);
}

#[test]
fn explain_names_the_entry_or_the_fix() {
    let bundle =
        with_network(json!({"allow": ["*.corp.test:22", "git.corp.test:443", "site.test", "10.0.0.0/8:5432"]}));
    let questions = [
        "git.corp.test",
        "git.corp.test:443",
        "git.corp.test:80",
        "corp.test:22",
        "api.site.test",
        "10.1.2.3:5432",
        "10.222.0.3:5432",
        "169.254.169.254:80",
        "127.0.0.1:5432",
    ];
    insta::assert_snapshot!(questions.map(|question| explained(&bundle, question).1).concat());
}

#[test]
fn a_live_change_gives_the_bundle_that_the_edited_settings_would() {
    let before = with_network(json!({"allow": ["a.test:22,443", "*.test:22"]}));
    let entry = |text: &str| text.parse::<AllowEntry>().unwrap();
    let remove = |text, all_ports| Change::Remove { entry: entry(text), all_ports };
    let cases = [
        (Change::Add(entry("b.test")), json!(["a.test:22,443", "*.test:22", "b.test"]), 0),
        (remove("a.test:443", false), json!(["a.test:22", "*.test:22"]), 0),
        (remove("a.test", true), json!(["*.test:22"]), 1),
    ];
    for (change, allow, still_open) in cases {
        let after = change.applied_to(&before).unwrap();
        assert_eq!(after.digest(), with_network(json!({"allow": allow})).digest());
        assert_eq!(change.undone_by(&after.sandbox().egress).len(), still_open);
    }
}

#[test]
fn ten_thousand_entries_compile() {
    let allow: Vec<_> = (0..10_000).map(|it| format!("{}h{it}.test:{}", ["", "*."][it % 2], it % 10 + 1)).collect();
    let bundle = with_network(json!({"allow": allow}));
    assert!(explained(&bundle, "a.h9999.test:10").0 && !explained(&bundle, "h9999.test:10").0);
    assert_eq!(file(&bundle, "nftables.conf").matches("goto by_name").count(), 10);
}

#[test]
fn what_an_agent_asks_for_as_it_starts_is_suggested_only_if_the_work_does_too() {
    let suggested = |later: &[(&str, &str)]| {
        let start = [("01T23:59:40", "github.com"), ("01T23:59:59", "a.test"), ("02T00:00:01", "github.com")];
        let refused = |(time, name): &(&str, &str)| {
            let time = format!("2026-03-{time}Z");
            let line = json!({"format": 1, "time": time, "verdict": "denied", "protocol": "dns", "name": name, "reason": "unlisted"});
            Verdict::parse(&line.to_string()).unwrap()
        };
        let mut start_up = StartUp::new(vec!["a.test".parse().unwrap()], vec!["github.com".parse().unwrap()]);
        let verdicts = start.iter().chain(later).map(refused).filter(|it| !start_up.explains(it)).collect_vec();
        verdict::refusals(&verdicts).iter().map(|it| format!("{} {}", it.entry, it.caution().is_some())).join(", ")
    };
    assert_eq!(suggested(&[]), "a.test false");
    assert_eq!(suggested(&[("02T00:00:05", "github.com")]), "a.test false, github.com true");
}

#[test]
fn the_summary_keeps_what_is_still_refused_and_worth_telling() {
    let verdict = |outcome: &str, mut fields: Value| {
        let lookup = fields["port"].is_null();
        fields["protocol"] = if lookup { "dns" } else { "tcp" }.into();
        (fields["format"], fields["time"], fields["verdict"]) = (1.into(), "t".into(), outcome.into());
        Verdict::parse(&fields.to_string()).unwrap()
    };
    let verdicts = [
        verdict("denied", json!({"name": "z.test", "reason": "unlisted"})),
        verdict("denied", json!({"name": "later.test", "reason": "unlisted"})),
        verdict("allowed", json!({"name": "later.test"})),
        verdict("denied", json!({"name": "later.test", "port": 22, "reason": "unlisted"})),
        verdict("denied", json!({"name": "later.test", "port": 2222, "reason": "private"})),
        verdict("denied", json!({"name": "later.test", "port": 443, "reason": "quic"})),
        verdict("denied", json!({"address": "192.0.2.1", "port": 53, "reason": "unlisted"})),
        verdict("denied", json!({"address": "169.254.169.254", "port": 80, "reason": "special"})),
        verdict("denied", json!({"name": "o1.ingest.us.sentry.io", "reason": "unlisted"})),
        verdict("denied", json!({"name": "1.2.0.192.in-addr.arpa", "reason": "unlisted"})),
        verdict("denied", json!({"name": "$(reboot)\u{1b}", "reason": "unlisted"})),
        verdict("denied", json!({"name": "z.test", "reason": "unlisted"})),
    ];
    let told = verdict::refusals(&verdicts).iter().map(|it| format!("{} {:?}", it.entry, it.obstacle)).join(", ");
    assert_eq!(told, "z.test None, later.test:22,2222 None, 192.0.2.1:53 None, 169.254.169.254:80 Some(Special)");
    assert!(!verdicts.iter().join("").contains('\u{1b}') && !verdict::dump(&verdicts).contains('\u{1b}'));
    assert_eq!(Verdict::parse(r#"{"format":2,"verdict":"other"}"#), Err(Unreadable::Newer(2)));
    assert_eq!(Verdict::parse(r#"{"format":1,"ti"#), Err(Unreadable::Damaged));
}
