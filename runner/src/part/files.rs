use super::Part;

pub struct Files;

impl Part for Files {}
