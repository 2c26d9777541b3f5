//! The lock: its place in the bundle, and its images in every Dockerfile.

use itertools::Itertools;

use super::Draft;
use crate::model::Sandbox;

pub(super) fn emit(sandbox: &Sandbox, draft: &mut Draft) {
    let Some(lock) = &sandbox.inputs.lock else { return };
    let pinned = |line: &str| {
        let start = ["FROM ", "COPY --from="].into_iter().find(|start| line.starts_with(start))?;
        let image = line[start.len()..].split(' ').next()?;
        Some(line.replacen(&format!("{start}{image}"), &format!("{start}{}", sandbox.pinned(&image.parse().ok()?)), 1))
    };
    for (_, bytes) in draft.files.iter_mut().filter(|(path, _)| path.split('/').skip(1).eq(["Dockerfile"])) {
        let text = String::from_utf8_lossy(bytes);
        *bytes = text.split('\n').map(|line| pinned(line).unwrap_or_else(|| line.to_owned())).join("\n").into();
    }
    draft.add("lock.toml", lock.to_toml());
}
