//! Facts about this machine.

pub mod handover;
pub mod zone;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hole_compiler::bind::User;
use ipnet::Ipv4Net;
use nix::unistd;

use crate::ui;

/// The environment variables that hole itself reads.
pub mod variable {
    pub use hole_compiler::settings::{HOLE_PROJECT_SETTINGS_FILE, HOLE_SETTINGS_FILE};

    pub const HOLE_HOME: &str = "HOLE_HOME";
    pub const HOLE_POLICY: &str = "HOLE_POLICY";
    pub const HOLE_RUNTIME: &str = "HOLE_RUNTIME";
}

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

pub fn home_folder() -> Result<PathBuf> {
    std::env::home_dir()
        .filter(|home| home.is_absolute())
        .ok_or_else(|| ui::hint("cannot tell where your home folder is", "set HOME to its absolute path"))
}

/// The path by which hole runs itself again. On Linux it leads nowhere once an upgrade has replaced the file.
pub fn own_binary() -> Result<PathBuf> {
    let path = std::env::current_exe().context("cannot find hole's own binary")?;
    let gone = || ui::hint("hole's own binary was replaced or removed while it ran", "run this command again");
    Some(path).filter(|path| path.exists()).ok_or_else(gone)
}

/// Where an engine that runs as this user has its socket.
pub fn runtime_folder() -> PathBuf {
    let usual = || {
        PathBuf::from(if unistd::getuid().is_root() {
            "/run".into()
        } else {
            format!("/run/user/{}", unistd::getuid())
        })
    };
    std::env::var_os("XDG_RUNTIME_DIR").filter(|it| !it.is_empty()).map_or_else(usual, PathBuf::from)
}

/// Where Docker's own program keeps its configuration.
pub fn docker_folder() -> Option<PathBuf> {
    std::env::var_os("DOCKER_CONFIG")
        .filter(|it| !it.is_empty())
        .map(PathBuf::from)
        .or(Some(home_folder().ok()?.join(".docker")))
}

/// The IPv4 networks that this machine already has a route to.
pub fn routes() -> Vec<Ipv4Net> {
    let routes = route_manager::RouteManager::new().and_then(|mut table| table.list()).unwrap_or_default();
    let network = |route: route_manager::Route| match route.destination() {
        IpAddr::V4(address) => Ipv4Net::new(address, route.prefix()).ok(),
        IpAddr::V6(_) => None,
    };
    routes.into_iter().filter_map(network).collect()
}

/// Whether the engine's firewall already sees packets between the ports of a bridge. Off Linux the engine has a machine
/// to itself, and may see to that.
pub fn filters_bridges() -> bool {
    !cfg!(target_os = "linux")
        || std::fs::read("/proc/sys/net/bridge/bridge-nf-call-iptables").is_ok_and(|it| it == b"1\n")
}

/// The path with links resolved, as far as it exists.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let real = path.ancestors().find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)));
    Ok(real.unwrap_or(path).components().collect())
}

pub fn user() -> Result<User> {
    let (uid, gid) = (unistd::getuid(), unistd::getgid());
    // A static binary cannot see users that come from a directory service.
    let listed = unistd::User::from_uid(uid).ok().flatten().map(|user| user.name);
    let name = listed.or_else(|| std::env::var("USER").ok()).unwrap_or_default();
    Ok(User::new(&name, uid.as_raw(), gid.as_raw(), text(&home_folder()?)?))
}

/// A path as the text that an engine needs.
pub fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {path:?} is not UTF-8, which engines cannot mount; rename it"))
}

/// Where the links lie that are followed to reach `path`.
pub fn links_on_the_way(path: &Path) -> Option<Vec<PathBuf>> {
    let (mut links, mut pending) = (Vec::new(), vec![path.to_owned()]);
    while let Some(path) = pending.pop().filter(|_| links.len() < MOST_LINKS) {
        for link in path.ancestors() {
            let (Ok(target), Some(folder), Some(name)) = (link.read_link(), link.parent(), link.file_name()) else {
                continue;
            };
            let folder = folder.canonicalize().ok()?;
            if !links.contains(&folder.join(name)) {
                links.push(folder.join(name));
                // Without a closing `/` or `/.`, which would hide that the target is a link too.
                pending.push(folder.join(target).components().collect());
            }
        }
    }
    Some(links)
}

/// Random bytes in hex.
pub fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("cannot get random numbers: {error}"))?;
    Ok(hex::encode(bytes))
}

/// Less those that are not UTF-8.
pub fn variables() -> BTreeMap<String, String> {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

/// Leaves the terminal's session, so that no hang-up or Ctrl-C arrives. Gives the socket that is this process's stdin and
/// the locked file that is its stdout, neither of which a child inherits from now on.
pub fn detach() -> Result<(UnixStream, File)> {
    nix::unistd::setsid()?;
    let (socket, file) = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null).and_then(|()| nix::unistd::dup2_stdout(&null))?;
    Ok((socket.into(), file.into()))
}
