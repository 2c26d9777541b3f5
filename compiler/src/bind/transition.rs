//! What it takes to move a kept sandbox from one bundle to the next.

use super::User;
use super::images::images;
use crate::bundle::Bundle;

use crate::spec::on_demand::{RELAY, role};
use crate::spec::{AGENT, Container};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transition {
    /// New deliveries to the running containers do it.
    InPlace,
    /// The containers must be made again. The sandbox's files can be carried over.
    Restart,
    /// The sandbox's files cannot be carried over, because this differs.
    NewSandbox(&'static str),
}

pub fn transition(old: &Bundle, new: &Bundle, user: &User) -> Transition {
    let (before, after) = (old.sandbox(), new.sandbox());
    let tags = |bundle| images(bundle, user).into_iter().map(|image| (image.folder, image.tag)).collect::<Vec<_>>();
    let (old_tags, new_tags) = (tags(old), tags(new));
    let agent_tag = |tags: &[(String, String)]| tags.iter().find(|(folder, _)| folder == AGENT).cloned();
    if before.workspace != after.workspace {
        Transition::NewSandbox("its workspace")
    } else if agent_tag(&old_tags) != agent_tag(&new_tags) || before.image.prebuilt != after.image.prebuilt {
        Transition::NewSandbox("its image")
    } else if before.no_root.is_none() && after.no_root.is_some() {
        // What the agent did as root may give it root again.
        Transition::NewSandbox("that its agent has had root")
    } else if before.subnet_pool != after.subnet_pool {
        Transition::NewSandbox("its networks")
    } else if !containers(old).eq(containers(new))
        || old_tags != new_tags
        || !before.settings.has_same_containers(&after.settings)
    {
        Transition::Restart
    } else {
        Transition::InPlace
    }
}

/// Relays come and go while the sandbox runs.
fn containers(bundle: &Bundle) -> impl Iterator<Item = (&String, &Container)> {
    bundle.spec().containers.iter().filter(|(name, _)| role(name) != RELAY)
}
