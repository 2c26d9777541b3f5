//! Tries, as root in the agent's container, what the fence is to prevent.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rustix::thread::{CapabilitySet, capability_is_in_bounding_set};
use socket2::{Domain, Socket, Type};

use super::fence::SANDBOX_LINK;

/// A reader's seal is put on by a container that starts beside it.
const HOLDS_WITHIN: Duration = Duration::from_secs(10);
/// Kept for documentation, so a packet that does get out reaches nobody.
const NOWHERE: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)), IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1))];
const DISCARD: u16 = 9;
const TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

pub fn await_fence() -> Result<()> {
    for power in [CapabilitySet::NET_ADMIN, CapabilitySet::NET_RAW, CapabilitySet::SYS_ADMIN] {
        ensure!(!capability_is_in_bounding_set(power)?, "the cluster gives this container {power:?}");
    }
    ensure!(!Path::new(TOKEN).exists(), "the cluster gives this container a service account's token");
    let start = Instant::now();
    while let Some(link) = way_out()? {
        if start.elapsed() > HOLDS_WITHIN {
            bail!("a packet can leave by {link}, past the gateway");
        }
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

/// A kernel tells the sender of a datagram that its firewall has dropped it.
fn way_out() -> Result<Option<String>> {
    let mut links: Vec<_> = nix::ifaddrs::getifaddrs()?.map(|it| it.interface_name).collect();
    let has_gateway = links.iter().any(|link| link == SANDBOX_LINK);
    links.retain(|link| !["lo", SANDBOX_LINK].contains(&link.as_str()));
    let leaves = |link: Option<&String>, to: IpAddr| {
        let to = SocketAddr::new(to, DISCARD);
        let socket = Socket::new(Domain::for_address(to), Type::DGRAM, None)?;
        socket.bind_device(link.map(String::as_bytes))?;
        socket.send_to(&[], &to.into())
    };
    let ways = links.iter().map(Some).chain((!has_gateway).then_some(None));
    let open = ways.into_iter().find(|link| NOWHERE.iter().any(|to| leaves(*link, *to).is_ok()));
    Ok(open.map(|link| link.map_or("the default route", String::as_str).to_owned()))
}
