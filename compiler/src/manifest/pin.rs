//! What `--expect` and `--locked` accept.

use super::recorded;
use super::verify::{Drift, drift};
use crate::bundle::{Bundle, Files};
use crate::diagnostic::{Diagnostic, Diagnostics, Scope};
use crate::review::diff::{Diff, Effect};
use crate::review::statement::{self, Statement};

/// A whole digest. A short one could be matched by an agent that tries settings until one fits.
pub fn parse_digest(text: &str) -> Result<String, &'static str> {
    let digest = text.strip_prefix("sha256:").unwrap_or(text).to_ascii_lowercase();
    let is_whole = digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_whole.then_some(digest).ok_or("a digest is 64 hexadecimal digits, as `hole plan` prints it")
}

pub fn expect(run: &Bundle, expected: &str) -> Result<(), Diagnostic> {
    let digest = run.digest();
    if digest == expected {
        return Ok(());
    }
    Err(Diagnostic::error(format!("the bundle's digest is {digest}, not the expected {expected}")).hint(
        "review it again with `hole plan` and the same flags; your own settings and flags are part of the digest",
    ))
}

pub struct Locked {
    /// An older hole compiled the committed bundle, and this one permits nothing more.
    pub is_older: bool,
    /// To be shown above a refusal.
    pub changes: Diff,
    pub verdict: Result<(), Diagnostic>,
}

/// The files committed as `name` must be `own`, the bundle of the project's settings alone, and `run` no wider.
pub fn locked(name: &str, committed: &Files, own: &Bundle, run: &Bundle) -> Result<Locked, Diagnostics> {
    let drift = drift(committed, own);
    let (changes, verdict) = match drift {
        None | Some(Drift::Templates) => {
            let mut added = Diff::between(own, run);
            let is_required = |it: &Statement| it.origin.as_ref().is_some_and(|origin| origin.scope == Scope::Policy);
            added.changes.retain(|change| change.effect == Effect::Wider && !is_required(change.statement()));
            let cause = format!("--locked: your own settings and flags widen {name}, as listed above");
            let fix = "drop them for this run, or move them to the project's settings and run `hole compile`";
            let verdict = if added.is_empty() { Ok(()) } else { Err(Diagnostic::error(cause).hint(fix)) };
            (added, verdict)
        }
        Some(Drift::WiderTemplates) => {
            let upgrade = Diff::of(&recorded::statements(committed)?, &statement::of(own.sandbox()));
            let cause = format!("--locked: this hole permits more than the one that compiled {name}, as listed above");
            (upgrade, Err(Diagnostic::error(cause).hint("run `hole compile`, and review and commit it")))
        }
        Some(Drift::Stale | Drift::Edited | Drift::Conflicted | Drift::Newer) => {
            let cause = format!("--locked: {name} is not what the settings compile to");
            let fix = "`hole check` shows the difference, and `hole compile` writes the bundle again";
            (Diff::default(), Err(Diagnostic::error(cause).hint(fix)))
        }
    };
    Ok(Locked { is_older: drift == Some(Drift::Templates), changes, verdict })
}
