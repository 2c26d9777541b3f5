//! Where the gateway's record lies.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use hole_compiler::pod::RECORD;
use hole_compiler::verdict::FILES;

pub static PREVIOUS: LazyLock<PathBuf> = LazyLock::new(|| Path::new(RECORD).join(FILES[0]));
pub static CURRENT: LazyLock<PathBuf> = LazyLock::new(|| Path::new(RECORD).join(FILES[1]));

pub fn open() -> io::Result<File> {
    File::options().append(true).create(true).open(&*CURRENT)
}
