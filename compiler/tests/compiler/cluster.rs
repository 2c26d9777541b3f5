//! What a sandbox becomes in a cluster, and what a cluster refuses.

use hole_compiler::bind::network::Authority;
use hole_compiler::bind::{self, Binding, Deployment, EngineKind, HostFacts, Identity, Subnets, User};
use hole_compiler::bundle::Bundle;
use hole_compiler::diagnostic::Diagnostics;
use hole_compiler::inputs::Inputs;
use hole_compiler::settings::{Selection, Workspace};
use hole_compiler::target::kubernetes::{self, Placement, access, export};
use serde_json::{Value, json};

use crate::support::resolve;

pub const PERSONAL: &str = r#"{"kubernetes": {
    "registry": "registry.example/team", "storageClass": "fast", "volumeSize": "20g", "imagePullSecrets": ["pull"],
    "nodeSelector": {"example.com/pool": "agents"}, "tolerations": [{"key": "agents", "operator": "Equal", "value": "yes", "effect": "NoSchedule"}]
}}"#;

fn bundle(own: &str, project: Value, workspace: Workspace) -> Bundle {
    let mut config = resolve(own, &project.to_string(), &Selection::default()).unwrap();
    config.run.workspace = workspace;
    hole_compiler::compile(config, Inputs::default()).unwrap()
}

fn bound<T>(bundle: &Bundle, variables: &[(&str, &str)], then: impl FnOnce(&Binding) -> T) -> T {
    then(&Binding {
        bundle,
        identity: &Identity::new("box", "/src/$(app)", "/home/ada/.hole"),
        user: &User::new("ada", 1000, 1000, "/home/ada"),
        hole_home: "/home/ada/.hole",
        folder: "/home/ada/.hole/kept/box",
        variables: &variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        own_variables: &variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        reliances: &[],
        subnets: Subnets::first(Subnets::pool(bundle.sandbox())),
        engine: EngineKind::Kubernetes,
        kept: true,
        has_run: false,
        agent: &"claude".parse().unwrap(),
        arguments: &[],
        debug: false,
        allow_broad_mount: false,
    })
}

fn deploy(bundle: &Bundle, variables: &[(&str, &str)], facts: &HostFacts) -> Result<Deployment, Diagnostics> {
    bound(bundle, variables, |binding| bind::bind(binding, facts))
}

fn refusal(bundle: &Bundle, facts: &HostFacts) -> String {
    deploy(bundle, &[], facts).err().expect("it is refused").render(false)
}

fn pod(deployment: &Deployment) -> Value {
    kubernetes::pod(deployment, &Placement::new(deployment, "owner", Default::default()))
}

#[test]
fn the_exported_manifests_are_the_golden() {
    let bundle = bundle(PERSONAL, json!({"container": {"memoryLimit": "4g", "cpuLimit": 2}}), Workspace::Scratch);
    let images = ["agent", "gateway"].map(|it| (it.to_owned(), format!("registry.example/team/hole-{it}"))).into();
    let text = bound(&bundle, &[], |binding| {
        export::manifests(binding, &export::deployment(binding, &HostFacts::default()).unwrap(), images, None).unwrap()
    });
    // The ConfigMap holds the bundle's files, which have goldens of their own.
    let mut list: Value = text.replace(bundle.digest(), "DIGEST").parse().unwrap();
    let files = list["items"][2]["data"].take().to_string();
    assert!(files.contains("/etc/hole/nftables.conf") && !files.contains("authority.key"));
    insta::assert_snapshot!(format!("{list:#}"));
}

#[test]
fn the_clusters_settings_are_personal_and_move_no_digest() {
    let [with, without] = [PERSONAL, "{}"].map(|own| bundle(own, json!({}), Workspace::Scratch));
    assert_eq!(with.files(), without.files());
    assert!(refusal(&without, &HostFacts::default()).contains("needs a registry"));
    for key in [json!({"registry": "evil.example"}), json!({"tolerations": [{"operator": "Exists"}]})] {
        let error = resolve("{}", &json!({"kubernetes": key}).to_string(), &Selection::default()).unwrap_err();
        assert!(error.render(false).contains("a project cannot set `kubernetes`"));
    }
}

#[test]
fn what_needs_this_machine_is_refused_by_name() {
    let facts = HostFacts::default();
    assert!(refusal(&bundle(PERSONAL, json!({}), Workspace::Mounted), &facts).contains("--clone"));
    let cases = [
        (json!({"files": {"include": {"/data": "/data"}}}), "files.include"),
        (json!({"libraries": {"/lib/a": "/libs/a"}}), "libraries"),
        (json!({"network": {"hostGatewayDomains": ["host.internal:5432"]}}), "network.hostGatewayDomains"),
        (json!({"network": {"ports": ["53:53/udp"]}}), "only TCP"),
        (json!({"container": {"docker": true}}), "container.docker"),
        (json!({"container": {"runtime": "gvisor"}}), "under gVisor"),
        (json!({"container": {"persistHome": true}}), "container.persistHome"),
        (json!({"agents": {"claude": {"exposeLogin": true}}}), "exposeLogin"),
    ];
    for (settings, named) in cases {
        let said = refusal(&bundle(PERSONAL, settings, Workspace::Scratch), &facts);
        assert!(said.contains(named) && said.contains("settings.json"), "{said}");
    }
}

#[test]
fn a_stored_login_is_refused_and_a_key_is_in_no_object() {
    let (bundle, mut facts) = (bundle(PERSONAL, json!({}), Workspace::Scratch), HostFacts::default());
    facts.network.authority = Some(Authority { certificate: "certificate".into(), key: Some("canary".into()) });
    assert!(deploy(&bundle, &[], &facts).is_ok());
    facts.cluster.is_logged_in = true;
    assert!(refusal(&bundle, &facts).contains("set ANTHROPIC_API_KEY"));
    let deployment = deploy(&bundle, &[("ANTHROPIC_API_KEY", "canary")], &facts).ok().unwrap();
    assert!(
        deployment.deliveries["gateway"].line().contains("canary") && !pod(&deployment).to_string().contains("canary")
    );
}

#[test]
fn a_pod_that_admission_has_widened_is_not_used() {
    let asked =
        pod(&deploy(&bundle(PERSONAL, json!({}), Workspace::Scratch), &[], &HostFacts::default()).ok().unwrap());
    let with = |field: &str, value: Value| {
        let mut admitted = asked.clone();
        admitted["spec"][field] = value;
        access::check_admitted(&asked, &admitted).map_err(|error| error.message)
    };
    assert!(with("priority", json!(0)).is_ok() && with("hostNetwork", json!(false)).is_ok());
    assert!(with("hostNetwork", json!(true)).unwrap_err().contains("hostNetwork"));
    for list in ["containers", "initContainers", "volumes"] {
        assert!(with(list, json!([{"name": "mesh"}])).unwrap_err().contains("\"mesh\""));
    }
}

#[test]
fn two_peoples_sandboxes_of_one_name_differ_and_any_name_fits() {
    let name = Identity::new(&format!("{}-", "a".repeat(62)), "/src/app", "/home/ada/.hole").name;
    let [one, other] = ["one", "other"].map(|owner| kubernetes::object_name(&name, owner));
    assert!(one != other && one.len() + "-01234567".len() <= 63, "{one}");
}
