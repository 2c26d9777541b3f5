//! One container of a spec as one of a pod, with the volumes that it needs there.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::quantity;
use crate::bind::cluster::LASTING;
use crate::pod::NODE;
use crate::spec::{AGENT, Capabilities, Container, GATEWAY, NETLOCK, Source};

/// The annotation that holds the agent's `/etc/resolv.conf`. The gateway keeps the pod's.
pub(super) const RESOLVER: &str = "hole.resolver";
const CLAIM: &str = "lasting";

pub(super) struct Printer {
    claim: String,
    volumes: BTreeMap<String, Json>,
}

impl Printer {
    pub fn new(claim: String) -> Self {
        Self { claim, volumes: BTreeMap::new() }
    }

    pub fn container(&mut self, name: &str, container: &Container, image: Option<&String>) -> Json {
        let Container { program, workdir, privileges, read_only, limits, environment, .. } = container;
        let mut variables: Vec<_> =
            environment.iter().map(|(name, value)| json!({"name": name, "value": literal(value)})).collect();
        if [GATEWAY, NETLOCK].contains(&name) {
            variables.push(json!({"name": NODE, "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}));
        }
        // With a limit alone, a cluster sets all of it aside.
        let (processors, memory) = if name == AGENT { (50, 256 << 20) } else { (10, 16 << 20) };
        let (most_processors, most_memory) =
            (limits.processors.map(|it| it.thousandths()), limits.memory.map(|it| it.bytes()));
        json!({
            "name": name,
            "image": image,
            "command": program.iter().map(|word| literal(word)).collect::<Vec<_>>(),
            "workingDir": Some(workdir).filter(|it| !it.is_empty()),
            "env": Some(variables).filter(|it| !it.is_empty()),
            "resources": {
                "requests": {
                    "cpu": format!("{}m", most_processors.unwrap_or(processors).min(processors)),
                    "memory": quantity(most_memory.unwrap_or(memory).min(memory)),
                },
                "limits": (most_processors.is_some() || most_memory.is_some()).then(|| json!({
                    "cpu": most_processors.map(|it| format!("{it}m")),
                    "memory": most_memory.map(quantity),
                })),
            },
            "securityContext": {
                "runAsUser": 0,
                "runAsGroup": 0,
                "allowPrivilegeEscalation": privileges.can_rise,
                "readOnlyRootFilesystem": read_only,
                "capabilities": match privileges.capabilities {
                    Capabilities::Only(these) => json!({"drop": ["ALL"], "add": these}),
                    Capabilities::UsualWithout(these) => json!({"drop": these}),
                },
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": self.mounts(name, container),
        })
    }

    fn mounts(&mut self, name: &str, container: &Container) -> Vec<Json> {
        let in_memory = || json!({"emptyDir": {"medium": "Memory"}});
        let own = |path: &str| format!("{name}{}", path.replace('/', "-"));
        let mut mounts = Vec::new();
        let mut mount = |volume: String, source, path: &str, part: Option<&str>, read_only: bool| {
            let read_only = read_only.then_some(true);
            mounts.push(json!({"name": volume, "mountPath": path, "subPath": part, "readOnly": read_only}));
            self.volumes.insert(volume, source);
        };
        for path in container.tmpfs.keys() {
            mount(own(path), in_memory(), path, None, false);
        }
        for it in &container.mounts {
            match (it.volume_key(), &it.source) {
                (Some(key), _) if LASTING.contains(&key) => {
                    let claim = json!({"persistentVolumeClaim": {"claimName": self.claim}});
                    mount(CLAIM.into(), claim, &it.target, Some(key), it.read_only);
                }
                (Some(key), _) => mount(key.into(), in_memory(), &it.target, None, it.read_only),
                // Its deliveries fill it.
                (None, Source::Bundle(_)) => mount(own(&it.target), in_memory(), &it.target, None, false),
                // The guard is in the image, and `bind` has left nothing of the host's.
                (None, _) => {}
            }
        }
        if name == AGENT {
            let field = json!({"fieldPath": format!("metadata.annotations['{RESOLVER}']")});
            let source = json!({"downwardAPI": {"items": [{"path": "resolv.conf", "fieldRef": field}]}});
            mount("resolver".into(), source, "/etc/resolv.conf", Some("resolv.conf"), true);
        }
        mounts
    }

    pub fn volumes(self) -> Vec<Json> {
        let named = |(name, mut source): (String, Json)| {
            source["name"] = json!(name);
            source
        };
        self.volumes.into_iter().map(named).collect()
    }
}

/// A cluster would put a variable's value in the place of `$(NAME)`.
pub(super) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}
