//! What the sandbox sees of the host's files. These also run on Podman.

use serde_json::json;

use crate::support::User;

/// As an editor saves.
fn replace(user: &User, path: &str, content: &str) {
    user.write("../saved", content);
    std::fs::rename(user.path("../saved"), user.path(path)).unwrap();
}

fn listing(user: &User) -> Vec<String> {
    user.sh("find . | sort").success().lines()
}

#[test]
fn excluded_files_show_nothing_and_leave_nothing() {
    let mut user = User::new();
    user.project = user.mkdir("../a:b $x #1");
    let hidden = [".env", "routes/$id.key", "deep/er/tls.pem", "secrets/token", "data/1", "data/x/2", "vault/key"];
    for path in hidden.into_iter().chain(["node_modules/left/index.js", "../outside/key"]) {
        user.write(path, "canary");
    }
    user.write("open/readme", "visible");
    user.sh("ln -s vault linked; ln -s ../outside away; ln -s ../outside/key away.pem").success();
    let patterns =
        [".env", "routes/$id.key", "**/*.pem", "secrets", "data/**", "node_modules", "linked", "away", "typo"];

    user.apply("", "grep -rl canary . | wc -l").success().stdout_is("8");

    user.settings(json!({"files": {"exclude": patterns, "protect": ["open", "absent"]}}));
    let before = listing(&user);
    let sandbox = user.sandbox("");
    sandbox.sudo("grep -Rs canary .; cat open/readme .env 'routes/$id.key'; ls -A secrets").stdout_is("visible");
    sandbox.sudo("test -e ../outside").failure();
    sandbox.sudo("umount .env").failure();
    sandbox.sudo("echo changed >.env").failure();
    sandbox.sudo("echo changed >open/readme").failure().stderr_has("Read-only");
    sandbox.sh("cp /bin/echo node_modules/ && node_modules/echo runs").success().stdout_is("runs");
    assert_eq!(listing(&user), before);
    sandbox.sh("echo made >new").success();

    let said = sandbox.finish().success().stderr_has("`typo` in files.exclude matches nothing");
    said.stderr_has("`absent` in files.protect matches nothing").stderr_has("lead out of their folder");
    user.sh("test -O new; rm new; cat .env").success().stdout_is("canary");
    assert_eq!(listing(&user), before);
    user.engine().assert_nothing_left();
}

#[test]
fn includes_and_libraries_are_mounted_as_asked() {
    let user = User::new();
    user.write("../repository/jar", "jar");
    user.write("../sandbox.env", "harmless");
    user.write(".env", "canary");
    for library in ["read", "write", "flag"] {
        user.write(format!("../{library}/code"), library);
        user.write(format!("../{library}/private"), "canary");
        user.write(format!("../{library}/.env"), "the library's");
        let old_keys = json!({"files": {"exclude": ["private"]}, "network": {"domainWhitelist": ["example.com"]}});
        user.write(format!("../{library}/.hole/settings.json"), old_keys.to_string());
    }
    user.settings(json!({
        "files": {
            "exclude": [".env"],
            "include": {"../repository": "~/.m2/repository", "../sandbox.env": ".env", "../missing": "/missing"},
        },
        "libraries": {"../read": "/libs/read", "../write": {"path": "/libs/write", "readwrite": true}, "../absent": "/libs/absent"},
    }));

    let sandbox = user.sandbox("--library ../flag");
    sandbox.sh("cat ~/.m2/repository/jar .env").success().stdout_is("jarharmless");
    sandbox.sh("mkdir ~/.m2/wrapper && echo new >~/.m2/repository/new").success();
    sandbox.sh("cat /libs/{read,write}/code ../flag/code").success().stdout_is("readwriteflag");
    sandbox.sudo("cat /libs/{read,write}/private ../flag/private").success().stdout_is("");
    sandbox.sh("cat /libs/read/.env").success().stdout_is("the library's");
    sandbox.sh("echo new >/libs/write/new").success();
    for path in ["/libs/read/new", "../flag/new", "/libs/write/.hole/settings.json"] {
        sandbox.sudo(&format!("echo new >{path}")).failure().stderr_has("Read-only");
    }
    sandbox.sh("test -e /missing").failure();
    sandbox.sh("sed -i s/harmless/edited/ .env").success();
    assert_eq!(user.read("../sandbox.env"), "edited");
    sandbox.finish().success().stderr_has("missing does not exist").stderr_has("absent does not exist");
    user.sh("cat ../repository/new ../write/new").success().stdout_is("new\nnew");
}

#[test]
fn a_project_that_the_engine_sees_as_empty_is_an_error() {
    let mut user = User::new();
    user.write("readme", "text");
    user.apply("", "cat readme").success().stdout_is("text");

    // As in a virtual machine that does not share the folder.
    let readme = user.path("readme");
    user.tap_engine(move |call| call.has("/networks/create").then(|| std::fs::remove_file(&readme)).and(None));
    user.apply("", "echo started").code(125).lacks("started").stderr_has("as empty").stderr_has("shared folders");
}

#[test]
fn a_kept_sandbox_hides_the_files_of_the_day_it_comes_back() {
    let user = User::new();
    user.write("old.key", "canary");
    user.settings(json!({"files": {"exclude": ["*.key"]}}));
    user.apply("--name kept", "cat old.key; echo mine >~/note").success().stdout_is("");
    user.hole("stop kept").success();

    user.sh("mv old.key new.key").success();
    user.apply("--name kept", "ls; cat new.key ~/note").success().stdout_is("new.key\nmine");
    user.hole("stop kept --rm --force").success();
    user.sh("ls; cat new.key").success().stdout_is("new.key\ncanary");
}

#[test]
fn every_layer_hides_its_files_also_when_a_kept_sandbox_comes_back_without_the_variable() {
    let mut user = User::new();
    for path in ["api/outer", "api/pkg/inner", "../lib/a/.env", "../common/a/.env", "../common/vault/key"] {
        user.write(path, "canary");
    }
    user.write("../common/ci", "visible");
    user.settings(json!({"files": {"exclude": ["*/outer"]}}));
    user.write("api/pkg/.hole/settings.json", json!({"files": {"exclude": ["inner"]}}).to_string());
    let files = json!({"exclude": ["**/.env", "vault"], "protect": ["ci"], "include": {"../../common": "/shared"}});
    let personal = json!({"files": files, "libraries": {"../../lib": "/l"}, "container": {"enabledAgents": []}});
    let work = user.write("../common/work.json", personal.to_string());
    user.set_env("HOLE_SETTINGS_FILE", &work);

    let sandbox = user.sandbox("api --name layers");
    let look = "grep -rs canary . /l /shared; cat /shared/ci /l/a/.env";
    sandbox.sudo(look).success().stdout_is("visible");
    sandbox.sh("touch new /shared/new /shared/vault/new && test ! -e ../.hole").success();
    for path in ["/shared/ci", "/shared/work.json", "pkg/.hole/settings.json"] {
        sandbox.sudo(&format!("echo >{path}")).failure().stderr_has("Read-only");
    }
    replace(&user, "../common/a/.env", "canary");
    sandbox.sudo(look).success().stdout_is("visible");
    sandbox.finish().success();
    user.hole("stop layers").success();

    user.set_env("HOLE_SETTINGS_FILE", "");
    user.apply("--name layers", look).success().stdout_is("visible");
    user.hole("list --json").success().stdout_has("work.json");
    std::fs::remove_file(work).unwrap();
    user.apply("--name layers", "true").code(125).stderr_has("the sandbox was made with that file");
}
