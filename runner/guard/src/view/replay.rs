//! Does again, through the mount, what the host has done. The server answers without doing anything.
//!
//! That ends what the kernel has cached, and is the only way to wake a program that watches a FUSE folder. It is
//! another process's job, since a server that waits for its own mount cannot even be killed.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use hole_compiler::spelling;
use rustix::fs::{OFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, futimens};
use serde::{Deserialize, Serialize};

use super::mount::MOUNT;
use crate::files::{Kind, Spot, Tree};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// With the mode of what it is, or was.
    Made(u32),
    Removed(u32),
    Written {
        is_closed: bool,
    },
}

#[derive(Serialize, Deserialize)]
struct Order(#[serde(with = "spelling::path")] PathBuf, Event);

/// In the server. It returns when that is done. `path` starts at the mount.
pub fn order(mut line: &UnixStream, path: PathBuf, event: Event) -> io::Result<()> {
    line.write_all((serde_json::to_string(&Order(path, event))? + "\n").as_bytes())?;
    line.read_exact(&mut [0])
}

pub fn carry_out(mut line: BufReader<UnixStream>) -> io::Result<()> {
    let (mount, mut order) = (Tree::open(MOUNT)?, String::new());
    while line.read_line(&mut order)? > 0 {
        let Order(path, event) = serde_json::from_str(&std::mem::take(&mut order))?;
        // It fails where something else has happened since, and that has an order of its own.
        let _ = replay(&mount.spot(path), event);
        line.get_mut().write_all(&[0])?;
    }
    Ok(())
}

fn replay(spot: &Spot, event: Event) -> io::Result<()> {
    match event {
        Event::Removed(mode) => spot.remove(Kind::of(mode)),
        Event::Made(mode) => match Kind::of(mode) {
            Kind::Folder => spot.make_folder(mode),
            Kind::Link => spot.make_link(".".as_ref()),
            Kind::File | Kind::Other => spot.make_special(mode),
        },
        Event::Written { is_closed } => {
            // A program that runs cannot be opened for writing.
            let file = spot
                .open(if is_closed { OFlags::WRONLY } else { OFlags::RDONLY })
                .or_else(|_| spot.open(OFlags::RDONLY))?;
            let [last_access, last_modification] =
                [UTIME_OMIT, UTIME_NOW].map(|tv_nsec| Timespec { tv_sec: 0, tv_nsec });
            Ok(futimens(file, &Timestamps { last_access, last_modification })?)
        }
    }
}
