//! Git over HTTP: which repository a request is for, and what a push would change.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Deserialize;

use super::Refused;
use crate::value::{BranchPattern, HostName, RequestPath};
use crate::verdict::Reason;

type Branches = BTreeSet<BranchPattern>;

/// Whatever has one of these may reach a repository, however the server reads the rest.
const SIGNS_OF_GIT: [&str; 4] = ["-receive-pack", "git-upload-", "/info/refs", "receive-pack="];
const SIGNS_OF_LFS: [&str; 2] = ["/info/lfs/", "/gitlab-lfs/"];
const FLUSH: &[u8] = b"0000";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operation {
    Read,
    /// What leads up to a push, and LFS uploads.
    Write,
    /// Its body says which branches.
    Push,
    /// Of LFS: its body says whether it reads or writes.
    Batch,
}

/// `None` if this is no matter for `repositories`.
pub(super) fn judge<'a>(
    repositories: &'a BTreeMap<String, Branches>,
    host: &HostName,
    method: &str,
    path: &RequestPath,
    query: Option<&str>,
) -> Result<Option<(Operation, &'a Branches)>, Refused> {
    if repositories.is_empty() {
        return Ok(None);
    }
    let listed = |at: &str| repositories.get(at.strip_suffix(".git").unwrap_or(at).strip_prefix('/')?);
    let refused = |why: String| Err(Refused::new(Reason::Git, why));
    let whole = format!("{}?{}", path.as_str(), query.unwrap_or_default()).to_lowercase();
    let has = |signs: &[&str]| signs.iter().any(|sign| whole.contains(sign));
    let found = match () {
        () if has(&SIGNS_OF_GIT) => smart(method, path.as_str(), query),
        () if has(&SIGNS_OF_LFS) => lfs(method, path.as_str()),
        () => return Ok(dumb(method, path).and_then(listed).map(|branches| (Operation::Read, branches))),
    };
    let Some((at, operation)) = found.filter(|_| !path.is_delicate()) else {
        return refused("this looks like a request of git, but is not one that git makes".into());
    };
    match (listed(at), operation) {
        (None, _) => {
            let known = repositories.keys().take(20).join(", ");
            refused(format!("this repository is not in git.repositories; on {host} git reaches only {known}"))
        }
        (Some(branches), Operation::Write | Operation::Push) if branches.is_empty() => refused(FETCH_ONLY.into()),
        (Some(branches), _) => Ok(Some((operation, branches))),
    }
}

const FETCH_ONLY: &str = "git.repositories lets this repository be fetched, but not pushed to";

fn smart<'a>(method: &str, path: &'a str, query: Option<&str>) -> Option<(&'a str, Operation)> {
    let (end, operation) = match (method, query) {
        ("GET", None | Some("service=git-upload-pack")) => ("/info/refs", Operation::Read),
        ("GET", Some("service=git-receive-pack")) => ("/info/refs", Operation::Write),
        ("POST", None) if path.ends_with("/git-upload-pack") => ("/git-upload-pack", Operation::Read),
        ("POST", None) => ("/git-receive-pack", Operation::Push),
        _ => return None,
    };
    Some((path.strip_suffix(end)?, operation))
}

fn lfs<'a>(method: &str, path: &'a str) -> Option<(&'a str, Operation)> {
    let (at, rest) = SIGNS_OF_LFS.iter().find_map(|sign| path.split_once(sign))?;
    let operation = match (method, rest.split('/').collect_vec().as_slice()) {
        ("POST", ["objects", "batch"]) => Operation::Batch,
        ("GET" | "HEAD", ["objects", _] | ["objects", _, _] | ["locks"]) => Operation::Read,
        ("PUT", ["objects", id] | ["objects", id, _]) if is_hex(id) => Operation::Write,
        ("POST", ["verify"] | ["objects", "verify"] | ["objects", _, "verify"]) => Operation::Write,
        ("POST", ["locks"] | ["locks", "verify"] | ["locks", _, "unlock"]) => Operation::Write,
        _ => return None,
    };
    Some((at, operation))
}

/// The files that git reads from a plain web server.
fn dumb<'a>(method: &str, path: &'a RequestPath) -> Option<&'a str> {
    let is_object = |rest: &str| match rest.split_once('/') {
        Some(("info", file)) => ["packs", "alternates", "http-alternates"].contains(&file),
        Some(("pack", file)) => file.starts_with("pack-") && !file.contains('/'),
        Some((start, end)) => is_hex(start) && is_hex(end),
        None => false,
    };
    let objects = path.as_str().rsplit_once("/objects/").filter(|(_, rest)| is_object(rest)).map(|(at, _)| at);
    objects.or(path.as_str().strip_suffix("/HEAD")).filter(|_| method == "GET" && !path.is_delicate())
}

fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Refuses an LFS batch that asks for more than downloads.
pub fn check_download(body: &[u8]) -> Result<(), Refused> {
    // Strict, since some servers would take `Operation` for the same key.
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Batch {
        operation: String,
        #[serde(default, rename = "objects")]
        _objects: serde::de::IgnoredAny,
        #[serde(default, rename = "transfers")]
        _transfers: serde::de::IgnoredAny,
        #[serde(default, rename = "ref")]
        _reference: serde::de::IgnoredAny,
        #[serde(default, rename = "hash_algo")]
        _hash: serde::de::IgnoredAny,
    }
    let is_download = serde_json::from_slice(body).is_ok_and(|batch: Batch| batch.operation == "download");
    is_download.then_some(()).ok_or_else(|| Refused::new(Reason::Git, FETCH_ONLY))
}

/// The commands with which the body of a push begins. It is read piece by piece.
#[derive(Debug, Default, PartialEq)]
pub struct Push {
    /// Each ref, and whether it would be deleted.
    updates: Vec<(String, bool)>,
    capabilities: Vec<String>,
    read: usize,
}

impl Push {
    /// `body` is all that has come so far. `true` once the commands are complete.
    pub fn read(&mut self, body: &[u8]) -> Result<bool, Refused> {
        let unreadable = || Refused::new(Reason::Git, "this push cannot be checked; a signed one never can");
        while let Some(length) = body.get(self.read..self.read + 4) {
            if length == FLUSH {
                return Ok(true);
            }
            let length = str::from_utf8(length).ok().filter(|it| is_hex(it));
            let length = length.and_then(|it| usize::from_str_radix(it, 16).ok()).filter(|it| *it > 4);
            let length = length.ok_or_else(unreadable)?;
            let Some(line) = body.get(self.read + 4..self.read + length) else { break };
            str::from_utf8(line).ok().and_then(|line| self.read_line(line)).ok_or_else(unreadable)?;
            self.read += length;
        }
        Ok(false)
    }

    fn read_line(&mut self, line: &str) -> Option<()> {
        let line = line.strip_suffix('\n').unwrap_or(line);
        let is_id = |id: &str| is_hex(id) && [40, 64].contains(&id.len());
        if line.strip_prefix("shallow ").is_some_and(is_id) {
            return Some(());
        }
        let (command, capabilities) = line.split_once('\0').unwrap_or((line, ""));
        let (old, new, name) = command.split(' ').collect_tuple()?;
        let is_name = !name.contains(|it: char| it.is_control() || it.is_whitespace() || "~^:?*[\\%".contains(it))
            && !name.contains("..")
            && name.split('/').all(|part| !part.is_empty() && !part.starts_with('.'));
        self.capabilities.extend(capabilities.split(|it: char| it == '\0' || it.is_whitespace()).map(str::to_owned));
        self.updates.push((name.to_owned(), new.bytes().all(|digit| digit == b'0')));
        (is_id(old) && is_id(new) && old.len() == new.len() && is_name).then_some(())
    }

    fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|it| it.split('=').next() == Some(capability))
    }

    /// Why each update is refused, if any is. One that is refused takes the others with it.
    pub fn refusals(&self, layers: &[Branches]) -> Option<Vec<String>> {
        let has_options = self.can("push-options");
        let obstacle = |(name, deletes): &(String, bool)| match name.strip_prefix("refs/heads/") {
            // With them, a push to one branch can have the server merge it into another.
            _ if has_options => Some("git.repositories lets no push options pass".to_owned()),
            _ if *deletes => Some("git.repositories lets nothing be deleted".to_owned()),
            None => Some("git.repositories lets only branches be pushed".to_owned()),
            Some(branch) => {
                (layers.iter().find(|patterns| !patterns.iter().any(|it| it.matches(branch)))).map(|patterns| {
                    format!("git.repositories lets you push only to {}", patterns.iter().take(20).join(", "))
                })
            }
        };
        let obstacles = self.updates.iter().map(obstacle).collect_vec();
        let along = || "another ref of this push was refused".to_owned();
        obstacles
            .iter()
            .any(Option::is_some)
            .then(|| obstacles.into_iter().map(|it| it.unwrap_or_else(along)).collect())
    }

    /// The answer from which git prints `refusals` beside their refs. `None` if the client asked for no report.
    pub fn report(&self, refusals: &[String]) -> Option<Vec<u8>> {
        const ROOM: usize = 65_000;
        let packet = |bytes: &[u8]| [format!("{:04x}", bytes.len() + 4).as_bytes(), bytes].concat();
        let lines = self.updates.iter().zip(refusals).map(|((name, _), why)| format!("ng {name:.4000} hole: {why}\n"));
        let lines = std::iter::once("unpack ok\n".to_owned()).chain(lines);
        let mut report = lines.flat_map(|line| packet(line.as_bytes())).chain(FLUSH.iter().copied()).collect_vec();
        if self.can("side-band-64k") {
            let banded = report.chunks(ROOM).flat_map(|piece| packet(&[&[1], piece].concat()));
            report = banded.chain(FLUSH.iter().copied()).collect();
        }
        (self.can("report-status") || self.can("report-status-v2")).then_some(report)
    }
}
