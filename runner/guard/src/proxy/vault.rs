//! One agent's tokens, in files that the host and the gateways of all other sandboxes use too.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use hole_compiler::matcher::Matcher;
use hole_compiler::matcher::login::{FOLDER, Flow, Placeholder, SLOTS, Tokens};
use hole_compiler::value::HostName;
use tokio::time::{sleep, timeout};

use super::scrub::{Needles, Scrubber, spellings};

const LOCK_WITHIN: Duration = Duration::from_secs(90);
const TRY_EVERY: Duration = Duration::from_millis(10);

/// The logins that this gateway keeps: those of its rules whose tokens it has mounted.
pub struct Logins {
    pub vaults: &'static BTreeMap<String, Vault>,
    pub flows: Vec<(Flow, &'static Vault)>,
    /// Or else a login that is made here may be another agent's, which has to get its tokens.
    pub keeps_new: bool,
    no_needles: Arc<Needles>,
}

impl Logins {
    pub fn new(matcher: &Matcher, vaults: &'static BTreeMap<String, Vault>, keeps_new: bool) -> Self {
        let flows = matcher.logins.iter().filter_map(|(agent, flow)| Some((flow.clone(), vaults.get(agent)?)));
        Self { vaults, flows: flows.collect(), keeps_new, no_needles: Needles::new([]) }
    }

    pub fn go_to(&self, name: &HostName) -> bool {
        self.flows.iter().any(|(flow, _)| flow.is_for(name))
    }

    pub fn blank(&self) -> Scrubber {
        Scrubber::new(self.no_needles.clone())
    }
}

pub struct Vault {
    slots: [File; 2],
    /// The lock on the file does not keep this process's own tasks apart.
    turn: tokio::sync::Mutex<()>,
    latest: Mutex<Option<Arc<Snapshot>>>,
}

pub struct Snapshot {
    bytes: [Vec<u8>; 2],
    pub tokens: Tokens,
    by_login: BTreeMap<String, Hidden>,
    of_all: Arc<Needles>,
}

struct Hidden {
    pairs: Vec<(String, String)>,
    needles: OnceLock<Arc<Needles>>,
}

fn needles(pairs: &[(String, String)]) -> Arc<Needles> {
    Needles::new(pairs.iter().flat_map(|(token, instead)| spellings(token, instead)))
}

impl Snapshot {
    /// For the answer to a request that had a token of `used`. That login comes first and alone: a sandbox can store
    /// any text as a login, also one that overlaps a real token. The rest is for a server that repeats what it got
    /// earlier.
    pub fn scrubber(&self, used: Option<&Placeholder>) -> Option<Scrubber> {
        let first =
            used.and_then(|it| self.by_login.get(&it.login)).map(|it| it.needles.get_or_init(|| needles(&it.pairs)));
        let rest = (self.by_login.len() > usize::from(first.is_some())).then_some(&self.of_all);
        first.into_iter().chain(rest).cloned().map(Scrubber::new).reduce(|first, rest| first.then(Some(rest)))
    }
}

pub struct Locked<'a> {
    vault: &'a Vault,
    _turn: tokio::sync::MutexGuard<'a, ()>,
}

/// By agent. Only root can open them. A folder on the host has its files already, and a volume gets them here.
pub fn open_all() -> Result<&'static BTreeMap<String, Vault>> {
    let mut vaults = BTreeMap::new();
    for folder in fs::read_dir(FOLDER).into_iter().flatten() {
        let folder = folder?;
        let [even, odd] = SLOTS.map(|name| open(&folder.path().join(name)));
        let vault = Vault { slots: [even?, odd?], turn: ().into(), latest: None.into() };
        vaults.insert(folder.file_name().to_string_lossy().into_owned(), vault);
    }
    Ok(Box::leak(Box::new(vaults)))
}

fn open(path: &Path) -> Result<File> {
    let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}

fn contents(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    match file.read_exact_at(&mut bytes, 0) {
        // It is being written, and the other one counts.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(Vec::new()),
        read => read.map(|()| bytes),
    }
}

impl Vault {
    /// As it is now: another sandbox may have refreshed a moment ago.
    pub fn read(&self, flow: &Flow) -> io::Result<Arc<Snapshot>> {
        let (bytes, mut latest) = (
            [contents(&self.slots[0])?, contents(&self.slots[1])?],
            self.latest.lock().unwrap_or_else(PoisonError::into_inner),
        );
        if let Some(latest) = latest.as_ref().filter(|it| it.bytes == bytes) {
            return Ok(latest.clone());
        }
        let tokens = Tokens::read(&bytes).map_err(|why| io::Error::other(format!("cannot read the tokens: {why}")))?;
        let hidden =
            tokens.hidden(flow).into_iter().map(|(id, pairs)| (id, Hidden { pairs, needles: OnceLock::new() }));
        let (by_login, of_all) = (hidden.collect(), needles(&tokens.always_hidden(flow)));
        Ok(latest.insert(Arc::new(Snapshot { bytes, tokens, by_login, of_all })).clone())
    }

    pub async fn lock(&self) -> io::Result<Locked<'_>> {
        let wait = async {
            let turn = self.turn.lock().await;
            // Or a sandbox that asks without end would never let the host or another have it.
            sleep(TRY_EVERY * 2).await;
            loop {
                match self.slots[0].try_lock() {
                    Ok(()) => return Ok(Locked { vault: self, _turn: turn }),
                    Err(TryLockError::WouldBlock) => sleep(TRY_EVERY).await,
                    Err(TryLockError::Error(error)) => return Err(error),
                }
            }
        };
        timeout(LOCK_WITHIN, wait)
            .await
            .map_err(|_| io::Error::other("another sandbox is still refreshing the login"))?
    }
}

impl Locked<'_> {
    pub fn save(&self, tokens: &mut Tokens) -> io::Result<()> {
        let (slot, text) = tokens.next_write();
        let file = &self.vault.slots[slot];
        file.write_all_at(text.as_bytes(), 0)?;
        file.set_len(text.len() as u64)?;
        file.sync_data()
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let _ = self.vault.slots[0].unlock();
    }
}
