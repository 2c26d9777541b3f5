use super::Part;

pub struct Workspace;

impl Part for Workspace {}

pub fn inherit(_source: &crate::sandbox::Handle, _new: &crate::sandbox::Handle) -> anyhow::Result<()> {
    Ok(())
}
