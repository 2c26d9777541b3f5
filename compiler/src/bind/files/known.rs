//! What hole knows about files by their names.

use std::path::{Path, PathBuf};

/// Files that usually hold a secret. The plan warns about them, and `hole init` excludes them.
pub(super) const LIKELY_SECRETS: [&str; 16] = [
    "**/.env",
    "**/.env.*",
    "**/*.pem",
    "**/*.key",
    "**/*.p12",
    "**/*.pfx",
    "**/*.jks",
    "**/*.tfstate",
    "**/id_rsa",
    "**/id_ecdsa",
    "**/id_ed25519",
    "**/.netrc",
    "**/.pypirc",
    "**/.git-credentials",
    "**/credentials.json",
    "**/service-account*.json",
];

/// Whether a name says that the file only shows the form of a secret, as `.env.example` does.
pub(super) fn is_sample(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').any(|part| matches!(part, "example" | "sample" | "template" | "dist" | "defaults"))
}

/// Whether a name on this path says that the file is there for tests.
pub(super) fn is_among_tests(path: &Path) -> bool {
    let path = path.to_string_lossy();
    path.split(['/', '.', '_', '-']).any(|it| matches!(it, "test" | "tests" | "testdata" | "fixtures" | "spec" | "e2e"))
}

/// What marks a repository, a bare one, and a project.
pub(super) const MARKERS: [&str; 3] = ["**/.git", "**/HEAD", "**/.hole/settings.json"];

/// Below the home folder.
pub(super) const CREDENTIALS: [&str; 13] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".config/gcloud",
    ".config/gh",
    ".netrc",
    ".git-credentials",
    ".password-store",
    ".local/share/keyrings",
    "Library/Keychains",
];

/// Below the home folder.
pub(super) const STARTUP_FILES: [&str; 10] = [
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".config/fish",
    ".config/git",
    ".local/bin",
    "bin",
];

/// Below the home folder.
pub(super) const GIT_SETTINGS: [&str; 2] = [".gitconfig", ".config/git"];

const SYSTEM_SOCKETS: [&str; 3] =
    ["/var/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock"];
const RUNTIME_SOCKETS: [&str; 2] = ["docker.sock", "podman/podman.sock"];
const HOME_SOCKETS: [&str; 5] = [
    ".docker/run/docker.sock",
    ".docker/desktop/docker.sock",
    ".colima/default/docker.sock",
    ".orbstack/run/docker.sock",
    ".rd/docker.sock",
];

/// Where an engine may listen: at one of `addresses`, or in a usual place. Whoever has such a socket has the host.
pub fn engine_sockets(
    home: &Path,
    runtime: &Path,
    addresses: impl Iterator<Item = String>,
) -> impl Iterator<Item = PathBuf> {
    (addresses.filter_map(|address| address.strip_prefix("unix://").map(PathBuf::from)))
        .chain(SYSTEM_SOCKETS.map(PathBuf::from))
        .chain(RUNTIME_SOCKETS.map(|socket| runtime.join(socket)))
        .chain(HOME_SOCKETS.map(|socket| home.join(socket)))
}
