//! Keeps each file that is mounted by itself the same on the host and under its second name, which the sandbox has.
//!
//! The two are one file until a side saves by a rename. The host's new file is then linked again, or copied where it
//! cannot be. The sandbox's is copied over the host's, which keeps its mode.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::bind::Followed;
use hole_compiler::bind::files::followed_folder;
use hole_guard::files::{Kind, Spot, Stat, Tree};
use serde::{Deserialize, Serialize};

use crate::instance::Instance;

/// A file's identity and, unless both sides have that same file, its size and time.
type Version = ((u64, u64, i128), Option<(u64, i128)>);

/// It lies beside the folder of the second name.
#[derive(Serialize, Deserialize)]
struct Pair {
    file: Followed,
    /// The host's and the sandbox's, when they last agreed.
    agreed: Option<[Version; 2]>,
}

pub fn begin(instance: &Instance, files: &[Followed]) -> Result<()> {
    for file in files {
        let folder = file.second_name.parent().context("a followed file has no folder")?;
        fs::create_dir_all(folder)?;
        let record = folder.with_extension("json");
        if !record.exists() {
            fs::write(record, serde_json::to_vec(&Pair { file: file.clone(), agreed: None })?)?;
        }
    }
    settle(instance).map(drop)
}

/// Whether there are any.
pub fn settle(instance: &Instance) -> Result<bool> {
    let entries = fs::read_dir(followed_folder(&instance.folder())).into_iter().flatten().flatten();
    let records: Vec<PathBuf> = entries.map(|it| it.path()).filter(|it| it.extension().is_some()).collect();
    let outcomes: Vec<_> = records.iter().map(|record| settle_pair(record)).collect();
    outcomes.into_iter().collect::<Result<()>>().map(|()| !records.is_empty())
}

/// What cannot be written to the host stays, and is tried again at the next start.
pub fn end(instance: &Instance) -> Result<()> {
    if settle(instance)? {
        fs::remove_dir_all(followed_folder(&instance.folder()))?;
    }
    Ok(())
}

fn settle_pair(record: &Path) -> Result<()> {
    let mut record = File::options().read(true).write(true).open(record)?;
    record.lock()?;
    let mut pair: Pair = serde_json::from_str(&io::read_to_string(&record)?)?;
    let agreed = pair.agreed;
    let real = pair.file.way.last().cloned().unwrap_or_default();
    pair.settle().with_context(|| format!("cannot keep {} the same in the sandbox", real.display()))?;
    if pair.agreed != agreed {
        record.rewind()?;
        let text = serde_json::to_vec(&pair)?;
        io::Write::write_all(&mut record, &text)?;
        record.set_len(text.len() as u64)?;
    }
    Ok(())
}

impl Pair {
    fn settle(&mut self) -> io::Result<()> {
        // The agent may have put a link at any of these paths, and none is followed.
        let root = Tree::open("/")?;
        let spot = |path: &Path| root.spot(path.strip_prefix("/").unwrap_or(path));
        let file_at = |spot: &Spot| spot.stat().ok().flatten().filter(|it| it.kind() == Kind::File);
        let mut way = self.file.way.iter().map(|path| spot(path));
        // A file is missing for a moment in some saves.
        let Some((host, hosts)) = way.find_map(|spot| file_at(&spot).map(|stat| (spot, stat))) else { return Ok(()) };
        let second = spot(&self.file.second_name);
        let version =
            |stat: &Stat, is_shared: bool| (stat.identity(), (!is_shared).then_some((stat.size, stat.modified)));
        let has_changed = |side: usize, stat: &Stat| {
            self.agreed.is_none_or(|agreed| agreed[side] != version(stat, agreed[side].1.is_none()))
        };

        let (hosts, ours) = match file_at(&second) {
            _ if has_changed(0, &hosts) => {
                second.replace(|new| host.hard_link(new)).or_else(|_| second.copy_from(&host, &hosts))?;
                (hosts, second.stat()?.unwrap_or_default())
            }
            Some(ours) if self.file.writable && has_changed(1, &ours) && ours.identity() != hosts.identity() => {
                host.copy_from(&second, &Stat { mode: hosts.mode, ..ours })?;
                (host.stat()?.unwrap_or_default(), ours)
            }
            _ => return Ok(()),
        };
        let is_shared = hosts.identity() == ours.identity();
        self.agreed = Some([version(&hosts, is_shared), version(&ours, is_shared)]);
        Ok(())
    }
}
