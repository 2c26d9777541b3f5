//! In the agent's home, a link stands for each file that is included by itself. When a program saves by putting
//! another file in the link's place, this writes the bytes through and puts the link back.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::Path;

use hole_compiler::delivery::FOLDER;
use hole_compiler::view::LINKS;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::files::{Kind, Stat};

struct Link<'a> {
    path: &'a Path,
    file: &'a Path,
    folder_watch: i32,
    /// The last file that was saved there, which its program may still be writing, and its watch.
    saved: Option<(File, i32)>,
}

/// Runs for ever, if there are any.
pub fn keep() -> io::Result<()> {
    let list = fs::read(Path::new(FOLDER).join(LINKS))?;
    let paths: Vec<_> = list.split(|byte| *byte == 0).map(|it| Path::new(OsStr::from_bytes(it))).collect();
    let (watches, mut links) = (inotify::init(CreateFlags::CLOEXEC)?, Vec::new());
    for [path, file] in paths.as_chunks().0 {
        let kinds = WatchFlags::CLOSE_WRITE | WatchFlags::MOVED_TO | WatchFlags::CREATE;
        let folder_watch = inotify::add_watch(&watches, path.parent().unwrap_or(path), kinds)?;
        links.push(Link { path, file, folder_watch, saved: None });
    }
    let mut room = [MaybeUninit::uninit(); 4096];
    let mut events = inotify::Reader::new(&watches, &mut room);
    loop {
        let event = events.next()?;
        let name = event.file_name().map(|it| OsStr::from_bytes(it.to_bytes()));
        let has_lost_some = event.events().contains(inotify::ReadFlags::QUEUE_OVERFLOW);
        for link in &mut links {
            // If one fails, the agent keeps what it has saved, and its next save tries again.
            let _ = match (name.filter(|_| event.wd() == link.folder_watch), &link.saved) {
                (Some(name), _) if Some(name) != link.path.file_name() => link.make_backup(name),
                (Some(_), _) if !event.events().contains(inotify::ReadFlags::CREATE) => link.put_back(&watches),
                (None, Some((saved, watch))) if *watch == event.wd() => link.write_through(saved),
                _ if has_lost_some => link.put_back(&watches),
                _ => Ok(()),
            };
        }
    }
}

impl Link<'_> {
    /// `mv` and `cp -a` back up only the link, which would then follow the new bytes.
    fn make_backup(&self, name: &OsStr) -> io::Result<()> {
        let (backup, copy) = (self.path.with_file_name(name), self.path.with_added_extension("hole-copy"));
        if backup.read_link()? != self.file || backup.extension().is_some_and(|it| it == "hole-link") {
            return Ok(());
        }
        let about = self.file.metadata()?;
        fs::copy(self.file, &copy)?;
        chown(&copy, Some(about.uid()), Some(about.gid()))?;
        let swap = || renameat_with(CWD, &copy, CWD, &backup, RenameFlags::EXCHANGE);
        // It may have been moved on, or replaced, just now.
        let outcome = swap().and_then(|()| if copy.is_symlink() { Ok(()) } else { swap() });
        fs::remove_file(&copy).and(Ok(outcome?))
    }

    fn put_back(&mut self, watches: &OwnedFd) -> io::Result<()> {
        let version = |path: &Path| Stat::at(CWD, path.as_os_str()).map(|it| (it.kind(), it.identity()));
        let (saved, spare) = (version(self.path)?, self.path.with_added_extension("hole-link"));
        if saved.0 != Kind::File {
            return Ok(());
        }
        if let Some((_, watch)) = self.saved.take() {
            inotify::remove_watch(watches, watch)?;
        }
        let (file, watch) = (File::open(self.path)?, inotify::add_watch(watches, self.path, WatchFlags::MODIFY)?);
        self.write_through(&file)?;
        self.saved = Some((file, watch));
        let swap = || renameat_with(CWD, &spare, CWD, self.path, RenameFlags::EXCHANGE);
        symlink(self.file, &spare)?;
        // A later save has overtaken this one, and has an event of its own.
        let outcome = swap().and_then(|()| if version(&spare).is_ok_and(|it| it == saved) { Ok(()) } else { swap() });
        fs::remove_file(&spare).and(Ok(outcome?))
    }

    /// It is never empty in between.
    fn write_through(&self, mut saved: &File) -> io::Result<()> {
        let mut file = File::options().write(true).create(true).truncate(false).open(self.file)?;
        saved.rewind()?;
        let length = io::copy(&mut saved, &mut file)?;
        file.set_len(length)
    }
}
