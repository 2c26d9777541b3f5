//! Files that are mounted by themselves. A mount of a file stays with its old bytes when the host saves it by a rename,
//! and cannot be renamed over. So the sandbox gets a folder of hole's instead, where the file has a second name.

use std::path::{Path, PathBuf};

use super::facts::Facts;
use super::layout::Layout;
use super::{path_list, text};
use crate::bind::{Binding, Deployment, Followed};
use crate::delivery::{Action, Delivery};
use crate::diagnostic::Diagnostic;
use crate::hash::sha256;
use crate::spec::{AGENT, Mount, VIEW};
use crate::view::{FOLLOWED, LINKS, SHARES, Share};

/// A larger file is data, and is mounted plainly: on another file system than hole's, each save would be copied.
const LARGEST: u64 = 16 << 20;

/// In a sandbox's own folder.
pub fn followed_folder(sandbox: &Path) -> PathBuf {
    sandbox.join("followed")
}

pub(super) fn choose(binding: &Binding, layout: &Layout, facts: &Facts) -> Vec<Followed> {
    let followed = layout.shared.iter().filter_map(|shared| {
        let source = facts.places.sources.get(&shared.named)?;
        source.own_size.filter(|size| *size <= LARGEST)?;
        let key = sha256(path_list([&shared.host, &shared.target]));
        Some(Followed {
            way: source.links.iter().chain([&source.real]).cloned().collect(),
            second_name: followed_folder(binding.folder.as_ref()).join(&key[..12]).join(shared.target.file_name()?),
            target: shared.target.clone(),
            writable: shared.writable,
        })
    });
    followed.collect()
}

/// Has the view serve them. It needs all other mounts to be known.
pub(super) fn serve(binding: &Binding, deployment: &mut Deployment) -> Result<(), Diagnostic> {
    let Deployment { spec, deliveries, followed, .. } = deployment;
    let Some(Delivery { action: Action::View(view), .. }) = deliveries.get_mut(VIEW) else { return Ok(()) };
    let mut links = Vec::new();
    for Followed { way, second_name, target, writable } in followed.iter() {
        let Some((folder, real)) = second_name.parent().zip(way.last()) else { continue };
        let entry = second_name.file_name().map(PathBuf::from);
        let mut shares = vec![Share { host: real.clone(), target: target.clone(), writable: *writable, entry }];

        // Where the user can rename, a link stands for the file. In a mount, a link would stay behind on the host.
        let mounts = &mut spec.container(AGENT).mounts;
        let is_in_mount = mounts.iter().any(|it| *target != *it.target && target.starts_with(&it.target));
        if *writable && !is_in_mount && target.starts_with(binding.expansion().home) {
            let inside = Path::new(FOLLOWED).join(folder.file_name().unwrap_or_default());
            mounts.retain(|it| *target != *it.target);
            mounts.push(Mount::host(text(folder)?, text(&inside)?));
            links.extend([target.clone(), inside.join(second_name.file_name().unwrap_or_default())]);
            shares.push(Share { host: folder.to_owned(), target: inside, writable: true, entry: None });
        }
        for share in shares {
            let number = view.shares.iter().position(|it| it.target == share.target).unwrap_or(view.shares.len());
            let mount = Mount { read_only: !writable, ..Mount::host(text(folder)?, format!("{SHARES}/{number}")) };
            spec.container(VIEW).mounts.retain(|it| it.target != mount.target);
            spec.container(VIEW).mounts.push(mount);
            view.shares.splice(number..view.shares.len().min(number + 1), [share]);
        }
    }
    if !links.is_empty() {
        deployment.deliver_to_agent(LINKS, path_list(&links));
    }
    Ok(())
}
