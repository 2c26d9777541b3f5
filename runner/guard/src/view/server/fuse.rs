//! The kernel's requests, each handed to the part that does it.
//!
//! Extended attributes are left unanswered, after which the kernel never asks again: it would before every write.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use fuser::{
    CopyFileRangeFlags, Errno, FallocateFlags, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo,
    InitFlags, KernelConfig, LockOwner, LockType, Mode, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCopyFileRange,
    ReplyCreate, ReplyData, ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyLock, ReplyLseek, ReplyOpen, ReplyStatfs,
    ReplyWrite, Request, RequestId, SecurityContext, SetAttr, Whence, WriteFlags,
};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{OFlags, SeekFrom, Timespec};

use super::attributes::Answer;
use super::locks::{Outcome, Wish};
use super::nodes::{Id, ROOT};
use super::{Files, Server};
use crate::files::journal::Harm;

const LOOK_OUT_FOR: Duration = Duration::from_micros(100);
const LARGEST_WRITE: u32 = 1 << 20;
/// A copy holds the lock, so it is done in pieces.
const LARGEST_COPY: u64 = 16 << 20;
/// Of the replay, which opens nothing.
const NO_HANDLE: FileHandle = FileHandle(0);

thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::default());

/// A guest's processes have no number here.
fn is_replay(request: &Request) -> bool {
    request.pid() == 1
}

/// Looks out for the next request before it sleeps. Waking this thread costs several times what a request does.
fn await_next() {
    let (device, start) = (io::stdin(), Instant::now());
    while start.elapsed() < LOOK_OUT_FOR
        && poll(&mut [PollFd::new(&device, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
    {
        thread::yield_now();
    }
}

/// If no thread can be had, the request's answer is dropped, which fails it.
fn aside(work: impl FnOnce() + Send + 'static) {
    let _ = thread::Builder::new().spawn(work);
}

fn is_early<T>(outcome: &io::Result<T>) -> bool {
    outcome.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::Interrupted)
}

fn flags_of(flags: OpenFlags) -> OFlags {
    OFlags::from_bits_retain(flags.0.cast_unsigned())
}

fn answer_entry(answer: io::Result<Answer>, reply: ReplyEntry) {
    match answer {
        Ok(it) => reply.entry(&it.lifetime, &it.attributes, Generation(0)),
        Err(error) => reply.error(error.into()),
    }
}

fn answer_attributes(answer: io::Result<Answer>, reply: ReplyAttr) {
    match answer {
        Ok(it) => reply.attr(&it.lifetime, &it.attributes),
        Err(error) => reply.error(error.into()),
    }
}

/// A short answer means the end of the file.
fn answer_read(file: &File, offset: u64, size: usize, reply: ReplyData) {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(buffer.len().max(size), 0);
        let mut filled = 0;
        while filled < size {
            match file.read_at(&mut buffer[filled..size], offset + filled as u64) {
                Ok(0) => break,
                Ok(more) => filled += more,
                Err(error) => return reply.error(error.into()),
            }
        }
        reply.data(&buffer[..filled]);
    });
}

impl Server {
    /// Runs `act` under the lock, and answers. If it meets a file that is too fresh, another thread tries it again.
    fn ask<T>(
        &self,
        mut act: impl FnMut(&mut Files) -> io::Result<T> + Send + 'static,
        answer: impl FnOnce(io::Result<T>) + Send + 'static,
    ) {
        let outcome = act(&mut self.files());
        if !is_early(&outcome) {
            answer(outcome);
            return await_next();
        }
        let server = self.clone();
        aside(move || {
            loop {
                thread::sleep(Duration::from_millis(5));
                let outcome = act(&mut server.files());
                if !is_early(&outcome) {
                    return answer(outcome);
                }
            }
        });
    }

    fn make(
        &self,
        request: &Request,
        (parent, name): (INodeNo, &OsStr),
        mode: u32,
        target: &Path,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let answer = match is_replay(request) {
            true => self.files().replay_making(parent.0, name),
            false => self.files().make(parent.0, name, mode, target, owner).map(|made| made.0),
        };
        answer_entry(answer, reply);
        await_next();
    }

    fn remove(&self, request: &Request, parent: INodeNo, name: &OsStr, is_folder: bool, reply: ReplyEmpty) {
        let (name, is_replay) = (name.to_owned(), is_replay(request));
        let act = move |files: &mut Files| {
            if is_replay { files.replay_removal(parent.0, &name) } else { files.remove(parent.0, &name, is_folder) }
        };
        self.ask(act, |outcome| outcome.answer(reply));
    }

    fn readable(&self, id: INodeNo) -> io::Result<Option<Arc<File>>> {
        self.files().readable(id.0)
    }

    fn folder(&self, id: Id) -> io::Result<File> {
        let files = self.files();
        let found = if id == ROOT {
            files.find(ROOT, "0".as_ref())?.ok_or(io::ErrorKind::NotFound)?
        } else {
            files.resolve(id, true)?
        };
        let spot = files.spot(&found.at, found.side);
        if found.stat.is_folder() { spot } else { spot.parent().ok_or(io::ErrorKind::NotFound)? }.open(OFlags::RDONLY)
    }
}

impl Filesystem for Server {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let needed = InitFlags::FUSE_AUTO_INVAL_DATA
            | InitFlags::FUSE_DO_READDIRPLUS
            | InitFlags::FUSE_POSIX_LOCKS
            | InitFlags::FUSE_FLOCK_LOCKS
            | InitFlags::FUSE_ATOMIC_O_TRUNC
            | InitFlags::FUSE_PARALLEL_DIROPS
            | InitFlags::FUSE_CACHE_SYMLINKS
            | InitFlags::FUSE_NO_OPENDIR_SUPPORT;
        config
            .add_capabilities(needed)
            .map_err(|lacking| io::Error::other(format!("the kernel's FUSE lacks {lacking:?}")))?;
        let _ = (config.set_max_write(LARGEST_WRITE), config.set_max_background(256));
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        if self.stop_waiting(request) { Ok(()) } else { Err(Errno::EAGAIN) }
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let look_up = if is_replay(request) { Files::look_up_before } else { Files::look_up };
        let answer = look_up(&mut self.files(), parent.0, name);
        answer_entry(answer, reply);
        await_next();
    }

    fn forget(&self, _: &Request, id: INodeNo, lookups: u64) {
        self.files().forget(id.0, lookups);
    }

    fn getattr(&self, _: &Request, id: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let answer = self.files().attributes(id.0);
        answer_attributes(answer, reply);
        await_next();
    }

    fn setattr(
        &self,
        request: &Request,
        id: INodeNo,
        changes: SetAttr,
        _: Option<FileHandle>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let is_replay = is_replay(request);
        let act = move |files: &mut Files| {
            if is_replay { files.attributes(id.0) } else { files.set_attributes(id.0, &changes) }
        };
        self.ask(act, |answer| answer_attributes(answer, reply));
    }

    fn readlink(&self, _: &Request, id: INodeNo, reply: ReplyData) {
        let target = self.files().read_link(id.0);
        match target {
            Ok(target) => reply.data(&target),
            Err(error) => reply.error(error.into()),
        }
        await_next();
    }

    fn mknod(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        kind: FileType,
        mode: Mode,
        _: Mode,
        _: u32,
        owner: Owner,
        _: &[SecurityContext],
        reply: ReplyEntry,
    ) {
        let format = match kind {
            FileType::NamedPipe => 0o010000,
            FileType::Socket => 0o140000,
            FileType::RegularFile => 0o100000,
            _ => 0o020000,
        };
        self.make(request, (parent, name), format | u32::from(mode.bits()), Path::new(""), owner, reply);
    }

    fn mkdir(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        owner: Owner,
        _: &[SecurityContext],
        reply: ReplyEntry,
    ) {
        self.make(request, (parent, name), 0o040000 | u32::from(mode.bits()), Path::new(""), owner, reply);
    }

    fn symlink(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        owner: Owner,
        _: &[SecurityContext],
        reply: ReplyEntry,
    ) {
        self.make(request, (parent, name), 0o120777, target, owner, reply);
    }

    fn create(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        flags: OpenFlags,
        _: bool,
        owner: Owner,
        _: &[SecurityContext],
        reply: ReplyCreate,
    ) {
        let (mut files, flags) = (self.files(), flags_of(flags));
        let made = files.make(parent.0, name, 0o100000 | u32::from(mode.bits()), Path::new(""), owner);
        let opened =
            made.and_then(|(answer, found, file)| Ok((files.open_new(answer.id(), &found, file, flags)?, answer)));
        drop(files);
        match opened {
            Ok(((handle, flags), it)) => {
                reply.created(&it.lifetime, &it.attributes, Generation(0), FileHandle(handle), flags)
            }
            // The host was first. On this the kernel looks again, and opens that file.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && !flags.contains(OFlags::EXCL) => {
                reply.error(Errno::ESTALE)
            }
            Err(error) => reply.error(error.into()),
        }
        await_next();
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(request, parent, name, false, reply);
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(request, parent, name, true, reply);
    }

    fn rename(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        if !RenameFlags::RENAME_NOREPLACE.contains(flags) {
            return reply.error(Errno::EINVAL);
        }
        let (name, new_name) = (name.to_owned(), new_name.to_owned());
        self.ask(
            move |files| files.rename((parent.0, &name), (new_parent.0, &new_name), flags.is_empty()),
            |it| it.answer(reply),
        );
    }

    fn link(&self, _: &Request, id: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let name = name.to_owned();
        self.ask(move |files| files.link(id.0, parent.0, &name), |answer| answer_entry(answer, reply));
    }

    fn open(&self, request: &Request, id: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        if is_replay(request) {
            return reply.opened(NO_HANDLE, FopenFlags::FOPEN_NOFLUSH);
        }
        let answer = |outcome: io::Result<_>| match outcome {
            Ok((handle, flags)) => reply.opened(FileHandle(handle), flags),
            Err(error) => reply.error(error.into()),
        };
        self.ask(move |files| files.open(id.0, flags_of(flags)), answer);
    }

    fn read(
        &self,
        _: &Request,
        id: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        match self.readable(id) {
            Ok(Some(file)) => answer_read(&file, offset, size as usize, reply),
            Ok(None) => reply.data(&[]),
            Err(error) => reply.error(error.into()),
        }
        await_next();
    }

    fn write(
        &self,
        _: &Request,
        id: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: &[u8],
        how: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let is_mapped = how.contains(WriteFlags::FUSE_WRITE_CACHE);
        let (mut files, mut done) = (self.files(), Ok(0));
        // The kernel takes any answer for a mapped page as whole.
        while let Some(&length) =
            done.as_ref().ok().filter(|length| **length == 0 || (is_mapped && **length < bytes.len()))
        {
            let appends = !is_mapped && flags_of(flags).contains(OFlags::APPEND);
            done = files.write(id.0, offset + length as u64, &bytes[length..], appends).map(|more| length + more);
            if bytes.is_empty() {
                break;
            }
        }
        drop(files);
        match done {
            Ok(length) => reply.written(length as u32),
            Err(error) => reply.error(error.into()),
        }
        await_next();
    }

    fn copy_file_range(
        &self,
        _: &Request,
        from: INodeNo,
        _: FileHandle,
        mut at: u64,
        to: INodeNo,
        _: FileHandle,
        mut offset: u64,
        length: u64,
        _: CopyFileRangeFlags,
        reply: ReplyCopyFileRange,
    ) {
        let copied = self.readable(from).and_then(|source| {
            let Some(source) = source else { return Ok(0) };
            self.files().change_open(to.0, Harm::From(offset), true, |file, _| {
                Ok(rustix::fs::copy_file_range(
                    &source,
                    Some(&mut at),
                    file,
                    Some(&mut offset),
                    length.min(LARGEST_COPY) as usize,
                )?)
            })
        });
        match copied {
            Ok(length) => reply.copied(length as u64),
            Err(error) => reply.error(error.into()),
        }
    }

    fn fallocate(
        &self,
        _: &Request,
        id: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u64,
        mode: FallocateFlags,
        reply: ReplyEmpty,
    ) {
        let mode = rustix::fs::FallocateFlags::from_bits_retain(mode.bits().cast_unsigned());
        let harm = Harm::From(if rustix::fs::FallocateFlags::KEEP_SIZE.contains(mode) { u64::MAX } else { offset });
        let outcome = self
            .files()
            .change_open(id.0, harm, true, |file, _| Ok(rustix::fs::fallocate(file, mode, offset, length)?));
        outcome.answer(reply);
    }

    fn lseek(&self, _: &Request, id: INodeNo, _: FileHandle, offset: u64, whence: Whence, reply: ReplyLseek) {
        let wanted = if whence == Whence::Data { SeekFrom::Data(offset) } else { SeekFrom::Hole(offset) };
        // Under the lock, since saving a file's bytes goes by its position too.
        let mut files = self.files();
        match files.readable(id.0).and_then(|file| Ok(rustix::fs::seek(file.ok_or(rustix::io::Errno::NXIO)?, wanted)?))
        {
            Ok(offset) => reply.offset(offset),
            Err(error) => reply.error(error.into()),
        }
    }

    fn flush(&self, _: &Request, id: INodeNo, _: FileHandle, owner: LockOwner, reply: ReplyEmpty) {
        if let Some(open) = self.files().nodes.get_mut(id.0).ok().and_then(|it| it.open.as_mut()) {
            open.locks.release(|it| it.owner == owner.0 && !it.is_flock);
        }
        reply.ok();
        await_next();
    }

    fn release(
        &self,
        _: &Request,
        id: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let outcome = if handle == NO_HANDLE { Ok(()) } else { self.files().release(id.0, handle.0) };
        outcome.answer(reply);
        await_next();
    }

    fn fsync(&self, _: &Request, id: INodeNo, _: FileHandle, only_data: bool, reply: ReplyEmpty) {
        let (file, sync) = (self.readable(id), if only_data { File::sync_data } else { File::sync_all });
        aside(move || file.and_then(|file| file.map_or(Ok(()), |file| sync(&file))).answer(reply));
    }

    /// The kernel then opens no folder, and keeps its listings.
    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn readdirplus(&self, _: &Request, id: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectoryPlus) {
        let listed = self.files().list(id.0, offset, &mut reply);
        match listed {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(error.into()),
        }
        await_next();
    }

    fn fsyncdir(&self, _: &Request, id: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        let folder = self.folder(id.0);
        aside(move || folder.and_then(|folder| folder.sync_all()).answer(reply));
    }

    fn statfs(&self, _: &Request, id: INodeNo, reply: ReplyStatfs) {
        match self.folder(id.0).or_else(|_| self.folder(ROOT)).and_then(|folder| Ok(rustix::fs::fstatvfs(folder)?)) {
            Ok(it) => reply.statfs(
                it.f_blocks,
                it.f_bfree,
                it.f_bavail,
                it.f_files,
                it.f_ffree,
                it.f_bsize as u32,
                it.f_namemax as u32,
                it.f_frsize as u32,
            ),
            Err(error) => reply.error(error.into()),
        }
    }

    fn getlk(
        &self,
        _: &Request,
        id: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        first: u64,
        last: u64,
        kind: LockType,
        reply: ReplyLock,
    ) {
        let found = self.files().test_lock(Wish {
            id: id.0,
            handle: handle.0,
            owner: owner.0,
            kind,
            range: Some((first, last)),
        });
        match found {
            Ok((kind, first, last)) => reply.locked(first, last, kind, 0),
            Err(error) => reply.error(error.into()),
        }
    }

    fn setlk(
        &self,
        request: &Request,
        id: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        first: u64,
        last: u64,
        kind: LockType,
        _: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        self.lock(
            request.request_id(),
            Wish { id: id.0, handle: handle.0, owner: owner.0, kind, range: Some((first, last)) },
            waits,
            reply,
        );
        await_next();
    }

    fn flock(
        &self,
        request: &Request,
        id: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        kind: LockType,
        _: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        self.lock(
            request.request_id(),
            Wish { id: id.0, handle: handle.0, owner: owner.0, kind, range: None },
            waits,
            reply,
        );
    }
}
