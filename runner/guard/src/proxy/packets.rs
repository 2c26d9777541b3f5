//! Records the verdicts of the firewall, which logs the first packet of each connection over netlink.

use std::io::Read;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use hole_compiler::matcher::PRIVATE;
use hole_compiler::value::Host;
use hole_compiler::verdict::{Outcome, Reason, Verdict};
use nix::libc::{AF_NETLINK, ENOBUFS, NETLINK_NETFILTER, NLM_F_ACK, NLM_F_REQUEST, SOCK_RAW};
use socket2::{Socket, Type};
use tokio::net::UdpSocket;

use super::state::Proxy;

pub const NO_NFLOG: &str = "the engine's kernel lacks NFLOG, without which no verdict could be recorded: \
                            run `modprobe -a nft_log nfnetlink_log` where the engine runs";
// From linux/netfilter/nfnetlink_log.h.
const PACKET: u16 = 4 << 8;
const CONFIGURE: u16 = PACKET + 1;
const PAYLOAD: u16 = 9;
const PREFIX: u16 = 10;
const HEADER: usize = 20;

pub fn subscribe() -> Result<Socket> {
    let socket = Socket::new(AF_NETLINK.into(), Type::from(SOCK_RAW), Some(NETLINK_NETFILTER.into()))?;
    let attribute = |kind: u16, length: u16, value: &[u8]| [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    let group_one = vec![0, 0, 0, 1];
    let bind = attribute(1, 5, &[1, 0, 0, 0]);
    let copy_headers = attribute(2, 10, &[0, 0, 0, 64, 2, 0, 0, 0]);
    let one_at_a_time = attribute(5, 8, &[0, 0, 0, 1]);
    let body = [group_one, bind, copy_headers, one_at_a_time].concat();
    let (length, flags) = (16 + body.len() as u32, (NLM_F_REQUEST | NLM_F_ACK) as u16);
    socket
        .send(&[&length.to_ne_bytes()[..], &CONFIGURE.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat())?;
    let mut answer = [0xff; 256];
    let length = (&socket).read(&mut answer).context(NO_NFLOG)?;
    ensure!(length >= HEADER && answer[16..HEADER] == [0; 4], NO_NFLOG);
    socket.set_nonblocking(true)?;
    Ok(socket)
}

pub async fn record(proxy: &'static Proxy, socket: Socket) -> Result<()> {
    // To tokio it is a socket of datagrams like any other.
    let (socket, mut message) = (UdpSocket::from_std(socket.into())?, vec![0; 16 << 10]);
    loop {
        match socket.recv(&mut message).await {
            Ok(length) => Logged::read(&message[..length]).into_iter().for_each(|it| proxy.note(it.verdict(proxy))),
            Err(error) if error.raw_os_error() == Some(ENOBUFS) => proxy.journal.wake(),
            Err(error) => return Err(error.into()),
        }
    }
}

#[derive(Debug, PartialEq)]
struct Logged<'a> {
    /// `allowed`, or the reason.
    prefix: &'a str,
    protocol: u8,
    address: Ipv4Addr,
    port: Option<u16>,
}

impl<'a> Logged<'a> {
    fn read(message: &'a [u8]) -> Option<Self> {
        let number = |bytes: &[u8], at: usize| Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
        let (mut rest, mut prefix, mut packet) = (message.get(HEADER..)?, None, None);
        while let Some(value) = number(rest, 0).and_then(|length| rest.get(4..length.into())) {
            match number(rest, 2)? {
                PREFIX => prefix = str::from_utf8(value).ok(),
                PAYLOAD => packet = Some(value),
                _ => {}
            }
            rest = rest.get((4 + value.len()).next_multiple_of(4)..).unwrap_or_default();
        }
        let packet = packet.filter(|_| number(message, 4) == Some(PACKET))?;
        let (protocol, after_header) = (*packet.get(9)?, usize::from(packet[0] & 15) * 4);
        let port = number(packet, after_header + 2).filter(|_| [6, 17].contains(&protocol)).map(u16::from_be);
        let address = Ipv4Addr::from(*packet.get(16..)?.first_chunk::<4>()?);
        Some(Self { prefix: prefix?.trim_end_matches('\0'), protocol, address, port })
    }

    fn verdict(&self, proxy: &Proxy) -> Verdict {
        let Self { prefix, protocol, address, port } = *self;
        let policy = proxy.policy();
        let name = proxy.book().name_for(&policy.matcher, address, port);
        let by_name = name.clone().map(|name| policy.matcher.judge(&Host::Exact(name), port));
        let by_address = policy.matcher.judge(&Host::Network(address.into()), port);
        let (reason, entry) = match (serde_json::from_value(prefix.into()).ok(), by_name) {
            (None, Some((Ok(()), Some(entry)))) => (None, Some(entry)),
            (None, _) => (None, by_address.1),
            (Some(Reason::Unlisted), Some((Ok(()), Some(entry))))
                if entry.starts_with('*') && PRIVATE.iter().any(|range| range.contains(&address)) =>
            {
                (Some(Reason::Private), Some(entry))
            }
            (Some(Reason::Denied), _) if by_address.0.is_err() && by_address.1.is_some() => {
                (Some(Reason::Denied), by_address.1)
            }
            (Some(Reason::Denied), Some((Err(Reason::Bypass), _))) => (Some(Reason::Bypass), None),
            (Some(Reason::Denied), Some((Err(_), entry))) => (Some(Reason::Denied), entry),
            (reason, _) => (reason, None),
        };
        let known = [(1, "icmp"), (6, "tcp"), (17, "udp")].into_iter().find(|it| it.0 == protocol);
        Verdict {
            verdict: if reason.is_none() { Outcome::Allowed } else { Outcome::Denied },
            protocol: Some(known.map_or(protocol.to_string(), |it| it.1.to_owned())),
            name: name.map(|name| name.to_string()),
            address: Some(address),
            port,
            entry,
            reason,
            ..Verdict::default()
        }
    }
}
