//! Publishes a sandbox's port on this machine's loopback.

use anyhow::Result;
use hole_compiler::bind::Site;
use hole_compiler::spec::{Container, GATEWAY, on_demand};
use hole_compiler::value::PortMapping;

use super::{Cluster, Engine};

impl Engine {
    /// Gives the host's port. Only the engine's own attempt tells, with no race, whether a port is free.
    pub fn publish(&self, site: &Site, port: PortMapping) -> Result<u16> {
        if self.cluster.is_some() {
            return Cluster::publish(site, port);
        }
        let (names, image) = (on_demand::relay_names(port), self.image_of(site, GATEWAY)?);
        let launch = |name: &str, relay| self.launch(site, name, &Container { image: image.clone(), ..relay });
        let ([inner, outer], [_, anywhere]) = (on_demand::relays(port, Some(port.host)), on_demand::relays(port, None));

        // An earlier attempt may have been cut short.
        self.withdraw(site, port)?;
        inner.mounts.iter().filter_map(|mount| mount.volume_key()).try_for_each(|key| self.create_volume(site, key))?;
        launch(&names[0], inner)?;
        if launch(&names[1], outer).is_ok() {
            return Ok(port.host);
        }
        self.remove_container(&site.identity.container(&names[1]))?;
        launch(&names[1], anywhere)?;
        self.published_port(&site.identity.container(&names[1]))
    }

    pub fn withdraw(&self, site: &Site, port: PortMapping) -> Result<()> {
        if self.cluster.is_some() {
            return Cluster::withdraw(site, port);
        }
        on_demand::relay_names(port).iter().try_for_each(|name| self.remove_container(&site.identity.container(name)))
    }
}
