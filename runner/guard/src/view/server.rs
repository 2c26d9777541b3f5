//! Answers the kernel's requests. One lock covers all that is known, so no path changes between its verdict and its use.
//!
//! One thread takes all requests, and hands those that have to wait to another.
//!
//! A node is only a name in a folder. Each operation looks up again what is there, and asks the compiler's rules.

mod address;
mod attributes;
mod contents;
mod entries;
mod find;
mod fresh;
mod fuse;
mod held;
mod listing;
mod locks;
mod nodes;
mod open;
mod owners;
mod rename;
mod rename_folder;
mod watch;

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{panic, process, thread};

use anyhow::{Context, Result};
use fuser::{Config, INodeNo, Notifier, Session, SessionACL};
use hole_compiler::delivery::Reply;
use hole_compiler::view::{Mark, Rules, SHARES, STORE, View};
use rustix::process::{Resource, getrlimit, setrlimit};

use super::mount::scratch;
use crate::files::journal::Journal;
use crate::files::{Spot, Store, Tree};
use listing::Listings;
use locks::Waiters;
use nodes::{Id, Nodes};
use owners::Owners;
use watch::Watches;

struct Files {
    view: View,
    rules: Rules,
    shares: Tree,
    scratch: Tree,
    store: Store,
    journal: Journal,
    nodes: Nodes,
    listings: Listings,
    owners: Owners,
    watches: Watches,
    /// The host's hidden folders whose stand-in the agent has removed.
    emptied: HashSet<PathBuf>,
    /// What is hidden under any name, by its identity.
    linked: RefCell<HashSet<(u64, u64, i128)>>,
    /// The last one given out.
    handles: open::Handle,
    kernel: Option<Notifier>,
}

#[derive(Clone)]
struct Server(Arc<Shared>);

struct Shared {
    files: Mutex<Files>,
    waiters: Waiters,
}

impl Server {
    fn files(&self) -> MutexGuard<'_, Files> {
        self.0.files.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Its stdin is the FUSE device, and its stdout the line to the first process.
pub fn serve() -> Result<()> {
    super::keep_only_a_users_rights()?;
    // What is known may be half changed then.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |it| {
        report(it);
        process::abort()
    }));
    let mut line = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut view = String::new();
    BufReader::new(&line).read_line(&mut view)?;
    let started = start(serde_json::from_str(&view)?);
    let reply: Reply = started.as_ref().map(drop).map_err(|error| format!("{error:#}"));
    line.write_all((serde_json::to_string(&reply)? + "\n").as_bytes())?;
    let (server, session) = started?;
    let waiting = server.clone();
    thread::spawn(move || waiting.retry_locks());
    thread::spawn(move || server.follow_host(&line).unwrap_or_else(|error| panic!("cannot follow the host: {error}")));
    Ok(session.run()?)
}

fn start(view: View) -> Result<(Server, Session<Server>)> {
    rustix::process::umask(rustix::fs::Mode::empty());
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, rustix::process::Rlimit { current: limit.maximum, ..limit })?;
    let server = Server(Arc::new(Shared { files: Files::new(view)?.into(), waiters: Waiters::default() }));
    let session = Session::from_fd(
        server.clone(),
        io::stdin().as_fd().try_clone_to_owned()?,
        SessionACL::All,
        Config::default(),
    )?;
    server.files().kernel = Some(session.notifier());
    Ok((server, session))
}

impl Files {
    fn new(view: View) -> Result<Self> {
        let folder = if view.run.is_some() { STORE.into() } else { scratch() };
        let store = Store::open(&folder, &view.project).context("cannot open the project's held changes")?;
        let (id, room) =
            view.run.as_ref().map_or((format!("{:x}", crate::files::Stat::now()), 0), |it| (it.id.clone(), it.limit));
        let mut files = Self {
            rules: Rules::new(&view.policy)?,
            shares: Tree::open(SHARES)?,
            scratch: Tree::open(scratch())?,
            journal: Journal::create(&store, &id, room).context("cannot begin the record for `hole undo`")?,
            nodes: Nodes::new(),
            listings: Listings::default(),
            owners: Owners::open(&scratch().join("owners"))?,
            watches: Watches::new(),
            emptied: HashSet::new(),
            linked: RefCell::default(),
            handles: 0,
            kernel: None,
            store,
            view,
        };
        files.make_way_for_grafts();
        let linked = files.view.policy.marks.iter().filter(|it| it.mark == Mark::Linked);
        for spot in Vec::from_iter(linked.filter_map(|it| files.on_host(&it.path))) {
            files.watches.add_pinned(&spot);
            files.pin(&spot);
        }
        Ok(files)
    }

    /// What is there now stays hidden, whatever name the host gives it.
    fn pin(&self, spot: &Spot) {
        // Without a time of birth, a later file could have the same identity.
        let stat = spot.stat().ok().flatten().filter(|it| it.born != 0 || (it.links > 1 && !it.is_folder()));
        self.linked.borrow_mut().extend(stat.map(|it| it.identity()));
    }

    /// The folders above a share that lies in another, as an engine would make them.
    fn make_way_for_grafts(&mut self) {
        for inner in &self.view.shares {
            let outer = self.view.shares.iter().enumerate().filter(|(_, it)| it.target != inner.target);
            let below =
                outer.filter_map(|(number, it)| Some((number, it, inner.target.strip_prefix(&it.target).ok()?)));
            if let Some((number, _, path)) = below.max_by_key(|(_, it, _)| &it.target).filter(|(_, it, _)| it.writable)
            {
                let _ = self.shares.spot(Path::new(&number.to_string()).join(path)).make_parents(0o755);
            }
        }
    }

    /// Has the kernel ask again for a node's attributes. It takes no lock there that a request could hold.
    fn expire_attributes(&self, id: Id) {
        let _ = self.kernel.as_ref().map(|kernel| kernel.inval_inode(INodeNo(id), -1, 0));
    }
}
