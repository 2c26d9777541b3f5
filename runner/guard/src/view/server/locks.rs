//! Passes locks on to the host's files. Each owner in the sandbox has a descriptor of its own, which holds its locks.
//!
//! SQLite in WAL mode shares memory by mapping a file, and the host's mapping is not the sandbox's. So while anyone in
//! the sandbox has a lock on that file, the view holds all of it against the host, and the other way round.

use std::fs::File;
use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fuser::{LockType, ReplyEmpty, RequestId};
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use rustix::fs::{FlockOperation, MemfdFlags, flock, memfd_create};
use rustix::io::Errno;

use super::nodes::Id;
use super::open::{Handle, Holder, path_of};
use super::{Files, Server};
use crate::files::{SECOND, Stat};

/// The host says nothing when it lets go.
const RETRY_EVERY: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
pub struct Wish {
    pub id: Id,
    pub handle: Handle,
    pub owner: u64,
    pub kind: LockType,
    /// The first and the last byte. `None` for `flock`.
    pub range: Option<(u64, u64)>,
}

#[derive(Default)]
pub struct Waiters {
    list: Mutex<Vec<(RequestId, Wish, ReplyEmpty)>>,
    wake: Condvar,
}

fn region(kind: LockType, (first, last): (u64, u64)) -> libc::flock {
    let kind = match kind {
        LockType::Read => libc::F_RDLCK,
        LockType::Write => libc::F_WRLCK,
        LockType::Unlock => libc::F_UNLCK,
    };
    let length = if last >= i64::MAX as u64 { 0 } else { last - first + 1 };
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: first as _, l_len: length as _, l_pid: 0 }
}

impl Files {
    fn holder(&mut self, Wish { id, handle, owner, range, .. }: Wish) -> io::Result<&File> {
        let node = self.nodes.get_mut(id)?;
        let (parent, name, is_flock) = (node.name.0, node.name.1.to_string_lossy().into_owned(), range.is_none());
        let database = name.strip_suffix("-shm").filter(|_| !is_flock);
        let open = node.open.as_mut().ok_or(Errno::BADF)?;
        let (locks, mut is_first) = (&mut open.locks, false);
        if !locks.holders.iter().any(|it| (it.owner, it.is_flock) == (owner, is_flock)) {
            // Its owner may come back through a descriptor that can write.
            let again = |file: &File| {
                let open = |writes| File::options().read(true).write(writes).open(path_of(file));
                if is_flock { open(false) } else { open(true).or_else(|_| open(false)) }
            };
            let file = match open.file.as_deref() {
                Some(real) if database.is_none() => again(real)?,
                real => {
                    if locks.stand_in.is_none() {
                        let own = File::from(memfd_create("locks", MemfdFlags::CLOEXEC)?);
                        let whole = again(real.unwrap_or(&own))?;
                        real.map_or(Ok(0), |_| {
                            fcntl(&whole, FcntlArg::F_OFD_SETLK(&region(LockType::Write, (0, u64::MAX))))
                        })?;
                        (locks.stand_in, is_first) = (Some((whole, own)), true);
                    }
                    again(&locks.stand_in.as_ref().ok_or(Errno::BADF)?.1)?
                }
            };
            locks.holders.push(Holder { owner, handle, is_flock, file });
        }
        for name in database
            .filter(|_| is_first)
            .into_iter()
            .flat_map(|it| ["", "-wal", "-shm"].map(|end| format!("{it}{end}")))
        {
            self.nodes.child(parent, name.as_ref()).into_iter().for_each(|id| self.doubt(id));
        }
        let holders = self.nodes.get(id)?.open.iter().flat_map(|it| &it.locks.holders);
        Ok(holders
            .filter(|it| (it.owner, it.is_flock) == (owner, is_flock))
            .map(|it| &it.file)
            .next()
            .ok_or(Errno::BADF)?)
    }

    /// Fails with EAGAIN if another has it.
    pub fn lock(&mut self, wish: Wish) -> io::Result<()> {
        let file = self.holder(wish)?;
        match (wish.range, wish.kind) {
            (Some(range), kind) => drop(fcntl(file, FcntlArg::F_OFD_SETLK(&region(kind, range)))?),
            (None, LockType::Read) => flock(file, FlockOperation::NonBlockingLockShared)?,
            (None, LockType::Write) => flock(file, FlockOperation::NonBlockingLockExclusive)?,
            (None, LockType::Unlock) => flock(file, FlockOperation::Unlock)?,
        }
        if wish.kind != LockType::Unlock
            && self.nodes.get(wish.id)?.open.as_ref().is_some_and(|it| it.locks.stand_in.is_none())
        {
            self.doubt(wish.id);
        }
        Ok(())
    }

    /// Whoever had the lock may have written, and within one tick of the clock that leaves no trace.
    fn doubt(&mut self, id: Id) {
        let is_recent = self.open_stat(id).is_some_and(|it| Stat::now() - it.changed < SECOND);
        self.nodes.get_mut(id).into_iter().for_each(|node| node.is_doubted |= is_recent);
        self.expire_attributes(id);
    }

    /// The lock that is in the way, if any.
    pub fn test_lock(&mut self, wish: Wish) -> io::Result<(LockType, u64, u64)> {
        let mut asked = region(wish.kind, wish.range.unwrap_or_default());
        match self.holder(wish) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                return Ok((LockType::Write, 0, i64::MAX as u64));
            }
            file => fcntl(file?, FcntlArg::F_OFD_GETLK(&mut asked))?,
        };
        let kind = match i32::from(asked.l_type) {
            libc::F_RDLCK => LockType::Read,
            libc::F_WRLCK => LockType::Write,
            _ => LockType::Unlock,
        };
        Ok((
            kind,
            asked.l_start as u64,
            if asked.l_len == 0 { i64::MAX } else { asked.l_start + asked.l_len - 1 } as u64,
        ))
    }
}

impl Server {
    fn waiters(&self) -> MutexGuard<'_, Vec<(RequestId, Wish, ReplyEmpty)>> {
        self.0.waiters.list.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn lock(&self, request: RequestId, wish: Wish, waits: bool, reply: ReplyEmpty) {
        let is_taken =
            |outcome: &io::Result<()>| outcome.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock);
        let outcome = self.files().lock(wish);
        if is_taken(&outcome) && waits {
            self.waiters().push((request, wish, reply));
        } else {
            outcome.answer(reply);
        }
        self.0.waiters.wake.notify_one();
    }

    /// `false` if that request does not wait for a lock.
    pub fn stop_waiting(&self, request: RequestId) -> bool {
        let mut waiters = self.waiters();
        let found = waiters.iter().position(|it| it.0 == request);
        found.map(|at| waiters.remove(at).2.error(fuser::Errno::EINTR)).is_some()
    }

    pub fn retry_locks(&self) {
        let mut waiters = self.waiters();
        loop {
            for (request, wish, reply) in std::mem::take(&mut *waiters) {
                match self.files().lock(wish) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => waiters.push((request, wish, reply)),
                    outcome => outcome.answer(reply),
                }
            }
            let patience = if waiters.is_empty() { Duration::from_secs(3600) } else { RETRY_EVERY };
            waiters = self.0.waiters.wake.wait_timeout(waiters, patience).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

pub trait Outcome {
    fn answer(self, reply: ReplyEmpty);
}

impl Outcome for io::Result<()> {
    fn answer(self, reply: ReplyEmpty) {
        match self {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(error.into()),
        }
    }
}
