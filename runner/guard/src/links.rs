//! In the agent's home, a link stands for each file that is included by itself. When a program saves by renaming
//! another file over the link, this writes the bytes through and puts the link back.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use hole_compiler::delivery::FOLDER;
use hole_compiler::view::LINKS;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::files::{Kind, Stat};

/// Runs for ever, if there are any.
pub fn keep() -> io::Result<()> {
    let list = fs::read(Path::new(FOLDER).join(LINKS))?;
    let paths: Vec<_> = list.split(|byte| *byte == 0).map(|it| Path::new(OsStr::from_bytes(it))).collect();
    let (watches, mut links) = (inotify::init(CreateFlags::CLOEXEC)?, Vec::new());
    for [link, file] in paths.as_chunks().0 {
        let folder = link.parent().unwrap_or(link);
        links.push((inotify::add_watch(&watches, folder, WatchFlags::CLOSE_WRITE | WatchFlags::MOVED_TO)?, link, file));
    }
    let mut room = [MaybeUninit::uninit(); 4096];
    let mut events = inotify::Reader::new(&watches, &mut room);
    loop {
        let event = events.next()?;
        let name = event.file_name().map(|it| OsStr::from_bytes(it.to_bytes()));
        // With no name, events were lost.
        let named = links.iter().filter(|it| name.is_none() || (it.0, it.1.file_name()) == (event.wd(), name));
        for (_, link, file) in named {
            // If it fails, the agent keeps what it has saved, and its next save tries again.
            let _ = write_through(link, file);
        }
    }
}

fn write_through(link: &Path, file: &Path) -> io::Result<()> {
    let version = |path: &Path| Stat::at(CWD, path.as_os_str()).map(|it| (it.kind(), it.identity(), it.modified));
    let (saved, spare) = (version(link)?, link.with_added_extension("hole-link"));
    if saved.0 != Kind::File {
        return Ok(());
    }
    io::copy(&mut File::open(link)?, &mut File::create(file)?)?;
    let swap = || renameat_with(CWD, &spare, CWD, link, RenameFlags::EXCHANGE);
    symlink(file, &spare)?;
    // A later save has overtaken this one, and has an event of its own.
    let outcome = swap().and_then(|()| if version(&spare).is_ok_and(|it| it == saved) { Ok(()) } else { swap() });
    fs::remove_file(&spare).and(Ok(outcome?))
}
