//! A running gateway.

use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::available_parallelism;

use breakerbox::Registry;
use breakerbox_admin::Admin;
use breakerbox_admin::internals::listen;

use crate::control::{self, AdminPort};
use crate::error::Error;
use crate::load::GatewayConfig;
use crate::lock::lock;
use crate::plan::{LiveState, Prepared};
use crate::routing::unserved_forwards;
use crate::server::Server;
use crate::upstream::{Resolver, system_resolver};

/// A gateway that serves on threads of its own. It needs no async runtime, and may be used inside one.
///
/// Dropping it closes every connection at once; [`shutdown`](Self::shutdown) lets requests finish.
pub struct Gateway {
    server: Server,
    admin: Option<AdminPort>,
    registry: Registry,
    running: Mutex<LiveState>,
}

impl Gateway {
    /// Binds the admin port, if there is one, then the traffic port, and serves both. The gateway waits neither for
    /// a fleet's store nor for host names to be resolved.
    ///
    /// # Errors
    ///
    /// The configuration has errors, a certificate cannot be used, or a port cannot be bound.
    pub fn start(config: &GatewayConfig) -> Result<Self, Error> {
        Self::start_with(config, system_resolver())
    }

    pub(crate) fn start_with(config: &GatewayConfig, resolver: Resolver) -> Result<Self, Error> {
        let prepared = prepare(config)?;
        let workers = config.workers.or(available_parallelism().ok());
        let workers = workers.map_or(1, NonZeroUsize::get);
        let mut running = LiveState::new(config, workers, resolver)?;
        let plan = running.commit(prepared, config);

        let admin = config.admin.as_ref().map(|config| {
            let admin = control::admin(config, &running.registry, Arc::clone(&running.metrics))?;
            AdminPort::open(admin, config.listen)
        });
        let admin = admin.transpose()?;
        let listener = listen(config.listen).map_err(|error| {
            Error::new(format!(
                "cannot listen on {}: {error}; set breakerbox.listen to another address",
                config.listen
            ))
        })?;
        let routes = config.routes.len();
        let server = Server::start(listener, plan, workers).map_err(Error::no_thread)?;
        if let Some(AdminPort { admin, address, .. }) = &admin {
            admin.set_ready(true);
            tracing::info!(target: "breakerbox_gateway", %address, "admin listening");
        }
        if routes == 0 {
            tracing::warn!(target: "breakerbox_gateway", "the files have no routes, so every request gets a 404");
        }
        let tls = config.tls.is_some();
        tracing::info!(target: "breakerbox_gateway", address = %server.address, tls, routes, workers, "gateway listening");

        Ok(Self {
            server,
            admin,
            registry: running.registry.clone(),
            running: Mutex::new(running),
        })
    }

    /// The traffic port's address, with the port that was chosen if the configuration says 0.
    pub fn address(&self) -> SocketAddr {
        self.server.address
    }

    /// The admin port's address, if the gateway has an admin port.
    pub fn admin_address(&self) -> Option<SocketAddr> {
        self.admin.as_ref().map(|port| port.address)
    }

    /// The service on the admin port, for the demo.
    #[doc(hidden)]
    pub fn admin(&self) -> Option<&Admin> {
        self.admin.as_ref().map(|port| &port.admin)
    }

    /// The gateway's breakers, which are [`timed`](breakerbox::BreakerBuilder::timed). The registry stays the same
    /// across reloads.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Uses `config` for all later requests. Connections, the states of breakers, the buckets of rate limiters and
    /// the addresses of host names are kept.
    ///
    /// # Errors
    ///
    /// The configuration has errors; a certificate cannot be used; `listen`, `workers`, `admin` or
    /// `fleet` has changed; or all routes, or all keys of a file, are gone. Nothing has then changed.
    pub fn reload(&self, config: &GatewayConfig) -> Result<(), Error> {
        let mut running = lock(&self.running);
        let prepared = prepare(config).and_then(|prepared| match running.needs_restart(config) {
            Some(change) => Err(Error::new(format!("{change}, which takes a restart"))),
            None => Ok(prepared),
        });
        let applied = prepared.map(|it| self.server.plan.set(running.commit(it, config)));
        // A deployment may wait for this count and then send requests, so the new plan must be in force first.
        running.metrics.count_reload(applied.is_ok());
        applied?;

        tracing::info!(target: "breakerbox_gateway", routes = config.routes.len(), "reloaded");
        Ok(())
    }

    /// Stops accepting connections, and blocks until the requests in flight have finished or `limits.drain-timeout`
    /// has passed. Meanwhile `/readyz` answers 503.
    pub fn shutdown(mut self) {
        if let Some(admin) = self.admin() {
            admin.set_ready(false);
        }
        tracing::info!(target: "breakerbox_gateway", "draining");
        self.server.drain();
        let running = self.running.get_mut();
        if let Some(fleet) = &running.unwrap_or_else(PoisonError::into_inner).fleet {
            fleet.leave();
        }
        tracing::info!(target: "breakerbox_gateway", "stopped");
    }
}

fn prepare(config: &GatewayConfig) -> Result<Prepared, Error> {
    let errors = config.base.problems.iter().filter(|it| it.is_error());
    let errors: Vec<_> = errors.map(ToString::to_string).collect();
    if !errors.is_empty() {
        return Err(Error::new(errors.join("\n")));
    }
    for problem in unserved_forwards(config) {
        tracing::warn!(target: "breakerbox_gateway", file = problem.file, line = problem.line, "{}", problem.message);
    }
    Prepared::new(config)
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway")
            .field("address", &self.address())
            .finish_non_exhaustive()
    }
}
