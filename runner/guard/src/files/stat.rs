//! What the disk says about a file.

use std::ffi::OsStr;
use std::io;
use std::os::fd::AsFd;

use rustix::fs::AtFlags;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stat {
    pub device: u64,
    pub inode: u64,
    /// With the bits of its kind.
    pub mode: u32,
    pub links: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub blocks: u64,
    /// Times are nanoseconds since 1970. This one is 0 where the file system keeps none.
    pub born: i128,
    pub accessed: i128,
    pub modified: i128,
    pub changed: i128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    File,
    Folder,
    Link,
    /// A pipe, a socket or a device.
    Other,
}

pub const SECOND: i128 = 1_000_000_000;

impl Kind {
    pub fn of(mode: u32) -> Self {
        match mode & 0o170000 {
            0o100000 => Self::File,
            0o040000 => Self::Folder,
            0o120000 => Self::Link,
            _ => Self::Other,
        }
    }
}

impl Stat {
    pub fn kind(&self) -> Kind {
        Kind::of(self.mode)
    }

    pub fn is_folder(&self) -> bool {
        self.kind() == Kind::Folder
    }

    pub fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }

    /// Tells it from a later file that gets its inode's number.
    pub fn identity(&self) -> (u64, u64, i128) {
        (self.device, self.inode, self.born)
    }

    pub fn now() -> i128 {
        jiff::Timestamp::now().as_nanosecond()
    }

    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Self::at(file, OsStr::new(""))
    }

    /// Of one name in a folder, or with no name of the file itself. A link is not followed.
    #[cfg(target_os = "linux")]
    pub fn at(folder: impl AsFd, name: &OsStr) -> io::Result<Self> {
        use rustix::fs::{StatxFlags, StatxTimestamp, makedev, statx};
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH | AtFlags::NO_AUTOMOUNT;
        let it = statx(folder, name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?;
        let time = |it: StatxTimestamp| i128::from(it.tv_sec) * SECOND + i128::from(it.tv_nsec);
        Ok(Self {
            device: makedev(it.stx_dev_major, it.stx_dev_minor),
            inode: it.stx_ino,
            mode: it.stx_mode.into(),
            links: it.stx_nlink,
            uid: it.stx_uid,
            gid: it.stx_gid,
            size: it.stx_size,
            blocks: it.stx_blocks,
            born: if it.stx_mask & StatxFlags::BTIME.bits() == 0 { 0 } else { time(it.stx_btime) },
            accessed: time(it.stx_atime),
            modified: time(it.stx_mtime),
            changed: time(it.stx_ctime),
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn at(folder: impl AsFd, name: &OsStr) -> io::Result<Self> {
        use rustix::fs::{fstat, statat};
        let it = if name.is_empty() { fstat(folder) } else { statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) }?;
        let time = |seconds, nanoseconds| i128::from(seconds) * SECOND + i128::from(nanoseconds);
        Ok(Self {
            device: it.st_dev as u64,
            inode: it.st_ino,
            mode: it.st_mode.into(),
            links: it.st_nlink.into(),
            uid: it.st_uid,
            gid: it.st_gid,
            size: it.st_size as u64,
            blocks: it.st_blocks as u64,
            born: time(it.st_birthtime, it.st_birthtime_nsec),
            accessed: time(it.st_atime, it.st_atime_nsec),
            modified: time(it.st_mtime, it.st_mtime_nsec),
            changed: time(it.st_ctime, it.st_ctime_nsec),
        })
    }
}
