pub fn read(_folder: &std::path::Path) -> anyhow::Result<hole_compiler::bundle::Files> {
    anyhow::bail!("not written yet")
}
