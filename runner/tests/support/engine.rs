//! The engine, as far as it concerns one user's hole home.

use super::wait::{PATIENCE, within};
use super::{Output, Run, User, eventually, lab};

pub struct Engine<'a> {
    pub(super) user: &'a User,
    pub(super) is_spare: bool,
}

impl Engine<'_> {
    /// `docker` or `podman` with these words.
    pub fn command(&self, words: &[&str]) -> Run {
        let client = if lab::is_podman() { "podman" } else { "docker" };
        // By its full path, since the test may have put a stand-in on PATH.
        self.user.command(format!("{}/{client}", lab::variable("LAB_BIN"))).current_dir("/").args(words)
    }

    #[track_caller]
    pub fn run(&self, words: &[&str]) -> Output {
        self.command(words).run()
    }

    /// Names, of stopped ones too.
    pub fn containers(&self) -> Vec<String> {
        self.list(&["ps", "--all", "--format={{.Names}}"]).success().lines()
    }

    pub fn running(&self) -> Vec<String> {
        self.list(&["ps", "--format={{.Names}}"]).success().lines()
    }

    /// All but the shared ones.
    pub fn networks(&self) -> Vec<String> {
        let (all, shared) = (self.list(&["network", "ls", "--format={{.Name}}"]), self.shared_networks());
        all.success().lines().into_iter().filter(|name| !shared.contains(name)).collect()
    }

    /// The egress networks that outlast their sandboxes.
    pub fn shared_networks(&self) -> Vec<String> {
        self.list(&["network", "ls", "--format={{.Name}}", "--filter=label=hole.role=egress"]).success().lines()
    }

    pub fn volumes(&self) -> Vec<String> {
        self.list(&["volume", "ls", "--format={{.Name}}"]).success().lines()
    }

    /// The images of the containers.
    pub fn images(&self) -> Vec<String> {
        self.list(&["ps", "--all", "--format={{.Image}}"]).success().lines()
    }

    /// The name of the one container of a service such as `gateway`.
    #[track_caller]
    pub fn container(&self, service: &str) -> String {
        let filter = format!("--filter=label=hole.role={service}");
        let mut names = self.list(&["ps", "--all", "--format={{.Names}}", &filter]).success().lines();
        assert_eq!(names.len(), 1, "expected one {service}, found {names:?}");
        names.remove(0)
    }

    /// A shell script as root in the one container of this service.
    #[track_caller]
    pub fn exec(&self, service: &str, script: &str) -> Output {
        self.run(&["exec", "--user=0", &self.container(service), "sh", "-c", script])
    }

    #[track_caller]
    pub fn inspect(&self, name: &str) -> serde_json::Value {
        self.run(&["inspect", name]).success().json()[0].take()
    }

    /// Waits until there is no container, volume or network, but for a shared one.
    #[track_caller]
    pub fn assert_nothing_left(&self) {
        let all = || [self.containers(), self.networks(), self.volumes()].concat();
        eventually("nothing is left on the engine", all, Vec::is_empty);
    }

    /// Stops the spare engine, and with it its containers.
    pub fn stop(&self) {
        self.control("stop");
    }

    /// Kills the spare engine's daemon. Its containers run on until it starts again.
    pub fn kill(&self) {
        self.control("kill");
    }

    pub fn start(&self) {
        self.control("start");
    }

    /// The spare engine's host and containers reach only `inside`, and ask `resolver`.
    pub fn confine(&self, resolver: &str, inside: &[&str]) -> Confinement {
        assert!(self.is_spare, "only a User::on_spare_engine may confine the engine");
        spare("confine").arg(resolver).args(inside).run().success();
        Confinement
    }

    /// Copies images from the main engine to the spare one, which saves building them again.
    pub fn carry(&self, images: &[String]) {
        spare("carry").args(images).run().success();
    }

    /// An engine other than the main one starts with the two base images only.
    pub fn stock(&self, stand_in: &str) {
        Run::new(lab::repository().join("lab/engine")).args(["carry", stand_in]).run().success();
    }

    pub(super) fn prepare_spare() {
        let user = User::new();
        let sandbox = user.sandbox("");
        let images = user.engine().images();
        drop(sandbox);
        spare("start").run().success();
        spare("empty").run().success();
        // After a test that was killed.
        spare("release").run().success();
        spare("carry").args(["debian:trixie-slim", "ubuntu:24.04"]).args(images).run().success();
    }

    /// Asserts nothing: it runs after failures too, and hole's supervisor may be at the same work.
    pub(super) fn remove_all(&self) {
        let kinds = [
            (&["ps", "--all", "--quiet"], &["rm", "--force", "--volumes"][..]),
            (&["network", "ls", "--quiet"], &["network", "rm"]),
            (&["volume", "ls", "--quiet"], &["volume", "rm"]),
        ];
        for (list, remove) in kinds {
            let remove_found = || {
                let found = self.list(list).lines();
                // Podman removes a container only after those that joined its namespaces.
                let depend = (lab::is_podman() && remove[0] == "rm").then_some(["--depend", "--time=0"]);
                found.is_empty() || self.command(remove).args(depend.iter().flatten()).args(found).run().succeeded()
            };
            let _ = within(PATIENCE / 10, remove_found, |removed| *removed);
        }
    }

    fn list(&self, words: &[&str]) -> Output {
        let filter = format!("--filter=label=hole.home={}", self.user.hole_home.display());
        self.command(words).arg(filter).run()
    }

    fn control(&self, verb: &str) {
        assert!(self.is_spare, "only a User::on_spare_engine may {verb} the engine");
        spare(verb).run().success();
    }
}

/// It ends when this is dropped.
#[must_use]
pub struct Confinement;

impl Drop for Confinement {
    fn drop(&mut self) {
        spare("release").run();
    }
}

fn spare(verb: &str) -> Run {
    Run::new(lab::repository().join("lab/engine")).env("LAB_ENGINE", "spare").arg(verb)
}
