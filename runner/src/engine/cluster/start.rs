//! Makes a sandbox's pod, or a reader's, and says why while it does not start.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hole_compiler::bind::{Deployment, Site};
use hole_compiler::pod::Command;
use hole_compiler::spec::on_demand::READER;
use hole_compiler::spec::{Container, GUARD, Start};
use hole_compiler::target::kubernetes::{self as target, Placement, READER_SECONDS, access};
use k8s_openapi::api::core::v1::{Event, PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use kube::api::{ListParams, PostParams};
use serde::Serialize;
use serde_json::Value as Json;

use super::exec::Address;
use super::objects::{Kind, has_ended, statuses};
use super::{Cluster, cluster_path, forward, images, placement, placement_path};
use crate::engine::process::accept;
use crate::engine::{Engine, Streams};
use crate::store::{self, Lock, Stored};
use crate::ui::log;
use crate::ui::progress::Progress;
use crate::{host, ui};

/// Long enough for an autoscaler to bring a node, and for that to pull the image.
const STARTS_WITHIN: Duration = Duration::from_secs(600);
const SILENT_FOR: Duration = Duration::from_secs(4);
const LOOK_EVERY: Duration = Duration::from_millis(40);
const CANNOT_PULL: [&str; 3] = ["ErrImagePull", "ImagePullBackOff", "InvalidImageName"];
const CANNOT_CREATE: [&str; 2] = ["CreateContainerConfigError", "CreateContainerError"];

impl Cluster {
    /// Returns when every guard has had its delivery.
    pub(in crate::engine) fn deploy(&self, builder: &Engine, deployment: &Deployment) -> Result<()> {
        let Deployment { site, spec, deliveries, .. } = deployment;
        let placement = Placement::new(deployment, &self.owner, builder.push_for_cluster(deployment)?);
        self.provide_claim(deployment)?;
        store::write_derived(&placement_path(site), placement.to_bytes()?, 0o600)?;
        forward::forget(site)?;
        let pod = self.create_pod(&target::pod(deployment, &placement), false)?;
        for (name, _) in [Start::AtOnce, Start::BehindFilter].into_iter().flat_map(|start| spec.starting(start)) {
            let (at, delivery) = (Address { pod: pod.name_any(), container: name.clone() }, &deliveries[name]);
            let reply = self.once_started(site, &at, || self.ask_guard(&at, &["deliver"], delivery.line()));
            let ready = reply.and_then(|reply| accept(reply.as_bytes()));
            ready.with_context(|| format!("the sandbox's {name} container did not get ready"))?;
        }
        Ok(())
    }

    fn provide_claim(&self, deployment: &Deployment) -> Result<()> {
        let (name, start) = (self.name_of(&deployment.site), Instant::now());
        while let Some(claim) = self.get::<PersistentVolumeClaim>(&name)? {
            if claim.metadata.deletion_timestamp.is_none() {
                return Ok(());
            }
            ensure!(
                start.elapsed() < super::ANSWERS_WITHIN,
                "the claim {name} of an earlier sandbox is still being removed"
            );
            thread::sleep(LOOK_EVERY);
        }
        if placement_path(&deployment.site).exists() {
            ui::warn(format_args!("the claim {name} was deleted, so the workspace and the home folder are empty"));
        }
        store::write_derived(&cluster_path(deployment.site.folder.as_ref()), self.to_bytes()?, 0o600)?;
        self.create::<PersistentVolumeClaim>(&target::claim(deployment, &self.owner), false).map(drop)
    }

    pub(super) fn create<K: Kind + Serialize>(&self, object: &Json, dry_run: bool) -> Result<K> {
        let (object, parameters) = (K::deserialize(object)?, PostParams { dry_run, ..Default::default() });
        self.call(&format!("make {}", K::plural(&())), self.api::<K>()?.create(&parameters, &object))
    }

    pub(super) fn create_pod(&self, asked: &Json, dry_run: bool) -> Result<Pod> {
        let admitted = self.create(asked, dry_run)?;
        access::check_admitted(asked, &serde_json::to_value(&admitted)?)?;
        Ok(admitted)
    }

    /// Runs a reader's program to its end, in a pod of its own.
    pub(in crate::engine) fn run(&self, site: &Site, container: &Container, streams: Streams) -> Result<i64> {
        let Container { program, user, workdir, .. } = container;
        let command = Command {
            user: user.clone(),
            workdir: if workdir.is_empty() { "/".to_owned() } else { workdir.clone() },
            variables: Default::default(),
            words: program.clone(),
        };
        self.in_reader(site, container, |at| self.run_command(at, &command, streams))
    }

    /// `act` runs when the reader has been seen to have no network.
    pub(super) fn in_reader<T>(
        &self,
        site: &Site,
        reader: &Container,
        act: impl FnOnce(&Address) -> Result<T>,
    ) -> Result<T> {
        let name = self.name_of(site);
        let claim = self.get::<PersistentVolumeClaim>(&name)?.with_context(|| format!("the claim {name} is gone"))?;
        let cause = format!("the claim {name} has been deleted, and goes when the sandbox stops");
        ensure!(
            claim.metadata.deletion_timestamp.is_none(),
            ui::hint(cause, "copy the work out with `hole exec` first")
        );
        let holds_claim = |pod: &Pod| pod.status.as_ref().is_some_and(|it| it.phase.as_deref() == Some("Running"));
        let node = self.get::<Pod>(&name)?.filter(holds_claim).and_then(|pod| pod.spec?.node_name);
        let pod = target::reader(site, &placement(site)?, reader, &host::random_hex::<4>()?, node.as_deref());
        self.for_a_while(site, &pod, |name| {
            let at = Address { pod: name.to_owned(), container: READER.to_owned() };
            self.once_started(site, &at, || self.ask_guard(&at, &["pod", "fenced", "true"], String::new()))?;
            act(&at)
        })
    }

    /// The pod goes afterwards. If this process dies, its lock tells `sweep` so.
    pub(super) fn for_a_while<T>(&self, site: &Site, pod: &Json, act: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let name = pod["metadata"]["name"].as_str().unwrap_or_default();
        let mark = marks(site.hole_home.as_ref()).join(name);
        store::create_folder(&marks(site.hole_home.as_ref()))?;
        let in_use = Lock::acquire(&mark)?;
        serde_json::to_writer(in_use.file(), self)?;
        let outcome = self.create_pod(pod, false).and_then(|_| act(name));
        self.delete::<Pod>(name).and_then(|()| store::remove(&mark)).unwrap_or_else(log::debug);
        outcome
    }

    /// Removes the readers of holes that were killed.
    pub fn sweep(hole_home: &Path) {
        for mark in fs::read_dir(marks(hole_home)).into_iter().flatten().flatten() {
            let sweep_one = || {
                let Some(_free) = Lock::try_acquire(&mark.path())? else { return Ok(()) };
                let Ok(cluster) = serde_json::from_slice::<Self>(&fs::read(mark.path())?) else { return Ok(()) };
                // By then it has ended by itself, and its cluster may be gone for good.
                let is_old = mark.metadata()?.modified()?.elapsed().is_ok_and(|age| age.as_secs() > READER_SECONDS);
                let deleted = cluster.delete::<Pod>(&mark.file_name().to_string_lossy());
                if deleted.is_ok() || is_old { store::remove(&mark.path()) } else { deleted }
            };
            sweep_one().unwrap_or_else(log::debug);
        }
    }

    /// Tries `act` until the container takes it, which is about a second before its kubelet says that it runs.
    fn once_started<T>(&self, site: &Site, at: &Address, act: impl Fn() -> Result<T>) -> Result<T> {
        self.await_pod(site, &at.pod, |pod| {
            let is_placed = pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some());
            let runs = statuses(pod).any(|it| it.name == at.container && it.ready);
            match is_placed.then(&act) {
                Some(Ok(done)) => Ok(Some(done)),
                // Its first process may have a better reason, and a moment later its kubelet has that.
                Some(Err(error)) if runs => {
                    thread::sleep(Duration::from_secs(2));
                    self.get::<Pod>(&at.pod)?.iter().try_for_each(|pod| refuse_failure(site, pod))?;
                    Err(error)
                }
                _ if has_ended(pod, &at.container) => bail!("its pod was ended"),
                _ => Ok(None),
            }
        })
    }

    pub(super) fn await_pod<T>(&self, site: &Site, name: &str, look: impl Fn(&Pod) -> Result<Option<T>>) -> Result<T> {
        let (start, mut progress, mut told) = (Instant::now(), None, String::new());
        loop {
            let pod = self.get::<Pod>(name)?.context("its pod was removed")?;
            refuse_failure(site, &pod)?;
            if let Some(done) = look(&pod)? {
                return Ok(done);
            }
            if start.elapsed() > SILENT_FOR {
                let progress = progress.get_or_insert_with(|| Progress::start(&format!("waiting for the pod {name}")));
                match self.last_event(&pod).inspect_err(|it| log::debug(it)).ok().flatten() {
                    Some((why, true)) if why != told => {
                        ui::warn(format_args!("the pod is waiting: {}", ui::printable(&why)));
                        told = why;
                    }
                    event => event.iter().for_each(|(step, _)| progress.show(step)),
                }
            }
            let cause = format!("its pod did not start in {} minutes. {told}", STARTS_WITHIN.as_secs() / 60);
            ensure!(start.elapsed() < STARTS_WITHIN, ui::hint(cause, "`hole doctor` checks the cluster"));
            thread::sleep((start.elapsed() / 20).clamp(LOOK_EVERY, Duration::from_secs(2)));
        }
    }

    /// Its words, and whether it is a warning.
    fn last_event(&self, pod: &Pod) -> Result<Option<(String, bool)>> {
        let own = ListParams::default().fields(&format!("involvedObject.uid={}", pod.uid().unwrap_or_default()));
        let events = self.call("list events", self.api::<Event>()?.list(&own))?.items.into_iter();
        let last = events.max_by_key(|it| it.resource_version().and_then(|version| version.parse::<u64>().ok()));
        Ok(last.and_then(|it| Some((it.message?, it.type_.as_deref() == Some("Warning")))))
    }
}

fn marks(hole_home: &Path) -> PathBuf {
    hole_home.join("cluster/readers")
}

/// Fails if the pod will never run.
fn refuse_failure(site: &Site, pod: &Pod) -> Result<()> {
    for (name, state) in statuses(pod).filter_map(|it| Some((&it.name, it.state.as_ref()?))) {
        if let Some((reason, why)) = state.waiting.as_ref().and_then(|it| it.reason.as_deref().zip(it.message.as_ref()))
        {
            if CANNOT_PULL.contains(&reason) {
                images::forget_pushes(site)?;
                let fix =
                    "see that nodes reach kubernetes.registry, with kubernetes.imagePullSecrets if it needs a login";
                return Err(ui::hint(format_args!("the node cannot pull the image: {why}"), fix));
            }
            ensure!(!CANNOT_CREATE.contains(&reason), "the node cannot make the container {name}: {why}");
        }
        if let Some(end) = state.terminated.as_ref().filter(|end| end.exit_code != 0) {
            let why = end.message.as_deref().or(end.reason.as_deref()).unwrap_or_default().trim();
            let cause = format!("the container {name} has ended with {}: {why}", end.exit_code);
            return Err(match why {
                _ if why.contains("fence") => {
                    ui::hint(cause, "hole needs a runtime with Linux's own network stack, such as runc")
                }
                _ if why.contains(GUARD) || why.contains("exec format") => {
                    ui::hint(cause, "the nodes must have this machine's architecture")
                }
                _ => anyhow!(cause),
            });
        }
    }
    match pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Failed")) {
        Some(status) => {
            bail!("its node has refused or evicted the pod: {}", status.message.as_deref().unwrap_or_default())
        }
        None => Ok(()),
    }
}
