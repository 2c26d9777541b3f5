use super::{Binding, Launch};
use crate::diagnostic::Diagnostics;

#[derive(Clone, Default)]
pub struct Facts {}

pub(crate) fn bind(_binding: &Binding, _facts: &Facts, _launch: &mut Launch) -> Result<(), Diagnostics> {
    Ok(())
}
