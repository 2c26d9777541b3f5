use super::Part;

pub struct Ports;

impl Part for Ports {}
