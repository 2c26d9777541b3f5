//! `container.sudo`, `environmentFiles` and `--workdir`.

use serde_json::json;

use crate::support::User;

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
