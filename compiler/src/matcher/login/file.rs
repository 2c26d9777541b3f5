//! An agent's login file in its two forms: the real one, and the one with placeholders that sandboxes get.

use std::collections::BTreeMap;

use serde_json::Value;

use super::tokens::Source;
use super::{Flow, TokenKind, Tokens};
use crate::hash::sha256;

/// Where a JSON file has tokens, as JSON pointers.
pub type Fields = BTreeMap<String, TokenKind>;

pub struct LoginFile<'a> {
    pub flow: &'a Flow,
    pub fields: &'a Fields,
}

pub enum Reconciled {
    Unchanged,
    /// One form was deleted, so the other goes too.
    LoggedOut,
    Both {
        real: Vec<u8>,
        masked: Vec<u8>,
    },
}

impl LoginFile<'_> {
    /// `None` if it is no JSON. A file that needs no change keeps its bytes.
    fn rewritten(&self, bytes: &[u8], change: impl FnOnce(&mut Value)) -> Option<Vec<u8>> {
        let before: Value = serde_json::from_slice(bytes).ok()?;
        let mut after = before.clone();
        change(&mut after);
        Some(if after == before { bytes.to_vec() } else { format!("{after:#}\n").into_bytes() })
    }

    /// A quick look, which spares parsing a large file.
    pub fn may_hold_tokens(&self, bytes: &[u8]) -> bool {
        let mut names = self.fields.keys().filter_map(|place| place.rsplit('/').next());
        str::from_utf8(bytes).is_ok_and(|text| names.any(|name| text.contains(name)))
    }

    /// Of a file that a sandbox has written.
    pub fn concealed(&self, bytes: &[u8], tokens: &mut Tokens) -> Option<Vec<u8>> {
        self.rewritten(bytes, |json| tokens.conceal(self.flow, json, self.fields, Source::Sandbox))
    }

    /// `None` if its tokens are gone.
    pub fn revealed(&self, bytes: &[u8], tokens: &Tokens) -> Option<Vec<u8>> {
        let mut is_whole = true;
        let real = self.rewritten(bytes, |json| is_whole = tokens.reveal(json, self.fields));
        is_whole.then(|| real.unwrap_or_else(|| bytes.to_vec()))
    }

    /// What both forms of the file `name` must become. The one that has changed since they last agreed decides, and of
    /// two the newer.
    pub fn reconcile(
        &self,
        name: &str,
        [real, masked]: [Option<&[u8]>; 2],
        is_masked_newer: bool,
        tokens: &mut Tokens,
    ) -> Reconciled {
        let agreed = tokens.agreed.get(name).cloned();
        let has_changed = |index: usize, bytes| agreed.as_ref().is_none_or(|it| it[index] != sha256(bytes));
        let source = match (real, masked) {
            (None, None) if agreed.is_none() => return Reconciled::Unchanged,
            (Some(real), Some(masked)) => {
                let is_stale = has_changed(0, real) && !(has_changed(1, masked) && is_masked_newer);
                if is_stale || self.revealed(masked, tokens).is_none() { Ok(real) } else { Err(masked) }
            }
            (Some(real), None) if has_changed(0, real) => Ok(real),
            (None, Some(masked)) if agreed.is_none() => Err(masked),
            _ => {
                if !self.fields.is_empty() {
                    tokens.log_out();
                }
                return Reconciled::LoggedOut;
            }
        };
        let masked = match source {
            // Tokens cannot be found in a real file that is damaged or half written, so no sandbox gets it.
            Ok(real) => self.rewritten(real, |json| tokens.conceal(self.flow, json, self.fields, Source::RealFile)),
            Err(masked) => self.concealed(masked, tokens).or(Some(masked.to_vec())),
        };
        let both = masked.and_then(|masked| Some(Reconciled::Both { real: self.revealed(&masked, tokens)?, masked }));
        both.unwrap_or(Reconciled::Unchanged)
    }
}

impl Reconciled {
    /// Once both files are written.
    pub fn note(&self, name: &str, tokens: &mut Tokens) {
        match self {
            Self::Unchanged => {}
            Self::LoggedOut => drop(tokens.agreed.remove(name)),
            Self::Both { real, masked } => drop(tokens.agreed.insert(name.to_owned(), [real, masked].map(sha256))),
        }
    }
}
