//! A sandbox as a flat list of statements. The plan, the diff, trust.toml and the trust prompt are all views of it.

mod caution;
mod index;
mod item;
mod kind;
mod lower;

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::diagnostic::Origin;
use crate::inputs::Lockfile;
use crate::value::AllowEntry;
pub(crate) use index::Index;
pub(crate) use item::{Item, first_beyond};
pub(crate) use kind::Role;
pub use kind::{About, Kind, Section};
pub use lower::of;
pub(crate) use lower::{SCRATCH, WITH_CHANGES};

const BUILD: &str = "the build";

/// One thing that a sandbox permits, forbids or does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub kind: Kind,
    /// The host, path, variable or name that it is about.
    pub subject: String,
    #[serde(default, skip_serializing_if = "Terms::is_none")]
    pub terms: Terms,
    /// Subject and terms for people.
    pub words: String,
    /// What a reader of the words could overlook.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub caution: Option<Caution>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

type Caution = &'static str;

/// What a statement says about its subject.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Terms {
    #[default]
    None,
    /// A pattern that holds in every mount, and not only in the project.
    Everywhere,
    Ports(BTreeSet<u16>),
    Mount {
        target: String,
        writable: bool,
    },
    /// A credential for these hosts, with the header's name and format.
    Header {
        hosts: BTreeSet<String>,
        header: String,
    },
    /// All that a host takes.
    Only(BTreeSet<String>),
    AtMost {
        amount: u64,
        text: String,
    },
    Value(String),
    /// The SHA-256 of a script or of a folder's list of sums.
    #[serde(rename = "sha256")]
    Content(String),
}

impl Statement {
    pub(crate) fn new(kind: Kind, subject: impl ToString, terms: Terms) -> Self {
        let subject = subject.to_string();
        let caution = caution::of(kind, &subject, &terms);
        Statement { kind, words: terms.words(&subject), caution, subject, terms, origin: None }
    }

    pub(crate) fn allow(entry: &AllowEntry) -> Self {
        Statement::new(Kind::Allow, &entry.host, Terms::Ports(entry.ports.iter().collect()))
    }

    pub(crate) fn pins(lock: &Lockfile) -> impl Iterator<Item = Self> {
        lock.entries().map(|(what, value, origin)| Statement::new(Kind::Pin, what, Terms::Value(value)).at(origin))
    }

    pub(crate) fn at(self, origin: &Origin) -> Self {
        Statement { origin: Some(origin.clone()), ..self }
    }

    pub(crate) fn with_terms(&self, terms: Terms) -> Self {
        Statement { origin: self.origin.clone(), ..Statement::new(self.kind, &self.subject, terms) }
    }

    /// As a trust record holds it.
    pub(crate) fn without_origin(&self) -> Self {
        Statement { origin: None, caution: None, ..self.clone() }
    }

    pub(crate) fn is_projects(&self) -> bool {
        self.origin.as_ref().is_some_and(Origin::is_project)
    }

    /// The hash of the script or files behind this statement.
    pub fn content(&self) -> Option<&str> {
        match &self.terms {
            Terms::Content(hash) => Some(hash),
            _ => None,
        }
    }
}

impl Terms {
    fn is_none(&self) -> bool {
        *self == Terms::None
    }

    fn words(&self, subject: &str) -> String {
        match self {
            Terms::None | Terms::Content(_) => subject.to_owned(),
            Terms::Everywhere => format!("{subject} (in every mount)"),
            Terms::Ports(ports) => format!("{subject}:{}", ports.iter().join(",")),
            Terms::Mount { target, writable } => {
                format!("{subject} -> {target} ({})", if *writable { "read-write" } else { "read-only" })
            }
            Terms::Header { hosts, header } => {
                let usual = header.strip_suffix(": {}").or(header.strip_suffix(": Bearer {}"));
                format!("${subject} to {} ({})", hosts.iter().join(", "), usual.unwrap_or(header))
            }
            Terms::Only(hosts) if subject == BUILD => {
                format!(
                    "only {}",
                    hosts.iter().map(String::as_str).chain(["the base image's package sources"]).join(", ")
                )
            }
            Terms::Only(items) if items.is_empty() => format!("{subject} takes nothing"),
            Terms::Only(items) => format!("{subject} takes only {}", items.iter().join(", ")),
            Terms::AtMost { text, .. } => format!("{subject} {text}"),
            Terms::Value(value) => format!("{subject} = {value}"),
        }
    }
}
