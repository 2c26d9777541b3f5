//! Writes the proxy's verdicts to the record, whose folder only root here can write.

use std::fs;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use hole_compiler::verdict::{FORMAT, Outcome, Verdict};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};

use super::record_files::{CURRENT, PREVIOUS, open};
use super::refused::Refused;
use super::stop::end;

const MOST_BYTES: u64 = 4 << 20;
const LONGEST_LINE: u64 = 4096;
/// Room on the disk beyond the record's end: about a thousand verdicts.
const RESERVE: i64 = 256 << 10;
const RESERVE_EVERY: Duration = Duration::from_millis(50);

pub fn keep(verdicts: PipeReader) {
    thread::spawn(keep_room);
    thread::spawn(move || match copy(verdicts) {
        // The proxy has ended, which its waiter tells.
        Ok(()) => {}
        Err(error) if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => end("disk"),
        Err(_) => end("record"),
    });
}

fn copy(verdicts: PipeReader) -> io::Result<()> {
    let (mut verdicts, mut line, mut file) = (BufReader::new(verdicts), String::new(), open()?);
    let (mut length, mut refused) = (file.metadata()?.len(), Refused::open().ok());
    while verdicts.by_ref().take(LONGEST_LINE).read_line(&mut line)? > 0 {
        // A courtesy, whose failure closes nothing.
        refused.iter_mut().for_each(|refused| drop(refused.note(&line)));
        if length + line.len() as u64 > MOST_BYTES {
            let lost = denials_in(&PREVIOUS);
            fs::rename(&*CURRENT, &*PREVIOUS)?;
            if let Some(next) = Verdict::parse(&line).ok().filter(|_| lost > 0) {
                let count = Verdict { format: FORMAT, time: next.time, bundle: next.bundle, ..Verdict::flood(lost) };
                line.insert_str(0, &(serde_json::to_string(&count)? + "\n"));
            }
            (file, length) = (open()?, 0);
        }
        file.write_all(line.as_bytes())?;
        length += line.len() as u64;
        line.clear();
    }
    Ok(())
}

fn denials_in(file: &Path) -> u64 {
    let text = fs::read_to_string(file).unwrap_or_default();
    let verdicts = text.lines().filter(|line| line.contains("denied")).flat_map(Verdict::parse);
    verdicts.filter(|it| it.verdict == Outcome::Denied).map(|it| it.count.unwrap_or(1)).sum()
}

/// On a full disk the gateway ends while there is still room to record what it has passed, and why it ends.
fn keep_room() {
    loop {
        if let Ok(file) = open() {
            let length = file.metadata().map_or(0, |it| it.len().cast_signed());
            let reserve = |room| fallocate(&file, FallocateFlags::FALLOC_FL_KEEP_SIZE, length, room);
            if reserve(RESERVE)
                .or_else(|_| reserve(RESERVE / 2))
                .is_err_and(|it| matches!(it, Errno::ENOSPC | Errno::EDQUOT))
            {
                end("disk");
            }
            while fs::metadata(&*CURRENT).is_ok_and(|now| now.len().cast_signed() == length) {
                thread::sleep(RESERVE_EVERY);
            }
        }
        thread::sleep(RESERVE_EVERY);
    }
}
