//! Tells the agent what was refused, in a file that it can only read.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use hole_compiler::delivery::{EXCHANGE, REFUSED};
use hole_compiler::verdict::{Outcome, REFUSED_HEADER, Verdict};

/// Past this, the older half goes.
const MOST_BYTES: usize = 32 << 10;

/// The file is mounted by itself, so it is changed in place.
pub struct Refused {
    file: File,
    lines: String,
}

impl Refused {
    /// What an earlier start has left goes.
    pub fn open() -> io::Result<Self> {
        let mut file = File::create(format!("{EXCHANGE}/{REFUSED}"))?;
        file.write_all(REFUSED_HEADER.as_bytes()).map(|()| Self { file, lines: String::new() })
    }

    /// Takes a line of the record.
    pub fn note(&mut self, line: &str) -> io::Result<()> {
        let verdict = line.contains("denied").then(|| Verdict::parse(line).ok()).flatten();
        let Some(verdict) = verdict.filter(|it| it.verdict == Outcome::Denied && it.count.is_none()) else {
            return Ok(());
        };
        let mut from = self.lines.len();
        if from > MOST_BYTES {
            let half = self.lines.match_indices('\n').find(|(at, _)| *at > MOST_BYTES / 2);
            self.lines.drain(..half.map_or(from, |(at, _)| at + 1));
            self.file.set_len(REFUSED_HEADER.len() as u64)?;
            from = 0;
        }
        self.lines += &format!("{verdict}\n");
        self.file.write_all_at(&self.lines.as_bytes()[from..], (REFUSED_HEADER.len() + from) as u64)
    }
}
