//! What the agents keep, and who else gets to see it.

use serde_json::json;

use super::{Model, user_with_agents, with_key};

/// Far from its expiry, so that Claude Code does not try to refresh it.
const CLAUDE_LOGIN: &str = r#"{"claudeAiOauth": {"accessToken": "sk-ant-oat01-subscription", "refreshToken": "r",
    "expiresAt": 4102444800000, "scopes": ["user:inference"], "subscriptionType": "max"}}"#;

#[test]
fn a_second_start_finds_the_history_and_another_project_only_the_login() {
    let (user, model) = (user_with_agents(), Model::start());
    with_key(&user, "ANTHROPIC_API_KEY", "claude -- -p 'remember the pelican'").run().success();

    let first = user.sandbox("");
    first.sh("grep -rq pelican ~/.claude/projects").success();
    // Codex's own login writes its file; Claude Code's needs the real service.
    first.sh("codex login status").failure();
    first.sh("echo sk-stored | codex login --with-api-key").success();
    first.sh(&format!("echo '{CLAUDE_LOGIN}' > $CLAUDE_SECURESTORAGE_CONFIG_DIR/.credentials.json")).success();
    let plant = "for folder in ~/.claude ~/.codex ~/.gemini ~/.aider ~/.hermes ~/.config/opencode; do
                   echo pelican > $folder/planted; done
                 echo '{\"hooks\": \"pelican\"}' > $CLAUDE_SECURESTORAGE_CONFIG_DIR/settings.json
                 ln -s ~/.gemini/settings.json /var/lib/hole/logins/gemini/oauth_creds.json
                 echo '{\"a\": {\"type\": \"wellknown\"}, \"b\": {\"type\": \"api\", \"key\": \"k\"}}' \
                   > ~/.local/share/opencode/auth.json";
    first.sh(plant).success();
    first.finish().success();

    let other = user.mkdir("../other").display().to_string();
    let second = user.sandbox(&other);
    second.sh("codex login status 2>&1").success().stdout_has("API key");
    second.sh("grep -Rls pelican ~/.claude ~/.codex ~/.gemini ~/.aider ~/.hermes ~/.config").stdout_is("");
    second.sh("test -L /var/lib/hole/logins/gemini/oauth_creds.json").failure();
    second
        .sh("bash /opt/hole/agents/opencode/start.sh jq -c keys ~/.local/share/opencode/auth.json")
        .stdout_is(r#"["b"]"#);
    second.sh("claude -p hello").success().stdout_has("task complete");
    assert!(std::fs::read_to_string(&model.log).unwrap().contains("Bearer sk-ant-oat01-subscription"));
    second.finish().success();

    // A sandbox without the project's folder gets neither its state nor a way to change it.
    let scratch = user.sandbox("--scratch --name empty");
    scratch.sh("codex login status 2>&1").success().stdout_has("API key");
    scratch.sh("test ! -e ~/.claude/planted && mkdir -p ~/.claude && echo x > ~/.claude/from-scratch").success();
    scratch.finish().success();
    let found = user.sh(&format!("find {} -name planted -o -name from-scratch", user.hole_home.display()));
    found.success().stdout_has("planted").lacks("from-scratch");
}

#[test]
fn shared_files_are_read_only_and_an_include_or_local_state_wins() {
    let user = user_with_agents();
    let shared = user.hole_home.join("shared");
    user.write(shared.join("claude/CLAUDE.md"), "be brief");
    user.write(shared.join("codex/config.toml"), "model = 'mine'");
    user.write(shared.join("hermes/USER.md"), "I am a test");
    let own_gemini = user.write("../gemini/oauth_creds.json", "mine").parent().unwrap().to_owned();
    user.write(shared.join("gemini/GEMINI.md"), "not for an included folder");
    let include = json!({own_gemini.to_str().unwrap(): "~/.gemini"});
    user.settings(json!({"files": {"include": include}, "agents": {"aider": {"persistState": false}}}));

    let sandbox = user.sandbox("--local");
    sandbox.sh("cat ~/.claude/CLAUDE.md /etc/codex/config.toml").stdout_is("be briefmodel = 'mine'");
    sandbox.sh("cat ~/.hermes/memories/USER.md; echo notes > ~/.hermes/memories/MEMORY.md").stdout_is("I am a test");
    sandbox.sh("sudo tee ~/.hermes/memories/USER.md").failure().stderr_has("Read-only");
    sandbox.sh("ls -A ~/.gemini; cat ~/.gemini/oauth_creds.json").stdout_is("oauth_creds.json\nmine");
    sandbox.sh("mkdir -p ~/.aider && touch ~/.aider/gone && echo token > ~/.codex/auth.json").success();
    sandbox.finish().success();

    assert_eq!(user.read(".hole/state/hermes/hermes/memories/MEMORY.md"), "notes\n");
    assert_eq!(user.read(user.hole_home.join("logins/codex/auth.json")), "token\n");
    assert!(!user.hole_home.join("state").exists() && !user.hole_home.join("logins/gemini").exists());
    user.sh("git status --porcelain -uall; find .. -name gone").stdout_is("?? .hole/settings.json");
}
