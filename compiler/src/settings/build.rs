//! `build.allow`: what the image's build may reach.

use std::collections::BTreeMap;

use jsonc_parser::ast::Value;
use serde_json::{Value as Json, json};

use super::reader::Reader;
use super::setting::Setting;
use crate::diagnostic::Sourced;
use crate::matcher::covering;
use crate::value::{AllowEntry, Host, Ports};

/// Each layer's list holds, so merging keeps what both have.
#[derive(Clone, Debug)]
pub struct BuildAllow(pub Sourced<BTreeMap<Host, Ports>>);

impl BuildAllow {
    pub fn entries(&self) -> impl Iterator<Item = AllowEntry> {
        self.0.iter().map(|(host, ports)| AllowEntry { host: host.clone(), ports: ports.clone() })
    }
}

pub(crate) fn by_host(entries: impl IntoIterator<Item = AllowEntry>) -> BTreeMap<Host, Ports> {
    let mut hosts = BTreeMap::<Host, Ports>::new();
    for AllowEntry { host, ports } in entries {
        hosts.entry(host).and_modify(|it| it.add(&ports)).or_insert(ports);
    }
    hosts
}

impl Setting for BuildAllow {
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        let entries = <Vec<Sourced<AllowEntry>>>::read(node, reader)?;
        Some(Self(Sourced::new(by_host(entries.into_iter().map(|it| it.value)), reader.origin(node))))
    }

    fn absorb(&mut self, later: Self) {
        let within = |entry: AllowEntry, other: &Self| {
            let open = covering(&other.0, &entry.host).flat_map(|(_, ports)| ports.iter());
            Some(AllowEntry { ports: Ports::new(open.filter(|port| entry.ports.contains(*port)))?, ..entry })
        };
        let ours = self.entries().filter_map(|entry| within(entry, &later));
        let both = by_host(ours.chain(later.entries().filter_map(|entry| within(entry, self))));
        if both != self.0.value {
            self.0 = later.0.with(both);
        }
    }

    fn to_canonical(&self) -> Option<Json> {
        Some(json!(self.entries().collect::<Vec<_>>()))
    }

    fn schema() -> Json {
        <Vec<Sourced<AllowEntry>>>::schema()
    }
}
