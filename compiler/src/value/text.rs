//! Text with `$VAR` and `${VAR}` in it.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use super::{Invalid, VariableName};

/// Stands for a `$` that starts no variable. `$$` cannot, since passwords hold it.
const DOLLAR: &str = "${$}";

/// What symbolic paths and texts mean on one machine.
#[derive(Clone, Copy)]
pub struct Expansion<'a> {
    /// What `~` and `$HOME` stand for. The sandbox's home has the same path as the user's.
    pub home: &'a Path,
    pub project: &'a Path,
    pub variables: &'a BTreeMap<String, String>,
}

checked_string!(
    /// Any text without a NUL, kept as written.
    Text,
    |text| match text.contains('\0') {
        true => Err(Invalid::new("the text holds a NUL character, which no program can be given", "remove it")),
        false => Ok(text.to_owned()),
    }
);

impl Text {
    /// The text that expands to this variable's value.
    pub fn variable(name: &VariableName) -> Self {
        Self(format!("${{{name}}}"))
    }

    /// The host variables that it reads. `HOME` is not one: it means the sandbox's home.
    pub fn variables(&self) -> Vec<VariableName> {
        variables(&self.0)
    }

    /// A variable that is not set stays as written. A variable's value is not expanded again.
    pub fn expand(&self, expansion: &Expansion) -> String {
        expand(&self.0, expansion, str::to_owned)
    }
}

enum Piece<'a> {
    Plain(&'a str),
    Variable { name: &'a str, written: &'a str },
}

fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let (piece, length) = first_piece(rest)?;
        rest = &rest[length..];
        Some(piece)
    })
}

fn first_piece(text: &str) -> Option<(Piece<'_>, usize)> {
    let Some(after) = text.strip_prefix('$') else {
        let length = text.find('$').unwrap_or(text.len());
        return (length > 0).then(|| (Piece::Plain(&text[..length]), length));
    };
    if text.starts_with(DOLLAR) {
        return Some((Piece::Plain("$"), DOLLAR.len()));
    }
    let braced = after.strip_prefix('{');
    let name = VariableName::prefix_of(braced.unwrap_or(after));
    let length = match braced {
        _ if name.is_empty() => None,
        Some(inside) => inside[name.len()..].starts_with('}').then_some(name.len() + 3),
        None => Some(name.len() + 1),
    };
    Some(length.map_or((Piece::Plain("$"), 1), |length| (Piece::Variable { name, written: &text[..length] }, length)))
}

pub(super) fn variables(text: &str) -> Vec<VariableName> {
    let names = pieces(text).filter_map(|piece| match piece {
        Piece::Variable { name, .. } if name != "HOME" => Some(name),
        _ => None,
    });
    names.unique().filter_map(|name| name.parse().ok()).collect()
}

/// `quote` is applied to each variable's value.
pub(super) fn expand(text: &str, expansion: &Expansion, quote: fn(&str) -> String) -> String {
    pieces(text)
        .map(|piece| match piece {
            Piece::Plain(plain) => plain.to_owned(),
            Piece::Variable { name: "HOME", .. } => quote(&expansion.home.to_string_lossy()),
            Piece::Variable { name, written } => expansion.variables.get(name).map_or(written.to_owned(), |v| quote(v)),
        })
        .collect()
}

/// The spelling that expands to exactly `text`.
pub(super) fn literal(text: &str) -> String {
    text.replace('$', DOLLAR)
}
