//! None of these measures time: at these sizes, work that grew faster than the input would not end.

use hole_compiler::diagnostic::Scope;
use hole_compiler::settings::{SettingsFile, limits};
use serde_json::{Map, Value, json};

use super::errors;
use crate::support::{bundle, resolve, with_profile};

fn allowing(count: usize, entry: fn(usize) -> String) -> String {
    json!({"network": {"allow": (0..count).map(entry).collect::<Vec<_>>()}}).to_string()
}

/// Two profiles on each level, and each extends both of the level below.
fn diamonds(levels: usize) -> String {
    let profile = |(level, side): (usize, &str)| {
        let below = level.checked_sub(1).map_or(vec![], |below| vec![format!("l{below}"), format!("r{below}")]);
        (format!("{side}{level}"), json!({"extends": below, "agents": {"claude": {"args": [side]}}}))
    };
    let profiles: Map<String, Value> =
        (0..levels).flat_map(|level| [(level, "l"), (level, "r")]).map(profile).collect();
    json!({"profiles": profiles}).to_string()
}

#[test]
fn ten_thousand_entries_on_one_line_compile() {
    let bundle = bundle(&allowing(10_000, |n| format!("host{n}.example.com")));
    assert!(bundle.files().values().any(|bytes| String::from_utf8_lossy(bytes).contains("host9999.example.com")));
}

#[test]
fn thousands_of_errors_on_one_line_give_a_short_report() {
    let found = errors(&allowing(20_000, |n| format!("https://host{n}.example.com/")));
    let shown = found.to_string();
    assert_eq!(found.len(), 20_000);
    assert!(shown.len() < 100_000 && shown.ends_with("… and 19900 more"), "{} bytes", shown.len());
    assert!(errors(&json!({"x".repeat(1 << 20): 1}).to_string()).to_string().len() < 5_000);
}

#[test]
fn a_diamond_applies_each_profile_once() {
    let levels = limits::PROFILE_DEPTH;
    let config = resolve("", &diamonds(levels), &with_profile(&format!("l{}", levels - 1))).unwrap();
    assert_eq!(config.agents["claude"].args.len(), 2 * levels - 1);
}

#[test]
fn input_past_a_limit_is_refused_with_the_limit() {
    let large = SettingsFile::new(Scope::Project, "settings.json", &vec![b' '; limits::FILE_SIZE + 1]);
    assert!(large.unwrap_err().to_string().contains("4 MiB"));
    for (text, limit) in [
        (allowing(limits::ENTRIES + 1, |_| "a".into()), "the limit is 50000"),
        (diamonds(limits::PROFILE_DEPTH + 1), "the limit of 100"),
        (diamonds(limits::PROFILES), "the limit is 1000"),
        ("[".repeat(100_000), "512 levels"),
        ("{\"a\":".repeat(100_000), "512 levels"),
    ] {
        let found = errors(&text);
        assert!(found.len() == 1 && found.to_string().contains(limit), "{found}");
    }
}
