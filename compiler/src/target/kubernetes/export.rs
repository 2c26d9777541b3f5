//! A deployment as manifests that plain `kubectl apply` runs.
//!
//! The gateway is a sidecar whose start-up probe loads its deliveries from a ConfigMap. A kubelet starts the agent's
//! container only when that has passed.

use serde_json::{Value as Json, json};

use super::container::literal;
use super::{Placement, claim, pod};
use crate::bind::{self, Binding, Deployment, HostFacts};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::model::Sandbox;
use crate::settings::Workspace;
use crate::spec::{AGENT, GATEWAY, GUARD, Strings, words};
use crate::target::export::{self as folder, DELIVERIES};

/// Not YAML, in which `kubectl` would take a `yes` or a `1:30` of the user's for something else.
pub const MANIFESTS: &str = "sandbox.json";
/// No hole home has this, so none sweeps these objects away.
const OWNER: &str = "export";
const LARGEST_CONFIG_MAP: usize = 1 << 20;

/// Fails for all that cannot work, or cannot be safe, in a cluster without hole.
pub fn check(sandbox: &Sandbox) -> Result<(), Diagnostics> {
    if sandbox.workspace != Workspace::Scratch {
        let error = Diagnostic::error("an export for a cluster can neither mount the project nor fill a clone");
        return Err(error.hint("add --scratch, and let a prestart hook or the agent fetch the code").into());
    }
    if let Some((host, limit)) = sandbox.egress.limits.iter().find_map(|(host, all)| Some((host, all.first()?))) {
        let why = "the key with which the gateway reads requests would be stored in the cluster";
        let error = Diagnostic::error(format!("cannot export the rules for {host}, because {why}"));
        return Err(error.at(&limit.origin).hint("use `hole apply`").into());
    }
    folder::check_but_for_workspace(sandbox).and(bind::cluster::check(sandbox))
}

/// Its images have to be pushed before `manifests` can name them.
pub fn deployment(binding: &Binding, facts: &HostFacts) -> Result<Deployment, Diagnostics> {
    check(binding.sandbox())?;
    let mut facts = facts.clone();
    (facts.network.authority, facts.cluster.is_logged_in) = (None, false);
    bind::bind(binding, &facts)
}

pub fn manifests(
    binding: &Binding,
    deployment: &Deployment,
    images: Strings,
    workdir: Option<&str>,
) -> Result<String, Diagnostic> {
    let mut pod = pod(deployment, &Placement::new(deployment, OWNER, images));
    let data: Strings = folder::deliveries(binding, deployment).collect();
    if data.values().map(String::len).sum::<usize>() > LARGEST_CONFIG_MAP {
        let error = Diagnostic::error("the sandbox's rules and scripts are larger than the 1 MiB of a ConfigMap");
        return Err(error.hint("shorten the allow-list or the hooks, or use `hole apply`"));
    }
    let claim = claim(deployment, OWNER);
    let files = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": claim["metadata"], "data": data});
    let volume = json!({"name": "deliveries", "configMap": {"name": claim["metadata"]["name"]}});
    push(&mut pod["spec"]["volumes"], volume);

    let load = words([GUARD, "load", DELIVERIES]);
    let [mut gateway, mut agent] = [GATEWAY, AGENT].map(|name| {
        let all = pod["spec"]["containers"].as_array().into_iter().flatten();
        let mut container = all.into_iter().find(|it| it["name"] == name).cloned().unwrap_or_default();
        let mount = json!({"name": "deliveries", "mountPath": DELIVERIES, "subPath": name, "readOnly": true});
        push(&mut container["volumeMounts"], mount);
        container
    });
    gateway["restartPolicy"] = json!("Always");
    gateway["startupProbe"] =
        json!({"exec": {"command": load}, "periodSeconds": 1, "timeoutSeconds": 120, "failureThreshold": 3});
    let command = [load, folder::as_user(binding), bind::in_folder(workdir, &[]), deployment.command.clone()].concat();
    agent["command"] = command.iter().map(|word| literal(word)).collect();
    (agent["stdin"], agent["tty"]) = (json!(true), json!(true));
    (pod["spec"]["initContainers"], pod["spec"]["containers"]) = (json!([gateway]), json!([agent]));

    pod["metadata"]["annotations"]["hole.digest"] = json!(binding.bundle.digest());
    Ok(format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": [claim, pod, files]})))
}

fn push(list: &mut Json, item: Json) {
    list.as_array_mut().into_iter().for_each(|list| list.push(item.clone()));
}
