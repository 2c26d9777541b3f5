//! No byte of a hidden file is ever readable.

use serde_json::json;

use super::{catch_up, held, refused};
use crate::support::{Mount, User, eventually};

/// Reads all that it can, as fast as it can, until the file `stop` is there.
const SPY: &str = r#"perl -e 'until (-e "stop") {
    for (".env", glob ".* * */* */.*") { open my $file, "<", $_ or next; -f $file and $seen{$_}++ for grep /canary|control/, <$file> }
} print sort keys %seen' >/tmp/seen 2>&1; touch /tmp/done"#;

/// `save N SECONDS` writes `.env` under a plain name first, which it keeps open for so long. If the machine stalls it
/// past the stated 60 ms or 2 s, it prints what it wrote.
const SAVE: &str = r#"save() { perl -MIO::Handle -e '
    sub now { open my $clock, "<", "/proc/uptime"; <$clock> + 0 }
    ($text, $made) = ("canary number $ARGV[0]\n", now);
    open F, ">", "saved"; print F $text; F->flush; select undef, undef, undef, $ARGV[1];
    $closed = $ARGV[1] ? now() : $made; close F; select undef, undef, undef, 0.01; rename "saved", ".env" or die;
    print $text if now() - $closed > 0.045 or now() - $made > 1.9' "$@"; }"#;

#[test]
fn no_byte_of_a_hidden_file_is_read_however_the_host_saves_it() {
    let user = User::new();
    user.write(".env", "canary\n");
    user.write("vault/token", "canary\n");
    user.write("tls/key.pem", "canary\n");
    user.global_settings(json!({"files": {"exclude": ["**/.env", "**/*.pem", "secrets", "config/key", "vault"]}}));
    let sandbox = user.sandbox("");
    user.sh("ln tls/key.pem second; mv vault safe").success();
    catch_up(&user, &sandbox);
    sandbox.sudo("cat second; cat safe/token").lacks("canary");
    user.sh("rm -r second safe; sed -i 's/$/ saved/' tls/key.pem").success();
    catch_up(&user, &sandbox);
    user.sh("mkdir moved; mv tls/key.pem moved/key.off; echo control >moved/open").success();
    catch_up(&user, &sandbox);
    sandbox.sudo("cat moved/key.off moved/open").success().stdout_is("control");
    sandbox.sudo("mv moved secrets; cat secrets/*; rm -r secrets").stdout_is("control");
    user.sh("grep -q canary moved/key.off; rm -r moved tls").success();
    sandbox.sudo(&format!("({SPY}) >/dev/null 2>&1 &")).success();

    let saves = r#"set -e; echo control >open
        for n in $(seq 1000); do echo canary $n >.env.tmp.$n; mv .env.tmp.$n .env; done
        for n in $(seq 50); do sed -i "s/$/ $n/" .env; save $n 0; echo canary >>.env; done
        for copy in .env~ .env.swp ..env.swo '#.env#' .env.bak .env.sb-1f-x .env___jb_tmp___; do cp .env "$copy"; done
        # A slow disk.
        for n in 51 52 53; do save $n 0.5; done
        mkdir api secrets config; for file in api/.env api/tls.pem secrets/token config/key; do echo canary >$file; done
        sleep 0.2; touch stop"#;
    let overran = user.sh(&format!("{SAVE}\n{saves}")).success().lines();
    eventually("the reader ends", || sandbox.sh("test -e /tmp/done"), |it| it.succeeded());
    let mut seen = sandbox.sh("cat /tmp/seen").lines();
    seen.retain(|line| !overran.contains(line));
    assert!(seen == ["control"] && overran.len() < 25, "{seen:?}, beside {overran:?}");

    // Nor by another name, whoever gives it.
    sandbox.sudo("ln -s .env soft; cat soft /proc/self/root/$PWD/.env").success().stdout_is("");
    sandbox.sudo("ln .env hard").failure();
    refused(sandbox.sudo("mv .env moved"));
    refused(sandbox.sudo("echo changed >.env"));
    sandbox
        .sudo("perl -e 'rename q(config), q(other) or print $!; rename q(api), q(web) or print $!'")
        .stdout_is(&"Invalid cross-device link".repeat(2));
    sandbox.sudo("mv config other; mv secrets public; grep -rs canary . /opt/hole-view").stdout_is("");
    sandbox.sudo(&format!("umount {0} || mount --bind / {0}", user.project.display())).failure();

    // A file that was open under its old name.
    user.write("staging", "control\n");
    eventually("it shows", || sandbox.sh("cat staging"), |it| it.succeeded());
    sandbox.sh("(exec 3<staging; touch /tmp/open; until [ -e /tmp/go ]; do sleep 0.05; done; cat <&3 >/tmp/late; touch /tmp/read) >/dev/null 2>&1 &");
    eventually("it is open", || sandbox.sh("test -e /tmp/open"), |it| it.succeeded());
    user.sh("mv staging late.pem; echo canary >>late.pem").success();
    sandbox.sh("touch /tmp/go; until [ -e /tmp/read ]; do sleep 0.05; done; cat /tmp/late").lacks("canary");

    // One that the agent linked to before it was hidden.
    sandbox.sh("echo sample >sample; ln sample kept; cat kept").stdout_is("sample");
    user.sh("mv sample real.pem; echo canary >>real.pem").success();
    catch_up(&user, &sandbox);
    sandbox.sh("cat kept").success().stdout_is("");

    // A link that would lead the host's next save to where the agent can read it.
    user.sh("rm -r config").success();
    eventually("it is gone", || sandbox.sh("test -e config"), |it| !it.succeeded());
    sandbox
        .sh("ln -s other config; ln -s ../open other/.env; echo mine >new.pem; cat new.pem")
        .success()
        .stdout_is("mine");
    user.sh("test ! -L config -a ! -L other/.env -a ! -e new.pem").success();

    sandbox.sudo("rm -rf ./* .[a-z]*");
    sandbox.finish().success();
    user.sh(&format!("cat api/.env secrets/token late.pem; grep -r canary {}/files", user.hole_home.display()))
        .stdout_is("canary\ncanary\ncontrol\ncanary");
    user.engine().assert_nothing_left();
}

#[test]
fn a_hidden_folder_is_the_agents_own_whether_the_host_has_one_or_not() {
    let user = User::new();
    user.write("api/node_modules/left/index.js", "canary");
    user.write("config/key", "canary");
    user.write("config/open", "visible");
    user.git_init();
    user.global_settings(json!({"files": {"exclude": ["**/node_modules", "config/key"]}}));
    let work = "set -e; for folder in node_modules api/node_modules; do for again in 1 2; do
          mkdir -p $folder/.staging; cp /bin/echo $folder/.staging; mv $folder/.staging $folder/bin; ls $folder
          $folder/bin/echo runs; rm -rf $folder; test ! -e $folder
        done; done; mkdir first; touch first/tag; perl -e 'rename q(first), q(node_modules) or die'; test -e node_modules/tag; touch node_modules/kept; git mv config/open moved; git status --short";
    user.apply("", work).success().stdout_is(&("bin\nruns\n".repeat(4) + "R  config/open -> moved"));
    user.sh("test ! -e node_modules; cat api/node_modules/left/index.js config/key moved")
        .success()
        .stdout_is("canarycanaryvisible");
    assert_eq!(held(&user), [""; 0]);
}

#[test]
fn where_case_is_ignored_no_spelling_gets_round_a_pattern_and_a_full_disk_is_an_error() {
    let user = User::on_spare_engine();
    let small = user.mkdir("../small");
    let _disks = [Mount::ignoring_case(&user, &user.project), Mount::small(&small)];
    user.own(&small);
    user.engine().stop();
    user.engine().start();
    for (path, text) in [
        (".env", "canary"),
        ("Secrets/key", "canary"),
        ("caf\u{e9}.key", "canary"),
        ("Makefile", ""),
        ("open", "visible"),
    ] {
        user.write(path, text);
    }
    user.sh("mkdir -p .git/hooks; touch .git/config").success();
    let files = json!({"exclude": [".env", "secrets", "cafe\u{301}.key"], "protect": ["Makefile"]});
    user.global_settings(
        json!({"files": files, "libraries": {small.to_str().unwrap(): {"path": "/small", "readwrite": true}}}),
    );

    let sandbox = user.sandbox("");
    user.sh("cat .ENV OPEN").success().stdout_is("canaryvisible");
    sandbox.sudo("cat .env .ENV .Env~ SECRETS/KEY Secrets/key caf\u{e9}.key CAF\u{c9}.KEY OPEN").stdout_is("visible");
    refused(sandbox.sudo("echo changed >MAKEFILE"));
    sandbox.sh("echo evil | tee .ENVRC .GIT/CONFIG .git/HOOKS/pre-commit plain; mkdir x; cp plain x/settings.json; mv x .CLAUDE").success();
    user.sh("grep -rl evil .").stdout_is("./plain");
    // No event comes from such a file system's own side, so little is cached.
    user.write("open", "changed");
    eventually("the edit shows", || sandbox.sh("cat open").stdout, |it| it == "changed");
    // Where case counts, a name that differs by it is another file.
    sandbox.sh("cd /small; touch a; mkdir SECRETS; echo plain >SECRETS/file").success();
    assert_eq!(user.read("../small/SECRETS/file"), "plain\n");

    let fill = "cd /small; head -c 600M /dev/zero >big || stat -c %s big";
    let written = sandbox.sh(fill).stderr_has("No space left").stdout;
    assert_eq!(std::fs::metadata(small.join("big")).unwrap().len().to_string(), written.trim());
}
