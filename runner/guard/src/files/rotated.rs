//! Reads on in a pair of files, of which the writer renames the newer to the older when it is full.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use hole_compiler::pod::Position;
use rustix::fs::OFlags;

use super::{Kind, Stat};

/// A container writes to the folder, so a name there may be a link or a pipe.
pub const UNFOLLOWED: i32 = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).bits() as i32;

/// The files that may have something after `reached`, each opened at where that begins. The older comes first, as in
/// `names`.
pub fn unread(folder: &Path, names: [&str; 2], reached: Position) -> io::Result<Vec<(File, Position)>> {
    let mut unread: Vec<(File, Position)> = Vec::new();
    // The newer file is opened first, so that a rotation in between loses nothing.
    for name in names.into_iter().rev() {
        let Ok(mut file) = File::options().read(true).custom_flags(UNFOLLOWED).open(folder.join(name)) else {
            continue;
        };
        let stat = Stat::of(&file)?;
        let start = Position { inode: stat.inode, born: stat.born.try_into().unwrap_or_default(), offset: 0 };
        if stat.kind() != Kind::File || unread.iter().any(|(_, newer)| *newer == start) {
            continue;
        }
        let is_reached = reached.is_in_file_of(start);
        let offset = if is_reached && reached.offset <= stat.size { reached.offset } else { 0 };
        file.seek(SeekFrom::Start(offset))?;
        unread.insert(0, (file, Position { offset, ..start }));
        if is_reached {
            break;
        }
    }
    Ok(unread)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    const NAMES: [&str; 2] = ["old", "new"];

    fn read_on(folder: &Path, reached: &mut Position) -> String {
        let mut all = String::new();
        for (file, start) in unread(folder, NAMES, *reached).unwrap() {
            let text = io::read_to_string(file).unwrap();
            *reached = Position { offset: start.offset + text.len() as u64, ..start };
            all += &text;
        }
        all
    }

    #[test]
    fn a_reader_that_was_away_over_a_rotation_gets_each_byte_once() {
        let (folder, mut reached) = (tempfile::tempdir().unwrap(), Position::default());
        let [old, new] = NAMES.map(|name| folder.path().join(name));
        let mut read = || read_on(folder.path(), &mut reached);
        fs::write(&new, "one ").unwrap();
        assert_eq!([read(), read()], ["one ", ""]);
        File::options().append(true).open(&new).unwrap().write_all(b"two ").unwrap();
        fs::rename(&new, old).unwrap();
        fs::write(&new, "three").unwrap();
        assert_eq!([read(), read()], ["two three", ""]);
    }

    #[test]
    fn a_new_file_with_the_inode_of_one_that_was_read_is_read_whole() {
        let (folder, mut reached) = (tempfile::tempdir().unwrap(), Position::default());
        NAMES.iter().for_each(|name| fs::write(folder.path().join(name), name).unwrap());
        read_on(folder.path(), &mut reached);
        assert_eq!(read_on(folder.path(), &mut Position { born: 0, ..reached }), "");
        assert_eq!(read_on(folder.path(), &mut Position { born: 1, ..reached }), "oldnew");
    }
}
