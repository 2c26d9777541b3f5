use crate::bundle::Bundle;

pub struct Diff;

impl Diff {
    pub fn between(_old: &Bundle, _new: &Bundle) -> Self {
        Self
    }

    pub fn is_empty(&self) -> bool {
        true
    }
}
