//! What a sandbox permits, in forms that people can judge: alone, against another, and against what they accepted.

pub mod containers;
pub mod diff;
pub mod explain;
pub mod policy;
pub mod reach;
pub mod statement;
pub mod trust;
