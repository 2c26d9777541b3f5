//! Random allow-lists, enforced by the real dnsmasq and nftables, against a plain matcher.

use serde_json::json;

use crate::network::probe::{OPEN, REFUSED, UNKNOWN, expect, tcp, udp};
use crate::support::{User, World};

const SEED: u64 = 0x686f_6c65;
const LISTS: usize = 4;
const PORTS: [u16; 4] = [22, 80, 2222, 5432];
const NAMES: [&str; 9] = ["x", "a.x", "b.x", "a.a.x", "b.a.x", "a.b.a.x", "ax", "a.ax", "y"];

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == name, |suffix| name.ends_with(suffix))
}

#[test]
fn random_lists_open_what_a_plain_matcher_says() {
    let world = World::new();
    // Each name has an address of its own, since the firewall sees only addresses.
    let sites = NAMES.map(|name| world.site(name));
    let mut state = SEED;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % limit
    };
    for _ in 0..LISTS {
        let mut entry = || {
            let pattern = format!("{}{}", ["", "*."][below(2)], sites[below(sites.len())].name);
            (pattern, PORTS[below(PORTS.len())])
        };
        let entries: Vec<_> = (0..8).map(|_| entry()).collect();
        let allow: Vec<_> = entries.iter().map(|(pattern, port)| format!("{pattern}:{port}")).collect();
        println!("{allow:#?}");

        let mut cases = Vec::new();
        for (name, port) in sites.iter().flat_map(|site| PORTS.map(|port| (&site.name, port))) {
            let open: Vec<_> = entries.iter().filter(|(pattern, _)| matches(pattern, name)).map(|it| it.1).collect();
            let expected = match open.contains(&port) {
                true => OPEN,
                false if open.is_empty() => UNKNOWN,
                false => REFUSED,
            };
            cases.extend([tcp(name, port, expected), udp(name, port, expected)]);
        }
        let user = User::new();
        user.settings(json!({"network": {"allow": allow}}));
        expect(&user.sandbox(""), &cases);
    }
}
