//! A deployment in the words of whatever runs it. Each target takes every field of the spec apart, so that none can
//! drop one in silence.

pub mod engine;
pub mod export;
pub mod kubernetes;
