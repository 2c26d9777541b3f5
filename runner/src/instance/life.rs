//! Where a sandbox is in its life, and who looks after it.
//!
//! The phase is in one small file, which is also the lock under which the phase, the record and the filter change. It is
//! written in place, so a sandbox can be halted on a full disk.
//!
//! The lease is held by whoever starts, supervises or tears down the sandbox. The kernel frees it when they have all
//! died. A lease is taken before the home's lock, and that before a sandbox's.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Instance, Record, notices};
use crate::store::{self, Lock};
use crate::ui;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// No container runs yet.
    Starting,
    /// The filter is in force. The clone is filled, ports are published and hooks run.
    Preparing,
    Running,
    /// It is torn down, or has to be.
    Ending,
    /// Only a kept sandbox gets here. Any other is gone by now.
    Halted,
}

impl Phase {
    const ALL: [Self; 5] = [Self::Starting, Self::Preparing, Self::Running, Self::Ending, Self::Halted];

    fn leads_to(self, next: Self) -> bool {
        use Phase::*;
        matches!(
            (self, next),
            (Starting, Preparing) | (Preparing, Running) | (_, Ending) | (Ending, Halted) | (Halted, Starting)
        )
    }

    pub fn is_live(self) -> bool {
        !matches!(self, Self::Ending | Self::Halted)
    }
}

const LIFE: &str = "life";
const LEASE: &str = "supervisor.lock";
const FILE_SIZE: usize = 1024;

/// The phase and why it was entered. Only the first letter counts, which a reader without the lock cannot find torn.
fn read(folder: &Path, kept: bool) -> (Phase, String) {
    let text = String::from_utf8_lossy(&fs::read(folder.join(LIFE)).unwrap_or_default()).into_owned();
    let written = Phase::ALL.into_iter().find(|phase| format!("{phase:?}").get(..1) == text.get(..1));
    let reason = text.split_once('\n').map_or("", |(_, reason)| reason.trim());
    (written.unwrap_or_else(|| phase_by_markers(folder, kept)), reason.to_owned())
}

/// A sandbox with a record of format 1 has these instead, until its first change of phase.
fn phase_by_markers(folder: &Path, kept: bool) -> Phase {
    match (!kept || folder.join("unhalted").exists(), folder.join("ready").exists()) {
        (true, true) => Phase::Running,
        (true, false) => Phase::Ending,
        (false, _) => Phase::Halted,
    }
}

fn write(file: &File, phase: Phase, reason: &str) -> std::io::Result<()> {
    let mut bytes = format!("{phase:?}\n{reason}").into_bytes();
    bytes.resize(FILE_SIZE, b' ');
    file.write_all_at(&bytes, 0)
}

/// A sandbox under its lock, with its record as it is now.
pub struct Life {
    lock: Lock,
    pub instance: Instance,
}

impl Life {
    /// Fails if that is no next phase, as when the sandbox was told to end while it started.
    pub fn enter(&self, next: Phase) -> Result<()> {
        let (phase, reason) = read(&self.instance.folder(), self.instance.record.kept);
        ensure!(phase.leads_to(next), self.instance.loss());
        self.write(next, if next == Phase::Starting { "" } else { &reason })
    }

    /// The first reason stands. `false` if it had ended or was ending already.
    pub fn end(&self, reason: &str) -> Result<bool> {
        if self.instance.phase().is_live() { self.write(Phase::Ending, reason).map(|()| true) } else { Ok(false) }
    }

    /// Stops its containers at once and tells the user why. The supervisor does the rest.
    pub fn abort(&self, reason: &str) {
        if self.end(reason).unwrap_or(true) {
            notices::post(&self.instance, &format!("halting the sandbox: {reason}"));
            self.instance.kill_all();
        }
    }

    fn write(&self, phase: Phase, reason: &str) -> Result<()> {
        ui::log::debug(format_args!("the sandbox {} is now {phase:?}", self.instance.id()));
        write(self.lock.file(), phase, reason)
            .with_context(|| format!("cannot write in {}", self.instance.folder().display()))
    }
}

pub struct Lease(pub Lock);

impl Lease {
    /// Begins the life of a sandbox in a folder that nobody else knows of yet.
    pub(super) fn first(folder: &Path) -> Result<Self> {
        let life = folder.join(LIFE);
        write(Lock::acquire(&life)?.file(), Phase::Starting, "").map_err(|error| store::unwritable(&life, error))?;
        Lock::acquire(&folder.join(LEASE)).map(Self)
    }

    /// `None` if another has it, or the folder has gone.
    pub(super) fn try_in(folder: &Path) -> Result<Option<Self>> {
        Ok(Lock::try_acquire(&folder.join(LEASE))?.map(Self))
    }
}

impl Instance {
    pub fn phase(&self) -> Phase {
        read(&self.folder(), self.record.kept).0
    }

    /// Whether somebody has its lease.
    pub fn is_looked_after(&self) -> bool {
        Lock::is_held(&self.folder().join(LEASE))
    }

    /// Whether commands may be run in it. Its containers end with its supervisor, so the engine is not asked.
    pub fn is_running(&self) -> bool {
        self.phase() == Phase::Running && self.is_looked_after()
    }

    /// Whether it runs in a cluster, and so needs nobody here.
    pub fn goes_on(&self) -> bool {
        self.record.cluster.is_some() && self.phase() == Phase::Running
    }

    pub fn require_running(&self) -> Result<()> {
        let id = self.id();
        let fix = match self.record.kept {
            true => format!("start it with `hole apply --name {id} --detach`"),
            false => "`hole list` shows the sandboxes that are".to_owned(),
        };
        ensure!(self.is_running(), ui::hint(format_args!("the sandbox {id} is not running"), fix));
        Ok(())
    }

    /// Why hole ended it, if it did.
    pub fn halt_reason(&self) -> Option<String> {
        let (phase, reason) = read(&self.folder(), self.record.kept);
        let is_orphan = phase.is_live() && !self.is_looked_after();
        let reason = if is_orphan { "its supervisor has died, so nothing was watching over it".into() } else { reason };
        Some(reason).filter(|reason| !reason.is_empty())
    }

    /// What to tell someone under whom it has ended.
    pub fn loss(&self) -> anyhow::Error {
        match self.halt_reason() {
            Some(reason) => anyhow::anyhow!("the sandbox was halted: {reason}"),
            None => ui::hint(
                "the sandbox was lost: its container or the engine was stopped",
                "check the engine with `hole doctor`, then start the sandbox again",
            ),
        }
    }

    /// Waits for the sandbox's lock. `None` if the sandbox has gone.
    pub fn lock(&self) -> Result<Option<Life>> {
        Ok(Lock::acquire_if_present(&self.folder().join(LIFE))?.map(|lock| Life { lock, instance: self.refreshed() }))
    }

    pub fn try_lock(&self) -> Option<Life> {
        Some(Life { lock: Lock::try_acquire(&self.folder().join(LIFE)).ok()??, instance: self.refreshed() })
    }

    /// A sandbox whose record cannot be read may hold anything.
    pub fn refreshed(&self) -> Self {
        let stored = Record::read(&self.home, self.id()).ok().flatten();
        Self { record: stored.unwrap_or_else(|| Record { has_run: true, ..self.record.clone() }), ..self.clone() }
    }

    /// Like `Life::abort`, and the agent does not run on while another holds the lock.
    pub fn abort(&self, reason: &str) {
        let life = self.try_lock().or_else(|| {
            self.kill_all();
            self.lock().ok()?
        });
        life.inspect(|life| life.abort(reason));
    }

    fn kill_all(&self) {
        self.engine.kill(&self.filter()).unwrap_or_else(|error| ui::warn_of(&error));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_phase_is_read_back_with_its_reason_from_a_file_of_one_size() {
        let folder = tempfile::tempdir().unwrap();
        let file = File::create(folder.path().join(LIFE)).unwrap();
        for (phase, reason) in Phase::ALL.into_iter().zip(["a long\nreason", "", "short", "é", ""]) {
            write(&file, phase, reason).unwrap();
            assert_eq!(read(folder.path(), true), (phase, reason.to_owned()));
        }
        write(&file, Phase::Ending, &"é".repeat(FILE_SIZE)).unwrap();
        assert_eq!((read(folder.path(), true).0, file.metadata().unwrap().len()), (Phase::Ending, FILE_SIZE as u64));
    }

    #[test]
    fn the_markers_of_format_1_give_a_phase() {
        let folder = tempfile::tempdir().unwrap();
        let phases = || [true, false].map(|kept| read(folder.path(), kept).0);
        assert_eq!(phases(), [Phase::Halted, Phase::Ending]);
        fs::write(folder.path().join("unhalted"), "").unwrap();
        assert_eq!(phases(), [Phase::Ending; 2]);
        fs::write(folder.path().join("ready"), "").unwrap();
        assert_eq!(phases(), [Phase::Running; 2]);
    }
}
