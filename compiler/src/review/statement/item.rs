//! The items of `Terms::Only`: what a host takes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::matcher::covering;
use crate::settings::by_host;
use crate::value::{AllowEntry, BranchPattern, Host, RequestPattern};

pub(crate) enum Item<'a> {
    Request(RequestPattern),
    /// Git's requests for this repository, which `Fetch` and `Push` narrow.
    Git(&'a str),
    Fetch(&'a str),
    Push(BranchPattern, &'a str),
}

impl<'a> Item<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        match text.split_once(' ')? {
            ("git", rest) => rest.strip_prefix("for ").map(Self::Git),
            ("fetch", repository) => Some(Self::Fetch(repository)),
            ("push", rest) => {
                rest.split_once(" to ").and_then(|(branch, to)| Some(Self::Push(branch.parse().ok()?, to)))
            }
            _ => text.parse().ok().map(Self::Request),
        }
    }
}

impl fmt::Display for Item<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Request(pattern) => pattern.fmt(f),
            Self::Git(repository) => write!(f, "git for {repository}"),
            Self::Fetch(repository) => write!(f, "fetch {repository}"),
            Self::Push(branch, repository) => write!(f, "push {branch} to {repository}"),
        }
    }
}

/// Whether `items` take all that `fewer` do.
pub(super) fn take_all(items: &BTreeSet<String>, fewer: &BTreeSet<String>) -> bool {
    let mut pushes = BTreeMap::<_, Vec<_>>::new();
    for item in items.iter().filter(|it| it.starts_with("push ") && it.contains('*')) {
        if let Some(Item::Push(branches, repository)) = Item::parse(item) {
            pushes.entry(repository).or_default().push(branches);
        }
    }
    fewer.difference(items).all(|item| match Item::parse(item) {
        Some(Item::Request(pattern)) => {
            let mut wider = spellings_above(item).filter(|it| items.contains(it));
            wider.any(|it| it.parse().is_ok_and(|it: RequestPattern| it.covers(&pattern)))
        }
        Some(Item::Push(branch, to)) => pushes.get(to).into_iter().flatten().any(|it| it.matches(branch.as_str())),
        _ => false,
    })
}

/// A host and port that one list of `build.allow` has and `other` lacks. An exact name opens more than a wildcard.
pub(crate) fn first_beyond(list: &BTreeSet<String>, other: &BTreeSet<String>) -> Option<(Host, u16)> {
    let other = by_host(other.iter().filter_map(|it| it.parse().ok()));
    list.iter().filter_map(|it| it.parse().ok()).find_map(|AllowEntry { host, ports }| {
        let covers = |(wider, _): &(&Host, _)| **wider == host || !matches!(host, Host::Exact(_));
        let port =
            ports.iter().find(|port| !covering(&other, &host).filter(covers).any(|(_, it)| it.contains(*port)))?;
        Some((host, port))
    })
}

/// The patterns that may cover this one, so that none has to be searched for.
fn spellings_above(pattern: &str) -> impl Iterator<Item = String> {
    let (method, path) = pattern.split_once(' ').unwrap_or_default();
    let paths = path.match_indices('/').map(|(slash, _)| format!("{}**", &path[..=slash])).chain([path.to_owned()]);
    paths.flat_map(move |path| [format!("{method} {path}"), format!("* {path}")])
}
