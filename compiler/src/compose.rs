//! Prints a spec as a Compose file.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_yaml::Value;

use crate::diagnostic::Diagnostic;
use crate::spec::{
    self, Attachment, Capabilities, Container, Image, Lifetime, Limits, Net, Networking, Privileges, ROUTER, Source,
    Spec, Start, Strings,
};

/// Stands for the user's machine in the gateway's `/etc/hosts`.
pub(crate) const HOST_ENTRY: &str = "host-gateway.hole:host-gateway";
/// Relabelling for SELinux would change the user's own files, and is slow on a large tree.
const NO_LABEL: &str = "label=disable";

/// With no address on its bridge, the host is not on the sandbox network and routes nothing for it. `internal` would
/// leave the host there.
pub(crate) fn bridge_options(net: Net) -> Strings {
    match net {
        Net::Egress => Strings::new(),
        Net::Sandbox => spec::strings([
            ("com.docker.network.bridge.inhibit_ipv4", "true"),
            ("com.docker.network.bridge.enable_ip_masquerade", "false"),
        ]),
    }
}

impl Privileges {
    /// The capabilities to drop and to add.
    pub(crate) fn capability_lists(&self) -> [Vec<String>; 2] {
        let lists: [&[&str]; 2] = match self.capabilities {
            Capabilities::Only(these) => [&["ALL"], these],
            Capabilities::UsualWithout(these) => [these, &[]],
        };
        lists.map(|list| list.iter().map(|name| name.to_string()).collect())
    }

    pub(crate) fn security_options(&self) -> Vec<String> {
        let lifted = self.unconfined.iter().map(|profile| format!("{profile}=unconfined"));
        lifted.chain((!self.can_rise).then(|| "no-new-privileges".to_owned())).chain([NO_LABEL.to_owned()]).collect()
    }
}

/// How the file spells what depends on the machine.
pub(crate) struct Names<'a> {
    pub image: &'a dyn Fn(&str) -> String,
    /// The first three numbers of its /24.
    pub subnet: &'a dyn Fn(Net) -> String,
    pub guard: &'a str,
    pub bundle: &'a str,
}

/// For the bundle, which is the same on every machine.
pub(crate) const VARIABLES: Names = Names {
    image: &|folder| format!("${{HOLE_IMAGE_{}}}", folder.to_ascii_uppercase()),
    subnet: &|net| format!("${{HOLE_{}_NET}}", net.key().to_ascii_uppercase()),
    guard: "../guard",
    bundle: ".",
};

// Fields at their default are left out of the file.
macro_rules! sparse {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Default, PartialEq, Serialize)]
        pub(crate) struct $name {
            $($(#[$field_meta])* #[serde(skip_serializing_if = "unset")] pub $field: $type,)*
        }
    )*};
}

sparse! {
    pub struct Compose {
        pub name: String,
        pub services: BTreeMap<String, Service>,
        pub networks: BTreeMap<&'static str, Network>,
        pub volumes: BTreeMap<String, Volume>,
    }

    pub struct Service {
        pub profiles: Vec<&'static str>,
        pub image: String,
        pub pull_policy: &'static str,
        pub build: Value,
        pub entrypoint: Vec<String>,
        pub command: Vec<String>,
        pub user: String,
        pub working_dir: String,
        pub runtime: String,
        pub annotations: Strings,
        pub read_only: bool,
        pub cap_drop: Vec<String>,
        pub cap_add: Vec<String>,
        pub security_opt: Vec<String>,
        pub devices: Vec<&'static str>,
        pub sysctls: Strings,
        pub mem_limit: String,
        pub memswap_limit: String,
        pub cpus: String,
        pub pids_limit: Option<u32>,
        pub network_mode: String,
        pub networks: BTreeMap<&'static str, Address>,
        pub dns: Vec<String>,
        pub extra_hosts: Vec<String>,
        pub ports: Vec<String>,
        pub environment: Strings,
        pub tmpfs: Vec<String>,
        pub volumes: Vec<Value>,
        pub depends_on: BTreeMap<String, Value>,
        pub healthcheck: Value,
        pub init: bool,
        pub stdin_open: bool,
        pub tty: bool,
        pub stop_signal: &'static str,
    }

    pub struct Address {
        pub ipv4_address: String,
    }

    pub struct Network {
        pub driver_opts: Strings,
        pub ipam: Value,
    }

    pub struct Volume {
        pub name: String,
        pub labels: Strings,
    }
}

fn unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn yaml(json: serde_json::Value) -> Value {
    serde_yaml::to_value(json).unwrap_or_default()
}

impl Compose {
    pub fn of(Spec { containers, volumes }: &Spec, names: &Names) -> Self {
        let network = |net: Net| {
            let prefix = (names.subnet)(net);
            let subnet =
                serde_json::json!({"subnet": format!("{prefix}.0/24"), "gateway": format!("{prefix}.{ROUTER}")});
            (
                net.key(),
                Network { driver_opts: bridge_options(net), ipam: yaml(serde_json::json!({"config": [subnet]})) },
            )
        };
        let volume = |lifetime: &Lifetime| match lifetime {
            Lifetime::Sandbox => Volume::default(),
            Lifetime::Project(name) | Lifetime::Home(name) => Volume { name: name.clone(), ..Volume::default() },
        };
        Self {
            name: String::new(),
            services: containers.iter().map(|(name, container)| (name.clone(), service(container, names))).collect(),
            networks: Net::ALL.map(network).into(),
            volumes: volumes.iter().map(|(key, lifetime)| (key.clone(), volume(lifetime))).collect(),
        }
    }

    /// YAML in which Compose replaces `${VARIABLES}`.
    pub fn to_yaml(&self) -> Result<String, Diagnostic> {
        serde_yaml::to_string(self).map_err(unwritable)
    }

    /// YAML in which every value stays the text that it is.
    pub fn to_literal_yaml(&self) -> Result<String, Diagnostic> {
        let mut tree = serde_yaml::to_value(self).map_err(unwritable)?;
        double_dollars(&mut tree);
        serde_yaml::to_string(&tree).map_err(unwritable)
    }
}

fn service(container: &Container, names: &Names) -> Service {
    // Only the runner starts a container that outlives the sandbox.
    let Container {
        start,
        lifetime: _,
        image,
        program,
        user,
        workdir,
        privileges,
        runtime,
        read_only,
        limits,
        sysctls,
        network,
        environment,
        tmpfs,
        mounts,
    } = container;
    let Privileges { capabilities: _, can_rise: _, unconfined: _, devices } = privileges;
    let Limits { memory, memory_with_swap, processors, processes } = limits;
    let [cap_drop, cap_add] = privileges.capability_lists();
    let (image, pull_policy) = match image {
        Image::Built(folder) => ((names.image)(folder), "never"),
        Image::Named(reference) => (reference.clone(), ""),
    };
    Service {
        profiles: Vec::from_iter((*start == Start::OnDemand).then_some("on-demand")),
        image,
        pull_policy,
        entrypoint: program.clone(),
        user: user.clone(),
        working_dir: workdir.clone(),
        runtime: text(runtime),
        annotations: container.runtime_annotations(),
        read_only: *read_only,
        cap_drop,
        cap_add,
        security_opt: privileges.security_options(),
        devices: devices.to_vec(),
        sysctls: sysctls.clone(),
        mem_limit: text(memory),
        memswap_limit: text(memory_with_swap),
        cpus: text(processors),
        pids_limit: *processes,
        environment: environment.clone(),
        tmpfs: tmpfs.iter().map(|(path, options)| format!("{path}:{options}")).collect(),
        volumes: mounts.iter().map(|it| mount(it, names)).collect(),
        stop_signal: "SIGKILL",
        ..networking(network, names)
    }
}

fn networking(network: &Networking, names: &Names) -> Service {
    let in_mode = |mode: &str| Service { network_mode: mode.to_owned(), ..Service::default() };
    let Attachment { networks, resolves_at_router, names: hosts, finds_host, published } = match network {
        Networking::None => return in_mode("none"),
        Networking::Unfiltered => return in_mode("bridge"),
        Networking::Joins(owner) => return in_mode(&format!("service:{owner}")),
        Networking::Attached(attachment) => attachment,
    };
    let address = |net, number| format!("{}.{number}", (names.subnet)(net));
    let attached = networks.iter().map(|(net, number)| {
        (net.key(), Address { ipv4_address: number.map(|number| address(*net, number)).unwrap_or_default() })
    });
    let hosts = hosts.iter().map(|(name, number)| format!("{name}:{}", address(Net::Sandbox, *number)));
    Service {
        networks: attached.collect(),
        dns: Vec::from_iter(resolves_at_router.then(|| address(Net::Sandbox, ROUTER))),
        extra_hosts: hosts.chain(finds_host.then(|| HOST_ENTRY.to_owned())).collect(),
        ports: Vec::from_iter(
            published.map(|it| format!("127.0.0.1:{}:{}/{}", text(&it.host), it.container, it.protocol)),
        ),
        ..Service::default()
    }
}

fn mount(spec::Mount { source, target, read_only }: &spec::Mount, names: &Names) -> Value {
    use serde_json::json;
    let bind = |path: &str| match path.starts_with('.') {
        true => json!(format!("{path}:{target}{}", if *read_only { ":ro" } else { "" })),
        // A host's path may hold a colon, and Compose versions disagree on whether to make one that is missing.
        false => json!({
            "type": "bind", "source": path, "target": target, "read_only": read_only, "bind": {"create_host_path": false},
        }),
    };
    let volume = |key: &str, nocopy: bool| json!({"type": "volume", "source": key, "target": target, "read_only": read_only, "volume": {"nocopy": nocopy}});
    yaml(match source {
        Source::Bundle(path) => bind(&format!("{}/{path}", names.bundle)),
        Source::Guard => bind(names.guard),
        Source::Host(path) => bind(path),
        Source::Volume(key) => volume(key, false),
        Source::EmptyVolume(key) => volume(key, true),
    })
}

fn text(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

fn double_dollars(value: &mut Value) {
    match value {
        Value::String(text) => *text = text.replace('$', "$$"),
        Value::Sequence(items) => items.iter_mut().for_each(double_dollars),
        Value::Mapping(entries) => entries.values_mut().for_each(double_dollars),
        _ => {}
    }
}

fn unwritable(error: serde_yaml::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write the compose file: {error}"))
}
