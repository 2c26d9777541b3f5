//! What a sandbox's agents wrote, as plain text in numbered parts. The oldest part goes when there is too much.
//!
//! The last part ends with a form feed and the text that may still change, such as the screen.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use itertools::Itertools;

pub const MOST_KEPT_MIB: u64 = 16;
const PART: u64 = 1 << 20;
/// Each start of an agent begins one.
const MOST_PARTS: usize = 256;
const UNSETTLED: char = '\x0c';

fn path(folder: &Path, part: u64) -> PathBuf {
    folder.join(format!("output.{part}"))
}

fn parts(folder: &Path) -> Vec<u64> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|it| it.file_name().to_str()?.strip_prefix("output.")?.parse().ok()).sorted().collect()
}

pub(super) fn next_part(folder: &Path) -> u64 {
    parts(folder).last().map_or(0, |last| last + 1)
}

pub struct Writer {
    folder: PathBuf,
    part: u64,
    file: File,
    settled: u64,
}

impl Writer {
    /// It never makes the folder, which goes with the sandbox.
    pub fn create(folder: &Path, part: u64) -> io::Result<Self> {
        // A keeper that comes back writes its task's output again.
        parts(folder).into_iter().filter(|it| *it >= part).try_for_each(|it| fs::remove_file(path(folder, it)))?;
        let mut room = (MOST_KEPT_MIB << 20) - PART;
        for (count, older) in parts(folder).into_iter().rev().enumerate() {
            room = room.saturating_sub(path(folder, older).metadata()?.len());
            if room == 0 || count + 1 >= MOST_PARTS {
                fs::remove_file(path(folder, older))?;
            }
        }
        let file = File::options().write(true).create_new(true).mode(0o600).open(path(folder, part))?;
        Ok(Self { folder: folder.to_owned(), part, file, settled: 0 })
    }

    /// Adds `settled`, and replaces what followed. After a failure it goes on where it had got to.
    pub fn write(&mut self, mut settled: &str, unsettled: &str) -> io::Result<()> {
        self.file.set_len(self.settled)?;
        while self.settled + settled.len() as u64 > PART {
            let fits = settled.floor_char_boundary((PART - self.settled) as usize);
            let (now, later) = settled.split_at(settled[..fits].rfind('\n').map_or(fits, |end| end + 1));
            self.file.write_all_at(now.as_bytes(), self.settled)?;
            (*self, settled) = (Self::create(&self.folder, self.part + 1)?, later);
        }
        self.file.write_all_at(format!("{settled}{UNSETTLED}{unsettled}").as_bytes(), self.settled)?;
        self.settled += settled.len() as u64;
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }
}

pub struct Reader {
    folder: PathBuf,
    part: u64,
    offset: u64,
}

pub enum Piece {
    Text(String),
    /// Text that had to make room.
    Gap,
}

impl Reader {
    pub fn new(folder: PathBuf, part: u64) -> Self {
        Self { folder, part, offset: 0 }
    }

    /// What has settled since the last call. The last call takes the rest too.
    pub fn read(&mut self, is_last: bool) -> io::Result<Vec<Piece>> {
        let (mut pieces, mut parts) = (Vec::new(), parts(&self.folder));
        parts.retain(|part| *part >= self.part);
        for part in &parts {
            let mut file = match File::open(path(&self.folder, *part)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            if *part != self.part {
                pieces.push(Piece::Gap);
                (self.part, self.offset) = (*part, 0);
            }
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(self.offset))?;
            file.read_to_end(&mut bytes)?;
            if parts.last() != Some(part) {
                (self.part, self.offset) = (part + 1, 0);
            } else if !is_last {
                bytes.truncate(bytes.iter().position(|byte| char::from(*byte) == UNSETTLED).unwrap_or_default());
                self.offset += bytes.len() as u64;
            }
            pieces.push(Piece::Text(String::from_utf8_lossy(&bytes).replace(UNSETTLED, "")));
        }
        Ok(pieces)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(reader: &mut Reader, is_last: bool) -> String {
        let text = |piece| if let Piece::Text(text) = piece { text } else { "<gap>".to_owned() };
        reader.read(is_last).unwrap().into_iter().map(text).collect()
    }

    #[test]
    fn a_follower_gets_each_settled_word_once_and_the_rest_at_the_end() {
        let folder = tempfile::tempdir().unwrap();
        let (mut writer, mut reader) =
            (Writer::create(folder.path(), 0).unwrap(), Reader::new(folder.path().into(), 0));
        writer.write("one\n", "a long screen").unwrap();
        assert_eq!(read(&mut reader, false), "one\n");
        let long = "é".repeat(PART as usize) + "\n";
        writer.write(&long, "screen").unwrap();
        assert!(read(&mut reader, false) == long);
        writer.write("", "last").unwrap();
        assert_eq!([read(&mut reader, false), read(&mut reader, true)], ["", "last"]);
    }

    #[test]
    fn the_newest_is_kept_within_the_limit_and_the_gap_is_told() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = Writer::create(folder.path(), 0).unwrap();
        (0..400).for_each(|number| writer.write(&format!("{number:09}\n").repeat(5000), "").unwrap());
        let text = read(&mut Reader::new(folder.path().into(), 0), true);
        assert!(text.starts_with("<gap>000000") && text.ends_with("000000399\n"));
        assert!((MOST_KEPT_MIB - 2..MOST_KEPT_MIB).contains(&(text.len() as u64 >> 20)));
    }
}
