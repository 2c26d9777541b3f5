//! Fetches what the starter file is made from.

use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use hole_compiler::starter::{Source, Starter};
use walkdir::{DirEntry, WalkDir};

use crate::part::files::likely_secrets;
use crate::{host, project};

/// Deep enough for `packages/web/package-lock.json`.
const DEEPEST: usize = 3;
const NOT_SEARCHED: [&str; 4] = ["node_modules", "target", "vendor", "venv"];
const TOOL_DEADLINE: Duration = Duration::from_secs(20);

pub(super) fn starter(dir: &Path) -> Result<Starter> {
    let variables = project::host_variables();
    let mut starter = Starter::default();
    starter.secret_files = likely_secrets(dir)?.into_iter().map(str::to_owned).collect();
    starter.variables = variables.iter().filter(|(_, value)| !value.is_empty()).map(|(name, _)| name.clone()).collect();

    let walk = WalkDir::new(dir).min_depth(1).max_depth(DEEPEST).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(is_searched).flatten() {
        if entry.file_type().is_file() && Starter::wants(&entry.file_name().to_string_lossy()) {
            starter.read_project_file(&entry.path().strip_prefix(dir)?.to_string_lossy(), &text_of(entry.path()));
        }
    }

    let home = host::home_folder()?;
    for (ecosystem, source) in starter.personal_sources() {
        let texts = match source {
            Source::Command(words, _) => Vec::from_iter(output_of(words)),
            Source::Variable(name) => Vec::from_iter(variables.get(*name).cloned()),
            Source::Files(glob, _) => {
                let paths = project::glob::matches(&Path::new(&globset::escape(host::text(&home)?)).join(glob))?;
                paths.iter().map(|path| format!("{}\n{}", path.display(), text_of(path))).collect()
            }
        };
        texts.iter().for_each(|text| starter.read_personal_source(ecosystem, source, text));
    }
    Ok(starter)
}

fn is_searched(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    !(entry.file_type().is_dir() && (name.starts_with('.') || NOT_SEARCHED.contains(&&*name)))
}

/// A file that cannot be read names no hosts.
fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&project::read_file(path).unwrap_or_default()).into_owned()
}

/// Runs outside the project, whose files could otherwise make the tool run code.
fn output_of(words: &[&str]) -> Option<String> {
    let (program, arguments) = words.split_first()?;
    let mut output = tempfile::tempfile().ok()?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(output.try_clone().ok()?)
        .stderr(Stdio::null());
    // pip wraps its help to the width, and npm would look for a newer npm.
    let mut child = command.env("COLUMNS", "1000").env("NPM_CONFIG_UPDATE_NOTIFIER", "false").spawn().ok()?;
    let started = Instant::now();
    while child.try_wait().ok()?.is_none() {
        if started.elapsed() > TOOL_DEADLINE {
            child.kill().ok()?;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let mut text = String::new();
    output.rewind().and_then(|()| output.read_to_string(&mut text)).ok().map(|_| text)
}
