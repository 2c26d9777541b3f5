use crate::store::Home;

pub fn mention_newer_version(_home: &Home) {}
