//! Reads the verdicts that a gateway writes to its folder under `logs`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use hole_compiler::bind::network::{RECORD_PREFIX, record_folder};
use hole_compiler::pod::Position;
use hole_compiler::verdict::{FILES, FORMAT, Unreadable, Verdict};
use hole_guard::files::rotated;

use crate::instance::{Instance, registry};
use crate::store::{self, Home, Stored};
use crate::ui;

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Reads a record from its start, or from where an earlier reader stopped.
pub struct Record {
    folder: PathBuf,
    pub position: Position,
}

impl Stored for Position {
    const WHAT: &'static str = "place in the gateway's record";
    const REPAIR: &'static str = "delete that file";
}

pub fn folder_of(instance: &Instance) -> PathBuf {
    record_folder(instance.home.as_str(), &instance.record.identity).into()
}

impl Record {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, position: Position::default() }
    }

    /// Whether it has been so long that its beginning may be gone.
    pub fn has_rotated(&self) -> bool {
        self.folder.join(FILES[0]).exists()
    }

    /// What was added since the last call. A damaged line is left out, with a warning.
    pub fn read(&mut self) -> Result<Vec<Verdict>> {
        let mut verdicts = Vec::new();
        self.read_each(|verdict| verdicts.push(verdict)).map(|()| verdicts)
    }

    pub fn read_each(&mut self, mut take: impl FnMut(Verdict)) -> Result<()> {
        let mut damaged = 0;
        for (file, start) in rotated::unread(&self.folder, FILES, self.position)? {
            self.position = start;
            let (mut lines, mut line) = (BufReader::new(file), Vec::new());
            // A line without its end is still being written.
            while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                self.position.offset += line.len() as u64;
                match Verdict::parse(&String::from_utf8_lossy(&line)) {
                    Ok(verdict) => take(verdict),
                    Err(Unreadable::Damaged) => damaged += 1,
                    Err(Unreadable::Newer(format)) => return Err(self.too_new(format)),
                }
                line.clear();
            }
        }
        if damaged > 0 {
            ui::warn(format_args!("the record in {} has damaged lines; {damaged} left out", self.folder.display()));
        }
        Ok(())
    }

    fn too_new(&self, format: u32) -> anyhow::Error {
        let folder = self.folder.display();
        let cause = format!("the record in {folder} has format {format}, and this hole reads up to format {FORMAT}");
        ui::hint(cause, "a newer hole wrote it: use that one, or run `hole update`")
    }

    /// Adds what the gateway could not say itself. Its file may be root's, but the folder is the user's.
    pub fn append(&self, verdict: &Verdict) -> Result<()> {
        let path = self.folder.join(FILES[1]);
        let mut file = File::options().append(true).custom_flags(rotated::UNFOLLOWED).open(&path);
        if file.is_err() {
            let _ = fs::rename(&path, self.folder.join(FILES[0]));
            file = File::options().append(true).create_new(true).open(&path);
        }
        Ok(file?.write_all((serde_json::to_string(verdict)? + "\n").as_bytes())?)
    }
}

/// The records in a project's log folder, each with its sandbox's id, the last written last.
pub fn in_project(log_folder: &Path) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(log_folder).into_iter().flatten().flatten();
    let named = |it: fs::DirEntry| Some((it.file_name().to_str()?.strip_prefix(RECORD_PREFIX)?.to_owned(), it.path()));
    let mut records: Vec<_> = entries.filter_map(named).collect();
    records.sort_by_cached_key(|(_, folder)| last_written(folder));
    records
}

pub fn in_home(home: &Home) -> Vec<(String, PathBuf)> {
    fs::read_dir(home.logs()).into_iter().flatten().flatten().flat_map(|it| in_project(&it.path())).collect()
}

fn last_written(folder: &Path) -> Option<SystemTime> {
    [&folder.join(FILES[1]), folder].iter().filter_map(|path| path.symlink_metadata().ok()?.modified().ok()).max()
}

/// Deletes the week-old records of sandboxes that are gone.
pub(super) fn expire(home: &Home) {
    let is_old =
        |folder: &Path| last_written(folder).and_then(|it| it.elapsed().ok()).is_some_and(|age| age > KEPT_FOR);
    for (id, folder) in in_home(home) {
        if is_old(&folder) && registry::find(home, &id).is_err() {
            let _ = store::remove(&folder);
        }
    }
}
