//! Finds and removes containers, networks and volumes, always by hole's labels.

use anyhow::Result;
use hole_compiler::bind::{EngineKind, label};
use ipnet::Ipv4Net;

use super::Engine;
use crate::store::Home;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Object {
    Container,
    Network,
    Volume,
}

/// Labels that an object must all carry. It cannot be made without the one of a hole home.
#[derive(Clone)]
pub struct Filter(Vec<String>);

impl Filter {
    pub fn home(home: &Home) -> Self {
        Self(Vec::new()).and(label::HOME, home.as_str())
    }

    pub fn and(mut self, label: &str, value: &str) -> Self {
        self.0.push(format!("--filter=label={label}={value}"));
        self
    }
}

impl Engine {
    /// The names of the objects, stopped containers included.
    pub fn list(&self, object: Object, filter: &Filter) -> Result<Vec<String>> {
        let call = match object {
            Object::Container => self.command(["ps", "--all", "--format={{.Names}}"]),
            Object::Network => self.command(["network", "ls", "--format={{.Name}}"]),
            Object::Volume => self.command(["volume", "ls", "--quiet"]),
        };
        Ok(lines(&call.args(&filter.0).run()?))
    }

    /// The names of the containers that run, paused or not.
    pub fn running(&self, filter: &Filter) -> Result<Vec<String>> {
        let call = self.command(["ps", "--format={{.Names}}", "--filter=status=running", "--filter=status=paused"]);
        Ok(lines(&call.args(&filter.0).run()?))
    }

    /// Ends the containers at once. One that has ended by itself is no error.
    pub fn kill(&self, filter: &Filter) -> Result<()> {
        until_none(|| self.running(filter), |names| self.command(["kill"]).args(names).run().map(drop))
    }

    /// Keeps those of `names` that run from doing anything more. Pausing is the quicker way, where it works.
    pub fn freeze(&self, filter: &Filter, names: &[String]) -> Result<()> {
        let find = || Ok(self.running(filter)?.into_iter().filter(|name| names.contains(name)).collect());
        let send = |verb: &str, names: &[String]| self.command([verb]).args(names).run().map(drop);
        until_none(find, |names| match self.kind {
            EngineKind::Docker => send("pause", names).or_else(|_| send("kill", names)),
            EngineKind::Podman => send("kill", names),
        })
    }

    /// Removes the objects. One that another process removed first is no error.
    pub fn remove(&self, object: Object, filter: &Filter) -> Result<()> {
        let remove = |names: &[String]| match (object, self.kind) {
            (Object::Container, EngineKind::Docker) => {
                self.command(["rm", "--force", "--volumes"]).args(names).run().map(drop)
            }
            // Podman can deadlock when it removes containers that share a namespace in parallel.
            (Object::Container, EngineKind::Podman) => names.iter().try_for_each(|name| {
                self.command(["rm", "--force", "--volumes", "--depend", "--ignore", "--time=0", name]).run().map(drop)
            }),
            (Object::Network, _) => self.command(["network", "rm"]).args(names).run().map(drop),
            (Object::Volume, _) => self.command(["volume", "rm"]).args(names).run().map(drop),
        };
        until_none(|| self.list(object, filter), remove)
    }

    /// Removes the images that were saved from containers with these labels.
    pub fn remove_images(&self, filter: &Filter) -> Result<()> {
        // Removing the newest takes its parents along, which fails their own removal; the next look finds them gone.
        let find = || Ok(lines(&self.command(["images", "--quiet"]).args(&filter.0).run()?));
        until_none(find, |images| self.command(["rmi", "--force"]).args(images).run().map(drop))
    }

    /// The subnets of all of the engine's networks, hole's or not.
    pub fn subnets(&self) -> Result<Vec<Ipv4Net>> {
        let format = match self.kind {
            EngineKind::Docker => "--format={{range .IPAM.Config}}{{.Subnet}} {{end}}",
            EngineKind::Podman => "--format={{range .Subnets}}{{.Subnet}} {{end}}",
        };
        let networks = lines(&self.command(["network", "ls", "--quiet"]).run()?);
        // It fails for a network that has gone meanwhile, and still prints the others.
        let output = self.command(["network", "inspect", format]).args(networks).output()?;
        Ok(String::from_utf8_lossy(&output.stdout).split_whitespace().filter_map(|net| net.parse().ok()).collect())
    }
}

/// Acts on what `find` gives. After a failure it looks again, since the objects may have gone by themselves.
fn until_none(find: impl Fn() -> Result<Vec<String>>, act: impl Fn(&[String]) -> Result<()>) -> Result<()> {
    let mut retries = 0..4;
    loop {
        let names = find()?;
        let outcome = if names.is_empty() { Ok(()) } else { act(&names) };
        match (outcome, retries.next()) {
            (Err(_), Some(retry)) => std::thread::sleep(std::time::Duration::from_millis(200 * retry)),
            (outcome, _) => return outcome,
        }
    }
}

fn lines(text: &str) -> Vec<String> {
    text.lines().map(str::to_owned).collect()
}
