//! What `lab/run` tells the tests, and how they share it.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::wait::{PROCESS_DEADLINE, within};

/// The root of the checkout. Test users may be unable to enter it: copy what they need.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn is_podman() -> bool {
    variable("LAB_ENGINE") == "podman"
}

pub fn is_cluster() -> bool {
    variable("LAB_ENGINE") == "kubernetes"
}

pub fn is_rootless() -> bool {
    is_podman() || variable("LAB_ENGINE") == "docker-rootless"
}

/// The `container.runtime` of every user, if LAB_RUNTIME names one.
pub fn runtime() -> Option<String> {
    std::env::var("LAB_RUNTIME").ok().filter(|name| !name.is_empty())
}

pub(super) fn is_inside() -> bool {
    std::env::var_os("LAB_NAMESPACES").is_some()
}

pub(super) fn variable(name: &str) -> String {
    assert!(is_inside(), "this test needs the lab: run it with lab/test, or lab/run cargo test");
    std::env::var(name).unwrap_or_else(|_| panic!("lab/run did not set {name}"))
}

pub fn path(relative: &str) -> PathBuf {
    Path::new(&variable("LAB_DIR")).join(relative)
}

/// The binary of the last release. See lab/lib/release.sh.
pub(super) fn release() -> PathBuf {
    let binary = PathBuf::from(variable("LAB_RELEASE"));
    assert!(
        binary.exists(),
        "{} is not built: `lab/run cargo test --test lab` builds it, in a checkout that is not shallow",
        binary.display()
    );
    binary
}

/// The words that run a command in the network namespace of `world`, `spare` or another lab host.
pub(super) fn enter(host: &str) -> [String; 2] {
    ["/usr/bin/nsenter".into(), format!("--net={}-{host}", variable("LAB_NAMESPACES"))]
}

pub(super) fn unique_name() -> String {
    format!("t{:08x}", getrandom::u32().unwrap())
}

/// Sole use of something in the lab, among all test processes, until it is dropped.
pub struct Lease(File);

impl Lease {
    pub fn wait_for(name: &str) -> Self {
        let lease = within(PROCESS_DEADLINE, || Self::try_for(name), Option::is_some);
        lease.ok().flatten().unwrap_or_else(|| panic!("another test never let go of {name}"))
    }

    /// One of the things that are free. It starts anywhere, so that a late packet for one test is
    /// unlikely to meet the next.
    pub(super) fn any_of(mut names: Vec<String>) -> (String, Self) {
        let start = getrandom::u32().unwrap() as usize % names.len();
        names.rotate_left(start);
        let free = |name: String| Self::try_for(&name).map(|lease| (name, lease));
        names.into_iter().find_map(free).expect("the lab has run out of addresses or ports")
    }

    fn try_for(name: &str) -> Option<Self> {
        let file = File::create(path("live/leases").join(name)).unwrap();
        file.try_lock().ok().map(|()| Self(file))
    }
}
