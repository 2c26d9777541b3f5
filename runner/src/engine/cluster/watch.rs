//! What a supervisor does for a pod: it mirrors the gateway's record, forwards ports, and learns of each end.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use futures_util::TryStreamExt;
use hole_compiler::bind::Site;
use hole_compiler::bind::network::record_folder;
use hole_compiler::pod::{self, Position};
use hole_compiler::spec::{AGENT, GATEWAY};
use hole_compiler::verdict::FILES;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::WatchParams;

use super::follow::Event;
use super::objects::has_ended;
use super::{Cluster, RUNTIME};
use crate::engine::Lines;
use crate::store;
use crate::ui::log;

/// A watch that has slept with the machine tells nothing, so each is short.
const WATCH_SECONDS: u32 = 30;
const MIRRORED_WITHIN: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(2);

impl Cluster {
    /// Lines that lead nowhere, for a supervisor to replace.
    pub fn loose_lines() -> Result<Lines> {
        [AGENT, GATEWAY].into_iter().map(|name| Ok((name.to_owned(), UnixStream::pair()?.0))).collect()
    }

    /// Returns when the record is current, or the cluster is found out of reach. Each line closes when its container has
    /// ended, and for no other reason.
    pub(in crate::engine) fn watch(&self, site: &Site) -> Result<Lines> {
        let ((behind, caught_up), (mirroring, mirrored)) = (mpsc::channel(), mpsc::channel::<()>());
        let (cluster, of) = (self.clone(), site.clone());
        thread::spawn(move || {
            cluster.mirror_record(&of, behind).unwrap_or_else(log::debug);
            drop(mirroring)
        });
        let (cluster, of) = (self.clone(), site.clone());
        thread::spawn(move || cluster.forward_ports(&of));
        let _ = caught_up.recv_timeout(MIRRORED_WITHIN);

        let pairs = [(AGENT, UnixStream::pair()?), (GATEWAY, UnixStream::pair()?)];
        let (lines, mut ends): (_, Vec<_>) =
            pairs.into_iter().map(|(name, (ours, theirs))| ((name.to_owned(), ours), (name, theirs))).unzip();
        let (cluster, name) = (self.clone(), self.name_of(site));
        thread::spawn(move || {
            while !ends.is_empty() {
                let looked = cluster.get::<Pod>(&name).and_then(|pod| {
                    let runs = |container| pod.as_ref().is_some_and(|pod| !has_ended(pod, container));
                    // The supervisor ends with the lines, and the record's last part may still be on its way.
                    let _ = (!runs(GATEWAY)).then(|| mirrored.recv_timeout(MIRRORED_WITHIN));
                    ends.retain(|(container, _)| runs(container));
                    pod.and_then(|pod| pod.resource_version()).map_or(Ok(()), |it| cluster.await_change(&name, &it))
                });
                if let Err(error) = looked {
                    log::debug(error);
                    thread::sleep(RETRY_AFTER);
                }
            }
        });
        Ok(lines)
    }

    fn await_change(&self, name: &str, version: &str) -> Result<()> {
        let (pods, own) =
            (self.api::<Pod>()?, WatchParams::default().fields(&format!("metadata.name={name}")).disable_bookmarks());
        let changes = self.call("watch a pod", pods.watch(&own, version))?;
        let next = async {
            tokio::time::timeout(Duration::from_secs(WATCH_SECONDS.into()), Box::pin(changes).try_next()).await
        };
        match RUNTIME.block_on(next) {
            Ok(Ok(Some(kube::api::WatchEvent::Error(status)))) => Err(kube::Error::Api(status).into()),
            Ok(change) => Ok(change.map(drop)?),
            Err(_) => Ok(()),
        }
    }

    /// `behind` is dropped when it no longer is.
    fn mirror_record(&self, site: &Site, behind: mpsc::Sender<()>) -> Result<()> {
        let (folder, note) =
            (PathBuf::from(record_folder(&site.hole_home, &site.identity)), Path::new(&site.folder).join("mirrored"));
        store::create_folder(&folder)?;
        let mut position: Position =
            fs::read(&note).ok().and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
        let (at, mut behind) = (self.address(&site.identity.container(GATEWAY)), Some(behind));
        let [previous, current] = FILES.map(|name| folder.join(name));
        self.follow(site, &at, &["record"], position, &Default::default(), &mut |event| {
            let Event::Bytes(bytes, after) = event else {
                behind.take();
                return Ok(());
            };
            if position != Position::default() && !position.is_in_file_of(after) {
                let _ = fs::rename(&current, &previous);
            }
            File::options().append(true).create(true).open(&current)?.write_all(&bytes)?;
            position = after;
            fs::write(&note, pod::line(&position)).or(io::Result::Ok(()))
        })
        .map(drop)
    }
}
