//! Joins two sockets in the kernel, so that no byte is copied here.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;

use crate::mutex::locked;
use nix::fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, splice};
use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::TcpStream;

const PIPE_BYTES: usize = 256 << 10;
const MOST_SPARE: usize = 8;

/// Empty pipes. A connection has one only while it has bytes on their way.
static SPARE: Mutex<Vec<Pipe>> = Mutex::new(Vec::new());

struct Pipe {
    exit: OwnedFd,
    entrance: OwnedFd,
}

impl Pipe {
    fn take() -> io::Result<Self> {
        if let Some(pipe) = locked(&SPARE).pop() {
            return Ok(pipe);
        }
        let (exit, entrance) = nix::unistd::pipe2(OFlag::O_NONBLOCK | OFlag::O_CLOEXEC)?;
        // Past the system's limit for one user it stays small, which is only slower.
        let _ = fcntl(&exit, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32));
        Ok(Self { exit, entrance })
    }

    fn give_back(self) {
        let mut spare = locked(&SPARE);
        if spare.len() < MOST_SPARE {
            spare.push(self);
        }
    }
}

pub async fn join(one: &TcpStream, other: &TcpStream) -> io::Result<()> {
    tokio::try_join!(pour(one, other), pour(other, one)).map(drop)
}

async fn pour(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    loop {
        let fill = || {
            let pipe = Pipe::take()?;
            match shift(from, &pipe.entrance, PIPE_BYTES) {
                Ok(length) => Ok((pipe, length)),
                Err(error) => {
                    pipe.give_back();
                    Err(error)
                }
            }
        };
        let (pipe, mut left) = from.async_io(Interest::READABLE, fill).await?;
        if left == 0 {
            pipe.give_back();
            // The other side may have gone, and still have left something to read.
            let _ = SockRef::from(to).shutdown(std::net::Shutdown::Write);
            return Ok(());
        }
        while left > 0 {
            left -= to.async_io(Interest::WRITABLE, || shift(&pipe.exit, to, left)).await?;
        }
        pipe.give_back();
    }
}

fn shift(from: impl AsFd, to: impl AsFd, length: usize) -> io::Result<usize> {
    Ok(splice(from, None, to, None, length, SpliceFFlags::SPLICE_F_NONBLOCK | SpliceFFlags::SPLICE_F_MOVE)?)
}
