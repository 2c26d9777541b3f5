//! Other file systems on the host. An engine sees one if it starts later.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Run, User};

pub struct Mount(PathBuf);

impl Mount {
    pub fn small(folder: &Path) -> Self {
        Run::new("mount").args(["-t", "tmpfs", "-o", "size=512m", "small"]).arg(folder).run().success();
        Self(folder.to_owned())
    }

    /// NTFS, as Windows uses it.
    pub fn ignoring_case(user: &User, folder: &Path) -> Self {
        let script = r#"truncate -s 32M "$0"; mkntfs -qfF "$0"; lowntfs-3g -o "ignore_case,allow_other,uid=$2,gid=$2" "$0" "$1""#;
        let run = Run::new("sh").args(["-ec", script]).arg(user.dir.join("disk")).arg(folder).arg(user.uid.to_string());
        run.env("LC_ALL", "C.UTF-8").run().success();
        Self(folder.to_owned())
    }

    pub fn fill(&self) {
        Run::new("cp").arg("/dev/zero").arg(self.0.join("filler")).run().stderr_has("No space");
    }

    pub fn empty(&self) {
        fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        // By force, which also ends a FUSE server that an engine would keep.
        Run::new("umount").args(["--force", "--lazy"]).arg(&self.0).run();
    }
}
