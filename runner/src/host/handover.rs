//! Hands sockets to another of hole's processes, each with a name.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Result, ensure};
use itertools::Itertools;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};

const ROOM: usize = rustix::cmsg_space!(ScmRights(16));

/// They arrive together, also if this process dies first. A name has no space in it.
pub fn send<'a>(to: &UnixStream, named: impl Iterator<Item = (&'a str, &'a UnixStream)>) -> Result<()> {
    let (names, sockets): (Vec<_>, Vec<_>) = named.map(|(name, socket)| (name, socket.as_fd())).unzip();
    let mut room = [MaybeUninit::uninit(); ROOM];
    let mut rights = SendAncillaryBuffer::new(&mut room);
    ensure!(rights.push(SendAncillaryMessage::ScmRights(&sockets)), "there are too many sockets to hand over");
    net::sendmsg(to, &[IoSlice::new(names.join(" ").as_bytes())], &mut rights, net::SendFlags::empty())?;
    Ok(())
}

/// Those of one `send`. `None` once the other process has left.
pub fn receive(from: &UnixStream) -> io::Result<Option<Vec<(String, UnixStream)>>> {
    let (mut names, mut room) = ([0; 1024], [MaybeUninit::uninit(); ROOM]);
    let mut rights = RecvAncillaryBuffer::new(&mut room);
    let length = net::recvmsg(from, &mut [IoSliceMut::new(&mut names)], &mut rights, net::RecvFlags::empty())?.bytes;
    let Some(RecvAncillaryMessage::ScmRights(sockets)) = rights.drain().next() else { return Ok(None) };
    let own = |(name, socket): (&str, OwnedFd)| {
        fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        Ok((name.to_owned(), socket.into()))
    };
    String::from_utf8_lossy(&names[..length]).split(' ').zip(sockets).map(own).try_collect().map(Some)
}
