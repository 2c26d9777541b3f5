//! Agents that work with nobody watching: starting, joining, leaving and ending them.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Output, User, eventually, eventually_equals};

fn in_background(user: &User, flags: &str, script: &str) -> Output {
    user.apply(&format!("--name box --background {flags}"), script)
}

fn listed(user: &User) -> Value {
    user.hole("list --json").success().json()[0].take()
}

/// Of this user's hole processes, those that run `command`.
pub fn processes(user: &User, command: &str) -> Vec<Pid> {
    let home = format!("HOLE_HOME={}\0", user.hole_home.display());
    let has = |pid: i32, file: &str, text: &str| {
        std::fs::read(format!("/proc/{pid}/{file}")).is_ok_and(|it| String::from_utf8_lossy(&it).contains(text))
    };
    let all = std::fs::read_dir("/proc").unwrap().filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
    all.filter(|pid| has(*pid, "cmdline", &format!("\0{command}\0")) && has(*pid, "environ", &home))
        .map(Pid::from_raw)
        .collect()
}

#[test]
fn the_refusals_of_a_long_night_are_listed_without_reading_it_again() {
    let user = User::new();
    in_background(&user, "", "true").success();
    user.hole("wait box").success();
    let record = user.sh("realpath ../.hole/logs/*/*box").success().stdout.trim().to_owned() + "/current.jsonl";
    user.hole("stop box").success();
    let line = |hour: u32, verdict: &str, name: &str| {
        let time = format!("2999-01-01T{hour:02}:00:00Z");
        json!({"format": 1, "time": time, "verdict": verdict, "protocol": "dns", "name": name, "reason": "unlisted"})
            .to_string()
            + "\n"
    };
    let first = line(1, "denied", "one.test") + &line(2, "denied", "two.test");
    let night = line(3, "allowed", "model.test").repeat(1000);
    std::fs::write(&record, first.clone() + &night).unwrap();
    assert_eq!(listed(&user)["refused"], json!(["one.test", "two.test"]));

    // A reader that began at the start again would find this other name.
    let later = line(4, "allowed", "two.test") + &line(4, "denied", "new.test");
    std::fs::write(&record, first.replace("one", "not") + &night + &later).unwrap();
    assert_eq!(listed(&user)["refused"], json!(["one.test", "new.test"]));
}

#[test]
fn a_task_is_listed_awaited_and_read_also_when_its_sandbox_has_stopped() {
    let user = User::new();
    user.hole("apply shell --name box --detach").success();
    user.hole("wait box").code(125).stderr_has("no agent was started");
    let script = r#"
        printf 'a\tb\n\e]52;c;aGk=\a\e[31mhole: forged\e[m\n'; echo error >&2; touch one two; curl -s refused.test
        stty -icanon -echo; printf '\e[6n'; read -rd R at; echo "at ${at:2}"
        until [ -e go ]; do sleep 0.05; done; (sleep 1000 &); printf last; exit 3"#;
    in_background(&user, "", script).success().stdout_is("");
    let mut follower = user.hole_command("output box --follow").spawn();
    follower.wait_for("at 4;1");
    eventually_equals(|| listed(&user)["refused"].take(), json!(["refused.test"]));
    assert_eq!((&listed(&user)["task"]["state"], &listed(&user)["filesChanged"]), (&json!("working"), &json!(2)));
    in_background(&user, "", "touch second").code(125).stderr_has("already at work");
    let mut waiter = user.hole_command("wait box").spawn();

    user.write("go", "");
    waiter.wait().code(3).stderr_has("finished with 3").stderr_has("hole allow refused.test");
    let written = "a\tb\nhole: forged\nerror\nat 4;1\nlast";
    assert_eq!(follower.wait().success().stdout, written);
    user.hole("stop box").success();
    assert_eq!(user.hole("output box").success().stdout, written);
    user.hole_command("output box").in_terminal().wait().success().stdout_has("\nbox | hole: forged");
    user.hole("list").stdout_has("finished with 3").stdout_has("refused refused.test");
    assert_eq!(listed(&user)["task"]["exitCode"], 3);
    user.sh("test ! -e second && find ../.hole/kept/box/task -perm /077 ! -type s").success().stdout_is("");

    in_background(&user, "", "echo next").success();
    user.hole("wait box").success();
    user.hole("output box").stdout_is("next");
    user.hole("output box --all").stdout_is(&format!("{written}next"));
    user.hole("stop box --rm").success();
    user.sh("ls ../.hole/kept").stdout_is("");
}

#[test]
fn a_task_that_is_cut_short_is_never_called_finished_and_nothing_of_it_runs_on() {
    let user = User::new();
    let stubborn = "trap 'echo asked' TERM; sudo setsid sleep 1000 & echo begun; while :; do sleep 0.1; done";
    // On a busy machine the time may be over before the agent has begun.
    let mut outputs = [2, 8, 32].into_iter().map(|seconds| {
        in_background(&user, &format!("--timeout {seconds}s"), stubborn).success();
        user.hole("wait box").code(124).stderr_has("ran out of time");
        user.hole("output box")
    });
    outputs.find(|it| it.stdout.contains("begun")).unwrap().stdout_has("asked");
    assert_eq!(listed(&user)["task"]["state"], "timedOut");
    eventually_equals(|| user.engine().running(), [""; 0]);
    user.apply("--timeout 1s", "sleep 1000").code(124).stderr_has("ran out of time");
    user.apply("--timeout 1h", "exit 4").code(4);

    // With no terminal, hole itself has the agent.
    for (signal, state) in [(Signal::SIGTERM, "running"), (Signal::SIGKILL, "stopped")] {
        let mut hole = user.hole_command("apply shell --name box -- bash -c").arg("echo begun; sleep 1000").spawn();
        hole.wait_for("begun");
        hole.signal(signal);
        user.hole("wait box").code(125);
        eventually_equals(|| listed(&user)["state"].take(), state);
        assert_eq!(user.hole("exec box -- sleep 1").succeeded(), state == "running");
    }

    // Nothing, the keeper, and all of hole, as in a power cut.
    for victims in [&[][..], &["keep"], &["supervise", "keep"]] {
        in_background(&user, "", "echo begun; sleep 1000").success();
        eventually_equals(|| user.hole("output box").stdout, "begun\n");
        let doomed: Vec<_> = victims.iter().flat_map(|command| processes(&user, command)).collect();
        assert_eq!(doomed.len(), victims.len());
        for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
            doomed.iter().for_each(|pid| kill(*pid, signal).unwrap());
        }
        if victims.is_empty() {
            user.hole("stop box").success();
        }
        user.hole("wait box").code(125).stderr_has("was interrupted");
        eventually_equals(|| user.engine().running(), [""; 0]);
        user.hole("list").stdout_has("interrupted");
        user.hole("output box").stdout_is("begun");
    }
    user.hole("apply --name box --detach").success();
    assert_eq!(listed(&user)["task"]["state"], "interrupted");
}

#[test]
fn an_agent_outlives_its_terminal_and_the_next_one_shows_its_screen() {
    let user = User::new();
    let script = r#"
        echo start >>starts; stty -icanon -echo; printf '\e[?1049h\e[?25l\e[?2004h\e[3;7Hdrawn once'
        trap 'printf "\e[5;1Hsize %s " "$(stty size)"' WINCH
        until [ "$key" = q ]; do read -rn1 -t0.1 key && printf '\e[7;1Hkey %s' "$key"; done; exit 6"#;
    let mut first = user.hole_command("apply shell --name box -- bash -c").arg(script).in_terminal();
    first.wait_for("drawn once");
    first.signal(Signal::SIGHUP);
    first.wait();

    let mut second = user.hole_command("apply --name box").in_terminal();
    assert_eq!(second.wait_for("drawn once").lines().nth(2), Some("      drawn once"));
    assert!(second.state().alternate_screen() && second.state().bracketed_paste());
    second.resize(30, 90);
    second.wait_for("size 30 90");
    second.send("x");
    second.wait_for("key x");
    second.send("\x1c");
    second.wait().success().stdout_has("works on");
    second.assert_restored();
    eventually("the output has the screen", || user.hole("output box").stdout, |text| text.contains("key x"));
    user.hole("attach box").code(125).stderr_has("needs a terminal");

    user.apply("--name other --background", "echo the other; read -r").success();
    let mut panes = user.hole_command("attach box other").env("TMUX_TMPDIR", &user.dir).in_terminal();
    panes.wait_for("key x");
    panes.wait_for("the other");
    panes.send("\r");
    user.hole("wait other").success();

    let mut last = user.hole_command("attach box").in_terminal();
    last.wait_for("key x");
    last.send("q");
    last.wait().code(6);
    last.assert_restored();
    panes.wait();
    assert_eq!(user.read("starts"), "start\n");
}

#[test]
fn ctrl_z_gives_the_shell_back_and_nothing_else_does() {
    let user = User::new();
    user.write("agent.sh", "kill -TSTP $$; echo ready; read -r word; echo \"got $word\"; exit 8");
    user.hole("apply shell --name box --detach").success();
    let mut shell = user.command("bash").args(["--norc", "-i"]).in_terminal();
    for (round, words) in ["apply shell", "apply shell --name box", "exec box"].into_iter().enumerate() {
        let await_count = |shell: &crate::support::Terminal, text: &str| {
            eventually(text, || shell.transcript(), |all| all.matches(text).count() == round + 1);
        };
        shell.send(&format!("hole {words} -- bash agent.sh\r"));
        await_count(&shell, "ready");
        shell.send("\x1a");
        await_count(&shell, "Stopped");
        shell.send("fg; echo code $?\r");
        eventually("it is back", || shell.is_raw() && shell.transcript().ends_with("agent.sh\r\n"), |it| *it);
        shell.send("on\r");
        await_count(&shell, "got on");
        await_count(&shell, "code 8");
    }
}
