//! A text file as editors save it, and places in it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use jsonc_parser::ast::{Object, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::limits;
use crate::diagnostic::{Diagnostic, Diagnostics, Excerpt, Origin, Scope};

/// Where a project keeps its settings.
pub const SETTINGS: &str = ".hole/settings.json";

/// JSON with comments and trailing commas, and no other liberty.
pub(super) const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// The text of a user's file: UTF-8, or UTF-16 with its byte order mark. What is neither becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// A settings file, or another text file that a user writes: UTF-8 or UTF-16, with any line ends.
#[derive(Clone, Debug)]
pub struct SettingsFile {
    origin: Origin,
    text: Arc<str>,
    line_starts: Vec<usize>,
    /// What the byte order mark said, if there was one.
    marked: Option<&'static Encoding>,
}

impl SettingsFile {
    /// `name` is how the file is shown in messages.
    pub fn new(scope: Scope, name: &str, bytes: &[u8]) -> Result<Self, Diagnostics> {
        let origin = Origin::new(scope, name, 0);
        if bytes.len() > limits::FILE_SIZE {
            let message = format!("the file is larger than the limit of {} MiB", limits::FILE_SIZE >> 20);
            return Err(Diagnostic::error(message).at(&origin).hint("check that this is the file you meant").into());
        }
        let (text, _, is_malformed) = UTF_8.decode(bytes);
        let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
        let file = Self { marked, ..Self::from_text(origin, &text) };
        match text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
            // No excerpt, since the file may hold secrets.
            Some(at) => Err(Diagnostic::error("the file is not text in UTF-8, or in UTF-16 with a byte order mark")
                .at(&Origin { excerpt: None, ..file.origin_at(at..at) })
                .hint("save it as UTF-8")
                .into()),
            None => Ok(file),
        }
    }

    pub(super) fn from_text(origin: Origin, text: &str) -> Self {
        let ends = text.match_indices(['\n', '\r']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
        let line_starts = std::iter::once(0).chain(ends.map(|(at, _)| at + 1)).collect();
        Self { origin, text: text.into(), line_starts, marked: None }
    }

    pub fn name(&self) -> &str {
        &self.origin.file
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Edited text, in this file's encoding.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        match self.marked {
            Some(encoding) if encoding == UTF_16LE => units().flat_map(u16::to_le_bytes).collect(),
            Some(encoding) if encoding == UTF_16BE => units().flat_map(u16::to_be_bytes).collect(),
            Some(_) => format!("\u{feff}{text}").into(),
            None => text.into(),
        }
    }

    /// Each line, with its end, and the offset at which it starts.
    pub(super) fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let ends = self.line_starts.iter().skip(1).copied().chain([self.text.len()]);
        self.line_starts.iter().zip(ends).map(|(start, end)| (*start, &self.text[*start..end]))
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.origin
    }

    pub(crate) fn origin_at(&self, span: Range<usize>) -> Origin {
        let line = self.line_starts.partition_point(|start| *start <= span.start);
        Origin { line, excerpt: Some(Excerpt { text: self.text.clone(), span }), ..self.origin.clone() }
    }

    pub(super) fn origin_of(&self, node: &impl Ranged) -> Origin {
        self.origin_at(node.start()..node.end())
    }

    /// The object that the file holds. A file of only comments and space holds an empty one.
    pub(super) fn parse(&self) -> Result<Object<'_>, Diagnostic> {
        let parsed = parse_to_ast(&self.text, &CollectOptions::default(), &SYNTAX);
        match parsed.map_err(|error| self.syntax_error(&error))?.value {
            Some(Value::Object(object)) => Ok(object),
            Some(other) => Err(Diagnostic::error("settings must be one object")
                .at(&self.origin_of(&other))
                .hint(r#"write them as `{ "network": { "allow": ["example.com"] } }`"#)),
            None => Ok(Object { range: jsonc_parser::common::Range::new(0, 0), properties: Vec::new() }),
        }
    }

    pub(super) fn syntax_error(&self, error: &ParseError) -> Diagnostic {
        let span = error.range();
        let span = self.text.floor_char_boundary(span.start)..self.text.ceil_char_boundary(span.end.max(span.start));
        let rest = &self.text[span.start..];
        let hint = match error.kind() {
            ParseErrorKind::NestingDepthExceeded => "the limit is 512 levels; no setting lies deeper than 7",
            _ if rest.starts_with(['“', '”', '„', '‘', '’', '\'']) => "use straight double quotes: \"",
            _ if rest.starts_with('#') => "a comment starts with `//`",
            _ if rest.starts_with("<<<<<<<") => "finish resolving the merge conflict",
            ParseErrorKind::ExpectedComma => "put a `,` between the entries",
            ParseErrorKind::UnexpectedComma => "remove this `,`",
            ParseErrorKind::UnterminatedArray => "close the list with `]`",
            ParseErrorKind::UnterminatedObject => "close the object with `}`",
            ParseErrorKind::String(_) => "end the text with `\"`; inside it, write `\\\\` for a backslash",
            ParseErrorKind::UnexpectedWord | ParseErrorKind::ExpectedStringObjectProperty => {
                "keys and text go in double quotes; `true` and `false` are in lower case"
            }
            _ => "the file must be one JSON object; comments and trailing commas are allowed",
        };
        let message = format!("this is not valid JSON: {}", error.kind().to_string().to_lowercase());
        Diagnostic::error(message).at(&self.origin_at(span)).hint(hint)
    }
}
