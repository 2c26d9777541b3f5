//! Looks up the paths that settings name, and the engines' sockets.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use hole_compiler::bind::files::{self, Checkout, Places, Request, Source};

use super::disk::HostDisk;
use crate::host;
use crate::project::StandIns;
use crate::store::Home;

pub fn find(home: &Home, request: &Request, has_git: bool) -> Places {
    let settings = source(&StandIns::of(request.host.variables).global_path(home));
    Places {
        sources: request.paths().into_iter().filter_map(|path| source(&path).map(|source| (path, source))).collect(),
        checkout: if has_git { files::checkout(&HostDisk, request.host.project) } else { Checkout::None },
        settings: settings.filter(|it| !it.real.starts_with(home.path())),
        sockets: sockets(request.host.home),
    }
}

fn source(path: &Path) -> Option<Source> {
    let real = path.canonicalize().ok()?;
    let about = real.metadata().ok()?;
    Some(Source {
        is_folder: about.is_dir(),
        is_special: !about.is_dir() && !about.is_file(),
        own_size: (about.is_file() && about.uid() == nix::unistd::getuid().as_raw()).then_some(about.len()),
        real,
        links: host::links_on_the_way(path)?,
    })
}

/// Where engines are known to listen, and where the user's variables and Docker contexts say that they do.
fn sockets(home: &Path) -> Vec<PathBuf> {
    let runtime = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    let runtime = runtime.unwrap_or_else(|| format!("/run/user/{}", nix::unistd::getuid()).into());
    let contexts = host::docker_folder().and_then(|folder| fs::read_dir(folder.join("contexts/meta")).ok());
    let contexts = contexts.into_iter().flatten().flatten().filter_map(|context| {
        let meta: serde_json::Value = serde_json::from_slice(&fs::read(context.path().join("meta.json")).ok()?).ok()?;
        meta.pointer("/Endpoints/docker/Host")?.as_str().map(str::to_owned)
    });
    let addresses =
        ["DOCKER_HOST", "CONTAINER_HOST"].into_iter().filter_map(|name| env::var(name).ok()).chain(contexts);
    files::engine_sockets(home, &runtime, addresses).filter_map(|socket| socket.canonicalize().ok()).collect()
}
