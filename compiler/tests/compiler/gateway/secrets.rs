//! Which secrets a run has, where their values go, and the warnings about them and about proxies.

use hole_compiler::bind::network::Authority;
use hole_compiler::bind::{self, Binding, Deployment, EngineKind, HostFacts, Identity, Subnets, User};
use hole_compiler::diagnostic::Diagnostics;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::bundle;

fn bound(
    settings: Value,
    agent: &str,
    variables: &[(&str, &str)],
    facts: &HostFacts,
) -> Result<Deployment, Diagnostics> {
    let bundle = bundle(&settings.to_string());
    let binding = Binding {
        bundle: &bundle,
        identity: &Identity::new("box", "/src/app", "/home/ada/.hole"),
        user: &User::new("ada", 1000, 1000, "/home/ada"),
        hole_home: "/home/ada/.hole",
        folder: "/home/ada/.hole/run/box",
        variables: &variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        own_variables: &variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        reliances: &[],
        subnets: Subnets::first(bundle.sandbox().egress.pool),
        engine: EngineKind::Docker,
        kept: false,
        has_run: false,
        agent: &agent.parse().unwrap(),
        arguments: &[],
        debug: false,
        allow_broad_mount: false,
    };
    bind::bind(&binding, facts)
}

fn deploy(settings: Value, agent: &str, variables: &[(&str, &str)]) -> Deployment {
    let mut facts = HostFacts::default();
    facts.network.authority =
        Some(Authority { certificate: "certificate".into(), key: Some("authority's key".into()) });
    bound(settings, agent, variables, &facts).unwrap()
}

fn delivered<'a>(deployment: &'a Deployment, service: &str) -> Vec<&'a str> {
    deployment.deliveries[service].files.keys().map(String::as_str).collect()
}

fn warnings(deployment: &Deployment) -> String {
    deployment.warnings.iter().map(|it| &it.message).join("\n")
}

#[test]
fn only_the_started_agents_key_is_supplied_and_only_to_the_gateway() {
    let variables = [("ANTHROPIC_API_KEY", "canary"), ("GEMINI_API_KEY", "canary")];
    let claude = deploy(json!({}), "claude", &variables);
    assert_eq!(claude.environment["ANTHROPIC_API_KEY"], "hole-placeholder-ANTHROPIC_API_KEY");
    assert!(!claude.environment.contains_key("GEMINI_API_KEY"));
    assert_eq!(delivered(&claude, "gateway"), ["authority.key", "secrets/claude.ANTHROPIC_API_KEY"]);
    assert!(delivered(&claude, "agent").contains(&"authority.crt"));
    let elsewhere =
        claude.deliveries.iter().filter(|(name, _)| *name != "gateway").flat_map(|(_, it)| it.files.values());
    let elsewhere =
        elsewhere.map(|it| &it.bytes).chain(claude.files.values()).map(|it| String::from_utf8_lossy(it)).join("");
    let elsewhere = elsewhere + &format!("{:?}", claude.spec) + &claude.notes.concat();
    assert!(!elsewhere.contains("canary") && !elsewhere.contains("Y2FuYXJ5") && !elsewhere.contains("'s key"));

    let without = [
        deploy(json!({}), "shell", &variables),
        deploy(json!({}), "claude", &[("ANTHROPIC_API_KEY", "")]),
        deploy(json!({"agents": {"claude": {"supplyKey": false}}}), "claude", &variables),
        deploy(json!({"environment": {"ANTHROPIC_API_KEY": "mine"}}), "claude", &variables),
        deploy(json!({"network": {"offline": true}}), "claude", &variables),
    ];
    assert!(without.iter().flat_map(|it| delivered(it, "gateway")).all(|name| name == "authority.key"));
}

#[test]
fn a_secret_that_cannot_work_or_would_leak_is_warned_about() {
    let settings = json!({
        "secrets": {"TOKEN": {"hosts": ["api.test"]}, "UNSET": {"hosts": ["api.test"]}},
        "environment": {"TOKEN": "$TOKEN", "COPY": "x${TOKEN}"},
    });
    let deployment = deploy(settings.clone(), "shell", &[("TOKEN", "canary")]);
    assert_eq!(deployment.environment["TOKEN"], "hole-placeholder-TOKEN");
    assert_eq!(
        warnings(&deployment),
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
    let closed = warnings(&deploy(with_list(json!(["proxy.test"])), "shell", &variables));
    assert!(closed.starts_with("HTTPS_PROXY is set") && closed.contains("will fail") && !closed.contains("canary"));
    assert!(
        warnings(&deploy(with_list(json!(["proxy.test:3128"])), "shell", &variables)).contains("past network.allow")
    );
    assert_eq!(warnings(&deploy(json!({}), "shell", &variables)), "");
}
