//! Hands verdicts to the record. It never makes traffic wait, and what it cannot hand over it counts.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use hole_compiler::verdict::{FORMAT, Outcome, Verdict};
use jiff::Timestamp;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::fstat;
use tokio::sync::Notify;

const COUNT_AFTER: Duration = Duration::from_millis(100);
const PIPE_BYTES: i32 = 1 << 20;
/// So that a line is written to the pipe whole or not at all.
const LONGEST_ENTRY: usize = 1000;

pub struct Journal {
    pages: Mutex<Pages>,
    has_news: Notify,
    /// The sockets at which the kernel drops what comes too fast: the file and columns of its count, and the inode.
    queues: [(&'static str, usize, usize, String); 2],
}

struct Pages {
    pipe: File,
    bundle: String,
    second: i64,
    /// This second's lines, each with how often it has come again since it first counted.
    seen: HashMap<String, Option<u64>>,
    lost: u64,
}

impl Journal {
    pub fn new(questions: impl AsFd, packets: impl AsFd) -> Result<Self> {
        let pipe = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let _ = fcntl(&pipe, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES));
        let queues = [
            ("/proc/net/udp", 12, 9, fstat(questions)?.st_ino.to_string()),
            ("/proc/net/netlink", 8, 9, fstat(packets)?.st_ino.to_string()),
        ];
        let pages = Pages { pipe, bundle: String::new(), second: 0, seen: HashMap::new(), lost: 0 };
        Ok(Self { pages: pages.into(), has_news: Notify::new(), queues })
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_bundle(&self, bundle: &str) {
        bundle.clone_into(&mut self.pages().bundle);
    }

    pub fn note(&self, verdict: Verdict) {
        let is_denial = verdict.verdict == Outcome::Denied;
        self.note_once(verdict, is_denial);
    }

    /// A verdict that repeats within its second is written once; if it `counts`, a later line says how often it came.
    pub fn note_once(&self, mut verdict: Verdict, counts: bool) {
        let (mut pages, second) = (self.pages(), Timestamp::now().as_second());
        if second != pages.second {
            pages.write_counts();
            (pages.second, pages.seen) = (second, HashMap::new());
        }
        verdict.entry.iter_mut().for_each(|entry| entry.truncate(LONGEST_ENTRY));
        let line = pages.line(verdict, second);
        if let Some(repeats) = pages.seen.get_mut(&line) {
            *repeats = if counts { Some(repeats.map_or(0, |it| it + 1)) } else { *repeats };
        } else if pages.write(&line) {
            pages.seen.insert(line, counts.then_some(0));
        } else {
            pages.lost += 1;
        }
        if counts || pages.lost > 0 {
            self.wake();
        }
    }

    pub fn wake(&self) {
        self.has_news.notify_one();
    }

    pub async fn count_the_rest(&self) -> Result<()> {
        let mut known_drops = 0;
        loop {
            self.has_news.notified().await;
            tokio::time::sleep(COUNT_AFTER).await;
            let (drops, mut pages) = (self.kernel_drops().max(known_drops), self.pages());
            pages.lost += drops - std::mem::replace(&mut known_drops, drops);
            pages.write_counts();
            if pages.lost > 0 {
                self.wake();
            }
        }
    }

    fn kernel_drops(&self) -> u64 {
        let drops = |(file, count, at, inode): &(&str, usize, usize, String)| {
            let table = fs::read_to_string(file).ok()?;
            let row = table.lines().find(|row| row.split_whitespace().nth(*at) == Some(inode))?;
            row.split_whitespace().nth(*count)?.parse::<u64>().ok()
        };
        self.queues.iter().filter_map(drops).sum()
    }
}

impl Pages {
    fn line(&self, verdict: Verdict, second: i64) -> String {
        let time = Timestamp::from_second(second).unwrap_or_default().to_string();
        let verdict = Verdict { format: FORMAT, time, bundle: Some(self.bundle.clone()), ..verdict };
        serde_json::to_string(&verdict).unwrap_or_default() + "\n"
    }

    fn write(&self, line: &str) -> bool {
        (&self.pipe).write(line.as_bytes()).is_ok()
    }

    fn write_counts(&mut self) {
        let mut seen = std::mem::take(&mut self.seen);
        for (line, repeats) in seen.iter_mut().filter_map(|(line, it)| Some((line, it.as_mut().filter(|it| **it > 0)?)))
        {
            let count = std::mem::take(repeats);
            let counted = Verdict::parse(line).map(|it| self.line(Verdict { count: Some(count), ..it }, self.second));
            if !counted.is_ok_and(|line| self.write(&line)) {
                self.lost += count;
            }
        }
        self.seen = seen;
        if self.lost > 0 && self.write(&self.line(Verdict::flood(self.lost), Timestamp::now().as_second())) {
            self.lost = 0;
        }
    }
}
