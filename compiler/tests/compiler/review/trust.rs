use std::collections::BTreeMap;
use std::path::Path;

use hole_compiler::diagnostic::{Origin, Scope};
use hole_compiler::inputs::{Inputs, Script};
use hole_compiler::model::Sandbox;
use hole_compiler::review::trust::{Located, Paths, Record, Request};
use hole_compiler::settings::{self, HookKind, Selection};
use hole_compiler::value::Expansion;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{script, with_hook};
use crate::support::{global_file, resolve, with_profile};

/// One run of the project in /project.
#[derive(Default)]
struct Run {
    global: Option<Value>,
    project: Option<Value>,
    selection: Selection,
    inputs: Inputs,
    personal_inputs: Inputs,
    reads: Vec<Located>,
    mounts: Vec<Located>,
}

impl Run {
    fn of(project: Value) -> Self {
        Self { project: Some(project), ..Self::default() }
    }

    fn request(&self) -> Request {
        let [global, project] =
            [&self.global, &self.project].map(|it| it.as_ref().map(Value::to_string).unwrap_or_default());
        let config = resolve(&global, &project, &self.selection).unwrap();
        let bundle = hole_compiler::compile(config, self.inputs.clone()).unwrap();
        let personal = settings::resolve_personal(None, Some(&global_file(&global)), &self.selection).unwrap();
        let expansion =
            Expansion { home: Path::new("/home/me"), project: Path::new("/project"), variables: &BTreeMap::new() };
        let paths = Paths { expansion, reads: &self.reads, mounts: &self.mounts };
        let profile = self.selection.profile.as_ref().map(ToString::to_string);
        Request::new(
            bundle.sandbox(),
            &Sandbox::lower(personal, self.personal_inputs.clone()).unwrap(),
            profile,
            &paths,
        )
    }

    /// What the user is asked; they say yes.
    fn asks(&self, record: &mut Record) -> String {
        let request = self.request();
        let review = record.review(&request);
        record.accept(&request);
        assert!(record.review(&request).is_empty(), "a yes is remembered");
        let dropped = review.dropped.iter().map(|guard| format!("without {}", guard.words));
        review.asks.iter().map(|ask| ask.statement.words.clone()).chain(dropped).join("; ")
    }

    fn first_asks(&self) -> String {
        self.asks(&mut Record::default())
    }
}

fn located(named: &str, real: &str) -> Vec<Located> {
    vec![Located { named: named.into(), real: real.into(), origin: Origin::new(Scope::Global, "settings.json", 1) }]
}

#[test]
fn what_leaves_the_sandbox_is_asked_of_a_project_and_never_of_the_user() {
    let cases = [
        (json!({"files": {"include": {"~/.ssh": "~/.ssh"}}}), "~/.ssh -> ~/.ssh (read-write)"),
        (json!({"files": {"direct": true}}), "plain mounts"),
        (json!({"files": {"unprotect": [".git/hooks"]}}), ".git/hooks"),
        (json!({"libraries": {"../lib": "/lib/x"}}), "../lib -> /lib/x (read-only)"),
        (json!({"git": {"worktreeLinks": "rw"}}), "writing to those checkouts"),
        (json!({"git": {"worktreeLinks": "ro", "worktreePool": true}}), "PROJECT-worktrees"),
        (json!({"network": {"allow": ["a.test:22"]}}), "a.test:22"),
        (json!({"network": {"hostGatewayDomains": ["host.internal:5432"]}}), "host.internal:5432"),
        (json!({"network": {"allowPrivateWildcards": true}}), "private addresses"),
        (json!({"network": {"ports": ["8080"]}}), "8080"),
        (json!({"dependencies": ["make"]}), "make"),
        (json!({"container": {"docker": true}}), "daemon"),
        (json!({"container": {"baseImage": "images.test/base:1"}}), "images.test/base:1"),
        (json!({"container": {"image": "images.test/agent:1"}}), "images.test/agent:1"),
        (json!({"container": {"stacks": ["go"]}}), "go"),
        (json!({"container": {"persistHome": true}}), "kept between"),
        (json!({"environmentFiles": ["~/.aws/keys.env"]}), "~/.aws/keys.env"),
        (json!({"container": {"enabledAgents": ["aider"]}}), "aider"),
        (json!({"environment": {"A": "x${AWS_SECRET_ACCESS_KEY}"}}), "$AWS_SECRET_ACCESS_KEY"),
        (json!({"agents": {"claude": {"args": ["$TOKEN"]}}}), "$TOKEN"),
        (
            json!({"secrets": {"TOKEN": {"hosts": ["api.anthropic.com"], "header": "X-Key"}}}),
            "$TOKEN to api.anthropic.com",
        ),
    ];
    for (settings, expected) in cases {
        let asked = Run::of(settings.clone()).first_asks();
        assert!(asked.contains(expected), "{settings}: {asked}");
        assert_eq!(Run { global: Some(settings.clone()), ..Run::default() }.first_asks(), "");
        assert_eq!(Run { global: Some(settings.clone()), ..Run::of(settings) }.first_asks(), "");
    }
}

#[test]
fn what_stays_inside_is_never_asked() {
    let settings = json!({
        "files": {"exclude": [".env"], "protect": ["docs"]},
        "environment": {"MODE": "test", "CACHE": "$HOME/.cache"},
        "agents": {"claude": {"args": ["--model", "opus"], "supplyKey": false, "persistState": false}},
        "git": {"worktreeLinks": "ro"},
        "network": {"subnetPool": "10.99.0.0/16", "mtu": 1280, "bridgeNetfilterFix": "off", "offline": true},
        "container": {"enabledAgents": ["claude"], "baseImage": "ubuntu:24.04", "memoryLimit": "1g", "cpuLimit": 1, "pidsLimit": 99},
    });
    let inputs = with_hook(HookKind::Prestart, script("a.sh", "true"));
    assert_eq!(Run { inputs, ..Run::of(settings) }.first_asks(), "");
}

#[test]
fn what_a_project_switches_on_or_loosens_indirectly_is_asked() {
    let cases = [
        (
            json!({"network": {"offline": true}, "container": {"enabledAgents": []}}),
            json!({"network": {"offline": false}}),
            "offline: no host but your own is lifted",
        ),
        (
            json!({"container": {"cpuLimit": 1}}),
            json!({"container": {"cpuLimit": 4}}),
            "limit: processors 1 becomes processors 4",
        ),
        (json!({"container": {"cpuLimit": 4}}), json!({"container": {"cpuLimit": 1}}), ""),
        (
            json!({"git": {"worktreeLinks": "off"}}),
            json!({"git": {"worktreeLinks": "ro"}}),
            "the repository's other checkouts",
        ),
        (
            json!({"agents": {"codex": {"supplyKey": false}}}),
            json!({"agents": {"codex": {"supplyKey": true}}}),
            "$OPENAI_API_KEY",
        ),
        (
            json!({"agents": {"codex": {"exposeLogin": false}}}),
            json!({"agents": {"codex": {"exposeLogin": true}}}),
            "codex's tokens",
        ),
        (
            json!({"agents": {"codex": {"persistState": false}}}),
            json!({"agents": {"codex": {"persistState": true}}}),
            "codex's login",
        ),
        (
            json!({"container": {"enabledAgents": ["claude"]}}),
            json!({"container": {"enabledAgents": ["codex"]}}),
            "api.openai.com",
        ),
        (
            json!({"libraries": {"~/a": "/a"}}),
            json!({"libraries": {"~/a": {"path": "/a", "readwrite": true}}}),
            "(read-write)",
        ),
        // An exact name may resolve to a private address, which the wildcard may not.
        (
            json!({"network": {"allow": ["*.corp.test"]}}),
            json!({"network": {"allow": ["db.corp.test"]}}),
            "db.corp.test",
        ),
    ];
    for (global, project, expected) in cases {
        let asked = Run { global: Some(global), ..Run::of(project.clone()) }.first_asks();
        assert!(asked.contains(expected) && asked.is_empty() == expected.is_empty(), "{project}: {asked}");
    }

    let global = Some(json!({"profiles": {"deploy": {"network": {"allow": ["prod.test:22"]}}}}));
    let project = json!({"profiles": {"docs": {"extends": ["deploy"]}}});
    let run = |profile| Run { global: global.clone(), selection: with_profile(profile), ..Run::of(project.clone()) };
    assert_eq!(run("docs").first_asks(), "prod.test:22");
    assert_eq!(run("deploy").first_asks(), "");
}

#[test]
fn only_what_is_new_is_asked_again() {
    let mut record = Record::default();
    let allow = |entries: &[&str]| Run::of(json!({"network": {"allow": entries}}));
    assert_eq!(allow(&["a.test", "b.test"]).asks(&mut record), "a.test:80,443; b.test:80,443");
    assert_eq!(allow(&["a.test:443"]).asks(&mut record), "");
    assert_eq!(allow(&["a.test:22,443", "b.test"]).asks(&mut record), "a.test:22");

    record.accept_entry(&"c.test:443".parse().unwrap());
    record.forget_entry(&"a.test:22".parse().unwrap(), false);
    record.forget_entry(&"b.test:1".parse().unwrap(), true);
    assert_eq!(allow(&["a.test:22,80", "b.test", "c.test"]).asks(&mut record), "a.test:22; b.test:80,443; c.test:80");
    record.revoke();
    assert_eq!(allow(&["a.test:80"]).asks(&mut record), "a.test:80");
}

#[test]
fn a_yes_covers_one_text_of_a_script() {
    let mut record = Record::default();
    let run = |text| Run { inputs: with_hook(HookKind::CleanupHost, script("end.sh", text)), ..Run::default() };
    assert_eq!(run("true\n").asks(&mut record), "end.sh");
    let review = record.review(&run("true\nid\r# harmless\n").request());
    assert_eq!(
        review.asks[0].script.as_deref(),
        Some("--- a/end.sh\n+++ b/end.sh\n@@ -1 +1,2 @@\n true\n+id\\r# harmless\n")
    );
    assert_eq!(run("false\n").asks(&mut record), "end.sh");
    assert_eq!(run("true\n").asks(&mut record), "end.sh", "an earlier text is not remembered");

    // The user's own settings name it, but the agent can write it.
    let inputs = with_hook(HookKind::SetupHost, script("start.sh", "true"));
    assert_eq!(Run { personal_inputs: inputs.clone(), inputs, ..Run::default() }.first_asks(), "start.sh");
    let outside = Script { outside_project: true, ..script("~/.netrc", "password") };
    assert_eq!(Run { inputs: with_hook(HookKind::Prestart, outside), ..Run::default() }.first_asks(), "~/.netrc");
}

#[test]
fn dropping_what_the_last_run_hid_is_asked() {
    let mut record = Record::default();
    let run = |files| Run::of(json!({"files": files}));
    assert_eq!(run(json!({"exclude": [".env"], "protect": ["docs"]})).asks(&mut record), "");
    assert_eq!(run(json!({"exclude": ["**/.env", "docs"]})).asks(&mut record), "");
    assert_eq!(run(json!({"exclude": [".env", "docs"]})).asks(&mut record), "without **/.env");
    assert_eq!(Run::default().asks(&mut record), "without .env; without docs");

    assert_eq!(Run::of(json!({"network": {"offline": true}})).asks(&mut record), "");
    assert_eq!(Run::default().asks(&mut record), "without no host but your own");
    // The user's own are theirs to drop.
    assert_eq!(Run { global: Some(json!({"files": {"exclude": ["a"]}})), ..Run::default() }.asks(&mut record), "");
    assert_eq!(Run::default().asks(&mut record), "");
}

#[test]
fn profiles_neither_raise_false_alarms_nor_hide_a_dropped_exclusion() {
    let settings = |base: &[&str], strict: &[&str]| json!({"files": {"exclude": base}, "profiles": {"strict": {"files": {"exclude": strict}}, "other": {}}});
    let under = |profile, settings| Run { selection: with_profile(profile), ..Run::of(settings) };
    let mut record = Record::default();
    assert_eq!(under("strict", settings(&["a"], &["b"])).asks(&mut record), "");
    assert_eq!(Run::of(settings(&["a"], &["b"])).asks(&mut record), "");

    assert_eq!(under("other", settings(&[], &["b"])).asks(&mut record.clone()), "without a");
    assert_eq!(under("strict", settings(&["a"], &[])).asks(&mut record.clone()), "without b");
    assert_eq!(under("strict", settings(&[], &["a", "b"])).asks(&mut record), "");
    assert_eq!(Run::of(settings(&[], &["a", "b"])).asks(&mut record), "without a");
}

#[test]
fn a_path_of_the_project_that_leads_elsewhere_is_asked() {
    let project = || Run::of(json!({"files": {"exclude": [".env", "keys"]}}));
    let read = |named, real| Run { reads: located(named, real), ..project() }.first_asks();
    assert_eq!(read("/project/a.sh", "/home/me/.netrc"), "a.sh, a link to /home/me/.netrc");
    assert_eq!(read("/project/a.sh", "/project/keys/id"), "a.sh, a link to keys/id, which is hidden from the agent");
    assert_eq!(read("/project/.env", "/project/.env"), ".env, which is hidden from the agent");
    assert_eq!(read("/project/a.sh", "/project/scripts/a.sh"), "a.sh, a link to scripts/a.sh");
    assert_eq!(read("/project/a.sh", "/project/a.sh"), "");
    assert_eq!(read("/home/me/a.sh", "/home/me/dotfiles/a.sh"), "");

    let mount = |named, real| Run { mounts: located(named, real), ..project() }.first_asks();
    assert_eq!(mount("/project/data", "/project"), "data, a link to .");
    assert_eq!(mount("/project/data", "/project/data"), "");
}

#[test]
fn dropping_a_library_asks_if_another_mount_shows_what_it_hid() {
    let run = |global: &[&str], project: &[&str]| {
        let settings = |folders: &[&str]| {
            let libraries: BTreeMap<_, _> = folders.iter().map(|folder| (folder, format!("/libs{folder}"))).collect();
            Some(json!({"libraries": libraries}))
        };
        let mounts = global.iter().chain(project).flat_map(|folder| located(folder, folder)).collect();
        Run { global: settings(global), project: settings(project), mounts, ..Run::default() }
    };
    let after = |first: Run, second: Run| {
        let mut record = Record::default();
        first.asks(&mut record);
        second.asks(&mut record)
    };
    assert_eq!(after(run(&[], &["/project/lib"]), run(&[], &[])), "without /project/lib");
    assert_eq!(after(run(&["/a"], &["/a/b"]), run(&["/a"], &[])), "without /a/b");
    assert_eq!(after(run(&[], &["/a", "/a/b"]), run(&[], &["/a/b"])), "without /a");
    assert_eq!(after(run(&[], &["/a", "/ab"]), run(&[], &["/ab"])), "", "its files go with it");
    assert_eq!(after(run(&["/project/lib"], &[]), run(&[], &[])), "", "the user dropped it");
}

#[test]
fn gvisor_needs_no_yes_but_leaving_it_does_and_so_does_any_other_runtime() {
    let runtime = |name| json!({"container": {"runtime": name}});
    let mut record = Record::default();
    assert_eq!(Run::of(runtime("runsc")).asks(&mut record), "");
    assert_eq!(Run::of(json!({})).asks(&mut record), "without runsc");
    assert_eq!(Run::of(runtime("nvidia")).first_asks(), "nvidia");
    let overriding = Run { global: Some(runtime("runsc")), ..Run::of(runtime("runc")) };
    assert_eq!(overriding.first_asks(), "runc; runtime: runsc is lifted");
}
