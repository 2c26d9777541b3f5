//! Large settings, and too little memory or disk.

use itertools::Itertools;
use serde_json::{Map, json};

use crate::support::{Output, User};

/// Both outputs come on stdout, through a pipe, which no limit on files cuts short.
fn limited(user: &User, limit: &str, words: &str) -> Output {
    user.sh(&format!("set -o pipefail; (trap '' XFSZ; ulimit {limit}; exec hole {words}) 2>&1 | cat"))
}

#[test]
fn memory_follows_one_profile() {
    // Long names make large bundles that are quick to compile.
    let user = User::without_engine();
    let settle = |domain: &str| {
        let long = vec!["x".repeat(55); 4].join(".");
        let hosts = (0..500).map(|host| format!("h{host}.{long}.{domain}")).collect_vec();
        let profiles: Map<_, _> = (0..60).map(|profile| (format!("p{profile}"), json!({}))).collect();
        user.settings(json!({"network": {"allow": hosts}, "profiles": profiles}));
    };
    const MEMORY: &str = "-d 60000";
    settle("test");
    limited(&user, MEMORY, "compile").success();
    user.git_init();
    settle("example");
    let report = limited(&user, MEMORY, "check --base main >../report");
    assert_eq!(report.code, Some(1), "{report:?}");
    let report = user.read("../report");
    assert_eq!(report.matches(" is stale").count(), 61);
    assert!(report.contains("too long for its changes (1000)") && report.contains("is wider than in main.\n"));
}

#[test]
fn a_check_that_has_failed_does_not_compile_a_thousand_more_bundles() {
    let user = User::without_engine();
    user.write("large.sh", "#\n".repeat(1 << 20));
    let profiles: Map<_, _> = (0..1000).map(|profile| (format!("p{profile}"), json!({}))).collect();
    user.settings(json!({"hooks": {"prestart": [{"script": "large.sh"}]}, "profiles": profiles}));
    let report = user.hole("check").code(1).stdout_has("run hole compile").stdout;
    assert_eq!([" is missing", " is not checked"].map(|it| report.matches(it).count()), [16, 985]);
}

#[test]
fn many_ports_of_a_wildcard_are_not_repeated_for_the_names_under_it() {
    let user = User::without_engine();
    let names = (0..300).flat_map(|it| [format!("n{it}.big.test"), format!("*.w{it}.big.test:{}", 61_000 + it)]);
    let wildcard = format!("*.big.test:{}", (1..=60_000).join(","));
    user.settings(json!({"network": {"allow": names.chain([wildcard]).collect_vec()}}));
    user.hole("compile").success();
    assert!(user.read(".hole/bundle/gateway/nftables.conf").len() < 2 << 20);

    let (rules, routes) =
        (user.read(".hole/bundle/gateway/nftables.conf"), user.read(".hole/bundle/gateway/dnsmasq-wildcards.conf"));
    let sets = routes.lines().find_map(|line| line.strip_prefix("nftset=/w7.big.test/")).unwrap();
    let opens = |port: &str| {
        let sets = sets.split(',').map(|set| format!("@{} ", set.rsplit('#').next().unwrap()));
        sets.flat_map(|set| rules.lines().filter(move |rule| rule.contains(&set))).any(|rule| rule.contains(port))
    };
    assert_eq!([" 59999,", " 61007 ", " 61008"].map(opens), [true, true, false]);
}

#[test]
fn a_compile_that_cannot_write_one_bundle_changes_none() {
    let user = User::without_engine();
    user.settings(json!({"profiles": {"gone": {}, "large": {}}}));
    user.hole("compile").success();
    user.git_init();
    let large = json!({"environment": {"TEXT": "x".repeat(100_000)}});
    user.settings(json!({"dependencies": ["make"], "profiles": {"large": large}}));
    limited(&user, "-f 90", "compile").code(2).stdout_has("bundle.large").stdout_has("no bundle was changed");
    user.sh("git status --porcelain").stdout_is("M .hole/settings.json");
    user.hole("compile").success();
}

#[test]
fn a_migration_that_cannot_write_says_how_far_it_came() {
    let user = User::without_engine();
    let old = r#"{"network": {"domainWhitelist": ["a.test"]}}"#;
    user.settings(old);
    user.global_settings(format!("// {}\n{old}", "x".repeat(100_000)));
    limited(&user, "-f 0", "migrate").code(2).stdout_has("nothing was migrated");
    assert_eq!(user.read(".hole/settings.json"), old);
    limited(&user, "-f 90", "migrate").code(2).stdout_has(".hole/settings.json is migrated, and");
    assert_ne!(user.read(".hole/settings.json"), old);
    user.hole("migrate").success().stderr_has("Migrated");
}
