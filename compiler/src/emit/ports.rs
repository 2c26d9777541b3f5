use super::Draft;
use crate::sandbox::Sandbox;

pub(crate) fn emit(_sandbox: &Sandbox, _draft: &mut Draft) {}
