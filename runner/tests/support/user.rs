//! A person with a project, a hole home and the built binary.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use nix::unistd::{getegid, geteuid};

use super::{Cluster, Engine, Lease, Output, Run, Sandbox, lab};

/// In the lab this is its unprivileged user; elsewhere, whoever runs the tests. Dropping it removes
/// its folder and whatever its hole home has on the engine.
pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    /// This test's own folder. It holds the project, the hole home and `bin/`, which is first on PATH.
    pub dir: PathBuf,
    /// `$HOME`. Shared with other tests, so that they share images, unless `with_own_home` made it `dir`.
    pub home: PathBuf,
    /// `dir/project`, where commands start.
    pub project: PathBuf,
    /// `dir/.hole`
    pub hole_home: PathBuf,
    pub binary: PathBuf,
    variables: BTreeMap<OsString, OsString>,
    has_engine: bool,
    spare_engine: Option<Lease>,
}

impl User {
    /// A user of the lab's engine. They enable no agent until a test says so, which keeps their image small.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        let mut user = Self::without_engine();
        user.has_engine = true;
        user.home = lab::path("home");
        let client = user.mkdir(user.dir.join(".docker"));
        symlink(lab::variable("LAB_PLUGINS"), client.join("cli-plugins")).unwrap();
        let (bin, lab_bin) = (user.dir.join("bin"), lab::variable("LAB_BIN"));
        user.set_env("PATH", format!("{}:{lab_bin}:/usr/bin:/bin", bin.display()));
        user.set_env("HOME", user.home.clone());
        user.set_env("HOLE_HOME", user.hole_home.clone());
        user.set_env("DOCKER_CONFIG", client);
        user.set_env("DOCKER_HOST", lab::variable("DOCKER_HOST"));
        if lab::is_podman() {
            user.set_env("HOLE_RUNTIME", "podman");
        }
        if lab::is_cluster() {
            user.set_env("HOLE_RUNTIME", "kubernetes");
            user.set_env("KUBECONFIG", user.cluster().set_up());
        }
        user.global_settings("{}");
        user
    }

    /// A user with their own home folder and no engine. Needs no lab.
    pub fn without_engine() -> Self {
        let (parent, account) = if lab::is_inside() {
            (lab::path("home"), nix::unistd::User::from_name(&lab::variable("LAB_USER")))
        } else {
            (std::env::temp_dir(), nix::unistd::User::from_uid(geteuid()))
        };
        let account = account.unwrap().expect("the user has no account");
        let dir = parent.canonicalize().unwrap().join(lab::unique_name());
        let mut user = Self {
            name: account.name,
            uid: account.uid.as_raw(),
            gid: if lab::is_inside() { account.gid } else { getegid() }.as_raw(),
            home: dir.clone(),
            project: dir.join("project"),
            hole_home: dir.join(".hole"),
            binary: dir.join("bin/hole"),
            variables: BTreeMap::new(),
            has_engine: false,
            spare_engine: None,
            dir: dir.clone(),
        };
        user.mkdir(&user.project);
        user.upgrade();
        user.set_env("HOME", &dir);
        user.set_env("PATH", format!("{}/bin:/usr/bin:/bin", dir.display()));
        user.set_env("DOCKER_HOST", format!("unix://{}/no-engine.sock", dir.display()));
        user.set_env("USER", user.name.clone());
        user.set_env("LANG", "C.UTF-8");
        user.set_env("GIT_CONFIG_NOSYSTEM", "1");
        if lab::is_inside() {
            for name in ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"] {
                user.set_env(name, lab::path("cache/ca/roots.pem"));
            }
        }
        user
    }

    /// For a test that writes to `~`. It costs the image layers that depend on the home's path.
    pub fn with_own_home(mut self) -> Self {
        self.home = self.dir.clone();
        self.set_env("HOME", self.dir.clone());
        self.variables.remove(OsStr::new("HOLE_HOME"));
        self
    }

    /// They have the last release until they `upgrade`.
    pub fn with_release(self) -> Self {
        self.install_binary(&lab::release());
        self
    }

    /// Their git is conda-forge's, which is newer than a sandbox's.
    pub fn with_current_git(self) -> Self {
        symlink(lab::path("cache/git/bin/git"), self.dir.join("bin/git")).unwrap();
        self
    }

    /// Other ids, which need no account; 0 is root. Docker only.
    pub fn with_ids(mut self, uid: u32, gid: u32) -> Self {
        (self.uid, self.gid) = (uid, gid);
        let account = nix::unistd::User::from_uid(uid.into()).unwrap();
        self.name = account.map_or("visitor".into(), |account| account.name);
        self.set_env("USER", self.name.clone());
        self.own(&self.dir);
        self
    }

    /// A user of a second Docker engine that no other test uses meanwhile, so it may be stopped, and
    /// its images removed. It starts with no containers, and with the images of a plain `shell` sandbox.
    pub fn on_spare_engine() -> Self {
        let lease = Lease::wait_for("spare-engine");
        let mut user = Self::new();
        Engine::prepare_spare();
        user.spare_engine = Some(lease);
        user.set_env("DOCKER_HOST", format!("unix://{}", lab::path("live/spare/engine.sock").display()));
        user
    }

    /// For all later commands.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.insert(name.into(), value.as_ref().into());
    }

    pub(super) fn variable(&self, name: &str) -> &str {
        self.variables[OsStr::new(name)].to_str().unwrap()
    }

    /// Any program, as this user, in the project.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Run {
        let mut words = vec![];
        if self.spare_engine.is_some() {
            words.extend(lab::enter("spare"));
        }
        if lab::is_inside() {
            words.extend([
                "/usr/bin/setpriv".into(),
                format!("--reuid={}", self.uid),
                format!("--regid={}", self.gid),
                format!("--groups={}", lab::variable("LAB_USER")),
            ]);
        }
        Run::bare(&words).arg(program).envs(&self.variables).current_dir(&self.project)
    }

    /// `hole` with these words, split as a shell would split them. Add to it, then `run` or `spawn` it.
    pub fn hole_command(&self, words: &str) -> Run {
        self.command(&self.binary).args(shlex::split(words).expect("unbalanced quotes"))
    }

    #[track_caller]
    pub fn hole(&self, words: &str) -> Output {
        self.hole_command(words).run()
    }

    /// A bash script on the host. It stops at the first failing command.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Output {
        let identity = [("NAME", "Test"), ("EMAIL", "test@example.com")];
        let git = ["AUTHOR", "COMMITTER"]
            .into_iter()
            .flat_map(|role| identity.map(|(field, value)| (format!("GIT_{role}_{field}"), value)));
        self.command("bash").args(["-ec", script]).envs(git).run()
    }

    /// Makes the project a git repository on `main`, with all its files in one commit.
    pub fn git_init(&self) {
        self.sh("git init -qb main; git add -A; git commit -q --allow-empty -m first").success();
    }

    /// Runs one bash script in a new sandbox, trusting the project.
    #[track_caller]
    pub fn apply(&self, flags: &str, script: &str) -> Output {
        self.apply_command(flags).args(["--", "bash", "-c", script]).run()
    }

    /// Starts a sandbox that stays until it is dropped, trusting the project.
    #[track_caller]
    pub fn sandbox(&self, flags: &str) -> Sandbox {
        let sandbox = Sandbox::start(self.apply_command(flags));
        if lab::runtime().is_none() {
            return sandbox;
        }
        // The lab's gVisor runs no setuid program.
        let agent = sandbox.sh("echo $HOLE_INSTANCE_NAME-agent").stdout;
        sandbox.with_root(self.engine().command(&["exec", "--user=0", agent.trim(), "/opt/hole/enter", "bash", "-c"]))
    }

    /// A cluster mounts no project, and keeps every sandbox.
    fn apply_command(&self, flags: &str) -> Run {
        let needed = [("--name", format!("--name {}", lab::unique_name())), ("--clone", "--scratch".to_owned())];
        let needed =
            needed.into_iter().filter(|(flag, _)| self.has_engine && lab::is_cluster() && !flags.contains(flag));
        self.hole_command(
            &needed.fold(format!("apply shell --trust-project {flags}"), |words, (_, more)| format!("{words} {more}")),
        )
    }

    pub fn cluster(&self) -> Cluster<'_> {
        Cluster { user: self }
    }

    pub fn engine(&self) -> Engine<'_> {
        Engine { user: self, is_spare: self.spare_engine.is_some() }
    }

    /// Writes the project's settings. Takes text or `json!(…)`.
    pub fn settings(&self, json: impl ToString) -> PathBuf {
        self.write(".hole/settings.json", json.to_string())
    }

    pub fn global_settings(&self, json: impl ToString) -> PathBuf {
        let mut text = json.to_string();
        if self.has_engine && !text.contains("enabledAgents") {
            let mut settings: serde_json::Value = text.parse().unwrap();
            settings["container"]["enabledAgents"] = serde_json::json!([]);
            text = settings.to_string();
        }
        if let Some(runtime) = lab::runtime().filter(|_| self.has_engine) {
            let mut settings: serde_json::Value = text.parse().unwrap();
            // It cannot have the file view.
            (settings["container"]["runtime"], settings["files"]["direct"]) = (runtime.into(), true.into());
            text = settings.to_string();
        }
        if self.has_engine && lab::is_cluster() && !text.contains("kubernetes") {
            let mut settings: serde_json::Value = text.parse().unwrap();
            settings["kubernetes"]["registry"] = Cluster::registry().into();
            text = settings.to_string();
        }
        self.write(self.hole_home.join("settings.json"), text)
    }

    /// Here and below, a relative path is in the project, and what is made belongs to the user.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.project.join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        self.mkdir(path.parent().unwrap());
        fs::write(&path, content).unwrap();
        lchown(&path, Some(self.uid), Some(self.gid)).unwrap();
        path
    }

    /// Writes an executable file. In `../bin/` it stands in for a program.
    pub fn write_script(&self, path: impl AsRef<Path>, content: &str) -> PathBuf {
        let path = self.path(path);
        self.mkdir(path.parent().unwrap());
        // Not from this process: a child that another thread forks would hold it open, and busy.
        let write = ["-c", r#"cat >"$0" && chmod 755 "$0""#];
        self.command("/bin/sh").args(write).arg(&path).stdin(content).run().success();
        path
    }

    pub fn mkdir(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.path(path);
        if !path.exists() {
            self.mkdir(path.parent().unwrap());
            fs::create_dir_all(&path).unwrap();
            lchown(&path, Some(self.uid), Some(self.gid)).unwrap();
        }
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        match fs::read_to_string(self.path(&path)) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {}: {error}", path.as_ref().display()),
        }
    }

    /// Copies the contents of a folder of the repository, such as `examples/node`.
    pub fn copy_in(&self, from: &str, to: impl AsRef<Path>) {
        let to = self.mkdir(to);
        Run::new("cp").arg("-R").arg(lab::repository().join(from).join(".")).arg(&to).run().success();
        self.own(&to);
    }

    /// Gives the user all below this path.
    pub fn own(&self, path: impl AsRef<Path>) {
        for entry in walkdir::WalkDir::new(self.path(path)) {
            let path = entry.unwrap().into_path();
            // It is a link to the one that all tests run.
            if path != self.binary {
                lchown(path, Some(self.uid), Some(self.gid)).unwrap();
            }
        }
    }

    /// Puts today's binary in the place of theirs.
    pub fn upgrade(&self) {
        self.install_binary(Path::new(env!("CARGO_BIN_EXE_hole")));
    }

    /// The user may be unable to enter the checkout, and may remove or replace their binary.
    fn install_binary(&self, built: &Path) {
        self.mkdir(self.dir.join("bin"));
        let _ = fs::remove_file(&self.binary);
        let for_all = built.metadata().unwrap().permissions().mode() & 0o005 == 0o005;
        if !for_all || fs::hard_link(built, &self.binary).is_err() {
            Run::new("install").arg(built).arg(&self.binary).run().success();
        }
    }
}

impl Drop for User {
    fn drop(&mut self) {
        if self.has_engine && lab::is_cluster() {
            self.cluster().remove_all();
        } else if self.has_engine && self.hole_home.exists() {
            self.engine().remove_all();
        }
        let _ = fs::remove_dir_all(&self.dir);
    }
}
