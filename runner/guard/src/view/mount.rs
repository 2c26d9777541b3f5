//! Mounts the view in its own container, from where each guest gets a copy.

use std::fs::{self, DirBuilder, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::view::{INHERITED, VOLUME, View};
use nix::mount::MsFlags;

use crate::files::Store;
use crate::program;

/// Its root holds each share that lies in no other, under its number.
pub const MOUNT: &str = "/run/hole/view";

/// Where the agent's own hidden folders lie.
pub fn scratch() -> PathBuf {
    Path::new(VOLUME).join("scratch")
}

pub fn mount(uid: u32, gid: u32) -> Result<File> {
    let device = File::options().read(true).write(true).open("/dev/fuse").context("cannot open /dev/fuse")?;
    fs::create_dir(MOUNT)?;
    let fd = device.as_raw_fd();
    let options = format!("fd={fd},rootmode=40000,user_id={uid},group_id={gid},allow_other,default_permissions");
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOATIME;
    nix::mount::mount(Some("hole"), MOUNT, Some("fuse.hole"), flags, Some(&*options)).context("cannot mount FUSE")?;
    Ok(device)
}

pub fn prepare_volume(view: &View) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(scratch())?;
    chown(scratch(), Some(view.uid), Some(view.gid))?;
    view.inherited.iter().enumerate().try_for_each(|(number, folder)| inherit(view, number, folder))
}

/// Copies in what a sandbox kept in a hidden folder before it had a view. That volume stays as it is.
fn inherit(view: &View, number: usize, folder: &Path) -> Result<()> {
    let key = Store::open(&scratch(), &view.project)?.key(folder);
    let name = hole_compiler::bundle::sha256(key.as_os_str().as_encoded_bytes());
    let (done, to) = (Path::new(VOLUME).join(format!("inherited-{name}")), scratch().join(key));
    if done.exists() {
        return Ok(());
    }
    fs::create_dir_all(&to)?;
    let [to, all] = [to, scratch()].map(|path| path.to_string_lossy().into_owned());
    program::run(&["cp", "--archive", "--no-target-directory", &format!("{INHERITED}/{number}"), &to], "")?;
    program::run(&["chown", "--recursive", "--no-dereference", &format!("{}:{}", view.uid, view.gid), &all], "")?;
    Ok(fs::write(done, "")?)
}
