//! The admin port.

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};

use breakerbox::Registry;
use breakerbox_admin::Admin;

use crate::background::{Background, Task};
use crate::config;
use crate::error::Error;
use crate::metrics::Metrics;

/// The admin port, which is open until this is dropped.
pub(crate) struct AdminPort {
    pub(crate) admin: Admin,
    pub(crate) address: SocketAddr,
    _serving: (Task, Background),
}

impl AdminPort {
    pub(crate) fn open(admin: Admin, address: SocketAddr) -> Result<Self, Error> {
        let thread = Background::start("gateway-control").map_err(Error::no_thread)?;
        let ((report, bound), served) = (mpsc::channel(), admin.clone());
        let task = thread.spawn(move || async move {
            match served.bind(address).await {
                Ok(server) => {
                    _ = report.send(Ok(server.local_addr()));
                    server.serve().await;
                }
                Err(error) => _ = report.send(Err(Error::new(error))),
            }
        });
        let address = bound.recv().expect("the task reports before it ends")?;
        Ok(Self {
            admin,
            address,
            _serving: (task, thread),
        })
    }
}

/// Makes the service for the admin port, which reports at first that the gateway is not ready.
pub(crate) fn admin(
    config: &config::Admin,
    registry: &Registry,
    metrics: Arc<Metrics>,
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
