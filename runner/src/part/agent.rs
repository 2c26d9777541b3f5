use super::Part;

pub struct Agent;

impl Part for Agent {}
