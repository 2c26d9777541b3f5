use hole_compiler::bundle::{Bundle, Files, SUMS, sha256};
use hole_compiler::inputs::{Folder, Inputs};
use hole_compiler::manifest::recorded;
use hole_compiler::manifest::{self, Drift, MANIFEST, TRUST};
use hole_compiler::review::diff::Diff;
use hole_compiler::review::statement;
use hole_compiler::settings::HookKind;
use serde_json::json;

use super::{script, with_hook};
use crate::support::{bundle, config};

/// A bundle with every sort of input, and text that TOML has to escape.
fn full() -> Bundle {
    let settings = json!({
        "environment": {"TEXT": "a\"b'''\n[settings.network]\nallow = [\"x.test\"]\r\n\\ \u{7f}\u{1b}\u{202e}é"},
        "files": {"include": {"~/a \"b\"": "/a"}, "exclude": ["**/*.pem"]},
        "network": {"allow": ["a.test", "10.0.0.0/24:22"], "mtu": 1280},
        "container": {"enabledAgents": ["mine"], "cpuLimit": 0.5},
        "agents": {"mine": {"args": ["-v", "-v"]}},
    });
    let folder = |files: &[(&str, &str)]| {
        files.iter().map(|(path, text)| (path.to_string(), text.as_bytes().to_vec())).collect::<Folder>()
    };
    let inputs = Inputs {
        hooks: HookKind::ALL.map(|kind| (kind, vec![script("b.sh", kind.key()), script("a.sh", "true\n")])).into(),
        agents: [("mine".parse().unwrap(), folder(&[("command.json", r#"["mine"]"#), ("allow.txt", "mine.test\r\n")]))]
            .into(),
        stacks: [("unused".parse().unwrap(), folder(&[("install-root.sh", "echo private")]))].into(),
        ..Inputs::default()
    };
    hole_compiler::compile(config(&settings.to_string()), inputs).unwrap()
}

fn edited(bundle: &Bundle, path: &str, from: &str, to: &str) -> Files {
    let mut files = bundle.files().clone();
    let text = String::from_utf8(files[path].clone()).unwrap();
    assert!(text.contains(from), "{path} has no {from}");
    files.insert(path.into(), text.replacen(from, to, 1).into());
    with_new_sums(files)
}

fn with_new_sums(mut files: Files) -> Files {
    files.remove(SUMS);
    let sums: String = files.iter().map(|(path, bytes)| format!("{}  {path}\n", sha256(bytes))).collect();
    files.insert(SUMS.into(), sums.into());
    files
}

fn refusal(files: &Files) -> String {
    manifest::verify(files).err().expect("it is refused").to_string()
}

#[test]
fn a_bundle_compiles_again_to_itself() {
    let bundle = full();
    assert_eq!(manifest::recompile(bundle.files()).unwrap().files(), bundle.files());
    assert_eq!(manifest::drift(bundle.files(), &bundle), None);
    let text = |path: &str| String::from_utf8(bundle.files()[path].clone()).unwrap();
    assert_eq!(text(MANIFEST).lines().filter(|line| line.starts_with("[settings.network]")).count(), 1);
    assert!(!text(MANIFEST).contains("unused"), "a stack that nothing uses leaves no trace");
    assert!(text(TRUST).contains(&format!("\"b.sh (sha256 {})\"", sha256("cleanupHost"))));
}

#[test]
fn spelling_and_order_do_not_move_the_digest() {
    let plain = bundle(r#"{"network": {"allow": ["a.test:22,443", "b.test", "api.anthropic.com:80,443"]}}"#);
    let respelled = "// Hosts\r\n{\r\n\"network\": {\"allow\": [\"B.test.:443, 80\", \"api.anthropic.com\", \"a.test:443\",\r\n\"a.test:22\",]}}";
    assert_eq!(bundle(respelled).digest(), plain.digest());
    assert_ne!(bundle(r#"{"network": {"allow": ["a.test:22", "b.test"]}}"#).digest(), plain.digest());
}

#[test]
fn no_file_can_be_edited_unseen_even_with_new_sums() {
    let bundle = full();
    for path in bundle.files().keys().filter(|path| *path != SUMS) {
        let mut files = bundle.files().clone();
        files.get_mut(path).unwrap().extend(b"\n# more\n");
        let files = with_new_sums(files);
        assert!(!manifest::verify(&files).is_ok_and(|it| it.changes.is_empty() || it.is_older), "{path}");
        assert_eq!(manifest::drift(&files, &bundle), Some(Drift::Edited), "{path}");
    }
}

#[test]
fn other_versions_are_told_apart_from_edits_and_from_new_settings() {
    let (current, revision) = (bundle("{}"), hole_templates::REVISION);
    let revised = |to: u32| edited(&current, MANIFEST, &format!("Revision = {revision}"), &format!("Revision = {to}"));
    let mut older = revised(revision - 1);
    older.insert("compose.yaml".into(), b"services: {}\n".to_vec());
    let older = with_new_sums(older);
    let verified = manifest::verify(&older).unwrap();
    assert!(verified.is_older && verified.changes.iter().any(|file| file.path == "compose.yaml"));
    assert_eq!(verified.bundle.files(), current.files(), "today's files are what runs");
    assert_eq!(manifest::drift(&older, &current), Some(Drift::Templates));
    assert_eq!(manifest::drift(current.files(), &bundle(r#"{"dependencies": ["make"]}"#)), Some(Drift::Stale));

    assert!(refusal(&revised(revision + 1)).contains(&format!("template revision {}", revision + 1)));
    assert!(refusal(&edited(&current, MANIFEST, "format = 1", "format = 2\nnew = true")).contains("has format 2"));
    assert!(refusal(&edited(&current, MANIFEST, "format = 1", "format = [")).contains("damaged"));
}

#[test]
fn a_stored_bundle_permitted_what_both_its_manifest_and_its_list_of_grants_state() {
    let today = bundle(r#"{"network": {"allow": ["a.test:22,443"]}, "dependencies": ["make"]}"#);
    let wider = |files: &Files, new: &Bundle| {
        let diff = Diff::of(&recorded::statements(files).unwrap(), &statement::of(new.sandbox()));
        diff.wider().map(|change| change.statement().words.clone()).collect::<Vec<_>>()
    };
    for (now, then, gained) in [
        ("\"claude.ai:443\",", "", &["claude.ai:443"][..]),
        ("a.test:22,443", "a.test:443,8080", &["a.test:22"]),
        ("platform.claude.com:443", "*.claude.com:443", &["platform.claude.com:443"]),
        ("\"make\",", "", &["make"]),
        ("$GEMINI_API_KEY", "$OTHER", &["$GEMINI_API_KEY to generativelanguage.googleapis.com (x-goog-api-key)"]),
        ("to api.openai.com", "to a.test", &["$OPENAI_API_KEY to api.openai.com (Authorization)"]),
        ("to api.openai.com", "to a.test, api.openai.com", &[]),
    ] {
        assert_eq!(wider(&edited(&today, TRUST, now, then), &today), gained, "{then}");
    }
    let planted = edited(&today, TRUST, "\"claude.ai:443\",", "\"claude.ai:443\", \"b.test:443\",");
    assert_eq!(wider(&planted, &bundle(r#"{"network": {"allow": ["b.test:443"]}}"#)), ["b.test:443"]);
    assert!(wider(&edited(&today, TRUST, "format = 1", "["), &today).contains(&"make".to_owned()));

    let full = full();
    assert_eq!(wider(&edited(&full, TRUST, "# Generated", "# Made"), &full), [""; 0]);
}

#[test]
fn a_manifest_cannot_name_a_file_outside_its_bundle() {
    let files = edited(&full(), MANIFEST, "mine/allow.txt", "mine/../../allow.txt");
    assert!(refusal(&files).contains("is not a file of an agent"));
}

#[test]
fn converted_line_endings_are_undone_and_original_ones_kept() {
    let bundle =
        hole_compiler::compile(config("{}"), with_hook(HookKind::Prestart, script("a.sh", "true\nprintf 'a\r\n'\n")))
            .unwrap();
    let convert = |bytes: &Vec<u8>| match bytes.contains(&b'\r') {
        true => bytes.clone(),
        false => String::from_utf8_lossy(bytes).replace('\n', "\r\n").into(),
    };
    let mut files: Files = bundle.files().iter().map(|(path, bytes)| (path.clone(), convert(bytes))).collect();
    assert_ne!(&files, bundle.files());
    manifest::undo_line_ending_conversion(&mut files);
    assert_eq!(&files, bundle.files());
}
