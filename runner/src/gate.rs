use anyhow::Result;

use crate::project::{Project, SandboxArgs};
use crate::store::Home;

#[derive(clap::Args)]
pub struct GateArgs {}

pub fn admit(_home: &Home, _args: &SandboxArgs, _gate: &GateArgs) -> Result<Project> {
    anyhow::bail!("not written yet")
}

pub fn record_apply(_home: &Home, _project: &Project) -> Result<()> {
    Ok(())
}
