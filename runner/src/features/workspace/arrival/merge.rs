//! Joins what the user and the agent have each done to one file.

use std::fs;

use anyhow::{Context, Result};
use hole_guard::files::{Spot, Version};

use super::super::contents::Content;
use super::super::project;
use super::super::work::Work;
use super::{LARGEST_READ, Outcome};

pub(super) fn merge(work: &Work, spot: &Spot, base: &Content, host: &Content, agents: &Content) -> Result<Outcome> {
    let conflict = |why: &str| Ok(Outcome::Conflict(why.to_owned(), None));
    if base.stands_for(host) || agents.stands_for(host) {
        return Ok(Outcome::Put(agents.clone()));
    }
    let (
        Content::File { bytes: old, executable: was_executable },
        Content::File { bytes: ours, executable: stays_executable },
        Content::File { bytes: theirs, executable: is_executable },
    ) = (base, host, agents)
    else {
        return match (base, host, agents) {
            (Content::Absent, ..) => conflict("you have another file of that name"),
            (_, Content::Absent, _) => conflict("the agent changed it, and you no longer have it"),
            (.., Content::Absent) if is_untouched(work, spot, base, host)? => Ok(Outcome::Put(Content::Absent)),
            (.., Content::Absent) => conflict("the agent deleted it, and you have changed it"),
            _ => conflict("you have changed it too"),
        };
    };
    let executable = if is_executable == was_executable { *stays_executable } else { *is_executable };
    let file = |bytes| Content::File { bytes, executable };
    if old.stand_for(ours) || theirs == ours {
        return Ok(Outcome::Put(file(theirs.clone())));
    }
    if old.stand_for(theirs) {
        let hosts = work.contents.add(spot.open(rustix::fs::OFlags::RDONLY)?)?;
        return Ok(Outcome::Put(file(hosts)));
    }
    let [base, agents] = [base, agents].map(|it| work.contents.version(it, LARGEST_READ));
    let texts = [Version::at(spot, LARGEST_READ)?, base?, agents?].map(text);
    let [Some(ours), Some(mut old), Some(mut theirs)] = texts else {
        return conflict("you have changed it too, and it is no text that can be merged");
    };
    // With `core.autocrlf` or `eol`, a fresh checkout has other line ends than a file that an editor made.
    if has_returns(&ours) != has_returns(&old) {
        [old, theirs] = [old, theirs].map(|text| with_line_ends(&text, if has_returns(&ours) { "\r\n" } else { "\n" }));
    }
    let (merged, is_clean) = merge_lines(work, [ours, old, theirs])?;
    let merged = file(work.contents.add(&*merged)?);
    Ok(if is_clean {
        Outcome::Put(merged)
    } else {
        Outcome::Conflict("you changed the same lines".into(), Some(merged))
    })
}

/// Whether the host's file differs only as two checkouts of one commit may: in its mode, or in its line ends.
fn is_untouched(work: &Work, spot: &Spot, base: &Content, host: &Content) -> Result<bool> {
    let (Content::File { bytes: old, .. }, Content::File { bytes: ours, .. }) = (base, host) else { return Ok(false) };
    if old.stand_for(ours) {
        return Ok(true);
    }
    let texts = [work.contents.version(base, LARGEST_READ)?, Version::at(spot, LARGEST_READ)?].map(text);
    Ok(matches!(texts, [Some(old), Some(ours)] if with_line_ends(&old, "\n") == with_line_ends(&ours, "\n")))
}

fn text(version: Version) -> Option<Vec<u8>> {
    match version {
        Version::File { bytes, .. } if !bytes.contains(&0) => Some(bytes),
        _ => None,
    }
}

/// As git would, but on copies outside of any project, so that no attribute chooses the program.
fn merge_lines(work: &Work, texts: [Vec<u8>; 3]) -> Result<(Vec<u8>, bool)> {
    const NAMES: [&str; 3] = ["yours", "start", "agent"];
    let scratch = tempfile::tempdir()?;
    NAMES.iter().zip(texts).try_for_each(|(name, text)| fs::write(scratch.path().join(name), text))?;
    let mut git = project(&work.instance).at(scratch.path()).git()?;
    let output = git.args(["merge-file", "--stdout"]).args(NAMES).output().context("cannot run `git`")?;
    // It counts the conflicts, up to 127.
    let conflicts = output.status.code().filter(|it| *it < 128);
    let conflicts = conflicts.with_context(|| String::from_utf8_lossy(&output.stderr).trim().to_owned())?;
    Ok((output.stdout, conflicts == 0))
}

fn has_returns(text: &[u8]) -> bool {
    text.split_inclusive(|it| *it == b'\n').next().is_some_and(|line| line.ends_with(b"\r\n"))
}

fn with_line_ends(text: &[u8], end: &str) -> Vec<u8> {
    let lines = text.split_inclusive(|it| *it == b'\n');
    let lines = lines.map(|line| match line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")) {
        Some(bare) => [bare, end.as_bytes()].concat(),
        None => line.to_vec(),
    });
    lines.flatten().collect()
}
