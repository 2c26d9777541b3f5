//! Published ports. The supervisor listens on this machine, and has the cluster's API lead each connection to the pod.
//!
//! A file in the sandbox's folder asks for a port, and one beside it tells which the supervisor has.

use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hole_compiler::bind::{Site, cluster};
use hole_compiler::value::{PortMapping, Protocol};
use k8s_openapi::api::core::v1::Pod;
use tokio::net::TcpStream;
use tokio::task::{JoinHandle, JoinSet};

use super::{ANSWERS_WITHIN, Cluster, RUNTIME};
use crate::store;
use crate::ui::log;

const LOOK_EVERY: Duration = Duration::from_millis(100);

fn folder(site: &Site) -> PathBuf {
    Path::new(&site.folder).join("forwards")
}

fn request(site: &Site, port: PortMapping) -> PathBuf {
    folder(site).join(format!("{}:{}", port.host, port.sandbox))
}

fn answer(request: &Path) -> PathBuf {
    request.with_added_extension("port")
}

fn answered(request: &Path) -> Option<u16> {
    fs::read_to_string(answer(request)).ok()?.parse().ok()
}

pub(super) fn forget(site: &Site) -> Result<()> {
    store::remove(&folder(site))
}

fn await_supervisor<T>(look: impl Fn() -> Option<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return Ok(found);
        }
        ensure!(start.elapsed() < ANSWERS_WITHIN, "the sandbox's supervisor does not answer");
        thread::sleep(LOOK_EVERY / 10);
    }
}

impl Cluster {
    pub(in crate::engine) fn publish(site: &Site, port: PortMapping) -> Result<u16> {
        ensure!(port.protocol == Protocol::Tcp, cluster::only_tcp());
        store::write_derived(&request(site, port), "", 0o600)?;
        await_supervisor(|| answered(&request(site, port)))
    }

    pub(in crate::engine) fn withdraw(site: &Site, port: PortMapping) -> Result<()> {
        let request = request(site, port);
        if fs::remove_file(&request).is_ok() {
            // A halted sandbox has no supervisor, and no listener either.
            let start = Instant::now();
            await_supervisor(|| (answered(&request).is_none() || start.elapsed() > 10 * LOOK_EVERY).then_some(()))?;
        }
        Ok(())
    }

    /// Runs for as long as the supervisor.
    pub(super) fn forward_ports(&self, site: &Site) {
        let mut listeners = BTreeMap::<PathBuf, JoinHandle<()>>::new();
        loop {
            for (request, listener) in listeners.extract_if(.., |request, _| !request.exists()) {
                listener.abort();
                let _ = RUNTIME.block_on(listener);
                let _ = fs::remove_file(answer(&request));
            }
            for file in fs::read_dir(folder(site)).into_iter().flatten().flatten() {
                let port = file.file_name().to_str().and_then(|name| name.parse().ok());
                if let Some(port) = port.filter(|_| !listeners.contains_key(&file.path())) {
                    listeners
                        .extend(self.listen(site, port).inspect_err(|it| log::debug(it)).map(|it| (file.path(), it)));
                }
            }
            thread::sleep(LOOK_EVERY);
        }
    }

    fn listen(&self, site: &Site, port: PortMapping) -> Result<JoinHandle<()>> {
        let (cluster, name, request) = (self.clone(), self.name_of(site), request(site, port));
        let at = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        // An earlier supervisor's port is the one that the user was told.
        let listener = answered(&request).map_or_else(|| at(port.host).or_else(|_| at(0)), at)?;
        listener.set_nonblocking(true)?;
        store::write_derived(&answer(&request), listener.local_addr()?.port().to_string(), 0o600)?;
        let _inside = RUNTIME.enter();
        let listener = tokio::net::TcpListener::from_std(listener)?;
        Ok(RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                match listener.accept().await {
                    Ok((client, _)) => {
                        drop(connections.spawn(carry(cluster.clone(), name.clone(), port.sandbox, client)))
                    }
                    Err(_) => tokio::time::sleep(LOOK_EVERY).await,
                }
                while connections.try_join_next().is_some() {}
            }
        }))
    }
}

async fn carry(cluster: Cluster, name: String, port: u16, mut client: TcpStream) -> Result<()> {
    let pods = tokio::task::spawn_blocking(move || cluster.api::<Pod>()).await??;
    let mut forwarder = pods.portforward(&name, &[port]).await?;
    let mut pod = forwarder.take_stream(port).context("the cluster gave no stream")?;
    client.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut pod).await?;
    Ok(())
}
