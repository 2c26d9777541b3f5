//! `container.sudo`, `environmentFiles` and `--workdir`.

use serde_json::json;

use crate::support::{User, World};

#[test]
fn without_sudo_neither_a_program_nor_the_next_start_gives_root() {
    let user = User::new();
    user.write("setup.sh", "sudo install -m 4755 /usr/bin/id /usr/local/bin/root-id");
    let file = user.write("../shared.conf", "");
    let mut settings = json!({
        "hooks": {"setup": [{"script": "setup.sh"}]},
        "files": {"include": {file.to_str().unwrap(): "~/.a/share/x"}},
        "container": {"stacks": ["node"], "enabledAgents": []},
    });
    user.settings(&settings);
    // The first is on root's PATH. Through the link, root would hand over /usr/share as a folder of the include.
    let plant = r#"
        mkdir -p ~/.local/bin; cd ~/.local/bin
        for name in bash install chown grep; do
            printf '#!/bin/sh\n[ "$(id -u)" != 0 ] || touch /got-root\nexec /usr/bin/%s "$@"\n' $name >$name; chmod +x $name
        done
        mv ~/.a ~/.moved && ln -s /usr ~/.a"#;
    let gains = "test -e /got-root && echo ran; test -O /usr/share && echo owns; true";
    user.apply("--name before", &format!("sudo id -u; root-id -u; {plant}")).success().stdout_is("0\n0");
    user.hole("stop before").success();
    user.apply("--name before", gains).success().stdout_is("ran\nowns");
    user.hole("stop before").success();
    settings["container"]["sudo"] = false.into();
    user.settings(&settings);
    user.apply("--name before", "true").code(125).stderr_has("needs a new sandbox");

    user.apply("--name box", &format!("! sudo -n true && test $(root-id -u) != 0 && {plant}")).success();
    user.hole("stop box").success();
    user.apply("--name box", gains).success().stdout_is("");

    let root = User::new().with_ids(0, 0);
    root.settings(json!({"container": {"sudo": false}}));
    root.apply("", "true").code(125).stderr_has("you are root");
}

#[test]
fn files_set_variables_and_the_agent_starts_in_its_folder() {
    let user = User::new();
    user.write("sub dir/one.env", "A=1\nB=1\nC=1\nTOKEN=real-value");
    let outside = user.write("../two.env", "B='two words'\nHTTPS_PROXY=http://only-inside.test");
    user.settings(json!({
        "environmentFiles": ["sub dir/one.env", outside],
        "environment": {"C": "own"},
        "secrets": {"TOKEN": {"hosts": ["site.test"]}},
        "network": {"allow": ["site.test"]},
    }));
    user.hole("apply shell -- true").code(125).stderr_has("one.env").lacks("real-value");
    let script = r#"echo "$A|$B|$C|${PWD##*/}"; [[ $TOKEN != real-value ]] && HTTPS_PROXY= curl -sfo /dev/null https://site.test"#;
    user.apply("--name box --workdir 'sub dir'", script).success().stdout_is("1|two words|own|sub dir");
    user.hole("exec box -- pwd").stdout_has("/sub dir");
    user.apply("--name box", "pwd").stdout_has("/sub dir");
    user.apply("--name box --workdir .", "true").success();
    user.hole("exec box -- pwd").success().lacks("/sub dir");
    user.sh("! grep -r real-value ../.hole").success();
    user.apply("--workdir ..", "true").code(125).stderr_has("outside the project");
    user.apply("--workdir missing", "true").code(125).stderr_has("is no folder");

    user.write("sub dir/one.env", "PATH");
    user.apply("", "true").code(125).stderr_has("an agent can write that file");
    user.hole("export shell --out ../export").failure().stderr_has("cannot export environmentFiles");
}

#[test]
fn an_env_file_that_the_agent_can_write_steers_nothing_on_the_host() {
    let (mut user, world) = (User::new(), World::new());
    let (site, proxy) = (world.site("site"), world.site("proxy"));
    user.global_settings(json!({"network": {"allow": [site.name]}}));
    let named = format!("http://{}:80", proxy.address);
    user.write("dev.env", format!("https_proxy={named}"));
    let fetch = format!("curl -fsS {}/fetched", site.name);
    user.apply("--env-file dev.env", &fetch).success();
    assert!(site.received("/fetched") && !proxy.received("/fetched"));

    user.write("../common/dev.env", "PATH");
    user.apply("--env-file ../common/dev.env --library ../common", "true").success();
    user.apply("--env-file ../common/dev.env --library ../common:rw", "true")
        .code(125)
        .stderr_has("an agent can write");
    user.settings(json!({"environmentFiles": ["../common/dev.env"]}));
    user.apply("--library ../common:rw", "true").code(125).stderr_has("an agent can write");

    user.write("dev.env", "KEYS=/etc");
    user.settings(json!({"secrets": {"TOKEN": {"hosts": [site.name], "from": {"file": "$KEYS/hostname"}}}}));
    user.apply("--env-file dev.env", "true").code(125).stderr_has("sets KEYS");

    user.settings(json!({}));
    user.set_env("https_proxy", named);
    user.apply("", &fetch);
    assert!(proxy.received("/fetched"));
}

#[test]
fn no_writable_mount_may_hold_what_hole_obeys_unasked() {
    let user = User::new();
    let refused = |flags: &str, file: &str| {
        user.apply(&format!("--library ../tools {flags}"), "true").success();
        let said = user.apply(&format!("--library ../tools:rw {flags}"), "true").code(125);
        said.stderr_has("the agent could change").stderr_has(file);
    };
    user.write("../tools/policy.json", "{}");
    refused("--policy ../tools/policy.json", "policy.json");
    user.write("../tools/hosts", "example.com");
    refused("--domains-file ../tools/hosts", "tools/hosts");
    user.global_settings(json!({"hooks": {"setupHost": [{"script": user.dir.join("tools/*.sh")}]}}));
    refused("", "*.sh");
    user.global_settings(json!({"hooks": {"prestart": [{"script": user.dir.join("too*/later.sh")}]}}));
    refused("", "tools");

    user.global_settings("{}");
    let script = user.write("setup.sh", "echo ran");
    user.write("../policy.json", json!({"require": {"hooks": {"setupHost": [{"script": script}]}}}).to_string());
    user.apply("--policy ../policy.json", "true").code(125).stderr_has("could change").lacks("ran\n");
}

#[test]
fn a_running_sandbox_is_not_entered_once_a_library_hides_more() {
    let user = User::new();
    user.write("../lib/key", "canary");
    user.write("../lib/.hole/settings.json", r#"{"files": {"exclude": ["other"]}}"#);
    user.apply("--name box --library ../lib", "cat ../lib/key").success().stdout_is("canary");
    user.apply("--name box", "true").success();
    user.write("../lib/.hole/settings.json", r#"{"files": {"exclude": ["other", "key"]}}"#);
    user.apply("--name box", "cat ../lib/key").code(125).stderr_has("needs a restart").lacks("canary");
    user.hole("stop box").success();
    user.apply("--name box", "cat ../lib/key").success().stdout_is("");
}
