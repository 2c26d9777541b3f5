//! Finds the servers of the addresses in a tool's file.

use itertools::Itertools;

use crate::value::{AllowEntry, Host};

/// A file that names more hosts than this is not about package registries.
const MOST_HOSTS: usize = 50;

/// Words that mark the lines whose addresses are downloaded from, unlike those of home pages and funding.
pub(super) type Marks = &'static [&'static str];

pub(super) const ANY_LINE: Marks = &[""];
pub(super) const NPM_REGISTRY: Marks = &["registry=", "registry =", "npmRegistryServer"];

/// The hosts of the addresses on marked lines. Users and passwords in them are dropped.
pub(super) fn hosts(text: &str, marks: Marks) -> Vec<AllowEntry> {
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let marked = lines.filter_map(|line| marks.iter().filter_map(|mark| line.find(mark)).min().map(|at| &line[at..]));
    let words = marked.flat_map(|line| line.split(|c: char| c.is_whitespace() || "\"<>".contains(c)));
    let entries = words.flat_map(|word| word.split("://").tuple_windows()).filter_map(server);
    let is_remote = |entry: &AllowEntry| match &entry.host {
        Host::Exact(name) => !name.is_localhost(),
        Host::Network(address) => !address.addr().is_loopback() && !address.addr().is_link_local(),
        Host::Wildcard(_) => false,
    };
    entries.filter(is_remote).unique().take(MOST_HOSTS).collect()
}

/// The server of an address, from the text on either side of its `://`. A password may hold any punctuation, so it
/// goes first.
fn server((before, after): (&str, &str)) -> Option<AllowEntry> {
    let scheme = before.rsplit(|c: char| !c.is_ascii_alphabetic()).next().filter(|scheme| *scheme != "file")?;
    let (authority, path) = after.split_once('/').unwrap_or((after, ""));
    let host = authority.rsplit('@').next()?.split(|c| "'(){},|?#".contains(c)).next()?;
    // With a `/` in it, the start of a token looks like a host. A path has its `@` before a scope, or after `a.git`.
    let is_cut_short = path.split('/').any(|part| part.rfind('@').is_some_and(|at| at > 0))
        && !authority.contains('@')
        && !(host.contains('.') && (!host.contains(':') || scheme == "ssh" || path.contains(".git@")));
    AllowEntry::from_url(&format!("{scheme}://{host}")).filter(|_| !is_cut_short)
}
