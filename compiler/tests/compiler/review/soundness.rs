//! "Not wider" is true: what the second sandbox's own rules permit, the first's did too.

mod enforced;

use std::collections::BTreeSet;

use hole_compiler::bundle::Bundle;
use hole_compiler::model::Policy;
use hole_compiler::review::diff::Diff;
use hole_compiler::review::statement::Kind;
use hole_compiler::settings::{Selection, Workspace};
use itertools::{Itertools, iproduct};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use super::policy::{breaches, read};
use crate::settings::{EVERY_KEY, compile_with_files};
use crate::support::resolve;
use enforced::Gateway;

/// One value of the project's settings, of the user's own (under `own`), or a flag (under `flag`).
type Piece = Value;

fn nested(path: &str, value: Value) -> Piece {
    path.rsplit(' ').fold(value, |inner, key| json!({key: inner}))
}

fn each(path: &str, values: &str) -> Vec<Piece> {
    values.split('|').map(|value| nested(path, json!([value]))).collect()
}

fn in_both_layers(pieces: Vec<Piece>) -> Vec<Piece> {
    pieces.into_iter().flat_map(|piece| [json!({"own": piece}), piece]).collect()
}

/// Each key of the settings, whenever it is added, and each flag that has none.
fn every_key() -> Vec<Piece> {
    let settings: Value = serde_json::from_str(EVERY_KEY).unwrap();
    let sections =
        settings.as_object().unwrap().iter().filter(|(key, _)| !["$schema", "profiles"].contains(&key.as_str()));
    let keys = sections.flat_map(|(section, value)| match value.as_object() {
        Some(keys) => keys.iter().map(|(key, value)| json!({section: {key: value}})).collect(),
        None => vec![json!({section: value})],
    });
    let flags = ["unrestricted", "direct", "clone", "changes", "scratch"].map(|flag| json!({"flag": [flag]}));
    let others = [json!({"container": {"memoryLimit": "1g"}}), json!({"container": {"image": "a.test/b:1"}})];
    keys.chain(flags).chain(others).collect()
}

fn hosts() -> Vec<Piece> {
    let names = "a.test|b.a.test|b.a.test:22|*.a.test|*.a.test:22,443|*.b.a.test|*.test:443";
    let addresses = "10.0.0.0/8|10.0.0.0/9:22,443|10.128.0.0/9:22,443|10.0.0.1|203.0.113.0/24:22,443|0.0.0.0/0:443";
    [
        each("network allow", names),
        each("network allow", addresses),
        each("network deny", "a.test|b.a.test:22|b.a.test:443|*.a.test|*.test:22|10.0.0.0/8|10.0.0.1:443|203.0.113.1"),
        each("network hostGatewayDomains", "a.test:22|b.a.test:22|b.a.test:443|host.test:22"),
        ["10.0.0.0/16", "10.222.0.0/15", "172.16.0.0/16"].map(|pool| nested("network subnetPool", json!(pool))).into(),
        ["offline", "allowPrivateWildcards"].map(|key| json!({"network": {key: true}})).into(),
        vec![json!({"flag": ["unrestricted"]})],
    ]
    .concat()
}

fn builds() -> Vec<Piece> {
    let lists = each("build allow", "a.test|b.a.test:22|b.a.test|*.a.test|*.test:443|10.0.0.0/8|10.0.0.1:22");
    [in_both_layers(lists.clone()), lists, hosts()].concat()
}

fn requests() -> Vec<Piece> {
    let patterns =
        "GET /**|* /**|POST /**|GET /x/**|GET /x|GET /x/*|* /x/y|WEBSOCKET /**|GET /**/y|GET /x%2fy|GET /r/HEAD";
    let limits = ["b.a.test", "*.a.test"].map(|host| each(&format!("network requests {host}"), patterns));
    let git = ["r", "s"].map(|name| {
        let path = format!("git repositories b.a.test/{name}");
        [each(&format!("{path} push"), "main|agent/*|agent/x*|*|*/x"), vec![nested(&path, json!({}))]].concat()
    });
    in_both_layers([limits.concat(), git.concat(), git.concat()].concat())
}

fn files() -> Vec<Piece> {
    let patterns = "a|b|a/b|a/*|a/**|*/b|**/b|**/a/b|*|.git/config|**/config|.git|.envrc|**/.envrc|/a/b|[a]|a/b/c";
    let guards = ["exclude", "protect", "hold", "unprotect"].map(|key| each(&format!("files {key}"), patterns));
    let mounts = iproduct!(["node_modules/lib", "../lib", "~/lib"], ["/lib/one", "/lib/two"], [false, true]);
    let mounts =
        mounts.map(|(source, path, readwrite)| json!({"libraries": {source: {"path": path, "readwrite": readwrite}}}));
    let flags = ["direct", "clone", "changes", "scratch"].map(|flag| json!({"flag": [flag]}));
    [in_both_layers(guards.concat()), mounts.clone().chain(mounts).collect(), flags.into()].concat()
}

fn merge(into: &mut Value, piece: &Value) {
    match (into, piece) {
        (Value::Object(into), Value::Object(piece)) => {
            piece.iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(into), Value::Array(piece)) => {
            into.extend(piece.iter().filter(|it| !into.contains(it)).cloned().collect_vec())
        }
        (into, piece) => *into = piece.clone(),
    }
}

fn joined(pieces: &[Piece]) -> Value {
    let mut all = json!({"container": {"enabledAgents": []}});
    pieces.iter().for_each(|piece| merge(&mut all, piece));
    all
}

/// `None` for settings that contradict themselves.
fn compile(mut all: Value) -> Option<Bundle> {
    let [own, flags] = ["own", "flag"].map(|key| all.as_object_mut().unwrap().remove(key));
    let has = |flag: &str| flags.as_ref().is_some_and(|it| it.as_array().unwrap().contains(&json!(flag)));
    let mut selection = Selection::default();
    let run = &mut selection.overrides.run;
    (run.unrestricted, run.direct) = (has("unrestricted"), has("direct"));
    if has("clone") || has("changes") {
        run.workspace = Workspace::Clone { url: None, branch: None, with_changes: has("changes") };
    } else if has("scratch") {
        run.workspace = Workspace::Scratch;
    }
    compile_with_files(resolve(&own.unwrap_or(json!({})).to_string(), &all.to_string(), &selection).ok()?).ok()
}

/// The policy whose ceiling is these settings, with every section named. `None` if no file can say them.
fn as_ceiling(settings: &Value) -> Option<Policy> {
    let mut at_most = json!({"files": {}, "libraries": {}, "git": {}, "network": {}, "dependencies": [], "build": {},
        "environment": {}, "secrets": {}, "agents": {}, "hooks": {}});
    merge(&mut at_most, settings);
    read(&json!({"atMost": at_most}).to_string()).ok()
}

/// What only the ceiling's pool or host names close, or its libraries' own settings hide, the policy's author has permitted.
fn is_for_a_policy(gained: &str, old: &Bundle, new: &Bundle) -> bool {
    let [old, new] = [old, new].map(Bundle::sandbox);
    match gained.split(' ').next() {
        Some("reach" | "build") => {
            old.egress.pool == new.egress.pool && old.egress.matcher.host.keys().eq(new.egress.matcher.host.keys())
        }
        Some("read" | "change") => old.mounts.libraries.keys().eq(new.mounts.libraries.keys()),
        _ => true,
    }
}

type Permitted = fn(&Bundle) -> Option<BTreeSet<String>>;

/// Compares random settings with some that differ in a piece or two, both ways.
fn hold(cases: u32, fixed: Piece, pieces: Vec<Piece>, most: usize, permitted: Permitted) {
    let piece = || prop_oneof![9 => select(pieces.clone()), 1 => select(every_key())];
    let differences = prop::collection::vec(prop::collection::vec(piece(), 0..3), 4);
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() };
    let config = proptest::test_runner::contextualize_config(config);
    let gains_checked = std::cell::Cell::new(0);
    let property = |(shared, differences): (Vec<Piece>, Vec<Vec<Piece>>)| {
        let sides = differences.iter().filter_map(|own| {
            let settings = joined(&[std::slice::from_ref(&fixed), &shared, own].concat());
            let bundle = compile(settings.clone())?;
            Some((as_ceiling(&settings), settings, permitted(&bundle)?, bundle))
        });
        let sides = sides.collect_vec();
        for ((ceiling, from, was, old), (_, to, is, new)) in iproduct!(&sides, &sides) {
            let (diff, gained) = (Diff::between(old, new), is.difference(was).next());
            gains_checked.set(gains_checked.get() + u32::from(gained.is_some()));
            prop_assert!(diff.widens() || gained.is_none(), "{from}\nto {to}\nis not wider, but permits {gained:?}");
            // A policy leaves out some of what is wider. The rest must hold as well.
            if let (Some(ceiling), Some(gained)) =
                (ceiling, is.difference(was).find(|it| is_for_a_policy(it, old, new)))
            {
                let is_refused = !breaches(std::slice::from_ref(ceiling), new.sandbox()).is_empty();
                prop_assert!(is_refused, "{to}\nis within {from}\nbut permits {gained:?}");
            }
            for probe in diff.changes.iter().filter_map(|change| change.probe.as_ref()) {
                let passes = [old, new].map(|bundle| Gateway::of(bundle).passes(probe));
                prop_assert_eq!(passes, [false, true], "{}\nto {}\nhas the example {}", from, to, probe);
            }
            let is_network = |kind| (Kind::Unrestricted..=Kind::Repositories).contains(&kind);
            prop_assert!(diff.wider().all(|it| it.example.is_some() || !is_network(it.statement().kind)));
            // What only the overlap of several rules for one host lets through is not always found.
            let has_one_rule = new.sandbox().egress.limits.values().flatten().count() < 2;
            if has_one_rule && gained.is_some_and(|it| it.starts_with("reach ")) {
                let has_example = diff.changes.iter().any(|change| change.probe.is_some());
                prop_assert!(has_example, "{from}\nto {to}\nhas no example, but permits {gained:?}");
            }
        }
        Ok(())
    };
    TestRunner::new(config).run(&(prop::collection::vec(piece(), 0..most), differences), property).unwrap_or_else(
        |failure| {
            let proptest::test_runner::TestError::Fail(why, _) = failure else { panic!("{failure}") };
            panic!("{why}")
        },
    );
    assert!(gains_checked.get() > cases, "too few pairs differ in what they permit");
}

#[test]
fn for_hosts_addresses_and_ports() {
    hold(120, json!({}), hosts(), 7, |bundle| Some(enforced::connections(bundle)));
}

#[test]
fn for_what_a_build_reaches() {
    hold(60, json!({}), builds(), 7, |bundle| Some(enforced::of_the_build(bundle)));
}

#[test]
fn for_requests_and_pushes() {
    hold(120, json!({"network": {"allow": ["*.a.test:22,443"]}}), requests(), 5, |bundle| {
        Some(enforced::requests(bundle))
    });
}

#[test]
fn for_paths() {
    hold(40, json!({}), files(), 3, enforced::paths);
}

#[test]
fn for_every_key() {
    hold(30, json!({}), every_key(), 12, |bundle| {
        let all = [
            enforced::paths(bundle)?,
            enforced::connections(bundle),
            enforced::requests(bundle),
            enforced::of_the_build(bundle),
            enforced::powers(bundle),
        ];
        Some(all.into_iter().flatten().collect())
    });
}
