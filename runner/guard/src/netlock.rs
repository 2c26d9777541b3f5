//! Locks this network namespace to the gateway.

use std::net::{Ipv4Addr, UdpSocket};
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use hole_compiler::delivery::{FOLDER, Lock, resolver_file};

use crate::{one_hop, program};

pub fn lock(Lock { router, peer, has_raw_sockets }: &Lock) -> Result<()> {
    // gVisor takes the interface's address away, and no route can be set after that.
    let confined = Path::new(FOLDER).join("confined");
    if confined.exists() {
        return Ok(());
    }
    let mut rules = fs::read_to_string("/etc/hole/netlock.nft")?;
    rules += &one_hop::rules("/etc/hole/netlock-one-hop.nft")?;
    rules += &format!("add element inet lock gateway {{ {router} }}\n");
    rules.extend(peer.map(|peer| format!("add element inet lock peers {{ {peer} }}\n")));
    program::run(&["nft", "-f", "-"], &rules)?;
    program::run(&["ip", "route", "replace", "default", "via", &router.to_string()], "")?;
    if *has_raw_sockets {
        confine_frames(*router).context("build.allow and container.runtime need Linux 5.16 or later")?;
        fs::write(confined, "")?;
    }
    // The engine shares this file with every container that joins the namespace.
    Ok(fs::write("/etc/resolv.conf", resolver_file(*router))?)
}

fn confine_frames(router: Ipv4Addr) -> Result<()> {
    let neighbour = |_| {
        UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).and_then(|socket| socket.send_to(&[], (router, 53))).ok()?;
        thread::sleep(Duration::from_millis(5));
        let table = fs::read_to_string("/proc/net/arp").ok()?;
        table.lines().find_map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
            [address, _, "0x2", mac, _, device] if address.parse() == Ok(router) => {
                Some((mac.to_owned(), device.to_owned()))
            }
            _ => None,
        })
    };
    let (mac, device) = (0..1000).find_map(neighbour).context("the gateway does not answer")?;
    // All goes to the gateway, which refuses at once, and nobody has to be asked for by a broadcast.
    let routes = format!(
        "route flush dev {device}
         route add {router} dev {device}
         route add default via {router}
         neighbour replace {router} lladdr {mac} dev {device} nud permanent\n"
    );
    program::run(&["ip", "-batch", "-"], &routes)?;
    let mut rules = format!("define DEVICE = \"{device}\"\ndefine GATEWAY = {mac}\n");
    rules += &fs::read_to_string("/etc/hole/netlock-frames.nft")?;
    rules += &one_hop::rules("/etc/hole/netlock-frames-one-hop.nft")?;
    program::run(&["nft", "-f", "-"], &rules).map(drop)
}
