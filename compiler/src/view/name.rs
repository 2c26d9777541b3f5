//! A file's name, compared as the folder that holds it would.

use std::borrow::Cow;
use std::ffi::OsStr;

use unicode_normalization::UnicodeNormalization;

pub struct Name<'a> {
    pub exact: &'a OsStr,
    pub(super) folded: Cow<'a, str>,
    ignores_case: &'a dyn Fn() -> bool,
}

impl<'a> Name<'a> {
    /// `ignores_case` is asked only when the answer matters.
    pub fn new(exact: &'a OsStr, ignores_case: &'a dyn Fn() -> bool) -> Self {
        let folded = match exact.to_string_lossy() {
            Cow::Borrowed(text) => fold(text),
            Cow::Owned(text) => fold(&text).into_owned().into(),
        };
        Self { exact, folded, ignores_case }
    }

    /// In a folder that tells all spellings apart.
    pub fn plain(exact: &'a OsStr) -> Self {
        Self { exact, folded: Cow::Borrowed(""), ignores_case: &|| false }
    }

    /// Another name in the same folder.
    pub(super) fn beside<'b>(&'b self, other: &'b str) -> Name<'b> {
        Name::new(other.as_ref(), self.ignores_case)
    }

    /// Some folders mind case but not the form of accents, so only a name of ASCII is ever taken to the letter.
    pub(super) fn has_other_spellings(&self) -> bool {
        !self.folded.is_empty() && (!self.exact.is_ascii() || (self.ignores_case)())
    }

    /// Whether some file system takes it for `.git`.
    pub fn may_be_git(&self) -> bool {
        [".git", "git~1"].contains(&&*self.folded)
    }

    /// `other` is ASCII.
    pub(super) fn is(&self, other: &str) -> bool {
        self.exact == other || (self.folded.eq_ignore_ascii_case(other) && self.has_other_spellings())
    }
}

/// What all spellings of a name have in common on any file system: APFS, HFS+, NTFS, FAT, or Linux's with casefold.
pub(super) fn fold(name: &str) -> Cow<'_, str> {
    let name = Some(name.trim_end_matches(['.', ' '])).filter(|it| !it.is_empty()).unwrap_or(name);
    if !name.is_ascii() {
        let is_ignored = |it: &char| matches!(it, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
        let letters = name.nfd().filter(|it| !is_ignored(it));
        letters.flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfc().collect()
    } else if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}
