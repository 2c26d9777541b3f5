//! Reads on in what a guard writes down in a pod, over as many connections as it takes.

use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use hole_compiler::bind::{Site, cluster};
use hole_compiler::pod::{self, Frame, HEARTBEAT_SECONDS, Position, Task};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use super::Cluster;
use super::exec::Address;
use super::objects::has_ended;
use crate::engine::{Exec, Streams};
use crate::ui::log;

const SILENCE: Duration = Duration::from_secs(3 * HEARTBEAT_SECONDS);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// The agent has root where its task's frames come from.
const LONGEST_FRAME: usize = 1 << 20;

/// A command on a terminal, which goes on when this process does not.
pub struct Lasting<'a> {
    pub exec: &'a Exec,
    pub started: Timestamp,
    pub deadline: Option<Timestamp>,
    /// Or else it was started earlier, and its output is read from the beginning.
    pub is_new: bool,
    /// Called when the command runs, and all of its output that can be had now has been written.
    pub caught_up: &'a dyn Fn(),
}

pub struct Outcome {
    /// `None` unless it has ended by itself.
    pub code: Option<i64>,
    pub at: Timestamp,
}

pub(super) enum Event {
    Bytes(Vec<u8>, Position),
    Current,
    Unreachable,
}

/// The way to the stdin of the present connection.
type Keyboard = Arc<Mutex<Option<PipeWriter>>>;

impl Cluster {
    pub fn run_lasting(
        &self,
        site: &Site,
        it: Lasting,
        input: Box<dyn Read + Send>,
        output: &mut dyn Write,
    ) -> Result<Outcome> {
        let (at, mut lines) = (self.address(&it.exec.container), BufReader::new(input).lines().map_while(Result::ok));
        let (key, size) = (it.started.as_microsecond().unsigned_abs(), lines.next().unwrap_or_default() + "\n");
        if it.is_new {
            let milliseconds =
                it.deadline.map(|then| then.duration_since(Timestamp::now()).as_millis().try_into().unwrap_or(0) + 1);
            self.ask_guard(
                &at,
                &["pod", "start"],
                pod::line(&Task { key, command: it.exec.for_pod(), size, milliseconds }),
            )?;
            (it.caught_up)();
        }
        // What was typed, or answered to a question of long ago, while the agent was out of reach is dropped.
        let (keyboard, is_listened_to) = (Keyboard::default(), Arc::new(AtomicBool::new(it.is_new)));
        let (typing, listens) = (keyboard.clone(), is_listened_to.clone());
        thread::spawn(move || {
            for line in lines.filter(|_| listens.load(Ordering::SeqCst)) {
                let way = typing.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(PipeWriter::try_clone);
                way.into_iter().flatten().for_each(|mut way| drop(writeln!(way, "{line}")));
            }
        });
        self.follow(site, &at, &["task", &key.to_string()], Position::default(), &keyboard, &mut |event| {
            if let Event::Bytes(bytes, _) = event {
                return output.write_all(&bytes);
            }
            is_listened_to.store(matches!(event, Event::Current), Ordering::SeqCst);
            (it.caught_up)();
            Ok(())
        })
    }

    /// Returns at the end of what is followed, or of its container.
    pub(super) fn follow(
        &self,
        site: &Site,
        at: &Address,
        subject: &[&str],
        position: Position,
        keyboard: &Keyboard,
        take: &mut dyn FnMut(Event) -> io::Result<()>,
    ) -> Result<Outcome> {
        let mut frames = Frames { position, take, line: Vec::new(), heard: None, end: None };
        let connect = |at: &Address, once: &[&str], frames: &mut Frames| -> Result<()> {
            let ((input, way), position) = (io::pipe()?, serde_json::to_string(&frames.position)?);
            *keyboard.lock().unwrap_or_else(PoisonError::into_inner) = Some(way);
            frames.line.clear();
            let streams =
                Streams { input: Some(Box::new(input)), output: frames, errors: &mut io::sink(), deadline: None };
            let code = self.guard(at, &[&["pod"], subject, &[&position], once].concat(), streams, SILENCE)?;
            ensure!(code == 0, "the follower ended with {code}");
            Ok(())
        };
        loop {
            connect(at, &[], &mut frames).unwrap_or_else(log::debug);
            if let Some(end) = frames.end {
                return Ok(end);
            }
            ensure!(std::path::Path::new(&site.folder).exists(), "the sandbox was removed");
            match self.get::<Pod>(&at.pod) {
                Ok(pod) if pod.as_ref().is_none_or(|pod| has_ended(pod, &at.container)) => break,
                Ok(_) if frames.is_current() => thread::sleep(RETRY_AFTER / 5),
                _ => (frames.take)(Event::Unreachable).map(|()| thread::sleep(RETRY_AFTER))?,
            }
        }
        // It has ended while this machine was away, and only its volume has the rest.
        if !frames.is_current() {
            self.in_reader(site, &cluster::remains_reader(), |at| connect(at, &["once"], &mut frames))?;
        }
        Ok(frames.end.unwrap_or(Outcome { code: None, at: Timestamp::now() }))
    }
}

struct Frames<'a> {
    position: Position,
    take: &'a mut dyn FnMut(Event) -> io::Result<()>,
    line: Vec<u8>,
    /// By the clock on the wall, since the other stands still while the machine sleeps.
    heard: Option<SystemTime>,
    end: Option<Outcome>,
}

impl Frames<'_> {
    fn is_current(&self) -> bool {
        self.heard.and_then(|then| then.elapsed().ok()).is_some_and(|age| age < SILENCE)
    }
}

impl Write for Frames<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece);
            if self.line.len() > LONGEST_FRAME {
                return Err(io::Error::other("a frame is too long"));
            } else if !piece.ends_with(b"\n") {
                break;
            }
            match serde_json::from_slice(&std::mem::take(&mut self.line))? {
                Frame::Bytes { bytes, after } => {
                    (self.take)(Event::Bytes(bytes, after)).map(|()| self.position = after)?
                }
                Frame::Current => (self.take)(Event::Current).map(|()| self.heard = Some(SystemTime::now()))?,
                Frame::End { code, milliseconds_ago } => {
                    let at = Timestamp::now().checked_sub(Duration::from_millis(milliseconds_ago));
                    self.end = Some(Outcome { code, at: at.unwrap_or_default() });
                }
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
