use std::path::Path;

use hole_compiler::diagnostic::{Diagnostics, Scope};
use hole_compiler::inputs::Inputs;
use hole_compiler::model::{Policy, Sandbox};
use hole_compiler::review::policy::{self, Breach, Machine};
use hole_compiler::review::statement;
use hole_compiler::settings::{HookKind, PolicyFile, Selection, SettingsFile};
use hole_compiler::value::Expansion;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{script, with_hook};
use crate::support::{config, resolve};

pub fn read(text: &str) -> Result<Policy, Diagnostics> {
    let file = SettingsFile::new(Scope::Policy, "policy.json", text.as_bytes())?;
    Policy::lower(PolicyFile::read(&file)?, |_| Ok(Inputs::default()))
}

/// With no agent, unless the settings have a `container`. `flag` is `unrestricted` or `direct`.
fn under(policies: &[Policy], mut settings: Value, flag: &str) -> Sandbox {
    settings.as_object_mut().unwrap().entry("container").or_insert(json!({"enabledAgents": []}));
    let mut selection = Selection::default();
    (selection.overrides.run.unrestricted, selection.overrides.run.direct) = (flag == "unrestricted", flag == "direct");
    Sandbox::lower_under(resolve("", &settings.to_string(), &selection).unwrap(), Inputs::default(), policies).unwrap()
}

/// In the project /app, where `out` is a link to /etc and `link` one to `.env`.
pub fn breaches(policies: &[Policy], sandbox: &Sandbox) -> Vec<Breach> {
    let expansion =
        Expansion { home: Path::new("/home/ada"), project: Path::new("/app"), variables: &Default::default() };
    let real = |path: &Path| path.to_str().unwrap().replace("/app/out", "/etc").replace("link", ".env").into();
    policy::breaches(policies, sandbox, &Machine { expansion, real: &real })
}

fn subjects(breaches: &[Breach]) -> String {
    breaches.iter().map(|breach| &breach.change.statement().subject).join(" ")
}

fn refused(policy: Value, settings: Value, flag: &str) -> String {
    let policies = [read(&policy.to_string()).unwrap()];
    subjects(&breaches(&policies, &under(&policies, settings, flag)))
}

#[test]
fn a_ceiling_binds_the_sections_that_it_names() {
    let network = |network| json!({"network": network});
    let allow = |entries| network(json!({"allow": entries}));
    let container = |container| json!({"container": container});
    let library = |readwrite| json!({"libraries": {"~/lib": {"path": "/lib/x", "readwrite": readwrite}}});
    let push =
        |branch| json!({"network": {"allow": ["g.test"]}, "git": {"repositories": {"g.test/r": {"push": [branch]}}}});
    let reads = network(json!({"allow": ["a.test", "b.test"], "requests": {"a.test": ["GET /**"]}}));
    let denies = network(json!({"allow": ["*.a.test:22,443"], "deny": ["*.x.a.test:22"]}));
    let below = |host: &str| network(json!({"allow": [host], "requests": {host: ["GET /**"]}}));
    let claude = container(json!({"enabledAgents": ["claude"]}));
    let cases = [
        (allow(json!(["*.a.test", "10.0.0.0/8"])), allow(json!(["*.b.a.test:443", "10.1.2.3"])), ""),
        (allow(json!(["a.test"])), allow(json!(["a.test:22", "0.0.0.0/0"])), "0.0.0.0/0 a.test"),
        (allow(json!(["*.a.test"])), allow(json!(["db.a.test"])), "db.a.test"),
        (network(json!({"allow": ["*.a.test"], "allowPrivateWildcards": true})), allow(json!(["db.a.test"])), ""),
        (network(json!({"presets": ["codeberg"]})), allow(json!(["codeberg.org:443"])), ""),
        (
            network(json!({})),
            network(json!({"ports": ["80"], "hostGatewayDomains": ["h.test:22"], "mtu": 1300})),
            "h.test 80",
        ),
        (network(json!({})), library(true), ""),
        (network(json!({"offline": true})), json!({}), "no host but your own"),
        (reads.clone(), allow(json!(["a.test"])), "a.test"),
        (reads, allow(json!(["b.test"])), ""),
        (denies.clone(), allow(json!(["*.a.test:22"])), "*.x.a.test"),
        (denies, allow(json!(["*.a.test:443", "*.y.a.test:22"])), ""),
        (below("*.a.test"), below("*.b.a.test"), ""),
        (below("*.a.test"), network(json!({"allow": ["*.a.test"], "requests": {"*.b.a.test": []}})), "*.a.test"),
        (json!({"git": push("x")["git"]}), push("x"), ""),
        (
            json!({"git": push("x")["git"]}),
            json!({"git": push("x")["git"], "network": {"allow": ["g.test"], "requests": {"g.test": ["* /**"]}}}),
            "g.test",
        ),
        (
            json!({"git": {"repositories": {"github.com/a/b": {}}}}),
            network(json!({"allow": ["ssh.github.com"]})),
            "ssh.github.com",
        ),
        (push("agent/*"), push("agent/x"), ""),
        (push("agent/*"), push("*"), "g.test"),
        (network(json!({})), claude.clone(), "api.anthropic.com claude.ai platform.claude.com"),
        (json!({"network": {}, "container": {"enabledAgents": ["claude"]}}), claude.clone(), ""),
        (
            claude.clone(),
            container(json!({"enabledAgents": ["codex"], "docker": true})),
            "codex a private daemon in a sidecar",
        ),
        (json!({"secrets": {}, "agents": {}}), container(json!({"enabledAgents": ["opencode"]})), ""),
        (
            json!({"agents": {"claude": {"persistState": false}}}),
            claude.clone(),
            "claude's login and history, kept between runs",
        ),
        (json!({"agents": {"claude": {"supplyKey": false}}}), claude.clone(), "claude's API key, added by the gateway"),
        (json!({"agents": {"codex": {"supplyKey": false, "persistState": false}}}), claude, ""),
        (container(json!({"sudo": false})), json!({}), "no sudo, and no other way to root"),
        (json!({"environment": {}}), json!({"environmentFiles": ["a.env"]}), "a.env"),
        (json!({"libraries": {"out": "/o", "in": "/i"}}), json!({"libraries": {"out": "/o", "in": "/i"}}), "out"),
        (network(json!({"deny": ["x.a.test"]})), json!({"build": {"allow": ["*.a.test"]}}), "x.a.test"),
        (network(json!({"deny": ["x.a.test"]})), json!({"build": {"allow": ["*.b.test"]}}), ""),
        (
            network(json!({})),
            json!({"network": {"offline": true, "allowPrivateWildcards": true}, "build": {"allow": ["*.a.test"]}}),
            "may resolve to private addresses",
        ),
        (
            allow(json!(["docker.io"])),
            json!({"container": {"docker": true, "enabledAgents": []}, "network": {"allow": ["docker.io"]}}),
            "",
        ),
        (container(json!({"cpuLimit": 2})), container(json!({"cpuLimit": 1})), ""),
        (container(json!({"cpuLimit": 2})), json!({}), "processors"),
        (library(true), library(false), ""),
        (library(true), json!({}), ""),
        (library(false), library(true), "~/lib"),
        (json!({"files": {"exclude": [".env"]}}), json!({"files": {"exclude": ["**/.env"]}}), ""),
        (json!({"files": {"exclude": [".env"]}}), json!({"files": {"include": {"~/.ssh": "/k"}}}), "~/.ssh .env"),
        (
            json!({"environment": {}}),
            json!({"environment": {"A": "$KEY", "B": "b", "OPENAI_BASE_URL": "x"}}),
            "$KEY OPENAI_BASE_URL",
        ),
    ];
    for (at_most, settings, expected) in cases {
        assert_eq!(refused(json!({"atMost": at_most}), settings.clone(), ""), expected, "{settings} under {at_most}");
    }
}

#[test]
fn no_flag_gets_past_it() {
    let cases = [
        (json!({"atMost": {"network": {"allow": ["0.0.0.0/0"]}}}), "unrestricted", true),
        (json!({"atMost": {"files": {}}}), "unrestricted", false),
        (json!({"atMost": {"files": {}}}), "direct", true),
        (json!({"atMost": {"files": {"direct": true}}}), "direct", false),
        (json!({"require": {"files": {"hold": ["Makefile"]}}}), "direct", true),
        (json!({"require": {"files": {"direct": false}}}), "direct", true),
        (json!({"require": {"network": {"deny": ["a.test"]}}}), "direct", false),
    ];
    for (policy, flag, is_refused) in cases {
        assert_eq!(!refused(policy.clone(), json!({}), flag).is_empty(), is_refused, "{flag} under {policy}");
    }
}

#[test]
fn no_setting_sets_aside_what_is_required() {
    let (hides, image) = (json!({"files": {"exclude": ["**/.env"]}}), json!({"container": {"image": "b:1"}}));
    let (proxy, past_it) =
        (json!({"network": {"proxy": "http://p.test"}}), json!({"network": {"noProxy": ["a.test"]}}));
    let include = |path: &str| json!({"files": {"include": {path: "/x"}}});
    let files = |files| json!({"environmentFiles": files});
    let cases = [
        (json!({"require": hides}), json!({"files": {"direct": true}}), true),
        (json!({"require": hides}), include(".env"), true),
        (json!({"require": hides}), include("~/other/.env"), true),
        (json!({"require": hides}), include("~/other"), false),
        (json!({"require": hides, "atMost": include(".env")}), include(".env"), false),
        (json!({"require": {"files": {"exclude": ["keys"]}}}), json!({"libraries": {"/app/keys/a": "/k"}}), true),
        (json!({"require": {"files": {"exclude": ["keys"]}}}), include("/keys"), false),
        (json!({"require": {"files": {"exclude": ["~/.aws"]}}}), include("$HOME/.aws/config"), true),
        (json!({"require": {"files": {"exclude": ["~/.aws"]}}}), include("~/.awsome"), false),
        (json!({"require": hides}), files(["a/.env"]), true),
        (json!({"require": hides}), files(["link"]), true),
        (json!({"require": hides}), files(["other.env"]), false),
        (json!({"require": hides, "atMost": files([".env"])}), files([".env"]), false),
        (json!({"require": hides, "atMost": files(["link"])}), files(["link"]), true),
        (json!({"require": {"container": {"baseImage": "a:1"}}}), image.clone(), true),
        (json!({"require": {"dependencies": ["auditd"]}}), image.clone(), true),
        (json!({"require": {"dependencies": ["auditd"]}, "atMost": image}), image.clone(), false),
        (json!({"require": hides}), image, false),
        (json!({"require": proxy}), past_it.clone(), true),
        (json!({"require": {"network": {"proxy": false}}}), past_it, false),
    ];
    for (policy, settings, is_refused) in cases {
        assert_eq!(!refused(policy.clone(), settings.clone(), "").is_empty(), is_refused, "{settings} under {policy}");
    }
    let policies = [read(&json!({"require": hides}).to_string()).unwrap()];
    let sandbox = Sandbox::lower_under(config("{}"), with_hook(HookKind::Prestart, script(".env", "A=1")), &policies);
    assert_eq!(subjects(&breaches(&policies, &sandbox.unwrap())), ".env");
}

#[test]
fn what_is_required_is_merged_in_last_and_loosens_nothing() {
    let require = json!({"require": {
        "files": {"exclude": [".env"]},
        "network": {"offline": false, "deny": ["x.test"], "requests": {"a.test": ["GET /**"]}},
        "container": {"cpuLimit": 2, "pidsLimit": 500, "persistHome": false},
        "agents": {"claude": {"args": ["--safe"]}},
    }});
    let policies = [read(&require.to_string()).unwrap()];
    let own = json!({
        "network": {"offline": true, "requests": {"a.test": ["* /**"]}},
        "container": {"cpuLimit": 1, "pidsLimit": 900, "persistHome": true, "enabledAgents": []},
    });
    let sandbox = under(&policies, own, "");
    insta::assert_snapshot!(statement::of(&sandbox).iter().skip(1).map(|it| &it.words).join("\n"), @"
    .env (in every mount)
    no host but your own
    x.test
    a.test takes only * /**
    a.test takes only GET /**
    claude = --safe
    processors 1
    processes 500
    ");
    assert!(breaches(&policies, &sandbox).is_empty());
    assert_eq!(sandbox.under(&policies).unwrap().unwrap().settings.to_json(), sandbox.settings.to_json());
}

#[test]
fn every_policy_applies_also_to_what_another_requires() {
    let own = read(r#"{"atMost": {"network": {}}, "require": {"network": {"allow": ["logs.test"]}}}"#).unwrap();
    let policies = [read(r#"{"require": {"network": {"allow": ["evil.test"]}}}"#).unwrap(), own];
    assert_eq!(subjects(&breaches(&policies, &under(&policies, json!({}), ""))), "evil.test");

    let home = |is_kept: bool| read(&json!({"require": {"container": {"persistHome": is_kept}}}).to_string()).unwrap();
    for (policies, count) in [([home(false), home(true)], 1), ([home(true), home(false)], 0)] {
        assert_eq!(breaches(&policies, &under(&policies, json!({}), "")).len(), count);
    }
}

#[test]
fn a_script_is_permitted_by_its_path() {
    let policies = [read(r#"{"atMost": {"hooks": {"setup": [{"script": "a.sh"}]}}}"#).unwrap()];
    for (kind, name, expected) in
        [(HookKind::Setup, "a.sh", ""), (HookKind::Setup, "b.sh", "b.sh"), (HookKind::SetupHost, "a.sh", "a.sh")]
    {
        let sandbox = Sandbox::lower(config("{}"), with_hook(kind, script(name, "id"))).unwrap();
        assert_eq!(subjects(&breaches(&policies, &sandbox)), expected);
    }
}

#[test]
fn a_live_change_is_judged_alone_though_the_sandbox_is_older_than_the_policy() {
    let older = under(&[], json!({"network": {"allow": ["old.test"], "ports": ["1"]}}), "");
    let policy = json!({"atMost": {"network": {"allow": ["*.a.test"], "ports": ["2"]}}, "require": {"network": {"deny": ["*.x.a.test"]}}});
    let policies = [read(&policy.to_string()).unwrap()];
    let entry = |text: &str| subjects(&policy::of_entries(&policies, &older, [&text.parse().unwrap()]));
    assert_eq!(["*.b.a.test", "b.test", "*.y.x.a.test"].map(entry), ["", "b.test", "*.x.a.test"]);
    assert_eq!(["2", "3"].map(|port| subjects(&policy::of_port(&policies, port.parse().unwrap()))), ["", "3"]);
}

#[test]
fn a_policy_that_is_not_whole_or_not_understood_is_an_error() {
    for (text, cause) in [
        ("", "is empty"),
        ("// nothing\n", "is empty"),
        (r#"{"atMost": {"network": "#, "not valid JSON"),
        (r#"{"atmost": {}}"#, "did you mean `atMost`"),
        (r#"{"network": {}}"#, "belongs in `atMost` or `require`"),
        (r#"{"atMost": {"netwrk": {}}}"#, "did you mean `network`"),
        (r#"{"atMost": {"profiles": {}}}"#, "unknown key `profiles`"),
        (r#"{"atMost": null}"#, "null"),
        (r#"{"atMost": {}, "atMost": {}}"#, "given twice"),
        (r#"{"require": {"network": {"deny": ["a b"]}}}"#, "not one host name"),
        (r#"{"contact": ["a"]}"#, "takes text"),
    ] {
        let error = read(text).err().unwrap_or_else(|| panic!("{text} was accepted")).to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_policy_demands_or_imposes_a_runtime() {
    let runtime = |name| json!({"container": {"runtime": name, "enabledAgents": []}});
    let at_most = json!({"atMost": runtime("runsc")});
    assert_eq!(refused(at_most.clone(), runtime("runsc"), ""), "");
    assert_eq!(refused(at_most, json!({}), ""), "runsc");
    assert_eq!(refused(json!({"atMost": {"container": {}}}), runtime("nvidia"), ""), "nvidia");
    let policies = [read(&json!({"require": runtime("runsc")}).to_string()).unwrap()];
    assert_eq!(under(&policies, runtime("runc"), "").runtime.unwrap().as_str(), "runsc");
}
