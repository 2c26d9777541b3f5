//! Chooses a sandbox's two /24 networks from the pool.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use super::EngineKind;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::hash::sha256;
use crate::model::Sandbox;
use crate::spec::Net;

/// A route wider than this is a default route, or a VPN's half of one, and claims no addresses.
const WIDEST_CLAIM: u8 = 8;
/// A smaller pool has no room to spare for a network that stays.
const SMALLEST_SHARING_POOL: u8 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subnets {
    pub sandbox: Ipv4Net,
    pub egress: Ipv4Net,
    /// That network is the hole home's, and other sandboxes' gateways and outer relays are on it too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_egress_shared: bool,
}

impl Subnets {
    /// The range that the sandbox's networks are taken from.
    pub fn pool(sandbox: &Sandbox) -> Ipv4Net {
        sandbox.subnet_pool.get()
    }

    pub fn of(self, net: Net) -> Ipv4Net {
        match net {
            Net::Egress => self.egress,
            Net::Sandbox => self.sandbox,
        }
    }

    /// Whether a sandbox may be on its home's egress network. The engine must keep the containers there apart. Podman
    /// cannot, and Docker would switch on `br_netfilter` for it, which cuts off virtual machines on the host's bridges.
    /// A kept sandbox makes its networks only once, and its halted containers would not survive a prune of this one.
    pub fn may_share(pool: Ipv4Net, engine: EngineKind, kept: bool, host_filters_bridges: bool) -> bool {
        engine == EngineKind::Docker && host_filters_bridges && !kept && pool.prefix_len() <= SMALLEST_SHARING_POOL
    }

    pub fn sharing(self, egress: Ipv4Net) -> Self {
        Self { egress, is_egress_shared: true, ..self }
    }

    pub fn is_shared(self, net: Net) -> bool {
        net == Net::Egress && self.is_egress_shared
    }

    /// The first three numbers of that network, such as `10.222.4`.
    pub(crate) fn prefix(self, net: Net) -> String {
        let [a, b, c, _] = self.of(net).network().octets();
        format!("{a}.{b}.{c}")
    }

    /// The first two /24 networks of `pool`, free or not.
    pub fn first(pool: Ipv4Net) -> Self {
        let net = |offset| Ipv4Net::new_assert(Ipv4Addr::from(u32::from(pool.network()) | offset), 24);
        Self { sandbox: net(0), egress: net(1 << 8), is_egress_shared: false }
    }

    /// A pair that overlaps nothing in `taken`. Each `seed` starts its search elsewhere, so that
    /// starts which cannot see each other seldom choose the same.
    pub fn allocate(pool: Ipv4Net, taken: &[Ipv4Net], seed: &str) -> Result<Self, Diagnostics> {
        let overlapping = |net: Ipv4Net| {
            taken.iter().filter(move |it| it.prefix_len() >= WIDEST_CLAIM && (it.contains(&net) || net.contains(*it)))
        };
        let free: Vec<_> =
            pool.subnets(23).into_iter().flatten().filter(|pair| overlapping(*pair).next().is_none()).collect();
        let start = usize::from_str_radix(&sha256(seed)[..7], 16).unwrap_or_default();
        if let Some(index) = start.checked_rem(free.len()) {
            return Ok(Self::first(free[index]));
        }
        let widest = overlapping(pool).min_by_key(|net| net.prefix_len()).unwrap_or(&pool);
        Err(Diagnostic::error(format!("the subnet pool {pool} has no two free /24 networks: {widest} is in use"))
            .hint("stop a sandbox (see `hole list`), or set network.subnetPool to a larger or another range")
            .into())
    }
}
