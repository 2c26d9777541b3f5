//! Tells what is written to a folder's two files, from a position on, so that a reader can come and go.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process;

use anyhow::Result;
use hole_compiler::pod::{self, Frame, HEARTBEAT_SECONDS, Position};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::files::rotated;

/// A link there to the exit code says that nothing more is written.
pub const END: &str = "end";
const CHUNK: usize = 64 << 10;

pub fn end_with_input() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    process::exit(0)
}

/// `names` has the older file first. With `once`, nobody writes any more.
pub fn tell(folder: &Path, names: [&str; 2], mut position: Position, once: bool) -> Result<()> {
    let mut output = io::stdout().lock();
    let mut send = |frame: Frame| output.write_all(pod::line(&frame).as_bytes());
    // Without a watch, of which a busy node may have none left, it looks often.
    let changes = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
        .and_then(|it| inotify::add_watch(&it, folder, WatchFlags::MODIFY | WatchFlags::CREATE).map(|_| it))
        .ok();
    let pause = match changes {
        Some(_) => Timespec { tv_sec: HEARTBEAT_SECONDS.try_into()?, tv_nsec: 0 },
        None => Timespec { tv_sec: 0, tv_nsec: 100_000_000 },
    };
    loop {
        let end = end_of(folder).or((once || !folder.exists()).then(|| cut_short(&folder.join(names[1]))));
        read_on(folder, names, &mut position, &mut send)?;
        if let Some(end) = end {
            return Ok(send(end)?);
        }
        send(Frame::Current)?;
        let mut watched: Vec<_> = changes.iter().map(|it| PollFd::new(it, PollFlags::IN)).collect();
        let _ = poll(&mut watched, Some(&pause));
        changes.iter().for_each(|it| while rustix::io::read(it, &mut [0; 4096]).is_ok() {});
    }
}

fn read_on(
    folder: &Path,
    names: [&str; 2],
    position: &mut Position,
    send: &mut impl FnMut(Frame) -> io::Result<()>,
) -> Result<()> {
    let mut chunk = vec![0; CHUNK];
    for (mut file, start) in rotated::unread(folder, names, *position)? {
        *position = start;
        while let length @ 1.. = file.read(&mut chunk)? {
            position.offset += length as u64;
            send(Frame::Bytes { bytes: chunk[..length].to_vec(), after: *position })?;
        }
    }
    Ok(())
}

fn end_of(folder: &Path) -> Option<Frame> {
    let code = fs::read_link(folder.join(END)).ok()?.to_str().and_then(|code| code.parse().ok());
    Some(Frame::End { code, milliseconds_ago: age(&folder.join(END)) })
}

/// Its last output is all that tells when.
fn cut_short(file: &Path) -> Frame {
    Frame::End { code: None, milliseconds_ago: age(file) }
}

fn age(path: &Path) -> u64 {
    let written = path.symlink_metadata().and_then(|it| it.modified()).ok();
    written.and_then(|then| then.elapsed().ok()?.as_millis().try_into().ok()).unwrap_or_default()
}
