//! A path below an open folder. Nothing that is done to it follows a link, at any of its names.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::stat::{FchmodatFlags, fchmodat};
use rustix::fs::{self, AtFlags, Mode, OFlags, RawMode, Timespec, Timestamps};
use rustix::io::Errno;

use super::stat::{Kind, SECOND, Stat};

#[derive(Clone)]
pub struct Tree(Arc<OwnedFd>);

#[derive(Clone)]
pub struct Spot {
    tree: Tree,
    pub path: PathBuf,
    /// Its name in the journal. Without one, its old bytes are not saved.
    pub key: Option<PathBuf>,
}

#[cfg(target_os = "linux")]
const ONLY_THE_WAY: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const ONLY_THE_WAY: OFlags = OFlags::RDONLY;

impl Tree {
    pub fn open(folder: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self(fs::open(folder.as_ref(), ONLY_THE_WAY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?.into()))
    }

    pub fn spot(&self, path: impl Into<PathBuf>) -> Spot {
        Spot { tree: self.clone(), path: path.into(), key: None }
    }

    fn open_below(&self, path: &Path, flags: OFlags, mode: u32) -> io::Result<OwnedFd> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let (flags, mode) = (flags | OFlags::CLOEXEC, Mode::from_raw_mode(mode as RawMode));
        #[cfg(target_os = "linux")]
        return Ok(fs::openat2(&self.0, path, flags, mode, fs::ResolveFlags::BENEATH | fs::ResolveFlags::NO_SYMLINKS)?);
        #[cfg(not(target_os = "linux"))]
        Ok(fs::openat(&self.0, path, flags | OFlags::NOFOLLOW_ANY, mode)?)
    }
}

/// `None` where the path leads nowhere: a name is missing, or one above the last is no folder.
pub fn present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

impl Spot {
    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        let key = self.key.as_ref().map(|key| key.join(&name));
        Self { tree: self.tree.clone(), path: self.path.join(name), key }
    }

    pub fn parent(&self) -> Option<Self> {
        let key = self.key.as_ref().and_then(|key| key.parent().map(Path::to_owned));
        Some(Self { tree: self.tree.clone(), path: self.path.parent()?.to_owned(), key })
    }

    /// The folder that holds it, and its name there.
    pub fn split(&self) -> io::Result<(OwnedFd, &OsStr)> {
        let (folder, name) = self.path.parent().zip(self.path.file_name()).ok_or(Errno::INVAL)?;
        Ok((self.tree.open_below(folder, ONLY_THE_WAY | OFlags::DIRECTORY, 0)?, name))
    }

    /// A folder, for asking about the names in it.
    pub fn enter(&self) -> io::Result<OwnedFd> {
        self.tree.open_below(&self.path, ONLY_THE_WAY | OFlags::DIRECTORY, 0)
    }

    pub fn stat(&self) -> io::Result<Option<Stat>> {
        #[cfg(target_os = "linux")]
        return present(self.tree.open_below(&self.path, OFlags::PATH | OFlags::NOFOLLOW, 0).and_then(Stat::of));
        #[cfg(not(target_os = "linux"))]
        present(self.split().and_then(|(folder, name)| Stat::at(folder, name)))
    }

    /// It never waits, as the opening of a pipe would.
    pub fn open(&self, flags: OFlags) -> io::Result<File> {
        let open = || self.tree.open_below(&self.path, flags | OFlags::NONBLOCK | OFlags::NOCTTY, 0);
        match open() {
            // An owner may change the mode, so it does not bind them.
            Err(refusal) if Errno::from_io_error(&refusal) == Some(Errno::ACCESS) => {
                let Some(stat) = self.stat()? else { return Err(refusal) };
                self.set_mode(stat.permissions() | 0o600).map_err(|_| refusal)?;
                let file = open();
                self.set_mode(stat.permissions()).and(file)
            }
            other => other,
        }
        .map(File::from)
    }

    /// A new file.
    pub fn create(&self, mode: u32) -> io::Result<File> {
        Ok(self.tree.open_below(&self.path, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, mode)?.into())
    }

    /// A regular file's bytes, unless they are more than `limit`.
    pub fn read(&self, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let (file, mut bytes) = (self.open(OFlags::RDONLY)?, Vec::new());
        let is_small = Stat::of(&file).map(|it| it.kind() == Kind::File && it.size <= limit)?;
        is_small.then(|| file.take(limit).read_to_end(&mut bytes).map(|_| bytes)).transpose()
    }

    pub fn read_link(&self) -> io::Result<PathBuf> {
        let (folder, name) = self.split()?;
        Ok(OsString::from_vec(fs::readlinkat(folder, name, Vec::new())?.into_bytes()).into())
    }

    /// Empty if it is no folder.
    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let Some(folder) = present(self.open(OFlags::RDONLY | OFlags::DIRECTORY))? else { return Ok(Vec::new()) };
        let names = fs::Dir::new(folder)?.map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()));
        names.filter(|name| !matches!(name, Ok(name) if name == "." || name == "..")).collect()
    }

    /// All below it, each folder before what it holds, by their paths from it.
    pub fn walk(&self) -> io::Result<Vec<(PathBuf, Stat)>> {
        let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for path in self.join(&folder).names()?.into_iter().map(|name| folder.join(name)) {
                let Some(stat) = self.join(&path).stat()? else { continue };
                folders.extend(stat.is_folder().then(|| path.clone()));
                found.push((path, stat));
            }
        }
        Ok(found)
    }

    pub fn make_folder(&self, mode: u32) -> io::Result<()> {
        let (folder, name) = self.split()?;
        Ok(fs::mkdirat(folder, name, Mode::from_raw_mode(mode as RawMode))?)
    }

    /// Makes the folders above it that are missing.
    pub fn make_parents(&self, mode: u32) -> io::Result<()> {
        let Some(parent) = self.parent().filter(|it| it.path.file_name().is_some()) else { return Ok(()) };
        if parent.stat()?.is_some() {
            return Ok(());
        }
        parent.make_parents(mode)?;
        parent
            .make_folder(mode)
            .or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
    }

    pub fn make_link(&self, target: &Path) -> io::Result<()> {
        let (folder, name) = self.split()?;
        Ok(fs::symlinkat(target, folder, name)?)
    }

    /// A pipe or a socket. `mode` has the bits of its kind.
    pub fn make_special(&self, mode: u32) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        return self.split().and_then(|(folder, name)| {
            Ok(fs::mknodat(folder, name, fs::FileType::from_raw_mode(mode), Mode::from_raw_mode(mode), 0)?)
        });
        #[cfg(not(target_os = "linux"))]
        Err(io::Error::other(format!("cannot make a file of mode {mode:o} here")))
    }

    pub fn hard_link(&self, new: &Self) -> io::Result<()> {
        let ((from, name), (to, new_name)) = (self.split()?, new.split()?);
        Ok(fs::linkat(from, name, to, new_name, AtFlags::empty())?)
    }

    pub fn rename(&self, new: &Self) -> io::Result<()> {
        let ((from, name), (to, new_name)) = (self.split()?, new.split()?);
        Ok(fs::renameat(from, name, to, new_name)?)
    }

    /// The same, unless `new` exists.
    pub fn rename_to_free(&self, new: &Self) -> io::Result<()> {
        let ((from, name), (to, new_name)) = (self.split()?, new.split()?);
        match fs::renameat_with(from, name, to, new_name, fs::RenameFlags::NOREPLACE) {
            Err(Errno::INVAL) => self.rename(new),
            outcome => Ok(outcome?),
        }
    }

    pub fn remove(&self, kind: Kind) -> io::Result<()> {
        let (folder, name) = self.split()?;
        Ok(fs::unlinkat(folder, name, if kind == Kind::Folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })?)
    }

    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        let (folder, name) = self.split()?;
        Ok(fchmodat(
            folder,
            name,
            nix::sys::stat::Mode::from_bits_truncate(mode as RawMode),
            FchmodatFlags::NoFollowSymlink,
        )?)
    }

    pub fn set_times(&self, times: &Timestamps) -> io::Result<()> {
        let (folder, name) = self.split()?;
        Ok(fs::utimensat(folder, name, times, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Puts in its place, in one step, what `make` makes beside it.
    pub fn replace(&self, make: impl FnOnce(&Self) -> io::Result<()>) -> io::Result<()> {
        let name = format!(".hole-{:x}-{:x}", std::process::id(), Stat::now());
        let new = self.tree.spot(self.path.with_file_name(name));
        make(&new).and_then(|()| new.rename(self)).inspect_err(|_| drop(new.remove(Kind::File)))
    }

    /// Puts a copy of `source`, which is no folder, in its place, with that mode and time.
    pub fn copy_from(&self, source: &Self, stat: &Stat) -> io::Result<()> {
        self.replace(|new| {
            match stat.kind() {
                Kind::File => {
                    let file = new.create(0o600)?;
                    Self::copy_bytes(&source.open(OFlags::RDONLY)?, &file, stat.size)?;
                    file.set_permissions(Permissions::from_mode(stat.permissions()))?;
                }
                Kind::Link => new.make_link(&source.read_link()?)?,
                Kind::Folder | Kind::Other => new.make_special(stat.mode)?,
            }
            new.set_times(&Self::modified_at(stat.modified))
        })
    }

    /// The first `length` bytes, into an empty file. Holes stay holes.
    pub fn copy_bytes(mut from: &File, mut to: &File, length: u64) -> io::Result<()> {
        let mut at = 0;
        while let Some(start) = data_from(from, at)?.filter(|start| *start < length) {
            at = fs::seek(from, fs::SeekFrom::Hole(start))?.min(length);
            from.seek(SeekFrom::Start(start)).and(to.seek(SeekFrom::Start(start)))?;
            if io::copy(&mut from.take(at - start), &mut to)? == 0 {
                break;
            }
        }
        to.set_len(length)
    }

    pub fn timespec(time: i128) -> Timespec {
        Timespec { tv_sec: time.div_euclid(SECOND) as _, tv_nsec: time.rem_euclid(SECOND) as _ }
    }

    pub fn modified_at(time: i128) -> Timestamps {
        Timestamps {
            last_access: Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT },
            last_modification: Self::timespec(time),
        }
    }
}

fn data_from(file: &File, at: u64) -> io::Result<Option<u64>> {
    match fs::seek(file, fs::SeekFrom::Data(at)) {
        Err(Errno::NXIO) => Ok(None),
        found => Ok(Some(found?)),
    }
}
