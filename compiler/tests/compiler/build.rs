//! The lock, and `build.allow`.

use hole_compiler::bind::build::package_sources;
use hole_compiler::bundle::Bundle;
use hole_compiler::diagnostic::{Diagnostics, Scope};
use hole_compiler::inputs::{Inputs, Lockfile, Pin};
use hole_compiler::manifest;
use hole_compiler::review::diff::Diff;
use hole_compiler::settings::{Selection, SettingsFile};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::settings::{EVERY_KEY, compile_with_files};
use crate::support::{bundle, config, in_tree, resolve};

fn read(text: &str) -> Result<Lockfile, Diagnostics> {
    Lockfile::read(&SettingsFile::new(Scope::Project, ".hole/lock.toml", text.as_bytes())?)
}

fn locked(settings: Value, lock: &str) -> Bundle {
    let inputs = Inputs { lock: Some(read(&format!("format = 1\n{lock}")).unwrap()), ..Inputs::default() };
    hole_compiler::compile(config(&settings.to_string()), inputs).unwrap()
}

fn dockerfile(bundle: &Bundle) -> &str {
    str::from_utf8(in_tree(bundle, "agent/Dockerfile").unwrap()).unwrap()
}

#[test]
fn a_lock_pins_every_image_of_every_dockerfile_and_survives_the_manifest() {
    let mut settings: Value = serde_json::from_str(EVERY_KEY).unwrap();
    settings["container"]["stacks"] = json!(["go", "rust", "dotnet", "node"]);
    settings["network"] = json!({"allow": ["docker.io"]});
    let mut selection = Selection::default();
    selection.overrides.run.ssh = serde_json::from_value(json!("deployKey")).unwrap();
    let free = compile_with_files(resolve("", &settings.to_string(), &selection).unwrap()).unwrap();
    let mut lock = Lockfile::default();
    for image in free.sandbox().lockable_images() {
        lock.set_image(image, Pin::Registry(format!("sha256:{}", "1".repeat(64)).try_into().unwrap()));
    }
    let bundle = free.with_lock(lock).unwrap();
    let dockerfiles = bundle.files().iter().filter(|(path, _)| path.ends_with("Dockerfile")).collect_vec();
    assert!(dockerfiles.len() >= 5);
    for line in dockerfiles.iter().flat_map(|(_, bytes)| str::from_utf8(bytes).unwrap().lines()) {
        let takes_image = line.starts_with("FROM ") || (line.contains("--from=") && !line.contains("--from=stack-"));
        assert_eq!(takes_image, line.contains("@sha256:1111"), "{line}");
    }
    assert_eq!(manifest::recompile(bundle.files()).unwrap().digest(), bundle.digest());
    let warning = bundle.sandbox().warnings.iter().find(|it| it.message.contains("lock")).unwrap();
    assert_eq!(warning.message, "the lock does not pin the stack node, the agent codex");
}

#[test]
fn a_version_in_the_settings_wins_and_any_change_to_a_lock_is_wider() {
    let (old, new) = ("[agents.claude]\nclaude = \"1.0.0\"", "[agents.claude]\nclaude = \"2.0.0\"");
    let [free, old_one, new_one] = [bundle("{}"), locked(json!({}), old), locked(json!({}), new)];
    assert!(dockerfile(&old_one).contains("HOLE_LOCKED='claude=1.0.0' run-script"));
    assert!(!dockerfile(&locked(json!({"agents": {"claude": {"version": "3.0.0"}}}), old)).contains("HOLE_LOCKED"));
    for (from, to) in [(&free, &old_one), (&old_one, &new_one), (&old_one, &free)] {
        assert!(Diff::between(from, to).widens());
    }
    let change = Diff::between(&old_one, &new_one).changes.remove(0);
    assert_eq!(change.after.unwrap().origin.unwrap().to_string(), ".hole/lock.toml:3");
    assert_eq!(locked(json!({}), &format!("# Ours.\r\n{}", old.replace('\n', "\r\n"))).digest(), old_one.digest());
}

#[test]
fn a_program_that_a_locked_stack_has_gained_is_a_gap() {
    let settings = json!({"container": {"enabledAgents": [], "stacks": ["python"]}});
    let has_gap = |programs: &[&str]| {
        let pins = programs.iter().map(|it| format!("{it} = \"1\"")).join("\n");
        let bundle = locked(settings.clone(), &format!("[stacks.python]\n{pins}"));
        bundle.sandbox().warnings.iter().any(|it| it.message.contains("the stack python"))
    };
    assert_eq!([has_gap(&["uv", "ruff", "mypy", "bandit"]), has_gap(&["uv", "ruff", "mypy"])], [false, true]);
}

#[test]
fn a_lock_holds_only_digests_and_versions() {
    for (text, cause) in [
        ("", "no `format = 1`"),
        ("format = 2\nnew = 1", "a newer hole"),
        ("format = 1\n<<<<<<< HEAD", "lock.toml:2"),
        ("format = 1\n[image]", "unknown field"),
        ("format = 1\n[images]\n\"a:1\" = \"sha256:12\"", "64 hexadecimal digits"),
        ("format = 1\n[stacks.node]\npnpm = \"1' && id '\"", "is not a version"),
        ("format = 1\n[stacks.node]\npnpm = \"npm:other\"", "is not a version"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

fn filtered(global: Value, project: Value) -> Bundle {
    let settings = |list: Value| if list.is_null() { json!({}) } else { json!({"build": {"allow": list}}) }.to_string();
    let config = resolve(&settings(global), &settings(project), &Selection::default()).unwrap();
    hole_compiler::compile(config, Inputs::default()).unwrap()
}

#[test]
fn every_layers_list_holds_for_the_build() {
    let reached = |global, project| {
        let filter = filtered(global, project).for_build(package_sources("deb http://apt.test/debian main")).unwrap();
        filter.sandbox().egress.rules().map(|rule| &rule.entry).join(" ")
    };
    assert_eq!(reached(json!(null), json!([])), "apt.test");
    assert_eq!(reached(json!(["a.test"]), json!(null)), "a.test apt.test");
    assert_eq!(
        reached(json!(["a.test", "*.b.test:22,443"]), json!(["c.test", "*.test:443"])),
        "a.test:443 apt.test *.b.test:443"
    );
    let lists =
        [json!([]), json!(["*.a.test:443"]), json!(["*.test"]), json!(null)].map(|list| filtered(json!(null), list));
    for [narrow, wide] in lists.iter().array_combinations() {
        assert!(Diff::between(narrow, wide).wider().all(|it| it.example.is_some()));
        assert_eq!([Diff::between(narrow, wide).widens(), Diff::between(wide, narrow).widens()], [true, false]);
        assert_eq!(manifest::recompile(narrow.files()).unwrap().digest(), narrow.digest());
    }
}

#[test]
fn a_new_list_rebuilds_what_is_the_projects_and_not_the_agents() {
    let [one, other] = [json!(["a.test"]), json!(["b.test"])].map(|list| filtered(json!(null), list));
    let same = dockerfile(&one).lines().zip(dockerfile(&other).lines()).take_while(|(a, b)| a == b);
    let same = same.map(|(line, _)| line).join("\n");
    assert!(same.contains("agents/gemini/install-root.sh") && !same.contains("mirror-user"));
}

#[test]
fn package_sources_are_read_as_their_tools_write_them() {
    let listing = "NPM_CONFIG_REGISTRY=https://me:pw@npm.test:8443/\nGOPROXY=https://go.test,direct\n\
        deb [signed-by=/k] http://a.test/debian main # see http://b.test\n# deb http://c.test main\n\
        URIs: http://d.test/ubuntu/ mirror+https://e.test/list\n## See http://help.test\n\
        index-url = \"https://pip.test/simple\"\n; https://f.test\ndeb file:/srv/debs ./";
    assert_eq!(package_sources(listing).iter().join(" "), "a.test d.test e.test go.test npm.test:8443 pip.test");
}
