//! Patterns of HTTP requests, and paths as a server will read them.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::Invalid;

const LONGEST_PATTERN: usize = 1024;
const LONGEST_PATH: usize = 16 << 10;
/// Stands for `%2F` in a decoded path, which can hold no control character of its own.
const ENCODED_SLASH: char = '\u{1}';
/// Some servers end a segment at these and others do not, so no wildcard matches them.
const DELICATE: [char; 4] = [ENCODED_SLASH, ';', '?', '#'];
/// Some servers take these for a slash or a dot.
const LOOK_ALIKES: [char; 7] = ['\\', '\u{2024}', '\u{2025}', '\u{fe52}', '\u{ff0e}', '\u{ff0f}', '\u{ff3c}'];
/// In a pattern, the method of a `GET` that asks to become a WebSocket.
pub const WEBSOCKET: &str = "WEBSOCKET";

/// A decoded path that has only one reading.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestPath(String);

impl RequestPath {
    /// The error completes "the path …".
    pub fn read(raw: &str) -> Result<Self, &'static str> {
        let Some(rest) = raw.strip_prefix('/') else { return Err("does not start with a slash") };
        if raw.len() > LONGEST_PATH {
            return Err("is longer than 16 KiB");
        }
        let mut path = String::with_capacity(raw.len());
        for segment in rest.split('/') {
            let decoded = percent_decode_str(segment).decode_utf8().map_err(|_| "is not UTF-8")?;
            if !segment.split('%').skip(1).all(starts_with_byte) {
                return Err("has a `%` that encodes nothing");
            } else if decoded.split('%').skip(1).any(starts_with_byte) {
                return Err("is encoded twice");
            } else if decoded.contains(char::is_control) || decoded.contains(LOOK_ALIKES) {
                return Err("has a backslash, a control character or a look-alike of a dot or slash");
            }
            path.push('/');
            path.extend(decoded.chars().map(|it| if it == '/' { ENCODED_SLASH } else { it }));
        }
        let is_dots = |part: &str| part.contains('.') && part.chars().all(|it| ". ".contains(it));
        if path.split(['/', ENCODED_SLASH]).any(|part| part.split(DELICATE).next().is_some_and(is_dots)) {
            Err("has a dot segment")
        } else if path.contains("//") {
            Err("has an empty segment")
        } else {
            Ok(Self(path))
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether only a pattern that spells out its encoded slash or its `;` can match it.
    pub fn is_delicate(&self) -> bool {
        self.0.contains(DELICATE)
    }
}

fn starts_with_byte(text: &str) -> bool {
    text.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
}

/// `METHOD /PATH`. `*` is any method, or any text within a segment; `**` is any number of segments.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestPattern {
    method: String,
    written: String,
    path: RequestPath,
}

impl RequestPattern {
    pub fn matches(&self, method: &str, path: &RequestPath) -> bool {
        self.takes(method) && self.matches_path(path)
    }

    fn takes(&self, method: &str) -> bool {
        self.method == method || (self.method == "*" && method != WEBSOCKET)
    }

    pub fn only_reads(&self) -> bool {
        ["GET", "HEAD", "OPTIONS"].contains(&self.method.as_str())
    }

    /// Knows only the case that is certain: `other` lies below a closing `**`.
    pub fn covers(&self, other: &Self) -> bool {
        let below = self.path.0.strip_suffix("**").and_then(|start| other.path.0.strip_prefix(start));
        self.takes(&other.method) && (self.path == other.path || below.is_some_and(|it| !it.contains(DELICATE)))
    }

    fn matches_path(&self, path: &RequestPath) -> bool {
        let (parts, segments): (Vec<_>, Vec<_>) = (self.path.0.split('/').collect(), path.0.split('/').collect());
        // Whether the parts so far match the first N segments.
        let mut reached = vec![false; segments.len() + 1];
        reached[0] = true;
        for (index, part) in parts.iter().enumerate() {
            let before = std::mem::replace(&mut reached, vec![false; segments.len() + 1]);
            // `/a/**` is what lies below `/a`, and not `/a` itself.
            let may_be_empty = index + 1 < parts.len();
            for (at, segment) in segments.iter().enumerate() {
                if *part == "**" {
                    reached[at] |= before[at] && may_be_empty;
                    reached[at + 1] = (before[at] || reached[at]) && !segment.contains(DELICATE);
                } else {
                    reached[at + 1] = before[at] && segment_matches(part, segment);
                }
            }
        }
        reached[segments.len()]
    }
}

fn segment_matches(pattern: &str, segment: &str) -> bool {
    pattern.matches(DELICATE).eq(segment.matches(DELICATE))
        && pattern.is_empty() == segment.is_empty()
        && pattern.split(DELICATE).zip(segment.split(DELICATE)).all(|(pattern, text)| starred(pattern, text))
}

/// Whether `text` is `pattern` with any text in the place of each `*`.
pub(super) fn starred(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = pieces.next().and_then(|first| text.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)).is_some_and(|rest| rest.ends_with(last))
}

impl FromStr for RequestPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let invalid = |why: &str, hint: &str| Invalid::new(format!("`{text}` {why}"), hint);
        let form = "write a method and a path, such as `GET /v1/**` or `POST /repos/*/issues`";
        let Some((method, written)) = text.split_once(char::is_whitespace) else {
            return Err(invalid("is not a method and a path", form));
        };
        let (method, written) = (method.to_ascii_uppercase(), written.trim());
        if method != "*" && !method.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'-') {
            return Err(invalid("does not start with one method", "give each method an entry, or write `*` for any"));
        } else if ["CONNECT", "TRACE"].contains(&method.as_str()) {
            return Err(invalid("has a method that never passes", "remove it"));
        } else if written.contains(['?', '#']) {
            return Err(invalid("has more than a path", "leave the query out: a rule holds whatever the query is"));
        }
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "/*-._~%@:;=+,!&()".contains(it);
        if text.len() > LONGEST_PATTERN || !written.chars().all(is_plain) || written.to_lowercase().contains("%2a") {
            let hint = "write `*` for any text within a segment, and other characters as in a URL, such as `%20`";
            return Err(invalid("is not the pattern of a path", hint));
        } else if written.split('/').any(|part| part != "**" && part.contains("**")) {
            return Err(invalid("has `**` inside a segment", "`**` stands alone between slashes, as in `/v1/**`"));
        }
        let path = RequestPath::read(written).map_err(|why| invalid(&format!("has a path that {why}"), form))?;
        Ok(Self { method, written: written.to_owned(), path })
    }
}

impl fmt::Display for RequestPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{} {}", self.method, self.written))
    }
}

as_text!(RequestPattern);
