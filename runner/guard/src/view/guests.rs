//! Brings the view into another container, whose guard sends its name and its mount namespace over a socket.
//!
//! So the two share no processes, and neither waits for the other's start. What is mounted where is never the guest's
//! to say.

use std::fs::{self, File};
use std::io::{IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, anyhow, bail};
use hole_compiler::delivery::{FOLDER, Reply};
use hole_compiler::view::{Guest, VOLUME, View};
use nix::sched::{CloneFlags, setns, unshare};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};

use super::mount::MOUNT;

const ROOM: usize = rustix::cmsg_space!(ScmRights(1));
const ASKS_WITHIN: Duration = Duration::from_secs(10);

fn socket() -> PathBuf {
    Path::new(VOLUME).join("socket")
}

/// In a guest.
pub fn join(name: &str) -> Result<()> {
    let done = Path::new(FOLDER).join("joined");
    if done.exists() {
        return Ok(());
    }
    let (namespace, mut room) = (File::open("/proc/self/ns/mnt")?, [MaybeUninit::uninit(); ROOM]);
    let (line, namespace) =
        (UnixStream::connect(socket()).context("the file view is not served")?, [namespace.as_fd()]);
    let mut rights = SendAncillaryBuffer::new(&mut room);
    rights.push(SendAncillaryMessage::ScmRights(&namespace));
    net::sendmsg(&line, &[IoSlice::new(name.as_bytes())], &mut rights, net::SendFlags::empty())?;
    let reply: Reply = serde_json::from_reader(&line).context("the file view gave no answer")?;
    reply.map_err(|cause| anyhow!("cannot mount the file view: {cause}"))?;
    // This process is still in the folder beneath.
    env::set_current_dir(env::current_dir()?)?;
    Ok(fs::write(done, "")?)
}

/// The thread that it starts is the last with the right to mount, and ends when the last guest has come.
pub fn listen(mut view: View) -> Result<()> {
    let _ = fs::remove_file(socket());
    let listener = UnixListener::bind(socket())?;
    // Under Podman, root in a guest is another user.
    fs::set_permissions(socket(), std::os::unix::fs::PermissionsExt::from_mode(0o666))?;
    thread::spawn(move || {
        while let Some((mut line, _)) = (!view.guests.is_empty()).then(|| listener.accept().ok()).flatten() {
            let reply: Reply = welcome(&line, &mut view).map_err(|error| format!("{error:#}"));
            let _ = line.write_all(&serde_json::to_vec(&reply).unwrap_or_default());
        }
    });
    Ok(())
}

fn welcome(line: &UnixStream, view: &mut View) -> Result<()> {
    line.set_read_timeout(Some(ASKS_WITHIN))?;
    let (mut name, mut room) = ([0; 64], [MaybeUninit::uninit(); ROOM]);
    let mut rights = RecvAncillaryBuffer::new(&mut room);
    let length =
        net::recvmsg(line, &mut [IoSliceMut::new(&mut name)], &mut rights, net::RecvFlags::CMSG_CLOEXEC)?.bytes;
    let Some(RecvAncillaryMessage::ScmRights(mut sent)) = rights.drain().next() else { bail!("no namespace was sent") };
    let (namespace, name) = (sent.next().context("no namespace was sent")?, str::from_utf8(&name[..length])?);
    let guest = if view.run.is_some() { view.guests.remove(name) } else { view.guests.get(name).cloned() };
    let guest = guest.context("it is not for this container")?;
    // A thread cannot come back from another namespace.
    thread::scope(|scope| scope.spawn(|| attach(view, &guest, &namespace)).join()).map_err(|_| anyhow!("it failed"))?
}

fn attach(view: &View, Guest { shares, kept }: &Guest, namespace: &OwnedFd) -> Result<()> {
    let clone = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let mut mounts = Vec::new();
    for (number, share) in view.shares.iter().enumerate().filter(|(number, _)| shares.contains(number)) {
        let tree = open_tree(CWD, format!("{MOUNT}/{number}"), clone);
        mounts.push((tree.with_context(|| format!("cannot open {}", share.host.display()))?, &share.target));
    }
    unshare(CloneFlags::CLONE_FS)?;
    setns(namespace, CloneFlags::CLONE_NEWNS)?;
    let place = |path: &Path, resolve| openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve);
    let whole = clone | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_EMPTY_PATH;
    let kept = kept
        .iter()
        .filter_map(|path| Some((open_tree(place(path, ResolveFlags::NO_SYMLINKS).ok()?, "", whole).ok()?, path)));
    let kept: Vec<_> = kept.collect();

    let put = |tree: &OwnedFd, target: &Path| -> Result<()> {
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        Ok(move_mount(tree, "", place(target, ResolveFlags::NO_MAGICLINKS)?, "", flags)?)
    };
    for (tree, target) in &mounts {
        make_mount_point(tree, target)
            .and_then(|()| put(tree, target))
            .with_context(|| format!("at {}", target.display()))?;
    }
    kept.iter()
        .try_for_each(|(tree, target)| put(tree, target).with_context(|| format!("{} is missing", target.display())))
}

fn make_mount_point(tree: &OwnedFd, target: &Path) -> Result<()> {
    let is_folder = crate::files::Stat::of(tree)?.is_folder();
    fs::create_dir_all(if is_folder { target } else { target.parent().unwrap_or(target) })?;
    if !target.exists() {
        File::create(target)?;
    }
    Ok(())
}
