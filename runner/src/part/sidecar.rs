use super::Part;

pub struct Sidecar;

impl Part for Sidecar {}
