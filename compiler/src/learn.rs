//! From the gateway's records to an edit of `network.allow`.
//!
//! The agent chose every name in a record. Only what parses as a host gets further than `Evidence`.

mod evidence;
mod needed;
mod unused;

pub use evidence::Evidence;
pub use needed::needed;
pub use unused::unused;

use crate::value::AllowEntry;

/// What to do about one entry, or why nothing is done.
#[derive(Debug, PartialEq)]
pub struct Step {
    pub entry: AllowEntry,
    pub action: Action,
    pub remarks: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Add,
    /// With nothing, it is dropped.
    Replace(Vec<AllowEntry>),
    Leave,
}

fn runs(count: usize) -> String {
    format!("{count} run{}", if count == 1 { "" } else { "s" })
}
