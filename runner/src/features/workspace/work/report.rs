//! Reads what the script `workspace/changes` sends. The agent can make it send anything.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::super::contents::{Content, Contents};
use super::Change;
use crate::engine::Streams;
use crate::ui;

const MOST_FILES: usize = 250_000;
const MOST_BYTES: u64 = 10 << 30;
const LONGEST_PATH: u64 = 4096;
const GARBLED: &str = "its report is garbled";

#[derive(Default)]
pub(super) struct Report {
    pub files: BTreeMap<PathBuf, Change>,
    pub checkouts: Vec<Checkout>,
    size: u64,
}

/// The workspace, or a repository in it.
pub struct Checkout {
    pub folder: PathBuf,
    pub commits: Commits,
    pub has_lost_its_start: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Commits {
    NoRepository,
    /// None is the agent's.
    Level,
    Ahead,
    /// Some are on no branch.
    Adrift,
}

impl Commits {
    pub fn are_agents(self) -> bool {
        matches!(self, Self::Ahead | Self::Adrift)
    }
}

pub(super) fn read(contents: &Contents, run: impl FnOnce(Streams) -> Result<i64>) -> Result<Report> {
    let (reader, mut writer) = io::pipe()?;
    thread::scope(|scope| {
        let parser = scope.spawn(|| parse(BufReader::new(reader), contents));
        let ran = Streams::capture(None, |streams| {
            run(Streams { input: None, output: &mut writer, errors: streams.errors, deadline: streams.deadline })
        });
        drop(writer);
        match (parser.join().ok().context(GARBLED)?, ran) {
            // A script that fails leaves its report unfinished, and a parser that gives up breaks the pipe.
            (_, Err(error)) if !error.is::<io::Error>() => Err(error),
            (report, _) => report,
        }
    })
}

fn parse(mut input: impl BufRead, contents: &Contents) -> Result<Report> {
    let mut report = Report::default();
    loop {
        match &*field(&mut input, 0)? {
            b"end" => return Ok(report),
            b"checkout" if report.checkouts.len() < MOST_FILES => report.add_checkout(&mut input, contents)?,
            _ => bail!(GARBLED),
        }
    }
}

impl Report {
    fn add_checkout(&mut self, input: &mut impl BufRead, contents: &Contents) -> Result<()> {
        let prefix = field(input, 0)?;
        let folder =
            if prefix.is_empty() { PathBuf::new() } else { path(prefix.strip_suffix(b"/").context(GARBLED)?)? };
        let commits = match &*field(input, 0)? {
            b"none" => Commits::NoRepository,
            b"level" => Commits::Level,
            b"ahead" => Commits::Ahead,
            b"adrift" => Commits::Adrift,
            _ => bail!(GARBLED),
        };
        self.checkouts.push(Checkout { folder, commits, has_lost_its_start: field(input, 0)? != b"found" });
        let sides: [fn(&mut Change) -> &mut Content; 2] = [|it| &mut it.start, |it| &mut it.now];
        for side in sides {
            for (mode, path) in self.entries(input, &prefix)? {
                *side(self.files.entry(path).or_default()) = self.content(input, &mode, contents)?;
            }
        }
        Ok(())
    }

    fn entries(&mut self, input: &mut impl BufRead, prefix: &[u8]) -> Result<Vec<(Vec<u8>, PathBuf)>> {
        let mut entries = Vec::new();
        while let entry = field(input, 0)?
            && !entry.is_empty()
        {
            let (about, name) = entry.splitn(2, |it| *it == b'\t').collect_tuple().context(GARBLED)?;
            let path = path(&[prefix, name].concat())?;
            self.files.entry(path.clone()).or_default();
            entries.push((about.get(..6).context(GARBLED)?.to_vec(), path));
            if entries.len().max(self.files.len()) > MOST_FILES {
                return Err(too_much(&format!("{MOST_FILES} files")));
            }
        }
        Ok(entries)
    }

    fn content(&mut self, input: &mut impl BufRead, mode: &[u8], contents: &Contents) -> Result<Content> {
        let header = String::from_utf8(field(input, b'\n')?).context(GARBLED)?;
        let size: u64 = header.rsplit(' ').next().and_then(|it| it.parse().ok()).context(GARBLED)?;
        self.size = self.size.saturating_add(size);
        if self.size > MOST_BYTES {
            return Err(too_much(&format!("{} GiB", MOST_BYTES >> 30)));
        }
        let mut bytes = input.by_ref().take(size);
        let content = match mode {
            b"120000" if size < LONGEST_PATH => {
                let mut target = Vec::new();
                bytes.read_to_end(&mut target)?;
                Content::Link(OsString::from_vec(target).into())
            }
            b"100644" | b"100755" => Content::File {
                bytes: contents.add(bytes).context("cannot copy its files to hole's home")?,
                executable: mode == b"100755",
            },
            _ => bail!(GARBLED),
        };
        ensure!(field(input, b'\n')?.is_empty(), GARBLED);
        Ok(content)
    }
}

fn too_much(limit: &str) -> anyhow::Error {
    let fix = "add what is built or downloaded to its .gitignore, or commit there and use `git fetch`";
    ui::hint(format_args!("its changes are more than {limit}"), fix)
}

fn field(input: &mut impl BufRead, end: u8) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(LONGEST_PATH + 100).read_until(end, &mut bytes)?;
    ensure!(bytes.pop() == Some(end), GARBLED);
    Ok(bytes)
}

/// One that stays below where it starts, and has a single spelling.
fn path(bytes: &[u8]) -> Result<PathBuf> {
    ensure!(bytes.split(|it| *it == b'/').all(|name| !matches!(name, b"" | b"." | b"..")), GARBLED);
    Ok(OsString::from_vec(bytes.to_vec()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(prefix: &str, entry: &str, blob: &str) -> Result<Report> {
        let text = format!("checkout\0{prefix}\0level\0found\0\0{entry}\0\0{blob}end\0");
        parse(text.as_bytes(), &Contents::only_measured("/nowhere".as_ref()))
    }

    #[test]
    fn a_report_names_only_files_below_the_project_and_has_a_limit() {
        let (file, blob) = (|name: &str| format!("100644 id 0\t{name}"), "id blob 2\nhi\n");
        let report = parsed("sub/", &file("a\tb\nc"), blob).unwrap();
        assert_eq!(report.files.keys().collect_vec(), ["sub/a\tb\nc"]);
        for (prefix, name) in [("", "../a"), ("", "/a"), ("", "a/./b"), ("", "a/"), ("", ""), ("../", "a"), ("/", "a")]
        {
            assert!(parsed(prefix, &file(name), blob).is_err(), "{prefix}{name}");
        }
        for blob in ["id blob 9\nhi\n", "id blob 1\nhi\n", "id missing\n"] {
            assert!(parsed("", &file("a"), blob).is_err(), "{blob}");
        }
        assert!(parsed("", "104755 id 0\ta", blob).is_err());
        let huge = parsed("", &file("a"), "id blob 99999999999\n").err().unwrap();
        assert_eq!(huge.to_string(), "its changes are more than 10 GiB");
    }
}
