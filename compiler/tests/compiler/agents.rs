//! Which agents and stacks a sandbox gets, the Dockerfile that installs them, and their state.

use std::collections::BTreeMap;

use hole_compiler::bind::{self, Binding, Deployment, EngineKind, HostFacts, Identity, Subnets, User};
use hole_compiler::bundle::Bundle;
use hole_compiler::inputs::Inputs;
use hole_compiler::model::ImageChoices;
use hole_compiler::model::recipe::Kind;
use hole_compiler::settings::{Selection, Workspace};
use serde_json::json;

use crate::support::{bundle, resolve};

const PERSONAL: &str = r#"{"dependencies": ["vim"]}"#;

fn own_agent(name: &str, files: &[(&str, &str)]) -> Inputs {
    let required = [("command.json", r#"["mine", "--yolo"]"#), ("allow.txt", "api.mine.example")];
    let folder = required.iter().chain(files).map(|(name, text)| (name.to_string(), text.as_bytes().to_vec()));
    Inputs { agents: [(name.parse().unwrap(), folder.collect())].into(), ..Inputs::default() }
}

fn compile(global: &str, project: &str, selection: &Selection, inputs: Inputs) -> Result<Bundle, String> {
    hole_compiler::compile(resolve(global, project, selection).unwrap(), inputs).map_err(|errors| errors.to_string())
}

fn enabled(bundle: &Bundle) -> Vec<&str> {
    bundle.sandbox().recipes.agents.iter().map(|agent| agent.name.as_str()).collect()
}

fn dockerfile(bundle: &Bundle) -> String {
    String::from_utf8(bundle.files()["agent/Dockerfile"].clone()).unwrap()
}

fn ada() -> User {
    User::new("ada", 1000, 1000, "/home/ada")
}

fn image_tag(bundle: &Bundle) -> String {
    bind::images(bundle, &ada()).into_iter().find(|image| image.folder == "agent").unwrap().tag
}

fn deploy(bundle: &Bundle, project: &str, agent: &str, change: impl FnOnce(&mut Binding)) -> Deployment {
    let (identity, user, agent) = (Identity::new("1", project, "/home/ada/.hole"), ada(), agent.parse().unwrap());
    let (variables, arguments) = (BTreeMap::from([("MODEL".to_owned(), "opus".to_owned())]), ["$MODEL".to_owned()]);
    let mut binding = Binding {
        bundle,
        identity: &identity,
        user: &user,
        hole_home: "/home/ada/.hole",
        folder: "/home/ada/.hole/run/1",
        variables: &variables,
        own_variables: &variables,
        reliances: &[],
        subnets: Subnets::first(Default::default()),
        engine: EngineKind::Docker,
        kept: false,
        has_run: false,
        agent: &agent,
        arguments: &arguments,
        debug: false,
        allow_broad_mount: false,
    };
    change(&mut binding);
    let mut facts = HostFacts::default();
    facts.agent.personal = ImageChoices::of(&resolve(PERSONAL, "", &Selection::default()).unwrap());
    bind::bind(&binding, &facts).unwrap_or_else(|errors| panic!("{errors}"))
}

/// The folders in the hole home that the agent can write, apart from the sandbox's own.
fn writable(deployment: &Deployment) -> Vec<&str> {
    let mounts = deployment.spec.containers["agent"].mounts.iter().filter(|mount| !mount.read_only);
    let in_hole_home = mounts.filter_map(|mount| mount.host_path()?.strip_prefix("/home/ada/.hole/"));
    in_hole_home.filter(|path| !path.starts_with("run/")).collect()
}

#[test]
fn the_default_agents_are_three_and_the_users_own_and_starting_another_adds_it() {
    let aider = Selection { agent: Some("aider".parse().unwrap()), ..Selection::default() };
    let all = compile("", "", &aider, own_agent("mine", &[])).unwrap();
    assert_eq!(enabled(&all), ["claude", "codex", "gemini", "mine", "aider"]);
    assert_eq!(all.sandbox().recipes.default_agent(), "claude");

    let chosen = bundle(r#"{"container": {"enabledAgents": ["gemini", "shell", "codex"]}}"#);
    assert_eq!(enabled(&chosen), ["gemini", "codex"]);
    let refusal = chosen.sandbox().recipes.startable("claude").unwrap_err().to_string();
    assert!(refusal.contains("start one of: gemini, codex, shell"), "{refusal}");

    let none = bundle(r#"{"container": {"enabledAgents": []}}"#);
    assert_eq!(none.sandbox().recipes.default_agent(), "shell");
    assert_eq!(dockerfile(&none).matches("FROM ").count(), 1);
    assert!(!dockerfile(&none).contains("--from"));
}

#[test]
fn every_built_in_recipe_compiles_and_agents_reach_only_exact_names_that_cover_their_keys() {
    let container = json!({"enabledAgents": Kind::Agent.built_in(), "stacks": Kind::Stack.built_in()});
    let all = bundle(&json!({"container": container}).to_string());
    assert_eq!(enabled(&all), ["aider", "claude", "codex", "gemini", "hermes", "opencode"]);
    for agent in &all.sandbox().recipes.agents {
        let hosts: Vec<_> = agent.allow.iter().map(|entry| entry.host.to_string()).collect();
        assert!(!hosts.iter().any(|host| host.contains('*')), "{hosts:?}");
        assert!(!agent.keys.is_empty());
        assert!(agent.keys.iter().flat_map(|key| &key.hosts).all(|host| hosts.contains(&host.to_string())));
    }
}

#[test]
fn a_stack_of_the_users_own_outlasts_a_built_in_one_of_its_name() {
    let folder = [("install-root.sh".to_owned(), b"echo mine\n".to_vec())].into();
    let inputs = Inputs { stacks: [("java".parse().unwrap(), folder)].into(), ..Inputs::default() };
    let bundle = compile("", r#"{"container": {"stacks": ["java"]}}"#, &Selection::default(), inputs).unwrap();
    let again = hole_compiler::manifest::recompile(bundle.files()).unwrap();
    let script = again.tree().find(|(path, _)| *path == "agent/build/stacks/java/install-root.sh").unwrap().1;
    assert_eq!((again.digest(), &**script), (bundle.digest(), &b"echo mine\n"[..]));
}

#[test]
fn a_faulty_recipe_is_refused_with_its_place() {
    let cases = [
        ("claude", ("allow.txt", ""), "has the name of a built-in one"),
        ("shell", ("allow.txt", ""), "has the name of a built-in one"),
        ("mine", ("command.json", "[]"), "has no command"),
        ("mine", ("command.json", "[\n\"a\" \"b"), "mine/command.json:2"),
        ("mine", ("allow.txt", "# hosts\nhttps://api.example"), "mine/allow.txt:2"),
        ("mine", ("install-root.sh", "true\r\n"), "CRLF"),
        ("mine", ("recipe.json", r#"{"stat": []}"#), "unknown field `stat`"),
        ("mine", ("recipe.json", r#"{"requires": ["nope"]}"#), "there is no stack `nope`"),
        ("mine", ("recipe.json", r#"{"state": ["~/../etc"]}"#), "plain path in the home folder"),
        ("mine", ("recipe.json", r#"{"path": ["/a b"]}"#), "plain path"),
        ("mine", ("recipe.json", r#"{"variables": {"A": "x\nRUN evil"}}"#), "one line"),
        (
            "mine",
            ("recipe.json", r#"{"copy": [{"image": "a", "after": "b", "from": "/c", "to": "/d"}]}"#),
            "no file `b`",
        ),
    ];
    for (name, file, expected) in cases {
        let refusal = compile("", "", &Selection::default(), own_agent(name, &[file])).err().expect(expected);
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn the_image_changes_with_what_is_installed_and_with_nothing_else() {
    let tag = |project: &str, files: &[(&str, &str)]| {
        image_tag(&compile("", project, &Selection::default(), own_agent("mine", files)).unwrap())
    };
    let plain = tag("", &[]);
    assert_eq!(plain, tag(r#"{"network": {"allow": ["a.example"]}, "agents": {"claude": {"args": ["-v"]}}}"#, &[]));
    assert_eq!(plain, tag(r#"{"container": {"enabledAgents": ["mine", "gemini", "codex", "claude"]}}"#, &[]));
    assert_eq!(plain, tag("", &[("allow.txt", "other.example"), ("start.sh", "exec \"$@\"")]));
    assert_ne!(plain, tag("", &[("install-user.sh", "true")]));
    for change in [
        json!({"dependencies": ["make"]}),
        json!({"container": {"baseImage": "team/base:1"}}),
        json!({"container": {"docker": true}}),
        json!({"agents": {"codex": {"version": "0.1.0"}}}),
    ] {
        assert_ne!(plain, tag(&change.to_string(), &[]), "{change}");
    }
}

#[test]
fn slow_layers_come_first_and_the_user_last() {
    let settings = json!({
        "dependencies": ["make"],
        "container": {"enabledAgents": ["mine", "aider", "codex"], "stacks": ["go"]},
        "agents": {"codex": {"version": "0.1.0"}},
    });
    let mine = own_agent("mine", &[("install-root.sh", "true"), ("install-user.sh", "true")]);
    let text = dockerfile(&compile("", &settings.to_string(), &Selection::default(), mine).unwrap());
    let steps = [
        "# stack node-runtime",
        "HOLE_AGENT_VERSION=0.1.0 run-script /usr/local/share/hole/agents/codex/",
        "aider/install-root.sh",
        "# stack go",
        "apt-install 'make'",
        "mine/install-root.sh",
        "ARG HOLE_UID",
        "mine/install-user.sh",
    ];
    assert!(steps.map(|step| text.find(step).expect(step)).is_sorted(), "{text}");
}

#[test]
fn configured_arguments_are_expanded_and_typed_ones_are_not() {
    let settings = r#"{"agents": {"mine": {"args": ["--model", "$MODEL"]}, "claud": {"args": ["x"]}}}"#;
    let bundle = compile(settings, "", &Selection::default(), own_agent("mine", &[])).unwrap();
    let mine = deploy(&bundle, "/p", "mine", |_| ());
    assert_eq!(mine.command, ["mine", "--yolo", "--model", "opus", "$MODEL"]);
    assert!(mine.warnings.iter().any(|warning| warning.to_string().contains("write `claude`")));
    assert_eq!(deploy(&bundle, "/p", "mine", |binding| binding.debug = true).command, ["bash"]);
    assert_eq!(deploy(&bundle, "/p", "shell", |_| ()).command, ["$MODEL"]);
    assert_eq!(deploy(&bundle, "/p", "shell", |binding| binding.arguments = &[]).command, ["bash"]);
}

#[test]
fn two_projects_can_both_write_nothing_but_the_logins() {
    let settings = json!({"container": {"enabledAgents": Kind::Agent.built_in()}}).to_string();
    let all = bundle(&settings);
    let (one, other) = (deploy(&all, "/my_project", "claude", |_| ()), deploy(&all, "/myproject", "claude", |_| ()));
    let (in_both, own): (Vec<_>, Vec<_>) = writable(&one).into_iter().partition(|it| writable(&other).contains(it));
    let logins =
        ["placeholders/claude", "placeholders/codex", "placeholders/gemini", "logins/hermes", "logins/opencode"];
    assert_eq!(in_both, logins);
    assert!(own.len() >= 6 && own.iter().all(|path| path.starts_with("state/")), "{own:?}");

    for workspace in [
        Workspace::Scratch,
        Workspace::Clone { url: "https://git.example/a".parse().ok(), branch: None, with_changes: false },
    ] {
        let mut selection = Selection::default();
        selection.overrides.run.workspace = workspace;
        let private = compile("", &settings, &selection, Inputs::default()).unwrap();
        assert_eq!(writable(&deploy(&private, "/my_project", "claude", |_| ())), in_both);
        selection.overrides.run.local_state = true;
        assert!(compile("", &settings, &selection, Inputs::default()).err().unwrap().contains("--local"));
    }
}

#[test]
fn real_tokens_are_mounted_in_the_gateway_unless_the_login_is_exposed() {
    let mounted = |options: serde_json::Value| {
        let settings = json!({"container": {"enabledAgents": ["claude", "hermes"]}, "agents": {"claude": options}});
        let deployment = deploy(&bundle(&settings.to_string()), "/p", "claude", |_| ());
        let in_gateway = deployment.spec.containers["gateway"].mounts.iter().filter(|it| it.target.contains("tokens"));
        let in_gateway = in_gateway.filter_map(|it| it.host_path().or(it.volume_key()));
        let in_agent = writable(&deployment).into_iter().filter(|it| !it.starts_with("state/"));
        in_agent.chain(in_gateway).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(mounted(json!({})), "placeholders/claude logins/hermes /home/ada/.hole/tokens/claude");
    assert_eq!(mounted(json!({"supplyKey": false})), mounted(json!({})));
    assert_eq!(mounted(json!({"exposeLogin": true})), "logins/claude logins/hermes");
    assert_eq!(mounted(json!({"persistState": false})), "logins/hermes tokens-claude");

    let exposed = bundle(r#"{"agents": {"claude": {"exposeLogin": true}}}"#);
    assert_eq!(bind::transition(&bundle("{}"), &exposed, &ada()), bind::Transition::Restart);
}

#[test]
fn a_flow_whose_stored_tokens_cannot_be_found_is_refused() {
    let oauth = json!({"tokenEndpoint": "auth.mine.example/token", "hosts": []});
    let problem = |oauth: &serde_json::Value, tokens: serde_json::Value| {
        let recipe = json!({"login": ["~/.mine/a.json"], "oauth": oauth, "tokens": tokens}).to_string();
        compile("", "", &Selection::default(), own_agent("mine", &[("recipe.json", &recipe)])).err().unwrap_or_default()
    };
    let good = json!({"/token": "access"});
    assert_eq!(problem(&oauth, json!({"~/.mine/a.json": good})), "");
    assert!(problem(&oauth, json!({})).contains("only half"));
    assert!(problem(&oauth, json!({"~/.mine/a.json": good, "~/b": good})).contains("~/b, which is not kept"));
    assert!(problem(&oauth, json!({"~/.mine/a.json": {"token": "access"}})).contains("JSON pointer"));
    let pathless = json!({"tokenEndpoint": "auth.mine.example", "hosts": []});
    assert!(problem(&pathless, json!({"~/.mine/a.json": good})).contains("not a host and a path"));
}

#[test]
fn state_and_key_can_each_be_turned_off() {
    let claude = |agent: serde_json::Value| {
        bundle(&json!({"container": {"enabledAgents": ["claude"]}, "agents": {"claude": agent}}).to_string())
    };
    let (on, off) = (claude(json!({})), claude(json!({"persistState": false, "supplyKey": false})));
    assert_eq!(writable(&deploy(&on, "/p", "claude", |_| ())).len(), 2);
    assert!(writable(&deploy(&off, "/p", "claude", |_| ())).is_empty());
    assert!(!on.sandbox().recipes.agents[0].keys.is_empty() && off.sandbox().recipes.agents[0].keys.is_empty());
}

#[test]
fn the_banner_says_whose_image_it_is_and_why() {
    let aider = Selection { agent: Some("aider".parse().unwrap()), ..Selection::default() };
    let plain = Selection::default();
    for (project, selection, expected) in [
        (r#"{"dependencies": ["vim"], "environment": {"A": "b"}}"#, &plain, "shared with your other projects"),
        (r#"{"dependencies": ["make"]}"#, &plain, "this project's own, because of its dependencies"),
        (
            r#"{"container": {"enabledAgents": []}}"#,
            &plain,
            "this project's own, because of its container.enabledAgents",
        ),
        ("", &aider, "shared with runs that choose the same container.enabledAgents"),
        (r#"{"container": {"image": "team/agent:1"}}"#, &plain, "team/agent:1, prebuilt, so nothing is installed"),
    ] {
        let bundle = compile(PERSONAL, project, selection, Inputs::default()).unwrap();
        let notes = deploy(&bundle, "/p", "shell", |_| ()).notes;
        assert!(notes.iter().any(|line| *line == format!("image: {expected}")), "{notes:?}");
    }
}
