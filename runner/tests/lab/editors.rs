//! Real `ssh`, `rsync` and `sftp` through `hole ssh-config`.

use serde_json::json;

use crate::support::{User, World, eventually};

#[test]
fn ssh_reaches_the_sandbox_and_lends_it_nothing() {
    let (mut user, world) = (User::new(), World::new());
    user.hole_home = user.dir.join("a 100% 'odd' home");
    user.set_env("HOLE_HOME", user.hole_home.clone());
    user.global_settings("{}");
    user.settings(json!({"environment": {"GREETING": "two words"}, "files": {"exclude": [".env"]}}));
    user.write(".env", "secret");
    user.write("../from/file", "copied\n");
    user.hole("apply shell --name box --detach").success();
    user.sh("{ hole ssh-config box; echo 'Host *'; echo ForwardAgent yes; } >../config").success();
    let ssh = |words: &str| user.sh(&format!("ssh -F ../config {words}"));

    let facts = "'echo $PWD $GREETING $PATH $(id -u) $(cat .env); exit 7'";
    let by_exec = user.hole(&format!("exec box -- bash -c {facts}")).code(7);
    assert_eq!((ssh(&format!("hole-box {facts}")).code(7).text()), by_exec.stdout);
    ssh("-tt hole-box tty </dev/null").success().stdout_has("/dev/pts/");
    user.sh("rsync -a -e 'ssh -F ../config' ../from/ hole-box:/tmp/to && scp -F ../config hole-box:/tmp/to/file back")
        .success();
    assert_eq!(user.read("back"), "copied\n");

    let listening = "'awk \"\\$4 == \\\"0A\\\" && \\$2 !~ /^0B00007F/\" /proc/net/tcp*'";
    ssh(&format!("hole-box {listening}")).success().stdout_is("");
    let port = world.port();
    user.write("serve.pl", "use IO::Socket; $s = IO::Socket::INET->new(LocalAddr => '127.0.0.1:8000', Listen => 1); print {$s->accept} 'inside' while 1");
    let forward = format!("{port}:127.0.0.1:8000");
    let _tunnel = user.command("ssh").args(["-F", "../config", "-L", &forward, "hole-box", "perl serve.pl"]).spawn();
    eventually(
        "the port leads inside",
        || user.sh(&format!("cat </dev/tcp/127.0.0.1/{port}")).stdout,
        |it| it == "inside",
    );
    ssh(&format!("hole-box {listening}")).success().stdout_has(":1F40");

    let has_agent = "'echo ${SSH_AUTH_SOCK-none}'";
    user.sh(&format!("ssh-agent sh -c {has_agent}")).success().lacks("none");
    user.sh("ssh -F ../config -G hole-box").stdout_has("forwardagent no");
    user.sh(&format!("ssh-agent ssh -F ../config -A -o IdentityAgent=SSH_AUTH_SOCK hole-box {has_agent}"))
        .stdout_is("none");
    ssh(&format!("-o ExitOnForwardFailure=yes -R 9000:127.0.0.1:{port} hole-box true")).code(255);

    user.hole("exec box -- sudo rm /usr/sbin/sshd").success();
    ssh("hole-box true").code(255).stderr_has("has no SSH server");
    user.hole("stop box").success();
    ssh("hole-box true").code(255).stderr_has("is not running");
}
