//! How the detached supervisor tells the user something: through files that the attached hole reads.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::Instance;
use crate::store;
use crate::ui::{self, log};

const SPARE: &str = ".spare";
const LONGEST_TITLE: usize = 200;

fn folder(instance: &Instance) -> PathBuf {
    instance.folder().join("notices")
}

/// Keeps room for one notice, which may have to say that the disk is full.
pub fn reserve(instance: &Instance) -> Result<()> {
    store::write_derived(&folder(instance).join(SPARE), [b' '; 1024], 0o600)
}

pub fn post(instance: &Instance, text: &str) {
    log::debug(text);
    let (spare, name) = (folder(instance).join(SPARE), format!("{:020}", jiff::Timestamp::now().as_nanosecond()));
    if instance.folder().exists() && store::write_derived(&folder(instance).join(&name), text, 0o600).is_err() {
        let written = File::options().write(true).open(&spare).and_then(|mut file| file.write_all(text.as_bytes()));
        let _ = written.and_then(|()| fs::rename(spare, folder(instance).join(name)));
    }
}

fn posted(instance: &Instance) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder(instance)).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        entries.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b".")).map(|it| it.path()).collect();
    paths.sort();
    paths
}

/// Shows, once, what was posted. A notice that nobody was attached for waits for the next to enter.
pub fn show_new(instance: &Instance) {
    for path in posted(instance) {
        if let Ok(text) = fs::read_to_string(&path)
            && fs::remove_file(&path).is_ok()
        {
            let _ = writeln!(std::io::stderr(), "hole: {}", ui::printable(text.trim_end()));
        }
    }
}

/// While the agent has the terminal: puts a notice in the window's title and in a notification, and so on no cell of the
/// screen. It stays posted, for `show_new` to print afterwards.
#[derive(Default)]
pub struct Announcer {
    last: Option<PathBuf>,
}

impl Announcer {
    pub fn announce_new(&mut self, instance: &Instance) {
        let mut new = posted(instance);
        new.retain(|path| Some(path) > self.last.as_ref());
        for path in new {
            let Ok(text) = fs::read_to_string(&path) else { continue };
            let text = format!("hole: {:.LONGEST_TITLE$}", ui::printable(text.lines().next().unwrap_or_default()));
            let save_title = if self.last.replace(path).is_none() { "\x1b[22;2t" } else { "" };
            // In one write, so that the agent's output cannot get inside.
            let _ =
                std::io::stderr().write_all(format!("{save_title}\x1b]2;{text}\x07\x1b]9;{text}\x07\x07").as_bytes());
        }
    }
}

impl Drop for Announcer {
    fn drop(&mut self) {
        if self.last.is_some() {
            let _ = std::io::stderr().write_all(b"\x1b[23;2t");
        }
    }
}
