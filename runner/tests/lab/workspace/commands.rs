use serde_json::json;

use super::{inside, listed, start, with_repository};
use crate::support::{User, World, eventually_equals};

#[test]
fn list_exec_and_stop_reach_a_sandbox_without_a_name() {
    let (user, world) = (User::new(), World::new());
    let port = world.port();
    let settings = user.settings(json!({"profiles": {"dev": {"network": {"offline": true}}}}));
    let global = user.global_settings("{}");
    let user = with_repository(user);
    let sandbox = user.sandbox(&format!("--profile dev --publish {port}:80"));
    let id = sandbox.sh("echo shared >/tmp/file; echo $HOLE_INSTANCE_ID").success().stdout.trim().to_owned();

    let mut entry = listed(&user, &id);
    assert!(entry["uptimeSeconds"].take().is_u64());
    assert!(user.engine().networks().iter().any(|network| entry["network"] == *network), "{entry:#}");
    let expected = json!({
        "kept": false, "state": "running", "health": "ok", "agent": "shell", "profile": "dev", "egress": "offline",
        "docker": false, "loggedIn": null, "ssh": null, "branch": "main", "workspace": "mounted",
        "project": user.project, "settingsFiles": [global, settings],
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(entry[key], *value, "{key} of {entry:#}");
    }
    let table = user.hole("list").success().lines();
    let words = |line: usize| table[line].split_whitespace().collect::<Vec<_>>();
    assert_eq!(words(0).join(" "), "NAME STATE HEALTH AGENT UPTIME EGRESS DOCKER LOGIN SSH BRANCH PORTS");
    assert_eq!(words(1)[..4], [&id, "running", "ok", "shell:dev"]);
    assert_eq!(words(1)[5..], ["offline", "no", "-", "-", "main", &format!("{port}->80/tcp")]);
    assert_eq!(words(2), ["project", user.project.to_str().unwrap(), "(mounted)"]);

    user.hole_command(&format!("exec {id} -- cat /tmp/file -"))
        .stdin("piped")
        .run()
        .success()
        .stdout_is("shared\npiped");
    inside(&user, &id, "exit 3").code(3);
    user.hole(&format!("exec {id} nobody -- touch /tmp/ran")).code(125).stderr_has("no sandbox nobody");
    sandbox.sh("test -e /tmp/ran").failure();

    user.hole(&format!("stop {id}")).success().stderr_has("removed");
    sandbox.finish().code(125);
    user.hole("list --json").success().stdout_is("[]");
    user.engine().assert_nothing_left();
}

#[test]
fn destroying_one_project_asks_first_and_spares_all_else() {
    let (mut user, neighbour) = (User::new(), User::new());
    for (name, project) in [("a", "my_project"), ("b", "myproject")] {
        user.project = user.mkdir(user.dir.join(project));
        user.settings(json!({"container": {"persistHome": true}}));
        start(&user, name, "").success();
    }
    // The same folder and the same name, under another hole home.
    let doomed = user.dir.join("my_project");
    neighbour
        .hole_command("apply shell --detach --name a --scratch")
        .current_dir(&doomed)
        .arg("--trust-project")
        .run()
        .success();
    let volumes = user.engine().volumes();

    let mut refusing = user.hole_command("destroy ../my_project").in_terminal();
    refusing.wait_for("Remove these kept sandboxes with their files: a?");
    refusing.send("\r");
    refusing.wait().code(1);
    inside(&user, "a", "true").success();

    let mut agreeing = user.hole_command("destroy ../my_project/").in_terminal();
    agreeing.wait_for("[y/N]");
    agreeing.send("y\r");
    agreeing.wait().success();
    assert!(listed(&user, "a").is_null());
    assert_eq!(
        (volumes.len(), user.engine().volumes().len()),
        (4, 2),
        "each project had a home and a workspace or view"
    );
    inside(&user, "b", "true").success();
    inside(&neighbour, "a", "true").success();

    user.hole("stop b --rm").success();
    assert_eq!(user.engine().volumes().len(), 1, "the home outlives its sandbox");
    user.sh("cd ..; rm -r myproject; hole destroy myproject").success();
    user.engine().assert_nothing_left();
}

#[test]
fn a_clone_of_which_hole_knows_nothing_any_more_goes_only_by_force() {
    let user = with_repository(User::new());
    start(&user, "a", "--clone").success();
    user.hole("stop a").success();
    user.sh("rm -r ../.hole/instances/a.json ../.hole/kept/a").success();

    user.hole("destroy .").code(1).stderr_has("no record of the workspace");
    user.apply("--name a --clone", "true").code(125).stderr_has("cannot be entered");
    assert_eq!(user.engine().volumes().len(), 1);
    user.hole("destroy . --force").success();
    user.engine().assert_nothing_left();
}

#[test]
fn destroy_and_uninstall_take_only_what_is_holes() {
    let user = with_repository(User::on_spare_engine());
    let docker = |words: &str| user.engine().run(&words.split(' ').collect::<Vec<_>>()).success().lines();
    start(&user, "a", "--clone").success();
    inside(&user, "a", "touch draft").success();
    let agent = user.engine().inspect(&user.engine().container("agent"))["Config"]["Image"].take();
    docker(&format!("tag {} example.test/built-on-hole", agent.as_str().unwrap()));
    docker("volume create hole-foreign_workspace");
    docker("create --name hole-foreign debian:trixie-slim true");

    user.engine().stop();
    user.hole("list").success().stdout_has("a ");
    user.hole("stop a --rm").code(1).stderr_has("cannot be examined");
    user.hole("destroy").code(2);
    user.engine().start();
    user.hole("apply --name a -- test -e draft").success();

    for command in ["destroy", "uninstall", "destroy --yes"] {
        user.hole(command).code(1).stderr_has("uncommitted files: 1");
    }
    assert_eq!(listed(&user, "a")["state"], "running");
    user.apply("", "true").success();
    assert_eq!(user.engine().shared_networks().len(), 1);
    user.hole("destroy --force").success();
    user.engine().assert_nothing_left();
    assert_eq!(user.engine().shared_networks(), [""; 0]);
    let images = docker("images --format={{.Repository}}");
    assert!(!images.iter().any(|image| image.starts_with("localhost/hole-")), "{images:?}");
    assert!(["debian", "example.test/built-on-hole"].iter().all(|it| images.contains(&it.to_string())), "{images:?}");

    docker(&format!("volume create --label=hole.home={} cache", user.hole_home.display()));
    let mut uninstall = user.hole_command("uninstall").in_terminal();
    uninstall.wait_for("Also delete");
    uninstall.send("y\r");
    uninstall.wait().success();
    assert!(!user.binary.exists() && !user.hole_home.exists());
    eventually_equals(|| user.engine().volumes().len(), 0);

    docker("rm hole-foreign");
    docker("volume rm hole-foreign_workspace");
    docker("rmi example.test/built-on-hole");
}
