//! Which settings files apply, and to which mounts.

use serde_json::json;

use crate::support::{Output, User};

const GLOBAL: &str = "HOLE_SETTINGS_FILE";
const PROJECT: &str = "HOLE_PROJECT_SETTINGS_FILE";

/// An export needs no engine and passes the same gate as a start.
#[track_caller]
fn admit(user: &User, words: &str) -> Output {
    user.sh("rm -rf ../export").success();
    user.hole(&format!("export shell --out ../export {words}"))
}

/// The paths that the plan lists under `label`, up to eight.
#[track_caller]
fn covered(user: &User, label: &str, words: &str) -> String {
    let plan = user.hole(&format!("plan shell --json {words}")).success().json();
    let notes = plan["machine"]["notes"].as_array().unwrap().iter().map(|note| note.as_str().unwrap());
    notes.filter_map(|note| note.strip_prefix(label)?.strip_prefix(": ")).collect()
}

#[test]
fn a_variable_puts_another_file_in_the_place_of_either_and_with_its_trust() {
    let mut user = User::without_engine();
    for name in ["a", "b", "c", "d"] {
        user.write(name, "");
    }
    let settings = |name: &str| json!({"files": {"exclude": [name]}, "network": {"allow": [format!("{name}.test")]}});
    user.global_settings(settings("a"));
    user.settings(settings("b"));
    assert_eq!(covered(&user, "hidden", ""), "a, b");

    let work = user.write(user.dir.join("x/work.json"), settings("c").to_string());
    let other = user.write(user.dir.join("x/other.json"), settings("d").to_string());
    user.set_env(GLOBAL, &work);
    assert_eq!(covered(&user, "hidden", ""), "b, c");
    user.set_env(PROJECT, &other);
    assert_eq!(covered(&user, "hidden", ""), "c, d");
    let asked = admit(&user, "").code(2).stderr_has("d.test").stderr_has("x/other.json").lacks("c.test");
    asked.stderr_has(".hole/settings.json is not read");
    user.hole("explain c.test").success();
    user.hole("explain a.test").code(1);
    user.hole("doctor").stdout_has("x/work.json").stdout_has("x/other.json");

    user.hole("allow e.test").success();
    user.hole("allow f.test --global").success();
    assert!(user.read(&other).contains("e.test") && user.read(&work).contains("f.test"));
    assert_eq!(user.read(".hole/settings.json"), settings("b").to_string());
    user.hole("init").code(2).stderr_has("other.json exists already");
    user.hole("compile").success().stderr_has(PROJECT);
    assert!(user.read(".hole/bundle/manifest.toml").contains("d.test"));
    user.hole("check").success();
    user.write(&work, r#"{"network": {"domainWhitelist": ["old.test"]}}"#);
    user.hole("migrate").success();
    assert!(!user.read(&work).contains("domainWhitelist"));

    user.set_env(GLOBAL, "");
    user.set_env(PROJECT, "");
    assert_eq!(covered(&user, "hidden", ""), "a, b");
    user.write("vars", format!("{GLOBAL}={}", work.display()));
    user.hole("plan --env-file vars").code(2).stderr_has("cannot set HOLE_SETTINGS_FILE");
}

#[test]
fn a_stand_in_that_is_missing_or_relative_is_an_error() {
    let user = User::without_engine();
    user.write("here.json", "{}");
    let missing = user.dir.join("missing.json");
    for (variable, own) in [(GLOBAL, "allow a.test --global"), (PROJECT, "allow a.test"), (PROJECT, "compile")] {
        for words in ["plan", "explain a.test", "migrate", "export --out ../export", own] {
            let run = |value: &str| user.hole_command(words).env(variable, value).run().code(2).stderr_has(variable);
            run("here.json").stderr_has("absolute path");
            run(missing.to_str().unwrap()).stderr_has("does not exist");
        }
    }
    assert!(!missing.exists() && user.read("here.json") == "{}");
}

#[test]
fn global_settings_in_the_project_need_trust() {
    let mut user = User::without_engine();
    let settings = json!({"files": {"exclude": [".env"]}, "profiles": {"p": {"network": {"allow": ["a.test"]}}}});
    user.set_env(GLOBAL, user.write("../outside.json", settings.to_string()));
    admit(&user, "--profile p").success();

    user.set_env(GLOBAL, user.write("inside.json", settings.to_string()));
    admit(&user, "--profile p").code(2).stderr_has("a.test");
    admit(&user, "--profile p --trust-project").success();
    user.write("inside.json", r#"{"dependencies": ["make"]}"#);
    admit(&user, "").code(2).stderr_has("make").stderr_has("- .env");

    user.set_env(GLOBAL, "");
    user.sh("ln -s ../project/inside.json ../.hole/settings.json").success();
    admit(&user, "").code(2).stderr_has("make");
}

#[test]
fn settings_are_found_created_and_edited() {
    let mut user = User::without_engine();
    let files = [("global", user.hole_home.join("settings.json")), ("project .", user.path(".hole/settings.json"))];
    let check = |user: &User, layer: &str, file: &std::path::Path| {
        let hole = |action: &str, flag: &str| user.hole(&format!("settings {action} {layer} {flag}"));
        let path = file.to_str().unwrap();
        hole("get", "").code(1).stderr_has(&format!("settings file '{path}' does not exist"));
        hole("open", "").code(1);
        hole("create", "").success().stdout_is(path);
        hole("get", "").success().stdout_is(path);

        let open = |editor: &str| user.hole_command(&format!("settings open {layer}")).env("EDITOR", editor).run();
        open(r#"echo '{"flies": {}}' >"#).code(1).stderr_has("did you mean `files`");
        open(r#"echo '{"files": {}}' >"#).success();
        open("false").code(2).stderr_has("the editor `false` failed");
        hole("create", "").code(1).stderr_has("settings file already exists");
        hole("create", "--append").success();
        assert!(user.read(file).contains("files"));
        hole("create", "--overwrite").success();
        assert_eq!(user.read(file), "{}\n");
    };
    files.iter().for_each(|(layer, file)| check(&user, layer, file));
    for (variable, layer) in [(GLOBAL, "global"), (PROJECT, "project .")] {
        let file = user.dir.join(format!("new $x/{variable}.json"));
        user.set_env(variable, &file);
        check(&user, layer, &file);
        user.set_env(variable, "relative.json");
        user.hole(&format!("settings create {layer}")).code(2).stderr_has(variable);
        user.set_env(variable, "");
    }
    user.hole("settings create project absent").code(2).stderr_has("cannot open the folder");
    user.write("../victim", "kept");
    user.sh("ln -sf ../../victim .hole/settings.json").success();
    user.hole("settings create project . --overwrite").code(2).stderr_has("leads out of the project");
    assert_eq!(user.read("../victim"), "kept");
}

fn write_all(user: &User, paths: &str) {
    paths.split(' ').for_each(|path| drop(user.write(path, "canary")));
}

fn settings_in(user: &User, folder: &str, settings: serde_json::Value) {
    user.write(format!("{folder}/.hole/settings.json"), settings.to_string());
}

#[test]
fn the_agent_cannot_write_the_global_settings_in_any_mount() {
    let mut user = User::without_engine();
    user.set_env(GLOBAL, user.write("../dot/work.json", "{}"));
    assert_eq!(covered(&user, "read-only", "--library ../dot:/dot:rw"), "/dot/work.json");
    assert_eq!(covered(&user, "read-only", "../dot"), "work.json");
    user.settings(json!({"files": {"include": {"../dot": "/in"}}}));
    assert_eq!(covered(&user, "read-only", ""), "/in/work.json");

    user.sh("ln -s ../dot/work.json link.json").success();
    user.set_env(GLOBAL, user.path("link.json"));
    user.hole("plan").code(2).stderr_has("which leads to your settings");
}

#[test]
fn personal_patterns_apply_to_every_mount_and_a_projects_to_the_project() {
    let user = User::without_engine();
    write_all(&user, "../lib/.env ../lib/a/.env ../lib/a/key ../lib/key ../lib/ci ../lib/theirs ../one/.env");
    let hidden = |words: &str| covered(&user, "hidden", words);
    let lib = "--library ../lib:/l";
    user.settings(json!({"files": {"exclude": ["theirs", "key"]}}));
    assert_eq!(hidden(lib), "");

    let personal = json!({"exclude": ["**/.env", "key", "absent"], "protect": ["ci"]});
    user.global_settings(json!({"files": personal, "profiles": {"p": {"files": {"exclude": ["~/l*/a/key"]}}}}));
    for words in [lib, "--library ../lib:/l:rw", "--library ../lib:/l --scratch"] {
        assert_eq!(hidden(words), "/l/.env, /l/a/.env, /l/key");
    }
    assert_eq!(hidden(&format!("{lib} --profile p")), "/l/.env, /l/a/.env, /l/a/key, /l/key");
    assert_eq!(covered(&user, "read-only", "--library ../lib:/l:rw"), "/l/ci");
    let plan = user.hole(&format!("plan {lib}")).success().stdout_has("**/.env (in every mount)").stdout;
    assert_eq!(plan.matches("`absent` in files.exclude matches nothing").count(), 1, "only for the project");
    assert!(!plan.contains("`**/.env` in"), "{plan}");

    user.settings(json!({"files": {"include": {"../lib": "/i", "../one/.env": "/one"}}}));
    assert_eq!(hidden(""), "/i/.env, /i/a/.env, /i/key");
    assert_eq!(covered(&user, "read-only", ""), "/i/ci");

    user.settings("{}");
    user.sh("ln -s lib ../linked").success();
    user.global_settings(json!({"files": {"exclude": ["~/linked/key", user.dir.join("lib/ci"), "~/lib/a"]}}));
    assert_eq!(hidden("--library ../linked:/l"), "/l/a, /l/ci, /l/key");
    user.hole("plan --library ../lib/a").code(2).stderr_has("you hide it");
}

#[test]
fn personal_patterns_count_from_the_root_of_each_checkout() {
    let user = User::without_engine();
    user.git_init();
    let worktrees = "inner ../beside ../project-worktrees/pooled";
    user.sh(&format!("git init -q sub; for it in {worktrees}; do git worktree add -q $it; done")).success();
    user.sh(&format!("for it in . sub {worktrees}; do touch $it/.env; done")).success();
    let git = json!({"worktreeLinks": "ro", "worktreePool": true});
    user.global_settings(json!({"git": git}));
    assert_eq!(covered(&user, "hidden", ""), "");

    user.global_settings(json!({"git": git, "files": {"exclude": [".env"]}}));
    let all = "~/beside/.env, .env, inner/.env, sub/.env, ~/project-worktrees/pooled/.env";
    assert_eq!(covered(&user, "hidden", ""), all);
    assert_eq!(covered(&user, "hidden", "../beside"), ".env, ~/project/.env, ~/project/inner/.env");
}

#[test]
fn a_bundle_holds_the_personal_patterns_and_one_without_them_is_asked_about() {
    let user = User::without_engine();
    user.write("../lib/.env", "canary");
    user.settings(
        json!({"files": {"exclude": [".env"]}, "libraries": {"../lib": "/l"}, "container": {"docker": true}}),
    );
    user.hole("compile --out ../own").success();
    admit(&user, "--bundle ../own --trust-project").success();
    let hiding_roots = || {
        let policy = user.sh("cat ../export/deliveries/view").stdout;
        policy.matches(r#""hide":[[".env""#).count()
    };
    assert_eq!(hiding_roots(), 1);

    user.global_settings(json!({"files": {"exclude": [".env"]}}));
    admit(&user, "--bundle ../own").code(2).stderr_has(".env (in every mount) becomes .env");
    admit(&user, "").success();
    assert_eq!(hiding_roots(), 2, "the project and the library");
    user.sh("cp -r ../export/bundle ../whole").success();
    user.hole("diff ../whole ../own").stdout_has("wider").stdout_has(".env, was .env (in every mount)");
    user.global_settings("{}");
    admit(&user, "--bundle ../whole").success();
    assert_eq!(hiding_roots(), 2);

    user.settings(json!({"container": {"docker": true}}));
    for docker in [false, true] {
        let include = json!({"../lib": {"path": "/l", "docker": docker}});
        user.global_settings(json!({"files": {"exclude": [".env"], "include": include}}));
        admit(&user, "--trust-project").success();
        assert_eq!(hiding_roots(), 2, "the project and the include");
    }
}

#[test]
fn a_folder_takes_the_restrictions_of_the_projects_around_it_and_no_grant() {
    let user = User::without_engine();
    let api = "packages/api";
    for name in [".env", "a/.env", "key", "secrets/x", "middle", "own", "ci", "top", "draft"] {
        user.write(format!("{api}/{name}"), "canary");
    }
    user.global_settings(json!({"container": {"cpuLimit": 1, "pidsLimit": 900}}));
    let digest = || user.hole(&format!("compile {api} --out ../own")).success().stdout;
    let container = json!({"memoryLimit": "8g", "memorySwapLimit": -1});
    settings_in(
        &user,
        api,
        json!({"files": {"exclude": ["own"]}, "network": {"offline": false}, "container": container}),
    );
    let alone = digest();
    assert_eq!(covered(&user, "hidden", api), "own");

    let exclude = ["**/.env", "packages/api/key", "packages/*/secrets", "top", "**/absent"];
    user.settings(json!({
        "files": {"exclude": exclude, "protect": ["packages/api/ci"], "include": {"~/.ssh": "~/.ssh"}},
        "network": {"offline": true},
        "dependencies": ["make"],
        "container": {"memoryLimit": "1g", "cpuLimit": 4, "pidsLimit": 100},
        "profiles": {"p": {"files": {"exclude": ["**/draft"]}, "dependencies": ["make"]}},
    }));
    settings_in(&user, "packages", json!({"files": {"exclude": ["api/middle"]}}));
    assert_eq!(covered(&user, "hidden", api), ".env, a/.env, key, middle, own, secrets");
    assert_eq!(covered(&user, "read-only", api), "ci");
    assert!(covered(&user, "hidden", &format!("{api} --profile p")).contains("draft"));
    let mut plan = user.hole(&format!("plan shell:p {api}")).success();
    for said in ["enclosing project: ~/project/.hole/settings.json", "offline", "memory 1g", "with swap 2g"] {
        plan = plan.stdout_has(said);
    }
    let plan = plan.stdout_has("processors 1").stdout_has("processes 100");
    plan.lacks(".ssh").lacks("make").lacks("matches nothing").lacks("will ask").lacks("project: ~/.hole");
    assert_eq!(digest(), alone);
    settings_in(&user, "packages", json!({"container": {"runtime": "runsc"}}));
    user.hole(&format!("plan shell {api}")).failure().stderr_has("under the runtime `runsc`");
    settings_in(&user, "packages", json!({"files": {"exclude": ["api/middle"]}}));
    user.hole(&format!("doctor {api}")).stdout_has("~/project/.hole/settings.json (enclosing project)");
    admit(&user, &format!("{api} --bundle ../own")).code(2).stderr_has("hidden: **/.env is lifted");

    settings_in(&user, api, json!({"hooks": {"prestart": [{"script": "key"}]}}));
    user.hole(&format!("compile {api}")).code(2).stderr_has("key, which is hidden from the agent");

    user.hole("plan packages/api/secrets").code(2).stderr_has("hides it").stderr_has("packages/*/secrets");
    user.settings(json!({"files": {"protect": ["packages"]}}));
    assert!(covered(&user, "project", api).ends_with("(read-only)"));
    user.settings("{ not json");
    user.hole(&format!("plan {api}")).code(2).stderr_has("~/project/.hole/settings.json");
}

#[test]
fn a_worktree_in_a_hidden_folder_starts_with_its_repositorys_patterns() {
    let user = User::without_engine();
    user.git_init();
    user.settings(json!({"files": {"exclude": [".worktrees", ".env"]}}));
    user.sh("git worktree add -q .worktrees/a; touch .worktrees/a/.env; mkdir .worktrees/b").success();
    assert_eq!(covered(&user, "hidden", ".worktrees/a"), ".env");
    user.hole("plan .worktrees/b").code(2).stderr_has("hides it");
}

#[test]
fn the_settings_above_a_library_and_inside_a_mount_hide_their_files() {
    let user = User::without_engine();
    write_all(&user, "../mono/libs/a/.env ../mono/libs/a/key ../mono/vault/x api/.env api/ci .env");
    settings_in(&user, "../mono", json!({"files": {"exclude": ["**/.env", "libs/*/key", "vault"]}}));
    assert_eq!(covered(&user, "hidden", "--library ../mono/libs/a:/l"), "/l/.env, /l/key");
    user.hole("plan --library ../mono/vault").code(2).stderr_has("hides it");

    settings_in(&user, "api", json!({"files": {"exclude": [".env"], "protect": ["ci"]}}));
    assert_eq!(covered(&user, "hidden", ""), "api/.env");
    assert_eq!(covered(&user, "read-only", ""), "api/.hole/settings.json, api/ci");
    user.write("api/.hole/settings.json", "{ not json");
    user.hole("plan").code(2).stderr_has("not valid JSON").stderr_has("api/.hole/settings.json");
    user.settings(json!({"files": {"exclude": ["api/.hole"]}}));
    user.hole("plan").success();
}

#[test]
fn a_restriction_that_goes_from_a_project_around_or_inside_is_asked_about_once() {
    let user = User::without_engine();
    write_all(&user, "api/.env web/.env web/key");
    user.settings(json!({"files": {"exclude": ["*/.env", "elsewhere"]}}));
    settings_in(&user, "web", json!({"files": {"exclude": ["key"]}}));
    for folder in ["web", ".", "web"] {
        admit(&user, folder).success();
    }

    user.sh("rm -r web/.hole").success();
    admit(&user, ".").code(2).stderr_has("hidden: key, which the last run in");
    admit(&user, ". --trust-project").success();
    admit(&user, ".").success();

    user.sh("rm -r .hole").success();
    admit(&user, "web").code(2).stderr_has("- .env");
    // This folder has had no run of its own.
    admit(&user, "api").code(2).stderr_has("hidden: */.env, which the last run in").lacks("elsewhere");
    admit(&user, "api --trust-project").success();
    admit(&user, "api").success();
    admit(&user, ".").code(2).stderr_has("- */.env");
}

#[test]
fn one_folder_is_one_mount_however_the_layers_spell_it() {
    let mut user = User::without_engine();
    let lib = user.mkdir("../lib");
    user.sh("ln -s lib ../linked").success();
    user.set_env("LIB", &lib);
    let mounts = |flags: &str| {
        let plan = user.hole(&format!("plan --json {flags}")).success().json();
        let words = |statements: &serde_json::Value| {
            let mounts = statements.as_array().unwrap().iter().filter(|it| it["terms"]["mount"].is_object());
            mounts.map(|it| it["words"].as_str().unwrap()).collect::<Vec<_>>().join("; ")
        };
        [words(&plan["clauses"]), words(&plan["trust"]["asks"])]
    };
    for spelling in ["$HOME/lib/", "${HOME}/lib", lib.to_str().unwrap(), "$LIB", "../lib", "~/linked"] {
        user.global_settings(json!({"libraries": {"~/lib": "~/lib"}}));
        user.settings(json!({"libraries": {spelling: lib}}));
        assert_eq!(mounts(""), ["~/lib -> ~/lib (read-only)", ""], "{spelling}");
        user.settings(json!({"libraries": {spelling: {"path": lib, "readwrite": true}}}));
        assert_eq!(mounts(""), ["~/lib -> ~/lib (read-write)"; 2], "{spelling}");
        assert_eq!(mounts("--library ../linked:/flag"), ["~/linked -> /flag (read-only)", ""], "{spelling}");

        user.global_settings(json!({"files": {"include": {"~/lib": "/first"}}}));
        user.settings(json!({"files": {"include": {spelling: "/later"}}}));
        assert_eq!(mounts(""), ["~/lib -> /later (read-write)"; 2], "{spelling}");
    }
    user.global_settings(json!({"libraries": {"~/lib": "/a", "$LIB": "/b"}}));
    user.settings("{}");
    assert_eq!(mounts("")[0], "$LIB -> /b (read-only); ~/lib -> /a (read-only)");
}
