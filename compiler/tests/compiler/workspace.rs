//! What private workspaces and SSH keys add to a bundle and to a launch.

use hole_compiler::bind::workspace::{Facts, Remote, require_name};
use hole_compiler::bind::{self, Binding, EngineKind, HostFacts, Identity, Launch, Subnets, User};
use hole_compiler::bundle::Bundle;
use hole_compiler::diagnostic::Diagnostics;
use hole_compiler::materials::Materials;
use hole_compiler::settings::{Ssh, Workspace};

use crate::support::config;

const CLONE: Workspace = Workspace::Clone { url: None, branch: None };

fn bundle(settings: &str, ssh: Option<Ssh>) -> Bundle {
    let mut config = config(settings);
    (config.run.workspace, config.run.ssh) = (CLONE, ssh);
    hole_compiler::compile(config, Materials::default()).unwrap()
}

fn launch(bundle: &Bundle, project: &str, workspace: Facts) -> Result<Launch, Diagnostics> {
    let binding = Binding {
        bundle,
        identity: &Identity::new("box", project, "/home/ada/.hole"),
        user: &User::new("ada", 1000, 1000, "/home/ada"),
        hole_home: "/home/ada/.hole",
        folder: "/home/ada/.hole/kept/box",
        variables: &Default::default(),
        subnets: Subnets::first(Subnets::pool(bundle.sandbox())),
        engine: EngineKind::Docker,
        kept: true,
        agent: &"shell".parse().unwrap(),
        arguments: &[],
        debug: false,
        allow_broad_mount: false,
    };
    bind::bind(&binding, &HostFacts { workspace, ..HostFacts::default() })
}

fn delivered(launch: &Launch, path: &str) -> String {
    let parcel = launch.deliveries.iter().find_map(|delivery| delivery.files.get(path)).unwrap();
    String::from_utf8(parcel.bytes.clone()).unwrap()
}

#[test]
fn the_agent_and_the_docker_sidecar_get_the_volume_and_not_the_project() {
    let launch = launch(&bundle(r#"{"container": {"docker": true}}"#, None), "/src/app", Facts::default()).unwrap();
    for service in ["agent", "docker"] {
        let mounts = &launch.compose.services[service].volumes;
        let at_project: Vec<_> = mounts.iter().filter(|it| it.target == "/src/app").map(|it| &it.source).collect();
        assert_eq!(at_project, ["workspace"], "{service}");
        assert!(mounts.iter().all(|mount| !mount.source.starts_with("/src")), "{mounts:?}");
    }
}

#[test]
fn a_workspace_never_covers_the_home_folder() {
    let bundle = bundle("{}", None);
    for project in ["/", "/home", "/home/ada"] {
        let error = launch(&bundle, project, Facts::default()).err().unwrap().to_string();
        assert!(error.contains("home folder"), "{error}");
    }
}

#[test]
fn only_a_named_sandbox_may_hold_work_of_its_own() {
    for workspace in [CLONE, Workspace::Scratch] {
        assert!(require_name(&workspace, false).is_err() && require_name(&workspace, true).is_ok());
    }
    assert!(require_name(&Workspace::Mounted, false).is_ok());
}

#[test]
fn exclusions_start_at_the_top_of_the_clone() {
    let bundle = bundle(r##"{"files": {"exclude": [".env", "**/*.pem", "#notes"]}}"##, None);
    let launch = launch(&bundle, "/src/app", Facts::default()).unwrap();
    assert_eq!(delivered(&launch, "sparse-checkout"), "/*\n!/#notes\n!/**/*.pem\n!/.env\n");
}

#[test]
fn the_key_goes_only_to_a_container_without_a_network() {
    let bundle = bundle("{}", Some(Ssh::DeployKey));
    let origin = Remote::parse("https://git.example/team/a\"b.git");
    let facts = Facts { origin, private_key: Some(b"canary".to_vec()), ..Facts::default() };
    let launch = launch(&bundle, "/src/app", facts).unwrap();

    let holders = launch.deliveries.iter().filter(|delivery| {
        delivery.files.values().any(|parcel| String::from_utf8_lossy(&parcel.bytes).contains("canary"))
    });
    assert_eq!(holders.map(|delivery| &delivery.service).collect::<Vec<_>>(), ["ssh"]);
    assert!(!launch.compose.to_literal_yaml().unwrap().contains("canary"));
    let compose: serde_yaml::Value = serde_yaml::from_slice(&bundle.files()["compose.yaml"]).unwrap();
    assert_eq!(compose["services"]["ssh"]["network_mode"], "none");

    let rewrite = "[url \"git@git.example:team/a\\\"b.git\"]\n\tinsteadOf = \"https://git.example/team/a\\\"b.git\"\n";
    assert_eq!(delivered(&launch, "ssh/gitconfig"), rewrite);
}

#[test]
fn neither_a_clone_nor_a_key_changes_the_filter_or_the_agents_image() {
    let (plain, with_both) = (crate::support::bundle("{}"), bundle("{}", Some(Ssh::DeployKey)));
    let shared = |path: &&String| path.starts_with("gateway/") || *path == "agent/Dockerfile";
    for path in plain.files().keys().filter(shared) {
        assert_eq!(plain.files()[path], with_both.files()[path], "{path}");
    }
}
