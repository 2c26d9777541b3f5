//! Runs the commands of docs/guide.md, each in a terminal that then closes. `BLESS=1` writes their output there.

use std::fs;
use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};

use super::{AGENTS, KEY, Model, PROVIDERS};
use crate::support::{User, eventually, is_cluster, repository};

const OPEN: &str = "```console\n";
/// What differs between runs and machines, with what the guide shows for it.
const VARYING: [(&str, &str); 5] = [
    (r"\b\d+[sm] ago", "5s ago"),
    (r"(claude +)\d+[sm] +", "${1}20s     "),
    (r"-[0-9a-f]{6}_sandbox", "-1f2e3d_sandbox"),
    (r"10\.222\.\d+\.0", "10.222.0.0"),
    (r"(?m) +$", ""),
];

fn greeter() -> User {
    let mut user = User::new();
    user.project = user.mkdir("../greeter");
    user.global_settings(
        json!({"container": {"enabledAgents": ["claude"]}, "agents": {"claude": {"version": AGENTS[0].1}}}),
    );
    user.write_script("greet", "#!/bin/sh\necho \"Hello, $1!\"\n");
    user.write("test.sh", "set -e\ntest \"$(./greet Ada)\" = \"Hello, Ada!\"\n");
    user.write("README.md", "# greeter\n");
    user.write(".gitignore", ".env\n");
    user.write(".env", "TOKEN=secret\n");
    user.git_init();
    user.sh("git config user.name You; git config user.email you@example.com").success();
    user.write("README.md", "# greeter\n\nA polite script.\n");
    [("ANTHROPIC_API_KEY", KEY), ("NO_COLOR", "1"), ("PAGER", "cat")]
        .iter()
        .for_each(|(name, it)| user.set_env(name, it));
    user
}

/// The exit code, and what a person sees.
fn run(user: &User, script: &str) -> (i32, String) {
    let mut terminal = user.command("bash").args(["-c", script]).in_terminal();
    let mut answered = 0;
    let code = loop {
        let (code, asked) = eventually(
            script,
            || (terminal.code(), terminal.transcript().matches("[y/N] ").count()),
            |(code, asked)| code.is_some() || *asked > answered,
        );
        match code {
            Some(code) => break code,
            None => (answered, ()) = (asked, terminal.send("y\n")),
        }
    };
    terminal.wait();
    let shown: String = terminal.screen().trim_end().lines().flat_map(|line| [line, "\n"]).collect();
    let shown = shown.replace(user.dir.to_str().unwrap(), "/home/you");
    (
        code,
        VARYING
            .iter()
            .fold(shown, |text, (pattern, with)| Regex::new(pattern).unwrap().replace_all(&text, *with).into()),
    )
}

fn tasks(user: &User, key: &str) -> Vec<Value> {
    let mut entries = user.hole("list --json").success().json();
    entries.as_array_mut().unwrap().iter_mut().map(|entry| entry.pointer_mut(key).unwrap().take()).collect()
}

#[test]
fn three_tasks_are_started_left_alone_and_reviewed_as_the_guide_shows() {
    let user = greeter();
    // Before any name is borrowed, since other tests would wait for it all through the build.
    user.hole("build").success();
    let model = Model::serve("guide_model.py", &PROVIDERS);
    let path = repository().join("docs/guide.md");
    let guide = fs::read_to_string(&path).unwrap();

    let (mut parts, mut functions) = (guide.split(OPEN), String::new());
    let mut current = parts.next().unwrap().to_owned();
    for part in parts {
        let (block, after) = part.split_once("```").unwrap();
        current += OPEN;
        for command in block.lines().filter_map(|line| line.strip_prefix("$ ")) {
            if command.contains("() {") {
                functions += &format!("{command}; ");
            } else if command.starts_with("hole wait") {
                assert_eq!(tasks(&user, "/task/state"), ["working"; 3]);
                fs::write(model.log.with_file_name("morning"), "").unwrap();
            }
            let (code, shown) = run(&user, &format!("{functions}{command}"));
            let is_refused = command.starts_with("hole accept docs") || command.starts_with("hole stop");
            assert_eq!(code, i32::from(is_refused), "{command}:\n{shown}");
            if command == "hole list" {
                assert_eq!(
                    (tasks(&user, "/task/exitCode"), tasks(&user, "/filesChanged")),
                    (vec![json!(0); 3], vec![json!(1); 3])
                );
                assert_eq!(tasks(&user, "/refused"), [json!([]), json!(["names.example"]), json!([])]);
            }
            current += &format!("$ {command}\n{shown}");
        }
        current += &format!("```{after}");
    }
    model.assert_got_key("api.anthropic.com/v1/messages");
    user.sh("./greet; git log -1 --format=%s hole-fix/main").stdout_is("Hello, world!\nGreet the world by default");
    assert_eq!(user.read("README.md"), "# greeter\n\nA polite script.\nRun ./greet NAME.\n");
    assert_eq!(tasks(&user, "/id"), ["test", "docs"]);

    // There a start also tells of its pushes.
    if is_cluster() {
        return;
    }
    let is_blessing = std::env::var_os("BLESS").is_some();
    if is_blessing {
        fs::write(&path, &current).unwrap();
    }
    assert!(is_blessing || guide == current, "the guide should be:\n{current}\nRun this test with BLESS=1");
    let (picture, drawn) =
        (repository().join("docs/morning.svg"), Command::new(repository().join("lab/picture")).output().unwrap());
    assert!(drawn.status.success(), "{drawn:?}");
    if is_blessing {
        fs::write(&picture, &drawn.stdout).unwrap();
    }
    assert!(fs::read(picture).unwrap() == drawn.stdout, "run `lab/picture >docs/morning.svg`");
}
