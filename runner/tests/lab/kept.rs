//! Kept sandboxes under changing settings.

use serde_json::json;

use crate::support::{User, World};

#[test]
fn changes_are_applied_in_place_or_at_a_restart_or_refused_and_the_files_stay() {
    let (user, world) = (User::new(), World::new());
    let site = world.site("api");
    let fetch = format!("curl -sfo /dev/null {}", site.name);
    user.write("count.sh", "echo once >>trace");
    let mut settings = json!({"files": {"exclude": ["*.key"]}, "hooks": {"prestart": [{"script": "count.sh"}]}});
    user.settings(&settings);
    user.hole("apply shell --trust-project --name box --detach").success().stderr_has("--name box");
    user.apply("--name box", &format!("echo mine >~/note; ! {fetch}")).success();
    let first = user.engine().inspect(&user.engine().container("agent"))["Id"].take();

    settings["network"] = json!({"allow": [site.name]});
    settings["environment"] = json!({"MODE": "new"});
    user.settings(&settings);
    user.apply("--name box", &format!("{fetch} && echo $MODE")).success().stdout_is("new").stderr_has(&site.name);
    assert_eq!(user.engine().inspect(&user.engine().container("agent"))["Id"], first);
    assert_eq!(user.read("trace"), "once\n");

    settings["container"] = json!({"memoryLimit": "700m"});
    user.settings(&settings);
    user.apply("--name box", "true").code(125).stderr_has("hole stop box");
    user.hole("exec box -- true").success();
    user.hole("stop box").success();
    assert_eq!(user.engine().running(), [""; 0]);
    user.write("new.key", "secret");
    user.write("new.txt", "plain");
    let from_elsewhere = user.hole_command("apply --name box -- bash -c").arg("cat ~/note new.*").current_dir("/");
    from_elsewhere.run().success().stdout_is("mine\nplain");
    assert_eq!(user.engine().inspect(&user.engine().container("agent"))["HostConfig"]["Memory"], 700 << 20);
    assert_eq!(user.read("trace"), "once\nonce\n");

    user.hole("stop box").success();
    settings["dependencies"] = json!(["make"]);
    user.settings(&settings);
    user.apply("--name box", "true").code(125).stderr_has("needs a new sandbox").stderr_has("make");
    settings["dependencies"] = json!([]);
    user.settings(&settings);
    user.apply("--name box", "cat ~/note").success().stdout_is("mine");

    let saved = ["images", "--quiet", &format!("--filter=label=hole.home={}", user.hole_home.display())];
    assert_eq!(user.engine().run(&saved).lines().len(), 1);
    user.hole("stop box --rm").success();
    user.engine().assert_nothing_left();
    user.engine().run(&saved).success().stdout_is("");
}

#[test]
fn a_failed_first_start_keeps_nothing_and_a_failed_later_one_keeps_all() {
    let user = User::new();
    user.write("check.sh", "test -e fine");
    user.settings(json!({"hooks": {"prestart": [{"script": "check.sh"}]}}));
    user.apply("--name box", "true").code(125);
    user.engine().assert_nothing_left();

    user.write("fine", "");
    user.apply("--name box", "echo mine >~/note; rm fine").success();
    user.hole("stop box").success();
    user.apply("--name box", "true").code(125).stderr_has("prestart");
    assert_eq!(user.engine().running(), [""; 0]);
    user.write("fine", "");
    user.apply("--name box", "cat ~/note").success().stdout_is("mine");

    user.mkdir("../other");
    user.hole("apply shell ../other --name box -- true").code(125).stderr_has("belongs to the project");
}
