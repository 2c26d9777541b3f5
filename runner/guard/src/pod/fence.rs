//! Makes the networks that an engine would, inside the pod. The pod's namespace is the sandbox's and the host's at once:
//!
//! ```text
//! agent ──▶ sandbox ══ inside ─ gateway ─ outside ══ egress ──▶ the pod's own interface
//! ```
//!
//! What starts in the pod's namespace leaves by `sandbox` or not at all. What comes from the gateway is forwarded. The
//! rules outlast the gateway, whose end takes both links along.

use std::net::Ipv4Addr;
use std::{fs, process, thread};

use anyhow::{Context, Result, anyhow, ensure};
use hole_compiler::pod::NODE;
use hole_compiler::spec::{AGENT_ADDRESS, GATEWAY_ADDRESS, Net, ROUTER};
use ipnet::Ipv4Net;
use nix::sched::{CloneFlags, unshare};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::forwarding;
use crate::program;

pub const SANDBOX_LINK: &str = "sandbox";
/// The routes for what starts in the pod's namespace.
const TABLE: u8 = 100;

const RULES: &str = r#"
table inet fence
delete table inet fence
table inet fence {
  chain output {
    type filter hook output priority filter; policy drop;
    oif lo accept
    oifname "sandbox" ip daddr != { 224.0.0.0/4, 255.255.255.255 } accept
    meta l4proto tcp reject with tcp reset
    reject
  }
  chain input {
    type filter hook input priority filter; policy drop;
    iif lo accept
    iifname "sandbox" ct state established,related accept
  }
  chain forward {
    type filter hook forward priority filter; policy drop;
    iifname "egress" oifname != "sandbox" accept
    oifname "egress" ct state established,related accept
  }
  chain leave {
    type nat hook postrouting priority srcnat;
    iifname "egress" masquerade
  }
}
"#;

/// With no gateway, these rules let nothing pass.
pub fn seal() -> Result<()> {
    let node: Option<Ipv4Addr> = std::env::var(NODE).context("the pod is not told its node")?.parse().ok();
    let mut own = nix::ifaddrs::getifaddrs()?.filter_map(|it| Some(it.address?.as_sockaddr_in()?.ip()));
    ensure!(!own.any(|address| Some(address) == node), "the pod is on its node's own network");
    program::run(&["nft", "-f", "-"], RULES).map(drop).context("this pod's kernel or runtime has no nftables")
}

/// Leaves this process, which must have one thread, in the gateway's namespace and without SYS_ADMIN.
pub fn around_sandbox(sandbox: Ipv4Net, egress: Ipv4Net) -> Result<()> {
    seal()?;
    let uplink = uplink()?;
    let mtu = fs::read_to_string(format!("/sys/class/net/{uplink}/mtu"))?.trim().parse()?;
    let (moved, has_moved) = std::sync::mpsc::channel();
    // A namespace is a thread's, and this one stays in the pod's.
    let in_pod = thread::spawn(move || has_moved.recv().map_or(Ok(()), |()| link_pod(sandbox, egress, &uplink, mtu)));
    unshare(CloneFlags::CLONE_NEWNET).context("the gateway may not make a network namespace")?;
    moved.send(())?;
    in_pod.join().map_err(|_| anyhow!("the pod's links were not made"))??;

    let mut own = capabilities(None)?;
    [&mut own.effective, &mut own.permitted, &mut own.inheritable]
        .into_iter()
        .for_each(|set| set.remove(CapabilitySet::SYS_ADMIN));
    // Or root would get it back with the next program that it runs.
    nix::sys::prctl::set_no_new_privs()?;
    set_capabilities(None, own)?;

    let [inside, outside] = [sandbox, egress].map(|net| Net::address(net, GATEWAY_ADDRESS));
    ip(&format!(
        "link set lo up
         address add {inside}/24 dev inside
         address add {outside}/24 dev outside
         link set inside up
         link set outside up
         route add default via {}",
        Net::address(egress, ROUTER)
    ))?;
    ["inside", "outside"].into_iter().try_for_each(forwarding::turn_on)
}

fn link_pod(sandbox: Ipv4Net, egress: Ipv4Net, uplink: &str, mtu: u32) -> Result<()> {
    // What an earlier gateway of this pod has left.
    let stale = format!("link delete {SANDBOX_LINK}\nlink delete egress\nrule delete table {TABLE}\n");
    let _ = program::run(&["ip", "-force", "-batch", "-"], &stale);
    let (gateway, agent) = (process::id(), Net::address(sandbox, AGENT_ADDRESS));
    let [router, host] = [sandbox, egress].map(|net| Net::address(net, ROUTER));
    ip(&format!(
        "link add {SANDBOX_LINK} mtu {mtu} type veth peer name inside mtu {mtu} netns {gateway}
         link add egress mtu {mtu} type veth peer name outside mtu {mtu} netns {gateway}
         address add {agent}/24 dev {SANDBOX_LINK}
         address add {host}/24 dev egress
         link set {SANDBOX_LINK} up
         link set egress up
         route add default via {router} dev {SANDBOX_LINK} table {TABLE}
         rule add iif lo table {TABLE}"
    ))?;
    [uplink, "egress"].into_iter().try_for_each(forwarding::turn_on)
}

/// The interface of the pod's default route.
fn uplink() -> Result<String> {
    let routes = fs::read_to_string("/proc/net/route")?;
    let default = routes.lines().find_map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [device, "00000000", ..] => Some(device.to_owned()),
        _ => None,
    });
    default.context("the pod has no IPv4 route")
}

fn ip(commands: &str) -> Result<()> {
    program::run(&["ip", "-batch", "-"], &format!("{commands}\n")).map(drop)
}
