//! The admin port.

use std::net::SocketAddr;
use std::sync::Arc;

use breakerbox::Registry;
use breakerbox_admin::Admin;

use crate::config;
use crate::error::Error;
use crate::metrics::GatewayMetrics;
use crate::thread::{Task, TaskThread};

/// The admin port, which is open until this is dropped.
pub(crate) struct AdminPort {
    pub(crate) admin: Admin,
    pub(crate) address: SocketAddr,
    _serving: (Task, TaskThread),
}

impl AdminPort {
    pub(crate) fn open(admin: Admin, address: SocketAddr) -> Result<Self, Error> {
        let thread = TaskThread::start("gateway-control").map_err(Error::no_thread)?;
        let served = admin.clone();
        let server = thread.block_on(async move { served.bind(address).await });
        let server = server.map_err(Error::new)?;
        Ok(Self {
            admin,
            address: server.local_addr(),
            _serving: (thread.spawn(|| server.serve()), thread),
        })
    }
}

/// Makes the service for the admin port, which reports at first that the gateway is not ready.
pub(crate) fn admin(
    config: &config::AdminSettings,
    registry: &Registry,
    metrics: Arc<GatewayMetrics>,
) -> Result<Admin, Error> {
    let builder = Admin::builder(registry.clone()).watch(Arc::clone(&metrics));
    let builder = builder.routes(metrics.clone());
    let mut builder = builder.metrics(move |out| metrics.collect(out));
    if let Some(token) = &config.token {
        builder = builder.token(token.expose());
    }
    if let Some(token) = &config.read_only_token {
        builder = builder.read_only_token(token.expose());
    }
    let admin = builder.build().map_err(Error::new)?;
    admin.set_ready(false);
    Ok(admin)
}
