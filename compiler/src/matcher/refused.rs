//! Why a request may not pass.

use crate::verdict::Reason;

#[derive(Clone, Debug, PartialEq)]
pub struct Refused {
    pub reason: Reason,
    /// A sentence for whoever sent the request.
    pub why: String,
}

impl Refused {
    pub fn new(reason: Reason, why: impl Into<String>) -> Self {
        Self { reason, why: why.into() }
    }

    pub fn ambiguous(what: impl std::fmt::Display) -> Self {
        Self::new(Reason::Ambiguous, format!("this request could be read in two ways: {what}"))
    }
}

impl From<Reason> for Refused {
    fn from(reason: Reason) -> Self {
        Self::new(reason, reason.to_string())
    }
}
