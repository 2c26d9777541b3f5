//! Commands and kills in a seeded order. `HOLE_TEST_SEED` and `HOLE_TEST_ROUNDS` choose others.

use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::faults::supervisors;
use crate::support::{User, World, eventually};

#[derive(Debug)]
enum Act {
    /// hole's words, and after how many milliseconds it is killed, if it is.
    Hole(String, Option<u64>),
    KillSupervisor,
    KillContainer(&'static str),
}

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn act(&mut self, hosts: &[String], mark: usize) -> Act {
        let host = &hosts[self.below(hosts.len())];
        let commit = format!(
            "echo >~/{mark}; echo >draft-{mark}; flock /tmp git commit -q --allow-empty -m {mark} && echo made {mark}"
        );
        let words = match self.below(12) {
            0..4 => format!("apply --name box --trust-project -- sh -c '{commit}'"),
            4 | 5 => format!("allow {host}"),
            6 | 7 => format!("allow --remove {host}"),
            8 => "stop box".to_owned(),
            9 => "stop box --rm".to_owned(),
            10 => return Act::KillSupervisor,
            _ => return Act::KillContainer(["agent", "gateway", "netlock"][self.below(3)]),
        };
        Act::Hole(words, (self.below(3) == 0).then(|| self.below(600) as u64))
    }
}

/// Gives what it printed.
fn carry_out(user: &User, act: &Act) -> String {
    match act {
        Act::Hole(words, lifetime) => {
            let mut hole = user.hole_command(words).spawn();
            if let Some(lifetime) = lifetime {
                thread::sleep(Duration::from_millis(*lifetime));
                let _ = kill(Pid::from_raw(hole.pid().cast_signed()), Signal::SIGKILL);
            }
            return hole.wait().lacks("panicked").text();
        }
        Act::KillSupervisor => {
            supervisors(user).into_iter().for_each(|pid| _ = kill(Pid::from_raw(pid), Signal::SIGKILL))
        }
        Act::KillContainer(role) => {
            let running = user.engine().running().into_iter().filter(|name| name.ends_with(role));
            running.for_each(|name| drop(user.engine().run(&["kill", &name])));
        }
    }
    String::new()
}

/// Fails unless each of these is in the home, in the workspace and in the history.
fn list_work(marks: &[String]) -> String {
    let each = "ls ~/$mark draft-$mark; git log --format=%s | grep -x $mark";
    format!("set -e; ls draft; for mark in {}; do {each}; done", marks.join(" "))
}

#[test]
fn whatever_meets_the_list_is_true_the_filter_is_the_settings_and_no_work_is_lost() {
    let number = |name, default| std::env::var(name).map_or(default, |text: String| text.parse().unwrap());
    let (mut dice, user, world) = (Dice(number("HOLE_TEST_SEED", 1)), User::new(), World::new());
    let sites = ["one", "two"].map(|name| world.site(name));
    let hosts = sites.each_ref().map(|site| site.name.clone());
    user.settings(json!({"network": {"allow": [hosts[0]]}}));
    user.git_init();
    user.apply("--name box --clone", "git config user.name A; git config user.email a@b; echo >draft").success();

    let mut made = Vec::new();
    for round in 0..number("HOLE_TEST_ROUNDS", 16) as usize {
        let acts: Vec<_> = (0..3).map(|place| (dice.below(400), dice.act(&hosts, round * 3 + place))).collect();
        let printed: Vec<_> = thread::scope(|scope| {
            let start = |(delay, act): &'_ (usize, Act)| {
                thread::sleep(Duration::from_millis(*delay as u64));
                carry_out(&user, act)
            };
            let threads: Vec<_> = acts.iter().map(|act| scope.spawn(move || start(act))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        println!("round {round}: {:?}", acts.iter().zip(&printed).collect::<Vec<_>>());
        made.extend(
            printed.iter().flat_map(|it| it.lines()).filter_map(|it| Some(it.strip_prefix("made ")?.to_owned())),
        );

        let look = || {
            let listed = user.hole("list --json").success().json()[0].take();
            let is_pending = user.path("../.hole/kept/box/pending.json").exists();
            (
                listed["state"].as_str().unwrap().to_owned(),
                listed["health"] == "ok",
                user.engine().running(),
                is_pending,
            )
        };
        let (state, is_healthy, ..) =
            eventually("the list is true", look, |(state, is_healthy, running, is_pending)| match &**state {
                "running" => {
                    running.iter().any(|it| it.ends_with("agent")) && *is_healthy == (running.len() == 3) && !is_pending
                }
                "stopped" => running.is_empty(),
                _ => false,
            });
        if state == "running" {
            user.hole_command("exec box -- sh -c").arg(list_work(&made)).run().success();
            for host in &hosts {
                let is_allowed = is_healthy && user.hole(&format!("explain {host}:80")).succeeded();
                let patience = if is_allowed { 60 } else { 3 };
                let fetched = user.hole(&format!("exec box -- timeout {patience} curl -sf {host}"));
                assert_eq!(fetched.succeeded(), is_allowed, "{host} in round {round}");
            }
        }
    }
    assert!(!made.is_empty());
    user.apply("--name box", &list_work(&made)).success();
    user.hole("stop box --rm --force").success();
    user.engine().assert_nothing_left();
}
