//! The trust prompt, and what `hole trust show` prints.

use std::fmt::Write;

use hole_compiler::diagnostic::escape;
use hole_compiler::review::statement::{Kind, Statement};
use hole_compiler::review::trust::{Record, Review};
use itertools::Itertools;

use super::{BOLD, DIM, RED, YELLOW, origin_words, unified};

/// All that a yes would accept. `asker` is the settings file or the bundle.
pub fn request(review: &Review, asker: &str) -> String {
    let is_first = review.is_first && review.dropped.is_empty();
    let title = match is_first {
        true => "This project wants things that reach outside the sandbox:",
        false => "This project wants more than you accepted before:",
    };
    let mut out = format!("\n  {BOLD}{title}{BOLD:#}\n  {}\n\n", escape(asker));
    for (kind, asks) in &review.asks.iter().chunk_by(|ask| ask.statement.kind) {
        heading(&mut out, kind);
        for ask in asks {
            let sign = match (is_first, ask.is_edit) {
                (true, _) => "",
                (false, true) => "~ ",
                (false, false) => "+ ",
            };
            line(&mut out, sign, &ask.statement);
            out.extend(ask.script.iter().map(|diff| unified(diff, "          ")));
        }
    }
    for (kind, guards) in &review.dropped.iter().chunk_by(|guard| guard.kind) {
        let about = kind.about();
        let _ = writeln!(
            out,
            "    {BOLD}{}{BOLD:#} — {RED}no longer{RED:#} {} as in the last run",
            about.setting, about.effect
        );
        guards.for_each(|guard| line(&mut out, "- ", guard));
    }
    out.push('\n');
    if review.asks.iter().any(|ask| ask.statement.kind.runs_script_outside()) {
        out += "  A yes covers the text of these scripts, but not the files that they source or run.\n";
    }
    out + "  Anyone who can change the repository could have written these.\n"
}

pub fn record(record: &Record) -> String {
    let mut out = String::new();
    for (kind, grants) in &record.grants().iter().chunk_by(|grant| grant.kind) {
        heading(&mut out, kind);
        for grant in grants {
            let hash = grant.content().map(|hash| format!("  {DIM}sha256 {}{DIM:#}", escape(hash))).unwrap_or_default();
            let _ = writeln!(out, "        {}{hash}", escape(&grant.words));
        }
    }
    for (profile, guards) in &record.guards().chunk_by(|(profile, _)| *profile) {
        let profile = profile.map(|name| format!(" with the profile {}", escape(name))).unwrap_or_default();
        let _ = writeln!(out, "    {BOLD}the last run{profile}{BOLD:#} — had these, so dropping one asks first");
        for (_, guard) in guards {
            let _ = writeln!(out, "        {}: {}", guard.kind.about().label, escape(&guard.words));
        }
    }
    out
}

fn heading(out: &mut String, kind: Kind) {
    let about = kind.about();
    let _ = writeln!(out, "    {BOLD}{}{BOLD:#} — {}", about.setting, about.effect);
}

fn line(out: &mut String, sign: &str, statement: &Statement) {
    let source = origin_words(statement);
    let source = if source.is_empty() { source } else { format!("  {DIM}{source}{DIM:#}") };
    let _ = writeln!(out, "        {sign}{}{source}", escape(&statement.words));
    out.extend(statement.caution.map(|caution| format!("          {YELLOW}{caution}{YELLOW:#}\n")));
}
