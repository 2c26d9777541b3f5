use super::Part;

pub struct Network;

impl Part for Network {}
