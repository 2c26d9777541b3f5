//! A compiled bundle: its files, their sums and its digest.

use itertools::Itertools;

use crate::diagnostic::Diagnostics;
use crate::emit::emit;
pub use crate::hash::sha256;
use crate::hash::sums;
use crate::inputs::Lockfile;
use crate::model::egress::Change;
use crate::model::{Policy, Sandbox};
use crate::review::diff::Diff;
use crate::review::statement;
use crate::spec::Spec;
pub use crate::tree::{COMPOSE, Files, SUMS};
use crate::value::AllowEntry;

/// That of one of a bundle's files. It follows from the bytes, so the digest covers it.
pub fn mode_of(bytes: &[u8]) -> u32 {
    if bytes.starts_with(b"#!") { 0o755 } else { 0o644 }
}

#[derive(Clone)]
pub struct Bundle {
    sandbox: Sandbox,
    files: Files,
    fixed: Files,
    spec: Spec,
    digest: String,
}

impl Bundle {
    pub(crate) fn of(sandbox: Sandbox) -> Result<Self, Diagnostics> {
        let (mut files, fixed, spec) = emit(&sandbox)?;
        let sums = sums(&files);
        let digest = sha256(&sums);
        files.insert(SUMS.to_owned(), sums.into_bytes());
        Ok(Self { sandbox, files, fixed, spec, digest })
    }

    /// With what the policies require merged in.
    pub fn under(self, policies: &[Policy]) -> Result<Self, Diagnostics> {
        self.sandbox.under(policies)?.map_or(Ok(self), Self::of)
    }

    pub fn with_lock(&self, lock: Lockfile) -> Result<Self, Diagnostics> {
        Self::of(self.sandbox.with_lock(lock)?)
    }

    /// That of the filter for its build, which also reaches the `sources`.
    pub fn for_build(&self, sources: Vec<AllowEntry>) -> Result<Self, Diagnostics> {
        Self::of(self.sandbox.for_build(sources)?)
    }

    /// Every file, `SHA256SUMS` included.
    pub fn files(&self) -> &Files {
        &self.files
    }

    /// The SHA-256 of `SHA256SUMS`, in hex.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Its files with hole's fixed code, which the manifest names by revision: what images and containers are given.
    pub fn tree(&self) -> impl Iterator<Item = (&String, &Vec<u8>)> {
        self.files.iter().merge_by(&self.fixed, |(a, _), (b, _)| a < b)
    }

    /// What `compose.yaml` was printed from.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }
}

impl Change {
    pub fn applied_to(&self, bundle: &Bundle) -> Result<Bundle, Diagnostics> {
        Bundle::of(self.made_to(bundle.sandbox())?)
    }
}

impl Diff {
    pub fn between(old: &Bundle, new: &Bundle) -> Diff {
        Diff::of(&statement::of(old.sandbox()), &statement::of(new.sandbox()))
    }
}
