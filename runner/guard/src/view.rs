//! The file view: a FUSE file system that shows the host's folders, and decides each operation by its path.
//!
//! Its container has two processes. The first mounts it, in itself and in each guest, and then has no capability left
//! but to pass modes in that mount. The second is the server, with the user's rights.

mod guests;
mod mount;
mod replay;
mod server;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use hole_compiler::delivery::{FOLDER, Reply};
use hole_compiler::spec::GUARD;
use hole_compiler::view::View;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

pub use guests::join;
pub use server::serve;

const READY: &str = "serving";

/// The first process's line to the server.
pub struct Keeper(BufReader<UnixStream>);

impl Keeper {
    /// Returns when guests can come.
    pub fn start(view: &View) -> Result<Self> {
        mount::prepare_volume(view).context("cannot prepare the volume of the file view")?;
        let (device, (line, theirs)) = (mount::mount(view.uid, view.gid)?, UnixStream::pair()?);
        let mut server = Command::new(GUARD);
        server.arg("serve").stdin(device).stdout(OwnedFd::from(theirs)).uid(view.uid).gid(view.gid);
        server.spawn().context("cannot start the server of the file view")?;
        // With the device open here too, a dead server would leave the agent waiting.
        drop(server);

        let (mut line, mut reply) = (BufReader::new(line), String::new());
        line.get_mut().write_all((serde_json::to_string(view)? + "\n").as_bytes())?;
        line.read_line(&mut reply)?;
        serde_json::from_str::<Reply>(&reply)
            .context("the server of the file view has ended")?
            .map_err(|it| anyhow!(it))?;
        guests::listen(view.clone())?;
        keep_only_a_users_rights()?;
        fs::write(Path::new(FOLDER).join(READY), "")?;
        Ok(Self(line))
    }

    /// Returns when the server has ended.
    pub fn keep(self) -> Result<()> {
        replay::carry_out(self.0)?;
        Err(anyhow!("the server of the file view has ended"))
    }
}

/// For a delivery that comes again, and for an export's health check.
pub fn check() -> Result<()> {
    ensure!(Path::new(FOLDER).join(READY).exists(), "the file view is not served");
    Ok(())
}

/// For this thread and those that it starts. Root may pass the modes of files; any other user has nothing to keep.
fn keep_only_a_users_rights() -> Result<()> {
    let kept = capabilities(None)?.permitted & (CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER);
    Ok(set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )?)
}
