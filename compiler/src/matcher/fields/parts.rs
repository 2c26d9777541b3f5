//! The headers of a multipart body's parts. Servers disagree on where a sloppy part begins and on what names it. So
//! the boundary counts wherever it stands, only tidy headers may follow it, and each word in them may be the name.

use memchr::memmem;

use super::{Refused, check_name, unreadable};

/// PHP cuts a line of 5 KiB in two.
const LONGEST_HEAD: usize = 4096;
const LONGEST_BOUNDARY: usize = 256;

#[derive(Debug, PartialEq)]
pub(super) struct Parts {
    delimiter: Vec<u8>,
    /// What may be the start of a delimiter, or is one with unfinished headers.
    unread: Vec<u8>,
}

impl Parts {
    pub fn new(content_type: &str) -> Result<Self, Refused> {
        let boundary = boundary(content_type).ok_or_else(|| unreadable("its type does not name one plain boundary"))?;
        Ok(Self { delimiter: format!("--{boundary}").into_bytes(), unread: Vec::new() })
    }

    pub fn read(&mut self, piece: &[u8]) -> Result<(), Refused> {
        self.unread.extend_from_slice(piece);
        let (finder, mut from) = (memmem::Finder::new(&self.delimiter), 0);
        let done = loop {
            match finder.find(&self.unread[from..]).map(|at| from + at) {
                Some(at) if self.check_head(&self.unread[at + self.delimiter.len()..])? => from = at + 1,
                Some(at) => break at,
                None => break from.max(self.unread.len().saturating_sub(self.delimiter.len())),
            }
        };
        self.unread = self.unread.split_off(done);
        Ok(())
    }

    /// Of what follows a delimiter. Says whether it is complete.
    fn check_head(&self, rest: &[u8]) -> Result<bool, Refused> {
        let untidy = || unreadable("a part does not begin with tidy headers");
        let head = match rest {
            [] | [b'-' | b'\r'] => return Ok(false),
            [b'-', b'-', ..] => return Ok(true),
            [b'\r', b'\n', head @ ..] => &head[..head.len().min(LONGEST_HEAD)],
            _ => return Err(untidy()),
        };
        for (index, line) in head.split_inclusive(|byte| *byte == b'\n').enumerate() {
            let whole = line.strip_suffix(b"\r\n");
            let text = whole.or(line.strip_suffix(b"\r")).unwrap_or(line);
            if text.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t') {
                return Err(untidy());
            }
            match whole {
                // With no header at all, Rack takes the content for the headers.
                Some([]) if index > 0 => return Ok(true),
                Some(line) if is_header(line) && memmem::find(line, &self.delimiter).is_none() => check_header(line)?,
                Some(_) => return Err(untidy()),
                None => {}
            }
        }
        if head.len() < LONGEST_HEAD { Ok(false) } else { Err(untidy()) }
    }
}

/// PHP takes what follows the first `boundary`, and Rack the last.
fn boundary(content_type: &str) -> Option<&str> {
    let (before, rest) = content_type.split_once("boundary=")?;
    let value = rest.split(';').next()?;
    let value = value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(value);
    let is_plain = |it: char| it.is_ascii_graphic() && !"\",\\".contains(it);
    let is_alone = before.trim_end().ends_with(';')
        && before.matches('"').count().is_multiple_of(2)
        && !before.to_ascii_lowercase().contains("boundary")
        && !rest.to_ascii_lowercase().replace([' ', '\t', '*'], "").contains("boundary=");
    Some(value).filter(|it| is_alone && (1..=LONGEST_BOUNDARY).contains(&it.len()) && it.chars().all(is_plain))
}

/// Any other line continues the one before it.
fn is_header(line: &[u8]) -> bool {
    let name = line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).count();
    name > 0 && line.get(name) == Some(&b':')
}

fn check_header(line: &[u8]) -> Result<(), Refused> {
    let line = String::from_utf8_lossy(line).to_ascii_lowercase();
    let packed = line.replace([' ', '\t', '"', '\\'], "");
    if [";name*", ":name*", ";name==?", ":name==?"].iter().any(|it| packed.contains(it)) {
        return Err(unreadable("the name of a part is encoded"));
    }
    // A backslash ends a word, or escapes the next letter.
    let ends_word = |it: char| it.is_ascii() && !it.is_ascii_alphanumeric() && !"_-.$[]".contains(it);
    [line.replace('\\', ""), line].iter().flat_map(|it| it.split(ends_word)).try_for_each(check_name)
}
