//! Git LFS keeps a file's content apart, under its SHA-256, and gives git a pointer to that.

use std::path::PathBuf;

/// Every pointer is shorter.
pub const LARGEST_POINTER: usize = 1024;

/// The SHA-256 that these bytes point to.
pub fn lfs_object(bytes: &[u8]) -> Option<&str> {
    let text =
        str::from_utf8(bytes).ok().filter(|it| it.len() < LARGEST_POINTER && it.starts_with("version https://"))?;
    text.lines().find_map(|line| line.strip_prefix("oid sha256:")).filter(|id| lfs_path(id).is_some())
}

/// Where a store of objects has this one.
pub fn lfs_path(id: &str) -> Option<PathBuf> {
    (id.len() == 64 && id.bytes().all(|it| it.is_ascii_hexdigit())).then(|| [&id[..2], &id[2..4], id].iter().collect())
}
