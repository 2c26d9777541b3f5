//! Files that are included by themselves.

use serde_json::json;

use crate::support::{User, eventually};

#[test]
fn both_sides_see_a_file_that_either_saves_by_a_rename() {
    let user = User::new();
    for name in ["plain", "dotfiles/linked", "grafted", "elsewhere", "fixed"] {
        user.write(format!("../{name}"), "0\n");
    }
    user.write("../beside", "canary");
    user.sh("chmod 640 ../plain; ln -s dotfiles/linked ../linked").success();
    let include =
        json!({"../plain": "~/.bashrc", "../linked": "~/.config/tool/rc", "../grafted": "rc", "../elsewhere": "/rc"});
    user.settings(json!({"files": {"include": include}, "libraries": {"../fixed": "~/.fixed"}}));
    let inside = "cat ~/.bashrc ~/.config/tool/rc rc /rc ~/.fixed | xargs";
    let on_host = || user.sh("cd ..; cat plain linked grafted elsewhere fixed | xargs").stdout;

    let sandbox = user.sandbox("--name kept");
    let shows = |text: &str| {
        eventually("the sandbox has it", || sandbox.sh(inside).stdout, |it| it.trim() == text);
        eventually("the host has it", on_host, |it| it.trim() == text);
    };
    shows("0 0 0 0 0");
    user.sh("cd ..; sed -i s/0/1/ dotfiles/linked grafted elsewhere fixed; mv plain old; sed s/0/1/ old >plain")
        .success();
    shows("1 1 1 1 1");
    assert_eq!(user.read("../old"), "0\n");

    sandbox
        .sh("for n in $(seq 1 30); do sed -i s/$n/$((n + 1))/ ~/.bashrc ~/.config/tool/rc rc; done; echo 2 >/rc")
        .success();
    shows("31 31 31 2 1");
    // As git and most editors save through a link.
    sandbox.sh("sed -i --follow-symlinks s/31/3/ ~/.bashrc ~/.config/tool/rc; touch ~/.config/tool/new").success();
    shows("3 3 31 2 1");
    // A backup keeps the old bytes, and a program may go on writing after it has renamed its file.
    let backed_up = "cd; mv .bashrc old; echo new >.bashrc; sleep 0.2; sed -i.bak s/new/newer/ .bashrc; sleep 0.2; cat old .bashrc.bak";
    sandbox.sh(backed_up).success().stdout_is("3\nnew");
    sandbox.sh("cd; exec 3>next; mv next .bashrc; sleep 0.2; echo 4 >&3").success();
    user.sh("test -L ../linked; sed -i s/3/5/ ../linked").success();
    shows("4 5 31 2 1");

    sandbox.sh("echo 6 | sudo tee ~/.fixed").failure().stderr_has("Read-only");
    let plant = format!("ln -sf {} $(readlink ~/.bashrc)", user.path("../beside").display());
    sandbox.sh(&format!("{plant}; sleep 0.2; cat ~/.bashrc /opt/hole-files/*/*")).lacks("canary");
    sandbox.finish().success();
    user.hole("stop kept").success();
    user.sh("cd ..; cat plain beside; echo; stat -c %h plain grafted fixed").stdout_is("4\ncanary\n1\n1\n1");

    user.apply("--name kept", "sed -i s/4/7/ ~/.bashrc").success();
    user.hole("stop kept").success();
    assert_eq!(on_host(), "7 5 31 2 1\n");
    user.settings("{}");
    user.apply("--name kept", "grep -c PS1 ~/.bashrc && test ! -L ~/.config/tool/rc").success();
    user.hole("stop kept --rm --force").success();
}
