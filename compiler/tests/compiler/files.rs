//! The one walk for all patterns, and what is made of its matches.

pub mod disk;
mod git_config;
mod rules;
pub mod survey;

use std::collections::BTreeMap;
use std::path::Path;

use hole_compiler::value::{Expansion, Pattern};
use hole_compiler::view::Name;
use hole_compiler::view::matcher::{Matcher, Role, Rule};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn matcher(globs: &[impl AsRef<str>]) -> Matcher {
    Matcher::new(globs.iter().map(|glob| Rule { role: Role::Hide, glob: glob.as_ref().into(), setting: 0 })).unwrap()
}

/// What a walk hides to hide the file at `path`.
fn mask(matcher: &Matcher, path: &str) -> Option<String> {
    let (names, mut state) = (path.split('/').collect::<Vec<_>>(), matcher.root());
    for (depth, name) in names.iter().enumerate() {
        let name = Name::plain(name.as_ref());
        let hits = matcher.hits(&state, &name);
        if matcher.matched(&hits, depth + 1 < names.len()).next().is_some() {
            return Some(names[..=depth].join("/"));
        }
        state = matcher.inside(&state, &hits, &name)?;
    }
    None
}

#[test]
fn patterns_hide_the_topmost_match() {
    let cases = [
        (".env", ".env", Some(".env")),
        (".env", "api/.env", None),
        ("**/.env", "api/.env", Some("api/.env")),
        ("*.pem", ".hidden.pem", Some(".hidden.pem")),
        ("secrets", "secrets/a/b", Some("secrets")),
        ("data/**", "data/a/b", Some("data")),
        ("data/*", "data/a", Some("data")),
        ("data/**", "data", None),
        ("data/*/*", "data/a", None),
        ("key[0-9]?", "key1a", Some("key1a")),
        ("**", "a/b", Some("a")),
        ("**/secrets", ".git/refs/heads/secrets", None),
        ("*/config", ".git/config", None),
        ("**/.git/config", "a/.git/config", Some("a/.git/config")),
    ];
    for (glob, path, hidden) in cases {
        assert_eq!(mask(&matcher(&[glob]), path).as_deref(), hidden, "{glob} on {path}");
    }
}

#[test]
fn the_walk_enters_only_folders_in_which_something_can_match() {
    let enters = |matcher: &Matcher, folder: &str| {
        let mut names = Path::new(folder).iter().map(Name::plain);
        names
            .try_fold(matcher.root(), |state, name| matcher.inside(&state, &matcher.hits(&state, &name), &name))
            .is_some()
    };
    let anchored = matcher(&["config/*/key", "node_modules"]);
    assert!(enters(&anchored, "config/live"));
    assert!(!["src", "config/live/more", "node_modules"].iter().any(|folder| enters(&anchored, folder)));

    let anywhere = matcher(&["**/*.pem", "**/node_modules"]);
    assert!(enters(&anywhere, "target/deep"));
    assert!(!enters(&anywhere, "web/node_modules") && !enters(&anywhere, ".git"));

    let built_in = Matcher::new(Rule::built_in(Role::RunByHost, ["**/.envrc"]).chain(Rule::bulk())).unwrap();
    assert!(enters(&built_in, "web") && !enters(&built_in, "web/node_modules"));
}

/// A pattern of /repo from one of its folders; `None` if that is hidden whole.
fn below(pattern: &str, folder: &str) -> Option<Vec<String>> {
    let expansion = Expansion { home: Path::new("/home/me"), project: Path::new("/repo"), variables: &BTreeMap::new() };
    let patterns = pattern.parse::<Pattern>().unwrap().below(&expansion, Path::new(folder)).unwrap()?;
    Some(patterns.iter().map(Pattern::to_string).collect())
}

#[test]
fn a_pattern_is_carried_into_a_folder() {
    let cases: [(&str, Option<&[&str]>); 10] = [
        (".env", Some(&[])),
        ("**/.env", Some(&["**/.env"])),
        ("/apps/*/key", Some(&["key"])),
        ("/r*/apps/api/key", Some(&["key"])),
        ("**/api/key", Some(&["**/api/key", "key"])),
        ("apps/api/!key", Some(&["\\!key"])),
        ("apps/api/ key", Some(&["./ key"])),
        ("apps", None),
        ("**/api", None),
        ("apps/api/*", None),
    ];
    for (pattern, expected) in cases {
        assert_eq!(below(pattern, "apps/api").map(|it| it.join(",")), expected.map(|it| it.join(",")), "{pattern}");
    }
}

fn path_of(names: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(names), 1..5).prop_map(|names| names.join("/"))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_folder_hides_what_its_project_hides_in_it(
        glob in path_of(&["a", "b.x", "*", "**", "*.x", "?"]),
        folder in path_of(&["a", "b", "b.x"]),
        paths in prop::collection::vec(path_of(&["a", "b", "b.x", ".x"]), 20),
    ) {
        let (outer, inner) = (matcher(&[&glob]), below(&glob, &folder).map(|globs| matcher(&globs)));
        for path in paths {
            let is_hidden = inner.as_ref().is_none_or(|inner| mask(inner, &path).is_some());
            prop_assert_eq!(is_hidden, mask(&outer, &format!("{folder}/{path}")).is_some(), "{}", path);
        }
    }

    #[test]
    fn a_file_is_hidden_exactly_if_a_glob_matches_it_or_a_folder_above(
        globs in prop::collection::vec(path_of(&["a", "b.x", "*", "**", "*.x", "?", "[ab]"]), 1..4),
        paths in prop::collection::vec(path_of(&["a", "b", "b.x", ".x"]), 20),
    ) {
        let reference: Vec<_> = globs.iter().map(|glob| Pattern::glob(glob).unwrap().compile_matcher()).collect();
        let matcher = matcher(&globs);
        for path in paths {
            let mut above = Path::new(&path).ancestors().filter(|it| !it.as_os_str().is_empty());
            let expected = above.any(|it| reference.iter().any(|glob| glob.is_match(it)));
            prop_assert_eq!(mask(&matcher, &path).is_some(), expected, "{}", path);
        }
    }
}
