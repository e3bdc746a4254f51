//! Joining the fleet that the configuration names.

use breakerbox::Registry;
use breakerbox_config::gateway as config;
use breakerbox_fleet::Fleet;

use crate::Error;

/// Returns at once, whether or not the store is up.
pub(crate) fn attach(config: &config::Fleet, registry: &Registry) -> Result<Fleet, Error> {
    let mut fleet = Fleet::builder(config.url.expose())
        .namespace(&config.namespace)
        .quorum(config.quorum)
        .rate_limit_timeout(config.rate_limit_timeout);
    for path in &config.ca_certificates {
        let unreadable = |error| Error::new(format!("cannot read {}: {error}", path.display()));
        fleet = fleet.ca_certificates(std::fs::read(path).map_err(unreadable)?);
    }
    fleet
        .attach(registry)
        .map_err(|error| Error::new(format!("breakerbox.fleet: {error}")))
}
