//! Reading settings and flags, and the commands that help to write them.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::User;

fn manifest(user: &User, words: &str) -> String {
    user.hole(&format!("plan --show manifest.toml {words}")).success().stdout
}

fn digest(user: &User, words: &str) -> serde_json::Value {
    user.hole(&format!("plan --json {words}")).success().json()["digest"].clone()
}

#[test]
fn a_target_is_an_agent_a_profile_and_a_path_in_any_of_its_forms() {
    let user = User::without_engine();
    user.write("app/.hole/settings.json", json!({"profiles": {"p": {"dependencies": ["make"]}}}).to_string());
    let selected = digest(&user, "claude:p app");
    assert_eq!(digest(&user, "app --profile p"), selected);
    assert_ne!(digest(&user, "app"), selected);
    user.sh("git init -q app").success();
    assert_eq!(digest(&user, "--clone claude:p app"), digest(&user, "claude:p --clone app"));

    user.hole("plan cluade").code(2).stderr_has("neither an agent nor a folder").stderr_has("claude");
    user.hole("plan claude:q app").code(2).stderr_has("defines p");
    user.hole("plan claude:p app --profile q").code(2).stderr_has("two profiles");
    user.hole("plan claude missing").code(2).stderr_has("cannot open the folder missing");
    user.settings(json!({"container": {"enabledAgents": ["codex"]}}));
    user.hole("plan claude").code(2).stderr_has("not enabled");
}

#[test]
fn flags_fold_into_the_settings_and_values_of_variables_stay_out() {
    let user = User::without_engine();
    user.mkdir("../a:b $HOME");
    user.mkdir("../lib");
    user.write("hosts.txt", ".listed.example\n");
    user.write("vars", "export FROM_FILE='canary one'\n");
    let flags = "--library '../a:b $HOME' --library ../lib:/libs/x:rw --domains-file hosts.txt --publish 81:80 \
                 --cpu 1.5 --memory 2GiB --env GIVEN=canary --env-file vars";
    let manifest = manifest(&user, flags);
    for part in ["~/a:b ${$}HOME", "/libs/x", "*.listed.example", "81:80", "1.5", "2g", "${GIVEN}", "${FROM_FILE}"] {
        assert!(manifest.contains(part), "{part} is not in {manifest}");
    }
    assert!(!manifest.contains("canary"));
    user.hole(&format!("plan {flags}")).success().lacks("canary").lacks("is not set");
    user.hole("plan --env 'A B=canary'").code(2).lacks("canary");
    user.hole("plan --env UNSET_ON_THE_HOST").code(2).stderr_has("no such variable");
    user.hole("plan --library ../lib:rx").code(2).stderr_has("PATH:/MOUNT:rw");
}

#[test]
fn hook_globs_match_in_order_and_a_missing_script_only_warns() {
    let user = User::without_engine();
    for name in ["d/20-b.sh", "d/10-a.sh", "d/deep/30-c.sh", "d/.hidden.sh", "d/notes.txt"] {
        user.write(name, "true\n");
    }
    user.settings(json!({"hooks": {"prestart": [{"script": "d/**/*.sh"}, {"script": "gone.sh"}]}}));
    user.hole("plan").success().stderr_has("no script matches `gone.sh`");
    let manifest = manifest(&user, "");
    let places = ["d/10-a.sh", "d/20-b.sh", "d/deep/30-c.sh"].map(|name| manifest.find(name).expect(&manifest));
    assert!(places.is_sorted() && !manifest.contains("hidden.sh") && !manifest.contains("notes"), "{manifest}");

    user.write("d/20-b.sh", "true\r\n");
    user.hole("plan").code(2).stderr_has("`d/20-b.sh` has Windows (CRLF) line endings");
}

#[test]
fn a_project_cannot_make_hole_hang_on_a_host_file_or_print_one() {
    let user = User::without_engine();
    let credentials = user.write("../credentials", "password = canary\n");
    user.sh("mkfifo pipe; ln -s ../credentials link").success();
    for (path, cause) in [
        ("pipe", "not a plain file"),
        ("/dev/zero", "not a plain file"),
        ("~/credentials", "not an allow-list"),
        ("link", "not an allow-list"),
        ("missing", "does not exist"),
    ] {
        user.settings(json!({"network": {"allowFiles": [path]}}));
        user.hole("plan").code(2).stderr_has(cause).lacks("canary");
    }
    user.settings("{}");
    user.hole_command("plan --domains-file").arg(credentials).run().code(2).stderr_has("canary");

    for (target, cause) in
        [("../../credentials", "is a link"), ("../pipe", "not a plain file"), ("gone", "cannot read")]
    {
        user.sh(&format!("ln -sf {target} .hole/settings.json")).success();
        user.hole("plan").code(2).stderr_has(cause).lacks("canary");
    }
}

#[test]
fn an_unset_variable_is_a_warning_at_its_line() {
    let user = User::without_engine();
    user.settings("{\n\"environment\": {\"A\": \"$REGION\"}}");
    user.hole("plan").success().stderr_has("`$REGION` is not set").stderr_has(".hole/settings.json:2");
    user.hole_command("plan").env("REGION", "north").run().success().lacks("is not set");
}

#[test]
fn migrate_rewrites_both_files_in_place() {
    let user = User::without_engine();
    let old = "// ours\n{\"network\": {\"domainWhitelist\": [\"a.example\"]}}\n";
    user.settings(old);
    let linked = user.write("../dotfiles/hole.json", r#"{"network": {"allowedPorts": [8443]}}"#);
    user.sh("mkdir ../.hole; ln -s ../dotfiles/hole.json ../.hole/settings.json; chmod 600 ../dotfiles/hole.json")
        .success();
    user.hole("plan").code(2).stderr_has("hole migrate").stderr_has("*.a.example:8443");

    user.hole("migrate --dry-run").success().stdout_has("+{\"network\": {\"allow\"");
    assert_eq!(user.read(".hole/settings.json"), old);
    user.hole("migrate").success();
    let new = "// ours\n{\"network\": {\"allow\": [\"a.example:8443\", \"*.a.example:8443\"]}}\n";
    assert_eq!(user.read(".hole/settings.json"), new);
    assert_eq!(user.read(&linked), r#"{"network": {}}"#);
    assert_eq!(linked.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    user.hole("plan").success();
    user.hole("migrate").success().stderr_has("Nothing to migrate");
}

#[test]
fn init_writes_settings_that_plan_accepts_and_never_overwrites() {
    let mut user = User::without_engine();
    user.write(".env", "KEY=1");
    user.write("web/package-lock.json", r#"{"resolved": "https://lock.example/a.tgz"}"#);
    user.write("Cargo.toml", "");
    user.write("requirements.txt", "six # old line ends\r-i https://returns.example/simple\r");
    user.write("../.cargo/registry/index/index.example-0123/config.json", r#"{"dl": "https://files.example/{crate}"}"#);
    user.write_script(
        "../bin/npm",
        "#!/bin/sh\n[ \"$PWD $*\" = '/ config get registry' ] && echo https://mirror.example/\n",
    );
    let npmrc = "\u{feff}//scoped.example/:_authToken=${NPM_TOKEN}\r\n".encode_utf16();
    user.write("../.npmrc", npmrc.flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    user.set_env("NPM_TOKEN", "canary");
    user.write_script(".venv/bin/npm", "#!/bin/sh\necho https://canary.example/\n");
    user.sh("PATH=$PWD/.venv/bin:$PATH hole init").success();

    let text = user.read(".hole/settings.json");
    for part in [
        ".env",
        "lock.example",
        "returns.example",
        "index.example",
        "files.example",
        "mirror.example",
        r#""NPM_TOKEN": { "hosts": ["scoped.example"]"#,
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    assert!(!text.contains("canary") && !text.contains("GITHUB_TOKEN"));
    user.hole("plan").success().stdout_has("lock.example");

    user.settings("// mine");
    user.hole("init").code(2).stderr_has("exists already");
    user.hole("init --print").success().stdout_is(&text);
    assert_eq!(user.read(".hole/settings.json"), "// mine");
}

#[test]
fn init_leaves_committed_fixtures_and_asks_the_one_question() {
    let user = User::without_engine();
    for file in ["tests/.env", "filled/.env", "tests/dev.pem"] {
        user.write(file, "KEY=dummy");
    }
    user.write("Gemfile.lock", "remote: https://lock.example/");
    user.git_init();
    user.sh("git update-index --skip-worktree filled/.env; echo KEY=1 | tee .env filled/.env >id_rsa").success();
    user.write("a [b]/.env", "KEY=1");

    let mut init = user.hole_command("init").in_terminal();
    init.wait_for("[y/N]");
    assert!(init.transcript().contains("lock.example") && init.transcript().contains("they are committed"));
    init.send("y\n");
    init.wait().success();
    let plan = user.hole("plan").success().stdout_has("hidden: .env, a [b]/.env, filled/.env, id_rsa\n");
    plan.lacks("look like secrets");
    user.hole("trust show").success().stdout_has("lock.example");

    // Nobody has seen it.
    user.sh("rm -r .hole; hole trust revoke; hole init").success().stderr_has("nothing is granted");
    user.hole("trust show").success().lacks("lock.example");
}

#[test]
fn init_lets_no_file_of_the_project_say_where_a_token_goes() {
    let mut user = User::without_engine();
    user.write("package.json", "{}");
    user.set_env("NPM_TOKEN", "canary");
    let init = |npmrc: &str| {
        let path = user.write(npmrc, "//a.example/:_authToken=${NPM_TOKEN}\n");
        user.hole_command("init --print").env("NPM_CONFIG_USERCONFIG", path).run().success()
    };
    init(".npmrc").lacks("a.example").stderr_has("NPM_TOKEN is not in `secrets`");
    init("../work.npmrc").stdout_has(r#""NPM_TOKEN": { "hosts": ["a.example"]"#);
}

#[test]
fn the_diff_of_migrate_shows_tabs_and_no_line_ends_and_spells_out_escapes() {
    let user = User::without_engine();
    for end in ["\n", "\r\n", "\r"] {
        let old = "{\n\t// \u{1b}[2J\n\t\"network\": {\n\t\t\"domainWhitelist\": []\n\t}\n}\n".replace('\n', end);
        user.settings(&old);
        let diff = "\n \t// \\u{1b}[2J\n \t\"network\": {\n-\t\t\"domainWhitelist\": []\n+\t\t\"allow\": []\n";
        user.hole("migrate").success().stdout_has(diff);
        assert_eq!(user.read(".hole/settings.json"), old.replace("domainWhitelist", "allow"));
    }
}

#[test]
fn an_own_agent_s_files_are_read_in_the_encodings_of_the_settings() {
    let user = User::without_engine();
    let wide = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>();
    user.write("../.hole/agents/mine/command.json", wide(r#"["mine"]"#));
    user.write("../.hole/agents/mine/allow.txt", wide("mine.example\r\n"));
    user.write("../.hole/agents/mine/recipe.json", wide(r#"{"packages": ["cowsay"]}"#));
    user.hole("plan mine").success().stdout_has("mine.example");
    user.hole("plan mine --show agent/Dockerfile").success().stdout_has("cowsay");
    user.write("../.hole/agents/mine/command.json", b"[\"mine\",\n\"f\xfcr\"]");
    user.hole("plan mine").code(2).stderr_has("command.json:2").stderr_has("save it as UTF-8");
    user.write("../.hole/agents/mine/recipe.json", r#"{"packages": ["make"], "packages": []}"#);
    user.hole("plan mine").code(2).stderr_has("`packages` is given twice");
}

#[test]
fn schema_completions_and_the_man_page_describe_this_binary() {
    let user = User::without_engine();
    let schema = user.hole("schema").success().json();
    assert_eq!(schema["properties"]["git"]["properties"]["worktreeLinks"]["enum"], json!(["off", "ro", "rw"]));
    for shell in ["bash", "zsh", "fish"] {
        user.hole(&format!("completions {shell}")).success().stdout_has("with-docker").lacks("supervise ");
    }
    let complete =
        "source <(hole completions bash); COMP_WORDS=(hole mig); COMP_CWORD=1; _hole hole mig; echo $COMPREPLY";
    user.sh(complete).success().stdout_is("migrate");
    user.hole("completions man")
        .success()
        .stdout_has(".TH hole 1")
        .stdout_has("HOLE APPLY")
        .stdout_has(r"with\-docker");
}

#[test]
fn doctor_reports_every_finding_with_its_fix() {
    let mut user = User::without_engine();
    user.settings(r#"{"netwrok": {}}"#);
    user.write_script("../bin/docker", "#!/bin/sh\n");
    let output = user.hole("doctor").code(1).stdout_has("FAILED  settings").stdout_has("FAILED  engine");
    output.stderr_has("did you mean `network`?").stderr_has("start the engine");

    user.settings("{}");
    user.tap_engine(|_| Some((200, r#"{"Version": "24.0.9"}"#.into())));
    user.hole("doctor").code(1).stdout_has("ok      settings").stderr_has("upgrade Docker to 26.0");
}

#[test]
fn init_writes_through_no_link() {
    let user = User::without_engine();
    user.mkdir(&user.hole_home);
    user.sh("ln -s ../.hole .hole").success();
    user.hole("init").code(2).stderr_has("leads out of the project");
    assert!(!user.hole_home.join("settings.json").exists());
}

#[test]
fn files_of_flags_that_the_agent_can_write_give_it_nothing_unasked() {
    let mut user = User::without_engine();
    user.set_env("TOKEN", "canary");
    for folder in [".", ".."] {
        user.write(format!("{folder}/bare.env"), "TOKEN\n");
        user.write(format!("{folder}/hosts.txt"), "added.example\n");
    }
    let asks = |flags: &str| user.hole(&format!("plan --json {flags}")).success().json()["trust"]["asks"].to_string();
    assert_eq!(asks("--env-file ../bare.env --domains-file ../hosts.txt"), "[]");
    assert!(asks("--domains-file hosts.txt").contains("added.example"));
    user.hole("plan --env-file bare.env").code(2).stderr_has("--env TOKEN");

    user.write("../paths.env", "SHARED=/etc\n");
    user.sh("ln -s ../paths.env linked.env").success();
    user.hole("plan --env-file ../paths.env").success();
    user.hole("plan --env-file linked.env").code(2).stderr_has("a link that an agent can set");
    user.global_settings(json!({"libraries": {"$SHARED": "/libs/shared"}}));
    user.hole("plan --env-file ../paths.env").code(2).stderr_has("sets SHARED, which the settings use in a path");
}
