//! What `check` found, as data and for people.

use hole_compiler::diagnostic::escape;
use hole_compiler::diff::{Diff, FileChange};
use hole_compiler::manifest::Drift;
use hole_compiler::value::Name;
use serde::Serialize;

use crate::bundle_folder;
use crate::ui::plan::{self, markdown};

#[derive(Serialize)]
pub struct Report {
    pub current: bool,
    pub widens: bool,
    base: Option<String>,
    /// The command that makes the bundles current.
    repair: String,
    bundles: Vec<Entry>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub bundle: String,
    profile: Option<Name>,
    pub state: State,
    /// From the committed bundle to what the settings compile to.
    pub changes: Diff,
    pub files: Vec<FileChange>,
    /// From the base to what the settings compile to, less what the bundle without a profile lists.
    pub since_base: Diff,
    /// It cannot be compiled here, and the settings are not those of the base.
    pub may_be_wider: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Current,
    Skipped,
    Missing,
    Extra,
    #[serde(untagged)]
    Drifted(Drift),
}

/// How each part of a report is written in one format.
struct Notation {
    code: fn(&str) -> String,
    changes: fn(&Diff) -> String,
    files: fn(&[FileChange]) -> String,
    line_end: &'static str,
}

impl Entry {
    pub fn new(profile: Option<&Name>) -> Self {
        Self {
            bundle: bundle_folder::committed(profile),
            profile: profile.cloned(),
            state: State::Current,
            changes: Diff::default(),
            files: Vec::new(),
            since_base: Diff::default(),
            may_be_wider: false,
        }
    }
}

impl State {
    fn words(self) -> &'static str {
        match self {
            State::Current => "is current",
            State::Skipped => "is skipped: it needs personal files",
            State::Missing => "is missing",
            State::Extra => "is extra: the settings give no such bundle",
            State::Drifted(Drift::Stale) => "is stale: the settings changed since it was compiled",
            State::Drifted(Drift::Edited) => "was edited: a file in it is changed, missing or extra",
            State::Drifted(Drift::Templates) => "is out of date: only hole's own templates changed, not the settings",
        }
    }
}

impl Report {
    pub fn new(bundles: Vec<Entry>, base: Option<String>, repair: String) -> Self {
        Self {
            current: bundles.iter().all(|entry| matches!(entry.state, State::Current | State::Skipped)),
            widens: bundles.iter().any(|entry| entry.since_base.widens() || entry.may_be_wider),
            base,
            repair,
            bundles,
        }
    }

    pub fn text(&self) -> String {
        self.write(&Notation { code: escape, changes: plan::changes, files: plan::files, line_end: "\n" })
    }

    pub fn markdown(&self) -> String {
        let notation =
            Notation { code: markdown::code, changes: markdown::changes, files: markdown::files, line_end: "\n\n" };
        format!("### Sandbox\n\n{}", self.write(&notation))
    }

    fn write(&self, notation: &Notation) -> String {
        let Notation { code, changes, files, line_end: end } = notation;
        let mut out = String::new();
        for entry in &self.bundles {
            out += &format!("{} {}{end}", code(&entry.bundle), entry.state.words());
            out += &changes(&entry.changes);
            out += &files(&entry.files);
        }
        if !self.current {
            out += &format!("To repair this, run {} and commit the result.{end}", code(&self.repair));
        }

        let Some(base) = self.base.as_deref().map(code) else { return out };
        for entry in &self.bundles {
            let name = entry
                .profile
                .as_ref()
                .map_or("every profile".to_owned(), |name| format!("the profile {}", code(name.as_str())));
            if !entry.since_base.is_empty() {
                let place = if self.bundles.len() > 1 { format!(", in {name}") } else { String::new() };
                out += &format!("Since {base}{place}:{end}{}", changes(&entry.since_base));
            }
            if entry.may_be_wider {
                out += &format!(
                    "The settings changed since {base}, and {} cannot be compared: read it yourself.{end}",
                    code(&entry.bundle)
                );
            }
        }
        let verdict = match self.bundles.iter().any(|entry| entry.since_base.widens()) {
            true => "is wider",
            false if self.widens => "may be wider",
            false => "is not wider",
        };
        out + &format!("The sandbox {verdict} than in {base}.\n")
    }
}
