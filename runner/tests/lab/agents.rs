//! The real agents, from npm and PyPI, all in one image and against a scripted model.

mod guide;
mod logins;
mod state;

use std::path::PathBuf;

use serde_json::{Map, json};

use crate::support::{Background, Run, Terminal, User, World, eventually, repository};

/// Pinned, so that only a change to hole can fail these tests. docs/agents.md names the same versions.
const AGENTS: [(&str, &str); 6] = [
    ("claude", "2.1.358"),
    ("codex", "0.177.3"),
    ("gemini", "0.72.0"),
    ("aider", "0.86.2"),
    ("hermes", "0.19.0"),
    ("opencode", "1.19.5"),
];
const KEY: &str = "real-key-0123456789abcdefghij";
const PROVIDERS: [&str; 3] = ["api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com"];

fn user_with_agents() -> User {
    with_agents(User::new())
}

fn with_agents(user: User) -> User {
    let pinned = AGENTS.iter().map(|(name, version)| (name.to_string(), json!({ "version": version })));
    let enabled = AGENTS.map(|(name, _)| name);
    user.global_settings(json!({"container": {"enabledAgents": enabled}, "agents": Map::from_iter(pinned)}));
    user.write("result.txt", "nothing yet\n");
    user.git_init();
    // Before any name is borrowed, since other tests would wait for it all through the build.
    user.hole("build").success();
    user
}

struct Model {
    log: PathBuf,
    _server: Background,
    _world: World,
}

impl Model {
    fn start() -> Self {
        Self::serve("model_api.py", &PROVIDERS)
    }

    fn serve(script: &str, names: &[&str]) -> Self {
        let world = World::borrowing(names);
        let (place, log) = (world.server(names), world.dir.join("requests.log"));
        std::fs::write(&log, "").unwrap();
        let script = repository().join("runner/tests/lab/agents").join(script);
        let python = world.command("/usr/bin/python3").arg("-B").arg(script).arg(&place.address);
        let mut server = python.arg(&place.certificate).arg(&log).spawn();
        server.wait_for("listening");
        Self { log, _server: server, _world: world }
    }

    #[track_caller]
    fn assert_was_told_of_refusals(&self) {
        assert!(std::fs::read_to_string(&self.log).unwrap().contains("told of refusals"));
    }

    /// Asserts that a request to this address came with the real key.
    #[track_caller]
    fn assert_got_key(&self, address: &str) {
        let has_key = |line: &str| line.starts_with(&format!("POST {address}")) && line.ends_with(KEY);
        let read = || std::fs::read_to_string(&self.log).unwrap();
        eventually("the model gets the key", read, |log| log.lines().any(has_key));
    }
}

fn with_key(user: &User, variable: &str, words: &str) -> Run {
    user.hole_command(&format!("apply {words}")).env(variable, KEY)
}

/// The one-shot arguments end in the option that takes the prompt.
fn completes_a_task(variable: &str, one_shot: &str, address: &str) {
    let (user, model) = (user_with_agents(), Model::start());
    with_key(&user, variable, one_shot)
        .arg("write marker-1")
        .run()
        .success()
        .stdout_has("task complete")
        .lacks(KEY)
        .lacks("hole allow");
    model.assert_was_told_of_refusals();
    assert_eq!(user.read("result.txt"), "marker-1\n");
    model.assert_got_key(address);
    user.sh(&format!("grep -rl {KEY} {} . || true", user.hole_home.display())).stdout_is("");
}

#[test]
fn claude_completes_a_task() {
    completes_a_task("ANTHROPIC_API_KEY", "claude -- -p", "api.anthropic.com/v1/messages");
}

#[test]
fn claude_calls_an_mcp_server_on_the_hosts_loopback() {
    let (user, _model) = (user_with_agents(), Model::start());
    let (world, notes) = (World::new(), user.dir.join("notes"));
    let (port, script) = (world.port(), repository().join("runner/tests/lab/agents/mcp_server.py"));
    let mut server = Run::new("/usr/bin/python3").arg("-B").arg(script).arg(port.to_string()).arg(&notes).spawn();
    server.wait_for("listening");
    // The scripted model does not search for tools.
    user.settings(json!({"environment": {"ENABLE_TOOL_SEARCH": "false"},
        "network": {"hostGatewayDomains": [format!("host.internal:{port}")]}}));
    let servers = json!({"mcpServers": {"notes": {"type": "http", "url": format!("http://host.internal:{port}/mcp")}}});
    let claude =
        with_key(&user, "ANTHROPIC_API_KEY", "claude --trust-project -- --mcp-config").arg(servers.to_string());
    claude.args(["-p", "remember marker-1"]).run().success().stdout_has("task complete");
    assert_eq!(std::fs::read_to_string(notes).unwrap(), "marker-1\n");
}

#[test]
fn codex_completes_a_task() {
    completes_a_task("OPENAI_API_KEY", "codex -- exec", "api.openai.com/v1/responses");
}

#[test]
fn gemini_completes_a_task() {
    let address = "generativelanguage.googleapis.com/v1beta/models/";
    completes_a_task("GEMINI_API_KEY", "gemini -- --model gemini-2.5-flash -p", address);
}

#[test]
fn aider_completes_a_task() {
    let one_shot = "aider -- --model gpt-4o --edit-format whole result.txt --message";
    completes_a_task("OPENAI_API_KEY", one_shot, "api.openai.com/v1/chat/completions");
}

#[test]
fn hermes_reaches_the_model() {
    let (user, model) = (user_with_agents(), Model::start());
    let words = "hermes -- --provider anthropic --model claude-sonnet-4-5 --oneshot hello";
    with_key(&user, "ANTHROPIC_API_KEY", words).run().success().stdout_has("task complete").lacks("hole allow");
    model.assert_was_told_of_refusals();
    model.assert_got_key("api.anthropic.com/v1/messages");
}

#[test]
fn opencode_reaches_the_model() {
    let (user, model) = (user_with_agents(), Model::start());
    let words = "opencode -- run --model anthropic/claude-sonnet-4-5 hello";
    with_key(&user, "ANTHROPIC_API_KEY", words).run().success().stdout_has("task complete").lacks("hole allow");
    model.assert_was_told_of_refusals();
    model.assert_got_key("api.anthropic.com/v1/messages");
}

/// Waits until the rule around Claude Code's input box is this wide.
fn wait_for_input_box(terminal: &Terminal, columns: usize) {
    let rule = "─".repeat(columns);
    eventually("the input box", || terminal.screen(), |screen| screen.lines().any(|line| line == rule));
}

#[test]
fn claude_reaches_its_input_box_follows_a_resize_and_restores_the_terminal() {
    let (user, _model) = (user_with_agents(), Model::start());
    let mut terminal = with_key(&user, "ANTHROPIC_API_KEY", "claude").in_terminal();
    terminal.wait_for("bypass permissions on");
    wait_for_input_box(&terminal, terminal.state().size().1.get().into());
    terminal.resize(35, 133);
    wait_for_input_box(&terminal, 133);

    terminal.send("/exit");
    terminal.wait_for("/exit");
    terminal.send("\r");
    terminal.wait().success();
    terminal.assert_restored();
}

#[test]
fn claude_is_suspended_left_and_joined_again() {
    let (user, _model) = (user_with_agents(), Model::start());
    let mut shell = user.command("bash").args(["--norc", "-i"]).env("ANTHROPIC_API_KEY", KEY).in_terminal();
    shell.send("hole apply claude --name box\r");
    shell.wait_for("bypass permissions on");
    shell.send("\x1a");
    shell.wait_for("Stopped");
    shell.send("clear; fg\r");
    eventually("it is back", || shell.screen(), |it| !it.contains("Stopped") && it.contains("bypass permissions on"));
    shell.send("half a thought");
    shell.wait_for("half a thought");
    shell.send("\x1c");
    shell.wait_for("works on");

    let mut other = user.hole_command("attach box").in_terminal();
    other.wait_for("half a thought");
    other.resize(35, 133);
    wait_for_input_box(&other, 133);
    other.send("\r");
    other.wait_for("task complete");
    eventually("the output has it", || user.hole("output box").stdout, |text| text.contains("task complete"));
    other.send("\x1c");
    other.wait().success();
    other.assert_restored();
}

#[test]
fn claude_works_for_root_and_keeps_all_its_state_in_an_included_folder() {
    let (user, model) = (with_agents(User::new().with_ids(0, 0)), Model::start());
    user.settings(json!({"files": {"include": {user.mkdir("../claude").to_str().unwrap(): "~/.claude"}}}));
    with_key(&user, "ANTHROPIC_API_KEY", "claude --trust-project -- -p 'write marker-1'").run().success();
    assert_eq!(user.read("result.txt"), "marker-1\n");
    model.assert_got_key("api.anthropic.com/v1/messages");
    assert!(user.read("../claude/.claude.json").contains("hasCompletedOnboarding"));
}

#[test]
fn codex_without_a_login_is_led_to_the_device_code() {
    let (user, world) = (user_with_agents(), World::borrowing(&["auth.openai.com"]));
    let login = world.site("auth.openai.com");
    let mut terminal = user.hole_command("apply codex").in_terminal();
    terminal.wait_for("this uses a device code");
    eventually("a device code is asked for", || login.received("deviceauth/usercode"), |asked| *asked);
}
