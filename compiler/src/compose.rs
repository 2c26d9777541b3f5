//! The part of the Compose file format that hole writes.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_yaml::Value;

use crate::diagnostic::{Diagnostic, Diagnostics};

pub const AGENT: &str = "agent";
pub const GATEWAY: &str = "gateway";
pub const NETLOCK: &str = "netlock";
pub const SIDECAR: &str = "docker";
pub const SANDBOX_NETWORK: &str = "sandbox";
pub const EGRESS_NETWORK: &str = "egress";

/// The tmpfs that deliveries are unpacked in.
pub const DELIVERY_FOLDER: &str = "/run/hole";

pub type Strings = BTreeMap<String, String>;

/// Fields at their default are left out of the file, in this struct and in all below it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Compose {
    pub services: BTreeMap<String, Service>,
    #[serde(skip_serializing_if = "unset")]
    pub networks: BTreeMap<String, Network>,
    #[serde(skip_serializing_if = "unset")]
    pub volumes: BTreeMap<String, Volume>,
}

macro_rules! sparse {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize)]
        pub struct $name {
            $($(#[$field_meta])* #[serde(skip_serializing_if = "unset")] pub $field: $type,)*
        }
    )*};
}

sparse! {
    pub struct Service {
        pub container_name: String,
        pub image: String,
        pub pull_policy: String,
        pub entrypoint: Vec<String>,
        pub command: Vec<String>,
        pub user: String,
        pub working_dir: String,
        pub hostname: String,
        pub init: bool,
        pub read_only: bool,
        pub cap_drop: Vec<String>,
        pub cap_add: Vec<String>,
        pub security_opt: Vec<String>,
        pub userns_mode: String,
        pub devices: Vec<String>,
        pub sysctls: Strings,
        pub ulimits: BTreeMap<String, u64>,
        pub mem_limit: String,
        pub memswap_limit: String,
        pub cpus: String,
        pub pids_limit: Option<u64>,
        pub network_mode: String,
        pub networks: BTreeMap<String, Attachment>,
        pub dns: Vec<String>,
        pub extra_hosts: Vec<String>,
        pub ports: Vec<Port>,
        /// The engine stores these on its disk, so no value of a host variable goes here.
        pub environment: Strings,
        pub tmpfs: Vec<String>,
        pub volumes: Vec<Mount>,
        pub depends_on: BTreeMap<String, Dependency>,
        pub healthcheck: Option<Healthcheck>,
        pub logging: Option<Logging>,
        pub stdin_open: bool,
        pub tty: bool,
        pub stop_signal: String,
        pub labels: Strings,
    }

    pub struct Attachment {
        pub ipv4_address: String,
        pub aliases: Vec<String>,
    }

    pub struct Port {
        pub host_ip: String,
        pub published: String,
        pub target: u16,
        pub protocol: String,
    }

    pub struct Dependency {
        pub condition: String,
    }

    pub struct Healthcheck {
        pub test: Vec<String>,
        pub interval: String,
        pub retries: u32,
        pub disable: bool,
    }

    pub struct Logging {
        pub driver: String,
        pub options: Strings,
    }

    pub struct Mount {
        #[serde(rename = "type")]
        pub kind: String,
        pub source: String,
        pub target: String,
        pub read_only: bool,
        pub bind: Option<BindOptions>,
        pub volume: Option<VolumeOptions>,
    }

    pub struct VolumeOptions {
        pub nocopy: bool,
    }

    pub struct Network {
        pub name: String,
        pub internal: bool,
        pub driver_opts: Strings,
        pub ipam: Option<Ipam>,
        pub labels: Strings,
    }

    pub struct Ipam {
        pub config: Vec<Subnet>,
    }

    pub struct Subnet {
        pub subnet: String,
        pub gateway: String,
    }

    pub struct Volume {
        /// A volume with a name of its own outlives the sandbox; any other goes with it.
        pub name: String,
        pub external: bool,
        pub labels: Strings,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct BindOptions {
    /// Always written, since Compose versions disagree on its default.
    pub create_host_path: bool,
}

fn unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).to_vec()
}

impl Service {
    /// A container from the image of a bundle folder that does nothing until it gets a delivery.
    pub(crate) fn idle(image_folder: &str) -> Self {
        Self {
            image: format!("${{{}}}", image_variable(image_folder)),
            pull_policy: "never".into(),
            entrypoint: words(["sleep", "infinity"]),
            init: true,
            tmpfs: vec![format!("{DELIVERY_FOLDER}:mode=0755")],
            stop_signal: "SIGKILL".into(),
            ..Self::default()
        }
    }

    /// The service whose network namespace this one shares.
    pub(crate) fn namespace_owner(&self) -> Option<&str> {
        self.network_mode.strip_prefix("service:")
    }
}

/// The variable of `compose.yaml` that holds the tag of a bundle folder's image.
pub(crate) fn image_variable(folder: &str) -> String {
    format!("HOLE_IMAGE_{}", folder.to_ascii_uppercase().replace('-', "_"))
}

impl Mount {
    /// A writable mount of a host path, which must exist.
    pub(crate) fn bind(source: impl Into<String>, target: impl Into<String>) -> Self {
        let bind = Some(BindOptions::default());
        Self { kind: "bind".into(), source: source.into(), target: target.into(), bind, ..Self::default() }
    }

    /// A mount of one of the file's `volumes`, or of a nameless one if `source` is empty.
    pub(crate) fn volume(source: impl Into<String>, target: impl Into<String>) -> Self {
        Self { kind: "volume".into(), source: source.into(), target: target.into(), ..Self::default() }
    }

    pub(crate) fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }
}

impl Compose {
    /// The service of that name, added if it is new.
    pub(crate) fn service(&mut self, name: &str) -> &mut Service {
        self.services.entry(name.to_owned()).or_default()
    }

    /// YAML in which Compose replaces `${VARIABLES}`.
    pub(crate) fn to_yaml(&self) -> Result<String, Diagnostics> {
        serde_yaml::to_string(self).map_err(unwritable)
    }

    /// YAML in which every value stays the text that it is.
    pub fn to_literal_yaml(&self) -> Result<String, Diagnostics> {
        let mut tree = serde_yaml::to_value(self).map_err(unwritable)?;
        double_dollars(&mut tree);
        serde_yaml::to_string(&tree).map_err(unwritable)
    }
}

fn double_dollars(value: &mut Value) {
    match value {
        Value::String(text) => *text = text.replace('$', "$$"),
        Value::Sequence(items) => items.iter_mut().for_each(double_dollars),
        Value::Mapping(entries) => entries.values_mut().for_each(double_dollars),
        _ => {}
    }
}

fn unwritable(error: serde_yaml::Error) -> Diagnostics {
    Diagnostic::error(format!("cannot write the compose file: {error}")).into()
}
