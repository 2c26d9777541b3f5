//! How the agent's changes to git's config meet the host's.

use hole_compiler::view::git;
use hole_compiler::view::git_config::Versions;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const BASE: &str = "# mine\n[core]\n\tbare = false ; why\n[Branch \"a\"] remote = origin\n";

fn versions(agent_adds: &str, host_adds: &str) -> Versions {
    Versions { base: BASE.into(), ours: format!("{BASE}{agent_adds}"), host: format!("{BASE}{host_adds}") }
}

#[test]
fn only_harmless_keys_pass_and_the_hosts_text_stays() {
    let upstream = "[branch \"b\"]\n\tmerge = refs/heads/b\n\tremote = origin\n";
    let settled = versions(upstream, "").settled().unwrap();
    assert_eq!((&settled.host, settled.agree()), (&format!("{BASE}{upstream}"), true));
    for harmful in [
        "[core]\nfsmonitor = x\n",
        "[core] bare = true\n",
        "[branch \"b\"]\nremote = ./evil\n",
        "[branch \"b\"]\nremote = evil\n",
        "[branch \"b\"]\nmerge = \"refs/x\\n[core]\\npager=x\"\n",
        "[branch \"b\\\"] [core] pager = x #\"]\nremote = origin\n",
        "[remote \"origin\"]\nurl = ext::x\n",
        "[include]\npath = x\n",
        "[extensions]\nworktreeConfig = true\n",
        "# a note\n",
    ] {
        let settled = versions(harmful, "").settled().unwrap();
        assert_eq!((&*settled.host, settled.agree()), (BASE, false), "{harmful}");
    }
    assert_eq!(versions("[broken\n", "").settled(), None);
}

#[test]
fn keys_are_merged_one_by_one_and_a_conflict_is_not_forgotten() {
    let settled = versions("[a]\n\tx = 1\n", "[b]\n\ty = \" 2\"\n").settled().unwrap();
    assert_eq!(settled.merged(), Ok(format!("{BASE}[a]\n\tx = 1\n[b]\n\ty = \" 2\"\n")));
    let conflict = versions("[a]\n\tx = 1\n", "[a]\n\tx = 2\n");
    for versions in [conflict.settled().unwrap(), conflict] {
        assert_eq!(versions.merged(), Err(vec!["a.x".to_owned()]));
    }
}

#[test]
fn a_pointer_counts_only_if_no_link_can_turn_it() {
    let leads_to = |text: &str| git::pointer("/app/lib/.git".as_ref(), text.as_bytes(), "gitdir: ");
    assert_eq!(leads_to("gitdir: ../.git/modules/lib\n"), Some("/app/.git/modules/lib".into()));
    assert_eq!(leads_to("gitdir: /app/.git/worktrees/w\n"), Some("/app/.git/worktrees/w".into()));
    for text in
        ["gitdir: x/../../.git\n", "gitdir: ../.git \n", "gitdir: ../.git\0x\n", "gitdir: ../../../x\n", "../.git\n"]
    {
        assert_eq!(leads_to(text), None, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_text_makes_the_host_get_a_key_that_runs_something(
        words in prop::collection::vec(prop::sample::select(&[
            "[core]", "[branch \"", "\"]", "[branch.b]", "\n", "\n", "\\", "\"", " ", "#", "\r", "\u{e9}", "b",
            "remote = origin", "merge = refs/", "pager = x", "=",
        ][..]), 0..12),
    ) {
        if let Some(settled) = versions(&words.concat(), "[late]\nkey").settled() {
            prop_assert!(!settled.host.contains("pager"), "{}", settled.host);
            prop_assert_eq!(settled.settled().map(|it| it.host), Some(settled.host));
        }
    }
}
