use hole_compiler::diagnostic::{Scope, escape};
use hole_compiler::inputs::Inputs;
use hole_compiler::settings::{self, Config, Selection, SettingsFile};
use serde_json::{Value, json};

use super::{EVERY_KEY, compile_with_files, errors, texts};
use crate::cluster::PERSONAL;
use crate::support::{bundle, config, project_file, resolve, with_profile};

const CLEAN: &str = r#"{"network": {"allow": ["api.example.com", "git.example.com:22,443"]}}"#;

fn digest(bytes: &[u8]) -> String {
    let file = SettingsFile::new(Scope::Project, "settings.json", bytes).unwrap();
    let config = settings::resolve(None, Some(&file), &Selection::default()).unwrap();
    hole_compiler::compile(config, Inputs::default()).unwrap().digest().to_owned()
}

#[test]
fn how_a_file_is_saved_or_spelled_does_not_move_the_digest() {
    let untidy = "// für alle\r\n{ \"network\": { /* hosts */ \"allow\": [\r\n \"git.example.com:443, 22\",\r\n\
                  \" API.Example.COM. \", \"git.example.com:22\",\r\n], }, \"files\": {}, }\r\n";
    let marked = format!("\u{feff}{untidy}");
    let variants: [Vec<u8>; 5] = [
        untidy.into(),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        untidy.replace("\r\n", "\r").into(),
    ];
    for variant in variants {
        assert_eq!(digest(&variant), digest(CLEAN.as_bytes()));
    }
    for empty in ["", " \n", "\u{feff}", "// nothing yet"] {
        assert_eq!(digest(empty.as_bytes()), digest(b"{}"));
    }
    assert_ne!(digest(CLEAN.as_bytes()), digest(b"{}"));
}

#[test]
fn all_errors_of_a_file_come_in_one_run_in_the_order_of_their_lines() {
    insta::assert_snapshot!(errors(
        r#"{
  "netwrok": {},
  "Files": {},
  "allow": [],
  "dependencies": "make",
  "network": { "allow": ["https://example.com/x"], "presets": ["githbu"] },
  "container": { "docker": "true" },
  "container": {},
  "hooks": { "prestart": ["run.sh"] },
  "profiles": {
    "a": { "extends": ["b"], "git": { "worktreeLinks": true } },
    "b": { "extends": "a" }
  }
}"#
    ));
}

#[test]
fn a_syntax_error_points_at_its_line_and_says_what_to_do() {
    for (text, line, advice) in [
        ("{\n\"a\": 1\n\"b\": 2}", 2, "put a `,`"),
        ("{\n'a': 1}", 2, "double quotes"),
        ("{\r\n“a”: 1}", 2, "double quotes"),
        ("{\r\r# note\r}", 3, "starts with `//`"),
        ("{\n\"a\": \"C:\\dir\"}", 2, "backslash"),
        ("{\n<<<<<<< HEAD\n}", 2, "merge conflict"),
        ("[]", 1, "write them as"),
    ] {
        let found = errors(text);
        assert_eq!(found[0].origin.as_ref().unwrap().line, line, "{found}");
        assert!(found.to_string().contains(advice), "{found}");
    }
    let latin = SettingsFile::new(Scope::Project, "settings.json", b"{\n// f\xfcr\n}").unwrap_err().to_string();
    assert!(latin.contains("settings.json:2") && latin.contains("UTF-8"), "{latin}");
    let unmarked = SettingsFile::new(Scope::Project, "settings.json", b"{\0}\0").unwrap_err().to_string();
    assert!(unmarked.contains("byte order mark"), "{unmarked}");
}

#[test]
fn two_spellings_of_one_key_count_as_twice() {
    let found = errors(r#"{"libraries": {"~/x": "/a", "$HOME/x/": "/b"}}"#);
    assert!(found.to_string().contains("given twice"), "{found}");
}

#[test]
fn numbers_and_switches_are_taken_as_text() {
    let config = config(r#"{"environment": {"PORT": 3000, "DEBUG": true, "V": 1.10}}"#);
    assert_eq!(config.to_json()["environment"], json!({"PORT": "3000", "DEBUG": "true", "V": "1.10"}));
}

#[test]
fn messages_spell_out_terminal_escapes_and_direction_marks() {
    let shown =
        errors("{\"\u{202e}a\\u001b[2J\": 1, /* \u{1b}[H\u{9b} */ \"dependencies\": [\"\\u001b]0;x\"]}").to_string();
    assert!(!shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{shown:?}");
    assert!(shown.contains(r"\u{202e}a\u{1b}[2J"), "{shown}");
    assert_eq!(escape("für \"you\"\n"), "für \"you\"\\n");
}

#[test]
fn settings_that_do_nothing_or_contradict_each_other_are_reported() {
    let warnings = |text| config(text).warnings.to_string();
    assert!(warnings(r#"{"git": {"worktreePool": true}}"#).contains("does nothing"));
    assert_eq!(warnings(r#"{"git": {"worktreePool": true, "worktreeLinks": "ro"}}"#), "");
    assert!(errors(r#"{"container": {"memorySwapLimit": "1g"}}"#).to_string().contains("needs a `memoryLimit`"));
    assert!(errors(r#"{"container": {"memoryLimit": "2g", "memorySwapLimit": "1g"}}"#).to_string().contains("less"));
}

#[test]
fn a_library_gives_its_exclusions_whatever_else_it_holds() {
    let old =
        r#"{"files": {"exclude": [".env"], "other": 1}, "network": {"domainWhitelist": 5}, "hooks": {"setup": {}}}"#;
    assert_eq!(texts(settings::Patterns::of_file(&project_file(old)).unwrap().exclude), [".env"]);
    for unreadable in [r#"{"files": {"exclude": ".env"}}"#, r#"{"files": {"#] {
        assert!(settings::Patterns::of_file(&project_file(unreadable)).is_err());
    }
}

#[test]
fn every_preset_allows_hosts_and_says_where_they_came_from() {
    assert!(texts(settings::preset_names()).contains(&"github".to_owned()));
    for name in settings::preset_names() {
        let network = config(&json!({"network": {"presets": [name]}}).to_string()).network;
        assert_eq!(network.allow[0].origin.to_string(), format!(".hole/settings.json:1 (preset {name})"));
        let spelled_out = json!({"network": {"allow": network.allow}}).to_string();
        assert_eq!(
            bundle(&spelled_out).digest(),
            bundle(&json!({"network": {"presets": [name]}}).to_string()).digest()
        );
    }
}

/// Every fixed key in a schema, with its description.
pub(super) fn keys(schema: &Value) -> Vec<(String, Value)> {
    let own = schema["properties"].as_object().into_iter().flatten();
    let own = own.filter(|(_, it)| it.is_object()).map(|(key, it)| (key.clone(), it["description"].clone()));
    let below: Vec<_> = match schema {
        Value::Object(object) => object.values().flat_map(keys).collect(),
        Value::Array(list) => list.iter().flat_map(keys).collect(),
        _ => Vec::new(),
    };
    own.chain(below).collect()
}

#[test]
fn settings_with_every_key_compile_and_survive_the_manifest() {
    for (key, description) in keys(&settings::schema()) {
        assert!([EVERY_KEY, PERSONAL].concat().contains(&format!("\"{key}\":")), "every-key.json lacks {key}");
        assert!(description.as_str().is_some_and(|text| text.ends_with('.')), "{key} has no description");
    }
    for selection in [Selection::default(), with_profile("prebuilt")] {
        let bundle =
            compile_with_files(resolve(PERSONAL, EVERY_KEY, &selection).unwrap()).unwrap_or_else(|it| panic!("{it}"));
        let canonical = bundle.sandbox().settings.to_json();
        assert_eq!(Config::from_json(&canonical).unwrap().to_json(), canonical);
    }
    assert!(Config::from_json(&json!({"network": {"presets": ["github"]}})).is_err());
}
