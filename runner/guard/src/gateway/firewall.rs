//! Loads the bundle's nftables rules with this run's addresses, and then lets the sandbox route through here.

use std::fs;
use std::net::{Ipv4Addr, UdpSocket};

use anyhow::{Context, Result, anyhow, ensure};
use hole_compiler::delivery::{Filter, Upstream};
use hole_compiler::pod::NODE;
use hole_compiler::spec::{Net, ROUTER};
use ipnet::Ipv4Net;

use super::BUNDLE;
use crate::proxy::{Answer, NO_NFLOG, STAND_INS};
use crate::{one_hop, program};

pub struct Interfaces {
    inside: String,
    engines_mtu: u32,
}

impl Interfaces {
    /// By their addresses, since an engine gives them their names in any order.
    pub fn find(filter: &Filter) -> Result<Self> {
        let on = |net: Ipv4Net| -> Result<String> {
            let mut all = nix::ifaddrs::getifaddrs()?;
            let found = all.find(|it| {
                it.address.and_then(|it| Some(it.as_sockaddr_in()?.ip())).is_some_and(|it| net.contains(&it))
            });
            Ok(found.with_context(|| format!("no interface is in {net}"))?.interface_name)
        };
        // Not from /sys, which in a pod shows another namespace.
        let outwards = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        outwards.connect((Net::address(filter.egress, ROUTER), 1))?;
        let engines_mtu = rustix::net::sockopt::ip_mtu(&outwards)?;
        Ok(Self { inside: on(filter.sandbox)?, engines_mtu })
    }

    /// The sandbox's route leads to an address that nobody holds until now.
    pub fn route(&self, filter: &Filter) -> Result<()> {
        let Self { inside, engines_mtu } = self;
        // The route's MTU and not the link's, which would drop what slirp4netns sends whatever size it was asked for.
        let commands = format!(
            "route replace default via {} mtu {}\naddress replace {}/24 dev {inside}\n",
            Net::address(filter.egress, ROUTER),
            filter.mtu.unwrap_or(u32::MAX).min(*engines_mtu),
            Net::address(filter.sandbox, ROUTER),
        );
        program::run(&["ip", "-batch", "-"], &commands).map(drop)
    }
}

/// One transaction replaces the rules, and gives back the addresses of the names that are still allowed.
pub fn load(filter: &Filter, interfaces: &Interfaces, upstream: Option<&Upstream>, known: &Answer) -> Result<()> {
    let Filter { sandbox, egress, pool, .. } = filter;
    let host = host(filter);
    let mut rules = fs::read_to_string(format!("{BUNDLE}/nftables.conf"))?;
    rules += &one_hop::rules(&format!("{BUNDLE}/one-hop.nft"))?;
    let mut add = |set: &str, element: String| rules += &format!("add element inet hole {set} {{ {element} }}\n");
    add("inside", format!("\"{}\"", interfaces.inside));
    add("sandbox", sandbox.to_string());
    add("pool", format!("{pool}, {sandbox}, {egress}"));
    filter.fenced.iter().copied().chain(own_cluster()).for_each(|range| add("pool", range.to_string()));
    host.iter().chain(&filter.host_addresses).for_each(|address| add("host", address.to_string()));
    if filter.has_host_names {
        let host = host
            .context("the engine gives no IPv4 address for this machine, so network.hostGatewayDomains cannot work")?;
        add("host_alias", format!("{} : {host}", filter.host_alias()));
        if filter.has_loopback_relay {
            add("host_relay", filter.host_alias().to_string());
        }
    }
    if !filter.secrets.is_empty() {
        add("proxied", "443".to_owned());
    }
    if let Some(upstream) = upstream {
        add("proxied", if upstream.all_ports { "1-65535" } else { "80, 443" }.to_owned());
        add("stand_ins", STAND_INS.to_string());
    }
    for (set, addresses) in known {
        // These come from a process that the sandbox talks to.
        let is_filled_by_dnsmasq = ["names_", "wildcards_", "closed_names"].iter().any(|kind| set.starts_with(kind));
        ensure!(
            is_filled_by_dnsmasq && set.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_'),
            "the proxy failed"
        );
        add(set, addresses.iter().map(Ipv4Addr::to_string).collect::<Vec<_>>().join(", "));
    }
    program::run(&["nft", "-f", "-"], &rules).map(drop).map_err(explain)
}

/// In a pod, the addresses of its node and of the API server.
fn own_cluster() -> impl Iterator<Item = Ipv4Net> {
    let address = |name| std::env::var(name).ok()?.parse::<Ipv4Addr>().ok();
    [NODE, "KUBERNETES_SERVICE_HOST"].into_iter().filter_map(address).map(Ipv4Net::from)
}

/// nft quotes each rule that the kernel has no module for, and underlines the part.
fn explain(error: anyhow::Error) -> anyhow::Error {
    let complaint = error.to_string();
    let is_log = |(rule, marks): (&str, &str)| {
        marks.find('^').and_then(|at| rule.get(at..)).is_some_and(|part| part.starts_with("log "))
    };
    match complaint.lines().zip(complaint.lines().skip(1)).any(is_log) {
        true => anyhow!(NO_NFLOG),
        false => error,
    }
}

pub fn host(filter: &Filter) -> Option<Ipv4Addr> {
    filter.host.or_else(engines_host)
}

/// The address at which the engine says that the user's machine is. It may list an IPv6 one first.
fn engines_host() -> Option<Ipv4Addr> {
    fs::read_to_string("/etc/hosts").ok()?.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let address = words.next()?.parse().ok()?;
        words.any(|name| matches!(name, "host-gateway.hole" | "host.containers.internal")).then_some(address)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refused_log_statement_is_blamed_on_nflog() {
        let told = |marks: &str| {
            let rule = "    ct state new log prefix \"allowed\" group 1";
            let complaint = anyhow!("Error: Could not process rule: No such file or directory\n{rule}\n{marks}");
            explain(complaint).to_string()
        };
        assert!(told("                 ^^^").contains("modprobe -a nft_log"));
        assert!(told("    ^^^^^^^^").contains("Could not process rule"));
    }
}
