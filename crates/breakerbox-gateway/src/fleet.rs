//! Joining the fleet that the configuration names.

use breakerbox::Registry;
use breakerbox_fleet::{Fleet, FleetBuilder};

use crate::config;
use crate::error::Error;
use crate::net::tls;

/// Returns the error that [`attach`] would return, without connecting to the store.
pub(crate) fn check(config: &config::FleetSettings) -> Result<(), Error> {
    builder(config)?.check().map_err(explain)
}

/// Joins the fleet. This returns at once, whether or not the store is up.
pub(crate) fn attach(config: &config::FleetSettings, registry: &Registry) -> Result<Fleet, Error> {
    builder(config)?.attach(registry).map_err(explain)
}

fn builder(config: &config::FleetSettings) -> Result<FleetBuilder, Error> {
    let mut fleet = Fleet::builder(config.url.expose())
        .namespace(&config.namespace)
        .quorum(config.quorum)
        .rate_limit_timeout(config.rate_limit_timeout);
    for path in &config.ca_certificates {
        tls::certificates(path)?;
        let unreadable = |error| Error::new(format!("cannot read {}: {error}", path.display()));
        fleet = fleet.ca_certificates(std::fs::read(path).map_err(unreadable)?);
    }
    Ok(fleet)
}

fn explain(error: breakerbox_fleet::Error) -> Error {
    Error::new(format!("breakerbox.fleet: {error}"))
}
