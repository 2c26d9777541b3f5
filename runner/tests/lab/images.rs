//! The agent's image: its user, what settings add to it, and images that were built elsewhere.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::support::{Authority, User, World, is_podman};

#[track_caller]
fn assert_mirrored(user: &User, flags: &str, name: &str) {
    let script =
        "touch made ~/in-home && git init -q ~/repository && sudo -n true && echo $(id -un) $(id -u):$(id -g) ~";
    let expected = format!("{name} {}:{} {}", user.uid, user.gid, user.home.display());
    user.apply(flags, script).success().stdout_is(&expected);
    let made = user.path("made").metadata().unwrap();
    assert_eq!((made.uid(), made.gid()), (user.uid, user.gid));
}

#[test]
fn every_kind_of_user_is_mirrored_with_sudo() {
    // A rootless engine serves one user.
    if is_podman() {
        let user = User::new();
        return assert_mirrored(&user, "", &user.name);
    }
    // A macOS user, one who meets Ubuntu's stock user, one from a directory service, and root.
    for (uid, gid) in [(501, 20), (1000, 1000), (1_234_567_890, 1_234_500_513), (0, 0)] {
        let mut user = User::new().with_ids(uid, gid);
        if user.name == "visitor" {
            user.name = "ada.l".into();
            user.set_env("USER", "ada.l");
        }
        assert_mirrored(&user, "", &user.name);
    }
}

#[test]
fn the_users_own_agent_stack_packages_and_hooks_are_built_in() {
    let user = User::new();
    let own = |path: &str, text: &str| user.write(user.hole_home.join(path), text);
    own("agents/parrot/command.json", r#"["parrot", "built in"]"#);
    own("agents/parrot/allow.txt", "");
    own("agents/parrot/recipe.json", r#"{"state": ["~/.parrot"], "variables": {"SAYS": "\"$5\" \\ ${X}"}}"#);
    own("agents/parrot/parrot", "#!/bin/sh\nprintf '<%s>' \"$@\" \"$SAYS\" $(cat ~/.parrot/* ~/perch) $(seed)");
    own("agents/parrot/install-root.sh", "set -e; make --version; install parrot /usr/local/bin/");
    own("agents/parrot/install-user.sh", "mkdir ~/.parrot; echo \"$SAYS\" | wc -c > ~/.parrot/installed");
    own("stacks/seed/recipe.json", r#"{"path": ["~/seed"]}"#);
    own("stacks/seed/install-user.sh", "mkdir ~/seed; echo 'echo sunflower' > ~/seed/seed; chmod +x ~/seed/seed");
    own("stacks/seed/prestart.sh", "echo prestart >> ~/perch");
    user.write(".hole/setup.sh", "sudo -n true && id -un > perch");
    user.global_settings(json!({"container": {"enabledAgents": ["parrot"], "stacks": ["seed"]}}));
    user.settings(json!({
        "dependencies": ["make"],
        "hooks": {"setup": [{"script": ".hole/setup.sh"}]},
        "agents": {"parrot": {"args": ["$WORD"]}},
    }));

    let said = user.hole_command("apply --trust-project -- '$WORD' ''").env("WORD", "two words").run().success();
    let expected = format!(r#"<built in><two words><$WORD><><"$5" \ ${{X}}><12><{}><prestart><sunflower>"#, user.name);
    said.stdout_is(&expected);
    user.hole("plan").success().stdout_has("this project's own, because of its dependencies, hooks.setup");

    user.write(".hole/setup.sh", "echo the hook is broken; exit 3");
    user.hole("apply --trust-project").code(125).stderr_has("the hook is broken");
    user.engine().assert_nothing_left();
}

#[test]
fn a_company_authority_is_trusted_in_the_build_and_in_the_sandbox() {
    let (user, world) = (User::new(), World::borrowing(&["intranet.example"]));
    let site = world.site_with(&["intranet.example"], world.address(), Authority::Private);
    let settings = |certificates: Value| {
        let container = json!({"caCertificates": certificates, "stacks": ["node-runtime", "python-runtime"]});
        let hooks = json!({"setup": [{"script": "setup.sh"}]});
        user.settings(json!({"container": container, "hooks": hooks, "network": {"allow": [site.name]}}));
    };
    let fetch = r#"set -e; url=https://intranet.example/
        curl -fsS $url
        node -e 'fetch(process.argv[1]).then(answer => answer.text()).then(console.log)' $url
        python3 -c 'import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read())' $url"#;
    user.write("setup.sh", fetch);
    user.write("company.pem", std::fs::read(Authority::Private.certificate()).unwrap());
    user.engine().stock("node:24-bookworm-slim");

    settings(json!([]));
    user.hole("build --trust-project").failure().stderr_has("curl: (60)");
    settings(json!(["company.pem"]));
    user.apply("", fetch).success();
}

#[test]
fn a_pushed_image_runs_with_no_build_also_for_another_user() {
    let (builder, world) = (User::new(), World::new());
    let mut registry = world.registry(&["registry"]);
    let image = format!("{}/team/agent:1", registry.name);
    builder.write("setup.sh", "mkdir ~/tools && echo $HOME/tools > ~/tools/place");
    builder.settings(json!({"hooks": {"setup": [{"script": "setup.sh"}]}}));
    builder.hole(&format!("build --trust-project --push {image}")).success().stdout_is(&image);
    builder.engine().run(&["rmi", &image]).success();

    let colleague = User::new().with_own_home();
    let colleague = if is_podman() { colleague } else { colleague.with_ids(4321, 4321) };
    let flags = format!("--image {image}");
    let run = colleague.apply(&flags, "touch ~/tools/mine && ls ~/tools").success();
    run.stdout_is("mine\nplace").lacks("building the agent image");
    colleague.hole(&format!("plan shell {flags}")).success().stdout_has("prebuilt");
    assert!(registry.log().contains("/v2/team/agent/manifests/"));
    assert_mirrored(&colleague, &flags, &colleague.name);
    colleague.hole(&format!("build {flags}")).failure().stderr_has("none to build");
    builder.engine().run(&["rmi", &image]).success();
}

#[test]
fn a_persistent_home_belongs_to_one_project_until_it_is_destroyed() {
    let user = User::on_spare_engine();
    user.global_settings(json!({"container": {"persistHome": true}}));
    let count = "echo run >> ~/runs; wc -l < ~/runs";
    user.apply("", count).success().stdout_is("1");
    user.apply("", count).success().stdout_is("2");
    user.apply(user.mkdir("../other").to_str().unwrap(), count).success().stdout_is("1");
    user.hole("destroy .").success();
    user.apply("", count).success().stdout_is("1");
}
