//! Logins stay outside: the real agents and plain requests, against scripted OAuth servers.

use serde_json::{Value, json};

use super::{KEY, Model, user_with_agents, with_key};
use crate::review::own_pool;
use crate::support::{Sandbox, User};

const HOSTS: [&str; 8] = [
    "api.anthropic.com",
    "platform.claude.com",
    "claude.ai",
    "auth.openai.com",
    "api.openai.com",
    "chatgpt.com",
    "oauth2.googleapis.com",
    "cloudcode-pa.googleapis.com",
];
const TOKEN: &str = "https://platform.claude.com/v1/oauth/token";
const CLAUDE_LOGIN: &str = "$CLAUDE_SECURESTORAGE_CONFIG_DIR/.credentials.json";
/// Lists what has a token, of all that an agent writes or is handed. The brackets keep it from finding itself.
const SEARCH: &str = "grep -rlasE 'REA[L]-([0-9a-f]{40}|stored)' /home /root /var/lib/hole /run /tmp /etc /opt/hole \
                      /proc/[0-9]*/environ \"$HOLE_USER_HOME\" . || true";

impl Model {
    fn with_logins() -> Self {
        Self::serve("provider.py", &HOSTS)
    }

    fn count(&self, text: &str) -> usize {
        std::fs::read_to_string(&self.log).unwrap().lines().filter(|line| line.contains(text)).count()
    }
}

fn stored_claude_login(number: u8) -> String {
    let refresh = format!("REAL-stored-refresh-{number}");
    json!({"claudeAiOauth": {"accessToken": "sk-ant-oat01-REAL-stored-access", "refreshToken": refresh, "expiresAt": 1,
        "scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}})
    .to_string()
}

/// After a login whose tokens the model does not take, so the agent has to refresh.
fn works_without_seeing_a_token(user: &User, provider: &Model, agent: &str, one_shot: &str) {
    assert_eq!(provider.count("logged in"), 1);
    let sandbox = user.sandbox("");
    let task = format!("bash /opt/hole/agents/{agent}/start.sh {one_shot} 'write marker-1' </dev/null");
    sandbox.sh(&task).success().stdout_has("task complete").lacks("REAL-");
    assert_eq!(user.read("result.txt"), "marker-1\n");
    assert!(provider.count("refreshed") > 0 && provider.count("spent twice") == 0);
    sandbox.sudo(SEARCH).stdout_is("");
    sandbox.finish().success();

    user.settings(json!({"agents": {agent: {"exposeLogin": true}}}));
    let exposed = user.sandbox("");
    exposed.sudo(SEARCH).stdout_has(&format!("/var/lib/hole/logins/{agent}/"));
    exposed.sh(&task).success().stdout_has("task complete");
}

fn log_in_to_claude(user: &User, options: &str, code: &str) {
    let mut terminal = user.hole_command(&format!("apply claude -- auth login {options}")).in_terminal();
    terminal.wait_for("Paste code");
    terminal.send(&format!("{code}#state\r"));
    terminal.wait().success();
}

#[test]
fn claude_logs_in_refreshes_and_mints_a_key() {
    let (user, provider) = (user_with_agents(), Model::with_logins());
    log_in_to_claude(&user, "", "good");
    works_without_seeing_a_token(&user, &provider, "claude", "claude --dangerously-skip-permissions -p");

    user.settings("{}");
    log_in_to_claude(&user, "--console", "console");
    let sandbox = user.sandbox("");
    sandbox.sh("jq .primaryApiKey ~/.claude/.claude.json").stdout_has("hole-placeholder");
    sandbox.sh("claude -p hello </dev/null").success().stdout_has("task complete");
    assert!(provider.count(" sk-ant-api03-REAL-") > 0);
    sandbox.sudo(SEARCH).stdout_is("");
}

#[test]
fn codex_logs_in_and_refreshes() {
    let (user, provider) = (user_with_agents(), Model::with_logins());
    let mut terminal = user.hole_command("apply codex -- --version").in_terminal();
    terminal.wait_for("ABCD-1234");
    terminal.wait().success();
    // The scripted model cannot read zstd.
    let one_shot = "codex --dangerously-bypass-approvals-and-sandbox -c features.enable_request_compression=false exec";
    works_without_seeing_a_token(&user, &provider, "codex", one_shot);
}

#[test]
fn gemini_logs_in_and_refreshes() {
    let (user, provider) = (user_with_agents(), Model::with_logins());
    let settings = json!({"security": {"auth": {"selectedType": "oauth-personal"}}});
    let shared = user.write(user.hole_home.join("shared/gemini/settings.json"), settings.to_string());
    let mut terminal = user.hole_command("apply gemini").in_terminal();
    terminal.wait_for("Enter the authorization code");
    terminal.send("good\r");
    terminal.wait_for("Type your message");
    drop(terminal);
    std::fs::remove_file(shared).unwrap();
    let one_shot = "gemini --approval-mode=yolo --skip-trust --model gemini-2.5-flash -p";
    works_without_seeing_a_token(&user, &provider, "gemini", one_shot);
}

fn curl(sandbox: &Sandbox, words: &str) -> String {
    sandbox.sh(&format!("curl -sSi --compressed --path-as-is {words}")).success().lacks("REAL-").stdout
}

fn answer(text: &str) -> Value {
    text.rsplit('\n').next().unwrap().parse().unwrap_or_else(|_| panic!("{text}"))
}

#[test]
fn no_request_gets_a_token() {
    let (user, provider) = (user_with_agents(), Model::with_logins());
    // What a sandbox may store, to break up a token or a field's name when an answer is searched.
    let planted =
        json!({"claudeAiOauth": {"accessToken": "Bearer sk-ant-oat01-R", "refreshToken": "\"access_token\""}});
    user.apply("", &format!("echo '{planted}' > {CLAUDE_LOGIN}")).success();
    let sandbox = user.sandbox("");
    let login = answer(&curl(&sandbox, &format!("{TOKEN} -d grant_type=authorization_code -d code=good")));
    let [access, refresh] = ["access_token", "refresh_token"].map(|name| login[name].as_str().unwrap());
    let (bearer, echo) = (format!("-H 'Authorization: Bearer {access}'"), "https://api.anthropic.com/echo");

    assert!(curl(&sandbox, &format!("{echo} {bearer}")).contains(&format!("Bearer {access}")));
    assert_eq!(provider.count("/echo Bearer sk-ant-oat01-REAL-"), 1);
    let elsewhere =
        format!("{echo}?k={access} -H 'X-Other: {access}' -H 'Authorization: Bearer {refresh}' -d {access}");
    curl(&sandbox, &elsewhere);
    curl(&sandbox, &format!("https://chatgpt.com/echo {bearer}"));
    assert_eq!(provider.count("REAL-"), 1);

    let planted = format!("-H \"X-Api-Key: $(jq -r .claudeAiOauth.accessToken {CLAUDE_LOGIN})\"");
    assert!(curl(&sandbox, &format!("{echo} {bearer} {planted}")).contains(&format!("Bearer {access}")));

    let refreshing = format!("-d grant_type=refresh_token -d refresh_token={refresh}");
    for address in ["/v1/oauth/token/", "//v1/oauth/%74oken", "/V1/oauth/token?a=b", "/unheard/of/token"] {
        let refusal = curl(&sandbox, &format!("https://platform.claude.com{address} -d code=good"));
        assert!(refusal.contains(" 403") && refusal.contains("exposeLogin"), "{refusal}");
    }
    assert!(curl(&sandbox, &format!("{TOKEN} -H 'Content-Encoding: gzip' -d code=good")).contains(" 403"));
    assert!(curl(&sandbox, "https://claude.ai/v1/oauth/token -d grant_type=new -d code=good").contains("placeholder"));
    assert!(curl(&sandbox, &format!("https://claude.ai/session {bearer}")).contains("withheld"));
    assert!(
        curl(&sandbox, &format!("{TOKEN} -d grant_type=other -d refresh_token={refresh}")).contains("invalid_grant")
    );
    let trade = "-d grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer -d assertion=own";
    assert!(curl(&sandbox, &format!("https://oauth2.googleapis.com/token {trade}")).contains("for-a-service-account"));

    // A client that leaves does not lose the new token.
    sandbox.sh(&format!("curl -m 0.7 {TOKEN} {refreshing}")).code(28);
    let renewed = answer(&curl(&sandbox, &format!("{TOKEN} {refreshing}")));
    assert_eq!((provider.count("refreshed"), provider.count("spent twice")), (1, 0));
    let refresh = renewed["refresh_token"].as_str().unwrap();
    let quoted =
        curl(&sandbox, &format!("{TOKEN} -d grant_type=refresh_token -d refresh_token={refresh} -d scope=bad"));
    assert!(quoted.contains(" 400") && quoted.contains(refresh), "{quoted}");
    curl(&sandbox, &format!("{TOKEN}/revoke -d token={refresh}"));
    assert_eq!(provider.count("revoked 1//REAL-"), 1);
    sandbox.finish().success();

    // A key is supplied beside a login, and neither comes back.
    let script = format!("curl -sS --compressed {echo} {bearer} -H \"X-Api-Key: $ANTHROPIC_API_KEY\"");
    let keyed = with_key(&user, "ANTHROPIC_API_KEY", "claude -d").stdin(script).run().success();
    keyed.stdout_has("hole-placeholder-ANTHROPIC_API_KEY").lacks(KEY).lacks("REAL-");
    assert_eq!(provider.count(KEY), 1);
}

#[test]
fn a_stored_login_serves_two_sandboxes_at_once_and_an_export() {
    let (user, provider) = (user_with_agents(), Model::with_logins());
    // As the last release leaves them. Gemini puts a file in the place of the link to its login.
    user.apply("", "true").success();
    let real = user.write(user.hole_home.join("logins/claude/.credentials.json"), stored_claude_login(1));
    let gemini = json!({"access_token": "REAL-stored-access", "refresh_token": "REAL-stored-refresh-2"});
    let state = "cd \"$HOLE_HOME\"/state/*/gemini/gemini && rm oauth_creds.json";
    user.sh(&format!("{state} && echo '{gemini}' | tee oauth_creds.json > oauth_creds.json.replaced")).success();

    let sandboxes = [user.sandbox(""), user.sandbox(&user.mkdir("../other").display().to_string())];
    sandboxes[0].sudo(SEARCH).stdout_is("");
    let refreshing = |file| {
        format!(
            "-d grant_type=refresh_token -d refresh_token=$(jq -r '.. | (.refreshToken, .refresh_token)? // empty' {file})"
        )
    };
    let for_gemini = format!("https://oauth2.googleapis.com/token {}", refreshing("~/.gemini/oauth_creds.json"));
    assert!(answer(&curl(&sandboxes[1], &for_gemini))["access_token"].is_string());

    let both = |script: &str, expected: &str| {
        std::thread::scope(|scope| {
            for sandbox in &sandboxes {
                scope.spawn(move || sandbox.sh(script).success().stdout_has(expected).lacks("REAL-"));
            }
        });
    };
    both(&format!("curl -fsS {TOKEN} {}", refreshing(CLAUDE_LOGIN)), "access_token");
    assert_eq!(provider.count("refreshed"), 2);
    both("claude -p hello </dev/null", "task complete");
    for sandbox in sandboxes {
        sandbox.finish().success();
    }
    assert!(user.read(&real).contains("1//REAL-"));

    user.settings(json!({"network": {"subnetPool": own_pool(236)}}));
    user.hole("export shell --trust-project --out ../export").success();
    let script = format!("curl -fsS {TOKEN} {} && claude -p hello && {SEARCH}", refreshing(CLAUDE_LOGIN));
    let compose =
        |words: &[&str]| user.command("docker").arg("compose").args(words).current_dir(user.path("../export"));
    let in_export = compose(&["run", "--rm", "-T", "agent", "bash", "-c", &script]).run();
    compose(&["down", "--volumes"]).run().success();
    assert!(in_export.success().lacks("REAL-").stdout.trim_end().ends_with("task complete"));
    assert_eq!(provider.count("spent twice"), 0);

    // An agent with no declared flow gets its own login as it is, and a sandbox that keeps nothing gets no token.
    user.settings(json!({"agents": {"claude": {"persistState": false}}}));
    let log_in = format!("curl -sS --compressed {TOKEN} -d code=good");
    user.apply("", &log_in).stdout_has("hole-placeholder").lacks("REAL-");
    user.hole_command("apply opencode -d").stdin(log_in).run().stdout_has("REAL-");

    user.settings("{}");
    let in_the_way = "$CLAUDE_SECURESTORAGE_CONFIG_DIR/.hole-staged";
    user.apply("", &format!("mkdir {in_the_way} && echo '{}' > {CLAUDE_LOGIN}", stored_claude_login(4))).success();
    user.apply("", &format!("rmdir {in_the_way}")).success().stderr_has("left as it was");
    user.sh("rm -r \"$HOLE_HOME\"/logins/claude").success();
    user.apply("", &format!("test ! -e {CLAUDE_LOGIN}")).success();
    user.sh("grep -rl REAL- \"$HOLE_HOME\"/*/claude").stdout_is("");
}

#[test]
fn a_sandbox_of_the_last_release_keeps_its_login() {
    let (user, provider) = (User::new().with_release(), Model::with_logins());
    user.global_settings(json!({"container": {"enabledAgents": ["claude"], "image": "node:24-bookworm-slim"}}));
    user.apply("--name old", &format!("echo '{}' > {CLAUDE_LOGIN}", stored_claude_login(3))).success();
    user.apply("--name old", SEARCH).stdout_has(".credentials.json");
    user.hole("stop old").success();
    user.upgrade();

    let refresh = format!(
        "node -e \"const refresh_token = require('{CLAUDE_LOGIN}').claudeAiOauth.refreshToken;
           fetch('{TOKEN}', {{method: 'POST', body: JSON.stringify({{grant_type: 'refresh_token', refresh_token}})}})
             .then(answer => answer.text()).then(console.log)\""
    );
    user.apply("--name old", &refresh).success().stdout_has("access_token").lacks("REAL-");
    assert_eq!(provider.count("refreshed"), 1);
    user.apply("--name old", SEARCH).stdout_is("");
    user.hole("stop old --rm").success();
}
