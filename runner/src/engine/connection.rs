//! Finds the engine as its own program would, and makes one request of it at a time.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::Result;
use bollard::errors::Error;
use bollard::{BollardRequest, ClientVersion, Docker};
use hole_compiler::bind::EngineKind;
use hole_compiler::bundle::sha256;
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderValue, UPGRADE};
use hyper_util::rt::TokioIo;
use tokio::runtime::Runtime;

use super::{Engine, diagnosis};
use crate::host;
use crate::store::{self, Home};
use crate::ui::log;

/// The first in which a container can be made on two networks.
const API: ClientVersion = ClientVersion { major_version: 1, minor_version: 44 };
/// Far above what any request takes on a busy machine: it only keeps a stuck engine from hanging hole.
pub(super) const DEADLINE: Duration = Duration::from_secs(300);
const SERVICE_STARTS_WITHIN: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub(super) enum Endpoint {
    Socket(PathBuf),
    /// Over TCP, TLS or SSH, by the program's `system dial-stdio`.
    Dialled,
    /// A Podman with no service: hole starts one here, which ends when it has been idle for a while.
    OwnService(PathBuf),
}

pub(super) struct Client {
    pub api: Docker,
    pub runtime: Runtime,
    /// That of the last request that became a stream.
    pub socket: Arc<Mutex<Option<UnixStream>>>,
}

impl Engine {
    /// `what` completes "cannot …".
    pub(super) fn call<T>(&self, what: &str, request: impl AsyncFnOnce(&Docker) -> Result<T, Error>) -> Result<T> {
        self.client()?.call(what, request)
    }

    pub(super) fn client(&self) -> Result<Client> {
        let (engine, socket) = (self.clone(), Arc::new(Mutex::new(None)));
        let streaming = socket.clone();
        let transport = move |request| send(engine.clone(), request, streaming.clone());
        let api = Docker::connect_with_custom_transport(transport, Some("http://engine"), DEADLINE.as_secs(), &API)?;
        Ok(Client { api, runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?, socket })
    }

    fn connect(&self) -> io::Result<UnixStream> {
        let at = |path: &Path| {
            let named = |error: io::Error| io::Error::other(format!("no connection to {}: {error}", path.display()));
            UnixStream::connect(path).map_err(named)
        };
        let errors = || log::share().map_or_else(Stdio::null, Stdio::from);
        match self.endpoint() {
            Endpoint::Socket(path) => at(path),
            Endpoint::Dialled => {
                let (ours, theirs) = UnixStream::pair()?;
                let mut dial = self.program(["system", "dial-stdio"]);
                dial.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).stderr(errors());
                let mut dial = dial.process_group(0).spawn()?;
                thread::spawn(move || dial.wait());
                Ok(ours)
            }
            Endpoint::OwnService(path) => at(path).or_else(|_| {
                let starting = fs::File::create(path.with_extension("lock"))?;
                starting.lock()?;
                let (start, mut service) = (Instant::now(), None);
                while at(path).is_err() && start.elapsed() < SERVICE_STARTS_WITHIN {
                    if service.as_mut().map(Child::try_wait).transpose()?.flatten().is_some() {
                        break;
                    } else if service.is_none() {
                        let address = format!("unix://{}", path.display());
                        let mut command = self.program(["system", "service", "--time=60", &address]);
                        command.current_dir("/").stdout(Stdio::null()).stderr(errors()).process_group(0);
                        service = Some(command.spawn()?);
                    }
                    thread::sleep(Duration::from_millis(10));
                }
                at(path)
            }),
        }
    }

    pub(super) fn endpoint(&self) -> &Endpoint {
        self.endpoint.get_or_init(|| self.find_endpoint())
    }

    fn find_endpoint(&self) -> Endpoint {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let named =
            |address: &str| address.strip_prefix("unix://").map_or(Endpoint::Dialled, |it| Endpoint::Socket(it.into()));
        if self.kind == EngineKind::Docker {
            let context = || variable("DOCKER_CONTEXT").or_else(|| text_at(&client_config()?, "/currentContext"));
            return match (variable("DOCKER_HOST"), context().filter(|name| !["", "default"].contains(&&**name))) {
                (Some(address), _) => named(&address),
                (None, Some(context)) => named(&context_address(&context).unwrap_or_default()),
                (None, None) => Endpoint::Socket("/var/run/docker.sock".into()),
            };
        }
        if variable("CONTAINER_CONNECTION").is_some() || !cfg!(target_os = "linux") {
            return Endpoint::Dialled;
        }
        if let Some(address) = variable("CONTAINER_HOST") {
            return named(&address);
        }
        let folder = host::runtime_folder();
        let usual =
            [variable("DOCKER_HOST").map(|it| named(&it)), Some(Endpoint::Socket(folder.join("podman/podman.sock")))];
        let is_podman = |endpoint: &Endpoint| {
            let trial = Engine { endpoint: Arc::new(endpoint.clone().into()), ..self.builder() };
            // On a thread of its own, since this one is in the middle of a request.
            let version =
                thread::spawn(move || trial.call("ask for the version", async |api| api.version().await)).join();
            let parts = version.ok().and_then(|version| version.ok()?.components);
            parts.is_some_and(|parts| parts.iter().any(|part| part.name.contains("Podman")))
        };
        let mut sockets = usual.into_iter().flatten().filter(|endpoint| matches!(endpoint, Endpoint::Socket(_)));
        sockets.find(is_podman).unwrap_or_else(|| {
            // After `su`, or in a CI job, no login has made the runtime folder.
            let home = Home::locate().ok().filter(|home| !folder.is_dir() && store::create_folder(home.path()).is_ok());
            Endpoint::OwnService(home.as_ref().map_or(&*folder, Home::path).join("hole-podman.sock"))
        })
    }
}

impl Client {
    pub fn call<T>(&self, what: &str, request: impl AsyncFnOnce(&Docker) -> Result<T, Error>) -> Result<T> {
        self.runtime.block_on(request(&self.api)).map_err(|error| diagnosis::of_request(what, error))
    }
}

/// Each request has a connection of its own: Podman's service ends when it is idle.
async fn send(
    engine: Engine,
    mut request: BollardRequest,
    streaming: Arc<Mutex<Option<UnixStream>>>,
) -> Result<hyper::Response<Incoming>, Error> {
    let (start, socket) = (Instant::now(), engine.connect()?);
    let copy = socket.try_clone()?;
    // A stream outlasts its request, and makes nothing.
    let may_make = request.method() == hyper::Method::POST && !request.headers().contains_key(UPGRADE);
    let pending = may_make.then(|| socket.try_clone()).transpose()?.map(|copy| engine.report(copy));
    socket.set_nonblocking(true)?;
    let stream = TokioIo::new(tokio::net::UnixStream::from_std(socket)?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(async move {
        let _until_it_ends = pending;
        connection.with_upgrades().await
    });
    *request.uri_mut() = request.uri().path_and_query().map_or("/", |it| it.as_str()).parse()?;
    request.headers_mut().insert(HOST, HeaderValue::from_static("engine"));
    let line = format!("{} {}", request.method(), request.uri().path());
    let response = sender.send_request(request).await?;
    log::debug(format_args!("{line}: {} in {} ms", response.status().as_u16(), start.elapsed().as_millis()));
    if let (hyper::StatusCode::SWITCHING_PROTOCOLS, Ok(mut streaming)) = (response.status(), streaming.lock()) {
        *streaming = Some(copy);
    }
    Ok(response)
}

fn json(path: &Path) -> Option<serde_json::Value> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn text_at(json: &serde_json::Value, pointer: &str) -> Option<String> {
    json.pointer(pointer)?.as_str().map(str::to_owned)
}

fn client_config() -> Option<serde_json::Value> {
    json(&host::docker_folder()?.join("config.json"))
}

fn context_address(name: &str) -> Option<String> {
    text_at(
        &json(&host::docker_folder()?.join(format!("contexts/meta/{}/meta.json", sha256(name))))?,
        "/Endpoints/docker/Host",
    )
}

/// The variables that Docker's own program gives a container, from `proxies` in its configuration.
pub(super) fn proxy_variables() -> Vec<String> {
    let config = client_config().unwrap_or_default();
    let names = [("HTTP_PROXY", "httpProxy"), ("HTTPS_PROXY", "httpsProxy"), ("NO_PROXY", "noProxy")];
    let set = |(name, key)| Some(format!("{name}={}", text_at(&config, &format!("/proxies/default/{key}"))?));
    names.into_iter().filter_map(set).collect()
}
