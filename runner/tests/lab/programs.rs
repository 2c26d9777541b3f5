//! What ordinary programs expect of the machine that they run on.

use serde_json::json;

use crate::support::{Authority, User, World};

fn fill_shared_memory(megabytes: u32) -> String {
    format!("dd if=/dev/zero of=/dev/shm/data bs=1M count={megabytes} status=none && stat -c %s /dev/shm/data")
}

#[test]
fn shared_memory_is_as_large_as_the_memory_limit_allows() {
    let user = User::new();
    user.apply("", &fill_shared_memory(200)).success().stdout_is("209715200");

    user.settings(json!({"container": {"memoryLimit": "256m"}}));
    let sandbox = user.sandbox("");
    sandbox.sh(&fill_shared_memory(200)).success().stdout_is("209715200");
    sandbox.sh(&fill_shared_memory(300)).failure().stderr_has("No space left");
    sandbox.sh("rm /dev/shm/data").success();
}

#[test]
fn the_default_image_has_an_editor_for_git_and_make_and_python() {
    let user = User::new();
    user.write("Makefile", "all:\n\t@python3 -m venv --without-pip /tmp/it && /tmp/it/bin/python -c 'print(6 * 7)'\n");
    user.git_init();
    let script = "make; git -c user.name=a -c user.email=a@b commit --allow-empty";
    let mut terminal = user.hole_command("apply shell -- bash -ec").arg(script).in_terminal();
    terminal.wait_for("Please enter the commit message");
    assert!(terminal.transcript().contains("42"));
    terminal.send("typed\x13\x18");
    terminal.wait().success();
    user.sh("git log -1 --format=%s").success().stdout_is("typed");
}

const TOKEN: &str = "the-real-token";

/// A user whose image, the same for all these tests, has Java, Node and Python.
fn programmer() -> User {
    let user = User::new();
    let packages = ["default-jdk-headless", "python3-pip"];
    user.global_settings(
        json!({"dependencies": packages, "container": {"enabledAgents": [], "stacks": ["node-runtime"]}}),
    );
    user.write("Fetch.java", include_str!("Fetch.java"));
    user
}

const OFFSETS: &str = r#"date +%z
    git -c user.name=a -c user.email=a@b var GIT_AUTHOR_IDENT | grep -o '[^ ]*$'
    node -p 'new Date().toString().match(/GMT(\S+)/)[1]'
    python3 -c 'import time; print(time.strftime("%z"))'
    java Fetch.java
    sudo date +%z"#;

#[test]
fn each_command_has_the_time_zone_and_the_terminal_of_the_host() {
    let mut user = programmer();
    user.set_env("TZ", "Asia/Tokyo");
    user.apply("--name box", &format!("{OFFSETS}; env -i date +%z")).success().stdout_is(&["+0900"; 7].join("\n"));
    let exec = |script: &str| user.hole_command("exec box -- bash -ec").arg(script);

    exec("sudo rm -r /usr/share/zoneinfo").run().success();
    user.sh("cp -L /usr/share/zoneinfo/Asia/Kathmandu ../copied").success();
    for (tz, offset) in [(format!(":{}", user.path("../copied").display()), "+0545"), ("<-03>3".into(), "-0300")] {
        exec(OFFSETS).env("TZ", tz).run().success().stdout_is(&[offset; 6].join("\n"));
    }

    let host = [("NO_COLOR", "1"), ("TERM_PROGRAM", "a b"), ("TERM_SESSION_ID", "private"), ("LC_ALL", "tlh_XX.UTF-8")];
    let script = r#"perl -e1; sudo printenv NO_COLOR TERM_PROGRAM; locale charmap; env | grep private || true"#;
    let entered = exec(script).envs(host).run().success().stdout_is("1\na b\nUTF-8");
    assert_eq!(entered.stderr, "");

    let script = "date +%z; echo $NO_COLOR $LANG";
    user.set_env("NO_COLOR", "host");
    user.apply("--env TZ=Asia/Dubai --env NO_COLOR=mine --env LANG=C", script).success().stdout_is("+0400\nmine C");
}

#[test]
fn a_bare_prebuilt_image_gets_the_zone_and_a_locale() {
    let mut user = User::new();
    user.set_env("TZ", "Asia/Tokyo");
    user.set_env("LANG", "en_US.UTF-8");
    let flags = "--name box --image debian:trixie-slim";
    user.apply(flags, "date +%Z; locale charmap").success().stdout_is("JST\nUTF-8").lacks("locale");
    user.engine().exec("agent", "rm -r /usr/share/zoneinfo").success();
    user.hole("stop box").success();
    user.apply(flags, "date +%Z; env -i date +%Z").success().stdout_is("JST\nJST");
}

/// Commands that succeed if npm and pip accept the certificate of `host`. It is no registry, so pip finds nothing.
fn package_managers(host: &str) -> [String; 2] {
    [
        format!("npm ping --fetch-retries 0 --registry https://{host}"),
        format!("pip download -vv --retries 0 --index-url https://{host} nothing 2>&1 | grep 'HTTP/1.1\" 200'"),
    ]
}

#[test]
fn java_npm_and_pip_trust_the_gateway_and_still_the_users_own_authority() {
    let (mut user, world) = (programmer(), World::new());
    let (api, public) = (world.site("api"), world.site("public"));
    let company = world.site_with(&["company"], world.address(), Authority::Private);
    let (api, public, company) = (&api.name, &public.name, &company.name);
    let authority = std::fs::read_to_string(Authority::Private.certificate()).unwrap();
    let own = user.write("company.pem", &authority);
    user.set_env("KEY", TOKEN);
    user.settings(json!({
        "network": {"allow": [api, public, company]},
        "secrets": {"KEY": {"hosts": [api], "header": "X-Api-Key"}},
    }));

    // The image sets NPM_CONFIG_CAFILE and PIP_CERT.
    let sandbox = user.sandbox("");
    sandbox
        .sh(&format!("java Fetch.java https://{api} https://{public}"))
        .success()
        .stdout_has("x-api-key: hole-placeholder-KEY")
        .lacks("Picked up");
    sandbox.sh(&format!("java Fetch.java https://{company}")).failure().stderr_has("PKIX");
    for script in package_managers(api) {
        sandbox.sh(&script).success();
    }
    for script in package_managers(company) {
        sandbox.sh(&script).failure();
    }
    sandbox.sh(&format!("openssl s_client -verify_return_error -no-CAfile -no-CAstore {api}:443")).success();
    sandbox.sh("cp /etc/ssl/certs/java/cacerts own.jks; keytool -delete -keystore own.jks -storepass changeit -alias hole-caaa").success();
    sandbox.sh("keytool -importcert -noprompt -keystore own.jks -storepass changeit -file company.pem").success();
    sandbox.finish().success();

    let set = |names: &[&str]| names.iter().map(|name| format!("--env {name}={} ", own.display())).collect::<String>();
    let java = "--env JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=own.jks";
    let chosen = user.sandbox(&(set(&["NPM_CONFIG_CAFILE", "PIP_CERT", "CURL_CA_BUNDLE"]) + java));
    for host in [api, company] {
        chosen.sh(&format!("curl -fsS https://{host}; sudo curl -fsS https://{host}")).success();
        chosen.sh(&format!("java Fetch.java https://{host}; {}", package_managers(host).join("; "))).success();
    }
    chosen.finish().success();

    user.write(".npmrc", format!("cafile = \"{}\"\r\n", own.display()));
    user.write("pip.conf", format!("[global]\ncert = {}\n", own.display()));
    let in_files = "--env NPM_CONFIG_CAFILE= --env PIP_CERT= --env PIP_CONFIG_FILE=pip.conf";
    user.apply(in_files, &[api, company].map(|host| package_managers(host).join(" && ")).join(" && ")).success();
    assert_eq!(user.read("company.pem"), authority);

    user.set_env("KEY", "");
    user.apply(&set(&["PIP_CERT"]), &package_managers(company).into_iter().skip(1).collect::<String>()).success();
}

#[test]
fn a_java_that_arrives_after_the_start_trusts_the_gateway() {
    let (mut user, world) = (programmer(), World::new());
    let (api, public) = (world.site("api"), world.site("public"));
    user.set_env("KEY", TOKEN);
    user.settings(json!({
        "network": {"allow": [api.name, public.name]},
        "secrets": {"KEY": {"hosts": [api.name], "header": "X-Api-Key"}},
    }));
    // Packed away, with a store that lacks the next start's authority.
    user.apply("--name box", "sudo mv /usr/lib/jvm /usr/lib/packed").success();
    user.hole("stop box").success();
    let fetch = format!(
        "sudo mv /usr/lib/packed /usr/lib/jvm; sudo java Fetch.java https://{} https://{}",
        api.name, public.name
    );
    user.apply("--name box", &fetch).success().stdout_has("x-api-key: hole-placeholder-KEY");
}

#[test]
fn lists_of_authorities_that_are_mounted_from_the_host_are_never_written() {
    let (mut user, world) = (User::new(), World::new());
    let api = world.site("api");
    let company = world.site_with(&["company"], world.address(), Authority::Private);
    user.write("../certs/ca-certificates.crt", "# the host's\n");
    user.write("../timezone", "the host's\n");
    user.write("hashed/company.pem", std::fs::read(Authority::Private.certificate()).unwrap());
    user.sh("openssl rehash hashed").success();
    user.set_env("KEY", TOKEN);
    user.set_env("TZ", "Asia/Tokyo");
    user.settings(json!({
        "network": {"allow": [api.name, company.name]},
        "secrets": {"KEY": {"hosts": [api.name], "header": "X-Api-Key"}},
        "files": {"include": {"../certs": "/etc/ssl/certs", "../timezone": "/etc/timezone"}},
        "environment": {"SSL_CERT_DIR": "hashed"},
    }));
    let listing = "ls ../certs hashed; cat ../certs/* ../timezone";
    let before = user.sh(listing).success().stdout;
    let sandbox = user.sandbox("");
    for host in [&api.name, &company.name] {
        sandbox.sh(&format!("curl -fsS https://{host}")).success();
        sandbox.sh(&format!("openssl s_client -verify_return_error -no-CAfile -no-CAstore {host}:443")).success();
    }
    sandbox.sh("test -w /etc/ssl/certs/ca-certificates.crt && test -w /etc/timezone").success();
    assert_eq!(user.sh(listing).stdout, before);
}
