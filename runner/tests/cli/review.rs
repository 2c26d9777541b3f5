//! `plan`, `compile`, `check`, `diff` and `trust`, and what `apply` refuses before it needs an engine.

mod check;
mod gate;
mod golden;
mod plan;
mod policy;
