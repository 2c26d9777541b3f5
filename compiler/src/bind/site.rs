//! Where one sandbox is: what turns the words of its spec into names, addresses and paths on one machine.

use std::collections::BTreeMap;

use super::{EngineKind, Identity, Subnets, label};
use crate::hash::sha256;
use crate::spec::on_demand::{self, CACHE};
use crate::spec::{Container, Image, Lifetime, Net, Strings, strings};

#[derive(Clone, Debug)]
pub struct Site {
    pub engine: EngineKind,
    pub identity: Identity,
    pub hole_home: String,
    /// The sandbox's own folder.
    pub folder: String,
    pub subnets: Subnets,
    /// The image of each bundle folder.
    pub images: Strings,
    /// Any other volume goes with the sandbox.
    pub volumes: BTreeMap<String, Lifetime>,
}

impl Site {
    pub fn bundle_folder(&self) -> String {
        format!("{}/bundle", self.folder)
    }

    pub fn guard_folder(&self) -> String {
        format!("{}/guard", self.folder)
    }

    pub fn image(&self, image: &Image) -> String {
        match image {
            Image::Built(folder) => self.images.get(folder).cloned().unwrap_or_default(),
            Image::Named(reference) => reference.clone(),
        }
    }

    pub fn container(&self, name: &str, container: &Container) -> String {
        own_name(&container.lifetime).unwrap_or_else(|| self.identity.container(name))
    }

    pub fn volume(&self, key: &str) -> String {
        self.volumes.get(key).and_then(own_name).unwrap_or_else(|| self.identity.object(key))
    }

    pub fn network(&self, net: Net) -> String {
        match self.subnets.is_shared(net) {
            true => format!("hole-{}-{}-{}", net.key(), self.subnets.prefix(net), &sha256(&self.hole_home)[..6]),
            false => self.identity.object(net.key()),
        }
    }

    pub(crate) fn network_labels(&self, net: Net) -> Strings {
        match self.subnets.is_shared(net) {
            true => strings([(label::HOME, &self.hole_home), (label::ROLE, net.key())]),
            false => self.labels(&Lifetime::Sandbox),
        }
    }

    /// What marks an object, to be removed with its sandbox, its project or its hole home.
    pub fn labels(&self, lifetime: &Lifetime) -> Strings {
        let (home, project) = ((label::HOME, &*self.hole_home), (label::PROJECT, &*self.identity.project));
        match lifetime {
            Lifetime::Sandbox => strings([home, project, (label::INSTANCE, &self.identity.id)]),
            Lifetime::Project(_) => strings([home, project]),
            Lifetime::Home(_) => strings([home, (label::ROLE, CACHE)]),
        }
    }

    pub(crate) fn container_labels(&self, name: &str, lifetime: &Lifetime) -> Strings {
        self.labels(lifetime).into_iter().chain(strings([(label::ROLE, on_demand::role(name))])).collect()
    }
}

fn own_name(lifetime: &Lifetime) -> Option<String> {
    match lifetime {
        Lifetime::Sandbox => None,
        Lifetime::Project(name) | Lifetime::Home(name) => Some(name.clone()),
    }
}
