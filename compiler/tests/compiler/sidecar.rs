//! The Docker sidecar, the image cache, published ports and the built-in stacks.

use hole_compiler::bind::files::Source;
use hole_compiler::bind::{self, Binding, Deployment, EngineKind, HostFacts, Identity, Subnets, User};
use hole_compiler::bundle::Bundle;
use hole_compiler::delivery::Action;
use hole_compiler::diagnostic::{Origin, Scope};
use hole_compiler::inputs::{Inputs, Script};
use hole_compiler::settings::Selection;
use hole_compiler::spec::{SIDECAR, Start};
use hole_compiler::target::engine;
use serde_json::json;

use crate::support::{bundle, config, in_tree, resolve};

const DOCKER: &str = r#"{"container": {"docker": true}}"#;

/// Binds on a machine that has the project /src/app and the folders /src/a and /src/b.
fn bound<T>(bundle: &Bundle, uid: u32, then: impl FnOnce(&Binding, Deployment) -> T) -> T {
    let binding = Binding {
        bundle,
        identity: &Identity::new("box", "/src/app", "/home/ada/.hole"),
        user: &User::new("ada", uid, uid, "/home/ada"),
        hole_home: "/home/ada/.hole",
        folder: "/home/ada/.hole/run/box",
        variables: &[("TOKEN".to_owned(), "canary".to_owned())].into(),
        own_variables: &[("TOKEN".to_owned(), "canary".to_owned())].into(),
        reliances: &[],
        subnets: Subnets::first(Subnets::pool(bundle.sandbox())),
        engine: EngineKind::Docker,
        kept: false,
        has_run: false,
        agent: &"shell".parse().unwrap(),
        arguments: &[],
        debug: false,
        allow_broad_mount: false,
    };
    let mut facts = HostFacts::default();
    for path in ["/src/app", "/src/a", "/src/b"] {
        facts.files.places.sources.insert(
            path.into(),
            Source { real: path.into(), is_folder: true, is_special: false, own_size: None, links: vec![] },
        );
    }
    then(&binding, bind::bind(&binding, &facts).unwrap_or_else(|errors| panic!("{errors}")))
}

fn deploy(settings: impl ToString, uid: u32) -> Deployment {
    bound(&bundle(&settings.to_string()), uid, |_, deployment| deployment)
}

#[test]
fn the_sidecar_has_only_the_includes_that_ask_and_stand_alone() {
    let targets = |include| {
        let deployment = deploy(json!({"container": {"docker": true}, "files": {"include": include}}), 1000);
        let mounts = deployment.spec.containers[SIDECAR].mounts.iter();
        let included = mounts.filter(|mount| matches!(mount.host_path(), Some("/src/a" | "/src/b")));
        (included.map(|mount| mount.target.clone()).collect::<Vec<_>>().concat(), format!("{:?}", deployment.warnings))
    };
    assert_eq!(targets(json!({"/src/a": {"path": "/a", "docker": true}, "/src/b": {"path": "/b"}})).0, "/a");
    for refused in ["/src/app/a", "/src", "/etc/a"] {
        let (mounted, warnings) = targets(json!({"/src/a": {"path": refused, "docker": true}}));
        assert!(mounted.is_empty() && warnings.contains("nested containers cannot mount"), "{warnings}");
    }
}

#[test]
fn only_the_hubs_own_name_opens_the_cache() {
    let has_cache = |bundle: &Bundle| in_tree(bundle, "cache/Dockerfile").is_some();
    let with = |docker, network| bundle(&json!({"container": {"docker": docker}, "network": network}).to_string());
    for entry in ["docker.io", "*.docker.io", "Docker.IO.:443"] {
        assert!(has_cache(&with(true, json!({"allow": [entry]}))), "{entry}");
    }
    for entry in ["registry-1.docker.io", "index.docker.io", "docker.io:22", "notdocker.io", "docker.io.example.com"] {
        assert!(!has_cache(&with(true, json!({"allow": [entry]}))), "{entry}");
    }
    assert!(!has_cache(&with(false, json!({"allow": ["docker.io"]}))));
    assert!(!has_cache(&with(true, json!({"allow": ["docker.io"], "offline": true}))));
    assert!(!has_cache(&with(true, json!({"allow": ["docker.io"], "deny": ["*.docker.io"]}))));

    let mut selection = Selection::default();
    selection.overrides.run.unrestricted = true;
    let unrestricted = resolve("", DOCKER, &selection).unwrap();
    assert!(has_cache(&hole_compiler::compile(unrestricted, Inputs::default()).unwrap()));
}

#[test]
fn the_daemon_starts_after_its_firewall_and_never_as_root() {
    let settings = json!({"container": {"docker": true}, "environment": {"KEY": "$TOKEN"}});
    for (uid, expected) in [(501, "501"), (0, "1000")] {
        let deployment = deploy(&settings, uid);
        let to = |name| &deployment.deliveries[name];
        assert_eq!(
            ["docker-netlock", "docker"].map(|name| deployment.spec.containers[name].start),
            [Start::AtOnce, Start::BehindFilter]
        );
        assert!(matches!(to("docker-netlock").action, Action::Lock(_)));
        let Action::Run(command) = &to("docker").action else { panic!("the daemon has no command") };
        assert_eq!(command[2..4], [expected, expected]);
        assert_eq!(to("docker").files["environment"].bytes, b"KEY=canary\0");
        assert!(!format!("{:?}", deployment.spec).contains("canary"));
    }
    let compose: serde_json::Value = serde_yaml::from_slice(&bundle(DOCKER).files()["compose.yaml"]).unwrap();
    let sidecar = compose["services"]["docker"].to_string();
    assert!(sidecar.contains("service:docker-netlock"), "{sidecar}");
    assert!(!["privileged", "NET_ADMIN", "NET_RAW", "MKNOD"].iter().any(|word| sidecar.contains(word)), "{sidecar}");
}

#[test]
fn no_library_can_cover_the_sidecars_own_files() {
    let mirrored = |target: &str| {
        let deployment = deploy(json!({"container": {"docker": true}, "libraries": {"/src/a": target}}), 501);
        let is_mirrored =
            deployment.spec.containers[SIDECAR].mounts.iter().any(|mount| mount.host_path() == Some("/src/a"));
        let is_warned = deployment.warnings.iter().any(|it| it.message.contains("nested containers cannot mount"));
        assert_ne!(is_mirrored, is_warned, "{target}");
        is_mirrored
    };
    for target in ["/libs/a", "/usr/src/a", "/src/a", "~/a"] {
        assert!(mirrored(target), "{target}");
    }
    for target in ["/usr/local/bin", "/usr/local", "/lib/x86_64-linux-gnu", "/etc/ld.so.conf.d", "./maybe-a-link"] {
        assert!(!mirrored(target), "{target}");
    }
}

#[test]
fn the_shared_cache_trusts_no_projects_authority() {
    let pem = |body| format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n");
    let certificate = |scope, name: &str, body| Script {
        name: name.parse().unwrap(),
        bytes: pem(body).into(),
        origin: Origin { scope, ..Origin::built_in("test") },
        outside_project: scope == Scope::Global,
    };
    let certificates =
        vec![certificate(Scope::Global, "~/ca.pem", "MINE"), certificate(Scope::Project, "ca.pem", "THEM")];
    let settings = config(r#"{"container": {"docker": true}, "network": {"allow": ["docker.io"]}}"#);
    let bundle = hole_compiler::compile(settings, Inputs { certificates, ..Inputs::default() }).unwrap();
    bound(&bundle, 501, |_, deployment| {
        let cache = format!("{:?}", deployment.spec.containers["registry"]);
        assert!(cache.contains("MINE") && !cache.contains("THEM"), "{cache}");
        let daemon = &deployment.deliveries[SIDECAR];
        assert!(String::from_utf8_lossy(&daemon.files["certificates.pem"].bytes).contains("THEM"));
    });
}

#[test]
fn ports_are_published_on_the_loopback() {
    let deployment = deploy(json!({"network": {"ports": ["15432:5432", "53/udp"]}}), 501);
    let requests = deployment.spec.containers.iter().map(|(name, it)| engine::container(&deployment.site, name, it));
    let bindings = requests.filter_map(|body| body.host_config?.port_bindings).flatten();
    let ports = bindings.map(|(port, at)| {
        let at = at.unwrap().remove(0);
        format!("{}:{}/{}", at.host_ip.unwrap(), at.host_port.unwrap(), port.split_once('/').unwrap().1)
    });
    let ports: Vec<_> = ports.collect();
    assert_eq!(ports, ["127.0.0.1:15432/tcp", "127.0.0.1:53/udp"]);
}

#[test]
fn every_stack_changes_the_image_and_opens_no_host() {
    let plain = bundle("{}");
    for stack in ["node", "python", "rust", "go", "dotnet", "unison", "mise"] {
        let stacked = bundle(&json!({"container": {"stacks": [stack]}}).to_string());
        for (path, bytes) in plain.tree().filter(|(path, _)| path.starts_with("gateway/")) {
            assert_eq!(in_tree(&stacked, path), Some(&bytes[..]), "{stack}: {path}");
        }
        assert_ne!(stacked.files()["agent/Dockerfile"], plain.files()["agent/Dockerfile"], "{stack}");
    }
}
