//! Which build this is, and whether a newer one has been released.

mod server;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use semver::Version;
use serde::{Deserialize, Serialize};

pub use server::Server;

use crate::store::{Home, Stored};
use crate::ui;

pub const FROM_SOURCE: &str = "cargo install --locked --git URL hole-sandbox";
const NO_CHECK: &str = "HOLE_NO_UPDATE_CHECK";
const CHECK_INTERVAL: Duration = Duration::from_hours(24);

/// A variable as it was when hole was built. A debug build also takes it at run time, so that tests
/// can try a release without compiling one.
macro_rules! build_variable {
    ($name:literal) => {
        std::env::var($name)
            .ok()
            .filter(|_| cfg!(debug_assertions))
            .or(option_env!($name).map(String::from))
            .filter(|value| !value.is_empty())
    };
}

pub fn installed() -> Version {
    Version::parse(env!("CARGO_PKG_VERSION")).expect("cargo checks the version")
}

/// `None` in a build that was given no release address, and so never calls out.
pub fn server() -> Option<Server> {
    build_variable!("HOLE_RELEASE_URL").map(Server::new)
}

/// The name under which releases hold this binary. `None` in a build from source.
pub fn asset() -> Option<String> {
    build_variable!("HOLE_RELEASE_ASSET")
}

/// The notice of `latest`, if it is newer than this build.
pub fn notice(latest: &Version) -> Option<String> {
    let (installed, command) = (installed(), if asset().is_some() { "hole update" } else { FROM_SOURCE });
    (*latest > installed)
        .then(|| format!("hole {latest} is available (installed: {installed}); upgrade with: {command}"))
}

/// Tells what the last check found. The next one runs in a process of its own, which nothing waits for.
pub fn mention_newer_version(home: &Home) {
    if server().is_none() || std::env::var_os(NO_CHECK).is_some_and(|value| !value.is_empty()) {
        return;
    }
    let path = LatestRelease::path(home);
    let known = LatestRelease::load(&path).ok().flatten().and_then(|it| Version::parse(&it.version).ok());
    if let Some(notice) = known.as_ref().and_then(notice) {
        ui::say(notice);
    }
    let age = path.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
    if known.is_none() || age.is_none_or(|age| age > CHECK_INTERVAL) {
        let _ = check_in_background();
    }
}

fn check_in_background() -> std::io::Result<()> {
    let mut check = Command::new(std::env::current_exe()?);
    check.args(["update", "--check"]).process_group(0);
    check.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

/// Keeps the result of a check for the next start.
pub fn remember(home: &Home, latest: &Version) -> Result<()> {
    let path = LatestRelease::path(home);
    if LatestRelease::is_newer(&path) {
        return LatestRelease::load(&path).map(drop);
    }
    LatestRelease { version: latest.to_string() }.save(&path)
}

#[derive(Serialize, Deserialize)]
struct LatestRelease {
    version: String,
}

impl LatestRelease {
    fn path(home: &Home) -> PathBuf {
        home.join("latest-release.json")
    }
}

impl Stored for LatestRelease {
    const WHAT: &'static str = "record of the latest release";
    const REPAIR: &'static str = "delete it; the next check writes it again";
}
