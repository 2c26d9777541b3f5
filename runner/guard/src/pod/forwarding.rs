//! Lets an interface forward packets. A pod may not set that sysctl, and `ip` lacks the netlink request for it.

use std::io;

use anyhow::{Context, Result};
use nix::libc::{AF_INET, IFLA_AF_SPEC, NLM_F_ACK, NLM_F_REQUEST, RTM_SETLINK};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};

/// From linux/if_link.h and linux/ip.h.
const IFLA_INET_CONF: u16 = 1;
const FORWARDING: u16 = 1;
const RP_FILTER: u16 = 8;
/// The way back to a neighbour leads through the gateway, which a strict filter would take for spoofing.
const LOOSE: u32 = 2;
const HEADER: usize = 16;

pub fn turn_on(interface: &str) -> Result<()> {
    let index = nix::net::if_::if_nametoindex(interface)?;
    let settings = [attribute(FORWARDING, &1_u32.to_ne_bytes()), attribute(RP_FILTER, &LOOSE.to_ne_bytes())].concat();
    let nested = [IFLA_INET_CONF, AF_INET as u16, IFLA_AF_SPEC];
    let attributes = nested.into_iter().fold(settings, |inner, kind| attribute(kind, &inner));
    let link = [[0; 4], index.to_ne_bytes(), [0; 4], [0; 4]].concat();
    let length = (HEADER + link.len() + attributes.len()) as u32;
    let flags = (NLM_F_REQUEST | NLM_F_ACK) as u16;
    let header = [&length.to_ne_bytes()[..], &RTM_SETLINK.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]].concat();

    let socket = net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    net::send(&socket, &[header, link, attributes].concat(), SendFlags::empty())?;
    let mut answer = [0; HEADER + 4];
    net::recv(&socket, &mut answer, RecvFlags::empty())?;
    match i32::from_ne_bytes(answer[HEADER..].try_into()?) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)).with_context(|| format!("{interface} may not forward")),
    }
}

fn attribute(kind: u16, payload: &[u8]) -> Vec<u8> {
    [&(4 + payload.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), payload].concat()
}
