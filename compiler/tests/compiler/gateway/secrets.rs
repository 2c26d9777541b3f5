//! Which secrets a run has, where their values go, and the warnings about them and about proxies.

use hole_compiler::bind::network::{Authority, Keys};
use hole_compiler::bind::{self, Binding, EngineKind, HostFacts, Identity, Launch, Subnets, User};
use hole_compiler::diagnostic::Diagnostics;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::bundle;

fn bound(settings: Value, agent: &str, variables: &[(&str, &str)], facts: &HostFacts) -> Result<Launch, Diagnostics> {
    let bundle = bundle(&settings.to_string());
    let binding = Binding {
        bundle: &bundle,
        identity: &Identity::new("box", "/src/app", "/home/ada/.hole"),
        user: &User::new("ada", 1000, 1000, "/home/ada"),
        hole_home: "/home/ada/.hole",
        folder: "/home/ada/.hole/run/box",
        variables: &variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        subnets: Subnets::first(bundle.sandbox().egress.pool),
        engine: EngineKind::Docker,
        kept: false,
        agent: &agent.parse().unwrap(),
        arguments: &[],
        debug: false,
        allow_broad_mount: false,
    };
    bind::bind(&binding, facts)
}

fn launch(settings: Value, agent: &str, variables: &[(&str, &str)]) -> Launch {
    let mut facts = HostFacts::default();
    let keys = Keys { authority: "authority's key".into(), server: "server's key".into() };
    facts.network.authority = Some(Authority { certificate: "certificate".into(), keys: Some(keys) });
    bound(settings, agent, variables, &facts).unwrap()
}

fn delivered<'a>(launch: &'a Launch, service: &str) -> Vec<&'a str> {
    let deliveries = launch.deliveries.iter().filter(|it| it.service == service);
    deliveries.flat_map(|it| it.files.keys().map(String::as_str)).collect()
}

fn warnings(launch: &Launch) -> String {
    launch.warnings.iter().map(|it| &it.message).join("\n")
}

#[test]
fn only_the_started_agents_key_is_supplied_and_only_to_the_gateway() {
    let variables = [("ANTHROPIC_API_KEY", "canary"), ("GEMINI_API_KEY", "canary")];
    let claude = launch(json!({}), "claude", &variables);
    assert_eq!(claude.environment["ANTHROPIC_API_KEY"], "hole-placeholder-ANTHROPIC_API_KEY");
    assert!(!claude.environment.contains_key("GEMINI_API_KEY"));
    assert_eq!(
        delivered(&claude, "gateway"),
        ["authority.pem", "machine", "secrets/claude.ANTHROPIC_API_KEY", "server.pem"]
    );
    assert!(delivered(&claude, "agent").contains(&"authority.crt"));
    let elsewhere = claude.deliveries.iter().filter(|it| it.service != "gateway").flat_map(|it| it.files.values());
    let elsewhere =
        elsewhere.map(|it| &it.bytes).chain(claude.files.values()).map(|it| String::from_utf8_lossy(it)).join("");
    let elsewhere = elsewhere + &claude.compose.to_literal_yaml().unwrap() + &claude.notes.concat();
    assert!(!elsewhere.contains("canary") && !elsewhere.contains("Y2FuYXJ5") && !elsewhere.contains("'s key"));

    let without = [
        launch(json!({}), "shell", &variables),
        launch(json!({}), "claude", &[("ANTHROPIC_API_KEY", "")]),
        launch(json!({"agents": {"claude": {"supplyKey": false}}}), "claude", &variables),
        launch(json!({"environment": {"ANTHROPIC_API_KEY": "mine"}}), "claude", &variables),
        launch(json!({"network": {"offline": true}}), "claude", &variables),
    ];
    assert!(without.iter().all(|launch| delivered(launch, "gateway") == ["machine"]));
}

#[test]
fn a_secret_that_cannot_work_or_would_leak_is_warned_about() {
    let settings = json!({
        "secrets": {"TOKEN": {"hosts": ["api.test"]}, "UNSET": {"hosts": ["api.test"]}},
        "environment": {"TOKEN": "$TOKEN", "COPY": "x${TOKEN}"},
    });
    let launch = launch(settings.clone(), "shell", &[("TOKEN", "canary")]);
    assert_eq!(launch.environment["TOKEN"], "hole-placeholder-TOKEN");
    assert_eq!(
        warnings(&launch),
        "the secret UNSET is not set, so no request gets it\n\
         the secret TOKEN is for api.test, which the sandbox cannot reach\n\
         this gives the sandbox the real value of the secret TOKEN"
    );
    let refusal =
        bound(settings, "shell", &[("TOKEN", "canary\nx: y")], &HostFacts::default()).err().unwrap().to_string();
    assert!(refusal.contains("the value of TOKEN cannot be sent") && !refusal.contains("canary"), "{refusal}");
}

#[test]
fn a_proxy_setting_is_warned_about_with_its_effect() {
    let variables = [("HTTPS_PROXY", "http://me:canary@proxy.test:3128")];
    let with_list = |allow: Value| json!({"environment": {"HTTPS_PROXY": "$HTTPS_PROXY"}, "network": {"allow": allow}});
    let closed = warnings(&launch(with_list(json!(["proxy.test"])), "shell", &variables));
    assert!(closed.starts_with("HTTPS_PROXY is set") && closed.contains("will fail") && !closed.contains("canary"));
    assert!(
        warnings(&launch(with_list(json!(["proxy.test:3128"])), "shell", &variables)).contains("past network.allow")
    );
    assert_eq!(warnings(&launch(json!({}), "shell", &variables)), "");

    let mut facts = HostFacts::default();
    facts.network.engine_proxy = Some("http://proxy.test:3128".into());
    assert!(warnings(&bound(json!({}), "shell", &[], &facts).unwrap()).starts_with("Docker's client configuration"));
    assert_eq!(warnings(&bound(json!({"environment": {"HTTPS_PROXY": ""}}), "shell", &[], &facts).unwrap()), "");
}
