//! What to hide, to keep read-only and to hold in one folder.

use super::SettingsFile;
use super::reader::Reader;
use super::setting::Setting;
use crate::diagnostic::{Diagnostic, Diagnostics, Origin, Sourced};
use crate::value::Pattern;

section! {
    pub struct Patterns {
        pub exclude: Vec<Sourced<Pattern>>,
        pub protect: Vec<Sourced<Pattern>>,
        pub hold: Vec<Sourced<Pattern>>,
    }
}

impl Patterns {
    /// Those of a library or another mounted project. The rest of its settings may be anything, 1.x included.
    pub fn of_file(file: &SettingsFile) -> Result<Self, Diagnostics> {
        let root = file.parse()?;
        let mut reader = Reader::new(file, |_| None);
        let mut patterns = Self::default();
        // A key that is given twice counts both times, which can only hide more.
        for files in root.properties.iter().filter(|property| property.name.as_str() == "files") {
            reader.inside(files, |node, reader| {
                for property in reader.object(node).into_iter().flat_map(|files| &files.properties) {
                    let list = match property.name.as_str() {
                        "exclude" => &mut patterns.exclude,
                        "protect" => &mut patterns.protect,
                        "hold" => &mut patterns.hold,
                        _ => continue,
                    };
                    list.absorb(reader.inside(property, Setting::read).unwrap_or_default());
                }
            });
        }
        patterns.settle();
        reader.errors.into_result().map(|_| patterns)
    }

    pub fn add(&mut self, more: Self) {
        self.absorb(more);
    }

    pub fn retain(&mut self, keep: impl Fn(&Sourced<Pattern>) -> bool) {
        self.exclude.retain(&keep);
        self.protect.retain(&keep);
        self.hold.retain(&keep);
    }

    pub fn is_empty(&self) -> bool {
        self.first().is_none()
    }

    pub fn first(&self) -> Option<&Sourced<Pattern>> {
        self.exclude.iter().chain(&self.protect).chain(&self.hold).next()
    }
}

/// A plain mount can keep no pattern.
pub(crate) fn refuse_direct(direct: &Origin, pattern: &Sourced<Pattern>) -> Diagnostic {
    let message = format!("`files.direct` cannot hide, protect or hold `{}` ({})", pattern.value, pattern.origin);
    Diagnostic::error(message)
        .at(direct)
        .hint("remove one of them; the flag --direct sets the patterns aside for one run")
}
