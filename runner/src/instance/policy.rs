//! The policies that bind a change to a sandbox that has started.

use std::path::Path;

use anyhow::Result;
use hole_compiler::model::Policy;
use hole_compiler::review::policy::{self, Breach};
use hole_compiler::value::AllowEntry;

use super::{Instance, Phase};
use crate::project::PolicyArgs;

impl Instance {
    /// Today's, and those that it was started under.
    pub fn policies(&self, today: &PolicyArgs) -> Result<Vec<Policy>> {
        today.read(self.record.args.policies(), Path::new(&self.record.identity.project))
    }

    pub fn breaches_by(&self, entry: &AllowEntry, today: &PolicyArgs) -> Result<Vec<Breach>> {
        let policies = self.policies(today)?;
        if policies.is_empty() {
            return Ok(Vec::new());
        }
        let bundle = match self.bundle() {
            // It has not written its bundle yet.
            Err(_) if self.phase() == Phase::Starting => {
                hole_compiler::compile(Default::default(), Default::default())?
            }
            bundle => bundle?,
        };
        Ok(policy::of_entries(&policies, bundle.sandbox(), [entry]))
    }
}
