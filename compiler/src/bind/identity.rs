//! The names and labels of a sandbox's objects on the engine.

use serde::{Deserialize, Serialize};

use crate::hash::sha256;
use crate::spec::{Net, Strings};

pub mod label {
    /// The path of the hole home that made the object.
    pub const HOME: &str = "hole.home";
    /// The sandbox that the object goes with.
    pub const INSTANCE: &str = "hole.instance";
    /// The path of the project.
    pub const PROJECT: &str = "hole.project";
    /// What a container, or a network that sandboxes share, is for.
    pub const ROLE: &str = "hole.role";
    /// An image's bundle folder.
    pub const IMAGE: &str = "hole.image";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// The name of a kept sandbox, or random for one run.
    pub id: String,
    /// What the names of its containers, networks and volumes start with.
    pub name: String,
    /// The project's real path.
    pub project: String,
}

impl Identity {
    pub fn new(id: &str, project: &str, hole_home: &str) -> Self {
        // Two hole homes on one engine may each keep a sandbox of the same name.
        let name = format!("hole-{}-{id}-{}", slug(project), &sha256(format!("{hole_home}\0{project}"))[..6]);
        Self { id: id.to_owned(), name, project: project.to_owned() }
    }

    pub fn container(&self, service: &str) -> String {
        format!("{}-{service}", self.name)
    }

    /// The engine's name for a network or volume of the spec.
    pub fn object(&self, key: &str) -> String {
        format!("{}_{key}", self.name)
    }

    /// What hooks are told.
    pub fn variables(&self) -> Strings {
        [
            ("HOLE_PROJECT_DIR", self.project.clone()),
            ("HOLE_PROJECT_NAME", project_name(&self.project)),
            ("HOLE_INSTANCE_NAME", self.name.clone()),
            ("HOLE_INSTANCE_ID", self.id.clone()),
            ("HOLE_SANDBOX_NETWORK", self.object(Net::Sandbox.key())),
        ]
        .map(|(name, value)| (name.to_owned(), value))
        .into()
    }
}

/// A name for the project at this path that is safe for files and engine objects, and no other project's.
pub fn project_name(project: &str) -> String {
    format!("{}-{}", slug(project), &sha256(project)[..12])
}

fn slug(project: &str) -> String {
    let folder = project.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let words: Vec<_> = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let slug: String = words.join("-").chars().take(24).collect();
    if slug.is_empty() { "project".to_owned() } else { slug.trim_end_matches('-').to_owned() }
}
