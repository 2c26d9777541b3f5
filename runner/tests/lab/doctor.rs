//! `hole doctor` against a real engine.

use crate::support::{User, is_podman};

#[test]
fn a_sound_machine_passes_and_a_folder_that_the_engine_sees_as_empty_fails() {
    let user = User::new();
    user.apply("", "true").success();
    user.hole("doctor").success().stdout_has("ok      compose").stdout_has("ok      file sharing").lacks("skipped");
    user.engine().assert_nothing_left();

    // As an engine in a VM would, this one shows an empty folder for any that is mounted.
    let program = if is_podman() { "podman" } else { "docker" };
    let real = user.sh(&format!("command -v {program}")).success().stdout;
    let script = format!("#!/bin/sh\n[ \"$1\" = run ] || exec {} \"$@\"\n", real.trim());
    user.write_script(format!("../bin/{program}"), &script);
    user.hole("doctor").code(1).stdout_has("FAILED  file sharing").stderr_has("the engine's file sharing");
}
