//! The keys of a JSON body's outermost object, which Laravel takes for the fields of a form.

use super::{Refused, overrides, unreadable};

/// Room for `_method` with every letter escaped.
const LONGEST_KEY: usize = 64;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Json {
    depth: usize,
    is_in_text: bool,
    is_escaped: bool,
    /// The start of the last text, with its quotes.
    text: Vec<u8>,
    pub is_over: bool,
}

impl Json {
    pub fn read(&mut self, piece: &[u8]) -> Result<(), Refused> {
        for &byte in piece {
            match byte {
                _ if self.is_over => break,
                _ if self.is_in_text => {
                    self.text.extend((self.text.len() < LONGEST_KEY).then_some(byte));
                    self.is_in_text = self.is_escaped || byte != b'"';
                    self.is_escaped = !self.is_escaped && byte == b'\\';
                }
                b' ' | b'\t' | b'\r' | b'\n' => {}
                b'{' => self.depth += 1,
                // A byte order mark.
                0xef | 0xbb | 0xbf if self.depth == 0 => {}
                _ if self.depth == 0 => self.is_over = true,
                b'[' => self.depth += 1,
                b'}' | b']' => (self.depth, self.is_over) = (self.depth - 1, self.depth == 1),
                b'"' => {
                    self.text.clear();
                    self.text.push(byte);
                    self.is_in_text = true;
                }
                b':' if self.depth == 1 => {
                    if serde_json::from_slice(&self.text).is_ok_and(|key: String| key.eq_ignore_ascii_case("_method")) {
                        return Err(overrides());
                    }
                }
                b':' | b',' | b'+' | b'-' | b'.' => {}
                _ if byte.is_ascii_alphanumeric() => {}
                // Behind a comment or a single quote, a lenient reader would see other keys.
                _ => return Err(unreadable("it is not plain JSON")),
            }
        }
        Ok(())
    }
}
