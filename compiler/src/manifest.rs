use crate::bundle::{Bundle, Files};
use crate::diagnostic::{Diagnostic, Diagnostics};

pub(crate) fn emit(_sandbox: &crate::sandbox::Sandbox, _draft: &mut crate::emit::Draft) {}

pub fn recompile(_files: &Files) -> Result<Bundle, Diagnostics> {
    Err(Diagnostic::error("not written yet").into())
}
