//! What a survey makes of the files of the project `/app`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hole_compiler::bind::files::{
    self, Checkout, Disk, Enclosing, Facts, GitScope, GitValue, Layout, ListedSetting, Machine, Places, Request, Source,
};
use hole_compiler::bind::{Binding, EngineKind, Identity, Subnets, User};
use hole_compiler::bundle::Bundle;
use hole_compiler::diagnostic::Diagnostics;

use super::disk::Tables;
use crate::support::bundle;

pub fn survey(settings: &str, tables: &Tables) -> Result<Facts, Diagnostics> {
    survey_of(&bundle(settings), tables).map(|(facts, _)| facts)
}

pub fn survey_of(bundle: &Bundle, tables: &Tables) -> Result<(Facts, Layout), Diagnostics> {
    let binding = Binding {
        bundle,
        identity: &Identity::new("box", "/app", "/home/ada/.hole"),
        user: &User::new("ada", 501, 20, "/home/ada"),
        hole_home: "/home/ada/.hole",
        folder: "/out",
        variables: &BTreeMap::new(),
        own_variables: &BTreeMap::new(),
        reliances: &[],
        subnets: Subnets::first(Subnets::pool(bundle.sandbox())),
        engine: EngineKind::Docker,
        kept: false,
        has_run: false,
        agent: &"shell".parse().unwrap(),
        arguments: &[],
        debug: false,
        allow_broad_mount: false,
    };
    let request = Request::new(&binding);
    let source = |path: PathBuf| {
        let (real, is_folder) = (tables.real(&path).ok()?, tables.is_folder(&path));
        Some((path, Source { real, is_folder, is_special: false, own_size: None, links: Vec::new() }))
    };
    let places = Places { sources: request.paths().into_iter().filter_map(source).collect(), ..Places::default() };
    let layout = Layout::choose(&request, &places)?;
    let machine = Machine { disk: tables, git: Some(tables), home: Path::new("/home/ada") };
    files::survey(machine, &request, places, &layout, &Enclosing::new()).map(|facts| (facts, layout))
}

fn shown<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let shown = |path: &PathBuf| path.strip_prefix("/app").unwrap_or(path).display().to_string();
    paths.into_iter().map(shown).collect::<Vec<_>>().join(" ")
}

#[test]
fn an_exclusion_follows_links_in_the_project_and_nested_settings_add_theirs() {
    const NESTED: &str = r#"sub/.hole/settings.json = {"files": {"exclude": ["own"]}}"#;
    let cases: &[(&[&str], &str, &str, usize)] = &[
        (&["key"], "key", "", 0),
        (&["key -> real", "real"], "real", "", 0),
        (&["key -> /etc/key", "/etc/key"], "", "key", 0),
        (&["key -> nowhere"], "", "", 0),
        (&[NESTED, "sub/own", "own"], "sub/own", "", 1),
    ];
    for (disk, hidden, outward, unmatched) in cases {
        let found = survey(r#"{"files": {"exclude": ["key"]}}"#, &Tables::of(disk)).unwrap().findings;
        let found = (shown(found.hidden.keys()), shown(&found.outward_links), found.unmatched.len());
        assert_eq!(found, (hidden.to_string(), outward.to_string(), *unmatched), "{disk:?}");
    }
    let refusal = survey("{}", &Tables::of(&["sub/.hole/settings.json -> /etc/a", "/etc/a = {}"])).err().unwrap();
    assert!(refusal.to_string().contains("a link that leads out of that folder"), "{refusal}");
}

#[test]
fn samples_and_other_peoples_files_are_no_likely_secrets() {
    let disk = Tables::of(&["api/.env", ".env.example", "node_modules/a/test.pem", "folder.key/"]);
    assert_eq!(files::likely_secrets(&disk, Path::new("/app")).unwrap(), [("**/.env", "api/.env".into())].into());
    assert_eq!(shown(&survey("{}", &disk).unwrap().findings.likely_secrets), "api/.env");
}

#[test]
fn a_worktree_counts_only_if_both_pointers_agree() {
    for (back, agrees) in [("/app/.git/worktrees/w", true), ("/other/.git/worktrees/w", false)] {
        let disk = Tables::of(&[".git/worktrees/w/gitdir = /w/.git\n", &format!("/w/.git = gitdir: {back}\n")]);
        let Checkout::Main { linked } = files::checkout(&disk, Path::new("/app")) else { panic!("{back}") };
        assert_eq!(shown(&linked), if agrees { "/w" } else { "" });
        assert_eq!(matches!(files::checkout(&disk, Path::new("/w")), Checkout::Linked { .. }), agrees);
    }
}

#[test]
fn a_file_of_the_hosts_is_carried_only_on_the_users_own_word() {
    use GitScope::{Repository, User};
    use GitValue::{Rules, Text, Withheld};
    const IGNORE: &str = "core.excludesfile";
    let cases = [
        (User, "/home/ada/.gitconfig", "user.name", "Ada", Some(Text("Ada".into()))),
        (User, "/home/ada/.gitconfig", "core.editor", "vi", None),
        (User, "/home/ada/.gitconfig", IGNORE, "~/rules", Some(Rules(b"*.o".into()))),
        (User, "/home/ada/.gitconfig", IGNORE, "~/link", Some(Text("/app/rules".into()))),
        (User, "/app/included", IGNORE, "~/rules", Some(Withheld("/home/ada/rules".into()))),
        (Repository, ".git/config", IGNORE, "~/rules", Some(Withheld("/home/ada/rules".into()))),
        (Repository, "/home/ada/rules", "user.name", "Ada", Some(Withheld("/home/ada/rules".into()))),
    ];
    for (scope, file, key, value, carried) in cases {
        let mut tables = Tables::of(&[".git/config", "/home/ada/rules = *.o", "/home/ada/link -> /app/rules"]);
        tables.settings = vec![ListedSetting { key: key.into(), value: value.into(), scope, file: Some(file.into()) }];
        let found = survey("{}", &tables).unwrap().git.project.pop().map(|it| it.value);
        assert!(found == carried, "{key} = {value} in {file}");
    }
}
