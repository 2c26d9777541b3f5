//! What hole needs of a cluster, and what it does not accept from one.

use serde_json::{Value as Json, json};

use crate::diagnostic::Diagnostic;

/// Each resource with its verbs, all in one namespace.
pub const RIGHTS: [(&str, &[&str]); 5] = [
    ("pods", &["create", "delete", "get", "list", "watch"]),
    // A WebSocket begins with a `get`, and later clusters ask for `create` too.
    ("pods/exec", &["create", "get"]),
    ("pods/portforward", &["create", "get"]),
    ("persistentvolumeclaims", &["create", "delete", "get", "list"]),
    ("events", &["list"]),
];

pub fn role() -> String {
    let rules = RIGHTS.map(|(resource, verbs)| json!({"apiGroups": [""], "resources": [resource], "verbs": verbs}));
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role",
        "metadata": {"name": "hole"},
        "rules": rules,
    });
    serde_yaml::to_string(&role).unwrap_or_default()
}

/// Admission may rewrite a pod. What it adds there would be in the agent's reach, and in no plan.
pub fn check_admitted(asked: &Json, admitted: &Json) -> Result<(), Diagnostic> {
    let (asked, admitted) = (&asked["spec"], &admitted["spec"]);
    let added = |list: &str, what: &str| {
        let names = |spec: &Json| -> Vec<_> {
            spec[list].as_array().into_iter().flatten().map(|it| it["name"].clone()).collect()
        };
        let known = names(asked);
        names(admitted).into_iter().find(|name| !known.contains(name)).map(|name| format!("the {what} {name}"))
    };
    let shared = ["hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"];
    let found = (shared.into_iter().find(|field| admitted[field] == true).map(str::to_owned))
        .or_else(|| added("containers", "container"))
        .or_else(|| added("initContainers", "container"))
        .or_else(|| added("volumes", "volume"));
    let Some(found) = found else { return Ok(()) };
    let error = Diagnostic::error(format!("the cluster's admission adds {found} to the sandbox's pod"));
    Err(error.hint("the fence cannot be trusted with that: use a namespace whose pods are left as they are"))
}
