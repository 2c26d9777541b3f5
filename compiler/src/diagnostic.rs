//! Where a value came from, and the errors and warnings that point there.

use std::fmt::{self, Write};
use std::ops::{Deref, Range};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::{Deserialize, Serialize, Serializer};

use crate::printable::blot;
pub use crate::printable::{escape, escape_controls, redact, redact_setting};
use crate::value::{Invalid, Name};

/// Past this many, a list of diagnostics only counts the rest.
const MOST_SHOWN: usize = 100;
/// How many characters of a long line are shown before, under and after the carets.
const EXCERPT_WIDTH: usize = 100;
/// How many bytes around the carets are searched for a credential that reaches into what is shown.
const EXCERPT_REACH: usize = 8192;
/// A message may quote a value of any length.
const LONGEST_MESSAGE: usize = 2000;

/// Who answers for a value. Trust is asked for `Project` only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Scope {
    #[default]
    BuiltIn,
    Global,
    /// The project's settings, a global profile that only the project switches on, or a file inside the project
    /// that the global settings name.
    Project,
    Flag,
    /// A policy outside the project.
    Policy,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub scope: Scope,
    /// The file as it is shown to the user, or the flag, or the name of something built in.
    pub file: Arc<str>,
    /// Counted from 1; 0 where there are no lines.
    pub line: usize,
    pub profile: Option<Name>,
    /// What the value was unfolded from, such as `preset github`.
    pub via: Option<Arc<str>>,
    #[serde(skip)]
    pub excerpt: Option<Excerpt>,
}

/// A range of bytes in a file's text.
#[derive(Clone)]
pub struct Excerpt {
    pub text: Arc<str>,
    pub span: Range<usize>,
}

impl Origin {
    pub fn new(scope: Scope, file: &str, line: usize) -> Self {
        Self { scope, file: file.into(), line, ..Self::default() }
    }

    /// `what` completes "asked for by …", for example `agent claude`.
    pub fn built_in(what: &str) -> Self {
        Self::new(Scope::BuiltIn, what, 0)
    }

    pub fn flag(flag: &str) -> Self {
        Self::new(Scope::Flag, flag, 0)
    }

    pub fn is_project(&self) -> bool {
        self.scope == Scope::Project
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = if self.file.is_empty() { "built in".to_owned() } else { escape(&self.file) };
        if self.line > 0 {
            write!(text, ":{}", self.line)?;
        }
        let profile = self.profile.iter().map(|name| format!("profile {name}"));
        let details: Vec<_> = profile.chain(self.via.as_deref().map(escape)).collect();
        if !details.is_empty() {
            write!(text, " ({})", details.join(", "))?;
        }
        f.pad(&text)
    }
}

impl Excerpt {
    /// The line around the span, escaped and cut to a readable length, and the span within it.
    fn line(&self) -> Option<(String, Range<usize>)> {
        let in_line = |c: &char| !matches!(c, '\n' | '\r');
        let shown = |text: String| escape_controls(&text.replace('\t', "    "));
        let from =
            (self.span.start.saturating_sub(EXCERPT_REACH)..).take(4).find(|at| self.text.is_char_boundary(*at))?;
        let around: String = self.text.get(from..)?.chars().take(2 * EXCERPT_REACH).collect();
        let (text, start) = (blot(&around), self.span.start - from);
        let before = text.get(..start)?.chars().rev().take_while(in_line).take(EXCERPT_WIDTH);
        let before = shown(before.collect::<Vec<_>>().into_iter().rev().collect());
        let marked = text.get(start..text.len().min(start + self.span.len()))?;
        let marked: String = marked.chars().take_while(in_line).take(EXCERPT_WIDTH).collect();
        let rest = text.get(start + marked.len()..)?;
        let after = shown(rest.chars().take_while(in_line).take(EXCERPT_WIDTH).collect());
        let marked = shown(marked);
        Some((format!("{before}{marked}{after}"), before.len()..before.len() + marked.len()))
    }
}

// Neither of these reads the text, which every value of a file shares and which may be large.
impl fmt::Debug for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.span.fmt(f)
    }
}

impl PartialEq for Excerpt {
    fn eq(&self, other: &Self) -> bool {
        self.span == other.span
    }
}

impl Eq for Excerpt {}

/// A value and where it came from. It compares, prints and serializes as the value alone.
#[derive(Clone, Debug)]
pub struct Sourced<T> {
    pub value: T,
    pub origin: Origin,
}

impl<T> Sourced<T> {
    pub fn new(value: T, origin: Origin) -> Self {
        Self { value, origin }
    }

    /// Another value with the same origin.
    pub fn with<U>(&self, value: U) -> Sourced<U> {
        Sourced::new(value, self.origin.clone())
    }
}

impl<T> Deref for Sourced<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: PartialEq> PartialEq for Sourced<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Eq> Eq for Sourced<T> {}

impl<T: fmt::Display> fmt::Display for Sourced<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl<T: Serialize> Serialize for Sourced<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(serializer)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Error,
    Warning,
}

/// Message and hint may quote input as it is: they are escaped when shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub origin: Option<Box<Origin>>,
    pub hint: Option<String>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), origin: None, hint: None }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    pub fn at(self, origin: &Origin) -> Self {
        Self { origin: Some(Box::new(origin.clone())), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn render(&self, colour: bool) -> String {
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        let mut group = Group::with_title(level.primary_title(escape(&shortened(&self.message))));
        if let Some(origin) = &self.origin {
            group = match origin.excerpt.as_ref().and_then(Excerpt::line) {
                Some((line, span)) => {
                    let label = origin.profile.as_ref().map(|name| format!("in profile {name}"));
                    let snippet = Snippet::source(line).line_start(origin.line).path(escape(&origin.file));
                    group.element(snippet.annotation(AnnotationKind::Primary.span(span).label(label)))
                }
                None => group.element(annotate_snippets::Origin::path(origin.to_string())),
            };
        }
        if let Some(hint) = &self.hint {
            let lines: Vec<_> = shortened(hint).lines().map(escape).collect();
            group = group.element(Level::HELP.with_name("hint").message(lines.join("\n")));
        }
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }
}

fn shortened(text: &str) -> String {
    let text = redact(text);
    match text.char_indices().nth(LONGEST_MESSAGE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostic {}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    pub fn has_errors(&self) -> bool {
        self.iter().any(Diagnostic::is_error)
    }

    /// Fails if there is an error among them, and otherwise gives back the warnings.
    pub fn into_result(self) -> Result<Self, Self> {
        if self.has_errors() { Err(self) } else { Ok(self) }
    }

    pub fn render(&self, colour: bool) -> String {
        // Errors come first, so that a flood of warnings cannot push them out.
        let ordered = self.iter().filter(|d| d.is_error()).chain(self.iter().filter(|d| !d.is_error()));
        let mut parts: Vec<_> = ordered.take(MOST_SHOWN).map(|d| d.render(colour)).collect();
        if self.len() > MOST_SHOWN {
            parts.push(format!("… and {} more", self.len() - MOST_SHOWN));
        }
        parts.join("\n\n")
    }
}

impl Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl From<Vec<Diagnostic>> for Diagnostics {
    fn from(list: Vec<Diagnostic>) -> Self {
        Self(list)
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, more: I) {
        self.0.extend(more);
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(list: I) -> Self {
        Self(list.into_iter().collect())
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Diagnostics {
    type Item = &'a Diagnostic;
    type IntoIter = std::slice::Iter<'a, Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostics {}

impl Invalid {
    pub fn at(self, origin: &Origin) -> Diagnostic {
        Diagnostic::from(self).at(origin)
    }
}

impl From<Invalid> for Diagnostic {
    fn from(invalid: Invalid) -> Self {
        Diagnostic::error(invalid.message).hint(invalid.hint)
    }
}
