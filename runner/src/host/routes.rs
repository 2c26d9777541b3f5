//! The IPv4 networks that this machine already has a route to.

use std::net::Ipv4Addr;
use std::process::Command;

use ipnet::Ipv4Net;

pub fn routes() -> Vec<Ipv4Net> {
    if let Ok(table) = std::fs::read_to_string("/proc/net/route") {
        return table.lines().filter_map(linux_route).collect();
    }
    let table = Command::new("netstat").args(["-rn", "-f", "inet"]).output().map(|it| it.stdout).unwrap_or_default();
    String::from_utf8_lossy(&table).lines().filter_map(bsd_route).collect()
}

fn linux_route(line: &str) -> Option<Ipv4Net> {
    let field = |index| u32::from_str_radix(line.split_whitespace().nth(index)?, 16).ok();
    let address = |index| Some(Ipv4Addr::from(field(index)?.to_ne_bytes()));
    Ipv4Net::with_netmask(address(1)?, address(7)?).ok()
}

/// netstat leaves out trailing zeros, and the length when it covers just the numbers shown.
fn bsd_route(line: &str) -> Option<Ipv4Net> {
    let destination = line.split_whitespace().next()?;
    let (numbers, length) = destination.split_once('/').map_or((destination, None), |(it, length)| (it, Some(length)));
    let mut octets: Vec<u8> = numbers.split('.').map(str::parse).collect::<Result<_, _>>().ok()?;
    let length = length.map_or(u8::try_from(octets.len() * 8).ok(), |length| length.parse().ok())?;
    octets.resize(4, 0);
    Ipv4Net::new(<[u8; 4]>::try_from(octets).ok()?.into(), length).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_routing_table_are_read() {
        let net = |text: &str| text.parse().ok();
        assert_eq!(linux_route("tun0\t0000DE0A\t00000000\t0001\t0\t0\t0\t0000FFFF\t0\t0\t0"), net("10.222.0.0/16"));
        assert_eq!(linux_route("Iface\tDestination\tGateway"), None);
        assert_eq!(bsd_route("10.222/15  10.8.0.1  UGSc  utun3"), net("10.222.0.0/15"));
        assert_eq!(bsd_route("192.168.1  link#6  UCS  en0"), net("192.168.1.0/24"));
        assert_eq!(bsd_route("default  192.168.1.1  UGScg  en0"), None);
    }
}
