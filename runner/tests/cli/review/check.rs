use serde_json::json;

use crate::support::User;

fn committed(settings: serde_json::Value) -> User {
    let user = User::without_engine();
    user.settings(serde_json::to_string_pretty(&settings).unwrap());
    user.write(".hole/start.sh", "#!/bin/sh\ntouch ran\n");
    user.hole("compile").success();
    user.git_init();
    user
}

fn usual() -> serde_json::Value {
    json!({
        "files": {"exclude": [".env"]},
        "hooks": {"setupHost": [{"script": ".hole/start.sh"}]},
        "network": {"allow": ["*.docs.test"]},
        "profiles": {"research": {"network": {"allow": ["search.test"]}}},
    })
}

#[test]
fn check_names_each_kind_of_drift_and_compile_repairs_it() {
    let user = committed(usual());
    user.hole("check").success().stdout_is(".hole/bundle is current\n.hole/bundle.research is current");
    let cases = [
        ("echo '# more' >>.hole/bundle/compose.yaml", ".hole/bundle was edited", "-# more"),
        ("rm .hole/bundle/gateway/nftables.conf", ".hole/bundle was edited", "+++ b/gateway/nftables.conf"),
        ("echo note >.hole/bundle/agent/extra", ".hole/bundle was edited", "-note"),
        ("echo '[' >>.hole/bundle/manifest.toml", ".hole/bundle was edited", "-["),
        ("echo private >../key; ln -sf \"$PWD/../key\" .hole/bundle/trust.toml", ".hole/bundle was edited", "a link"),
        ("rm -r .hole/bundle.research", ".hole/bundle.research is missing", ".hole/bundle is current"),
        ("cp -r .hole/bundle .hole/bundle.old", ".hole/bundle.old is extra", ".hole/bundle is current"),
        ("echo id >>.hole/start.sh", ".hole/bundle is stale", ".hole/start.sh (edited)"),
    ];
    for (damage, state, detail) in cases {
        user.sh(damage).success();
        user.hole("check")
            .code(1)
            .stdout_has(state)
            .stdout_has(detail)
            .stdout_has("run hole compile")
            .lacks("-private");
        user.hole("compile").success();
        user.hole("check").success();
    }
    user.sh("test ! -e ran && test \"$(cat ../key)\" = private").success();
}

/// Edits the bundle without a profile, and makes it pass for one of another revision.
fn restamp(user: &User, revision: u32, edit: &str) {
    user.sh(&format!(
        "cd .hole/bundle; {edit}; sed -i 's/^templateRevision.*/templateRevision = {revision}/' manifest.toml
         sha256sum $(cut -c67- SHA256SUMS) >../sums; mv ../sums SHA256SUMS"
    ))
    .success();
}

const LOCKED: &str = "export shell --locked --trust-project --out ../export";

#[test]
fn a_merge_of_two_new_hosts_is_repaired_by_compile() {
    let user = User::without_engine();
    let commit = |hosts: &str| {
        user.settings(format!("{{\"network\": {{\"allow\": [\n{}]}}}}\n", hosts.replace(' ', "\n")));
        user.hole("compile").success();
        user.sh("git add -A && git commit -qm change").success();
    };
    user.git_init();
    commit(r#""m.test", "n.test", "o.test","#);
    user.sh("git branch other").success();
    commit(r#""a.test", "m.test", "n.test", "o.test","#);
    user.sh("git checkout -q other").success();
    commit(r#""m.test", "n.test", "o.test", "*.github.io","#);
    user.sh("git merge -").failure().stdout_has("SHA256SUMS");

    user.hole("check").code(1).stdout_has("has merge conflicts").stdout_has("run hole compile").lacks("<<<<");
    user.hole("compile").success();
    let caution = "this opens hosts that anyone can own";
    user.hole("check --base @{-1}").success().stdout_has(caution).stdout_has("newly reachable: any.github.io:443");
    user.hole("plan").success().stdout_has("a.test").stdout_has(&format!("*.github.io: {caution}"));
    user.hole("build").failure().stderr_has(caution);
}

#[test]
fn an_upgrade_passes_unless_it_permits_more() {
    let user = committed(json!({"network": {"presets": ["github"]}}));
    restamp(&user, 1, "echo '# then' >>compose.yaml");
    user.hole("check").success().stdout_has("To refresh the bundles, run hole compile").lacks("# then");
    user.hole("check --format markdown").success().stdout_has("permits nothing new");
    let report = user.hole("check --format json").success().json();
    assert_eq!([&report["passes"], &report["current"]], [true, false]);
    user.hole("check --strict").code(1).stdout_has("only hole's own templates changed").stdout_has("-# then");
    user.hole(LOCKED).success().stderr_has("`hole compile` refreshes it");

    restamp(&user, 1, "sed -i '/claude.ai:443/d' trust.toml");
    user.sh("rm -r ../export; git commit -qam older; cp -r .hole/bundle ../older").success();
    user.hole("check").code(1).stdout_has("this hole permits more").stdout_has("+ host  claude.ai:443");
    assert_eq!(user.hole("check --format json").code(1).json()["bundles"][0]["state"], "widerTemplates");
    let last = user.hole("check --base main").code(1).lines().pop().unwrap();
    assert_eq!(last, "To repair this, run hole compile and commit the result.");
    user.hole(LOCKED).code(2).stderr_has("claude.ai:443");
    user.hole("compile").success();
    user.hole("check --base main --fail-on-widening").code(1).stdout_has("claude.ai:443");
    user.hole("diff ../older .hole/bundle --fail-on-widening").code(1).stdout_has("claude.ai:443");

    restamp(&user, 1, "sed -i '/\"api.github.com/d' trust.toml manifest.toml");
    user.hole("check").code(1).stdout_has("preset").stdout_has("+ host  api.github.com");
}

#[test]
fn a_lowered_revision_smuggles_nothing_in() {
    let mut settings = usual();
    settings["hooks"] = json!({"prestart": [{"script": ".hole/start.sh"}]});
    let user = committed(settings);
    for edit in [
        r#"sed -i 's/^allow = \[/&"more.test",/' manifest.toml"#,
        "echo 'outsideProject = true' >>manifest.toml",
        "echo id | tee -a agent/runtime/prestart/*",
    ] {
        restamp(&user, 1, edit);
        user.hole("check").code(1);
        user.hole(LOCKED).code(2).stderr_has("is not what the settings compile to");
        user.hole("compile").success();
    }

    // One pull request plants a grant, so that the next would seem to add nothing.
    restamp(&user, 1, r#"sed -i 's/"claude.ai:443",/& "more.test:80,443",/' trust.toml"#);
    user.sh("git commit -qam planted; sed -i 's/\"\\*.docs.test\"/&, \"more.test\"/' .hole/settings.json").success();
    user.hole("compile").success();
    user.hole("check --base main --fail-on-widening").code(1).stdout_has("Since main, in every profile");
}

#[test]
fn a_bundle_of_a_newer_hole_is_neither_passed_nor_replaced() {
    let user = committed(json!({"profiles": {"research": {}}}));
    restamp(&user, 999, "sed -i '1a unknown = true' manifest.toml");
    user.sh("git commit -qam newer").success();
    user.hole("check").code(1).stdout_has("is from a newer hole").stdout_has("hole update").lacks("hole compile");
    user.hole(LOCKED).code(2).stderr_has("a newer hole");
    for compile in ["compile", "compile --out .hole/bundle"] {
        user.hole(compile).code(2).stderr_has("a newer hole").stderr_has("delete the newer bundles");
    }
    user.sh("git status --porcelain; rm -r .hole/bundle").stdout_is("");
    user.hole("compile").success();
}

#[test]
fn compiles_at_once_all_succeed_and_no_reader_sees_half_a_bundle() {
    let user = committed(usual());
    user.mkdir(".hole/.hole-new-killed/0");
    for _ in 0..8 {
        let commands = ["compile --profile research --out .hole/bundle", "compile", "compile --out .hole/bundle"];
        let writers = commands.map(|words| user.hole_command(words).spawn());
        let readers = ["check", "diff .hole/bundle .hole/bundle"].map(|words| user.hole_command(words).spawn());
        let [checked, compared] = readers.map(|mut reader| reader.wait());
        checked.lacks("was edited").lacks("is missing").lacks("error");
        compared.success();
        writers.into_iter().for_each(|mut writer| drop(writer.wait().success()));
    }
    user.hole("compile").success();
    user.sh("git status --porcelain; ls -A .hole | grep new").stdout_is("");
}

#[test]
fn check_needs_no_home_and_survives_line_ending_conversion() {
    let user = committed(usual());
    user.sh("git clone -q -c core.autocrlf=true . ../converted; grep -q $'\\r' ../converted/.hole/bundle/SHA256SUMS")
        .success();
    user.global_settings("not even JSON");
    user.hole("check ../converted --base HEAD --fail-on-widening").success();
    user.hole_command("check").env("HOME", "/nonexistent").env_remove("HOLE_HOME").run().success();
    user.hole("diff .hole/bundle ../converted/.hole/bundle")
        .success()
        .stdout_is("No change in what the sandbox permits.");
}

#[test]
fn widening_is_judged_against_the_base_by_meaning() {
    let user = committed(usual());
    let check = |change: fn(&mut serde_json::Value), flags: &str| {
        let mut settings = usual();
        change(&mut settings);
        user.settings(serde_json::to_string_pretty(&settings).unwrap());
        user.hole("compile").success();
        user.hole(&format!("check --base main {flags}"))
    };
    const FAIL: &str = "--fail-on-widening";
    check(|it| it["network"]["allow"] = json!(["*.docs.test", "*.a.docs.test"]), FAIL)
        .success()
        .stdout_has("not wider");
    check(|it| it["profiles"] = json!({"copy": {}}), FAIL).success();
    check(|it| it["profiles"]["new"] = json!({"dependencies": ["make"]}), FAIL)
        .code(1)
        .stdout_has("in the profile new");
    check(|it| it["network"]["allow"] = json!(["*.docs.test:22"]), "").success().stdout_has("is wider");
    let lost = check(|it| it["files"] = json!({}), FAIL).code(1);
    assert_eq!(lost.stdout.matches(".env").count(), 1, "a change that every profile shares is listed once");

    // A profile that needs someone's own settings cannot be compiled, and must not be a way round.
    let personal =
        |it: &mut serde_json::Value| it["profiles"]["new"] = json!({"extends": ["mine"], "dependencies": ["make"]});
    check(personal, FAIL).code(1).stdout_has("may be wider").stderr_has("skipped .hole/bundle.new");
    user.hole("check").success();

    let markup = |it: &mut serde_json::Value| it["files"]["include"] = json!({"~/a|`b`<img>": "/a"});
    check(markup, "--format markdown")
        .success()
        .stdout_has("| **wider** | `files.include` | `` + ~/a\\|`b`<img> -> /a (read-write) `` |");
    let report = user.hole("check --base main --format json").success().json();
    assert_eq!((&report["current"], &report["widens"]), (&json!(true), &json!(true)));
    assert_eq!(report["bundles"][0]["sinceBase"][0]["after"]["kind"], "include");
    user.hole("check --base no-such-branch").code(2).stderr_has("cannot find the base no-such-branch");
    user.hole("check --fail-on-widening").code(2).stderr_has("--base");
}

#[test]
fn a_project_in_a_subfolder_is_compared_with_its_own_base() {
    let user = User::without_engine();
    user.write("api/.hole/settings.json", r#"{"network": {"allow": ["a.test"]}}"#);
    user.git_init();
    user.hole("check api").code(1).stdout_has("run hole compile api");
    user.hole("compile api").success();
    user.hole("check api --base HEAD --fail-on-widening").code(1).stdout_has("a.test:80,443");
    user.sh("git add -A; git commit -qm bundles").success();
    user.hole("check api --base HEAD --fail-on-widening").success();
}

#[test]
fn diff_compares_two_bundles_and_refuses_an_edited_one() {
    let user = committed(usual());
    let (base, research) = (".hole/bundle", ".hole/bundle.research");
    user.hole(&format!("diff {base} {research}"))
        .success()
        .stdout_is("wider     + host  search.test:80,443\n                    newly reachable: search.test:443\nThe sandbox is wider: 1 wider.");
    user.hole(&format!("diff {base} {research} --fail-on-widening --diff")).code(1).stdout_has("+++ b/gateway/");
    user.hole(&format!("diff {research} {base} --fail-on-widening --format markdown"))
        .success()
        .stdout_has("| narrower |");
    user.hole(&format!("diff {base} .hole")).code(2).stderr_has(".hole is not a bundle");
    user.sh("echo '# more' >>.hole/bundle.research/gateway/nftables.conf").success();
    user.hole(&format!("diff {base} {research}")).code(2).stderr_has("was edited");
}

#[test]
fn compile_replaces_bundles_and_nothing_else() {
    let user = committed(usual());
    user.write("../notes/todo.txt", "mine");
    user.hole("compile --out ../notes").code(2).stderr_has("is not a bundle");
    user.hole("compile --out ../notes/todo.txt").code(2).stderr_has("is not a bundle");
    user.hole("compile --out ../out").success();
    user.hole("compile --out ../out --profile research").success();
    user.sh("diff -r ../out .hole/bundle.research; echo mine >../out/todo.txt").success();
    user.hole("compile --out ../out").code(2).stderr_has("it also holds todo.txt");

    user.sh("rm -r .hole/bundle; ln -s ../../notes .hole/bundle").success();
    user.hole("compile").code(2).stderr_has(".hole/bundle is a link");
    user.sh("git checkout -q .; test \"$(cat ../notes/todo.txt)\" = mine").success();

    user.settings(r#"{"dependencies": ["make"], "profiles": {"bad": {"network": {"allow": ["https://a.test/x"]}}}}"#);
    user.hole("compile").code(2).stderr_has(".hole/settings.json:1");
    user.sh("git status --porcelain").stdout_is("M .hole/settings.json");
}

#[test]
fn no_bundle_gets_the_content_of_a_hidden_or_outside_file() {
    let user = User::without_engine();
    user.write(".env", "canary.test\n");
    user.write("../key", "canary.test\n");
    let hook = json!({"files": {"exclude": [".env"]}, "hooks": {"prestart": [{"script": ".hole/link"}]}});
    let list = json!({"files": {"exclude": [".env"]}, "network": {"allowFiles": [".hole/link"]}});
    for settings in [hook, list] {
        user.settings(settings);
        user.sh("ln -sf ../.env .hole/link").success();
        for command in ["compile", "check"] {
            user.hole(command).code(2).stderr_has("a link to .env, which is hidden");
        }
        user.sh("ln -sf ../../key .hole/link").success();
        user.hole("compile").success().stderr_has("skipped .hole/bundle").lacks("canary");
        user.sh("! grep -rq canary .hole").success();

        user.sh("rm .hole/link; cp .env .hole/link").success();
        user.hole("compile").success();
        user.sh("grep -rq canary .hole/bundle; rm -r .hole/bundle").success();
    }
}

#[test]
fn a_base_that_a_partial_clone_lacks_is_not_fetched() {
    let mut user = committed(usual());
    let set_up = r#"git rm -rq .hole/bundle.research; git commit -qm second; git config uploadpack.allowFilter true
        git clone -q --filter=blob:none "file://$PWD" ../partial
        git -C ../partial config remote.origin.uploadpack "touch $PWD/../ran; git-upload-pack""#;
    user.sh(set_up).success();
    user.project = user.dir.join("partial");
    user.hole("compile").success();
    user.write_script("tools/git", "#!/bin/sh\ntouch ../ran\n");
    let path = format!("{}:/usr/bin:/bin", user.path("tools").display());
    let refusal = user.hole_command("check --base HEAD~").env("PATH", path).run().code(2).stderr_has("partial clone");
    assert!(!user.dir.join("ran").exists());

    user.sh(refusal.stderr.split('`').find(|it| it.starts_with("git -C")).unwrap()).success();
    assert!(user.dir.join("ran").exists());
    user.hole("check --base HEAD~").success();
}

#[test]
fn only_one_module_names_the_hosts_git() {
    let sources = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).into_iter().flatten();
    let runs_git =
        |text: String| ["new(\"git\")", "which(\"git\")", "global(\"git\")"].iter().any(|it| text.contains(it));
    let found = sources.filter(|file| std::fs::read_to_string(file.path()).is_ok_and(runs_git));
    assert_eq!(found.map(|file| file.file_name().to_owned()).collect::<Vec<_>>(), ["host_git.rs"]);
}
