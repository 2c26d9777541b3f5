//! Requests of the Engine API, for Docker and Podman.

use bollard_stubs::models as api;

use crate::bind::{EngineKind, Site};
use crate::compose::{HOST_ENTRY, bridge_options};
use crate::spec::{
    Attachment, Container, Lifetime, Limits, Mount, NETLOCK, Net, Networking, Privileges, ROUTER, SIDECAR,
    SIDECAR_NETLOCK, Source, Start, Strings, words,
};
use crate::value::SwapLimit;

pub enum NetworkRequest {
    Api(Box<api::NetworkCreateRequest>),
    /// The words of `podman network create`, for what its API for Docker's clients cannot ask.
    Podman(Vec<String>),
}

pub fn network(site: &Site, net: Net) -> NetworkRequest {
    let (name, subnet) = (site.network(net), site.subnets.of(net));
    let labels = site.network_labels(net);
    if (site.engine, net) == (EngineKind::Podman, Net::Sandbox) {
        // It ignores the options that keep Docker's bridge from routing. Its bridge takes .254, which leaves .1 free.
        let mut options = words(["--internal", "--disable-dns"]);
        options.extend([format!("--subnet={subnet}"), format!("--gateway={}", Net::address(subnet, 254))]);
        options.extend(labels.iter().map(|(name, value)| format!("--label={name}={value}")).chain([name]));
        return NetworkRequest::Podman(options);
    }
    let gateway = Some(Net::address(subnet, ROUTER).to_string());
    let range = api::IpamConfig { subnet: Some(subnet.to_string()), gateway, ..Default::default() };
    let mut options = bridge_options(net);
    if site.subnets.is_shared(net) {
        // Each gateway refuses the pool's addresses too.
        options.insert("com.docker.network.bridge.enable_icc".into(), "false".into());
    }
    NetworkRequest::Api(Box::new(api::NetworkCreateRequest {
        name,
        driver: Some("bridge".into()),
        ipam: Some(api::Ipam { config: Some(vec![range]), ..Default::default() }),
        options: map(options),
        labels: map(labels),
        ..Default::default()
    }))
}

pub fn volume(site: &Site, key: &str) -> api::VolumeCreateRequest {
    let labels = map(site.labels(site.volumes.get(key).unwrap_or(&Lifetime::Sandbox)));
    api::VolumeCreateRequest { name: Some(site.volume(key)), labels, ..Default::default() }
}

pub fn container(site: &Site, name: &str, container: &Container) -> api::ContainerCreateBody {
    let Container {
        start,
        lifetime,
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
    let device = |path: &&str| api::DeviceMapping {
        path_on_host: Some(path.to_string()),
        path_in_container: Some(path.to_string()),
        cgroup_permissions: Some("rwm".into()),
    };
    let (body, host) = networking(site, network);
    // What a guard prints is for hole alone. Of the others, only the cache's output is ever read later.
    let driver = if *lifetime == Lifetime::Sandbox { "none" } else { "json-file" };
    let host = api::HostConfig {
        runtime: runtime.as_ref().map(ToString::to_string),
        annotations: runtime.as_ref().and_then(|_| map(container.runtime_annotations())),
        readonly_rootfs: Some(*read_only),
        cap_drop: Some(cap_drop),
        cap_add: Some(cap_add),
        security_opt: Some(privileges.security_options()),
        devices: Some(devices.iter().map(device).collect()),
        userns_mode: (site.engine == EngineKind::Podman).then(|| podman_user_namespace(site, name, network)).flatten(),
        // The default but on cgroup v1, where a nested runc would find the host's cgroups below Podman's own mounts.
        cgroupns_mode: ((site.engine, name) == (EngineKind::Podman, SIDECAR))
            .then_some(api::HostConfigCgroupnsModeEnum::PRIVATE),
        sysctls: map(sysctls.clone()),
        memory: memory.map(|size| size.bytes().cast_signed()),
        memory_swap: memory_with_swap.map(|limit| match limit {
            SwapLimit::Size(size) => size.bytes().cast_signed(),
            SwapLimit::Unlimited => -1,
        }),
        nano_cpus: processors.map(|count| (count.thousandths() * 1_000_000).cast_signed()),
        pids_limit: processes.map(i64::from),
        tmpfs: map(tmpfs.clone()),
        mounts: Some(mounts.iter().map(|it| mount(site, it)).collect()),
        log_config: Some(api::HostConfigLogConfig { typ: Some(driver.into()), config: None }),
        ..host
    };
    // The first to attach holds stdin, and it ends when they let go.
    let takes_input = Some(*start != Start::OnDemand || *network == Networking::None);
    api::ContainerCreateBody {
        image: Some(site.image(image)),
        entrypoint: Some(program.clone()),
        user: Some(user.clone()),
        working_dir: Some(workdir.clone()),
        env: Some(environment.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        labels: map(site.container_labels(name, lifetime)),
        open_stdin: takes_input,
        stdin_once: takes_input,
        stop_signal: Some("SIGKILL".into()),
        host_config: Some(host),
        ..body
    }
}

/// The network that a container is to be connected to once it runs. Docker takes as long to make the sandbox network as
/// to start a netlock without it, and the agent's container waits for that start.
pub fn late_connection(site: &Site, name: &str, container: &Container) -> Option<(String, api::NetworkConnectRequest)> {
    let Networking::Attached(attachment) = &container.network else { return None };
    let number = *attachment.networks.get(&Net::Sandbox).filter(|_| connects_late(site, attachment))?;
    let endpoint_config = Some(endpoint(site, Net::Sandbox, number));
    Some((
        site.network(Net::Sandbox),
        api::NetworkConnectRequest { container: site.container(name, container), endpoint_config },
    ))
}

/// With an egress network of its own to make, the gateway is the last to be ready anyway.
fn connects_late(site: &Site, attachment: &Attachment) -> bool {
    site.subnets.is_egress_shared && attachment.networks.keys().eq([&Net::Sandbox])
}

fn endpoint(site: &Site, net: Net, number: Option<u8>) -> api::EndpointSettings {
    let address = number.filter(|_| !site.subnets.is_shared(net)).map(|it| Net::address(site.subnets.of(net), it));
    let fixed = address.map(|it| api::EndpointIpamConfig { ipv4_address: Some(it.to_string()), ..Default::default() });
    api::EndpointSettings { ipam_config: fixed, ..Default::default() }
}

fn networking(site: &Site, network: &Networking) -> (api::ContainerCreateBody, api::HostConfig) {
    let in_mode = |mode: String| api::HostConfig { network_mode: Some(mode), ..Default::default() };
    let attachment @ Attachment { networks, resolves_at_router, names, finds_host, published } = match network {
        Networking::None => return (Default::default(), in_mode("none".into())),
        Networking::Unfiltered => return (Default::default(), in_mode("bridge".into())),
        Networking::Joins(owner) => return (Default::default(), in_mode(joining(site, owner))),
        Networking::Attached(attachment) => attachment,
    };
    let address = |net, number| Net::address(site.subnets.of(net), number).to_string();
    let networks = networks.iter().filter(|_| !connects_late(site, attachment));
    let endpoints = networks.clone().map(|(net, number)| (site.network(*net), endpoint(site, *net, *number)));
    let hosts = names.iter().map(|(name, number)| format!("{name}:{}", address(Net::Sandbox, *number)));
    // Podman names the host by itself, and fails on this entry where it cannot.
    let host = (*finds_host && site.engine != EngineKind::Podman).then(|| HOST_ENTRY.to_owned());
    let port = published.map(|it| {
        let host_port = Some(it.host.map(|port| port.to_string()).unwrap_or_default());
        (format!("{}/{}", it.container, it.protocol), api::PortBinding { host_ip: Some("127.0.0.1".into()), host_port })
    });
    let body = api::ContainerCreateBody {
        networking_config: Some(api::NetworkingConfig { endpoints_config: Some(endpoints.collect()) }),
        exposed_ports: port.as_ref().map(|(port, _)| vec![port.clone()]),
        ..Default::default()
    };
    let host = api::HostConfig {
        dns: resolves_at_router.then(|| vec![address(Net::Sandbox, ROUTER)]),
        extra_hosts: Some(hosts.chain(host).collect()),
        port_bindings: port.map(|(port, binding)| [(port, Some(vec![binding]))].into()),
        ..in_mode(networks.clone().next().map_or("none".into(), |(net, _)| site.network(*net)))
    };
    (body, host)
}

/// `keep-id` makes the user's files theirs inside. A network namespace can only be joined from the user namespace that
/// owns it, so its owner gets `keep-id` and the others join that too. An outer relay must share its `nobody` with the
/// inner one.
fn podman_user_namespace(site: &Site, name: &str, network: &Networking) -> Option<String> {
    match network {
        Networking::Joins(owner) => Some(joining(site, owner)),
        Networking::Attached(it) if [NETLOCK, SIDECAR_NETLOCK].contains(&name) || it.published.is_some() => {
            Some("keep-id".into())
        }
        _ => None,
    }
}

fn joining(site: &Site, owner: &str) -> String {
    format!("container:{}", site.identity.container(owner))
}

fn mount(site: &Site, Mount { source, target, read_only }: &Mount) -> api::Mount {
    let (typ, from) = match source {
        Source::Bundle(path) => (api::MountType::BIND, format!("{}/{path}", site.bundle_folder())),
        Source::Guard => (api::MountType::BIND, site.guard_folder()),
        Source::Host(path) => (api::MountType::BIND, path.clone()),
        Source::Volume(key) | Source::EmptyVolume(key) => (api::MountType::VOLUME, site.volume(key)),
    };
    let starts_empty = matches!(source, Source::EmptyVolume(_));
    api::Mount {
        typ: Some(typ),
        source: Some(from),
        target: Some(target.clone()),
        read_only: Some(*read_only),
        volume_options: starts_empty.then(|| api::MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
        ..Default::default()
    }
}

#[expect(clippy::disallowed_types, reason = "the API's types have it, and the engine heeds no order")]
fn map(strings: Strings) -> Option<std::collections::HashMap<String, String>> {
    Some(strings.into_iter().collect())
}
