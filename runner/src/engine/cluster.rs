//! Kubernetes, in one namespace. A sandbox there is a pod and a claim, and goes on while this machine is away. Its
//! supervisor and keeper then only mirror it, from wherever they had got to.

mod checks;
mod exec;
mod follow;
mod forward;
mod images;
mod objects;
mod start;
mod watch;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use hole_compiler::bind::Site;
use hole_compiler::target::kubernetes::{Placement, object_name};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Pod;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Runtime};

pub use self::follow::{Lasting, Outcome};
use crate::store::{self, Home, Stored};
use crate::ui::log;
use crate::{host, ui};

/// A connection that has slept with the machine neither answers nor breaks.
const ANSWERS_WITHIN: Duration = Duration::from_secs(20);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a process can have one more thread")
});
/// A kubeconfig may name a program that takes a second to give a token.
static CLIENTS: Mutex<BTreeMap<Cluster, Client>> = Mutex::new(BTreeMap::new());

/// A sandbox's record holds this, so a later `kubectl config use-context` does not lose it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cluster {
    files: Vec<PathBuf>,
    context: String,
    server: String,
    namespace: String,
    /// `Placement::owner`
    owner: String,
}

impl Stored for Placement {
    const WHAT: &'static str = "record of the sandbox's place in its cluster";
    const REPAIR: &'static str = "start the sandbox again";
}

impl Stored for Cluster {
    const WHAT: &'static str = "record of the sandbox's cluster";
    const REPAIR: &'static str = "delete that file, and remove the sandbox's pod and claim with kubectl";
}

fn cluster_path(sandbox_folder: &Path) -> PathBuf {
    sandbox_folder.join("cluster.json")
}

fn owner_path(home: &Home) -> PathBuf {
    home.join("cluster/owner")
}

fn placement_path(site: &Site) -> PathBuf {
    PathBuf::from(&site.folder).join("placement.json")
}

fn placement(site: &Site) -> Result<Placement> {
    Placement::load(&placement_path(site))?.context("hole has lost the names of the sandbox's images; start it again")
}

impl Cluster {
    /// The kubeconfig's current context. The cluster is not asked.
    pub(super) fn current() -> Result<Self> {
        let named = env::var_os("KUBECONFIG").unwrap_or_default();
        let named = env::split_paths(&named).filter(|path| path.is_file()).map(std::path::absolute);
        let mut files = named.collect::<Result<Vec<_>, _>>()?;
        if files.is_empty() {
            files.push(host::home_folder()?.join(".kube/config"));
        }
        let fix = "set KUBECONFIG, and choose a context with `kubectl config use-context`";
        let context =
            read(&files)?.current_context.ok_or_else(|| ui::hint("the kubeconfig has no current context", fix))?;
        let config = config(&files, &context)?;
        let (server, namespace) = (config.cluster_url.to_string(), config.default_namespace);
        Ok(Self { files, context, server, namespace, owner: owner(&Home::locate()?)? })
    }

    pub(super) fn of_folder(sandbox_folder: &Path) -> Result<Option<Self>> {
        Self::load(&cluster_path(sandbox_folder))
    }

    /// Whether this home has ever used one.
    pub fn is_known_to(home: &Home) -> bool {
        owner_path(home).exists()
    }

    pub fn describe(&self) -> String {
        format!("the namespace {} of {}", self.namespace, self.context)
    }

    fn name_of(&self, site: &Site) -> String {
        object_name(&site.identity.name, &self.owner)
    }

    fn client(&self) -> Result<Client> {
        let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(self) {
            return Ok(client.clone());
        }
        let config = config(&self.files, &self.context)?;
        // Another cluster would say that the sandbox is gone.
        let moved =
            format!("the context {} led to {}, and now leads to {}", self.context, self.server, config.cluster_url);
        ensure!(config.cluster_url.to_string() == self.server, ui::hint(moved, "give that cluster its name back"));
        let _inside = RUNTIME.enter();
        let client = Client::try_from(config).with_context(|| format!("cannot use the context {}", self.context))?;
        Ok(clients.entry(self.clone()).or_insert(client).clone())
    }

    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Result<Api<K>> {
        Ok(Api::namespaced(self.client()?, &self.namespace))
    }

    /// `what` completes "cannot …".
    fn call<T>(&self, what: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        log::debug(format_args!("asking the cluster to {what}"));
        let answer = RUNTIME.block_on(async { tokio::time::timeout(ANSWERS_WITHIN, request).await });
        if !matches!(answer, Ok(Ok(_) | Err(kube::Error::UpgradeConnection(_)))) {
            // The user may log in again, and this process may be a supervisor.
            CLIENTS.lock().unwrap_or_else(PoisonError::into_inner).remove(self);
        }
        match answer {
            Ok(answer) => answer.map_err(|error| self.explain(what, error)),
            Err(_) => Err(self.silence(format_args!("nothing came in {} s", ANSWERS_WITHIN.as_secs()))),
        }
    }

    fn explain(&self, what: &str, error: kube::Error) -> anyhow::Error {
        let status = match error {
            kube::Error::Api(status) => status,
            kube::Error::Service(_) | kube::Error::HyperError(_) => return self.silence(anyhow!(error).root_cause()),
            other => return anyhow!("cannot {what}: {other}"),
        };
        let cause = format!("cannot {what} in {}: {}", self.describe(), status.message);
        let fix = match status.code {
            401 => "log in to the cluster again".to_owned(),
            403 if cause.contains("violates PodSecurity") => format!(
                "the gateway needs NET_ADMIN: `kubectl label --overwrite namespace {} pod-security.kubernetes.io/enforce=privileged`",
                self.namespace
            ),
            403 if cause.contains(" cannot ") && cause.contains("User ") => {
                "`hole doctor --role` prints the Role that hole needs".to_owned()
            }
            _ => return anyhow!(cause),
        };
        ui::hint(cause, fix)
    }

    fn silence(&self, cause: impl std::fmt::Display) -> anyhow::Error {
        ui::hint(format_args!("the cluster at {} does not answer: {cause}", self.server), "check your network and VPN")
    }

    /// By a request that needs the user's login.
    pub(super) fn require_reach(&self) -> Result<()> {
        self.call("look at pods", self.api::<Pod>()?.get_opt("hole")).map(drop)
    }

    pub(super) fn version(&self) -> Result<String> {
        Ok(self.call("ask for the version", self.client()?.apiserver_version())?.git_version)
    }

    pub(super) fn architecture(&self) -> Result<String> {
        let platform = self.call("ask for the version", self.client()?.apiserver_version())?.platform;
        Ok(platform.rsplit('/').next().unwrap_or_default().to_owned())
    }
}

fn read(files: &[PathBuf]) -> Result<Kubeconfig> {
    files.iter().try_fold(Kubeconfig::default(), |all, file| {
        let merged = Kubeconfig::read_from(file).and_then(|next| all.merge(next));
        // The parser's own message quotes the file, which holds keys.
        merged.map_err(|_| {
            ui::hint(format_args!("cannot read the kubeconfig {}", file.display()), "`kubectl config view` says why")
        })
    })
}

fn config(files: &[PathBuf], context: &str) -> Result<Config> {
    let options = KubeConfigOptions { context: Some(context.to_owned()), ..Default::default() };
    let config = RUNTIME.block_on(Config::from_custom_kubeconfig(read(files)?, &options));
    config.with_context(|| format!("cannot use the kubeconfig's context {context}"))
}

fn owner(home: &Home) -> Result<String> {
    let _only_maker = home.lock("cluster")?;
    if !owner_path(home).exists() {
        store::write(&owner_path(home), host::random_hex::<8>()?)?;
    }
    Ok(fs::read_to_string(owner_path(home))?.trim().to_owned())
}
