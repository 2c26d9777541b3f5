use hole_compiler::diagnostic::Scope;
use hole_compiler::settings::{self, Overrides, Run, Selection, Workspace};
use serde_json::json;

use super::texts;
use crate::support::{global_file, project_file, resolve, with_profile};

fn args(word: &str) -> serde_json::Value {
    json!({"claude": {"args": ["--allowedTools", word]}})
}

#[test]
fn layers_apply_from_the_global_base_to_the_selected_project_profile() {
    let file = |scope: &str| {
        let profile =
            |name: &str, extends: &[&str]| json!({"extends": extends, "agents": args(&format!("{scope}-{name}"))});
        let profiles = json!({"top": profile("top", &["l", "r"]), "l": profile("l", &["root"]),
                              "r": profile("r", &["root"]), "root": profile("root", &[]), "idle": profile("idle", &[])});
        json!({"agents": args(scope), "profiles": profiles}).to_string()
    };
    let config = resolve(&file("g"), &file("p"), &with_profile("top")).unwrap();
    let words = texts(&config.agents["claude"].args).join(" ").replace("--allowedTools", "-");
    assert_eq!(words, "- g - g-root - g-l - g-r - g-top - p - p-root - p-l - p-r - p-top");
}

#[test]
fn objects_merge_lists_join_and_the_project_wins() {
    let global = json!({"environment": {"A": "g", "B": "g"}, "dependencies": ["make", "jq"],
        "container": {"memoryLimit": "1g", "enabledAgents": ["claude", "codex"], "docker": true}});
    let project = json!({"environment": {"B": "p"}, "dependencies": ["make", "bc"],
        "container": {"memoryLimit": "2g", "enabledAgents": ["codex"], "docker": true},
        "profiles": {"more": {"container": {"enabledAgents": ["gemini"]}}}});
    let config = resolve(&global.to_string(), &project.to_string(), &with_profile("more")).unwrap();
    let merged = json!({"environment": {"A": "g", "B": "p"}, "dependencies": ["bc", "jq", "make"],
        "container": {"memoryLimit": "2g", "enabledAgents": ["codex", "gemini"], "docker": true}});
    assert_eq!(config.to_json(), merged);

    // What the user has chosen too is not the project's request.
    let asked = config.dependencies.iter().filter(|package| package.origin.is_project());
    assert_eq!(texts(asked), ["bc"]);
    assert_eq!(config.container.docker.unwrap().origin.scope, Scope::Global);
    assert_eq!(texts(config.container.enabled_agents.unwrap().iter().filter(|it| it.origin.is_project())), ["gemini"]);

    let none = resolve(&global.to_string(), r#"{"container": {"enabledAgents": []}}"#, &Selection::default()).unwrap();
    assert_eq!(none.to_json()["container"]["enabledAgents"], json!([]));
}

#[test]
fn a_project_answers_for_a_global_profile_that_it_switches_on() {
    let global = r#"{"profiles": {"wide": {"network": {"allow": ["wide.example"]}},
                     "work": {"network": {"allow": ["work.example"]}}}}"#;
    let project = r#"{"profiles": {"work": {"extends": "wide"}}}"#;
    let origins = |profile| {
        let allow = resolve(global, project, &with_profile(profile)).unwrap().network.allow;
        texts(allow.iter().map(|entry| format!("{entry} {:?} {}", entry.origin.scope, entry.origin)))
    };
    assert_eq!(origins("wide"), ["wide.example Global ~/.hole/settings.json:1 (profile wide)"]);
    let [wide, work] = ["wide.example Project", "work.example Global"];
    assert!(matches!(&origins("work")[..], [a, b] if a.starts_with(wide) && b.starts_with(work)));

    let personal = settings::resolve_personal(None, Some(&global_file(global)), &with_profile("work")).unwrap();
    assert_eq!(texts(&personal.network.allow), ["work.example"]);
    let parent =
        settings::OwnSettings::read(Some(&project_file(project))).unwrap().foreign_parent(&"work".parse().unwrap());
    assert_eq!(texts(parent), ["wide"]);
}

#[test]
fn a_project_answers_for_a_secret_that_it_redirects() {
    let secret = |host: &str| json!({"secrets": {"TOKEN": {"hosts": [host]}}}).to_string();
    let scope = |host| {
        resolve(&secret("a.example"), &secret(host), &Selection::default()).unwrap().secrets["TOKEN"].origin.scope
    };
    assert_eq!([scope("a.example"), scope("b.example")], [Scope::Global, Scope::Project]);
}

#[test]
fn an_unknown_profile_is_an_error_that_lists_what_each_file_defines() {
    let (global, project) = (r#"{"profiles": {"research": {}}}"#, r#"{"profiles": {"mine": {"extends": ["gone"]}}}"#);
    let shown = resolve(global, project, &with_profile("reserch")).unwrap_err().to_string();
    for part in
        ["did you mean `research`?", "~/.hole/settings.json defines research", ".hole/settings.json defines mine"]
    {
        assert!(shown.contains(part), "{shown}");
    }
    assert!(resolve(global, project, &with_profile("mine")).unwrap_err().to_string().contains("`gone`"));
    // A teammate who lacks the parent can still use the rest.
    resolve(global, project, &with_profile("research")).unwrap();
}

#[test]
fn starting_an_optional_agent_adds_it_only_to_the_default_list() {
    let added = |project, agent: &str| {
        let selection = Selection { agent: Some(agent.parse().unwrap()), ..Selection::default() };
        texts(resolve("", project, &selection).unwrap().run.added_agent)
    };
    assert_eq!(added("", "aider"), ["aider"]);
    assert!(added("", "codex").is_empty() && added("", "shell").is_empty());
    assert!(added(r#"{"container": {"enabledAgents": ["claude"]}}"#, "aider").is_empty());
}

#[test]
fn flags_are_laid_over_those_that_a_kept_sandbox_remembers() {
    let selection = |overrides| Selection { overrides, ..Selection::default() };
    let run = Run { unrestricted: true, workspace: Workspace::Scratch, ..Run::default() };
    let ports = |port: &str| vec![port.parse().unwrap()];
    let earlier = selection(Overrides { run, ports: ports("80"), cpu_limit: "1".parse().ok(), ..Overrides::default() });
    assert_eq!(Selection::default().over(earlier.clone()), earlier);

    let later = Overrides { offline: true, ports: ports("81"), cpu_limit: "2".parse().ok(), ..Overrides::default() };
    let config = resolve("", "", &selection(later).over(earlier)).unwrap();
    assert_eq!(config.run, Run { workspace: Workspace::Scratch, ..Run::default() });
    assert_eq!(config.to_json()["network"], json!({"offline": true, "ports": ["80", "81"]}));
    let cpu = config.container.cpu_limit.unwrap();
    assert_eq!((cpu.to_string(), cpu.origin.to_string()), ("2".to_owned(), "--cpu".to_owned()));
}
