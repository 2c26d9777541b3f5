//! Looks for a field by which a framework would take a POST for another method: in a form, in JSON or among parts.

mod json;
mod parts;

use encoding_rs::Encoding;
use url::form_urlencoded;

use super::Refused;
use json::Json;
use parts::Parts;

/// Refuses a form or a query that names another method.
pub fn check_form(form: &[u8]) -> Result<(), Refused> {
    let mut names = form.split(|byte| *byte == b';').flat_map(form_urlencoded::parse).map(|(name, _)| name);
    names.try_for_each(|name| check_name(&name))
}

/// PHP reads a dot in a name as `_`, and Rack drops the brackets around one.
fn check_name(name: &str) -> Result<(), Refused> {
    let name = name.trim_start().to_lowercase().replace(['.', '-'], "_");
    let name = name.trim_start_matches(['$', '[', ']']).split(['[', ']', '\0']).next().unwrap_or_default();
    match ["_method", "_httpmethod", "httpmethod", "x_http_method_override"].contains(&name) {
        true => Err(overrides()),
        false => Ok(()),
    }
}

fn overrides() -> Refused {
    Refused::ambiguous("a parameter such as `_method` names another method")
}

/// For a body that may be harmless.
pub fn unreadable(why: impl std::fmt::Display) -> Refused {
    let fix = "a rule with `*` as its method lets it pass unread";
    Refused::ambiguous(format_args!("its body cannot be searched for `_method`, since {why}; {fix}"))
}

pub(super) enum Format {
    Form,
    Scanned(Scan),
    Other,
}

impl Format {
    /// From the values of `Content-Type` and `Content-Encoding`.
    pub(super) fn of(types: &[String], encodings: &[String]) -> Result<Self, Refused> {
        let written = match types {
            [] => "",
            [written] => written,
            _ => return Err(unreadable("it has two types")),
        };
        let kind = written.to_ascii_lowercase();
        // Rack reads a body of no type as a form, and Laravel looks for these words anywhere in the header.
        let is_form = kind.starts_with([';', ',']) || kind.is_empty() || kind.contains("x-www-form-urlencoded");
        let (is_json, has_parts) = (kind.contains("/json") || kind.contains("+json"), kind.contains("multipart/"));
        if !(is_form || is_json || has_parts) {
            return Ok(Self::Other);
        }
        let mut charsets = kind.split("charset").skip(1).map(|rest| {
            let label = rest.split([';', ',']).next().unwrap_or(rest).trim_matches([' ', '\t', '=', '"']);
            Encoding::for_label(label.as_bytes())
        });
        if !charsets.all(|it| it.is_some_and(Encoding::is_ascii_compatible)) {
            return Err(unreadable("its charset does not extend ASCII"));
        }
        // A server may also ignore the header, and then finds no JSON in gzip. It could find parts or a form there.
        let is_gzip = match encodings.join(",").to_ascii_lowercase().as_str() {
            "" | "identity" => false,
            "gzip" | "x-gzip" if !is_form && !has_parts => true,
            _ => return Err(unreadable("it is compressed, and is not JSON in gzip")),
        };
        match (is_form, is_json || has_parts) {
            (true, true) => Err(unreadable("it has two types")),
            (true, false) => Ok(Self::Form),
            (false, _) => {
                let parts = has_parts.then(|| Parts::new(written)).transpose()?;
                Ok(Self::Scanned(Scan { json: is_json.then(Json::default), parts, is_gzip }))
            }
        }
    }
}

/// Reads a body piece by piece, and keeps a few KiB at most. It refuses the piece in which a field's name ends, so
/// the value never leaves if no piece goes on before it is read.
#[derive(Debug, PartialEq)]
pub struct Scan {
    json: Option<Json>,
    parts: Option<Parts>,
    /// The pieces must be inflated first.
    pub is_gzip: bool,
}

impl Scan {
    pub fn read(&mut self, piece: &[u8]) -> Result<(), Refused> {
        self.json.iter_mut().try_for_each(|json| json.read(piece))?;
        self.parts.iter_mut().try_for_each(|parts| parts.read(piece))
    }

    /// Whether nothing that follows can be a field.
    pub fn is_over(&self) -> bool {
        self.parts.is_none() && self.json.as_ref().is_none_or(|json| json.is_over)
    }
}
