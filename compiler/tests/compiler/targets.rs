//! What is printed from a spec: each target says the same, and the plan leaves nothing out.

use std::collections::{BTreeMap, BTreeSet};

use hole_compiler::bind::files::Source;
use hole_compiler::bind::{self, Binding, Deployment, EngineKind, HostFacts, Identity, Subnets, User};
use hole_compiler::bundle::Bundle;
use hole_compiler::plan::{Applied, Machine, Plan, Target};
use hole_compiler::target::{engine, export};
use hole_compiler::value::MemorySize;
use hole_compiler::view::Root;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{bundle, resolve};

const SETTINGS: &str = r#"{
    "container": {"docker": true, "memoryLimit": "1g", "memorySwapLimit": "3g", "cpuLimit": 1.5, "pidsLimit": 99},
    "network": {"allow": ["docker.io"], "ports": ["15432:5432"]},
    "libraries": {"/src/a": "/libs/a"},
}"#;

fn bound<T>(bundle: &Bundle, then: impl FnOnce(&Binding, &HostFacts) -> T) -> T {
    let binding = Binding {
        bundle,
        identity: &Identity::new("box", "/src/app", "/home/ada/.hole"),
        user: &User::new("ada", 501, 20, "/home/ada"),
        hole_home: "/home/ada/.hole",
        folder: "/out",
        variables: &BTreeMap::new(),
        own_variables: &BTreeMap::new(),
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
    facts.files.places.sources.insert(
        "/src/a".into(),
        Source { real: "/src/a".into(), is_folder: true, is_special: false, own_size: None, links: vec![] },
    );
    facts.files.roots.push(Root { path: "/src/app".into(), is_guarded: true, ..Root::default() });
    then(&binding, &facts)
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn request(deployment: &Deployment, name: &str) -> Value {
    json!(engine::container(&deployment.site, name, &deployment.spec.containers[name]))
}

fn assert_same_privileges_and_limits(name: &str, service: &Value, host: &Value) {
    for (ours, theirs) in [("cap_add", "CapAdd"), ("cap_drop", "CapDrop"), ("security_opt", "SecurityOpt")] {
        assert_eq!(list(&service[ours]), list(&host[theirs]), "{name}: {ours}");
    }
    let devices = list(&host["Devices"]).iter().map(|it| it["PathOnHost"].clone()).collect_vec();
    assert_eq!(list(&service["devices"]), devices, "{name}");
    assert_eq!(service["read_only"] == true, host["ReadonlyRootfs"], "{name}");

    let bytes = |key| json!(service[key].as_str().map(|size| size.parse::<MemorySize>().unwrap().bytes()));
    let nanos = service["cpus"].as_str().map(|count| (count.parse::<f64>().unwrap() * 1e9) as u64);
    let limits = [bytes("mem_limit"), bytes("memswap_limit"), json!(nanos), service["pids_limit"].clone()];
    assert_eq!(limits, ["Memory", "MemorySwap", "NanoCpus", "PidsLimit"].map(|key| host[key].clone()), "{name}");
}

#[test]
fn the_bundles_compose_file_has_the_privileges_and_limits_that_the_engine_is_asked_for() {
    let bundle = bundle(SETTINGS);
    let deployment = bound(&bundle, |binding, facts| bind::bind(binding, facts).unwrap());
    let compose: Value = serde_yaml::from_slice(&bundle.files()["compose.yaml"]).unwrap();
    assert!(entries(&compose["services"]).map(|(name, _)| name).eq(deployment.spec.containers.keys()));
    for (name, service) in entries(&compose["services"]) {
        assert_same_privileges_and_limits(name, service, &request(&deployment, name)["HostConfig"]);
    }
    let agent = &request(&deployment, "agent")["HostConfig"];
    let limits = ["Memory", "MemorySwap", "NanoCpus", "PidsLimit"].map(|key| agent[key].as_u64().unwrap());
    assert_eq!(limits, [1 << 30, 3 << 30, 1_500_000_000, 99]);
    let has_project =
        |name: &&String| request(&deployment, name)["HostConfig"]["Mounts"].to_string().contains("/src/app");
    assert_eq!(deployment.spec.containers.keys().filter(has_project).collect_vec(), ["view"]);
}

#[test]
fn an_export_and_the_engine_agree_on_privileges_limits_mounts_and_networks() {
    let export = bound(&bundle(SETTINGS), |binding, facts| export::export(binding, facts, None).unwrap());
    let (deployment, site) = (&export.deployment, &export.deployment.site);
    let compose: Value = serde_yaml::from_slice(&export.files["compose.yaml"]).unwrap();
    assert_eq!(entries(&compose["services"]).count(), 8);
    for (name, service) in entries(&compose["services"]) {
        let body = request(deployment, name);
        let host = &body["HostConfig"];
        assert_same_privileges_and_limits(name, service, host);

        let printed = list(&service["volumes"]).into_iter().map(|it| {
            let source = it["source"].as_str().unwrap();
            let source = if it["type"] == "volume" { site.volume(source) } else { source.to_owned() };
            json!([it["type"], source, it["target"], it["read_only"], it["volume"]["nocopy"] == true])
        });
        let asked = list(&host["Mounts"]).into_iter().map(|it| {
            json!([it["Type"], it["Source"], it["Target"], it["ReadOnly"], it["VolumeOptions"]["NoCopy"] == true])
        });
        assert!(asked.len() > 0, "{name}");
        assert_eq!(printed.collect_vec(), asked.collect_vec(), "{name}");
        let tmpfs = entries(&host["Tmpfs"]).map(|(path, options)| format!("{path}:{}", options.as_str().unwrap()));
        assert_eq!(list(&service["tmpfs"]), tmpfs.sorted().collect_vec(), "{name}");

        let printed = entries(&service["networks"]).map(|(key, it)| (site.identity.object(key), &it["ipv4_address"]));
        let asked = entries(&body["NetworkingConfig"]["EndpointsConfig"]);
        let asked: BTreeMap<_, _> = asked.map(|(net, it)| (net.clone(), &it["IPAMConfig"]["IPv4Address"])).collect();
        assert_eq!(BTreeMap::from_iter(printed), asked, "{name}");
        match service["network_mode"].as_str().and_then(|mode| mode.strip_prefix("service:")) {
            Some(owner) => assert_eq!(host["NetworkMode"], format!("container:{}", site.identity.container(owner))),
            None if name == "view" => assert_eq!([&service["network_mode"], &host["NetworkMode"]], ["none"; 2]),
            None => assert!(asked.contains_key(host["NetworkMode"].as_str().unwrap()), "{name}"),
        }
        assert_eq!([&service["dns"], &service["extra_hosts"]].map(list), [&host["Dns"], &host["ExtraHosts"]].map(list));
        let ports = entries(&host["PortBindings"]).map(|(port, at)| {
            format!("{}:{}:{port}", at[0]["HostIp"].as_str().unwrap(), at[0]["HostPort"].as_str().unwrap())
        });
        assert_eq!(list(&service["ports"]), ports.collect_vec(), "{name}");
    }
}

#[test]
fn fixed_code_is_in_the_tree_and_not_among_the_files() {
    let bundle = bundle(SETTINGS);
    let tree: BTreeMap<_, _> = bundle.tree().collect();
    assert!(bundle.tree().map(|(path, _)| path).eq(tree.keys().copied()), "sorted, and no path twice");
    assert!(bundle.files().iter().all(|(path, bytes)| tree[path] == bytes));
    let sums = String::from_utf8_lossy(&bundle.files()["SHA256SUMS"]);
    for path in ["agent/runtime/enter", "gateway/netlock.nft"] {
        assert!(tree.contains_key(&path.to_owned()), "{path}");
        assert!(!bundle.files().contains_key(path) && !sums.contains(path), "{path}");
    }
    assert!(["agent/Dockerfile", "gateway/Dockerfile", "gateway/nftables.conf"].iter().all(|path| sums.contains(path)));
}

#[test]
fn the_plan_has_every_container_with_its_privileges() {
    let bundle = bundle(SETTINGS);
    let target = Target { project: "/src/app".into(), agent: "shell".into(), profile: None };
    let plan = Plan::new(target, &bundle, None, None, Default::default(), Machine::default(), Default::default());
    let deployment = bound(&bundle, |binding, facts| bind::bind(binding, facts).unwrap());
    let names: BTreeSet<_> = plan.containers.iter().map(|it| &it.name).collect();
    assert!(deployment.spec.containers.keys().all(|name| names.contains(name)));
    let lines = plan.containers.iter().map(|it| format!("{}, {}: {}", it.name, it.starts, it.privileges.join("; ")));
    insta::assert_snapshot!(lines.map(|line| line.trim_end().to_owned()).join("\n"));

    for stored in [json!(plan), json!(Applied::of(&bundle, None))] {
        assert!(stored["clauses"].is_array() && stored["statements"].is_null());
    }
}

#[test]
fn a_runtime_is_the_agents_in_each_target_or_else_refused() {
    let direct = bundle(r#"{"container": {"runtime": "runsc"}, "files": {"direct": true}}"#);
    let deployment = bound(&direct, bind::bind).unwrap();
    let compose: Value = serde_yaml::from_slice(&direct.files()["compose.yaml"]).unwrap();
    for (name, runtime) in [("agent", json!("runsc")), ("netlock", Value::Null), ("gateway", Value::Null)] {
        let (service, host) = (&compose["services"][name], &request(&deployment, name)["HostConfig"]);
        assert_eq!([&service["runtime"], &host["Runtime"]], [&runtime; 2], "{name}");
        assert_eq!(service["annotations"], host["Annotations"], "{name}");
    }

    let on_podman = bound(&direct, |it, facts| bind::bind(&Binding { engine: EngineKind::Podman, ..*it }, facts));
    assert!(on_podman.err().unwrap().to_string().contains("on Podman"));
    let mounted = |name| bound(&bundle(&json!({"container": {"runtime": name}}).to_string()), bind::bind);
    assert!(mounted("kata").err().unwrap().to_string().contains("--clone"));
    assert!(mounted("runc").is_ok());
    for (settings, cause) in [
        (r#"{"container": {"docker": true}}"#, "the Docker sidecar"),
        (r#"{"network": {"ports": ["80"]}}"#, "publish a port"),
    ] {
        let refused = resolve(r#"{"container": {"runtime": "runsc"}}"#, settings, &Default::default());
        assert!(refused.unwrap_err().to_string().contains(cause));
    }
}
