//! What private workspaces and SSH keys add to a bundle and to a deployment.

use std::path::Path;

use hole_compiler::bind::workspace::{Border, Facts, Passage, Remote, require_name};
use hole_compiler::bind::{self, Binding, Deployment, EngineKind, HostFacts, Identity, Subnets, User};
use hole_compiler::bundle::Bundle;
use hole_compiler::diagnostic::Diagnostics;
use hole_compiler::inputs::Inputs;
use hole_compiler::settings::{Ssh, Workspace};
use hole_compiler::view::{Mark, Marked, Policy, Root};

use crate::support::{config, in_tree};

const CLONE: Workspace = Workspace::Clone { url: None, branch: None, with_changes: false };

fn bundle(settings: &str, ssh: Option<Ssh>) -> Bundle {
    let mut config = config(settings);
    (config.run.workspace, config.run.ssh) = (CLONE, ssh);
    hole_compiler::compile(config, Inputs::default()).unwrap()
}

fn deploy(bundle: &Bundle, project: &str, workspace: Facts) -> Result<Deployment, Diagnostics> {
    let binding = Binding {
        bundle,
        identity: &Identity::new("box", project, "/home/ada/.hole"),
        user: &User::new("ada", 1000, 1000, "/home/ada"),
        hole_home: "/home/ada/.hole",
        folder: "/home/ada/.hole/kept/box",
        variables: &Default::default(),
        own_variables: &Default::default(),
        reliances: &[],
        subnets: Subnets::first(Subnets::pool(bundle.sandbox())),
        engine: EngineKind::Docker,
        kept: true,
        has_run: false,
        agent: &"shell".parse().unwrap(),
        arguments: &[],
        debug: false,
        allow_broad_mount: false,
    };
    bind::bind(&binding, &HostFacts { workspace, ..HostFacts::default() })
}

fn delivered(deployment: &Deployment, path: &str) -> String {
    let parcel = deployment.deliveries.values().find_map(|delivery| delivery.files.get(path)).unwrap();
    String::from_utf8(parcel.bytes.clone()).unwrap()
}

#[test]
fn what_passes_between_a_clone_and_the_project_follows_every_policy_and_every_spelling() {
    use Passage::{Closed, Free, Hidden, Protected, Shown};
    let root = |hide: &str, protect: &str| {
        let [hide, protect] = [hide, protect].map(|globs| vec![globs.split(' ').map(str::to_owned).collect()]);
        Root { path: "/app".into(), is_guarded: true, hide, protect, ..Root::default() }
    };
    let mut border = Border::new("/app".as_ref(), "/app/home".as_ref());
    let own = vec![Marked { path: "/app/.hole".into(), mark: Mark::Own }];
    border.add(Policy { roots: vec![root("**/.env keys", "LICENSE")], marks: own }).unwrap();
    border.add(Policy { roots: vec![root("later", "docs/law")], marks: Vec::new() }).unwrap();
    for (paths, passage) in [
        ("src/main.rs .gitattributes config app/HEADS", Free),
        (".envrc a/.VSCode/tasks.json .hole/settings.json .gitmodules bare/config bare/hooks/x other/HEAD", Shown),
        (".env a/.ENV .env~ later", Hidden),
        ("LICENSE docs/law/a", Protected),
        ("keys/a .git/config a/.GIT/x GIT~1/hooks/x .git. .g\u{200c}it/x ../out /out home/trust", Closed),
    ] {
        for path in paths.split(' ').map(Path::new) {
            assert_eq!(border.judge(path, false, &|folder| folder == "bare"), passage, "{path:?}");
            assert_eq!(border.hides(path), [Hidden, Closed].contains(&passage), "{path:?}");
        }
    }
    assert_eq!(border.judge("link".as_ref(), true, &|_| false), Shown);
}

#[test]
fn the_agent_and_the_docker_sidecar_get_the_volume_and_not_the_project() {
    let deployment = deploy(&bundle(r#"{"container": {"docker": true}}"#, None), "/src/app", Facts::default()).unwrap();
    for service in ["agent", "docker"] {
        let mounts = &deployment.spec.containers[service].mounts;
        let at_project: Vec<_> = mounts.iter().filter(|it| it.target == "/src/app").map(|it| it.volume_key()).collect();
        assert_eq!(at_project, [Some("workspace")], "{service}");
        assert!(
            mounts.iter().filter_map(|mount| mount.host_path()).all(|path| !path.starts_with("/src")),
            "{mounts:?}"
        );
    }
}

#[test]
fn a_workspace_never_covers_the_home_folder() {
    let bundle = bundle("{}", None);
    for project in ["/", "/home", "/home/ada"] {
        let error = deploy(&bundle, project, Facts::default()).err().unwrap().to_string();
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
    let deployment = deploy(&bundle, "/src/app", Facts::default()).unwrap();
    assert_eq!(delivered(&deployment, "sparse-checkout"), "/*\n!/#notes\n!/**/*.pem\n!/.env\n");
}

#[test]
fn the_key_goes_only_to_a_container_without_a_network() {
    let bundle = bundle("{}", Some(Ssh::DeployKey));
    let origin = Remote::parse("https://git.example/team/a\"b.git");
    let facts = Facts { origin, private_key: Some(b"canary".to_vec()), ..Facts::default() };
    let deployment = deploy(&bundle, "/src/app", facts).unwrap();

    let holders = deployment.deliveries.iter().filter(|(_, delivery)| {
        delivery.files.values().any(|parcel| String::from_utf8_lossy(&parcel.bytes).contains("canary"))
    });
    assert_eq!(holders.map(|(name, _)| name).collect::<Vec<_>>(), ["ssh"]);
    assert!(!format!("{:?}", deployment.spec).contains("canary"));
    let compose: serde_yaml::Value = serde_yaml::from_slice(&bundle.files()["compose.yaml"]).unwrap();
    assert_eq!(compose["services"]["ssh"]["network_mode"], "none");

    let rewrite = "[url \"git@git.example:team/a\\\"b.git\"]\n\tinsteadOf = \"https://git.example/team/a\\\"b.git\"\n";
    assert_eq!(delivered(&deployment, "ssh/gitconfig"), rewrite);
}

#[test]
fn neither_a_clone_nor_a_key_changes_the_filter_or_the_agents_image() {
    let (plain, with_both) = (crate::support::bundle("{}"), bundle("{}", Some(Ssh::DeployKey)));
    let shared = |path: &&String| path.starts_with("gateway/") || *path == "agent/Dockerfile";
    for path in plain.tree().map(|(path, _)| path).filter(shared) {
        assert_eq!(in_tree(&plain, path), in_tree(&with_both, path), "{path}");
    }
}
