//! Clones, SSH keys and the commands on kept sandboxes, as far as they need no engine.

use serde_json::json;

use crate::support::User;

#[test]
fn a_clone_needs_a_name_before_any_hook_runs() {
    let user = User::without_engine();
    user.write_script("../setup.sh", "#!/bin/sh\ntouch \"$HOLE_PROJECT_DIR/hook-ran\"\n");
    user.global_settings(json!({"hooks": {"setupHost": [{"script": "~/setup.sh"}]}}));
    user.git_init();
    for flag in ["--clone", "--scratch"] {
        user.hole(&format!("apply shell {flag}")).code(125).stderr_has(&format!("{flag} needs --name"));
    }
    assert!(!user.path("hook-ran").exists());
}

#[test]
fn only_the_top_of_a_checkout_is_cloned() {
    let user = User::without_engine();
    user.hole("plan shell --clone").code(2).stderr_has("--clone URL or --scratch");
    user.write("part/file", "");
    user.git_init();
    user.hole("plan shell part --clone").code(2).stderr_has("only a part of the repository");
    user.hole("plan shell --clone").success();
}

#[test]
fn a_key_that_cannot_work_is_named_in_the_plan() {
    let user = User::without_engine();
    user.git_init();
    user.sh("ssh-keygen -qt ed25519 -N '' -f ../key; cp ../key inside").success();
    user.hole("plan shell --ssh-key ../missing").code(2).stderr_has("cannot read");
    user.hole("plan shell --ssh-key ../key.pub").code(2).stderr_has("is not a private key");
    user.hole("plan shell --deploy-key").code(2).stderr_has("which repository");
    assert!(user.hole("plan shell --ssh-key inside").success().text().contains("which is mounted"));

    user.sh("git remote add origin https://git.example/team/app.git").success();
    assert!(user.hole("plan shell --deploy-key").success().text().contains("hole allow git.example:22"));
    user.global_settings(json!({"network": {"allow": ["git.example:22"]}}));
    user.hole("plan shell --deploy-key").success().lacks("hole allow git.example");
}

#[test]
fn commands_name_the_sandbox_that_is_not_there() {
    let user = User::without_engine();
    user.hole("list").success().stdout_is("").stderr_has("no sandboxes");
    user.hole("list --json").success().stdout_is("[]");
    user.hole("exec nobody").code(125).stderr_has("no sandbox nobody");
    user.hole("stop nobody --rm --force").code(2).stderr_has("no sandbox nobody");
    user.hole("stop ../x").code(2).stderr_has("not a valid name");
    user.hole("stop a --force").code(2).stderr_has("--rm");
    user.hole("upload-pack /hole/../x").failure().stdout_is("");
}

#[test]
fn uninstall_without_an_engine_says_what_stays_and_takes_the_binary() {
    let user = User::without_engine();
    let settings = user.global_settings("{}");
    user.mkdir(user.hole_home.join("kept/api"));
    user.hole("destroy").code(2);

    // In a terminal too: the home holds all that is known of a sandbox which is still on the engine.
    let output = user.hole_command("uninstall").in_terminal().wait().success();
    output.stdout_has("stay on the engine, among them the sandboxes api").lacks("[y/N]");
    assert!(!user.binary.exists() && settings.exists());
}

#[test]
fn uninstall_deletes_the_home_only_after_a_yes() {
    for (answer, stays) in [(None, true), (Some("\r"), true), (Some("y\r"), false)] {
        let user = User::without_engine();
        let settings = user.global_settings("{}");
        let output = answer.map_or_else(
            || user.hole("uninstall --yes --force"),
            |answer| {
                let mut terminal = user.hole_command("uninstall").in_terminal();
                terminal.wait_for("[y/N]");
                terminal.send(answer);
                terminal.wait()
            },
        );
        output.success();
        assert_eq!((user.binary.exists(), settings.exists()), (false, stays), "{answer:?}");
    }
}
