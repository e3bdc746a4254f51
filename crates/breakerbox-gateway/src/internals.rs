//! Hooks for the `breakerbox` command, which pins this crate's exact version.
//! Nothing here is covered by the compatibility promise.

use breakerbox_admin::Admin;
use breakerbox_config::gateway::GatewayConfig;

use crate::{Error, Gateway, plan, tls};

/// The service on the admin port, if there is one.
pub fn admin(gateway: &Gateway) -> Option<&Admin> {
    gateway.admin()
}

/// Reads the certificates and keys as a start would.
pub fn check_certificates(config: &GatewayConfig) -> Result<(), Error> {
    for path in config.fleet.iter().flat_map(|fleet| &fleet.ca_certificates) {
        tls::certificates(path)?;
    }
    plan::read_certificates(config).map(drop)
}
