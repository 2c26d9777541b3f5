use hole_compiler::diagnostic::{Diagnostics, Scope};
use hole_compiler::inputs::{Fetched, Gathering, Inputs};
use hole_compiler::settings::{Config, HookKind, Selection};

use super::{CERTIFICATE, texts};
use crate::support::resolve;

const LIST: &str = r#"{"network": {"allowFiles": ["hosts.txt"]}}"#;
const HOOK: &str = r#"{"hooks": {"prestart": [{"script": "run.sh"}]}}"#;
const AUTHORITY: &str = r#"{"container": {"caCertificates": ["ca.pem"]}}"#;

fn gather(global: &str, project: &str, text: &str, inside: bool) -> Result<(Config, Inputs), Diagnostics> {
    let mut config = resolve(global, project, &Selection::default()).unwrap();
    let mut gathering = Gathering::default();
    let need = config.needs().remove(0);
    let name = need.path.value.clone();
    gathering.found(&need, Fetched { name, bytes: text.into(), named_in_project: true, really_in_project: inside });
    let inputs = gathering.finish(&mut config)?;
    Ok((config, inputs))
}

#[test]
fn an_allow_file_joins_the_allow_list_with_its_own_lines() {
    let (config, _) =
        gather("", LIST, "\u{feff}# hosts\r\n\r\n .Example.com:22 # and below\r\n10.0.0.5\r\n", true).unwrap();
    let entries = config.network.allow.iter().map(|entry| format!("{entry} {}", entry.origin));
    assert_eq!(texts(entries), ["example.com:22 hosts.txt:3", "*.example.com:22 hosts.txt:3", "10.0.0.5 hosts.txt:4"]);
    assert!(config.network.allow_files.is_empty());
}

#[test]
fn the_project_answers_for_its_files_even_if_the_global_settings_name_them() {
    assert_eq!(gather(LIST, "", "a.example", true).unwrap().0.network.allow[0].origin.scope, Scope::Project);
    let (_, inputs) = gather(HOOK, "", "true\n", false).unwrap();
    let script = &inputs.hooks(HookKind::Prestart)[0];
    assert!(script.origin.is_project() && script.outside_project);
}

#[test]
fn a_host_file_that_a_project_names_is_never_quoted() {
    for secret in ["a.example\npassword = canary\n", "a.example\ncanary0123456789\n"] {
        let shown = format!("{0} {0:?}", gather("", LIST, secret, false).unwrap_err());
        assert!(shown.contains("line 2") && !shown.contains("canary"), "{shown}");
    }
    assert!(gather("", LIST, "password = canary\n", true).unwrap_err().to_string().contains("canary"));
    assert_eq!(texts(gather("", LIST, "a.example\n", false).unwrap().0.network.allow), ["a.example"]);
}

#[test]
fn scripts_and_certificates_that_cannot_work_are_refused() {
    for (settings, text, cause) in [
        (HOOK, "#!/bin/sh\r\ntrue\r\n", "CRLF"),
        (HOOK, "\u{feff}#!/bin/sh\n", "byte-order mark"),
        (AUTHORITY, "hello", "not a PEM certificate"),
        (AUTHORITY, &format!("{CERTIFICATE}-----BEGIN PRIVATE KEY-----\n"), "private key"),
    ] {
        let shown = gather("", settings, text, true).unwrap_err().to_string();
        assert!(shown.contains(cause), "{shown}");
    }
    let (_, inputs) = gather("", AUTHORITY, &CERTIFICATE.replace('\n', "\r\n"), true).unwrap();
    assert_eq!(inputs.certificates[0].bytes, CERTIFICATE.as_bytes());
}
