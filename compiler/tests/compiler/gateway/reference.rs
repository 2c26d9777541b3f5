//! Reads the generated files as the gateway, dnsmasq and nftables do, and compares them with a plain matcher.

use std::net::Ipv4Addr;

use hole_compiler::bundle::Bundle;
use hole_compiler::matcher::Matcher;
use ipnet::Ipv4Net;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::{explained, file, with_network};

const PORTS: [u16; 4] = [22, 80, 443, 5432];
const RANGES: [&str; 5] = ["192.0.2.1/32", "192.0.2.0/31", "192.0.2.0/24", "192.0.0.0/16", "198.51.100.7/32"];
const ADDRESSES: [&str; 6] = ["192.0.2.0", "192.0.2.1", "192.0.2.2", "192.0.3.1", "198.51.100.7", "198.51.100.8"];

/// Few labels, of which one ends in another, so that names often cover or nearly cover each other.
fn names(deepest: usize) -> Vec<String> {
    let of_depth = |depth| vec![["a", "b", "ba"]; depth].into_iter().multi_cartesian_product().map(|it| it.join("."));
    (1..=deepest).flat_map(of_depth).collect()
}

fn entry() -> impl Strategy<Value = (String, Vec<u16>)> {
    let name = prop_oneof![select(names(1)), select(names(2)), select(names(3))];
    let host = prop_oneof![
        2 => name.clone(),
        2 => name.prop_map(|name| format!("*.{name}")),
        1 => select(&RANGES[..]).prop_map(String::from),
    ];
    (host, subsequence(&PORTS[..], 1..3))
}

fn plainly_matches(pattern: &str, host: &str) -> bool {
    match (pattern.parse::<Ipv4Net>(), host.parse::<Ipv4Addr>()) {
        (Ok(range), Ok(address)) => range.contains(&address),
        _ => pattern.strip_prefix('*').map_or(pattern == host, |suffix| host.ends_with(suffix)),
    }
}

/// `None` if the name does not resolve. Of dnsmasq's lines, that with the longest matching name holds.
pub fn sets_of_name<'a>(bundle: &'a Bundle, matcher: &Matcher, name: &str) -> Option<Vec<&'a str>> {
    matcher.judge(&name.parse().unwrap(), None).0.ok()?;
    let lines = |it| file(bundle, it).lines().filter_map(|line| line.strip_prefix("nftset=/")?.split_once('/'));
    let resolvers = ["dnsmasq-names.conf", "dnsmasq-wildcards.conf"];
    let is_mentioned = resolvers.into_iter().flat_map(lines).any(|(pattern, _)| pattern == name);
    let matching =
        lines(resolvers[usize::from(!is_mentioned)]).filter(|it| name == it.0 || name.ends_with(&format!(".{}", it.0)));
    let (_, sets) = matching.max_by_key(|(pattern, _)| pattern.len()).unwrap();
    Some(sets.split(',').map(|set| set.rsplit('#').next().unwrap()).collect())
}

pub fn sets_of_address(bundle: &Bundle, address: Ipv4Addr) -> Vec<&str> {
    let holds = |body: &str| {
        let elements = body.split('}').next().unwrap().lines().map(|line| line.trim().trim_end_matches(','));
        let mut ranges =
            elements.filter_map(|it| it.parse().or_else(|_| it.parse::<Ipv4Addr>().map(Ipv4Net::from)).ok());
        ranges.any(|range: Ipv4Net| range.contains(&address))
    };
    let sets = file(bundle, "nftables.conf").split("\n  set ").filter_map(|set| set.split_once(' '));
    sets.filter(|(name, body)| name.starts_with("addresses_") && holds(body)).map(|(name, _)| name).collect()
}

pub fn opens(bundle: &Bundle, sets: &[&str], port: u16) -> bool {
    sets.iter().any(|set| {
        let rule = file(bundle, "nftables.conf").lines().find(|line| line.contains(&format!("daddr @{set} "))).unwrap();
        let ports = rule.split("proto-dst { ").nth(1).unwrap().split(" }").next().unwrap();
        ports.split(", ").contains(port.to_string().as_str())
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_compiled_rules_open_what_a_plain_matcher_says(entries in prop::collection::vec(entry(), 0..10)) {
        let allow: Vec<_> = entries.iter().map(|(host, ports)| format!("{host}:{}", ports.iter().join(","))).collect();
        let bundle = with_network(json!({"allow": allow}));
        let matcher = Matcher::parse(file(&bundle, "rules.toml")).unwrap();
        for host in names(4).into_iter().chain(ADDRESSES.map(String::from)) {
            let matching = entries.iter().filter(|(pattern, _)| plainly_matches(pattern, &host));
            let open: Vec<_> = matching.flat_map(|(_, ports)| ports.iter().copied()).collect();
            let address = host.parse::<Ipv4Addr>().ok();
            let sets = address.map_or_else(|| sets_of_name(&bundle, &matcher, &host), |it| Some(sets_of_address(&bundle, it)));
            prop_assert!(address.is_some() || sets.is_some() != open.is_empty(), "whether {host} resolves");
            for port in PORTS {
                let expected = open.contains(&port);
                prop_assert_eq!(opens(&bundle, sets.as_deref().unwrap_or_default(), port), expected, "{}:{}", host, port);
                prop_assert_eq!(bundle.sandbox().egress.permits(&host.parse().unwrap(), port), expected);
                prop_assert_eq!(explained(&bundle, &format!("{host}:{port}")).0, expected);
                prop_assert_eq!(matcher.judge(&host.parse().unwrap(), Some(port)).0.is_ok(), expected);
            }
        }
    }
}
