//! A running gateway.

use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::available_parallelism;

use breakerbox::Registry;
use breakerbox_admin::Admin;
use breakerbox_config::gateway::{self as config, GatewayConfig};

use crate::Error;
use crate::control::Control;
use crate::metrics::Metrics;
use crate::plan::Planner;
use crate::server::{self, Server};

/// Every breaker is a configured one, so this only has to be more than any file declares.
const MAX_BREAKERS: u32 = 1_000_000;

/// A gateway that serves on threads of its own. It needs no async runtime, and may be used inside one.
///
/// Dropping it closes every connection at once; [`shutdown`](Self::shutdown) lets requests finish.
pub struct Gateway {
    server: Server,
    admin: Option<(Admin, SocketAddr)>,
    _control: Control,
    registry: Registry,
    metrics: Arc<Metrics>,
    planner: Mutex<Planner>,
    fixed: Fixed,
}

/// The settings that a reload cannot change.
struct Fixed {
    listen: SocketAddr,
    workers: Option<NonZeroUsize>,
    admin: Option<config::Admin>,
    fleet: Option<config::Fleet>,
}

impl Gateway {
    /// Binds the admin port, if there is one, then the traffic port, and serves both. It joins a
    /// fleet without waiting for the store.
    ///
    /// # Errors
    ///
    /// The configuration has errors, a certificate cannot be used, or a port cannot be bound.
    pub fn start(config: &GatewayConfig) -> Result<Self, Error> {
        let no_thread = |error| Error::new(format!("cannot start the gateway's threads: {error}"));
        let registry = Registry::builder()
            .timed(true)
            .capacity(MAX_BREAKERS)
            .build();
        let registry = registry.map_err(|error| Error::new(error.to_string()))?;
        let metrics = Arc::<Metrics>::default();
        let mut planner = Planner::new(config, registry.clone(), Arc::clone(&metrics))?;
        let plan = planner.plan(config)?;

        let control = Control::start().map_err(no_thread)?;
        let admin = config
            .admin
            .as_ref()
            .map(|admin| control.serve_admin(admin, &registry, &metrics))
            .transpose()?;
        let listener = server::listen(config.listen).map_err(|error| {
            Error::new(format!(
                "cannot listen on {}: {error}; set breakerbox.listen to another address",
                config.listen
            ))
        })?;
        let workers = config
            .workers
            .or(available_parallelism().ok())
            .map_or(1, NonZeroUsize::get);
        let routes = plan.routes.len();
        let server = Server::start(listener, plan, workers).map_err(no_thread)?;
        if let Some((admin, address)) = &admin {
            admin.set_ready(true);
            tracing::info!(target: "breakerbox_gateway", %address, "admin listening");
        }
        if routes == 0 {
            tracing::warn!(target: "breakerbox_gateway", "the files have no routes, so every request gets a 404");
        }
        let tls = config.tls.is_some();
        tracing::info!(target: "breakerbox_gateway", address = %server.address(), tls, routes, workers, "gateway listening");

        let fixed = Fixed {
            listen: config.listen,
            workers: config.workers,
            admin: config.admin.clone(),
            fleet: config.fleet.clone(),
        };
        Ok(Self {
            server,
            admin,
            _control: control,
            registry,
            metrics,
            planner: Mutex::new(planner),
            fixed,
        })
    }

    /// The traffic port's address, with the port that was chosen if the configuration says 0.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// The admin port's address, if it has one.
    pub fn admin_address(&self) -> Option<SocketAddr> {
        self.admin.as_ref().map(|(_, address)| *address)
    }

    pub(crate) fn admin(&self) -> Option<&Admin> {
        self.admin.as_ref().map(|(admin, _)| admin)
    }

    /// Its breakers, which are [`timed`](breakerbox::BreakerBuilder::timed). The registry stays the
    /// same through reloads.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Serves later requests by `config`. Connections, breakers' states and rate limits' buckets
    /// carry on. A change of `listen`, `workers`, `admin` or `fleet` is logged and left for a restart.
    ///
    /// # Errors
    ///
    /// The configuration has errors, or a certificate cannot be used. The running one then stays.
    pub fn reload(&self, config: &GatewayConfig) -> Result<(), Error> {
        let mut planner = self.planner.lock().unwrap_or_else(PoisonError::into_inner);
        let switched = planner.plan(config).map(|plan| self.server.switch_to(plan));
        self.metrics.count_reload(switched.is_ok());
        switched?;
        let changes = [
            ("breakerbox.listen", self.fixed.listen != config.listen),
            ("breakerbox.workers", self.fixed.workers != config.workers),
            ("breakerbox.admin", self.fixed.admin != config.admin),
            ("breakerbox.fleet", self.fixed.fleet != config.fleet),
        ];
        for (setting, _) in changes.into_iter().filter(|(_, is_changed)| *is_changed) {
            tracing::warn!(target: "breakerbox_gateway", setting, "the change takes a restart");
        }
        tracing::info!(target: "breakerbox_gateway", routes = config.routes.len(), "reloaded");
        Ok(())
    }

    /// Takes no more connections, and blocks until the requests under way have finished or
    /// `limits.drain-timeout` has passed. Meanwhile `/readyz` answers 503.
    pub fn shutdown(mut self) {
        if let Some(admin) = self.admin() {
            admin.set_ready(false);
        }
        tracing::info!(target: "breakerbox_gateway", "draining");
        self.server.drain();
        let planner = self
            .planner
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(fleet) = planner.fleet() {
            fleet.leave();
        }
        tracing::info!(target: "breakerbox_gateway", "stopped");
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway")
            .field("address", &self.address())
            .finish_non_exhaustive()
    }
}
