//! Chooses the mounts that go through the file view, and moves them from the agent's container to the view's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::facts::Facts;
use super::layout::{Layout, Purpose, Shared};
use super::text;
use crate::bind::{Binding, Deployment, EngineKind, project_name};
use crate::delivery::{Action, Delivery};
use crate::diagnostic::Diagnostic;
use crate::hash::sha256;
use crate::settings::refuse_direct;
use crate::spec::{AGENT, Mount, SIDECAR, VIEW};
use crate::value::overlap;
use crate::view::{Guard, Guest, INHERITED, Mark, Rules, Run, SHARES, STORE, Share, VOLUME, View};

const DEFAULT_UNDO_LIMIT: u64 = 10 << 30;

pub fn stores_folder(hole_home: &Path) -> PathBuf {
    hole_home.join("files")
}

/// Where a project's held changes and saved bytes are. The view gets only its folder `view`.
pub fn store_folder(hole_home: &Path, project: &str) -> PathBuf {
    stores_folder(hole_home).join(project_name(project))
}

/// The volume that held the hidden folder at this path of a sandbox, before there was a view.
pub fn mask(target: &Path) -> String {
    format!("hole-mask-{}", &sha256(target.as_os_str().as_encoded_bytes())[..12])
}

/// A file that is mounted by itself would lead round the rule that holds or protects it.
pub(super) fn lock_single_files(binding: &Binding, layout: &mut Layout, facts: &Facts) -> Result<(), Diagnostic> {
    let is_file = |it: &Shared| facts.places.sources.get(&it.named).is_some_and(|it| !it.is_folder);
    let mut files = layout.shared.iter_mut().filter(|it| it.writable && is_file(it)).peekable();
    if files.peek().is_none() || binding.sandbox().mounts.direct.is_some() {
        return Ok(());
    }
    let rules = Rules::new(&facts.policy())?;
    for file in
        files.filter(|it| matches!(rules.judge_path(&it.host, &|_| false).file, Guard::Held(_) | Guard::Protected))
    {
        file.writable = false;
        let warning = format!("{} is mounted read-only: it is protected, or your host runs it", file.named.display());
        layout.diagnostics.push(file.say(Diagnostic::warning(warning).hint("move the entry to `libraries`")));
    }
    Ok(())
}

/// One with no shares, if no mount needs it.
pub(super) fn choose(binding: &Binding, layout: &Layout, facts: &Facts) -> Result<View, Diagnostic> {
    let mounts = &binding.sandbox().mounts;
    if let Some(direct) = &mounts.direct {
        if let Some(pattern) = facts.findings.any_pattern.as_ref().filter(|_| !direct.overrides) {
            return Err(refuse_direct(&direct.origin, pattern));
        }
        // Those in the project need trust as its own do.
        let settings = facts.places.settings.iter().map(|it| &it.real).filter(|it| !it.starts_with(binding.project()));
        if let Some((file, _)) =
            settings.cartesian_product(&layout.shared).find(|(file, it)| it.writable && file.starts_with(&it.host))
        {
            let error =
                Diagnostic::error(format!("in a plain mount the agent could change your settings, {}", file.display()));
            return Err(error
                .at(&direct.origin)
                .hint("move them out of the mounted folders, or mount those read-only"));
        }
    }
    let source = |shared: &Shared| facts.places.sources.get(&shared.named);
    let has_rules = |shared: &Shared| {
        let mut roots = facts.roots.iter().filter(|root| overlap(&root.path, &shared.host));
        let mut locked = facts.findings.marks.iter().filter(|(_, mark)| *mark == Mark::Protected && shared.writable);
        roots.any(|it| {
            it.is_guarded || !it.hide.is_empty() || (shared.writable && !(it.protect.is_empty() && it.hold.is_empty()))
        }) || locked.any(|(path, _)| path.starts_with(&shared.host))
    };
    let is_folder = |shared: &Shared| shared.purpose == Purpose::Pool || source(shared).is_none_or(|it| it.is_folder);
    let outer =
        layout.shared.iter().filter(|it| mounts.direct.is_none() && is_folder(it) && has_rules(it)).collect_vec();
    let shares = layout.shared.iter().filter(|shared| {
        outer.iter().any(|it| shared.target.starts_with(&it.target)) && !source(shared).is_some_and(|it| it.is_special)
    });
    // Podman's containers have the user as their root, unless they ask otherwise.
    let (uid, gid) = if binding.engine == EngineKind::Podman { (0, 0) } else { (binding.user.uid, binding.user.gid) };
    let limit = mounts.undo_limit.as_ref().map_or(DEFAULT_UNDO_LIMIT, |it| it.bytes());
    Ok(View {
        uid,
        gid,
        project: binding.project().to_owned(),
        shares: shares
            .map(|it| Share { host: it.host.clone(), target: it.target.clone(), writable: it.writable, entry: None })
            .collect(),
        policy: facts.policy(),
        run: facts.run.clone().map(|id| Run { id, limit }),
        guests: BTreeMap::new(),
        inherited: facts.masks.iter().map(|(host, _)| host.clone()).collect(),
    })
}

pub(super) fn begin(
    binding: &Binding,
    facts: &Facts,
    view: View,
    deployment: &mut Deployment,
) -> Result<(), Diagnostic> {
    if view.shares.is_empty() {
        deployment.spec.containers.remove(VIEW);
        return Ok(());
    }
    let mut mounts = vec![Mount::empty_volume(VIEW, VOLUME)];
    for (number, share) in view.shares.iter().enumerate() {
        mounts.push(Mount {
            read_only: !share.writable,
            ..Mount::host(text(&share.host)?, format!("{SHARES}/{number}"))
        });
    }
    if view.run.is_some() {
        let store = store_folder(Path::new(binding.hole_home), &binding.identity.project).join("view");
        mounts.push(Mount::host(text(&store)?, STORE));
        deployment.folders.push(store);
    }
    for (number, (_, target)) in facts.masks.iter().enumerate() {
        mounts.push(Mount::empty_volume(mask(target), format!("{INHERITED}/{number}")).read_only());
    }
    deployment
        .spec
        .volumes
        .extend(mounts.iter().filter_map(Mount::volume_key).map(|key| (key.to_owned(), Default::default())));
    deployment.spec.container(VIEW).mounts.extend(mounts);
    deployment.deliveries.insert(VIEW.to_owned(), Delivery::new(Action::View(view.into())));
    Ok(())
}

/// After the other areas, which take each share for a plain mount.
pub(super) fn finish(Deployment { spec, deliveries, .. }: &mut Deployment) {
    let Some(Delivery { action: Action::View(view), .. }) = deliveries.get_mut(VIEW) else { return };
    for name in [AGENT, SIDECAR] {
        let Some(container) = spec.containers.get_mut(name) else { continue };
        let number = |mount: &Mount| {
            let is_it =
                |it: &Share| mount.host_path().is_some_and(|host| it.host == *host) && it.target == *mount.target;
            view.shares.iter().position(is_it)
        };
        let shares =
            container.mounts.iter().filter_map(number).filter(|it| !view.is_grafted(&view.shares[*it])).collect_vec();
        container.mounts.retain(|mount| number(mount).is_none());
        let targets = container.mounts.iter().map(|mount| PathBuf::from(&mount.target));
        let kept = targets
            .filter(|target| shares.iter().any(|it| target.starts_with(&view.shares[*it].target)))
            .sorted()
            .collect();
        if !shares.is_empty() {
            container.mounts.push(Mount::empty_volume(VIEW, VOLUME).read_only());
            view.guests.insert(name.to_owned(), Guest { shares, kept });
        }
    }
    for name in view.guests.keys().cloned().collect_vec() {
        deliveries.entry(name.clone()).and_modify(|delivery| delivery.view = Some(name));
    }
}
